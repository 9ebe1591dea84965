//go:build unix

package faulttest

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/testrig/faultrig"
)

const tokenRule = "rules: [{name: tokens, resource: chat, per: tenant, unit: tokens, limit: 10000/d}]"

func chat(tenant string, tokens int, id string) string {
	return fmt.Sprintf(`{"resource": "chat", "labels": {"tenant": %q}, "costs": {"tokens": %d}, "id": %q}`, tenant, tokens, id)
}

// until repeats a request, which must be safe to repeat, until its answer has a phrase.
func (f *fixture) until(n *faultrig.Node, route, body, phrase string) (answer []byte) {
	f.Helper()
	method, path, _ := strings.Cut(route, " ")
	f.Await(route+" to answer "+phrase, func() bool {
		answer, _ = n.Request(20*time.Second, method, path, body)
		return strings.Contains(string(answer), phrase)
	})
	return answer
}

// settlement reserves an estimate, and returns the body that replaces it by a true cost.
func (f *fixture) settlement(n *faultrig.Node, tenant string, cost int) string {
	const estimate = 2000
	var admission struct{ Ticket string }
	f.Must(json.Unmarshal(f.until(n, "POST /v1/acquire", chat(tenant, estimate, ""), `"ticket"`), &admission))
	return fmt.Sprintf(`{"ticket": %q, "costs": {"tokens": %d}}`, admission.Ticket, cost)
}

func (f *fixture) usage(n *faultrig.Node, tenant string) admin.Usage {
	var found admin.KeyUsage
	f.Must(json.Unmarshal(f.until(n, "GET /v1/keys/usage?rule=tokens&key="+tenant, "", `"stale":false`), &found))
	return found.Rules[0]
}

func acknowledgedChangesSurviveTheLeader(f *fixture) {
	f.serve(3, tokenRule)
	leader := f.nodes.Leader()
	others := f.nodes.Without(leader)
	unsettled := f.settlement(leader, "late", 2600)
	f.until(leader, "POST /v1/charge", chat("reset", 9000, "before the reset"), `"committed":true`)
	repeatable := []struct{ route, body, phrase string }{
		{"POST /v1/done", f.settlement(leader, "refunded", 300), `"committed":true`},
		{"POST /v1/done", f.settlement(others[0], "overrun", 3500), `"committed":true`},
		{"POST /v1/charge", chat("charged", 700, "invoice"), `"committed":true`},
		{"POST /v1/keys/grant?rule=tokens&key=granted&amount=500&request_id=gift", "", `"key"`},
		{"POST /v1/keys/reset?rule=tokens&key=reset&request_id=pardon", "", `"key"`},
		{"POST /v1/keys/block?rule=tokens&key=blocked&for=1h&request_id=fraud", "", `"key"`},
	}
	for _, r := range repeatable {
		f.until(leader, r.route, r.body, r.phrase)
	}
	leader.Kill()

	check := func(when string) {
		for tenant, remaining := range map[string]int64{"refunded": 9700, "overrun": 6500, "charged": 9300, "granted": 10_500, "reset": 10_000, "late": 7400} {
			for _, n := range others {
				if u := f.usage(n, tenant); u.Remaining != remaining {
					f.t.Errorf("%s: %+v, want %d remaining", when, u, remaining)
				}
			}
		}
		if u := f.usage(others[0], "blocked"); u.BlockedUntil.IsZero() {
			f.t.Errorf("%s: the block is lost: %+v", when, u)
		}
	}
	f.until(others[0], "POST /v1/done", unsettled, `"committed":true`)
	check("after the kill")
	for _, r := range repeatable {
		f.until(others[1], r.route, r.body, r.phrase)
	}
	check("after each was repeated")
}

func keptCostsReachTheNextLeader(f *fixture) {
	f.serve(3, tokenRule)
	last := f.nodes.Without(f.nodes.Leader())[0]
	settlement := f.settlement(last, "acme", 300)
	f.until(last, "POST /v1/charge", chat("acme", 1, "first"), `"committed":true`)
	gone := f.nodes.Without(last)
	gone.Kill()
	for range 2 {
		f.until(last, "POST /v1/done", settlement, `"committed":false`)
		f.until(last, "POST /v1/charge", chat("acme", 50, "second"), `"committed":false`)
	}

	gone.Start()
	f.Await("the kept costs", func() bool { return f.usage(gone[0], "acme").Used == 351 })
	f.until(gone[1], "POST /v1/done", settlement, `"committed":true`)
	if u := f.usage(gone[0], "acme"); u.Used != 351 {
		f.t.Errorf("after the settlement was repeated: %+v", u)
	}
}
