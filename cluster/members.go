package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
	"github.com/sluice/sluice/cluster/internal/store"
)

// maxLag is how many entries a member may lack and still count as caught up.
const maxLag = 2 * maxProposals

// note is what a leader remembers of a member, beside its progress.
type note struct {
	since   time.Time
	leaving bool
	missed  bool // its silence has been logged
}

func server(id, address string, voter bool) raft.Server {
	s := raft.Server{ID: raft.ServerID(id), Address: peer.Seat(id, address), Suffrage: raft.Nonvoter}
	if voter {
		s.Suffrage = raft.Voter
	}
	return s
}

// servers returns Raft's latest configuration, which must not be changed.
func (n *Node) servers() []raft.Server { return n.raft.GetConfiguration().Configuration().Servers }

func (n *Node) voters() []raft.Server {
	return slices.DeleteFunc(slices.Clone(n.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

func (n *Node) server(id string) (raft.Server, bool) {
	for _, s := range n.servers() {
		if string(s.ID) == id {
			return s, true
		}
	}
	return raft.Server{}, false
}

func (n *Node) addressOf(s raft.Server) string {
	if string(s.ID) == n.store.ID {
		return n.address
	}
	return n.network.Book.Address(s.Address)
}

// roster returns the leader's view of the members.
func (n *Node) roster(r *reign) roster.Roster {
	now, last := time.Now(), n.raft.LastIndex()
	r.mu.Lock()
	defer r.mu.Unlock()
	var seats roster.Roster
	notes := map[string]*note{}
	for _, s := range n.servers() {
		seat := roster.Seat{ID: string(s.ID), Address: n.addressOf(s), Voter: s.Suffrage == raft.Voter}
		note := cmp.Or(r.notes[seat.ID], &note{since: now})
		notes[seat.ID] = note
		if seat.ID == n.store.ID {
			seat.Leader, seat.Live, seat.CaughtUp, seat.Match = true, true, true, last
		} else {
			p := n.transport.Progress(s.ID, r.term)
			seat.Silent = min(now.Sub(note.since), now.Sub(p.Contact))
			seat.Untried = p.Err == nil && p.Contact.IsZero() && seat.Silent < peer.HandshakeTimeout
			seat.Live = p.Err == nil && now.Sub(p.Contact) < max(2*n.cfg.HeartbeatTimeout, time.Second)
			seat.Match, seat.Leaving = p.Match, note.leaving
			seat.CaughtUp = seat.Live && p.Match > 0 && p.Match+maxLag >= last
		}
		seats = append(seats, seat)
	}
	r.notes = notes
	return seats
}

// annotate changes the note on a member, if the roster has had it.
func (r *reign) annotate(id string, change func(*note)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if note := r.notes[id]; note != nil {
		change(note)
	}
}

// Members returns the members as this node last heard of them, in order of ID.
func (n *Node) Members() []Member {
	n.mu.Lock()
	r := n.reign
	n.mu.Unlock()
	var seats roster.Roster
	if r != nil && r.ctx.Err() == nil {
		seats = n.roster(r)
	}
	_, leader := n.raft.LeaderWithID()
	var members []Member
	for _, s := range n.servers() {
		seat, _ := seats.Find(string(s.ID))
		members = append(members, Member{
			ID: store.Name(string(s.ID)), Address: n.addressOf(s), Voter: s.Suffrage == raft.Voter, Leader: s.ID == leader,
			Healthy: seat.CaughtUp || string(s.ID) == n.store.ID && n.Ready(),
		})
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return members
}

// named finds a member by the name or address that a person gave.
func named(seats roster.Roster, name string) (roster.Seat, error) {
	var names []string
	for _, s := range seats {
		if store.Name(s.ID) == name || s.Address == name {
			return s, nil
		}
		names = append(names, store.Name(s.ID))
	}
	slices.Sort(names)
	return roster.Seat{}, fmt.Errorf("no member has the id or address %q; the members are %s", name, strings.Join(names, ", "))
}

// Remove takes a stopped node, named by ID or address, out of the cluster. It refuses
// one that is running, which would only join again. Only the leader can do it.
func (n *Node) Remove(ctx context.Context, member string) error {
	return n.govern(ctx, func(r *reign) error {
		seat, err := named(n.roster(r), member)
		if err != nil {
			return err
		}
		if _, err := n.probe(ctx, seat.ID, seat.Address); seat.Leader || err == nil {
			return fmt.Errorf("%s is running and would join again: stop it first", store.Name(seat.ID))
		}
		return n.carryOut(ctx, roster.Step{Change: roster.Remove, Seat: seat}, "asked to")
	})
}

// govern runs f on the leader while nothing else changes the members or the leader.
func (n *Node) govern(ctx context.Context, f func(*reign) error) error {
	if err := n.take(ctx, n.changing); err != nil {
		return err
	}
	defer func() { <-n.changing }()
	r, err := n.reigning(ctx)
	if err != nil {
		return err
	}
	return f(r)
}

func (n *Node) probe(ctx context.Context, id, address string) (peer.Reply, error) {
	return n.network.Call(ctx, peer.Target{Address: address}, peer.Request{Op: peer.OpStatus, To: id})
}

func (n *Node) carryOut(ctx context.Context, step roster.Step, why string) error {
	s := server(step.Seat.ID, step.Seat.Address, false)
	if have, ok := n.server(step.Seat.ID); ok {
		s = have // only seat may change an address
	}
	var did string
	err := n.propose(ctx, func() error {
		switch step.Change {
		case roster.Promote:
			did = "promoted a member to voter"
			return n.raft.AddVoter(s.ID, s.Address, 0, 0).Error()
		case roster.Demote:
			did = "took a member's vote"
			return n.raft.DemoteVoter(s.ID, 0, 0).Error()
		default:
			did = "removed a member"
			return n.raft.RemoveServer(s.ID, 0, 0).Error()
		}
	})
	if err == nil {
		n.log.Info(did, "member", store.Name(step.Seat.ID), "address", step.Seat.Address, "why", why)
	}
	return err
}
