package grant

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
)

func TestAnAddressThatTriesManyNamesLeavesNoStateAndLocksNobodyOut(t *testing.T) {
	inCluster(t, "per: user, limit: 5/h, max_keys: 2000}, {resource: r, per: ip, limit: 10/m", func(t *testing.T, c *cluster) {
		client := c.join(link.Config{})
		tried, served := 0, 0
		for i := range 50_000 {
			if client.ask("user", fmt.Sprint("guess", i), "ip", "192.0.2.1").Allowed {
				tried++
			}
		}
		expect(t, "guesses admitted", tried, 10, 10)
		expect(t, "names at the leader", c.nodes[0].Rules("default")[0].Keys, 10, 10)
		expect(t, "names at the client", client.Controller().Stats().Rules[0].Keys, 0, 0)
		for i := range 1000 {
			if client.ask("user", fmt.Sprint("user", i), "ip", fmt.Sprintf("10.0.%d.%d", i/256, i%256)).Allowed {
				served++
			}
		}
		expect(t, "other users served", served, 1000, 1000)
	})
}

func TestPeekingFillsNoTable(t *testing.T) {
	inCluster(t, "per: user, limit: 5/h, max_keys: 100", func(t *testing.T, c *cluster) {
		f := c.fleet(1)
		for i := range 200 {
			f.next().Controller().Peek(context.Background(), byUser(fmt.Sprint(i), 1))
		}
		expect(t, "keys at the leader", c.nodes[0].Rules("default")[0].Keys, 0, 0)
		expect(t, "users served", f.newcomers(100, 0), 100, 100)
		expect(t, "overflow", int(c.nodes[0].Rules("default")[0].Overflow), 0, 0)
	})
}

func TestAFullTableGivesASpentKeyNothing(t *testing.T) {
	for _, strict := range []bool{true, false} {
		inCluster(t, fmt.Sprint("per: user, limit: 5/d, max_keys: 100, strict: ", strict), func(t *testing.T, c *cluster) {
			first, second := c.fleet(1), c.fleet(1)
			expect(t, "with a place", first.flood("early", 10, 0), 5, 5)
			second.newcomers(300, 0)
			expect(t, "without one", first.flood("late", 10, 0), 4, 5)
			expect(t, "through another client", second.flood("early", 10, 0)+second.flood("late", 10, 0), 0, 0)
		})
	}
}

func TestKeysThatHaveRefilledMakeWayForNewOnes(t *testing.T) {
	inCluster(t, "per: user, mode: token-bucket, limit: 100/h, max_keys: 100", func(t *testing.T, c *cluster) {
		expect(t, "users served", c.fleet(1).newcomers(300, time.Second), 300, 300)
		expect(t, "overflow", int(c.nodes[0].Rules("default")[0].Overflow), 0, 0)
	})
}

func TestPastMaxKeysNewUsersAreServedAndCounted(t *testing.T) {
	inCluster(t, "per: user, limit: 1/d, max_keys: 10000", func(t *testing.T, c *cluster) {
		f := c.fleet(1)
		f.newcomers(10_200, 0)
		expect(t, "users served", f.newcomers(100, 0), 97, 100)
		expect(t, "overflow", int(c.nodes[0].Rules("default")[0].Overflow), 300, 300)
	})
}

func TestOneCallCannotOverdrawABudgetThatItNamesOften(t *testing.T) {
	inCluster(t, "per: user, limit: 5/h, max_keys: 1", func(t *testing.T, c *cluster) {
		f := c.fleet(1)
		f.newcomers(1, 0)
		for _, d := range f.next().Controller().TryAll(context.Background(), slices.Repeat([]flow.Request{byUser("hashed", 1)}, 200)) {
			if d.Allowed {
				t.Fatalf("%+v", d)
			}
		}
		expect(t, "left afterwards", f.flood("hashed", 10, 0), 5, 5)
	})
}

func TestACallersOwnLeaseNeverRefusesIt(t *testing.T) {
	for _, test := range []struct {
		limit       string
		count, want int
	}{{"100000/d", 5000, 20}, {"100000/d", 1250, 80}, {"1000/h", 10, 100}, {"1000/h", 7, 142}} {
		for _, per := range []string{"", ", per: user"} {
			inCluster(t, "limit: "+test.limit+per, func(t *testing.T, c *cluster) {
				client, admitted := c.fleet(1).next(), 0
				for client.spend("u", test.count).Allowed {
					admitted++
				}
				expect(t, fmt.Sprint(test, per), admitted, test.want, test.want)
			})
		}
	}
}

func TestADeadlineThatHasPassedAdmitsNothingMore(t *testing.T) {
	for _, per := range []string{"", ", per: user"} {
		inCluster(t, "mode: sliding-log, limit: 10/s"+per, func(t *testing.T, c *cluster) {
			f, admitted := c.fleet(2), 0
			c.askCost.Store(int64(time.Millisecond))
			ctx, cancel := context.WithTimeout(context.Background(), -time.Second)
			defer cancel()
			for range 40 {
				if f.next().Controller().Try(ctx, byUser("u", 1)).Allowed {
					admitted++
				}
			}
			expect(t, "admitted"+per, admitted, 10, 10)
		})
	}
}

func TestNothingIsWithheldFromKeysForAnAbsentClient(t *testing.T) {
	inCluster(t, "per: user, limit: 100/h", func(t *testing.T, c *cluster) {
		mine := c.fleet(1)
		stopped := &fleet{clients: []client{c.join(link.Config{Servers: c.addresses()})}}
		mine.flood("a", 70, 0)
		stopped.flood("b", 70, 0)
		time.Sleep(time.Second)
		// A new leader has heard from neither, as after a restart of everything.
		c.depose()
		for _, n := range c.nodes {
			n.refusing.Store(true)
			n.silent.Store(true)
		}
		c.must(stopped.next().Close())
		c.nodes[1].refusing.Store(false)
		c.nodes[1].silent.Store(false)
		c.elect(c.nodes[1])
		restarted := &fleet{clients: []client{c.join(link.Config{})}}
		expect(t, "new users served", restarted.newcomers(50, 0), 50, 50)
		expect(t, "left of a key", restarted.flood("a", 50, 0), 30, 30)
	})
}

func TestSpendingOutlivesEditsOfItsKeysLimit(t *testing.T) {
	for _, edited := range []string{"limit: 900/30d, overrides: {u: 2000/d}", "limit: 900/7d", "limit: 900/60d", "limit: 900/30d, mode: token-bucket"} {
		inCluster(t, "per: user, limit: 900/30d", func(t *testing.T, c *cluster) {
			f := c.fleet(1)
			f.next().spend("u", 800)
			time.Sleep(time.Second)
			c.push(2, "{name: r, resource: r, per: user, "+edited+"}")
			time.Sleep(5 * time.Second)
			f.flood("u", 1, time.Second)
			c.push(3, "{name: r, resource: r, per: user, limit: 900/30d}")
			time.Sleep(time.Second)
			expect(t, edited, f.flood("u", 200, 0), 99, 99)
		})
	}
}

func TestARefusalTellsEachCountItsOwnTime(t *testing.T) {
	for _, per := range []string{"", ", per: user"} {
		inCluster(t, "mode: token-bucket, limit: 10/m"+per, func(t *testing.T, c *cluster) {
			client := c.fleet(1).next()
			client.spend("u", 10)
			time.Sleep(time.Second)
			one, five, eleven := client.spend("u", 1), client.spend("u", 5), client.spend("u", 11)
			if one.RetryAfter.Round(time.Millisecond) != 5*time.Second || five.RetryAfter.Round(time.Millisecond) != 29*time.Second || eleven.Reason != flow.ReasonTooLarge {
				t.Errorf("1 got %v, 5 got %v and 11 got %v", one.RetryAfter, five.RetryAfter, eleven.Reason)
			}
		})
	}
}
