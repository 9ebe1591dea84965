package sim

import (
	"fmt"
	"testing"
	"time"
)

// faults are those of the published table that keep the limit whole.
func faults() map[string]func(w *World) {
	const election = 600 * time.Millisecond
	return map[string]func(w *World){
		"leader killed":     func(w *World) { w.KillLeader(election) },
		"leader paused":     func(w *World) { w.PauseLeader(5*time.Second, election) },
		"leader slow":       func(w *World) { w.SlowLeader(120*time.Millisecond, 5*time.Second) },
		"leader isolated":   func(w *World) { w.IsolateLeader(250*time.Millisecond, election) },
		"isolated for long": func(w *World) { w.IsolateLeader(10*time.Second, election) },
		"quorum lost":       func(w *World) { w.KillLeader(7 * time.Second) },
		"planned hand-over": func(w *World) { w.HandOver() },
		"two clients cut": func(w *World) {
			w.Clients[0].Cut(3*time.Second, true, true)
			w.Clients[1].Cut(3*time.Second, true, true)
		},
		"two cut in one way": func(w *World) {
			w.Clients[0].Cut(3*time.Second, true, false)
			w.Clients[1].Cut(3*time.Second, false, true)
		},
	}
}

// eachPhase runs a test with the fault at several points of the window.
func eachPhase(t *testing.T, test func(t *testing.T, fault func(*World), at time.Duration)) {
	for name, fault := range faults() {
		for at := 3 * time.Second; at < 4*time.Second; at += 270 * time.Millisecond {
			t.Run(fmt.Sprint(name, " at ", at), func(t *testing.T) {
				t.Parallel()
				test(t, fault, at)
			})
		}
	}
}

func TestTheLimitHoldsThroughEachFault(t *testing.T) {
	eachPhase(t, func(t *testing.T, fault func(*World), at time.Duration) {
		w := fleet(t, "limit: 1000/s", 5)
		w.offerEvenly(3000)
		w.Run(at)
		fault(w)
		w.Run(13 * time.Second)
		second := w.busiest(time.Second, 0, w.Now())
		most, fewest := w.busiest(5*time.Second, 0, w.Now()), w.quietest(5*time.Second, time.Second, w.Now())
		t.Logf("at most %v in a second; %v to %v in 5 s", second, fewest, most)
		if second > 1150 || most > 5250 || fewest < 4500 {
			t.Errorf("at most %v in a second; %v to %v in 5 s\n%s", second, fewest, most, w.Transcript())
		}
		for _, c := range w.Clients {
			if c.InFallback() {
				t.Errorf("%s has not returned\n%s", c.Name, w.Transcript())
			}
		}
	})
}

func TestAShareIsNotGivenAwayBeforeSilenceIsNoticed(t *testing.T) {
	for _, fields := range []string{"limit: 400/s", "limit: 400/s, mode: sliding-log", "limit: 400/s, mode: warm-up, warm_up: 10s"} {
		for at := 5 * time.Second; at < 6*time.Second; at += 50 * time.Millisecond {
			w := fleet(t, fields, 2)
			w.offerEvenly(700)
			w.Run(at)
			w.Clients[0].Cut(3*time.Second, true, true)
			w.Run(2 * time.Second)
			if got := w.busiest(900*time.Millisecond, at-time.Second, w.Now()); got > 420 {
				t.Errorf("%s, cut at %v: %v in one window\n%s", fields, at, got, w.Transcript())
			}
		}
	}
}

func TestAShareIsNotHeldTwiceWhenTheLeaderDiesAsAHoldEnds(t *testing.T) {
	for after := Hold - 100*time.Millisecond; after < Hold+400*time.Millisecond; after += 10 * time.Millisecond {
		w := fleet(t, "limit: 400/s", 4)
		w.offerEvenly(1200)
		w.Run(3 * time.Second)
		w.Clients[0].Cut(after+100*time.Millisecond, true, true)
		w.Run(after - time.Second)
		// While the next leader waits for this client, it moves no shares.
		w.Clients[1].Cut(20*time.Second, true, true)
		w.Run(time.Second)
		w.KillLeader(600 * time.Millisecond)
		w.Run(3 * time.Second)
		total := 0.0
		for _, c := range w.Clients {
			total += c.Share()
		}
		if total > 1+1e-9 {
			t.Errorf("leader killed %v after the cut: shares add up to %.2f\n%s", after, total, w.Transcript())
		}
	}
}

func TestAQuotaHoldsThroughEachFault(t *testing.T) {
	eachPhase(t, func(t *testing.T, fault func(*World), at time.Duration) {
		for _, fields := range []string{"limit: 1000/h", "limit: 1000/h, mode: fixed-window", "limit: 1000/h, per: user"} {
			w := fleet(t, fields, 5)
			w.offerEvenly(150)
			w.Run(at)
			fault(w)
			w.Run(20 * time.Second)
			got, _ := w.admitted(nil)
			t.Logf("%s: admitted %v", fields, got)
			// Nothing of a key's budget is withheld for clients that reach no node.
			cutOff := func(c *Call) bool { return c.Fallback && c.Client.muteUntil+c.Client.deafUntil > 0 }
			alone, _ := w.admitted(func(c *Call) bool { return cutOff(c) && c.Client.Rule().Keyed() })
			// A grant whose answer was lost stays charged.
			lost, _ := w.admitted(func(c *Call) bool { return cutOff(c) && c.DecidedAt > c.AskedAt })
			if got-alone > 1000+150/4 || got+lost < 995 {
				t.Errorf("%s: admitted %v\n%s", fields, got, w.Transcript())
			}
		}
	})
}

func TestAPlannedHandOverLosesAndAddsNothing(t *testing.T) {
	for _, fields := range []string{"limit: 1000/h", "limit: 1000/h, per: user", "limit: 1000/h, strict: true"} {
		w := fleet(t, fields, 5)
		w.offerEvenly(3000)
		for range 6 {
			w.Run(70 * time.Millisecond)
			if w.HasLeader() {
				w.HandOver()
			}
		}
		w.Run(3 * time.Second)
		if got, _ := w.admitted(nil); got != 1000 {
			t.Errorf("%s: admitted %v\n%s", fields, got, w.Transcript())
		}
	}
}

func TestASpentQuotaStaysSpentForNewClientsInAnOutage(t *testing.T) {
	w := fleet(t, "limit: 1000/h", 5)
	w.offerEvenly(3000)
	w.Run(time.Second)
	for _, c := range w.Clients {
		c.Close()
	}
	for range 5 {
		w.Join(w.Clients[0].set).Offer(steady(600), plain)
	}
	w.Run(time.Second)
	w.KillLeader(3 * time.Second)
	w.Run(10 * time.Second)
	// Until it is connected a new client has no word of the quota.
	if got, _ := w.admitted(func(c *Call) bool { return c.AskedAt > 2100*time.Millisecond }); got != 0 {
		t.Errorf("admitted %v more\n%s", got, w.Transcript())
	}
}

func TestTrafficThatMovesFromADeadClientGetsItsTokens(t *testing.T) {
	w := fleet(t, "limit: 1000/s", 5)
	busy := w.Clients[0]
	busy.Offer(steady(2900), plain)
	for _, c := range w.Clients[1:] {
		c.Offer(func() float64 {
			if busy.Alive() {
				return 25
			}
			return 750
		}, plain)
	}
	w.Run(4500 * time.Millisecond)
	busy.Kill()
	killed := w.Now()
	w.Run(5 * time.Second)
	if got := w.quietest(time.Second, killed+time.Second, killed+2*time.Second); got < 950 {
		t.Errorf("the others had only %v in the second second", got)
	}
	if got := w.quietest(3*time.Second, killed+time.Second, w.Now()); got < 3*950 {
		t.Errorf("they then had only %v in 3 s", got)
	}
}

func TestAnOutageKeepsSmallSharesToTheLimit(t *testing.T) {
	for _, test := range []struct {
		fields   string
		clients  int
		count    int64
		from, to float64 // tokens in 30 s
	}{
		{"limit: 100/s", 10, 1, 2900, 3100},
		{"limit: 10/s", 50, 1, 280, 350},
		{"limit: 3/s, mode: throttling", 2, 1, 85, 93},
		{"limit: 100/s", 10, 30, 2700, 3300},
		{"limit: 10/s, per_node: true", 10, 1, 2900, 3100},
		{"limit: 100/s, fallback: 2/s", 10, 1, 550, 620},
		{"limit: 100/s, fallback: block", 10, 1, 0, 0},
	} {
		w := fleet(t, test.fields, test.clients)
		for _, c := range w.Clients {
			c.Offer(steady(50), func() Call { return Call{Count: test.count} })
		}
		w.Run(3 * time.Second)
		w.KillLeader(time.Hour)
		from := w.Now() + 10*time.Millisecond
		w.Run(30 * time.Second)
		if got, _ := w.admitted(func(c *Call) bool { return c.AskedAt > from }); got < test.from || got > test.to {
			t.Errorf("%+v: admitted %v", test, got)
		}
	}
}

func TestWarmthSurvivesAnOutage(t *testing.T) {
	for _, mode := range []string{"warm-up", "warm-up-throttling", "smooth-warm-up"} {
		w := fleet(t, "limit: 1000/s, warm_up: 3s, mode: "+mode, 5)
		w.offerEvenly(3000)
		w.Run(7 * time.Second)
		from := w.Now()
		w.KillLeader(8 * time.Second)
		w.Run(14 * time.Second)
		if got := w.quietest(3*time.Second, from, w.Now()); got < 2500 {
			t.Errorf("%s: only %v in 3 s", mode, got)
		}
	}
}

func TestOldSpendingIsNotChargedWhenAPartitionHeals(t *testing.T) {
	w := fleet(t, "limit: 1000/s", 5)
	w.offerEvenly(3000)
	w.Run(3 * time.Second)
	w.Clients[0].Cut(20*time.Second, true, true)
	w.Run(20 * time.Second)
	healed := w.Now()
	w.Run(5 * time.Second)
	if got := w.quietest(2*time.Second, healed, w.Now()); got < 1750 {
		t.Errorf("only %v in 2 s", got)
	}
}

func TestALoweredLimitHoldsAtOnceThoughLeasesAreOut(t *testing.T) {
	w := fleet(t, "limit: 100000/s", 5)
	w.offerEvenly(20_000)
	w.Run(time.Second)
	w.Push(ruleSet(t, "limit: 10/s"))
	from := w.Now() + 5*time.Millisecond
	w.Run(500 * time.Millisecond)
	if got, _ := w.admitted(func(c *Call) bool { return c.AskedAt > from }); got != 0 {
		t.Errorf("admitted %v after the push", got)
	}
}

func TestSlotsOutliveALeaderAndReturnWhenTheirHolderDies(t *testing.T) {
	w := fleet(t, "limit: 10, mode: concurrency", 2)
	holder, other := w.Clients[0], w.Clients[1]
	admits := func(c *Client, n int) (admitted int) {
		for range n {
			call := c.Ask(Call{Lasts: time.Hour})
			if w.Run(3 * time.Millisecond); call.Admitted {
				admitted++
			}
		}
		return admitted
	}
	if got := admits(holder, 12); got != 10 {
		t.Fatalf("the holder got %d slots", got)
	}
	w.KillLeader(time.Second)
	if got := admits(other, 1000); got != 0 {
		t.Fatalf("another client got %d slots across the change of leader\n%s", got, w.Transcript())
	}
	holder.Kill()
	w.Run(600 * time.Millisecond)
	if got := admits(other, 12); got != 10 {
		t.Errorf("it got %d slots after the holder died", got)
	}
}

func TestSeveralRulesAreChargedAllOrNone(t *testing.T) {
	w := fleet(t, "limit: 100/h}, {name: s, resource: r, limit: 10/s", 3)
	w.offerEvenly(300)
	w.Run(15 * time.Second)
	if got, _ := w.admitted(nil); got != 100 {
		t.Errorf("admitted %v: refusals by the second rule were charged to the first", got)
	}
}
