package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

// stream is a connection. Like TCP it keeps order, and during a partition holds
// what was sent, so that old messages arrive when the partition heals.
type stream struct {
	client   *Client
	peer     wallet.Peer
	node     *node
	up, down time.Duration // when the latest message each way arrives
	closed   bool          // at the node
	welcomed bool          // at the client
	writing  bool

	// To the leader.
	leader   *leader
	attached *ledger.Stream
	held     time.Duration // how long its hello waited for a leader
	flushing bool

	visit *ledger.Visit // to a stand-in
}

func (s *stream) toNode(f func()) {
	c, w := s.client, s.client.world
	s.up = max(s.up, max(w.now, c.muteUntil, c.cutUntil[s.node.index])+w.Between(w.Delay/4, w.Delay))
	s.node.after(s.up-w.now, func() {
		if !s.closed {
			f()
		}
	})
}

func (s *stream) toClient(f func()) {
	c, w := s.client, s.client.world
	at := max(w.now, c.deafUntil, c.cutUntil[s.node.index]) + w.Between(w.Delay/4, w.Delay)
	if w.now < s.node.slowUntil {
		at += s.node.slowBy
	}
	s.down = max(s.down, at)
	c.after(s.down-w.now, func() {
		if c.streams[s.peer] == s {
			f()
		}
	})
}

func (s *stream) send(m *wire.ClientMessage) {
	w := s.client.world
	for _, entry := range m.GetEntries() {
		// The wallet will use the memory of these again.
		entry.Key, entry.Terms, entry.Once = strings.Clone(entry.GetKey()), strings.Clone(entry.GetTerms()), strings.Clone(entry.GetOnce())
		if w.NoCarry || (w.NoReplay && entry.GetAsked() != 0) {
			entry.Count = min(entry.GetCount(), 0)
		}
	}
	s.toNode(func() {
		if m.GetHello() != nil {
			s.node.streams = append(slices.DeleteFunc(s.node.streams, func(s *stream) bool { return s.closed }), s)
		}
		if s.leader != nil {
			s.arriveAtLeader(m)
		} else {
			s.arriveAtStandIn(m)
		}
	})
}

func (s *stream) arriveAtLeader(m *wire.ClientMessage) {
	l := s.leader
	err := ledger.ErrNotServing
	switch {
	case l.over:
	case m.GetHello() != nil:
		s.attached, err = l.ledger.Attach(l.clock(), m.GetHello(), s.wake)
	default:
		err = s.attached.Receive(l.clock(), m)
	}
	if err != nil {
		s.closeFromNode()
	} else {
		if l == l.world.leader {
			s.client.ReachedAt = l.world.now
		}
		s.flush()
	}
	l.nudge()
}

func (s *stream) arriveAtStandIn(m *wire.ClientMessage) {
	answer := new(wire.ServerMessage)
	var err error
	if m.GetHello() != nil {
		s.visit, err = s.node.standIn.Attach(s.node.now(), m.GetHello(), answer)
	} else {
		err = s.visit.Answer(s.node.now(), m, answer)
	}
	if err != nil {
		s.closeFromNode()
		return
	}
	s.toClient(func() { s.client.receive(s, answer) })
}

// wake is called from within the ledger, so the sending comes a moment later.
func (s *stream) wake() {
	if !s.flushing {
		s.flushing = true
		s.leader.after(0, s.flush)
	}
}

func (s *stream) flush() {
	if s.flushing = false; s.closed {
		return
	}
	m := new(wire.ServerMessage)
	ok, err := s.attached.Next(s.leader.clock(), m)
	if err != nil {
		s.closeFromNode()
	} else if ok {
		if welcome := m.GetWelcome(); welcome != nil {
			welcome.Held = int64(s.held)
		}
		s.toClient(func() { s.client.receive(s, m) })
	}
}

func (s *stream) closeFromNode() {
	if !s.closed {
		s.detach()
		s.toClient(func() { s.client.disconnect(s.peer) })
	}
}

func (s *stream) closeFromClient() { s.toNode(s.detach) }

func (s *stream) detach() {
	if s.closed = true; s.attached != nil {
		s.attached.Detach(s.node.clock(), true)
	}
	if s.visit != nil {
		s.visit.Detach(s.node.now())
	}
}
