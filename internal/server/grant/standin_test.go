package grant

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
)

func killLeader(c *cluster)  { c.kill(c.nodes[0]) }
func pauseLeader(c *cluster) { c.nodes[0].pause(10 * time.Second) }

func killAll(c *cluster) {
	for _, n := range c.nodes {
		c.kill(n)
	}
}

func TestAKeyGetsItsLimitOnceWhileTheLeaderIsAway(t *testing.T) {
	for name, fault := range map[string]func(*cluster){"killed": killLeader, "paused": pauseLeader} {
		inCluster(t, "per: user, limit: 5/m", func(t *testing.T, c *cluster) {
			f := c.fleet(50)
			f.flood("spent", 5, 0)
			time.Sleep(time.Second)
			fault(c)
			expect(t, name+", a spent key", f.flood("spent", 150, time.Millisecond), 0, 0)
			expect(t, name+", a fresh key", f.flood("fresh", 150, time.Millisecond), 5, 5)
			expect(t, name+", other users", f.newcomers(100, time.Millisecond), 100, 100)
			if d, s := f.next().spend("u", 1), f.clients[0].Status(); d.Source != flow.SourceFallback || s.StandIn != c.nodes[1].address {
				t.Errorf("%s: decided by %v, with the status %+v", name, d.Source, s)
			}
		})
	}
}

func TestWhatStandInsGrantedIsCountedOnceByTheNextLeader(t *testing.T) {
	inCluster(t, "per: user, limit: 100/h", func(t *testing.T, c *cluster) {
		f := c.fleet(50)
		f.flood("half", 50, time.Millisecond)
		killLeader(c)
		expect(t, "a key that was half spent", f.flood("half", 200, 100*time.Millisecond), 50, 50)
		sticky := &fleet{clients: f.clients[:1]}
		expect(t, "a user who stays on one client", sticky.flood("sticky", 30, 0), 30, 30)
		c.must(sticky.next().Close()) // only the stand-in is left to tell
		f.clients = f.clients[1:]
		f.flood("spread", 30, time.Millisecond)
		c.elect(c.nodes[2])
		time.Sleep(5 * time.Second)
		for user, left := range map[string]int{"half": 0, "sticky": 70, "spread": 70} {
			expect(t, "left for "+user, f.flood(user, 100, 10*time.Millisecond), left, left)
		}
	})
}

func TestTheSecondStandInGoesOnFromTheFirst(t *testing.T) {
	inCluster(t, "per: user, limit: 10/h", func(t *testing.T, c *cluster) {
		f := c.fleet(5)
		killLeader(c)
		f.flood("u", 6, 10*time.Millisecond)
		time.Sleep(100 * time.Millisecond)
		c.kill(c.nodes[1])
		expect(t, "left", f.flood("u", 50, time.Millisecond), 4, 4)
	})
}

func TestABucketThatIsInUseGivesAFloodItsBurstOnce(t *testing.T) {
	inCluster(t, "per: user, mode: token-bucket, limit: 100/m", func(t *testing.T, c *cluster) {
		f := c.fleet(10)
		f.flood("u", 30, time.Second)
		killLeader(c)
		expect(t, "admitted", f.flood("u", 1100, time.Millisecond), 98, 103)
	})
}

func TestALargeCallOnASpentQuotaIsRefusedWithoutTheLeader(t *testing.T) {
	for _, per := range []string{"", ", per: user"} {
		inCluster(t, "limit: 900/30d"+per, func(t *testing.T, c *cluster) {
			f := c.fleet(3)
			f.next().spend("u", 900)
			time.Sleep(time.Second)
			pauseLeader(c)
			if d := f.next().spend("u", 900); d.Allowed {
				t.Errorf("%q: %+v", per, d)
			}
		})
	}
}

func TestAKeysSlotsAreCountedByTheStandIn(t *testing.T) {
	inCluster(t, "per: user, mode: concurrency, limit: 2", func(t *testing.T, c *cluster) {
		f := c.fleet(20)
		held := f.next().spend("u", 1)
		killLeader(c)
		time.Sleep(10 * time.Millisecond)
		expect(t, "beside the slot that is held", f.flood("u", 60, time.Millisecond), 1, 1)
		held.Done(nil)
		time.Sleep(10 * time.Millisecond)
		expect(t, "once that is free", f.flood("u", 60, time.Millisecond), 1, 1)
	})
}

func TestALeaderThatKeepsStoppingGivesAKeyAtMostTwiceItsLimit(t *testing.T) {
	inCluster(t, "per: user, limit: 5/m", func(t *testing.T, c *cluster) {
		f := c.fleet(10)
		var flooded, served atomic.Int64
		var calls sync.WaitGroup
		for ms := 0; ms < 4000; ms += 4 {
			if ms%200 == 0 {
				c.nodes[0].pause(80 * time.Millisecond)
			}
			client := f.next()
			calls.Go(func() {
				if client.spend(fmt.Sprint("flood", ms/40%20), 1).Allowed {
					flooded.Add(1)
				}
				if client.spend(fmt.Sprint("user", ms), 1).Allowed {
					served.Add(1)
				}
			})
			time.Sleep(4 * time.Millisecond)
		}
		calls.Wait()
		expect(t, "admitted for 20 keys", int(flooded.Load()), 100, 200)
		expect(t, "other users served", int(served.Load()), 1000, 1000)
	})
}

// perSecond offers calls at a rate for some seconds, and returns the most admitted in one and all admitted.
func (f *fleet) perSecond(rate, seconds int) (most, total int) {
	for range seconds {
		n := f.flood("", rate, time.Second/time.Duration(rate))
		most, total = max(most, n), total+n
	}
	return most, total
}

func TestALimitTooSmallToDivideGoesToTheStandIn(t *testing.T) {
	if testing.Short() {
		t.Skip("its fleet is large")
	}
	inCluster(t, "limit: 20/s", func(t *testing.T, c *cluster) {
		f := c.fleet(200)
		killLeader(c)
		_, total := f.perSecond(10, 3)
		expect(t, "of 30 calls below the limit", total, 30, 30)
		most, total := f.perSecond(400, 4)
		expect(t, "the busiest second of a flood", most, 20, 40)
		expect(t, "four seconds of it", total, 70, 100)
	})
}

func TestWithNoNodeSmallSharesDoNotMatureAtOneInstant(t *testing.T) {
	if testing.Short() {
		t.Skip("its fleet is large")
	}
	inCluster(t, "limit: 20/s", func(t *testing.T, c *cluster) {
		f := c.fleet(200)
		killAll(c)
		most, total := f.perSecond(400, 21)
		expect(t, "the busiest second", most, 15, 45)
		expect(t, "21 seconds", total, 350, 440)
	})
}

func TestARefusedLargeCountWidensNoFallback(t *testing.T) {
	for fields, most := range map[string]int{"limit: 600/s": 600 + 16, "limit: 80/h, per: user": 96} {
		inCluster(t, fields, func(t *testing.T, c *cluster) {
			f := c.fleet(16)
			for range 16 {
				f.next().spend("huge", 1_000_000)
			}
			time.Sleep(time.Second)
			killAll(c)
			expect(t, fields, f.flood("fresh", 8000, 100*time.Microsecond), most/2, most)
		})
	}
}

func TestADoorThatWasNeverAskedIsServedInAnOutage(t *testing.T) {
	for _, fields := range []string{"limit: 1000/h", "limit: 100, mode: concurrency"} {
		inCluster(t, fields, func(t *testing.T, c *cluster) {
			door := &fleet{clients: []client{c.join(link.Config{Door: true})}}
			c.fleet(3).flood("", 9, 0)
			time.Sleep(time.Second)
			killLeader(c)
			expect(t, fields, door.flood("", 50, time.Millisecond), 50, 50)
		})
	}
}

func TestAClientThatSawManyKeysAloneDisturbsNobodyOnItsReturn(t *testing.T) {
	inCluster(t, "per: user, limit: 5/h", func(t *testing.T, c *cluster) {
		lonely := c.fleet(1)
		for _, n := range c.nodes {
			n.silent.Store(true)
		}
		expect(t, "served alone", lonely.newcomers(50_000, 0), 50_000, 50_000)
		time.Sleep(2 * time.Second)
		for _, n := range c.nodes {
			n.silent.Store(false)
		}
		other := c.join(link.Config{})
		for i := range 300 {
			if d := other.spend(fmt.Sprint("other", i), 1); d.Source == flow.SourceFallback {
				t.Fatalf("call %d: %+v", i, d)
			}
			time.Sleep(10 * time.Millisecond)
		}
		expect(t, "keys at the leader", c.nodes[0].Rules("default")[0].Keys, 50_300, 50_300)
	})
}

func TestAClientThatStartsWhileTheLeaderIsAwayGetsItsRulesFromAnyNode(t *testing.T) {
	for name, fault := range map[string]func(*cluster){"killed": killLeader, "paused": pauseLeader} {
		inCluster(t, "per: user, limit: 5/m", func(t *testing.T, c *cluster) {
			f := c.fleet(5)
			f.flood("spent", 5, 0)
			time.Sleep(time.Second)
			fault(c)
			config := link.Config{Servers: c.addresses()[1:]}
			late := &fleet{clients: []client{c.begin(config), c.begin(config)}}
			expect(t, name+", a spent key", late.flood("spent", 50, time.Millisecond), 0, 0)
			expect(t, name+", a fresh key", late.flood("fresh", 50, time.Millisecond)+f.flood("fresh", 50, 0), 5, 5)
			expect(t, name+", other users", late.newcomers(50, 0), 50, 50)
		})
	}
}

func TestACheckpointThatLandsBetweenTwoReplaysHidesNeither(t *testing.T) {
	inCluster(t, "per: user, limit: 5/m", func(t *testing.T, c *cluster) {
		f := c.fleet(2)
		early, late := f.next(), f.next()
		c.stuck.Store(true)
		early.spend("u", 1)
		late.spend("u", 4)
		time.Sleep(300 * time.Millisecond) // the checkpoint is on its way
		pauseLeader(c)
		early.spend("other", 1)
		c.stuck.Store(false)
		time.Sleep(20 * time.Millisecond)
		if d := late.spend("u", 1); d.Allowed {
			t.Errorf("a spent key: %+v", d)
		}
	})
}
