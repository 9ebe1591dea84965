package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/port"
	"github.com/sluice/sluice/cluster/internal/raftlog"
	"github.com/sluice/sluice/cluster/internal/store"
	"github.com/sluice/sluice/internal/host"
)

// Node is one member of a cluster. Its methods are safe for concurrent use.
type Node struct {
	inside //nolint:unused // host.InsideOf reaches it

	cfg     Config
	address string
	log     *slog.Logger
	sparing *raftlog.Sparing

	store     *store.Store
	port      *port.Port
	network   *peer.Network
	transport *peer.Transport
	raft      *raft.Raft
	machine   *machine

	ctx     context.Context // ends when the node stops, with the reason as its cause
	stop    context.CancelCauseFunc
	running sync.WaitGroup // everything that may be waiting on Raft
	stopped chan struct{}  // Raft has shut down
	close   func() error
	leaving atomic.Bool

	proposing chan struct{} // a slot for each proposal in flight
	changing  chan struct{} // held while the leader changes members or hands over
	compact   sync.Mutex    // held while Raft is reconfigured, or a snapshot is made
	founding  founding

	mu         sync.Mutex
	leader     string    // address
	leaderLost time.Time // when leader became ""
	leaderNews signal
	reign      *reign // nil unless this node leads and has passed its barrier
	reignNews  signal
	checkedIn  bool   // a leader has told this node how far to catch up,
	needed     uint64 // which is to this index
}

type inside = host.Slot[host.Inside] //nolint:unused // it is embedded above

// halt stops the node's part in the cluster. It does not wait, so Raft may call it.
func (n *Node) halt(cause error) {
	n.network.Sever()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stop(cause) // under mu, so that spawn cannot race with the wait in run
}

// spawn runs f on a goroutine, unless the node has stopped.
func (n *Node) spawn(f func()) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.running.Go(f)
	return true
}

// run follows Raft's news of leadership, and shuts Raft down once the node halts.
func (n *Node) run(leads <-chan bool) {
	defer close(n.stopped)
	down := make(chan struct{})
	go func() {
		defer close(down)
		<-n.ctx.Done()
		if err := n.Err(); !errors.Is(err, ErrClosed) {
			n.log.Error("the node has stopped taking part in its cluster", "cause", err)
		}
		n.mu.Lock()
		n.reign = nil
		n.mu.Unlock()
		// Shutdown leaves some futures unanswered for ever. Cut off, Raft soon ends them all.
		n.running.Wait()
		_ = n.raft.Shutdown().Error() // always nil; it closes the transport
	}()
	abdicate := func() {}
	for {
		select {
		case leading := <-leads: // Raft's main loop waits for this, so nothing here may wait on Raft
			abdicate()
			if leading {
				abdicate = n.enthrone()
			}
		case <-down:
			abdicate()
			return
		}
	}
}

// Close stops the node, and closes the port with all its connections. First a leader
// transfers leadership, and a voter gives its vote to a nonvoter
// that has caught up. A voter with a data directory and no such replacement stays a
// member of a cluster of three or five. Leaving takes at most 10 s.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.leave()
	n.halt(ErrClosed)
	<-n.stopped
	_ = n.machine.settle() // Err has reported any failure
	n.port.Close()
	n.network.Wait()
	return n.store.Close()
}

// Done is closed when the node stops taking part in its cluster: on Close, when its
// data directory is damaged or cannot be written, or when its state machine panics or
// cannot restore a snapshot. The port stays open until Close.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err is nil until Done is closed, and then [ErrClosed] or the failure.
func (n *Node) Err() error { return context.Cause(n.ctx) }

// ID returns the node's name.
func (n *Node) ID() string { return store.Name(n.store.ID) }

// Addr returns the address that the node advertises.
func (n *Node) Addr() string { return n.address }
