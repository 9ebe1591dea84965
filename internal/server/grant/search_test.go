package grant

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/wire"
)

// balancedFleet starts clients that reach only a load balancer, which takes the nodes
// by turns whether or not they live. A firewall drops what is sent to a node itself.
func (c *cluster) balancedFleet(clients int) *fleet {
	const balancer = "balancer:7410"
	f := new(fleet)
	for i := range clients {
		var turn atomic.Int64
		turn.Store(int64(i))
		dial := wire.NewDial(auth.Credentials{}, func(ctx context.Context, address string) (net.Conn, error) {
			if address != balancer {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return c.connectClient(ctx, c.nodes[int(turn.Add(1))%len(c.nodes)].address)
		})
		f.clients = append(f.clients, c.begin(link.Config{Servers: []string{balancer}, Dial: dial}))
	}
	time.Sleep(8 * time.Second)
	return f
}

// mostForAKey floods one new key after another for a while, and returns the most that one got.
func (f *fleet) mostForAKey(span time.Duration) (most int) {
	for began := time.Now(); time.Since(began) < span; time.Sleep(100 * time.Millisecond) {
		most = max(most, f.flood(fmt.Sprint("key", f.turn), 5*len(f.clients), 0))
	}
	return most
}

func TestClientsBehindABalancerMoveToTheNextLeaderTogether(t *testing.T) {
	inCluster(t, "per: user, limit: 5/h", func(t *testing.T, c *cluster) {
		f := c.balancedFleet(6)
		killLeader(c)
		expect(t, "without a leader", f.mostForAKey(time.Second), 5, 5)
		c.elect(c.nodes[1])
		expect(t, "across the election", f.mostForAKey(4*time.Second), 5, 5)
	})
}

func TestNoStreamToAStandInDiesWithALaterLeader(t *testing.T) {
	inCluster(t, "per: user, limit: 5/h", func(t *testing.T, c *cluster) {
		c.depose()
		c.elect(c.nodes[2])
		f := c.balancedFleet(6)
		c.depose()
		c.elect(c.nodes[1]) // it relays some streams to the first stand-in
		time.Sleep(15 * time.Second)
		c.kill(c.nodes[1])
		expect(t, "the most for a key", f.mostForAKey(time.Second), 5, 5)
	})
}

func TestSilentNodesDoNotKeepClientsFromTheNextLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 5, "{name: r, resource: r, per: user, limit: 5/h}")
		f := c.fleet(10)
		c.nodes[0].silent.Store(true)
		c.nodes[1].silent.Store(true)
		c.depose()
		time.Sleep(20 * time.Second)
		c.elect(c.nodes[4])
		time.Sleep(500 * time.Millisecond)
		for _, client := range f.clients {
			if s := client.Status(); s.Fallback {
				t.Errorf("half a second after the election: %+v", s)
			}
		}
	})
}
