package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
	"github.com/sluice/sluice/cluster/internal/store"
)

const (
	tendEvery = 100 * time.Millisecond
	// patience is how long a hand-over waits for a member that is still catching up.
	patience = 3 * time.Second
)

// tend keeps the membership in order for the length of a reign.
func (n *Node) tend(r *reign) {
	for ok := true; ok; ok = pause(r.ctx, tendEvery) {
		// A step that fails is planned afresh in the next round.
		_ = n.govern(r.ctx, func(r *reign) error {
			if err := n.seat(r.ctx, n.store.ID, n.address); err != nil {
				return err
			}
			seats := n.roster(r)
			n.reportSilence(r, seats)
			step := seats.Tend(n.cfg.DeadAfter)
			if step.Change == roster.None {
				return nil
			}
			why := "to keep three or five voters"
			if !step.Seat.Live {
				why = fmt.Sprint("silent for ", step.Seat.Silent.Round(time.Second))
			}
			return n.step(r.ctx, r, step, why)
		})
	}
}

func (n *Node) reportSilence(r *reign, seats roster.Roster) {
	for _, s := range seats {
		var was, is bool
		r.annotate(s.ID, func(note *note) {
			was, is = note.missed, !s.Live && (note.missed || s.Silent > n.electionTime())
			note.missed = is
		})
		if is && !was {
			cause := cmp.Or(n.transport.Progress(raft.ServerID(s.ID), r.term).Err, errors.New("no reply yet"))
			n.log.Warn("a member does not answer", "member", store.Name(s.ID), "address", s.Address, "cause", cause)
		} else if was && !is {
			n.log.Info("a member answers again", "member", store.Name(s.ID), "address", s.Address)
		}
	}
}

// step carries out a step, unless it would promote a node that is not there to stay.
func (n *Node) step(ctx context.Context, r *reign, step roster.Step, why string) error {
	if step.Change == roster.Promote && !n.staying(ctx, r, step.Seat) {
		return ctx.Err()
	}
	return n.carryOut(ctx, step, why)
}

// staying asks a member whether it is up and not about to stop. One that is not is
// passed over until it checks in again.
func (n *Node) staying(ctx context.Context, r *reign, s roster.Seat) bool {
	reply, err := n.probe(ctx, s.ID, s.Address)
	if err == nil && !reply.Leaving {
		return true
	}
	r.annotate(s.ID, func(note *note) { note.leaving = true })
	return false
}

// seat adds a node as a nonvoter, or records a member's new address.
func (n *Node) seat(ctx context.Context, id, address string) error {
	want := server(id, address, false)
	have, member := n.server(id)
	if have.Address == want.Address {
		return nil
	}
	if member && id != n.store.ID {
		defer n.transport.Move(ctx, want.ID, want.Address)()
	}
	// AddNonvoter leaves a voter its vote.
	return n.propose(ctx, func() error { return n.raft.AddNonvoter(want.ID, want.Address, 0, 0).Error() })
}

// admit answers a node that checks in.
func (n *Node) admit(ctx context.Context, node peer.Identity) error {
	r, err := n.reigning(ctx)
	if err != nil {
		return err
	}
	r.annotate(node.ID, func(note *note) { note.leaving = false })
	if have, _ := n.server(node.ID); have.Address == peer.Seat(node.ID, node.Address) {
		return nil
	}
	reply, err := n.probe(ctx, node.ID, node.Address)
	if err != nil {
		return fmt.Errorf("the leader cannot reach the address that this node advertises: %w", err)
	} else if reply.Leaving {
		return fmt.Errorf("%s is stopping", store.Name(node.ID))
	}
	return n.govern(ctx, func(r *reign) error {
		if err := n.makeRoom(ctx, n.roster(r), node); err != nil {
			return err
		}
		if err := n.seat(ctx, node.ID, node.Address); err != nil {
			return err
		}
		n.log.Info("admitted a member", "member", store.Name(node.ID), "address", node.Address)
		return nil
	})
}

// makeRoom removes the member that a new node replaces: the one with its name or address.
func (n *Node) makeRoom(ctx context.Context, seats roster.Roster, node peer.Identity) error {
	if known, ok := seats.Find(node.ID); ok {
		if known.Leader {
			return fmt.Errorf("this node's data directory is a copy of the leader's (%s)", store.Name(node.ID))
		}
		return nil
	}
	size := len(seats)
	for _, s := range seats {
		if store.Name(s.ID) != store.Name(node.ID) && s.Address != node.Address {
			continue
		}
		if _, err := n.probe(ctx, s.ID, s.Address); s.Leader || err == nil {
			return fmt.Errorf("the id %q is taken by the running member at %s", store.Name(s.ID), s.Address)
		}
		if err := n.carryOut(ctx, roster.Step{Change: roster.Remove, Seat: s}, "a new node has its id or address"); err != nil {
			return err
		}
		size--
	}
	if size >= roster.MaxMembers {
		return fmt.Errorf("the cluster is at its limit of %d nodes: run the others as token clients", roster.MaxMembers)
	}
	return nil
}

// release answers a node that is stopping.
func (n *Node) release(ctx context.Context, id string, forGood bool) error {
	r, err := n.reigning(ctx)
	if err != nil {
		return err
	}
	n.roster(r)
	r.annotate(id, func(note *note) { note.leaving = true })
	return n.govern(ctx, func(r *reign) error {
		for began := time.Now(); ; {
			switch step := n.roster(r).Release(id, forGood, time.Since(began) < patience); step.Change {
			case roster.None:
				if n.roster(r).LosingQuorum() {
					n.lastHandOver(ctx)
				}
				return nil
			case roster.Wait:
				if !pause(ctx, 10*time.Millisecond) {
					return ctx.Err()
				}
			default:
				if err := n.step(ctx, r, step, store.Name(id)+" is stopping"); err != nil {
					return err
				}
			}
		}
	})
}
