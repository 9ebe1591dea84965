package flow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/tokens"
)

func TestRulesSelectRequestsAndBudgets(t *testing.T) {
	const offered = 9
	type step struct {
		request string
		want    int
	}
	long := "r user=" + strings.Repeat("x", 5000)
	for _, tc := range []struct {
		name, rules string
		steps       []step
	}{
		{"no rule", one("limit: 2/s"), []step{{"R", offered}, {"", offered}, {"r user=a", 2}, {"r user=b", 0}}},
		{"per", one("limit: 2/s, per: user"), []step{{"r user=a", 2}, {"r user=b", 2}, {"r user=a ip=1", 0}, {"r", 2}, {"r user=", 0}}},
		{"odd keys stay distinct", one("limit: 2/s, per: user"), []step{{long + "1", 2}, {long + "2", 2}, {long + "1", 0}, {"r user=\xff", 2}, {"r user=\xfe", 2}}},
		{"if_missing", one("limit: 2/s, per: [user, ip], if_missing: skip"), []step{{"r", offered}, {"r user=a", offered}, {"r user=a ip=1", 2}}},
		{
			"several labels", one(`limit: 2/s, per: [a, b], overrides: {'x\,y,z': 5/s}`),
			[]step{{"r a=x,y b=z", 5}, {"r a=x b=y,z", 2}, {`r a=x\ b=y,z`, 2}, {"r a=x", 2}, {"r b=x", 0}},
		},
		{"overrides", one("limit: 2/s, per: user, overrides: {vip: 5/m, banned: 0/s}"), []step{{"r user=vip", 5}, {"r user=banned", 0}, {"r user=a", 2}}},
		{
			"override keeps the extra burst", one("limit: 2/s, mode: token-bucket, burst: 5, per: user, overrides: {vip: 4/s, banned: 0/s}"),
			[]step{{"r user=a", 5}, {"r user=vip", 7}, {"r user=banned", 0}},
		},
		{"match", one("limit: 2/s, match: {plan: free, region: eu}"), []step{{"r", offered}, {"r plan=free", offered}, {"r plan=free region=eu", 2}}},
		{"except", one("limit: 2/s, except: {origin: [a, b]}"), []step{{"r origin=b", offered}, {"r origin=c", 2}, {"r", 0}, {"r origin=a", offered}}},
		{
			"pattern shares a budget", `rules: [{pattern: "/api/.*", limit: 2/s}]`,
			[]step{{"/api/a", 2}, {"/api/b", 0}, {"/api/\n", 0}, {"x/api/a", offered}, {"/api", offered}},
		},
		{"pattern is the whole name", `rules: [{pattern: "a|b+", per: resource, limit: 2/s}]`, []step{{"a", 2}, {"bb", 2}, {"b", 2}, {"ab", offered}, {"ba", offered}}},
		{"pattern ignoring case", `rules: [{pattern: "(?i)get.*", limit: 2/s}]`, []step{{"GET/a", 2}, {"get", 0}}},
		{
			"an address across a site", `rules: [{pattern: ".*", per: ip, limit: 3/s}, {resource: login, limit: 1/s}]`,
			[]step{{"login ip=1", 1}, {"home ip=1", 2}, {"cart ip=1", 0}, {"cart ip=2", 3}, {"login ip=3", 0}},
		},
		{"disabled", one("limit: 0/s, disabled: true"), []step{{"r", offered}}},
		{"per_node", one("limit: 2/s, per_node: true, per: user, overrides: {vip: 1/s}"), []step{{"r user=a", 6}, {"r user=vip", 3}}},
		{"related", one("limit: 10/s, related: w"), []step{{"r", offered}, {"w", offered}, {"r", offered}, {"w", offered}, {"r", 0}}},
		{"related calls in progress", one("limit: 5, mode: concurrency, related: w"), []step{{"r", offered}, {"w", offered}, {"r", 0}}},
		{"related by key", one("limit: 5/s, related: w, per: user"), []step{{"w user=a", offered}, {"r user=a", 0}, {"r user=b", offered}}},
		{
			"related counts only admitted requests", `rules: [{resource: r, limit: 3/s, related: w}, {resource: w, limit: 2/s}]`,
			[]step{{"w", 2}, {"r", offered}},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRig(t, tc.rules, func(w *tokens.Wiring) { w.Clients = 3 })
			for _, s := range tc.steps {
				r.admits(s.request, s.want, offered)
			}
		})
	}
}

func TestEveryModeWorksPerKeyInBothScopes(t *testing.T) {
	for _, mode := range rateModes() {
		for _, scope := range []string{"local", "cluster"} {
			fields := "limit: 9/s, mode: " + mode + ", scope: " + scope
			if mode == "default" || mode == "warm-up" {
				fields += ", buckets: 10"
			}
			keyed, alone := newRig(t, one(fields+", per: user")), []*rig{newRig(t, one(fields)), newRig(t, one(fields))}
			for step := range 3000 {
				now, user := time.Duration(step)*17*ms+time.Duration(step/1000)*time.Minute, min(step%7, 1)
				got, want := keyed.at(now).reserve(fmt.Sprint("r user=", user)), alone[user].at(now).reserve("r")
				if got.Allowed != want.Allowed || got.Wait != want.Wait {
					t.Fatalf("%s at %v: key %d got %+v, a rule of its own %+v", fields, now, user, got, want)
				}
			}
		}
	}
}

func TestRelatedRuleRecoversOnceTheOtherResourceIsQuiet(t *testing.T) {
	for _, fields := range []string{"limit: 5/s", "limit: 2.5/s", "limit: 5/s, mode: token-bucket", "limit: 5/s, mode: sliding-log"} {
		t.Run(fields, func(t *testing.T) {
			r := newRig(t, one(fields+", related: w"))
			for i := range time.Duration(1000) {
				r.at(i*ms).admits("w", 1, 1)
			}
			r.admits("r", 0, 1)
			r.at(2*time.Second).admits("r", 9, 9)
		})
	}
}

func TestARefusalChargesNoRule(t *testing.T) {
	for _, mode := range rateModes() {
		rule := "{name: first, resource: r, limit: 9/s, mode: " + mode + "}"
		r := newRig(t, "rules: ["+rule+", {name: second, pattern: r, limit: 9, mode: concurrency}, {name: third, resource: r, limit: 0/s, match: {plan: none}}]")
		untouched := newRig(t, "rules: ["+rule+"]")
		for range 20 {
			wantRefusal(t, r.reserve("r plan=none"), flow.ReasonTooLarge, "third")
		}
		for i := range 12 {
			if got, want := r.reserve("r"), untouched.reserve("r"); got.Allowed != want.Allowed || got.Wait != want.Wait {
				t.Errorf("%s, request %d: %+v, want %+v", mode, i, got, want)
			}
		}
	}
}

func TestMinuteHourAndDayTogether(t *testing.T) {
	r := newRig(t, `rules: [{resource: r, limit: 100/m}, {resource: r, limit: 300/h}, {name: day, resource: r, limit: 1000/d}]`)
	for hour, minutes := range [][]int{{100, 100, 100, 0}, {100, 100, 100, 0}, {100, 100, 100, 0}, {100, 0}} {
		for minute, want := range minutes {
			r.at(time.Duration(hour)*2*time.Hour+time.Duration(minute)*time.Minute).admits("r", want, 150)
		}
	}
	d := r.at(6 * time.Hour).try("r")
	if wantRefusal(t, d, flow.ReasonLimit, "day"); d.RetryAfter < 17*time.Hour || d.RetryAfter > 18*time.Hour {
		t.Errorf("retry after %v, want the rest of the day", d.RetryAfter)
	}
}

func TestShadowCountsAndAdmitsAtOnce(t *testing.T) {
	r := newRig(t, one("limit: 10/s, mode: throttling, max_wait: 200ms, shadow: true"))
	r.queues(0, 0, 0, 0, 0)
	if s := r.Stats().Rules[0]; s.Admitted != 3 || s.ShadowRefused != 2 || s.Refused != 0 {
		t.Errorf("%+v, want 3 admitted and 2 that would have been refused", s)
	}
}

func TestFloodOfKeysFreesNobody(t *testing.T) {
	r := newRig(t, one("limit: 2/m, per: user, max_keys: 100, overrides: {vip: 5/m}"))
	r.admits("r user=abuser", 2, 3)
	admitted := 0
	for i := range 5099 {
		if r.at(time.Duration(i) * ms).try(fmt.Sprint("r user=", i)).Allowed {
			admitted++
		}
	}
	r.Peek(t.Context(), request("r user=onlooker"))
	r.admits("r user=abuser", 0, 3)
	r.admits("r user=0", 1, 3)
	r.admits("r user=vip", 5, 9)
	if s := r.Stats().Rules[0]; admitted < 5080 || s.Overflow != 5000 || s.Keys != 101 {
		t.Errorf("%d new keys admitted, %d overflowed, %d kept; want nearly all, 5000 and 101", admitted, s.Overflow, s.Keys)
	}
	r.at(2 * time.Minute)
	for i := range 100 {
		r.admits(fmt.Sprint("r user=later", i), 2, 3)
	}
}

func TestIdleKeysAreDropped(t *testing.T) {
	for _, mode := range rateModes() {
		r := newRig(t, one("limit: 20/s, per: user, mode: "+mode))
		for i := range 1000 {
			r.try(fmt.Sprint("r user=", i))
		}
		for i := range time.Duration(100) {
			r.at(time.Minute + i*20*ms).try("r user=regular")
		}
		wantBetween(t, mode+" keys", r.Stats().Rules[0].Keys, 1, 1)
	}
}

func TestDroppingAPacedKeyDoesNotForgiveALargeCount(t *testing.T) {
	r, bulk := newRig(t, one("limit: 5/s, mode: throttling, per: user")), request("r user=a")
	bulk.Count = 100
	admitted := 0
	for second := range time.Duration(100) {
		if r.at(second*time.Second).Reserve(t.Context(), bulk).Allowed {
			admitted += bulk.Count
		}
	}
	wantBetween(t, "tokens in 100 s", admitted, 500, 500)
}
