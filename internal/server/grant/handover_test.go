package grant

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
)

// stopLeader is what SIGTERM does, up to the election.
func stopLeader(c *cluster) {
	c.must(c.nodes[0].HandOver(context.Background()))
	time.Sleep(time.Millisecond)
	c.kill(c.nodes[0])
}

func TestAHandOverWithNoSuccessorRefusesNobody(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		for _, fields := range []string{"limit: 5/m, per: user", "limit: 1000/h"} {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, nodes, "{name: r, resource: r, "+fields+"}")
				f := c.fleet(5)
				stopLeader(c)
				expect(t, fmt.Sprint(nodes, " nodes, ", fields), f.newcomers(100, 10*time.Millisecond), 100, 100)
			})
		}
	}
}

func TestKeysHoldThroughASlowHandOver(t *testing.T) {
	inCluster(t, "per: user, limit: 5/m", func(t *testing.T, c *cluster) {
		f := c.fleet(10)
		f.flood("spent", 5, 0)
		stopLeader(c)
		expect(t, "a spent key", f.flood("spent", 20, time.Millisecond), 0, 0)
		expect(t, "before the successor", f.flood("fresh", 3, 100*time.Millisecond), 3, 3)
		c.elect(c.nodes[2])
		expect(t, "what is left", f.flood("fresh", 500, 2*time.Millisecond), 2, 2)
	})
}

func TestARuleThatBlocksWaitsForTheSuccessorAndNotForKeys(t *testing.T) {
	inCluster(t, "limit: 1000/h, fallback: block}, {resource: other, per: user, limit: 5/m", func(t *testing.T, c *cluster) {
		f := c.fleet(3)
		c.must(c.nodes[0].HandOver(t.Context()))
		time.Sleep(time.Millisecond)
		var election sync.WaitGroup
		defer election.Wait()
		election.Go(func() {
			time.Sleep(10 * time.Millisecond)
			c.depose()
			c.elect(c.nodes[2])
		})
		for i := range 100 {
			if d := f.next().ask(); !d.Allowed || d.Source != flow.SourceCluster {
				t.Fatalf("call %d: %+v", i, d)
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
}
