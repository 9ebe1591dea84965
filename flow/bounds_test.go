package flow_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

var seeds = flag.Int("seeds", 25, "random rules and traffic to try for each mode")

// interval is a stretch of admitted requests, from one's going on to another's.
type interval struct {
	from, to    time.Duration
	first, last float64 // the counts of those two
}

// bound is the most tokens that docs/modes.md lets a rule admit in an interval.
func bound(r rules.Rule, in interval) float64 {
	limit, window := r.Limit.Count, r.Limit.Window
	rate := limit / window.Seconds()
	earned := rate * (in.to - in.from + time.Microsecond).Seconds() // waits are rounded
	windows := func(n time.Duration) float64 {
		if whole := math.Ceil(limit); whole != limit {
			return min(whole*float64(n), whole+0.5+earned)
		}
		return limit * float64(n)
	}
	touched := func(width time.Duration) time.Duration {
		return (time.Duration(midnight)+in.to)/width - (time.Duration(midnight)+in.from)/width + 1
	}
	switch r.Mode {
	case rules.ModeFixedWindow:
		return windows(touched(window))
	case rules.ModeSlidingLog:
		return windows((in.to-in.from)/window + 1)
	case rules.ModeDefault, rules.ModeWarmUp:
		buckets := time.Duration(r.Buckets)
		return windows((touched(window/buckets) + buckets - 1) / buckets)
	case rules.ModeTokenBucket:
		return max(cmp.Or(float64(r.Burst), limit), 1) + earned
	case rules.ModeLeakyBucket:
		if r.NoDelay {
			return float64(r.Burst) + 1 + earned
		}
		return float64(r.Delay) + in.first + earned
	case rules.ModeSmooth:
		return rate + 1.02*earned + in.last
	case rules.ModeSmoothWarmUp:
		return 1.02*earned + in.last
	}
	return in.first + earned
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func randomRule(rng *rand.Rand, mode string) string {
	fields := fmt.Sprintf("mode: %s, limit: %v/%s", mode, pick(rng, 0.4, 1, 2.5, 3, 7, 20, 33.3, 60), pick(rng, "s", "s", "s", "200ms", "7s", "m"))
	if mode == "default" || mode == "warm-up" {
		fields += pick(rng, "", ", buckets: 1", ", buckets: 2", ", buckets: 10")
	}
	if slices.Contains(warmingModes(), mode) {
		fields += pick(rng, "", ", warm_up: 2s", ", warm_up: 1s, cold_factor: 1.5")
	}
	switch mode {
	case "token-bucket":
		fields += pick(rng, "", ", burst: 2", ", burst: 90")
	case "leaky-bucket":
		fields += pick(rng, "", ", burst: 9", ", burst: 9, delay: 4", ", burst: 9, nodelay: true")
	case "throttling", "warm-up-throttling", "smooth", "smooth-warm-up":
		fields += pick(rng, "", ", max_wait: 0s", ", max_wait: 30s")
	}
	return fields
}

type admission struct {
	at    time.Duration
	count float64
}

// drive offers uneven traffic through every way of asking, cancels some
// reservations before their time, and reloads the rule now and then.
func drive(r *rig, rng *rand.Rand, yaml string) (went []admission) {
	rule, ctx := r.Rules().Rules[0], r.t.Context()
	gap := float64(rule.Limit.Window) / rule.Limit.Count
	type reservation struct {
		flow.Decision
		index int
	}
	var held []reservation
	var now time.Duration
	load, sizes, priority := 1.0, pick(rng, 1, 1, 4), rng.IntN(2) == 0
	for step := range 900 {
		if step%60 == 0 {
			load = pick(rng, 0.5, 1.5, 3, 50)
			now += pick(rng, 0, 0, rule.Limit.Window/2, 3*rule.Limit.Window)
			r.at(now).update(yaml)
		}
		now += time.Duration(rng.ExpFloat64() * gap / load)
		req := flow.Request{Resource: "r", Count: 1 + rng.IntN(sizes), Priority: priority && sizes == 1 && rng.IntN(3) == 0}
		r.at(now)
		d := pick(rng, r.Try, r.Reserve, r.Reserve)(ctx, req)
		if d.Allowed {
			went = append(went, admission{now + d.Wait, float64(req.Count)})
			if d.Wait > 0 {
				held = append(held, reservation{d, len(went) - 1})
			}
		}
		held = slices.DeleteFunc(held, func(h reservation) bool { return went[h.index].at <= now })
		if len(held) > 0 && rng.IntN(8) == 0 {
			h := held[max(0, len(held)-1-rng.IntN(3))]
			h.Cancel()
			went[h.index].count = 0
		}
	}
	went = slices.DeleteFunc(went, func(a admission) bool { return a.count == 0 })
	slices.SortStableFunc(went, func(a, b admission) int { return cmp.Compare(a.at, b.at) })
	return went
}

func TestEachModeKeepsItsBoundOverEveryInterval(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	for i, mode := range rateModes() {
		t.Run(mode, func(t *testing.T) {
			tightest := 0.0
			for seed := range *seeds {
				rng := rand.New(rand.NewPCG(uint64(i), uint64(seed)))
				yaml := one(randomRule(rng, mode))
				r := newRig(t, yaml)
				rule, went := r.Rules().Rules[0], drive(r, rng, yaml)
				for from, first := range went {
					tokens := 0.0
					for _, last := range went[from:] {
						tokens += last.count
						most := bound(rule, interval{first.at, last.at, first.count, last.count})
						if tokens > most+1e-6 {
							t.Fatalf("seed %d, %s: %v tokens from %v to %v, bound %v", seed, yaml, tokens, first.at, last.at, most)
						}
						if tokens >= 20 {
							tightest = max(tightest, tokens/most)
						}
					}
				}
			}
			if tightest < 0.95 {
				t.Errorf("no interval came closer to the bound than %.0f%%", 100*tightest)
			}
		})
	}
}

// Try takes a path without locks that Reserve never does.
func TestTryAndReserveAgree(t *testing.T) {
	for seed := range uint64(4 * *seeds) {
		rng := rand.New(rand.NewPCG(99, seed))
		yaml := one(randomRule(rng, pick(rng, "default", "fixed-window")))
		fast, slow := newRig(t, yaml), newRig(t, yaml)
		limit := fast.Rules().Rules[0].Limit
		var now time.Duration
		for range 500 {
			now += time.Duration(rng.ExpFloat64()*float64(limit.Window)/limit.Count) * pick[time.Duration](rng, 0, 0, 1)
			req := flow.Request{Resource: "r", Count: pick(rng, 1, 1, 1, 3)}
			got, want := fast.at(now).Try(t.Context(), req), slow.at(now).Reserve(t.Context(), req)
			if got.Allowed != want.Allowed || got.Remaining != want.Remaining || (req.Count == 1 && got.RetryAfter != want.RetryAfter) {
				t.Fatalf("seed %d, %s at %v: Try %+v, Reserve %+v", seed, yaml, now, got, want)
			}
		}
		if got, want := fast.Stats().Rules[0], slow.Stats().Rules[0]; got.Admitted != want.Admitted || got.Refused != want.Refused {
			t.Fatalf("seed %d, %s: Try counted %+v, Reserve %+v", seed, yaml, got, want)
		}
	}
}

func TestConcurrencyAdmitsExactlyWhatFits(t *testing.T) {
	const slots = 10
	r, rng := newRig(t, one(fmt.Sprint("mode: concurrency, per: user, limit: ", slots))), rand.New(rand.NewPCG(5, 5))
	type call struct {
		flow.Decision
		user  string
		count int
	}
	var calls []*call
	held := map[string]int{}
	for step := range 10_000 {
		r.at(time.Duration(step) * time.Second)
		if len(calls) > 0 && rng.IntN(2) == 0 {
			c := calls[max(0, len(calls)-1-rng.IntN(15))]
			pick(rng, c.Cancel, func() { c.Done(nil) })()
			held[c.user] -= c.count
			c.count = 0
			continue
		}
		req := request("r user=" + pick(rng, "a", "b", fmt.Sprint(step/100)))
		user := req.Labels["user"]
		req.Count = 1 + rng.IntN(3)
		d := pick(rng, r.Try, r.Reserve, r.Acquire)(t.Context(), req)
		if d.Allowed != (held[user]+req.Count <= slots) {
			t.Fatalf("step %d: %d more with %d held: allowed %v", step, req.Count, held[user], d.Allowed)
		}
		if d.Allowed {
			held[user] += req.Count
			calls = append(calls, &call{d, user, req.Count})
		}
	}
}
