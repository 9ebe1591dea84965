package sim

import (
	"fmt"
	"testing"
	"time"
)

// Each call is under two rules: a rate for its key, and slots for all keys.
func TestKeysAndSlotsAreWholeAgainAfterRandomFaults(t *testing.T) {
	const slots = 40
	modes := []string{"default", "sliding-log", "token-bucket", "fixed-window"}
	for seed := range uint64(runs() / 10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := &run{limit: 10, window: "/s", largest: 1}
			r.fields = fmt.Sprintf("per: user, mode: %s}, {name: slots, resource: r, mode: concurrency, limit: %d", modes[seed%4], slots)
			r.World = New(Config{Seed: seed, Delay: 2 * time.Millisecond, StandIns: seed%3 > 0}, ruleSet(t, r.rule()))
			load := 60.0
			for i := range 3 {
				r.join(t)
				r.Clients[i].Offer(func() float64 { return load }, func() Call {
					return Call{Key: fmt.Sprint(r.Rand.IntN(8)), Lasts: r.Between(time.Millisecond, 900*time.Millisecond)}
				})
			}
			for r.Run(2 * time.Second); r.Now() < 12*time.Second; r.Run(r.Between(100*time.Millisecond, 3*time.Second)) {
				r.disturb(t)
			}
			load = 0
			clear(r.rates)
			r.Run(20 * time.Second)

			for _, call := range r.Calls {
				if c := call.Client; c.Alive() && (!call.Decided || (call.DecidedAt-call.AskedAt > Timeout+time.Millisecond && c.pausedUntil < call.AskedAt)) {
					t.Fatalf("a call of %s at %v waited too long\n%s", c.Name, call.AskedAt, r.Transcript())
				}
			}
			admitted := func(key func(int) string, lasts time.Duration) int {
				from := r.Now()
				for i := range 100 {
					r.Clients[0].Ask(Call{Key: key(i), Lasts: lasts})
				}
				r.Run(2 * time.Second)
				n, _ := r.admitted(func(c *Call) bool { return c.AskedAt == from })
				return int(n)
			}
			if got, want := admitted(func(int) string { return "0" }, time.Millisecond), min(int(r.limit), slots); got != want {
				t.Errorf("a key had %d of %d tokens\n%s", got, want, r.Transcript())
			}
			if got := admitted(func(i int) string { return fmt.Sprint(i) }, time.Second); got != slots {
				t.Errorf("%d of %d slots were free\n%s", got, slots, r.Transcript())
			}
		})
	}
}
