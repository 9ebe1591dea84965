package sim

import (
	"testing"
	"time"
)

func TestALeaderThatWasCutOffStandsInWithAllThatItGranted(t *testing.T) {
	set := ruleSet(t, "limit: 10/h, per: user")
	w := New(Config{Delay: lan, StandIns: true}, set)
	near, far := w.Join(set), w.Join(set)
	w.Run(2 * time.Second)
	far.Ask(Call{Key: "k", Count: 6})
	near.Ask(Call{Key: "k", Count: 3})
	w.Run(time.Millisecond)
	w.Partition([]*Client{near}, 300*time.Millisecond, time.Second, 10*time.Second)
	w.Run(2 * time.Second)
	usage := near.Usage("k")
	if w.Run(Timeout); usage.Used != 9 {
		t.Errorf("it counts %d tokens, want 9", usage.Used)
	}
}

func TestALeaderThatWasCutOffKeepsItsSlotsTakenUntilTheirHoldersListThem(t *testing.T) {
	set := ruleSet(t, "limit: 2, mode: concurrency, per: user")
	w := New(Config{Delay: lan, StandIns: true}, set)
	holder, slow, other := w.Join(set), w.Join(set), w.Join(set)
	w.Run(2 * time.Second)
	holder.Ask(Call{Key: "k", Lasts: 800 * time.Millisecond})
	slow.Ask(Call{Key: "k", Lasts: time.Hour})
	w.Run(10 * time.Millisecond)
	w.Partition(w.Clients, 300*time.Millisecond, time.Second, 10*time.Second)
	slow.Pause(5 * time.Second)
	for _, step := range []struct {
		after time.Duration
		want  bool
		why   string
	}{
		{400 * time.Millisecond, false, "one slot is listed and the other is not yet"},
		{400 * time.Millisecond, true, "the listed slot was freed"},
		{0, false, "the other is still not listed"},
		{time.Second, true, "its holder has had its time"},
	} {
		w.Run(step.after)
		call := other.Ask(Call{Key: "k", Lasts: time.Hour})
		if w.Run(Timeout); call.Admitted != step.want {
			t.Errorf("admitted is %t when %s", call.Admitted, step.why)
		}
	}
}

// The leader's checkpoint can reach the stand-in before its answer reaches the client.
func TestACallIsNotRefusedForItsOwnGrantByASlowLeader(t *testing.T) {
	for _, fields := range []string{"limit: 1/h, ban: 15m", "limit: 1/h, mode: token-bucket", "limit: 20/d, mode: throttling"} {
		set := ruleSet(t, fields+", per: user")
		for phase := time.Duration(0); phase < time.Second; phase += 10 * time.Millisecond {
			w := New(Config{Delay: lan, StandIns: true}, set)
			c, other := w.Join(set), w.Join(set)
			w.Run(2 * time.Second)
			other.Ask(Call{Key: "spent"})
			w.Run(2*time.Second + phase)
			w.SlowLeader(80*time.Millisecond, time.Second)
			first, spent := c.Ask(Call{Key: "k"}), c.Ask(Call{Key: "spent"})
			w.Run(3 * time.Second)
			usage := other.Usage("k")
			w.Run(Timeout)
			if !first.Admitted || spent.Admitted || usage.Used != 1 || usage.BlockedUntil != 0 {
				t.Fatalf("%s at %v: a new key admitted %t, a spent one %t, and the new one has %+v", fields, phase, first.Admitted, spent.Admitted, usage)
			}
		}
	}
}
