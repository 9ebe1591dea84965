package fleet

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/wire"
)

func (s *story) wantAlerts(want ...string) {
	s.tb.Helper()
	var got []string
	for _, a := range s.view().Alerts {
		got = append(got, a.Kind+": "+a.Summary)
	}
	if !slices.Equal(got, want) {
		s.tb.Errorf("alerts = %q, want %q", got, want)
	}
}

func TestAboveLimit(t *testing.T) {
	for _, c := range []struct {
		name, fields string
		admitted     uint64
		want         bool
	}{
		{"at the limit", "limit: 100/s", 100, false},
		{"a fifth over", "limit: 100/s", 120, true},
		{"under a limit of nothing", "limit: 0/s", 1, true},
		{"a daily quota spent in a minute", "limit: 7000/d", 100, false},
		{"a daily quota spent many times", "limit: 1000/d", 100, true},
		{"a burst", "limit: 10/s, mode: token-bucket, burst: 7000", 100, false},
		{"a long queue", "limit: 10/s, mode: throttling, max_wait: 700s", 100, false},
		{"three local budgets", "limit: 100/s, scope: local", 300, false},
		{"three nodes' worth", "limit: 100/s, per_node: true", 300, false},
		{"four nodes' worth on three", "limit: 100/s, per_node: true", 400, true},
		{"many keys", "limit: 1/s, per: user", 300, false},
		{"a shadow", "limit: 1/s, shadow: true", 300, false},
		{"concurrency", "limit: 1, mode: concurrency", 300, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory(t, "{name: a, resource: a, "+c.fields+"}")
			s.clients = slices.Repeat([]Client{{Connected: true, Revision: 1}}, 3)
			s.run(70, &wire.RuleReport{Name: "a", Admitted: c.admitted})
			alerts := s.view().Alerts
			if got := len(alerts) == 1 && alerts[0].Kind == "above-limit"; got != c.want {
				t.Errorf("alerts = %v, want above-limit: %v", alerts, c.want)
			}
		})
	}
}

func TestLoweringALimitRaisesNoAlertUnlessItIsIgnored(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 1000/s}")
	s.run(70, &wire.RuleReport{Name: "a", Admitted: 1000})
	s.push("{resource: a, limit: 10/s}")
	for range 70 {
		s.run(1, &wire.RuleReport{Name: "a", Admitted: 10})
		s.wantAlerts()
	}
	s.run(70, &wire.RuleReport{Name: "a", Admitted: 30})
	s.wantAlerts("above-limit: a admitted 3.0 times what its limit allows in the last minute.")
}

func TestRefusingMuch(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 100/s}")
	s.run(15, &wire.RuleReport{Name: "a", Admitted: 100, Refused: 20})
	s.wantAlerts()
	s.run(15, &wire.RuleReport{Name: "a", Admitted: 100, Refused: 150})
	s.wantAlerts("rule-refusing: a is refusing 60% of its traffic.")
	s.run(15)
	s.run(5, &wire.RuleReport{Name: "a", Refused: 1})
	s.wantAlerts() // all of a trickle
}

func TestManyRuleAlertsAreSummedUp(t *testing.T) {
	s := newStory(t, manyRules(25)...)
	var counts []*wire.RuleReport
	for i := range 25 {
		counts = append(counts, &wire.RuleReport{Name: fmt.Sprint("r", i), Refused: uint64(10 + i)})
	}
	s.run(15, counts...)
	if a := s.view().Alerts; len(a) != 11 || a[0].Rule != "r24" || a[10].Summary != "The same holds for 15 more." {
		t.Errorf("alerts = %v", a)
	}
}

func TestClientAlerts(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 100/s}")
	s.run(60)
	s.clients = []Client{{Name: "web-1", Connected: true, Revision: 1}}
	s.push("{resource: a, limit: 200/s}")
	s.run(4)
	s.wantAlerts()
	s.run(2)
	s.wantAlerts("revision-lag: Revision 2 has not reached web-1.")

	s.clients = []Client{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}, {Name: "e", Connected: true, Fallback: true, Revision: 2}}
	s.wantAlerts("clients-in-fallback: In fallback: a, b, c and 2 more.")
}
