package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/roster"
	"github.com/sluice/sluice/cluster/internal/store"
	"github.com/sluice/sluice/internal/host"
)

var errNoSuccessor = errors.New("no other member is running and caught up")

// Transfer makes another node the leader: the voter named by ID or
// address, or the best placed if to is empty. It returns once this node knows the new
// leader. Only the leader can do it.
func (n *Node) Transfer(ctx context.Context, to string) error {
	return n.govern(ctx, func(r *reign) error {
		next, err := n.chosen(ctx, r, to)
		if err != nil || next.Leader {
			return err
		}
		if err := n.handOver(ctx); err != nil {
			return fmt.Errorf("the hand-over failed, so this node still leads: %w", err)
		}
		return n.transfer(ctx, next)
	})
}

func (n *Node) handOver(ctx context.Context) error {
	if handOver := host.OptionsOf(&n.cfg).HandOver; handOver != nil {
		return handOver(ctx)
	}
	return nil
}

// chosen returns the voter to lead next. Raft's own choice ignores whether it is up.
func (n *Node) chosen(ctx context.Context, r *reign, name string) (roster.Seat, error) {
	for began := time.Now(); ; {
		seats := n.roster(r)
		next, ok, coming := seats.Successor()
		unfit := errNoSuccessor
		if name != "" {
			var err error
			if next, err = named(seats, name); err != nil || next.Leader {
				return next, err
			}
			if !next.Voter {
				return next, fmt.Errorf("%s is not a voter", name)
			}
			ok, coming = next.CaughtUp && !next.Leaving, next.Untried || next.Live && !next.Leaving
			unfit = fmt.Errorf("%s is not running, or has not caught up", name)
		}
		switch {
		case ctx.Err() != nil:
			return next, ctx.Err()
		case r.ctx.Err() != nil:
			return next, ErrNotLeader
		case ok && !n.staying(ctx, r, next):
		case ok && next.Voter:
			return next, nil
		case ok:
			return next, n.carryOut(ctx, roster.Step{Change: roster.Promote, Seat: next}, "to lead next")
		case !coming || time.Since(began) > patience:
			return next, unfit
		default:
			pause(ctx, 5*time.Millisecond)
		}
	}
}

func (n *Node) transfer(ctx context.Context, to roster.Seat) error {
	s := server(to.ID, to.Address, true)
	if have, ok := n.server(to.ID); ok {
		s = have // its connections are open
	}
	// Raft's future succeeds on any loss of leadership, so the outcome is checked here.
	err := n.propose(ctx, func() error { return n.raft.LeadershipTransferToServer(s.ID, s.Address).Error() })
	if err != nil {
		return fmt.Errorf("transfer to %s: %w", store.Name(to.ID), err)
	}
	ctx, cancel := context.WithTimeout(ctx, n.electionTime()+time.Second)
	defer cancel()
	for {
		leader, changed := n.Leader()
		if leader == to.Address {
			return nil
		} else if leader != "" && (leader != n.address || n.raft.State() == raft.Leader) {
			return fmt.Errorf("%s was elected instead of %s", leader, store.Name(to.ID))
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%w: no new leader yet: %w", ErrUnknownOutcome, ctx.Err())
		}
	}
}
