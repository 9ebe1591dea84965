package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const patience = 30 * time.Second

// startBrowser starts Chromium. It skips the test if there is none, except in CI.
// The headless shell comes first, since it spends nothing on a browser's own interface.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	var path string
	for _, name := range []string{"chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"} {
		if path == "" {
			path, _ = exec.LookPath(name)
		}
	}
	if path == "" {
		if os.Getenv("CI") != "" {
			t.Fatal("chromium is not on PATH")
		}
		t.Skip("chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1440, 900), chromedp.StartTimeout(2*patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	return browser
}

// A tab fails its test if the page throws, or breaks its security policy. It says yes
// to whatever the page asks.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(browser context.Context, t *testing.T, url string) tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser)
	messages, questions := chromedp.Console(ctx), chromedp.Events(ctx, page.JavascriptDialogOpening)
	var listeners sync.WaitGroup
	listeners.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == "error" && m.Source != "network" {
				t.Errorf("the page says: %v", m)
			}
		}
	})
	listeners.Go(func() {
		for _, err := range questions {
			if err != nil {
				return
			}
			_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
		}
	})
	t.Cleanup(func() {
		closeTab()
		listeners.Wait()
	})
	p := tab{t, ctx}
	p.do("open "+url, chromedp.Navigate(url))
	return p
}

func (p tab) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatalf("%s: %v", what, err)
	}
}

// until waits for a JavaScript expression to be true.
func (p tab) until(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		ok, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if ok {
			return
		}
		if time.Now().After(deadline) { // an error may only mean that the page is loading
			text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			p.t.Fatalf("never true: %s (%v). The page reads:\n%s", expression, err, strings.Join(strings.Fields(text), " "))
		}
	}
}

// sees waits for a visible element that the selector finds to contain the text.
func (p tab) sees(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility({visibilityProperty: true}) && e.innerText.includes(%q))", selector, text))
}

// lacks waits until the text is nowhere in the page, whether visible or not.
func (p tab) lacks(text string) {
	p.t.Helper()
	p.until(fmt.Sprintf("document.readyState === 'complete' && !document.documentElement.outerHTML.includes(%q) && "+
		"![...document.querySelectorAll('input, textarea')].some(e => e.value.includes(%[1]q))", text))
}

func (p tab) hides(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf("![...document.querySelectorAll(%q)].some(e => e.checkVisibility({visibilityProperty: true}))", selector))
}

// holds waits for a field's value to contain the text.
func (p tab) holds(selector, text string) {
	p.t.Helper()
	p.sees(selector, "")
	p.until(fmt.Sprintf("document.querySelector(%q).value.includes(%q)", selector, text))
}

// inView waits for all of an element to be in the window, with nothing over its middle.
func (p tab) inView(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[document.querySelector(%q)].every(e => {
		const r = e?.getBoundingClientRect();
		return r?.width > 0 && r.left >= 0 && r.top >= 0 && r.right <= innerWidth && r.bottom <= innerHeight &&
			e.scrollWidth <= e.clientWidth + 1 && e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2));
	})`, selector))
}

func (p tab) run(script string) {
	p.t.Helper()
	p.do(script, chromedp.Evaluate[chromedp.Void](script))
}

// poll saves the wait for the page's next poll.
func (p tab) poll() {
	p.t.Helper()
	p.run(`document.dispatchEvent(new Event("visibilitychange"))`)
}

// reload loads the page afresh with the tab's storage, as a browser does with a tab that it has discarded.
func (p tab) reload() {
	p.t.Helper()
	p.do("reload", chromedp.Reload())
}

func (p tab) resize(width, height int64) {
	p.t.Helper()
	p.do("resize", chromedp.EmulateViewport(width, height))
}

func (p tab) choose(selector, value string) {
	p.t.Helper()
	p.sees(selector, "")
	p.until(fmt.Sprintf("[...document.querySelector(%q).options].some(o => o.value === %q)", selector, value))
	p.run(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("change"))`, selector, value))
}

func (p tab) focused(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf("document.activeElement.matches(%q)", selector))
}

func (p tab) click(selector string) {
	p.t.Helper()
	p.sees(selector, "")
	// A poll may show a change before its dialog has had the answer, and closed.
	p.until(fmt.Sprintf(`!document.querySelector("dialog[open]") || document.querySelector(%q).closest("dialog[open]")`, selector))
	p.do("click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

func (p tab) press(keys string, options ...chromedp.KeyOption) {
	p.t.Helper()
	p.do("press "+keys, chromedp.KeyEvent(keys, append(options, raw)...))
}

// raw sends a key as a keyboard does, so that a page that prevents its keydown gets no character.
func raw(event *input.DispatchKeyEventParams) {
	if event.Type == kb.KeyDown {
		event.Type = kb.KeyRawDown
	}
}

func heldDown(event *input.DispatchKeyEventParams) { event.AutoRepeat = new(true) }

// replace pastes over all the text of a field.
func (p tab) replace(selector, text string) {
	p.t.Helper()
	p.click(selector)
	p.do("paste", chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.activeElement.select(); document.execCommand('insertText', false, %q)", text)))
}
