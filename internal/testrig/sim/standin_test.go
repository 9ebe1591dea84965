package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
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

// Each user makes exactly the calls that the limit allows, one after another, from any client.
func TestUsersWithinTheirLimitPayOnceBesideALateNode(t *testing.T) {
	const users, clients = 60, 6
	stutter := func(w *World) {
		for at := time.Duration(0); at < time.Second; at += 200 * time.Millisecond {
			w.After(at, func() { w.PauseLeader(80*time.Millisecond, time.Hour) })
		}
	}
	for name, fault := range map[string]struct {
		begin func(*World)
		alone bool // a client reaches no node, and refuses what is over its share
	}{
		"a slow leader":            {begin: func(w *World) { w.SlowLeader(350*time.Millisecond, time.Second) }},
		"a leader that stutters":   {begin: stutter},
		"a paused leader":          {begin: func(w *World) { w.PauseLeader(1200*time.Millisecond, 700*time.Millisecond) }},
		"a client that is unheard": {begin: func(w *World) { w.Clients[0].Cut(300*time.Millisecond, true, false) }, alone: true},
	} {
		for seed := range uint64(6) {
			set := ruleSet(t, "limit: 3/h, per: user, ban: 15m, mode: "+[]string{"default", "token-bucket", "sliding-log"}[seed%3])
			w := New(Config{Seed: seed, Delay: lan, StandIns: true}, set)
			for range clients {
				w.Join(set)
			}
			w.Run(w.Between(2*time.Second, 3*time.Second))
			for user := range users {
				at := w.Between(0, 250*time.Millisecond)
				for range 3 {
					w.After(at, func() { w.Clients[w.Rand.IntN(clients)].Ask(Call{Key: strconv.Itoa(user)}) })
					at += w.Between(30*time.Millisecond, 300*time.Millisecond)
				}
			}
			w.Run(200 * time.Millisecond)
			fault.begin(w)
			w.Run(3 * time.Second)
			admitted := map[string]int64{}
			for _, call := range w.admissions() {
				admitted[call.Key]++
			}
			for user := range users {
				key := strconv.Itoa(user)
				usage := w.Clients[1].Usage(key)
				if w.Run(4 * lan); (admitted[key] != 3 && !fault.alone) || usage.Used != admitted[key] || usage.BlockedUntil != 0 {
					t.Errorf("%s, seed %d: user %s was admitted %d times, and has %+v", name, seed, key, admitted[key], *usage)
					break
				}
			}
		}
	}
}

func TestAStandInCountsItsGrantOnceAfterTheClientHasReturnedToTheLeader(t *testing.T) {
	set := ruleSet(t, "limit: 2/h, per: user")
	w := New(Config{Delay: lan, StandIns: true}, set)
	c, other := w.Join(set), w.Join(set)
	w.Run(2 * time.Second)
	w.PauseLeader(35*time.Millisecond, time.Hour)
	c.Ask(Call{Key: "hedged"})
	w.Run(30 * time.Millisecond)
	c.Ask(Call{Key: "k"})
	w.Run(600 * time.Millisecond)
	w.KillLeader(time.Second)
	w.Run(10 * time.Millisecond)
	second := other.Ask(Call{Key: "k"})
	if w.Run(Timeout); !second.Admitted {
		t.Error("the second of two calls was refused")
	}
}

func TestALateGrantIsGivenBackWholeIfItsCallWasRefused(t *testing.T) {
	set := ruleSet(t, "limit: 10/d, mode: token-bucket, per: user, fallback: block")
	w := New(Config{Delay: lan, StandIns: true}, set)
	c := w.Join(set)
	w.Run(2 * time.Second)
	w.PauseLeader(80*time.Millisecond, time.Hour)
	call := c.Ask(Call{Key: "k", Count: 8})
	w.Run(time.Second)
	usage := c.Usage("k")
	if w.Run(Timeout); call.Admitted || usage.Used != 0 {
		t.Errorf("admitted is %t, and %d tokens are used", call.Admitted, usage.Used)
	}
}

func TestACallThatTheLeaderRefusedCountsIfAStandInAdmittedIt(t *testing.T) {
	set := ruleSet(t, "limit: 2/h, per: user")
	w := New(Config{Delay: lan, StandIns: true}, set)
	c, other := w.Join(set), w.Join(set)
	w.Run(2 * time.Second)
	w.CutStandIn(time.Second)
	other.Ask(Call{Key: "k", Count: 2})
	w.Run(10 * time.Millisecond)
	w.SlowLeader(80*time.Millisecond, 10*time.Millisecond)
	call := c.Ask(Call{Key: "k"})
	w.Run(time.Second)
	usage := other.Usage("k")
	if w.Run(Timeout); !call.Admitted || usage.Used != 3 {
		t.Errorf("admitted is %t, and %d tokens are used, want 3", call.Admitted, usage.Used)
	}
}

// The leader dates its grant later than the stand-in did.
func TestACallThatIsCancelledBeforeAPausedLeaderGrantsItCostsNothing(t *testing.T) {
	set := ruleSet(t, "limit: 2/h, mode: sliding-log, per: user")
	w := New(Config{Delay: lan, StandIns: true}, set)
	c := w.Join(set)
	w.Run(2 * time.Second)
	w.PauseLeader(200*time.Millisecond, time.Hour)
	call := &tokens.Call{Claims: []tokens.Claim{{Rule: c.Rule(), Key: "k", Count: 1}}, Patience: limit.Forever}
	c.decide(call, new(wallet.Waiter), func() {})
	w.Run(Timeout)
	c.wallet.Give(c.clock(), &call.Claims[0])
	w.Run(time.Second)
	usage := c.Usage("k")
	if w.Run(Timeout); !call.Admitted() || usage.Used != 0 {
		t.Errorf("admitted is %t, and %d tokens are used", call.Admitted(), usage.Used)
	}
}

// A stand-in builds its view anew at most every 240 ms, and may do so at any point of a call's way.
func TestAStandInCountsACallOnceWheneverTheCheckpointComes(t *testing.T) {
	const users = 100
	set := ruleSet(t, "limit: 2/h, mode: sliding-log, per: user")
	for seed := range uint64(30) {
		w := New(Config{Seed: seed, Delay: lan, StandIns: true}, set)
		c, other := w.Join(set), w.Join(set)
		w.Run(w.Between(time.Second, 2*time.Second))
		w.SlowLeader(w.Between(55*time.Millisecond, 150*time.Millisecond), 3*time.Second)
		for user := range users {
			at := time.Duration(user) * 10 * time.Millisecond
			w.After(at, func() { c.Ask(Call{Key: strconv.Itoa(user)}) })
			w.After(at+w.Between(150*time.Millisecond, 250*time.Millisecond), func() { other.Ask(Call{Key: strconv.Itoa(user)}) })
		}
		if w.Run(1500 * time.Millisecond); len(w.admissions()) != 2*users {
			t.Errorf("seed %d: %d of %d calls were admitted", seed, len(w.admissions()), 2*users)
		}
	}
}

func TestAStandInIsSentItsGrantBackNoLaterThanASlowLeaderHearsOfIt(t *testing.T) {
	set := ruleSet(t, "limit: 2/h, per: user")
	for seed := range uint64(20) {
		w := New(Config{Seed: seed, Delay: lan, StandIns: true}, set)
		c := w.Join(set)
		w.Run(time.Second)
		w.SlowLeader(w.Between(55*time.Millisecond, 150*time.Millisecond), 3*time.Second)
		const users = 60
		for user := range users {
			at := w.Between(0, 2*time.Second)
			w.After(at, func() { c.Ask(Call{Key: strconv.Itoa(user)}) })
			w.After(at+100*time.Millisecond, func() { c.Ask(Call{Key: strconv.Itoa(user)}) })
		}
		if w.Run(2500 * time.Millisecond); len(w.admissions()) != 2*users {
			t.Errorf("seed %d: %d of %d calls were admitted", seed, len(w.admissions()), 2*users)
		}
	}
}

// Clients find the restarted nodes at different times, and in different orders.
func TestNodesThatRestartInAnOutageDoNotGiveAKeyItsLimitAgain(t *testing.T) {
	set := ruleSet(t, "limit: 10/h, per: user")
	for seed := range uint64(20) {
		w := New(Config{Seed: seed, Delay: lan, StandIns: true}, set)
		for range 5 {
			w.Join(set)
		}
		w.Run(2 * time.Second)
		w.Clients[0].Ask(Call{Key: "k", Count: 10})
		w.Run(2 * lan)
		w.KillAll(2 * time.Second)
		for i := range 400 {
			w.Clients[1+i%4].Ask(Call{Key: "k"})
			w.Run(10 * time.Millisecond)
		}
		if got := tokensOf(w.admissions()); got > 18 {
			t.Fatalf("seed %d: %v were admitted, want the leader's 10 and a share of 2 at each of four clients", seed, got)
		}
	}
}
