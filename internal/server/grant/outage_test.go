package grant

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
)

func TestWithServersBlackHoledOnlyTheFirstCallWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, "{resource: r, limit: 10/s}")
		client := c.join(link.Config{})
		client.ask()
		time.Sleep(time.Second)
		synctest.Wait()
		goroutines := runtime.NumGoroutine()
		for _, n := range c.nodes {
			n.silent.Store(true)
		}
		admitted := 0
		for i := range 3000 {
			began := time.Now()
			d := client.ask()
			if waited := time.Since(began); d.Source != flow.SourceFallback || waited > timeout || (i > 0 && waited > 0) {
				t.Fatalf("call %d waited %v and was decided by %v", i, waited, d.Source)
			}
			if d.Allowed {
				admitted++
			}
			time.Sleep(20 * time.Millisecond)
		}
		if admitted < 580 || admitted > 610 {
			t.Errorf("%d admitted in a minute at 10/s", admitted)
		}
		synctest.Wait()
		if now := runtime.NumGoroutine(); now > goroutines+5 {
			t.Errorf("goroutines grew from %d to %d", goroutines, now)
		}

		messages := client.Status().Messages
		for _, n := range c.nodes {
			n.silent.Store(false)
		}
		time.Sleep(2 * time.Second)
		if s := client.Status(); s.Fallback || s.Messages-messages > 20 {
			t.Errorf("2 s later it has sent %d messages, and is %+v", s.Messages-messages, s)
		}
	})
}

func TestAfterAnHourClientsReturnSoonAndNotAllAtOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("its fleet is large")
	}
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/s}")
		var clients []client
		for range 6 {
			clients = append(clients, c.join(link.Config{}))
		}
		c.nodes[0].refusing.Store(true)
		c.depose()
		time.Sleep(time.Hour)

		c.elect(c.nodes[0])
		synctest.Wait()
		c.nodes[0].refusing.Store(false)
		began, took := time.Now(), make([]time.Duration, len(clients))
		var waits sync.WaitGroup
		for i, client := range clients {
			waits.Go(func() {
				if err := client.WaitReady(t.Context()); err != nil {
					t.Error(err)
				}
				took[i] = time.Since(began)
			})
		}
		waits.Wait()
		slices.Sort(took)
		if last := took[len(took)-1]; last > 2*time.Second || last-took[0] < 10*time.Millisecond {
			t.Errorf("they returned after %v", took)
		}
	})
}

func TestAStartWithNoServerEnforcesTheCachedRules(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cache.json")
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/s}")
		c.join(link.Config{})
		c.must(c.join(link.Config{CacheFile: file}).Close())

		c.nodes[0].refusing.Store(true)
		client := c.begin(link.Config{CacheFile: file, Rules: c.parse("{resource: r, limit: 1000/s}")})
		if d := client.ask(); !d.Allowed || d.Source != flow.SourceFallback {
			t.Errorf("the first call: %+v", d)
		}
		if got := 1 + client.take(); got != 5 {
			t.Errorf("one of two clients admitted %d of 10", got)
		}
		if s := client.Status(); !s.Fallback || s.Revision != 1 {
			t.Errorf("status: %+v", s)
		}

		c.nodes[0].refusing.Store(false)
		time.Sleep(2 * time.Second)
		if d := client.ask(); d.Source != flow.SourceCluster || d.Limit().Count != 10 {
			t.Errorf("once the server is back: %+v", d)
		}
	})
}

func TestACacheThatCouldNotBeWrittenIsWrittenLater(t *testing.T) {
	file := filepath.Join(t.TempDir(), "missing", "cache.json")
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/s}")
		client := c.join(link.Config{CacheFile: file})
		time.Sleep(time.Second)
		if got := client.take(); got != 10 {
			t.Errorf("%d of 10 admitted", got)
		}
		c.must(os.Mkdir(filepath.Dir(file), 0o700))
		time.Sleep(2 * time.Minute)
		if files, _ := os.ReadDir(filepath.Dir(file)); len(files) != 1 || files[0].Name() != "cache.json" {
			t.Errorf("the directory holds %v", files)
		}
	})
}

func TestALeaderThatCannotCommitStopsGranting(t *testing.T) {
	for _, hangs := range []bool{true, false} {
		t.Run(fmt.Sprint("hangs ", hangs), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 1, "{resource: r, limit: 100000/h, fallback: block}")
				client := c.join(link.Config{})
				c.stuck.Store(hangs)
				c.failing.Store(!hangs)
				time.Sleep(3 * time.Second)
				for i := range 3000 {
					if d := client.ask(); d.Allowed || d.Reason != flow.ReasonUnavailable {
						t.Fatalf("call %d: %+v", i, d)
					}
					time.Sleep(10 * time.Millisecond)
				}
				c.stuck.Store(false)
				c.failing.Store(false)
				time.Sleep(7 * time.Second)
				if d := client.ask(); !d.Allowed {
					t.Errorf("once it commits again: %+v", d)
				}
			})
		})
	}
}

func TestTenTimesWhatTheServerCanAnswerAdmitsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Every key is new, so every call needs the leader.
		c := newCluster(t, 1, "{name: all, resource: r, limit: 400/s}, {name: each, resource: r, per: user, limit: 5/s}")
		clients := []client{c.join(link.Config{}), c.join(link.Config{})}
		c.askCost.Store(int64(5 * time.Millisecond)) // 100 calls a second from each client
		var mu sync.Mutex
		var admitted []time.Time
		var calls sync.WaitGroup
		for i := range 10_000 {
			calls.Go(func() {
				began := time.Now()
				d := clients[i%2].ask("user", fmt.Sprint(i))
				if waited := time.Since(began); waited > timeout {
					t.Errorf("call %d waited %v", i, waited)
				}
				mu.Lock()
				defer mu.Unlock()
				if d.Allowed {
					admitted = append(admitted, time.Now())
				}
			})
			time.Sleep(time.Second / 2000)
		}
		calls.Wait()
		// The bound is the limit and a twentieth, in a window less one bucket.
		for i := 420; i < len(admitted); i++ {
			if span := admitted[i].Sub(admitted[i-420]); span < 980*time.Millisecond {
				t.Fatalf("421 calls were admitted in %v", span)
			}
		}
		if len(admitted) < 1700 {
			t.Errorf("only %d admitted in 5 s at 400/s", len(admitted))
		}
	})
}

func TestTheGrantsOfAClientThatTheLeaderHasForgottenCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, per: user, limit: 100/d}")
		f := c.fleet(1)
		f.flood("u", 10, 0)
		c.nodes[0].silent.Store(true)
		expect(t, "admitted alone", f.flood("u", 5, 130*time.Second), 5, 5)
		c.nodes[0].silent.Store(false)
		time.Sleep(5 * time.Second)
		expect(t, "left", f.flood("u", 100, 10*time.Millisecond), 85, 85)
	})
}

func TestANodeWhoseClockIsAheadSaysSoAndRefillsNothing(t *testing.T) {
	for _, strict := range []bool{true, false} {
		inCluster(t, fmt.Sprint("per: user, limit: 5/m, strict: ", strict), func(t *testing.T, c *cluster) {
			skewed := c.nodes[1]
			skewed.ahead.Store(int64(time.Hour))
			f := c.fleet(3)
			expect(t, "at first", f.flood("u", 10, 200*time.Millisecond), 5, 5)
			killLeader(c)
			expect(t, "while it stands in", f.flood("u", 10, 10*time.Millisecond), 0, 0)
			c.elect(skewed)
			expect(t, "once it leads", f.flood("u", 10, 200*time.Millisecond), 0, 0)
			expect(t, "other users", f.newcomers(10, 0), 10, 10)
			if line := fmt.Sprint(skewed.lastLine.Load()); !strings.Contains(line, "clock differs") || skewed.Skew().Round(time.Second) != time.Hour {
				t.Errorf("its skew is %v, and its log ends with %q", skewed.Skew(), line)
			}
		})
	}
}
