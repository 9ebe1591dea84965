package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
)

const (
	leaveTimeout = 10 * time.Second
	// noticeTimeout bounds the notice of a node that needs nothing of the leader.
	noticeTimeout = 2 * time.Second
)

// leave gives up leadership and membership, as far as the cluster is there to take them.
func (n *Node) leave() {
	n.leaving.Store(true)
	ctx, cancel := context.WithTimeout(n.ctx, leaveTimeout)
	defer cancel()
	var err error
	for done := false; !done; done = done || !pause(ctx, 5*time.Millisecond) {
		n.mu.Lock()
		leader, lost := n.leader, n.leaderLost
		n.mu.Unlock()
		switch {
		case n.raft.State() == raft.Leader:
			err = n.abdicate(ctx)
			if errors.Is(err, errNoSuccessor) {
				n.seeOff(ctx)
				return
			}
		case n.keepsSeat():
			if n.giveNotice(ctx, leader); n.raft.State() != raft.Leader { // it may have been chosen meanwhile
				return
			}
		case leader == "" || leader == n.address:
			done = leader == "" && time.Since(lost) > n.electionTime() && !n.electable(ctx)
			pause(ctx, 20*time.Millisecond)
		default:
			request := peer.Request{Op: peer.OpLeave, ForGood: n.cfg.DataDir == ""}
			if _, err = n.network.Call(ctx, peer.Target{Address: leader}, request); err == nil {
				return
			}
			pause(ctx, 20*time.Millisecond)
		}
	}
	if err != nil && n.Err() == nil {
		n.log.Warn("stopping without the leader's consent", "cause", err)
	}
}

// giveNotice tells the leader that this voter is stopping, and stays for the answer:
// the leader may need its vote for a last commit.
func (n *Node) giveNotice(ctx context.Context, leader string) {
	if leader == "" || leader == n.address {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	_, _ = n.network.Call(ctx, peer.Target{Address: leader}, peer.Request{Op: peer.OpLeave}) // the seat is kept either way
}

// lastHandOver is the hand-over before a stop, which its failure does not hold up.
func (n *Node) lastHandOver(ctx context.Context) {
	if err := n.handOver(ctx); err != nil {
		n.log.Warn("the hand-over failed", "cause", err)
	}
}

// electable reports whether a quorum of voters is up. An election that is merely slow
// is worth waiting for, since it may need this node's vote.
func (n *Node) electable(ctx context.Context) bool {
	voters := n.voters()
	var up atomic.Int32
	var calls sync.WaitGroup
	for _, s := range voters {
		calls.Go(func() {
			if _, err := n.probe(ctx, string(s.ID), n.addressOf(s)); err == nil {
				up.Add(1)
			}
		})
	}
	calls.Wait()
	return 2*int(up.Load()) > len(voters)
}

// keepsSeat reports whether the leader would leave this node in the cluster anyway.
func (n *Node) keepsSeat() bool {
	voters := len(n.voters())
	_, member := n.server(n.store.ID)
	return n.cfg.DataDir != "" && member && voters == len(n.servers()) && voters%2 == 1
}

func (n *Node) abdicate(ctx context.Context) error {
	return n.govern(ctx, func(r *reign) error {
		next, err := n.chosen(ctx, r, "")
		if err != nil && !errors.Is(err, errNoSuccessor) {
			return err
		}
		n.lastHandOver(ctx)
		if err != nil {
			return err
		}
		return n.transfer(ctx, next)
	})
}

// seeOff keeps the last leader up for a moment while the others stop as well, or they
// would each wait for an election that cannot come.
func (n *Node) seeOff(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for !n.keepsSeat() {
		r, err := n.reigning(ctx)
		if err != nil || !slices.ContainsFunc(n.roster(r), func(s roster.Seat) bool { return s.Live && s.Leaving }) ||
			!pause(ctx, 5*time.Millisecond) {
			return
		}
	}
}
