package console_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/tokenserver"
)

func (p tab) search(key string) {
	p.t.Helper()
	p.replace("#key-search", key)
	p.press(kb.Enter)
}

// usageUnder selects the row of a key's use under a rule.
func usageUnder(rule string) string {
	return fmt.Sprintf(`#key-usage tr:has(a[href*="rule=%s"])`, rule)
}

func whyRefused(browser context.Context, t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	t.Cleanup(func() { _ = log.Close() })
	n := startNode(t, tokenserver.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}, `
rules:
  - {name: login, resource: login, per: user, limit: 2/h, mode: sliding-log, ignore_case: true}
  - {name: tokens, resource: chat, per: user, limit: 5000/30d, unit: tokens}
  - {name: export, resource: export, per: user, limit: 1/h}
  - {name: seats, resource: seat, per: user, limit: 1/h, tiers: {label: plan, limits: {pro: 100/h}}}`)
	const ann = "ann+<b>&x@example.com"
	n.logIn(ann, 2)
	chat := byUser("chat", ann)
	chat.Costs = map[string]int64{"tokens": 1200}
	n.Controller().Try(t.Context(), chat)
	seat := byUser("seat", ann)
	seat.Count, seat.Labels["plan"] = 20, "pro"
	n.Controller().Try(t.Context(), seat)

	p := openTab(browser, t, n.url+"#keys")
	p.search("nobody")
	p.sees("#key-usage", "has used nothing")
	p.search(" " + ann + " ")
	login := usageUnder("login")
	p.sees(login, "2 of 2/h")
	p.sees(login+" .tag", "spent")
	p.sees(login+" time", "in 60 min")
	p.sees(usageUnder("tokens"), "1,200 of 5,000 tokens/30d")
	p.sees(usageUnder("tokens")+" .number", "3,800")
	p.sees(usageUnder("seats"), "20 of 100/h")
	p.sees(usageUnder("seats")+" .tag", "within limit")
	p.hides(usageUnder("export"))
	n.wantAdmitsLogin(ann, false)

	p.click(login + " .grant")
	p.sees("#adjust .namespace", "default")
	p.press("1" + kb.Tab + "goodwill" + kb.Tab + "dana" + kb.Enter)
	p.sees(login+" .tag", "within limit")
	n.logIn(ann, 1)
	n.wantAdmitsLogin(ann, false)

	p.click(login + " .reset")
	p.press("verified" + kb.Enter)
	p.sees("#toast", ann+" is reset under login")
	n.logIn(ann, 1)

	p.reload()
	p.sees(login, "1 of 2/h")
	p.click(login + " .block")
	p.replace("#adjust-for", "a while")
	p.press(kb.Enter)
	p.sees("#adjust-error", "a while")
	p.replace("#adjust-for", "3h")
	p.press(kb.Tab + "fraud" + kb.Enter)
	p.sees(login+" .tag", "blocked")
	p.sees(login, "ends in 3 h")
	n.wantAdmitsLogin(ann, false)

	p.click(login + " .unblock")
	p.press("mistake" + kb.Enter)
	p.sees(login+" .tag", "within limit")
	n.logIn(ann, 1)
	n.wantAdmitsLogin(ann, false)

	p.search(strings.ToUpper(ann))
	p.hides(usageUnder("tokens"))
	p.sees(login, "2 of 2/h")

	logged, err := os.ReadFile(log.Name())
	check(t, err)
	for _, want := range []string{"author=dana", "reason=goodwill", "reason=verified", "reason=fraud", "reason=mistake"} {
		if !strings.Contains(string(logged), want) {
			t.Errorf("the log lacks %s:\n%s", want, logged)
		}
	}
}

func keysOfARule(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{name: login, resource: login, per: user, limit: 5/h, ban: 15m}, {name: total, resource: total, limit: 1/h}]")
	for i := range 60 {
		n.logIn(fmt.Sprintf("user-%02d", i), 1)
	}
	n.logIn("mallory", 5)
	n.wantAdmitsLogin("mallory", false)
	n.logIn("", 2)

	p := openTab(browser, t, n.url+"#keys")
	p.choose("#key-rule", "login")
	p.sees("#key-list tbody tr:first-child", "mallory")
	p.sees("#key-list tbody tr:nth-child(2):not(:has(button))", "(no label)")
	p.sees("#key-list .remark", "The 50 with the most use")
	p.search("er-5")
	p.until(`document.querySelectorAll("#key-list tbody tr").length === 10`)
	p.run("history.back()")
	p.sees("#key-list", "mallory")
	p.click("#key-blocked")
	p.until(`document.querySelectorAll("#key-list tbody tr").length === 1`)
	p.sees("#key-list", "ends in 15 min")
	p.resize(390, 800)
	p.inView("#key-list .reset")
	p.click("#key-list .reset")
	p.click("#adjust-apply")
	p.sees("#key-list", "No key")
	n.logIn("mallory", 5)

	// A rule without per has one budget.
	n.wantAdmits("total", true)
	p = openTab(browser, t, n.url+"?rule=total")
	p.click("#detail-actions a")
	p.sees(usageUnder("total"), "1 of 1/h")
	p.click("#key-usage .reset")
	p.click("#adjust-apply")
	p.sees(usageUnder("total"), "0 of 1/h")
	p.hides(usageUnder("total") + " time") // there is nothing to reset
	n.wantAdmits("total", true)
}

func lostGrant(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{name: login, resource: login, per: user, limit: 1/h}]")
	n.logIn("ann", 1)
	proxy := startProxy(t, n)
	proxy.rewrite("POST /v1/keys/grant", func([]byte) []byte { return nil })
	p := openTab(browser, t, proxy.url+"?key=ann#keys")
	p.click("#key-usage .grant")
	p.press("3" + kb.Enter)
	p.sees("#adjust-error", "may have been made")
	proxy.handle("POST /v1/keys/grant", nil)
	p.click("#adjust-apply")
	p.sees("#toast", "has its grant")
	n.logIn("ann", 3)
	n.wantAdmitsLogin("ann", false)
}

// The offender makes 5 calls a second, beside 200 a second of the others.
func smallOffender(browser context.Context, t *testing.T) {
	const users, perCallOfOffender = 100_000, 40
	n := startNode(t, tokenserver.Config{}, `
rules:
  - {name: login, resource: login, per: user, limit: 5/h}
  - {name: trial, resource: trial, per: user, limit: 5/h, shadow: true}`)
	var callers sync.WaitGroup
	for caller := range 100 {
		callers.Go(func() {
			for user := caller; user < users; user += 100 {
				n.Controller().Try(t.Context(), byUser("login", fmt.Sprint("user-", user)))
			}
		})
	}
	callers.Wait()
	t.Cleanup(callers.Wait)
	callers.Go(func() {
		for ctx, user := t.Context(), 0; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			for _, resource := range []string{"login", "trial"} {
				n.Controller().Try(ctx, byUser(resource, "mallory"))
				for i := range perCallOfOffender {
					n.Controller().Try(ctx, byUser(resource, fmt.Sprint("user-", (user+i)%users)))
				}
			}
			user += perCallOfOffender
		}
	})

	p := openTab(browser, t, n.url+"?rule=trial")
	const first = "#detail .top-refused a:first-of-type"
	p.sees("#detail .top-refused h3", "would refuse")
	p.sees(first, "mallory")
	p.click(`tr[data-rule="login"] .name`)
	p.sees("#detail .top-refused h3", "Most refused")
	p.sees("#detail-actions a", "Keys (100K)")
	p.sees(first, "mallory")
	p.click(first)
	p.sees(usageUnder("login"), "5 of 5/h")
	p.click("#tab-rules")
	p.click("#detail-actions a")
	p.sees("#key-list tbody tr:first-child", "mallory")
	p.sees("#key-list .remark", "100,001 keys")
}
