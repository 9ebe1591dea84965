package console_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/tokenserver"
)

func revertAcrossAChangeOfLeader(browser context.Context, t *testing.T) {
	nodes := startTrio(t, "rules: [{resource: checkout, limit: 1/s}]")
	p := openTab(browser, t, nodes[1].url)
	p.click(checkout + " .limit")
	p.press("2/s" + kb.Enter)
	p.choose("#review-revert", "2h")
	p.click("#review-apply")
	p.sees("#pending", "checkout will be reverted in 2 h")

	check(t, nodes[0].Close())
	p.sees("#health", "1 of 3 nodes down")
	p.sees("#alerts", "Node down")
	p.sees("#pending", "checkout will be reverted")
	p.click("#tab-fleet")
	p.sees("#nodes .critical", "down")

	_, err := nodes[1].admin.Keep(t.Context(), 2, admin.Change{RevertAfter: time.Millisecond})
	check(t, err)
	p.hides("#pending .notice")
	p.click("#tab-rules")
	p.sees(checkout+" .limit", "1/s")
}

func restartWithoutAQuorum(browser context.Context, t *testing.T) {
	nodes := startTrio(t, "rules: [{name: checkout, resource: checkout, limit: 7/s, match: {plan: free}}]")
	for _, n := range nodes {
		check(t, n.Close())
	}
	p := openTab(browser, t, launch(t, nodes[1].config).url)
	p.sees("#health", "no leader")
	p.sees("#alerts", "No leader")
	p.sees(checkout+" .limit", "7/s")
	p.sees("#detail .fields", "plan: free")
	p.click(checkout + " .switch")
	p.sees("#toast", "while there is no leader")
	p.press("3")
	p.sees("#clients", "Only a leader")

	peers := freeAddresses(t, 3)
	p = openTab(browser, t, launch(t, tokenserver.Config{Listen: peers[0], Peers: peers}).url)
	p.sees("#rules-unknown", "knows no rules")
}

func nodeThatHangsOrGoes(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	proxy := startProxy(t, n)
	p := openTab(browser, t, proxy.url)
	p.sees("#health.good", "leader")
	arrived, release := proxy.hold("GET /v1/status")
	p.poll()
	arrived()
	p.sees("#health.critical", "Waiting for this node")
	release()
	p.sees("#health.good", "leader")

	proxy.rewrite("GET /v1/status", func([]byte) []byte { return nil })
	p.poll()
	p.sees("#failure", "does not answer")
}

func standInWithoutAQuorum(browser context.Context, t *testing.T) {
	nodes := startTrio(t, "rules: [{name: login, resource: login, per: user, limit: 2/h}]")
	last := nodes[2]
	last.logIn("ann", 2)
	p := openTab(browser, t, last.url+"#fleet")
	p.sees("#health.good", "leader")
	p.lacks("stands in")

	check(t, nodes[1].Close())
	check(t, nodes[0].Close())
	p.sees("#health", "no leader")
	p.sees("#alerts", last.Addr()+" is deciding in the leader's place.")
	p.sees("#nodes tr:has(.tag.warning)", last.Addr())
	last.wantAdmitsLogin("ann", false)
	p.click("#tab-rules")
	p.until(`document.querySelector("#detail-actions a")?.innerText === "Keys"`) // and no count of 0

	p.click("#tab-keys")
	p.search("ann")
	p.sees("#key-usage", "2 of 2/h")
	p.sees("#key-usage", "No leader confirmed")
	p.hides("#key-usage button")
	p.choose("#key-rule", "login")
	p.sees("#key-list", "Only a leader")
}

// A client that a leader hears from uses a stand-in only for moments, so here the proxy reports one.
func standInBesideALeader(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{}, "rules: [{resource: checkout, limit: 1/s}]")
	proxy := startProxy(t, n)
	proxy.rewrite("GET /v1/fleet", func(answer []byte) []byte {
		answer = regexp.MustCompile(`"stand_ins":\s*\[\]`).ReplaceAll(answer, fmt.Appendf(nil, `"stand_ins":[%q]`, n.Addr()))
		return regexp.MustCompile(`"stand_in":\s*""`).ReplaceAll(answer, fmt.Appendf(nil, `"stand_in":%q`, n.Addr()))
	})
	p := openTab(browser, t, proxy.url+"#fleet")
	p.sees("#alerts", n.Addr()+" is deciding in the leader's place for 1 client")
	p.sees("#nodes", "stands in for 1 client")
	p.sees("#clients", "stand-in "+n.Addr())
}
