package console_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/tokenserver"
)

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
	p.sees("#toast", "Revision 2 of default is applied")
	n.wantAdmits("checkout", true)
	p.sees(checkout+" .limit", "500/s")
	p.focused(checkout + " .limit")

	p.click("#tab-history")
	p.sees(".revision:first-child", "sale")
	p.click(".revision:first-child summary")
	p.sees(".revision ins", "500/s")
	p.click(".revision:last-child .roll-back")
	p.sees("#review del", "500/s")
	p.click("#review-apply")
	p.sees("#toast", "Revision 3 of default is applied")
	n.wantAdmits("checkout", false)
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
	p.click("#alerts a")
	p.sees("#detail-name", script)
	p.sees("#detail .top-refused", key)
	p.sees("#detail .top-offered", key)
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

	p.click(`tr[data-rule="r057"] .name`)
	p.until(`location.search === "?namespace=default&rule=r057&page=2"`)

	const toFilter = "/" + kb.Backspace // chromedp types a character even where the page has taken its key
	p.press(toFilter + "R98")
	p.sees("#page-range", "10 rules")
	p.press(kb.ArrowDown + kb.ArrowDown)
	p.sees("#detail-name", "r981")
	p.press(kb.Tab + kb.Enter + "0/s" + kb.Enter)
	p.sees("#review-diff", "r981")
	p.press(kb.Enter)
	p.sees("#toast", "Revision 2 of default is applied")
	n.wantAdmits("r981", false)

	p.press(toFilter + "nothing")
	p.sees("#rules-unmatched", "No rule matches")

	shared := openTab(browser, t, n.url+"?namespace=default&rule=r157&filter=r1&sort=name&page=2#rules")
	shared.sees("#page-range", "51–100 of 100 rules")
	shared.sees("#rules .selected", "r157")
	shared.sees("#detail-name", "r157")
	shared.holds("#filter", "r1")
}

func ruleFields(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, `
rules:
  - name: tokens
    resource: chat
    per: tenant
    unit: tokens
    limit: 500000/month
    timezone: Europe/Berlin
    ban: 15m
    description: Included in <b>every</b> plan
    tiers: {label: plan, limits: {pro: 5000000/month}}
    match: {method: [POST, PUT], path: {pattern: "/v1/.*"}}
    except: {ip: [10.0.0.0/8]}
    overrides: {acme: 7/month}
  - {name: report, resource: report, limit: 10/h}`)
	p := openTab(browser, t, n.url+"?rule=tokens")
	p.sees("#rules .selected", "counts tokens · matches on method, path · exceptions by ip · tiers by plan · 1 override · ban 15m")
	p.sees("#detail-description", "Included in <b>every</b> plan")
	for _, text := range []string{"500000/month", "Europe/Berlin", "pro: 5000000/month", "method: POST, PUT", "path: pattern /v1/.*", "ip: 10.0.0.0/8", "acme: 7/month"} {
		p.sees("#detail .fields", text)
	}
	p.click(`tr[data-rule="report"] .name`)
	p.sees("#chart .legend", "Limit 10/h")
}

func uncoveredTraffic(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	n.load(flow.Request{Resource: "GET /export"})
	response, err := http.Post(n.url+"v1/acquire", "application/json", strings.NewReader(`{"namespace": "shpo", "resource": "pay"}`))
	check(t, err)
	check(t, response.Body.Close())

	p := openTab(browser, t, n.url)
	p.sees("#uncovered .namespaces", "shpo")
	p.sees("#uncovered .resources", "GET /export")
	p.click("#uncovered .resources button")
	p.press("often" + kb.Enter)
	p.sees("#new-rule-error", "often")
	p.replace("#new-rule-limit", "0/s")
	p.press(kb.Enter)
	p.sees("#review-diff", "GET /export")
	p.click("#review-apply")
	p.sees("#detail-name", "GET /export")
	n.wantAdmits("GET /export", false)

	p.click("#uncovered .namespaces a")
	p.holds("#namespace", "shpo")
	p.sees("#rules-add-first", "Add a rule")
}

func everyWidth(browser context.Context, t *testing.T) {
	file := "rules:\n"
	for i := range 30 {
		file += fmt.Sprintf("- {name: a-rule-with-quite-a-long-name-%02d, resource: r%[1]d, per: user, limit: 500000/30d}\n", i)
	}
	n := startNode(t, tokenserver.Config{}, "")
	n.change(file, admin.Change{Author: "on-call", Reason: strings.Repeat("a long reason ", 8)})
	p := openTab(browser, t, n.url)
	for _, width := range []int64{1100, 390} {
		p.resize(width, 800)
		p.inView("#rules tr:first-child .switch")
		p.inView("#rules tr:first-child .limit")
		name := fmt.Sprintf("a-rule-with-quite-a-long-name-%d", 20+width%7)
		p.click(fmt.Sprintf("tr[data-rule=%q] .name", name))
		p.sees("#detail-name", name)
		p.inView("#detail-name")
		p.inView("#detail .switch")
		p.click("#tab-fleet")
		p.inView("#nodes td:last-child .tag")
		p.click("#tab-history")
		p.sees(".revision summary .muted", "by on-call")
		p.inView(".revision summary .muted")
		p.until("document.documentElement.scrollWidth <= innerWidth")
		p.click("#tab-rules")
		p.run(`document.querySelector("#detail-close").click(); scrollTo(0, 0)`)
	}
}
