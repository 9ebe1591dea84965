package console_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/tokenserver"
)

func firstRules(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "")
	p := openTab(browser, t, n.url)
	p.sees("#rules-none", "No rules")
	p.click("#rules-editor")
	p.sees("#editor-state", "No rules yet")
	p.replace("#editor-text", "rules:\n- resource: sms\n  limit: 0/s\n  mode: trottling\n")
	p.sees("#editor-problems", "trottling")
	p.sees("#editor-problems button", "Line 4")
	p.replace("#editor-text", "rules:\n- resource: PUT /api/*\n  limit: 0/s\n")
	p.sees("#editor-problems .warn", "pattern")
	p.replace("#editor-text", "rules:\n- resource: sms\n  limit: 0/s\n")
	p.sees("#editor-state", "Valid: 1 change")
	p.click("#editor-review")
	p.sees("#review-diff", "added")
	p.click("#review-apply")
	p.sees("#toast", "Revision 1 of default is applied")
	p.sees("#editor-state", "Revision 1")
	n.wantAdmits("sms", false)
}

func editorAndNamespaces(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	n.push("{namespace: mail, rules: [{resource: send, limit: 1/s}]}")
	proxy := startProxy(t, n)
	p := openTab(browser, t, proxy.url+"?namespace=default#editor")
	p.holds("#editor-text", "checkout")
	p.replace("#editor-text", "rules: [{resource: checkout, limit: 2/s}]")

	// Until the rules of mail have come, there is nothing to type into.
	arrived, release := proxy.hold("GET /v1/rules")
	p.choose("#namespace", "mail")
	arrived()
	p.hides("#editor-text")
	p.press("x")
	release()
	p.holds("#editor-text", "send")
	p.replace("#editor-text", "rules: [{resource: send, limit: 3/s}]")
	p.click("#editor-review")
	p.sees("#review .namespace", "mail")

	// Back closes the review, and brings the draft of the other namespace.
	p.run("history.back()")
	p.hides("#review")
	p.holds("#namespace", "default")
	p.holds("#editor-text", "2/s}]")
	p.click("#editor-review")
	p.sees("#review .namespace", "default")
	p.click("#review-apply")
	p.sees("#toast", "Revision 2 of default")
	n.wantLimits("default", "checkout=2/s")
	n.wantLimits("mail", "send=1/s")

	p.run("history.forward()")
	p.holds("#editor-text", "3/s")
	p.click("#editor-review")
	p.click("#review-apply")
	p.sees("#toast", "Revision 2 of mail")
	n.wantLimits("mail", "send=3/s")
}

func nothingTypedIsLost(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	proxy := startProxy(t, n)
	p := openTab(browser, t, proxy.url+"#editor")
	p.holds("#editor-text", "checkout")
	p.replace("#editor-text", "rules: [{resource: checkout, limit: 1/s}] # ask first")
	p.click("#editor-review")
	p.sees("#editor-state", "only in comments or layout, which are not stored")
	p.reload()
	p.holds("#editor-text", "# ask first")

	p.replace("#editor-text", "rules: [{resource: checkout, limit: 2/s}] # ask")
	arrived, release := proxy.hold("GET /v1/history")
	p.press(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl))
	arrived()
	p.press(" again")
	release()
	p.sees("#editor-state", "Valid: 1 change")
	p.hides("#review")
	p.holds("#editor-text", "# ask again")
	p.click("#editor-review")
	p.sees("#review-note", "Comments are not stored")
	p.click("#review-apply")
	p.sees("#editor-state", "Revision 2")
	p.hides("#draft-mark")
}

func errorGoesWithItsCause(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "{namespace: java, rules: [{resource: send, limit: 1/s, flow_id: 7}]}")
	p := openTab(browser, t, n.url+"?namespace=default#editor")
	p.holds("#editor-text", "checkout")
	p.replace("#editor-text", "rules: [{resource: checkout, limit: 1/s, flow_id: 7}]")
	p.sees("#editor-problems", "flow_id in use")
	n.push("{namespace: java, rules: [{resource: send, limit: 1/s}]}")
	p.sees("#editor-state", "Valid: 1 change")
	p.hides("#editor-problems li")
}

func draftAcrossARestore(browser context.Context, t *testing.T) {
	// The backup has another revision of the same number.
	var backup bytes.Buffer
	check(t, startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 9/s}]").admin.Backup(t.Context(), &backup))
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	p := openTab(browser, t, n.url+"#editor")
	p.holds("#editor-text", "1/s")
	p.replace("#editor-text", "rules: [{resource: checkout, limit: 2/s}]")
	check(t, n.admin.Restore(t.Context(), &backup))
	n.waitReady()
	p.poll()
	p.sees("#editor-moved", "The rules have changed")
	p.click("#editor-review")
	p.sees("#review-theirs", "restored")
	p.sees("#review-diff del", "9/s")
	p.click("#review-cancel")
	p.click("#editor-rebase")
	p.hides("#editor-moved")
	p.click("#editor-review")
	p.click("#review-apply")
	p.sees("#toast", "Revision 2")
	n.wantLimits("default", "checkout=2/s")
}
