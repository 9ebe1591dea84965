package sim

import (
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

// stream is a connection. Like TCP it keeps order, and during a partition holds
// what was sent, so that old messages arrive when the partition heals.
type stream struct {
	client   *Client
	leader   *leader
	attached *ledger.Stream
	up, down time.Duration // when the latest message each way arrives
	held     time.Duration // how long its hello waited for a leader
	flushing bool
	closed   bool // at the leader
}

func (s *stream) toLeader(f func()) {
	w := s.client.world
	s.up = max(s.up, max(w.now, s.client.muteUntil)+w.Between(w.Delay/4, w.Delay))
	s.leader.after(s.up-w.now, func() {
		if !s.closed {
			f()
		}
	})
}

func (s *stream) toClient(f func()) {
	w := s.client.world
	at := max(w.now, s.client.deafUntil) + w.Between(w.Delay/4, w.Delay)
	if w.now < s.leader.slowUntil {
		at += s.leader.slowBy
	}
	s.down = max(s.down, at)
	s.client.after(s.down-w.now, func() {
		if s.client.stream == s {
			f()
		}
	})
}

func (s *stream) send(m *wire.ClientMessage) {
	l := s.leader
	if l.world.NoCarry {
		for _, entry := range m.GetEntries() {
			entry.Count = min(entry.GetCount(), 0)
		}
	}
	s.toLeader(func() {
		var err error
		if m.GetHello() != nil {
			l.streams = append(l.streams, s)
			s.attached, err = l.ledger.Attach(l.clock(), m.GetHello(), s.wake)
		} else {
			err = l.ledger.Receive(l.clock(), s.attached, m)
		}
		if err != nil {
			s.closeFromLeader()
		} else {
			if l == l.world.leader {
				s.client.ReachedAt = l.world.now
			}
			s.flush()
		}
		l.nudge()
	})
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
	m, err := s.leader.ledger.Next(s.leader.clock(), s.attached)
	if err != nil {
		s.closeFromLeader()
	} else if m != nil {
		if welcome := m.GetWelcome(); welcome != nil {
			welcome.Held = int64(s.held)
		}
		s.toClient(func() { s.client.receive(m) })
	}
}

func (s *stream) closeFromLeader() {
	if !s.closed {
		s.closed = true
		s.toClient(s.client.disconnect)
	}
}

func (s *stream) closeFromClient() {
	s.toLeader(func() {
		if s.closed = true; s.attached != nil {
			s.leader.ledger.Detach(s.leader.clock(), s.attached, true)
		}
	})
}
