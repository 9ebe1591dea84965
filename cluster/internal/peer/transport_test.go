package peer

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func transport(t *testing.T, n *testNetwork) *Transport {
	tr := NewTransport(n.Network, raft.NewInmemStore(), hclog.NewNullLogger(), func() bool { return false })
	t.Cleanup(func() { _ = tr.Close() })
	return tr
}

func TestTransferOutlivesAPooledConnectionThatThePeerClosed(t *testing.T) {
	a, b := network(t, "a", "one"), network(t, "b", "one")
	from, to := transport(t, a), transport(t, b)
	b.running.Go(func() {
		for {
			select {
			case call := <-to.Consumer():
				to.CloseStreams() // the connection ends after this answer
				call.Respond(&raft.TimeoutNowResponse{}, nil)
			case <-b.ctx.Done():
				return
			}
		}
	})
	for range 2 {
		if err := from.TimeoutNow("b", Seat("b", b.address), &raft.TimeoutNowRequest{}, &raft.TimeoutNowResponse{}); err != nil {
			t.Fatal(err)
		}
	}
}
