package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/wire"
)

// send has one client make this report every second.
func (s *story) send(seconds int, r *wire.Report) {
	for range seconds {
		s.report(s.now+second, "shop", "b", r)
		s.run(1)
	}
}

func TestUncoveredResourcesStayInViewUntilTheyHaveARuleOrGoQuiet(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 1/s}")
	report := &wire.Report{UncoveredRequests: 35, Uncovered: []*wire.NameCount{{Name: "search", Requests: 20}, {Name: "cart", Requests: 10}}}
	s.send(150, report)
	o := s.view()
	if len(o.Uncovered) != 2 || o.Uncovered[0].Name != "search" {
		t.Fatalf("uncovered = %v", o.Uncovered)
	}
	if rate := o.Uncovered[0].Rate; rate < 19.5 || rate > 20.5 || o.UncoveredRate < 34 || o.UncoveredRate > 36 {
		t.Errorf("%v of %v a second, want 20 of 35", rate, o.UncoveredRate)
	}
	s.push("{pattern: s.*, limit: 1/s}", "{pattern: .*, match: {method: POST}, limit: 1/s}")
	s.run(59)
	if o := s.view(); len(o.Uncovered) != 1 || o.Uncovered[0].Name != "cart" {
		t.Errorf("uncovered = %v", o.Uncovered)
	}
	s.run(62)
	if o := s.view(); len(o.Uncovered) != 0 || o.UncoveredRate != 0 {
		t.Errorf("uncovered = %v", o.Uncovered)
	}
}

func TestCallersCannotGrowTheBoardWithNames(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 1/s}")
	for i := range 2000 {
		name := []*wire.NameCount{{Name: fmt.Sprint(i), Requests: 1}, {Name: "busy", Requests: 1}}
		s.report(second, "shop", "a", &wire.Report{UncoveredRequests: 2, Uncovered: name, UnknownNamespaces: name})
		s.report(second, fmt.Sprint("n", i), "a", &wire.Report{UncoveredRequests: 1})
	}
	if n := len(s.namespaces["shop"].uncovered.newer.counts); n > keptNames || len(s.asked.newer.counts) > keptNames || len(s.namespaces) > 1+maxStrays {
		t.Errorf("%d resources, %d names of namespaces and %d namespaces are held", n, len(s.asked.newer.counts), len(s.namespaces))
	}
	if s.run(1); s.view().Uncovered[0].Name != "busy" {
		t.Errorf("uncovered = %v", s.view().Uncovered)
	}
	if s.run(130); len(s.namespaces) != 1 || s.strays != 0 {
		t.Errorf("%d namespaces are still held", len(s.namespaces))
	}
}

func TestIdleRulesAndMissingLabels(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 9/s}", "{resource: b, limit: 9/s, disabled: true}", "{name: c, resource: c, per: user, if_missing: skip, limit: 9/s}",
		"{resource: 'descriptor(*)/hour', limit: 9/h}")
	want := func(idle, missing []string) {
		t.Helper()
		if o := s.view(); !slices.Equal(o.IdleRules, idle) || !slices.Equal(o.LabelMissingRules, missing) {
			t.Errorf("at %d s: idle %v, label missing %v", s.now/second, o.IdleRules, o.LabelMissingRules)
		}
	}
	s.run(2)
	want(nil, nil)
	s.run(2)
	want([]string{"a", "c"}, nil)
	unlabelled := &wire.RuleReport{Name: "c", LabelMissing: true}
	s.run(1, &wire.RuleReport{Name: "a", Admitted: 1}, unlabelled)
	want(nil, []string{"c"})
	s.wantAlerts("label-missing: c has seen only requests that lack the label user, so it limits none of them.")

	s.send(1, &wire.Report{Rules: []*wire.RuleReport{{Name: "c", Admitted: 1}}}) // another client does send it
	s.run(590, unlabelled)
	want(nil, nil)
	s.run(20, unlabelled)
	want([]string{"a"}, []string{"c"})
}

func TestAKeySpreadOverManyClientsIsFirstByRefusals(t *testing.T) {
	s := newStory(t, "{name: login, resource: login, per: user, limit: 5/m}")
	for range 10 {
		for client := range 50 {
			var keys []*wire.KeyCount
			for i := range 9 {
				keys = append(keys, &wire.KeyCount{Key: fmt.Sprint(client, "-", i), Offered: 8})
			}
			if client%10 == int(s.now/second) {
				keys = append(keys, &wire.KeyCount{Key: "mallory", Offered: 1, Refused: 1})
			}
			s.report(s.now, "shop", fmt.Sprint(client), &wire.Report{Rules: []*wire.RuleReport{{Name: "login", Admitted: 72, TopKeys: keys}}})
		}
		s.run(1)
	}
	if top := s.view().Rules[0].TopRefused; len(top) != 1 || top[0].Key != "mallory" || top[0].Refused != 5 {
		t.Errorf("most refused = %v", top)
	}
}

func TestKeysAndOverflow(t *testing.T) {
	s := newStory(t, "{name: a, resource: a, per: u, max_keys: 100, limit: 9/s}", "{name: b, resource: b, per: u, scope: local, limit: 9/s}")
	s.setKeys(s.now, "shop", []KeyState{{Rule: "a", Keys: 100, Overflow: 7}, {Rule: "gone", Keys: 1}})
	local := &wire.RuleReport{Name: "b", Admitted: 1, Keys: 4}
	s.report(s.now, "shop", "b", &wire.Report{Rules: []*wire.RuleReport{local}})
	s.run(1, local)
	if a, b := s.detail("shop", "a", nil).Rule, s.detail("shop", "b", nil).Rule; a.Keys != 100 || a.Overflow != 7 || b.Keys != 8 {
		t.Errorf("%v\n%v", a, b)
	}
	s.wantAlerts("keys-overflow: a has more keys than its max_keys of 100, so new keys may share a budget. Raise max_keys.")
	s.run(60)
	s.setKeys(s.now, "shop", []KeyState{{Rule: "a", Keys: 90, Overflow: 7}})
	s.wantAlerts()
}

func TestLostRecordsAreCountedAndAlerted(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 9/h}")
	s.send(2, &wire.Report{LostRecords: 512})
	s.run(590)
	s.wantAlerts("spending-lost: Clients dropped 1024 records of spending from full logs, so some keys may get those tokens again.")
	s.run(20)
	s.wantAlerts()
	if lost := s.view().LostRecords; lost != 1024 {
		t.Errorf("%d records lost", lost)
	}
}

func TestAlertsFromNodes(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 9/s}")
	s.clients = []Client{{ID: "b", Node: "n2:7410", Connected: true, Revision: 1}}
	s.send(1, &wire.Report{ClockSkewNs: int64(900 * time.Millisecond), StandIn: "n3:7410"})
	s.wantAlerts()
	if got := s.view().Clients[0].StandIn; got != "n3:7410" || !slices.Equal(s.view().StandIns, []string{got}) {
		t.Errorf("the stand-in is %q, of %q", got, s.view().StandIns)
	}
	s.send(1, &wire.Report{ClockSkewNs: int64(-time.Hour), Notices: []*wire.RuleNotice{{Rule: "a", Summary: "no slots here"}}})
	s.wantAlerts("clock-skew: The clock differs from the cluster's time on n2:7410 (1h0m0s behind).", "not-enforced: a is not enforced: no slots here.")
	s.run(61)
	s.wantAlerts()

	for voters, want := range map[int]string{
		3: "Down, of 3 voters: n3. With one more lost, there is no leader.",
		5: "Down, of 5 voters: n3. The cluster can lose 1 more.",
	} {
		if alerts := clusterAlerts(s.now, NodeStatus{Voters: voters, VotersDown: []string{"n3"}}, nil); len(alerts) != 1 || alerts[0].Summary != want {
			t.Errorf("alerts = %v", alerts)
		}
	}
}
