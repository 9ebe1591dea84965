package sim

import (
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
)

const defaultSeeds = 132

var (
	seeds    = flag.Int("seeds", defaultSeeds, "random runs; above the default, every size of the accuracy tests too")
	fromSeed = flag.Uint64("from", 1, "the first seed, to share the runs among machines")
	onlySeed = flag.Uint64("seed", 0, "run this seed alone and print its transcript")
)

func thorough() bool { return *seeds > defaultSeeds }

// runs is the number of random runs; with -short, two for each mode.
func runs() int {
	if testing.Short() {
		return 22
	}
	return *seeds
}

const (
	sampleInterval = 25 * time.Millisecond
	// settling is how long shares take to follow a change of demand, clients or rule.
	settling = 2 * time.Second
	// noticing is the longest a leader takes to notice a silent client, or that it was deposed.
	noticing = 750 * time.Millisecond
)

// run is one random scenario, and what the published bounds depend on at each instant.
type run struct {
	*World
	fields  string // of the rule, after its limit
	limit   float64
	window  string
	largest int64 // Count
	steady  bool  // the rule is not edited
	rates   []float64
	samples []sample
	// longestQueue is how long after a decision its caller may go on, under any revision.
	longestQueue time.Duration

	changedAt time.Duration   // demand, clients or the rule
	breaks    []time.Duration // when a leader was lost without warning, or a client cut off
}

type sample struct {
	params *limit.Params // the most generous in force anywhere
	// uncovered is the shares that no leader is bound to keep aside: of clients that
	// have been out of touch for longer than the hold, or never were in touch.
	uncovered float64
	handOvers int  // edits of the rule too, which also change the rate under a queue
	fallback  bool // some client is in it
	unsettled bool // some client is in fallback while shares may lag behind demand
}

func newRun(t testing.TB, config Config) *run {
	pick := New(config, ruleSet(t, "limit: 1/s")).Rand
	config.Delay = []time.Duration{lan, lan, 2 * time.Millisecond, 8 * time.Millisecond}[pick.IntN(4)]
	config.Drift, config.StandIns = 0.001*pick.Float64(), config.Seed%2 == 1
	modes := append(rateModes(), "mode: concurrency")
	r := &run{fields: modes[config.Seed%uint64(len(modes))], window: "/s", largest: 1}
	r.limit = []float64{10, 100, 400}[pick.IntN(3)]
	switch kind := pick.IntN(6); {
	case strings.Contains(r.fields, "concurrency"):
		r.limit, r.window = 12, ""
	case kind == 0 && !strings.Contains(r.fields, "warm"):
		r.limit, r.window = 600, "/h"
	case kind == 1:
		r.largest = 3
	}
	r.World = New(config, ruleSet(t, r.rule()))
	for range 2 + pick.IntN(4) {
		r.join(t)
	}
	r.Run(time.Second)
	r.sample()
	for i := range r.rates {
		r.rates[i] = r.randomRate()
	}
	r.changedAt = r.Now()
	r.Run(r.Between(2500*time.Millisecond, 3500*time.Millisecond))
	for r.Now() < 14*time.Second {
		r.disturb(t)
		r.Run(r.Between(100*time.Millisecond, 4*time.Second))
	}
	r.Run(9 * time.Second)
	return r
}

func (r *run) rule() string { return fmt.Sprintf("limit: %v%s, %s", r.limit, r.window, r.fields) }

func (r *run) randomRate() float64 {
	perSecond := r.limit
	if r.window != "/s" {
		perSecond = 50
	}
	return perSecond * []float64{0.05, 0.5, 1, 1}[r.Rand.IntN(4)]
}

func (r *run) join(t testing.TB) {
	i := len(r.rates)
	r.rates = append(r.rates, 0)
	r.Join(ruleSet(t, r.rule())).Offer(func() float64 { return r.rates[i] }, func() Call {
		return Call{Count: 1 + r.Rand.Int64N(r.largest), Lasts: r.Between(time.Millisecond, 400*time.Millisecond)}
	})
}

// disturb makes one random thing happen.
func (r *run) disturb(t testing.TB) {
	i := r.Rand.IntN(len(r.Clients))
	c, election := r.Clients[i], r.Between(300*time.Millisecond, 2500*time.Millisecond)
	length := r.Between(20*time.Millisecond, 8*time.Second)
	choice := r.Rand.IntN(13)
	switch {
	case choice < 7 && !r.HasLeader(), choice >= 7 && (!c.Alive() || c.paused()):
		return
	case choice == 0:
		r.KillLeader(election)
	case choice == 1:
		r.KillLeader(length)
	case choice == 2:
		r.PauseLeader(length, election)
	case choice == 3:
		r.IsolateLeader(length, election)
	case choice == 4:
		r.SlowLeader(r.Between(30*time.Millisecond, 300*time.Millisecond), length)
	case choice == 5:
		r.HandOver()
		return
	case choice == 6 && r.steady:
		r.KillStandIn(length)
	case choice == 6:
		r.limit = math.Round(r.limit * (0.5 + r.Rand.Float64()))
		r.Push(ruleSet(t, r.rule()))
	case choice == 7 || choice == 8:
		way := r.Rand.IntN(3)
		c.Cut(length, way != 1, way != 2)
	case choice == 9:
		c.Pause(length)
	case choice == 10:
		r.rates[i] = r.randomRate()
		r.Notef("%s now offers %v/s", c.Name, r.rates[i])
	case choice == 11 && i > 0:
		[]func(){c.Kill, c.Close}[r.Rand.IntN(2)]()
	default:
		r.join(t)
		r.rates[len(r.rates)-1] = r.randomRate()
	}
	if choice <= 4 || choice == 7 || choice == 8 || choice == 9 {
		r.breaks = append(r.breaks, r.Now())
	}
	if choice == 6 || choice >= 9 {
		r.changedAt = r.Now()
	}
}

func (r *run) sample() {
	s := sample{params: r.Clients[0].Rule().Params}
	for _, c := range r.Clients {
		if !c.Alive() {
			continue
		}
		if p := c.Rule().Params; p.Count > s.params.Count {
			s.params = p
		}
		if c.HeardAt < 0 || r.OutOfTouch(c) > Hold-sampleInterval {
			s.uncovered += max(c.Share(), 0.1/float64(len(r.Clients)))
			r.changedAt = r.Now() // its return moves the shares
		}
		if c.paused() {
			r.changedAt = r.Now()
		}
	}
	for _, c := range r.Clients {
		s.fallback = s.fallback || (c.Alive() && c.InFallback())
	}
	if r.AwaitsClient() && r.Now()-r.changedAt < settling {
		r.changedAt += sampleInterval // shares do not move meanwhile
	}
	s.unsettled = s.fallback && r.Now()-r.changedAt < settling
	s.handOvers, r.longestQueue = r.HandOvers+int(r.revision), max(r.longestQueue, time.Duration(r.Clients[0].Rule().Params.MaxWait))
	r.samples = append(r.samples, s)
	r.After(sampleInterval, r.sample)
}

// during is the worst of the samples in a range.
func (r *run) during(from, to time.Duration) sample {
	index := func(at time.Duration) int { return min(max(int((at-time.Second)/sampleInterval), 0), len(r.samples)-1) }
	worst := r.samples[index(from)]
	for _, s := range r.samples[index(from) : index(to+sampleInterval)+1] {
		if s.params.Count > worst.params.Count {
			worst.params = s.params
		}
		worst.uncovered, worst.unsettled = max(worst.uncovered, s.uncovered), worst.unsettled || s.unsettled
		worst.fallback = worst.fallback || s.fallback
	}
	worst.handOvers = r.samples[index(to+sampleInterval)].handOvers - r.samples[index(from)].handOvers
	return worst
}

// modeBound is the most that one limiter lets go on in an interval.
func modeBound(p *limit.Params, length time.Duration) float64 {
	if p.Windowed() {
		return math.Ceil(p.Count) * math.Ceil(float64(int64(length)+p.Grain)/float64(p.Window))
	}
	// Tokens that queue go on at the rate, so they are no part of the burst.
	return max(1, p.Burst()-float64(p.MaxWait)/p.Interval()) + float64(length)/p.Interval()
}

// checkWaits finds a call that waited too long, or a client that has not returned.
func (w *World) checkWaits() error {
	for _, call := range w.Calls {
		waited := call.DecidedAt - call.AskedAt
		if !call.Decided {
			waited = w.Now() - call.AskedAt
		}
		if c := call.Client; waited > Timeout+time.Millisecond && c.pausedUntil < call.AskedAt && c.Alive() {
			return fmt.Errorf("a call of %s at %v waited %v", c.Name, call.AskedAt, waited)
		}
	}
	for _, c := range w.Clients {
		if c.Alive() && c.InFallback() {
			return fmt.Errorf("%s has not returned to the leader", c.Name)
		}
	}
	return nil
}

// check returns the first published bound that the run breaks.
func (r *run) check() error {
	if err := r.checkWaits(); err != nil {
		return err
	}
	if r.window == "" {
		return r.checkSlots()
	}
	calls := r.admissions()
	lengths := []time.Duration{900 * time.Millisecond, 4900 * time.Millisecond}
	if r.window == "/h" {
		lengths = []time.Duration{time.Minute}
	}
	var err error
	for _, length := range lengths {
		intervals(calls, length, func(from time.Duration, tokens float64) {
			if bound, why := r.bound(from, length, tokens); tokens > bound && err == nil {
				err = fmt.Errorf("%v tokens went in the %v from %v, and the bound is %.1f (%s)", tokens, length, from, bound, why)
			}
		})
	}
	return err
}

// bound is the published bound on the tokens in an interval.
func (r *run) bound(from, length time.Duration, tokens float64) (bound float64, why string) {
	// Most intervals are within the tightest bound, which is quick to work out.
	if tight := modeBound(r.during(from, from).params, length); tokens <= tight {
		return tight, ""
	}
	s := r.during(from-max(time.Second, 2*r.longestQueue), from+length)
	p := s.params
	// Delay moves a token's use away from its charge.
	local := modeBound(p, length+2*r.Delay+time.Duration(2*r.Drift*float64(length)))
	bound = local + 0.05*p.Count + float64(r.largest)*float64(len(r.Clients))*float64(1+s.handOvers)
	why = fmt.Sprintf("one limiter %.1f, leases, a call for each client at %d hand-overs", local, s.handOvers)
	if p.Windowed() && s.fallback {
		windows := math.Ceil(float64(length) / float64(p.Window))
		bound, why = bound+(windows-1)*float64(len(r.Clients)), why+", shares rounded up in each further window"
	}
	if !p.Windowed() && s.handOvers > 0 {
		bound, why = bound+p.Burst()*float64(s.handOvers), why+", what the mode stores or queues at each"
	}
	if s.uncovered > 0 {
		bound, why = bound+s.uncovered*local, why+fmt.Sprintf(", shares of %.2f not kept aside", s.uncovered)
	}
	if beside, _ := r.admitted(func(c *Call) bool { return c.Unheard && c.GoesAt >= from && c.GoesAt <= from+length }); beside > 0 {
		bound, why = bound+min(beside, local), why+fmt.Sprintf(", %v from a stand-in that did not hear all", beside)
	}
	if s.unsettled && !p.Long() {
		bound, why = bound+modeBound(p, 500*time.Millisecond), why+", shares that lag behind demand"
	}
	if p.Long() {
		lost := 0.0
		for _, at := range r.breaks {
			n, _ := r.admitted(func(c *Call) bool {
				return !c.Fallback && c.AskedAt > at-250*time.Millisecond && c.AskedAt < at+noticing
			})
			lost += n
		}
		bound, why = bound+lost, why+fmt.Sprintf(", %v granted around failures", lost)
		// What a client admits in fallback only it knows, until it reaches a leader.
		untold, _ := r.admitted(func(c *Call) bool { return c.Fallback && !c.Client.Alive() && c.AskedAt > c.Client.HeardAt })
		bound, why = bound+untold, why+fmt.Sprintf(", %v by clients that stopped in fallback", untold)
	}
	return bound, why
}

func (r *run) checkSlots() error {
	calls := r.admissions()
	for i, call := range calls {
		held := 0.0
		for _, other := range calls[max(0, i-500) : i+1] {
			if other.GoesAt+other.Lasts > call.GoesAt && other.Client.Alive() {
				held++
			}
		}
		s := r.during(call.GoesAt-time.Second, call.GoesAt)
		bound := s.params.Count + math.Ceil(s.uncovered*s.params.Count)
		for _, at := range r.breaks {
			// A client that fails just as its allowance is lowered keeps the old one.
			if call.GoesAt > at {
				bound = max(bound, 2*s.params.Count)
			}
		}
		if held > bound {
			return fmt.Errorf("%v calls were in progress at %v, and the bound is %v", held, call.GoesAt, bound)
		}
	}
	return nil
}

// eachSeed checks as many random runs, or the one that -seed names.
func eachSeed(t *testing.T, n int, check func(t *testing.T, seed uint64) (w *World, rule string, err error)) {
	first, last := *fromSeed, uint64(n)
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			if w, rule, err := check(t, seed); err != nil {
				t.Errorf("-seed %d: %s: %v\n%s", seed, rule, err, w.Transcript())
			} else if *onlySeed != 0 {
				t.Log("\n" + w.Transcript())
			}
		})
	}
}

func TestThePublishedBoundsHoldInRandomRuns(t *testing.T) {
	eachSeed(t, runs(), func(t *testing.T, seed uint64) (*World, string, error) {
		r := newRun(t, Config{Seed: seed})
		return r.World, r.rule(), r.check()
	})
}

func TestARunFollowsFromItsSeed(t *testing.T) {
	for seed := range uint64(11) {
		a, b := newRun(t, Config{Seed: seed}), newRun(t, Config{Seed: seed})
		if a.Transcript() != b.Transcript() || len(a.admissions()) != len(b.admissions()) {
			t.Errorf("seed %d gave two different runs", seed)
		}
	}
}

func TestTheChecksNoticeAMissingSafeguard(t *testing.T) {
	shared := func(t *testing.T, config Config) error { return newRun(t, config).check() }
	keyed := func(t *testing.T, config Config) error { return runKeys(t, config).check() }
	for name, without := range map[string]struct {
		Config
		check func(*testing.T, Config) error
	}{
		"carried counts":        {Config{NoCarry: true}, shared},
		"the hold":              {Config{NoHold: true}, shared},
		"the clients' replay":   {Config{NoReplay: true}, keyed},
		"the stand-in's report": {Config{NoReport: true}, keyed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for without.Seed = 1; without.Seed <= 3*defaultSeeds; without.Seed++ {
				if err := without.check(t, without.Config); err != nil {
					t.Logf("seed %d: %v", without.Seed, err)
					return
				}
			}
			t.Errorf("%d runs without it broke no bound", 3*defaultSeeds)
		})
	}
}
