package breaker

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/rules"
)

const (
	ms  = int64(time.Millisecond)
	sec = int64(time.Second)
)

func rule(strategy rules.BreakerStrategy, threshold float64) rules.Breaker {
	return rules.Breaker{
		Strategy: strategy, Threshold: threshold, SlowCall: 100 * time.Millisecond, Window: time.Second,
		OpenFor: 10 * time.Second, ProbeTimeout: 3 * time.Second, MinRequests: 4, Buckets: 1, Probes: 1,
	}
}

func admit(t *testing.T, b *Breaker, now int64) Pass {
	t.Helper()
	p, wait, ok := b.Allow(now)
	if !ok {
		t.Fatalf("refused at %v for %v", time.Duration(now), wait)
	}
	return p
}

func refuse(t *testing.T, b *Breaker, now int64, want time.Duration) {
	t.Helper()
	if wait, ok := b.Peek(now); ok || wait != want {
		t.Fatalf("Peek at %v = %v, %v; want a refusal for %v", time.Duration(now), wait, ok, want)
	}
	if _, wait, ok := b.Allow(now); ok || wait != want {
		t.Fatalf("Allow at %v = %v, %v; want a refusal for %v", time.Duration(now), wait, ok, want)
	}
}

func wantState(t *testing.T, b *Breaker, now int64, want string) {
	t.Helper()
	if got := b.State(now); got != want {
		t.Fatalf("state at %v = %s, want %s", time.Duration(now), got, want)
	}
}

// play completes one call a letter: f fails, s is slow, = takes exactly SlowCall.
func play(t *testing.T, b *Breaker, now int64, calls string) {
	t.Helper()
	for _, c := range calls {
		took := map[rune]time.Duration{'s': 100*time.Millisecond + 1, '=': 100 * time.Millisecond}[c]
		b.Done(admit(t, b, now), now, took, c == 'f')
	}
}

func opened(t *testing.T, probes int) *Breaker {
	t.Helper()
	r := rule(rules.BreakerErrorRatio, 0.5)
	r.Probes = probes
	b := New(r)
	play(t, b, 0, "ffff")
	return b
}

func TestThresholds(t *testing.T) {
	for _, tc := range []struct {
		strategy    rules.BreakerStrategy
		threshold   float64
		calls, want string
	}{
		{rules.BreakerErrorRatio, 0.5, "fff", Closed},
		{rules.BreakerErrorRatio, 0.5, "fff.", Open},
		{rules.BreakerErrorRatio, 0.5, "ff..", Closed},
		{rules.BreakerErrorRatio, 0.5, "ssss", Closed},
		{rules.BreakerErrorRatio, 1, "ffff", Open},
		{rules.BreakerErrorRatio, 1, ".ffff", Closed},
		{rules.BreakerErrorRatio, 0, "....", Closed},
		{rules.BreakerErrorCount, 2, "..ff", Closed},
		{rules.BreakerErrorCount, 2, "......fff", Open},
		{rules.BreakerErrorCount, 4, "ffff", Closed},
		{rules.BreakerSlowRatio, 0.5, ".sss", Open},
		{rules.BreakerSlowRatio, 0.5, "====", Closed},
		{rules.BreakerSlowRatio, 0.5, "ffff", Closed},
		{rules.BreakerSlowRatio, 1, "ssss", Open},
	} {
		b := New(rule(tc.strategy, tc.threshold))
		play(t, b, 0, tc.calls)
		if got := b.State(0); got != tc.want {
			t.Errorf("%v %v after %q: %s, want %s", tc.strategy, tc.threshold, tc.calls, got, tc.want)
		}
	}
}

func TestProbeClosesOrReopens(t *testing.T) {
	b := opened(t, 1)
	refuse(t, b, 4*sec, 6*time.Second)
	wantState(t, b, 10*sec-1, Open)
	wantState(t, b, 10*sec, HalfOpen)
	play(t, b, 10*sec, "f")
	refuse(t, b, 11*sec, 9*time.Second)
	play(t, b, 20*sec, ".fff")
	wantState(t, b, 20*sec, Closed)
}

func TestOnlyTheProbeDecides(t *testing.T) {
	b := New(rule(rules.BreakerErrorRatio, 0.5))
	var stragglers []Pass
	for range 6 {
		stragglers = append(stragglers, admit(t, b, 0))
	}
	play(t, b, 0, "ffff")
	probe := admit(t, b, 10*sec)
	b.Done(stragglers[0], 10*sec, 0, false)
	b.Done(stragglers[1], 10*sec, 0, true)
	wantState(t, b, 10*sec, HalfOpen)
	b.Done(probe, 10*sec, 0, false)
	for _, p := range stragglers[2:] {
		b.Done(p, 10*sec, 0, true)
	}
	wantState(t, b, 10*sec, Closed)
}

func TestProbeTimesOut(t *testing.T) {
	b := opened(t, 1)
	first := admit(t, b, 10*sec)
	refuse(t, b, 12*sec, time.Second)
	second := admit(t, b, 13*sec)
	b.Abandon(first)
	refuse(t, b, 13*sec, 3*time.Second)
	admit(t, b, 16*sec)
	b.Done(second, 17*sec, 4*time.Second, false)
	wantState(t, b, 17*sec, Closed)
}

func TestPeekAndAbandonLeaveTheProbe(t *testing.T) {
	b := opened(t, 1)
	if _, ok := b.Peek(10 * sec); !ok {
		t.Fatal("Peek refuses although a probe is due")
	}
	b.Abandon(admit(t, b, 10*sec))
	admit(t, b, 10*sec)
	refuse(t, b, 10*sec, 3*time.Second)
}

func TestSeveralProbesMustAllBeGood(t *testing.T) {
	b := opened(t, 3)
	play(t, b, 10*sec, "..f")
	wantState(t, b, 10*sec, Open)
	play(t, b, 20*sec, "..")
	wantState(t, b, 20*sec, HalfOpen)
	play(t, b, 20*sec, ".")
	wantState(t, b, 20*sec, Closed)
}

func TestOneProbeAmongManyGoroutines(t *testing.T) {
	b := opened(t, 1)
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			if _, _, ok := b.Allow(10 * sec); ok {
				admitted.Add(1)
			}
		})
	}
	wg.Wait()
	if admitted.Load() != 1 {
		t.Errorf("%d probes, want 1", admitted.Load())
	}
}

func TestIdle(t *testing.T) {
	b := New(rule(rules.BreakerErrorRatio, 0.5))
	play(t, b, 100*ms, "f")
	if b.Idle(999*ms) || !b.Idle(sec) {
		t.Error("a closed breaker must be idle exactly when its window is empty")
	}
	if opened(t, 1).Idle(3600 * sec) {
		t.Error("an open breaker is idle")
	}
}

func TestRetune(t *testing.T) {
	b := New(rule(rules.BreakerErrorRatio, 0.9))
	play(t, b, 0, ".fff")
	edited := rule(rules.BreakerErrorRatio, 0.5)
	b.Retune(edited)
	play(t, b, 0, ".")
	edited.OpenFor = 2 * time.Second
	b.Retune(edited)
	refuse(t, b, sec, time.Second)

	b = New(edited)
	play(t, b, 0, "fff")
	b.Retune(rule(rules.BreakerSlowRatio, 0.5))
	play(t, b, 0, ".")
	wantState(t, b, 0, Closed)
}

func TestWindowAgreesWithAFullLog(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, buckets := range []int64{1, 2, 10} {
		o, width := newOutcomes(time.Second, int(buckets)), sec/buckets
		var log []int64
		for now := int64(0); now < 100*sec; now += rng.Int64N(1 + rng.Int64N(1500*ms)) {
			o.add(now, true)
			log = append(log, now)
			var want int64
			for _, at := range log {
				if at/width > now/width-buckets {
					want++
				}
			}
			if o.sum != (tally{want, want}) {
				t.Fatalf("%d buckets at %v: %+v, want %d", buckets, time.Duration(now), o.sum, want)
			}
		}
	}
}
