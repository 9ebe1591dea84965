package fleet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

func resolved(tb testing.TB, lines ...string) *rules.Set {
	tb.Helper()
	set, err := rules.Parse([]byte("rules:\n  - " + strings.Join(lines, "\n  - ")))
	if err == nil {
		set, err = set.Resolved()
	}
	if err != nil {
		tb.Fatal(err)
	}
	return set
}

// A story moves one namespace of a board forward in whole seconds.
type story struct {
	*board
	tb      testing.TB
	now     int64
	number  uint64
	clients []Client
}

func newStory(tb testing.TB, lines ...string) *story {
	s := &story{board: newBoard(1_000_000), tb: tb}
	s.push(lines...)
	return s
}

func (s *story) push(lines ...string) {
	s.number++
	s.setRules(s.now, "shop", revision{s.number, resolved(s.tb, lines...).Rules})
}

// run has one client report these counts every second.
func (s *story) run(seconds int, counts ...*wire.RuleReport) {
	for range seconds {
		s.now += second
		s.report(s.now, "shop", "a", &wire.Report{IntervalNs: 1e9, Rules: counts})
		s.settle(s.now, map[string][]Client{"shop": s.clients})
	}
}

func (s *story) view() *api.FleetOverview {
	return s.overview(s.now, "shop", &api.FleetOverviewRequest{}, s.clients)
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 0.005*want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestUnalignedReportsGiveASteadyRate(t *testing.T) {
	s := newStory(t, "{resource: checkout, limit: 5000/s}")
	random := rand.New(rand.NewPCG(1, 2))
	const milli = second / 1000
	var last, next [3]int64
	for i := range next {
		next[i] = (1 + random.Int64N(1000)) * milli
	}
	for s.now = 0; s.now < 700*second; s.now += milli {
		for i := range next {
			if s.now == next[i] { // each admits one token a millisecond
				count := &wire.RuleReport{Name: "checkout", Admitted: uint64((s.now - last[i]) / milli)}
				s.report(s.now, "shop", fmt.Sprint(i), &wire.Report{IntervalNs: s.now - last[i], Rules: []*wire.RuleReport{count}})
				last[i], next[i] = s.now, s.now+(800+random.Int64N(400))*milli
			}
		}
		if s.due(s.now) {
			s.settle(s.now, nil)
			near(t, "rate", s.view().Rules[0].Rates.Admitted, 3000)
		}
	}
	d := s.detail("shop", "checkout", nil)
	if len(d.Minute.Admitted) != 60 || len(d.History.Admitted) != 120 {
		t.Fatalf("%d and %d steps, want 60 and 120", len(d.Minute.Admitted), len(d.History.Admitted))
	}
	for _, rate := range append(d.Minute.Admitted, d.History.Admitted...) {
		near(t, "step", float64(rate), 3000)
	}
}

func TestEveryCountBecomesARate(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 100/s}", "{resource: b, limit: 100/s}")
	s.run(10, &wire.RuleReport{Name: "a", Admitted: 85, Refused: 10, Queued: 7, ShadowRefused: 5, Fallback: 3, Completed: 4, ResponseNs: 100e6},
		&wire.RuleReport{Name: "b", Admitted: 50})
	o := s.view()
	r := o.Rules[0].Rates
	got := []float64{r.Offered, r.Admitted, r.Refused, r.Queued, r.ShadowRefused, r.Fallback, r.ResponseMs, o.Total.Offered}
	if want := []float64{100, 90, 10, 7, 5, 3, 25, 150}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAReportAfterAnOutageFillsTheGap(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 100/s}")
	s.run(40)
	s.report(s.now, "shop", "b", &wire.Report{IntervalNs: 30e9, Rules: []*wire.RuleReport{{Name: "a", Admitted: 3000}}})
	s.run(2)
	want := append(make([]float32, 10), slices.Repeat([]float32{100}, 30)...)
	got := s.detail("shop", "a", nil).Minute.Admitted
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 0.01 }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOldTrafficDoesNotComeRoundAgain(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 100/s}")
	s.run(70, &wire.RuleReport{Name: "a", Admitted: 100})
	s.run(100)
	s.run(5, &wire.RuleReport{Name: "a", Admitted: 1})
	if peak := slices.Max(s.detail("shop", "a", nil).Minute.Admitted); peak != 1 {
		t.Errorf("the minute peaks at %v, want 1", peak)
	}
}

func TestHistoryFollowsTheNameAndShowsTheLimitOfItsTime(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 100/s}")
	count := &wire.RuleReport{Name: "a", Admitted: 80}
	s.run(10, count)
	s.push("{resource: a, limit: 600/m, name: a}")
	s.run(5, count)
	s.push("{resource: a, limit: 600/m, name: a, disabled: true}")
	s.run(7)
	h := s.detail("shop", "a", nil).History
	if !slices.Equal(h.LimitRate, []float32{100, 100, 10, -1}) || !slices.Equal(h.Admitted, []float32{80, 80, 80, 0}) || h.EndMs != 1_020_000 {
		t.Errorf("history = %v", h)
	}
}

func TestMemoryIsHeldOnlyForRulesInUse(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 1/s}", "{resource: b, limit: 1/s}", "{resource: idle, limit: 1/s}")
	s.run(1, &wire.RuleReport{Name: "a", Admitted: 1}, &wire.RuleReport{Name: "b", Admitted: 1},
		&wire.RuleReport{Name: "idle"}, &wire.RuleReport{Name: "unknown", Admitted: 1})
	s.report(s.now, "unknown", "a", &wire.Report{})
	s.run(4)
	if s.series != 2 || len(s.namespaces) != 1 {
		t.Fatalf("%d series in %d namespaces, want 2 in 1", s.series, len(s.namespaces))
	}
	s.push("{resource: a, limit: 1/s}")
	if s.series != 1 {
		t.Fatalf("%d series after a rule was removed, want 1", s.series)
	}
	s.run(620)
	if s.series != 0 {
		t.Fatalf("%d series after ten idle minutes", s.series)
	}

	s.series = maxSeries
	s.run(1, &wire.RuleReport{Name: "a", Admitted: 1})
	if a := s.namespaces["shop"].tracks["a"]; a.series != nil || a.totals.Admitted != 2 {
		t.Errorf("past the limit: series %v, totals %+v; want totals only", a.series, a.totals)
	}
}

func TestStrangeIntervalsKeepRatesFinite(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 0/s}")
	for _, interval := range []int64{math.MinInt64, -1, 0, 1, math.MaxInt64} {
		s.report(s.now, "shop", "b", &wire.Report{IntervalNs: interval, Rules: []*wire.RuleReport{{Name: "a", Admitted: math.MaxUint64}}})
		s.run(1)
	}
	if rate := s.view().Total.Admitted; !(rate > 0) || math.IsInf(rate, 0) {
		t.Errorf("rate = %v", rate)
	}
}

func TestABusyKeySurvivesAFloodOfOthers(t *testing.T) {
	s := newStory(t, "{name: login, resource: login, per: user, limit: 5/m}")
	long := strings.Repeat("预", 1000)
	for range 10 {
		for client := range 50 {
			keys := []*wire.KeyCount{{Key: "alice", Offered: 4, Refused: 3}, {Key: long, Offered: 2}}
			for i := range 8 {
				keys = append(keys, &wire.KeyCount{Key: fmt.Sprint(s.now, client, i), Offered: 1})
			}
			s.report(s.now, "shop", fmt.Sprint(client), &wire.Report{IntervalNs: 1e9, Rules: []*wire.RuleReport{{Name: "login", Admitted: 1, TopKeys: keys}}})
		}
		if n := len(s.namespaces["shop"].tracks["login"].keys.candidates); n > manyKeys {
			t.Fatalf("%d keys are held", n)
		}
		s.run(1)
	}
	top := s.view().Rules[0].TopKeys
	if len(top) != shownKeys || top[0].Key != "alice" || top[0].Offered != 200 || top[0].Refused != 150 || top[1].Key != strings.Repeat("预", 42)+"…" {
		t.Errorf("top keys = %v", top)
	}
}

func TestFilterOrderAndPage(t *testing.T) {
	s := newStory(t, "{name: a, resource: Search, limit: 9/s}", "{name: b, pattern: 'sea.*', limit: 9/s}", "{name: c, resource: pay, limit: 9/s}")
	s.run(5, &wire.RuleReport{Name: "b", Admitted: 9}, &wire.RuleReport{Name: "c", Admitted: 1, Refused: 1})
	for _, c := range []struct {
		req     *api.FleetOverviewRequest
		want    string
		matched uint32
	}{
		{&api.FleetOverviewRequest{}, "cba", 3},
		{&api.FleetOverviewRequest{Sort: "offered"}, "bca", 3},
		{&api.FleetOverviewRequest{Sort: "name", Offset: 1, Limit: 1}, "b", 3},
		{&api.FleetOverviewRequest{Filter: "SEA"}, "ba", 2},
		{&api.FleetOverviewRequest{Offset: math.MaxUint32, Limit: math.MaxUint32}, "", 3},
	} {
		o, got := s.overview(s.now, "shop", c.req, nil), ""
		for _, r := range o.Rules {
			got += r.Name
		}
		if got != c.want || o.Matched != c.matched || o.RuleCount != 3 {
			t.Errorf("%v: rules %q, %d of %d matched; want %q, %d of 3", c.req, got, o.Matched, o.RuleCount, c.want, c.matched)
		}
	}
}

func TestClientsAndBreakers(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 9/s}")
	s.clients = []Client{
		{ID: "1", Name: "fine", Connected: true, Revision: 1, Shares: map[string]float64{"a": 0.2}},
		{ID: "2", Name: "old", Connected: true, EvenShare: 0.1},
		{ID: "3", Name: "slow", Connected: true, Revision: 1, Fallback: true, Shares: map[string]float64{"a": 0.7}},
		{ID: "4", Name: "silent", Revision: 1},
	}
	many := []*wire.BreakerReport{}
	for i := range 500 {
		many = append(many, &wire.BreakerReport{Name: "all", Resource: fmt.Sprint(i), State: "closed"})
	}
	s.report(0, "shop", "1", &wire.Report{Breakers: append(many, &wire.BreakerReport{Name: "db", State: "open"})})
	s.report(0, "shop", "3", &wire.Report{FallbackReason: "timeout", Breakers: []*wire.BreakerReport{{Name: "db", State: "half-open"}}})

	o := s.view()
	var got []string
	for _, c := range o.Clients {
		got = append(got, fmt.Sprintf("%s %v %v %v %s", c.Name, c.Share, c.Lagging, c.Fallback, c.FallbackReason))
	}
	want := []string{"silent 0 false true " + silentReason, "slow 0.7 false true timeout", "old 0.1 true false ", "fine 0.2 false false "}
	if !slices.Equal(got, want) {
		t.Errorf("clients = %q, want %q", got, want)
	}
	if b := o.Breakers[0]; len(o.Breakers) != maxClientBreakers || b.Name != "db" || b.Open != 1 || b.HalfOpen != 1 {
		t.Errorf("%d breakers, the first %v", len(o.Breakers), b)
	}
	if sharers := s.detail("shop", "a", s.clients).Clients; len(sharers) != 2 || sharers[0].Name != "slow" {
		t.Errorf("sharers = %v", sharers)
	}
	s.run(4)
	if left := s.view().Breakers; len(left) != 0 {
		t.Errorf("%d breakers outlive their clients' reports", len(left))
	}
}

func TestLimitsAreMultipliedByThoseWhoCount(t *testing.T) {
	s := newStory(t, "{resource: a, limit: 10/s, scope: local}", "{resource: b, limit: 10/s, per_node: true}")
	s.clients = []Client{{ID: "plain"}, {ID: "idle", Door: true}, {ID: "a", Door: true, Callers: 4}}
	s.run(3, &wire.RuleReport{Name: "a", Admitted: 1})
	if r := s.view().Rules; r[0].GetLimitRate() != 20 || r[1].GetLimitRate() != 50 {
		t.Errorf("local: %v, per_node: %v; want 20 and 50", r[0].GetLimitRate(), r[1].GetLimitRate())
	}
}

func manyRules(n int) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintf("{resource: r%d, limit: 100/s}", i)
	}
	return lines
}

// One operation is a second's work for 1,000 clients that each report 100 rules.
func BenchmarkSecondOfReports(b *testing.B) {
	s := newStory(b, manyRules(100)...)
	report := &wire.Report{IntervalNs: 1e9}
	for i := range 100 {
		report.Rules = append(report.Rules, &wire.RuleReport{Name: fmt.Sprint("r", i), Admitted: 5, Refused: 1})
	}
	ids := make([]string, 1000)
	for i := range ids {
		ids[i] = fmt.Sprint(i)
	}
	for b.Loop() {
		for _, id := range ids {
			s.now += second / 1000
			s.report(s.now, "shop", id, report)
		}
		s.settle(s.now, nil)
	}
}

// One operation is a second's settling and one page of the console.
func BenchmarkTenThousandBusyRules(b *testing.B) {
	s := newStory(b, manyRules(10_000)...)
	var counts []*wire.RuleReport
	for i := range 10_000 {
		counts = append(counts, &wire.RuleReport{Name: fmt.Sprint("r", i), Admitted: 50, Refused: uint64(i % 50)})
	}
	s.run(62, counts...)
	for b.Loop() {
		s.settle(s.now, nil)
		s.overview(s.now, "shop", &api.FleetOverviewRequest{Limit: 50, Trends: true}, nil)
	}
}
