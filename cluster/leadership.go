package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
)

// signal wakes all who wait for a change. Its owner's mutex guards it.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// reign is one term of this node's leadership.
type reign struct {
	ctx  context.Context
	term uint64

	// Guarded by Node.mu. A restore ends what callers see as the term, and starts another.
	public    context.Context
	endPublic context.CancelFunc

	mu    sync.Mutex
	notes map[string]*note // by member ID
}

// enthrone starts a reign, and returns the function that ends it.
func (n *Node) enthrone() context.CancelFunc {
	ctx, cancel := context.WithCancel(n.ctx)
	r := &reign{ctx: ctx, term: n.raft.CurrentTerm(), notes: map[string]*note{}}
	n.spawn(func() {
		// Until an entry of this term is applied, earlier ones may be missing from the state.
		for n.Barrier(ctx) != nil {
			if !pause(ctx, 10*time.Millisecond) {
				return
			}
		}
		n.publish(r)
		n.tend(r)
	})
	return cancel
}

func (n *Node) publish(r *reign) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r.ctx.Err() == nil {
		r.public, r.endPublic = context.WithCancel(r.ctx)
		n.reign, n.checkedIn, n.needed = r, true, 0
		n.reignNews.raise()
	}
}

// reigning returns the present reign. If Raft has just made this node the leader, it
// waits for the barrier.
func (n *Node) reigning(ctx context.Context) (*reign, error) {
	for {
		n.mu.Lock()
		r := n.reign
		n.mu.Unlock()
		switch {
		case n.Err() != nil:
			return nil, n.Err()
		case n.raft.State() != raft.Leader:
			return nil, ErrNotLeader
		case r != nil && r.ctx.Err() == nil:
			return r, nil
		case !pause(ctx, 2*time.Millisecond):
			return nil, ctx.Err()
		}
	}
}

// Leadership waits until this node leads and has applied all that earlier leaders
// committed. The context that it returns ends with that term, or when a backup is
// restored. It is no lease: a node that is cut off learns of its successor only after
// a heartbeat timeout, so commit something to be sure.
func (n *Node) Leadership(ctx context.Context) (context.Context, error) {
	for {
		n.mu.Lock()
		var term context.Context
		if n.reign != nil {
			term = n.reign.public
		}
		news := n.reignNews.next()
		n.mu.Unlock()
		if term != nil && term.Err() == nil {
			return term, nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-n.ctx.Done():
			return nil, n.Err()
		}
	}
}

// Leader returns the leader's address, which is empty if none is known, and a channel
// that is closed when that changes.
func (n *Node) Leader() (address string, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leader, n.leaderNews.next()
}

func (n *Node) watchLeader() {
	// A dropped observation does no harm: one is still queued, and Raft is asked afresh.
	news := make(chan raft.Observation, 1)
	n.raft.RegisterObserver(raft.NewObserver(news, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	n.running.Go(func() {
		defer n.setLeader("")
		for {
			seat, _ := n.raft.LeaderWithID()
			_, address := peer.Split(seat)
			if n.setLeader(address) && address != "" {
				n.log.Info("new leader", "leader", address, "term", n.term())
			}
			select {
			case <-news:
			case <-n.ctx.Done():
				return
			}
		}
	})
}

func (n *Node) setLeader(address string) (changed bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address == n.leader {
		return false
	}
	if address == "" {
		n.leaderLost = time.Now()
	} else if time.Since(n.leaderLost) > n.electionTime() && n.leader == "" && address != n.address {
		n.checkedIn = false // the node may have missed much
	}
	n.leader = address
	n.leaderNews.raise()
	return true
}

// electionTime is how long a healthy cluster may be without a leader.
func (n *Node) electionTime() time.Duration { return 3 * n.cfg.HeartbeatTimeout }

// Ready reports whether the node has a leader and has caught up with it: it has
// applied what the leader had when it joined, and is at most some seconds behind.
func (n *Node) Ready() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leader == n.address {
		return n.reign != nil && n.reign.ctx.Err() == nil
	}
	return n.ctx.Err() == nil && n.leader != "" && n.checkedIn && n.machine.applied.Load() >= n.needed
}

func (n *Node) term() uint64 { return n.raft.CurrentTerm() }

func (n *Node) role() string {
	self, member := n.server(n.store.ID)
	switch state := n.raft.State(); {
	case n.Err() != nil:
		return "stopped"
	case state == raft.Leader:
		return "leader"
	case state == raft.Candidate:
		return "candidate"
	case !member:
		return "joining"
	case self.Suffrage != raft.Voter:
		return "nonvoter"
	}
	return "follower"
}
