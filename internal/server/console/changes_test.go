package console_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

func twoWriters(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}, {resource: login, limit: 1/m}]")
	p := openTab(browser, t, n.url)
	p.click(checkout + " .limit")
	p.press("2/s" + kb.Enter)
	p.sees("#review ins", "2/s")
	p.choose("#review-revert", "2h")
	n.change("rules: [{resource: checkout, limit: 1/s}, {resource: login, limit: 7/m}]", admin.Change{Author: "other", Reason: "attack"})
	p.press("sale" + kb.Enter)
	p.sees("#review-error", "Someone else changed the rules")
	p.sees("#review-theirs", "Revision 2 by other: attack")
	p.sees("#review-theirs ins", "7/m")
	n.wantLimits("default", "checkout=1/s login=7/m")

	p.click("#review-apply")
	p.sees("#toast", "Revision 3")
	n.wantLimits("default", "checkout=2/s login=7/m")
	if got := n.current("default"); got.Reason != "sale" || got.RevertAt.Sub(got.Time) != 2*time.Hour {
		t.Errorf("the reason or the revert time is lost: %+v", got.Revision)
	}
}

func lostAnswer(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	proxy := startProxy(t, n)
	p := openTab(browser, t, proxy.url)
	p.click(checkout + " .switch")
	p.sees("#review", "disabled")
	proxy.rewrite("PATCH /v1/rules/checkout", func([]byte) []byte { return nil })
	p.click("#review-apply")
	p.sees("#review-error", "may have been made")
	proxy.handle("PATCH /v1/rules/checkout", nil)
	p.click("#review-apply")
	p.sees("#toast", "Revision 2 of default was applied")
}

func timedChangesAmongAlerts(browser context.Context, t *testing.T) {
	const name = "GET /a/../b?c#d"
	file, refused := fmt.Sprintf("rules:\n- {resource: %q, limit: 0/s}\n", name), []flow.Request{}
	for i := range 9 {
		file += fmt.Sprintf("- {resource: r%d, limit: 0/s}\n", i)
		refused = append(refused, flow.Request{Resource: fmt.Sprint("r", i)})
	}
	n := startNode(t, tokenserver.Config{}, file)
	n.load(refused...)
	p := openTab(browser, t, n.url)
	p.click(fmt.Sprintf("tr[data-rule=%q] .switch", name))
	p.choose("#review-revert", "5m")
	p.click("#review-apply")
	p.sees("#pending", name+" will be reverted in 5 min")
	n.wantAdmits(name, true)
	_, err := n.admin.SetRule(t.Context(), rules.Rule{Resource: "extra", Limit: rules.Limit{Window: time.Second}}, admin.Change{RevertAfter: time.Hour})
	check(t, err)

	p.until(`document.querySelectorAll("#alerts .notice").length >= 9`)
	for _, width := range []int64{390, 1440} {
		p.resize(width, 700)
		p.run("scrollTo(0, 10000)")
		p.inView(`#pending [title="Keep revision 2"]`)
	}
	p.click("#tab-history")
	p.sees(".revision:nth-child(2)", "timed until")
	p.click(`#pending [title="Keep revision 3"]`)
	p.click("#review-apply")
	p.hides(`#pending [title="Keep revision 3"]`)
	p.sees(".revision:nth-child(3)", "timed until")
	p.hides(".revision:nth-child(2) .tag")
	p.click(`#pending [title="Revert revision 2 now"]`)
	p.sees("#review-diff", "disabled")
	p.click("#review-apply")
	p.hides("#pending .notice")
	n.wantAdmits(name, false)
	n.wantAdmits("extra", false)

	for i, after := range []time.Duration{time.Hour, 2 * time.Hour} {
		_, err := n.admin.SetRule(t.Context(), rules.Rule{Resource: "extra", Limit: rules.Limit{Count: float64(i + 1), Window: time.Second}}, admin.Change{RevertAfter: after})
		check(t, err)
	}
	p.poll()
	p.sees("#pending", "extra will be reverted in 60 min, except what revision 7 holds for longer.")
	p.sees("#pending", "extra will be reverted in 2 h.")
}

func fromFirstRuleToLast(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	p := openTab(browser, t, n.url)
	p.sees(checkout, "")
	p.click("#new-namespace-open")
	p.press("two words" + kb.Enter)
	p.sees("#new-namespace-error", "two words")
	p.replace("#new-namespace-name", "mail")
	p.press(kb.Enter)
	add := func(button, resource string) {
		p.click(button)
		p.press(resource + kb.Tab + "5/m" + kb.Enter)
		p.click("#review-apply")
		p.sees("#detail-name", resource)
	}
	add("#rules-add-first", "send")
	add("#rules-add", "read")
	n.wantLimits("mail", "send=5/m read=5/m")

	p.click("#tab-history")
	p.click(".revision:nth-child(2) .revert")
	p.click("#review-apply")
	p.sees("#toast", "Revision 3 of mail")
	n.wantLimits("mail", "read=5/m")

	p.click("#tab-rules")
	p.click("#detail .delete")
	p.sees("#review-diff", "leaves the namespace with no rules")
	p.click("#review-apply")
	p.sees("#rules-none", "No rules")
	n.wantLimits("mail", "")
	n.wantLimits("default", "checkout=1/s")
}
