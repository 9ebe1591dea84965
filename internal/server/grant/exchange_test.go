package grant

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/wire"
)

func TestAClientThatCannotReachTheLeaderIsRelayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, "{resource: r, limit: 10/h}")
		c.nodes[0].refusing.Store(true)
		client := c.join(link.Config{Servers: []string{c.nodes[1].address}})
		if got, s := client.take(), client.Status(); got != 10 || s.Fallback || s.Leader != c.nodes[0].address {
			t.Errorf("%d of 10 admitted; %+v", got, s)
		}

		c.must(c.nodes[0].HandOver(t.Context()))
		c.depose()
		c.elect(c.nodes[2])
		time.Sleep(time.Second)
		if got, s := client.take(), client.Status(); got != 0 || s.Fallback || s.Leader != c.nodes[2].address {
			t.Errorf("%d more admitted under the next leader; %+v", got, s)
		}

		c.must(client.Close())
		if left := c.nodes[2].Clients("default"); len(left) > 0 {
			t.Errorf("after its goodbye the leader still has %+v", left)
		}
	})
}

func TestAHandOverThatDoesNotHappenIsTakenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/h}")
		n := c.nodes[0]
		own := c.join(link.Config{Node: n.address, Local: n.Local, Leader: func() string { return n.address }})
		other := c.join(link.Config{})
		own.ask()
		c.must(n.HandOver(t.Context()))
		time.Sleep(3 * time.Second)
		if got := other.take() + own.take(); got != 9 || own.Status().Fallback || other.Status().Fallback {
			t.Errorf("%d of 9 admitted; %+v, %+v", got, own.Status(), other.Status())
		}
	})
}

// deafClient sends what it is given and reads nothing, so that sending to it blocks.
type deafClient struct {
	ctx   context.Context
	sends chan *wire.ClientMessage
}

func (d deafClient) Context() context.Context { return d.ctx }

func (d deafClient) Send(*wire.ServerMessage) error {
	<-d.ctx.Done()
	return d.ctx.Err()
}

func (d deafClient) Recv(into *wire.ClientMessage) error {
	select {
	case m := <-d.sends:
		proto.Merge(into, m)
		return nil
	case <-d.ctx.Done():
		return d.ctx.Err()
	}
}

func TestTheStreamOfAClientThatReadsNothingEnds(t *testing.T) {
	for name, end := range map[string]func(*cluster){
		"after the hold": func(*cluster) { time.Sleep(hold) },
		"with the term":  func(c *cluster) { c.depose() },
		"on Close":       func(c *cluster) { c.nodes[0].Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 1, "{resource: r, limit: 10/s}")
				deaf := deafClient{ctx: t.Context(), sends: make(chan *wire.ClientMessage, 1)}
				deaf.sends <- &wire.ClientMessage{Hello: &wire.Hello{Protocol: 1, ClientId: "deaf", Namespace: "default"}}
				ended := make(chan error, 1)
				go func() { ended <- c.nodes[0].Exchange(deaf) }()
				time.Sleep(100 * time.Millisecond)
				end(c)
				select {
				case err := <-ended:
					if status.Code(err) != codes.Unavailable {
						t.Errorf("it ended with %v", err)
					}
				case <-time.After(time.Second):
					t.Error("it has not ended")
				}
			})
		})
	}
}
