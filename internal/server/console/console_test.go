package console_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/console"
	"github.com/sluice/sluice/tokenserver"
)

const (
	adminToken  = "admin-0123456789abcdef"
	viewerToken = "viewer-0123456789abcdef"
	checkout    = `tr[data-rule="checkout"]`
)

func TestFiles(t *testing.T) {
	mux := http.NewServeMux()
	console.Mount(mux)
	for target, want := range map[string]string{"/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), want) ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: %d %v", target, w.Code, w.Header())
		}
	}
	for _, target := range []string{"/rules", "/console/", "/console/package.json"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		if w.Code != http.StatusNotFound {
			t.Errorf("%s: %d, want 404", target, w.Code)
		}
	}
}

func TestInBrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("drives a browser")
	}
	browser := startBrowser(t)
	for name, story := range map[string]func(context.Context, *testing.T){
		"edit, see it take effect, roll back": editAndRollBack,
		"switch off for a while":              switchOff,
		"two writers":                         twoWriters,
		"first rules in the editor":           firstRules,
		"traffic, with names as text":         trafficAsText,
		"a thousand rules by keyboard":        thousandRules,
		"no leader":                           noLeader,
		"tokens":                              tokens,
		"namespaces, and a node that goes":    namespacesAndLoss,
	} {
		t.Run(name, func(t *testing.T) { story(browser, t) })
	}
}

func editAndRollBack(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 0/s}]")
	n.wantAdmits("checkout", false)
	p := openTab(browser, t, n.url)

	p.sees(checkout+" .about", "default mode")
	p.click(checkout + " .limit")
	p.press("lots" + kb.Enter)
	p.sees(checkout+" .error", "lots")
	p.replace(checkout+" input", "500/s")
	p.press(kb.Enter)
	p.sees("#review del", "0/s")
	p.press(kb.Enter, heldDown)
	p.until(`!document.querySelector("#review-apply").disabled`)
	p.sees("#review ins", "500/s")
	n.wantAdmits("checkout", false)
	p.press("sale" + kb.Enter)
	p.sees("#toast", "Revision 2 is applied")
	n.wantAdmits("checkout", true)
	p.sees(checkout+" .limit", "500/s")
	p.focused(checkout + " .limit")

	p.click("#tab-history")
	p.sees(".revision:first-child", "sale")
	p.click(".revision:first-child summary")
	p.sees(".revision ins", "500/s")
	p.click(".revision:last-child > button")
	p.sees("#review del", "500/s")
	p.click("#review-apply")
	p.sees("#toast", "Revision 3 is applied")
	n.wantAdmits("checkout", false)
}

func switchOff(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: 'GET /a/../b?c#d', limit: 0/s}]")
	p := openTab(browser, t, n.url)
	p.click(".switch")
	p.sees("#review", "disabled")
	p.press(kb.Tab + kb.Tab + kb.ArrowDown)
	p.click("#review-apply")
	p.sees("#toast", "Revision 2 is applied")
	p.sees(".switch[aria-checked=false]", "")
	p.sees("#alerts", "Revision 2 will be reverted")
	n.wantAdmits("GET /a/../b?c#d", true)
}

func twoWriters(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	p := openTab(browser, t, n.url)
	p.click(checkout + " .limit")
	p.press("2/s" + kb.Enter)
	p.sees("#review ins", "2/s")
	n.push("rules: [{resource: checkout, limit: 3/s}]")
	p.press(kb.Enter)
	p.sees("#review-error", "Someone else changed the rules")
	p.click("#review-cancel")

	p.click("#tab-editor")
	p.sees("#editor-state", "Revision 2")
	p.replace("#editor-text", "rules: [{resource: checkout, limit: 4/s}]")
	n.push("rules: [{resource: checkout, limit: 5/s}]")
	p.sees("#editor-moved", "Revision 3 arrived")
	p.click("#editor-review")
	p.sees("#editor-problems", "Someone else changed the rules")
	if got := n.current(); got.Number != 3 {
		t.Fatalf("revision %d, want 3", got.Number)
	}
	p.click("#editor-rebase")
	p.click("#editor-review")
	p.sees("#review del", "5/s")
	p.sees("#review ins", "4/s")
}

func firstRules(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "")
	p := openTab(browser, t, n.url)
	p.sees("#rules-none", "No rules")
	p.click("#rules-none a")
	p.sees("#editor-state", "No rules yet")
	p.replace("#editor-text", "rules:\n- resource: sms\n  limit: 0/s\n  mode: trottling\n")
	p.sees("#editor-problems", "trottling")
	p.sees("#editor-problems button", "Line 4")
	p.replace("#editor-text", "rules:\n- resource: sms\n  limit: 0/s\n")
	p.sees("#editor-state", "Valid: 1 change")
	p.click("#editor-review")
	p.sees("#review-diff", "added")
	p.click("#review-apply")
	p.sees("#toast", "Revision 1 is applied")
	p.sees("#editor-state", "Revision 1")
	n.wantAdmits("sms", false)
}

func trafficAsText(browser context.Context, t *testing.T) {
	const script, key = "<script>document.body.remove()</script>", "<img src=x>"
	n := startNode(t, tokenserver.Config{}, fmt.Sprintf(`
rules: [{name: %q, resource: %[1]q, per: user, limit: 1/h}, {resource: 预约确认, limit: 1000/s}]
breakers: [{resource: <b>db</b>, strategy: error-count, threshold: 1, min_requests: 1, window: 1h, open_for: 1h}]`, script))
	n.load(flow.Request{Resource: script, Labels: map[string]string{"user": key}}, flow.Request{Resource: "预约确认"}, flow.Request{Resource: "<b>db</b>"})
	p := openTab(browser, t, n.url)

	p.sees("#alerts", script+" is refusing")
	p.sees("#rules .name", "预约确认")
	p.click("#alerts button")
	p.sees("#detail-name", script)
	p.sees("#detail .ranking", key)
	p.click("#span-minute")
	p.until(`document.querySelector("#chart .area.refused")?.getBBox().height > 50`)
	p.click(`tr[data-rule="预约确认"] .name`)
	p.sees("#chart .legend", "Limit 1,000/s")
	p.until(`document.scripts.length === 1 && document.images.length === 1`)

	p.click("#tab-fleet")
	p.sees("#nodes", "leader")
	p.sees("#clients", "web-1")
	p.sees("#breakers", "<b>db</b>")
	p.sees("#breakers", "open in 1 client")
}

func thousandRules(browser context.Context, t *testing.T) {
	file := "rules:\n"
	for i := range 1000 {
		file += fmt.Sprintf("- {resource: r%03d, limit: 10/s}\n", i)
	}
	n := startNode(t, tokenserver.Config{}, file)
	p := openTab(browser, t, n.url)
	p.sees("#page-range", "1–50 of 1,000 rules")
	p.click("#page-next")
	p.sees("#rules tr:first-child", "r050")

	const toFilter = "/" + kb.Backspace // chromedp types a character even where the page has taken its key
	p.press(toFilter + "R98")
	p.sees("#page-range", "10 rules")
	p.press(kb.ArrowDown + kb.ArrowDown)
	p.sees("#detail-name", "r981")
	p.press(kb.Tab + kb.Enter + "0/s" + kb.Enter)
	p.sees("#review-diff", "r981")
	p.press(kb.Enter)
	p.sees("#toast", "Revision 2 is applied")
	n.wantAdmits("r981", false)

	p.press(toFilter + "nothing")
	p.sees("#rules-unmatched", "No rule matches")
}

func tokens(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{Tokens: "admin " + adminToken + " oncall; viewer:default " + viewerToken}, "rules: [{resource: checkout, limit: 1/s}]")
	p := openTab(browser, t, n.url)
	p.focused("#token-value")
	p.press("wrong" + kb.Enter)
	p.sees("#token-error", "did not accept")
	p.replace("#token-value", viewerToken)
	p.press(kb.Enter)
	p.click(checkout + " .switch")
	p.sees("#toast", "admin")

	p.click("#token-open")
	p.replace("#token-value", adminToken)
	p.press(kb.Enter)
	p.click(checkout + " .switch")
	p.click("#review-apply")
	p.sees("#toast", "Revision 2 is applied")
	if author := n.current().Author; !strings.Contains(author, "oncall") {
		t.Errorf("author = %q, want the token's name", author)
	}
}

func noLeader(browser context.Context, t *testing.T) {
	absent := httptest.NewServer(http.NotFoundHandler())
	defer absent.Close()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := free.Addr().String()
	_ = free.Close()
	n, err := tokenserver.Start(tokenserver.Config{Listen: addr, Peers: []string{addr, absent.Listener.Addr().String()}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()

	p := openTab(browser, t, "http://"+addr)
	p.sees("#alerts", "knows of no leader")
	p.sees("#rules-unknown", "knows no rules")
	p.press("2")
	p.sees("#clients", "Only a leader")
	p.press("3")
	p.sees("#editor-state", "No rules yet")
	p.click("#editor-review")
	p.sees("#editor-problems", "while there is no leader")
}

func namespacesAndLoss(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "{namespace: shop, rules: [{resource: checkout, limit: 1/s}]}")
	n.push("{namespace: mail, rules: [{resource: send, limit: 1/s}]}")
	p := openTab(browser, t, n.url+"?namespace=mail")
	p.sees("#rules", "send")
	p.press(kb.Tab + "s")
	p.sees("#detail-name", "checkout")

	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	p.sees("#failure", "does not answer")
}
