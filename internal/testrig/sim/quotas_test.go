package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
)

// Each change is repeated under its name, from any client, until it is acknowledged.
func TestAcknowledgedChangesCountOnceThroughRandomFaults(t *testing.T) {
	eachSeed(t, runs()/4, func(t *testing.T, seed uint64) (*World, string, error) {
		r := &run{limit: 1000000, window: "/d", largest: 1, steady: true}
		r.fields = "per: user, mode: " + []string{"default", "fixed-window", "sliding-log"}[seed%3]
		r.World = New(Config{Seed: seed, Delay: 2 * time.Millisecond, StandIns: seed%4 > 0}, ruleSet(t, r.rule()))
		for range 3 {
			r.join(t)
		}
		r.Run(time.Second)
		r.Clients[0].Settle("k", 5000, "")
		r.Clients[0].Settle("reset", 7, "")
		r.Run(time.Second)

		used, open := int64(5000), 0
		for i := range 60 {
			n, name := 1+r.Rand.Int64N(9), fmt.Sprint("change", i)
			open++
			change := func(c *Client, done func(bool)) { r.settle(c, n, name, done) }
			switch used += n; i % 6 {
			case 0:
				used -= 2 * n
				change = func(c *Client, done func(bool)) {
					c.Adjust("k", limit.Adjustment{Kind: limit.AdjustGrant, Amount: n}, name, done)
				}
			case 1:
				used -= n
				adjustment, key := limit.Adjustment{Kind: limit.AdjustBlock, Amount: int64(time.Hour)}, "blocked"
				if i == 31 {
					adjustment, key = limit.Adjustment{Kind: limit.AdjustReset}, "reset"
				}
				change = func(c *Client, done func(bool)) { c.Adjust(key, adjustment, name, done) }
			}
			r.After(r.Between(0, 10*time.Second), func() { r.insist(change, &open) })
		}
		for ; r.Now() < 12*time.Second; r.Run(r.Between(100*time.Millisecond, 3*time.Second)) {
			r.disturb(t)
		}
		r.Run(25 * time.Second)

		k, blocked, reset := r.Clients[0].Usage("k"), r.Clients[0].Usage("blocked"), r.Clients[0].Usage("reset")
		r.Run(Timeout)
		var err error
		if open > 0 || k.Used != used || blocked.BlockedUntil == 0 || reset.Used != 0 {
			err = fmt.Errorf("%d changes are open; the key has used %d, want %d; the blocked one has %+v, and the reset one %+v", open, k.Used, used, *blocked, *reset)
		}
		return r.World, r.rule(), err
	})
}

func (r *run) settle(c *Client, n int64, name string, done func(acknowledged bool)) {
	acknowledged := c.Settle("k", n, name)
	r.After(r.Between(time.Millisecond, time.Second), func() { done(*acknowledged) })
}

// insist makes a change through one client after another until it is acknowledged.
func (r *run) insist(change func(*Client, func(acknowledged bool)), open *int) {
	c, answered := r.Clients[r.Rand.IntN(len(r.Clients))], false
	done := func(acknowledged bool) {
		if !answered && acknowledged {
			*open--
		} else if !answered {
			r.After(200*time.Millisecond, func() { r.insist(change, open) })
		}
		answered = true
	}
	if c.Alive() && !c.paused() {
		change(c, done)
	} else {
		done(false)
	}
	r.After(3*time.Second, func() { done(false) }) // its client may have died
}

func TestABanOutlivesTheNodeThatBeganIt(t *testing.T) {
	for name, fault := range map[string]struct{ before, after func(*World) }{
		"a leader":   {func(*World) {}, func(w *World) { w.KillLeader(time.Second) }},
		"a stand-in": {func(w *World) { w.KillLeader(time.Second) }, func(*World) {}},
	} {
		t.Run(name, func(t *testing.T) {
			set := ruleSet(t, "limit: 2/s, per: user, ban: 15m")
			w := New(Config{Delay: lan, StandIns: true}, set)
			a, b := w.Join(set), w.Join(set)
			w.Run(2 * time.Second)
			fault.before(w)
			for range 3 {
				w.Run(5 * time.Millisecond)
				a.Ask(Call{Key: "k"})
			}
			w.Run(5 * time.Millisecond)
			fault.after(w)
			w.Run(10 * time.Second)
			banned, other := b.Ask(Call{Key: "k"}), b.Ask(Call{Key: "other"})
			if w.Run(Timeout); banned.Admitted || banned.RetryAfter < 14*time.Minute || !other.Admitted {
				t.Errorf("the banned key got %+v, and another %+v", *banned, *other)
			}
		})
	}
}

func TestALeaderWhoseClockIsAheadRefillsNothing(t *testing.T) {
	for _, fields := range []string{"strict: true", "strict: true, per: user", "per: user"} {
		set := ruleSet(t, "limit: 5/m, "+fields)
		w := New(Config{Delay: lan, StandIns: true}, set)
		w.SetFollowersAhead(time.Hour)
		w.Join(set).Offer(func() float64 { return 20 }, func() Call { return Call{Key: "k"} })
		w.Run(5 * time.Second)
		w.KillLeader(time.Second)
		w.Run(50 * time.Second)
		if got := len(w.admissions()); got != 5 {
			t.Errorf("%s: %d were admitted in the first minute, want 5", fields, got)
		}
		if w.Run(20 * time.Second); len(w.admissions()) != 10 {
			t.Errorf("%s: %d were admitted by the second, want 10", fields, len(w.admissions()))
		}
	}
}

func TestAGrantOrADebtUnderAShortRuleOutlivesTheLeaderAndCountsOnce(t *testing.T) {
	for _, wait := range []time.Duration{50 * time.Millisecond, 3 * time.Second} {
		set := ruleSet(t, "limit: 10/s, mode: token-bucket, per: user")
		w := New(Config{Delay: lan, StandIns: true}, set)
		a, b := w.Join(set), w.Join(set)
		w.Run(2 * time.Second)
		a.Adjust("credited", limit.Adjustment{Kind: limit.AdjustGrant, Amount: 500}, "grant", func(bool) {})
		w.Run(100 * time.Millisecond)
		b.Ask(Call{Key: "credited", Count: 100})
		charged, chargedAt := a.Settle("indebted", 5000, ""), w.Now()
		if w.Run(wait); !*charged {
			t.Fatal("the cost was not acknowledged")
		}
		w.KillLeader(time.Second)
		for _, decider := range []string{"the stand-in", "the next leader"} {
			w.Run(700 * time.Millisecond)
			credited, indebted := b.Usage("credited"), b.Usage("indebted")
			owed := 5000 - int64((w.Now()-chargedAt)/(100*time.Millisecond))
			if w.Run(Timeout); credited.Remaining != 410 || indebted.Used < owed || indebted.Used > owed+10 {
				t.Errorf("after %v %s has %+v and %+v, want 410 remaining and %d used", wait, decider, *credited, *indebted, owed)
			}
			w.Run(2 * time.Second)
		}
	}
}

func TestFairPartsDoNotWithholdWhatAResetOrAGrantFrees(t *testing.T) {
	for _, adjustment := range []limit.Adjustment{{Kind: limit.AdjustReset}, {Kind: limit.AdjustGrant, Amount: 100}} {
		w := fleet(t, "limit: 100/d", 2)
		spend := func() {
			for i := range 110 {
				w.Clients[i%2].Ask(Call{})
				w.Run(15 * time.Millisecond)
			}
		}
		spend()
		w.Clients[0].Adjust("", adjustment, "", func(bool) {})
		w.Run(2 * time.Second)
		if spend(); len(w.admissions()) != 200 {
			t.Errorf("%+v: %d were admitted in all, want 200", adjustment, len(w.admissions()))
		}
	}
}

func TestACostUnderAShortBucketOutlivesTheLeaderWhateverItsSize(t *testing.T) {
	for name, c := range map[string]struct {
		cost, want int64 // want is the least that is still used at the end
		exits      bool
	}{"within the burst": {95, 8, false}, "from a client that exits in the outage": {6000, 5675, true}} {
		set := ruleSet(t, "limit: 100/4s, mode: token-bucket, per: user")
		w := New(Config{Delay: lan, StandIns: true}, set)
		a, b := w.Join(set), w.Join(set)
		w.Run(2 * time.Second)
		if c.exits {
			w.KillLeader(8 * time.Second)
			w.Run(100 * time.Millisecond)
			a.Settle("k", c.cost, "")
			w.Run(100 * time.Millisecond)
			a.Kill()
			w.Run(12 * time.Second)
		} else {
			a.Settle("k", c.cost, "")
			w.Run(3 * time.Second)
			w.KillLeader(200 * time.Millisecond)
			w.Run(500 * time.Millisecond)
		}
		usage := b.Usage("k")
		if w.Run(Timeout); usage.Used < c.want || usage.Used > c.cost {
			t.Errorf("%s: %d are used, want %d to %d", name, usage.Used, c.want, c.cost)
		}
	}
}
