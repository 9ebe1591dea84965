package limit

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/rules"
)

const start = 1_700_000_000 * int64(second)

func params(t testing.TB, fields string) *Params { return compiled(t, fields).Params }

func compiled(t testing.TB, fields string) *Rule {
	t.Helper()
	set, err := rules.Parse([]byte("rules: [{resource: r, " + fields + "}]"))
	if err == nil {
		set, err = set.Resolved()
	}
	if err != nil {
		t.Fatal(err)
	}
	return Compile(&set.Rules[0], 1)
}

// rateRules has every mode that keeps a rate, and every branch within one.
func rateRules() []string {
	return []string{
		"limit: 20/s", "limit: 2.5/s", "limit: 0.5/s", "limit: 40/2s, buckets: 4, sentinel_window: true",
		"limit: 17/3s, mode: fixed-window", "limit: 20/s, mode: sliding-log",
		"limit: 7/s, mode: throttling", "limit: 7/s, mode: throttling, max_wait: 0s",
		"limit: 30/s, mode: warm-up, warm_up: 3s", "limit: 2/s, mode: warm-up, warm_up: 3s", "limit: 600/m, mode: warm-up",
		"limit: 30/s, mode: warm-up-throttling, warm_up: 3s", "limit: 4/s, mode: warm-up-throttling, max_wait: 2s",
		"limit: 7/s, mode: token-bucket, burst: 12", "limit: 7/s, mode: leaky-bucket, burst: 6, delay: 2",
		"limit: 7/s, mode: leaky-bucket, burst: 6, nodelay: true",
		"limit: 7/s, mode: smooth", "limit: 30/s, mode: smooth-warm-up, warm_up: 3s",
	}
}

func clone(t *testing.T, b *Budget) *Budget {
	t.Helper()
	twin := new(Budget)
	if err := twin.Decode(b.Encode(nil)); err != nil {
		t.Fatal(err)
	}
	return twin
}

func take(b *Budget, p *Params, now, n int64) Verdict {
	v := b.Check(p, now, Ask{Count: n})
	if v.OK {
		b.Spend(p, now, n, v.Wait)
	}
	return v
}

// exhaust takes single tokens until one is refused.
func exhaust(b *Budget, p *Params, now int64) (n int64) {
	for take(b, p, now, 1).OK {
		n++
	}
	return n
}

// inEveryState drives each rule with uneven traffic, and calls probe between requests.
func inEveryState(t *testing.T, probe func(t *testing.T, b *Budget, p *Params, now, n int64)) {
	for i, fields := range rateRules() {
		t.Run(fields, func(t *testing.T) {
			p, rng := params(t, fields), rand.New(rand.NewPCG(uint64(i), 3))
			b, now, load := NewBudget(p, start), start, 1.0
			for step := range 1500 {
				if step%100 == 0 {
					load = []float64{0.3, 1, 3, 10}[rng.IntN(4)]
					now += []int64{0, 0, 2 * second, 90 * second}[rng.IntN(4)]
				}
				now += int64(rng.ExpFloat64()*p.Interval()/load) / 1000 * 1000
				n := 1 + rng.Int64N(2)*rng.Int64N(3)
				probe(t, b, p, now, n)
				take(b, p, now, n)
			}
		})
	}
}

func TestStoredStateDecidesTheSame(t *testing.T) {
	inEveryState(t, func(t *testing.T, b *Budget, p *Params, now, n int64) {
		twin, ask := clone(t, b), Ask{Count: n}
		if got, want := twin.Check(p, now, ask), b.Check(p, now, ask); got != want {
			t.Fatalf("at %d: %+v after storing, want %+v", now-start, got, want)
		}
	})
}

func TestDamagedStateIsRefused(t *testing.T) {
	for _, fields := range append(rateRules(), "limit: 3, mode: concurrency") {
		p := params(t, fields)
		b := NewBudget(p, start)
		exhaust(b, p, start)
		stored := b.Encode(nil)
		damaged := [][]byte{append(b.Encode(nil), 0), append([]byte{99}, stored[1:]...)}
		for cut := range stored {
			damaged = append(damaged, stored[:cut])
		}
		for _, state := range damaged {
			if err := new(Budget).Decode(state); !errors.Is(err, ErrDamaged) {
				t.Errorf("%s: Decode(%x) = %v", fields, state, err)
			}
		}
	}
}

func TestRoomIsWhatSingleCallsGet(t *testing.T) {
	inEveryState(t, func(t *testing.T, b *Budget, p *Params, now, _ int64) {
		room, got := b.Room(p, now, Forever), exhaust(clone(t, b), p, now)
		// Guava's warm-up gets cheaper with each token, which Room does not count on.
		if cautious := p.kind == kindSmooth && p.Warms(); room > got || (room < got && (!cautious || room == 0)) {
			t.Fatalf("at %d: room for %d, but %d were admitted", now-start, room, got)
		}
	})
}

func TestRetryAfterIsEnoughAndNeeded(t *testing.T) {
	inEveryState(t, func(t *testing.T, b *Budget, p *Params, now, _ int64) {
		ask := Ask{Count: 1}
		v := b.Check(p, now, ask)
		if v.OK {
			return
		}
		if v.RetryAfter <= 0 {
			t.Fatalf("at %d: %+v", now-start, v)
		}
		const slack = 2000 // Guava's clock counts microseconds
		early, due := clone(t, b).Check(p, now+max(v.RetryAfter-slack, 0), ask), clone(t, b).Check(p, now+v.RetryAfter, ask)
		// While a rule warms, its rate moves, and a retry may also fit sooner.
		if (early.OK && !p.Warms()) || !due.OK {
			t.Fatalf("at %d: %+v; just before then %+v, at that time %+v", now-start, v, early, due)
		}
	})
}

func TestRefundUndoesTheLatestSpend(t *testing.T) {
	inEveryState(t, func(t *testing.T, b *Budget, p *Params, now, n int64) {
		before, twin := b.Room(p, now, Forever), clone(t, b)
		if v := take(twin, p, now, n); v.OK {
			twin.Refund(p, now, now+v.Wait, n)
			if after := twin.Room(p, now, Forever); after != before {
				t.Fatalf("at %d: room for %d, and for %d after %d tokens came back", now-start, before, after, n)
			}
		}
	})
}

func TestIdleStateGivesWhatANewOneWould(t *testing.T) {
	inEveryState(t, func(t *testing.T, b *Budget, p *Params, now, _ int64) {
		if twin := clone(t, b); twin.Idle(p, now) {
			if got, fresh := exhaust(twin, p, now), exhaust(NewBudget(p, start), p, now); got != fresh {
				t.Fatalf("at %d: idle and gives %d, a new one %d", now-start, got, fresh)
			}
		}
		if !clone(t, b).Idle(p, now+3600*second) {
			t.Fatalf("at %d: not idle an hour later", now-start)
		}
	})
}

func TestDrainLeavesNothing(t *testing.T) {
	inEveryState(t, func(t *testing.T, b *Budget, p *Params, now, _ int64) {
		twin := clone(t, b)
		twin.Drain(p, now, 0)
		if room := twin.Room(p, now, 0); room != 0 {
			t.Fatalf("at %d: room for %d", now-start, room)
		}
	})
}

func TestSharesKeepTheirPartOfTheRate(t *testing.T) {
	for _, fields := range rateRules() {
		for _, part := range []float64{0.03, 0.37} {
			p := params(t, fields)
			share := p.Share(part)
			b, admitted := NewBudget(share, start), 0.0
			const warming, measured = 400, 2000 // windows
			for now := start; now < start+(warming+measured)*p.Window; now += p.Window / 10 {
				if n := exhaust(b, share, now); now >= start+warming*p.Window {
					admitted += float64(n)
				}
			}
			// Asking ten times a window loses up to a tenth of it each time a token is due.
			if ratio := admitted / (share.Count * measured); ratio > 1+1/math.Sqrt(admitted) || ratio < 0.85 {
				t.Errorf("%s: a share of %v admits %.3f times its rate", fields, part, ratio)
			}
		}
	}
}

func TestChangeOfModeKeepsSpending(t *testing.T) {
	modes := []string{"default", "fixed-window", "sliding-log", "token-bucket"}
	for _, from := range modes {
		for _, to := range modes {
			old, next := params(t, "limit: 100/h, mode: "+from), params(t, "limit: 100/h, mode: "+to)
			b := NewBudget(old, start)
			take(b, old, start, 70)
			if got := exhaust(b, next, start+second); got != 30 {
				t.Errorf("%s to %s: %d tokens left, want 30", from, to, got)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, fields := range rateRules() {
		p := params(f, fields)
		b := NewBudget(p, start)
		exhaust(b, p, start)
		f.Add(b.Encode(nil))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		b := new(Budget)
		if b.Decode(stored) != nil {
			return
		}
		if once, twice := b.Encode(nil), clone(t, b).Encode(nil); string(once) != string(twice) {
			t.Fatalf("%x is stored again as %x", once, twice)
		}
	})
}
