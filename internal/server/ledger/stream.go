package ledger

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/wire"
)

const (
	// maxUnread is how many answers a client may leave unread.
	maxUnread = 1 << 18
	// maxKey is above the longest key that a rule or a controller makes.
	maxKey = 4096
	// maxCallers bounds what one door can add to the count for per_node.
	maxCallers = 1 << 16
)

// Stream is one connection of a client, and what is waiting to be sent on it.
type Stream struct {
	session *session
	notify  func()
	err     error // why it has ended
	relayed bool
	pending bool

	welcome, even, handover bool
	rules                   *RuleSet
	known                   *RuleSet // the client holds them already
	answers                 []*wire.Answer
	shares                  []*account
	quiet                   []uint64
	lowered                 bool // one of the shares is lower than before
}

// Err is why the ledger has ended the stream, or nil.
func (st *Stream) Err() error { return st.err }

func (st *Stream) wake() {
	if !st.pending {
		st.pending = true
		st.notify()
	}
}

// Receive applies a client's message. The owner calls Next afterwards, and ends
// the stream if there is an error.
func (l *Ledger) Receive(now int64, st *Stream, m *wire.ClientMessage) error {
	l.advance(now)
	s := st.session
	switch {
	case st.err != nil:
		return st.err
	case l.frozen:
		// Unacknowledged, it will be said again to the next leader.
		return nil
	case !l.serving():
		s.disconnect(ErrNotServing)
		return st.err
	}
	if err := check(st, m); err != nil {
		s.disconnect(err)
		return err
	}
	st.pending = true
	s.seq, s.heardAt, s.freeAt = m.GetSeq(), l.now, l.now+l.config.Hold
	s.ackedVersion = max(s.ackedVersion, m.GetSharesVersion())
	if m.GetResetSlots() {
		s.resetSlots()
	}
	for _, entry := range m.GetEntries() {
		if p := s.book.pools[entry.GetRule()]; p != nil {
			p.enter(s, entry)
		}
	}
	if m.GetGoodbye() {
		s.disconnect(ErrGoodbye)
		l.free(s, false)
		l.urgent = true
		return ErrGoodbye
	}
	s.revision, s.fallback = m.GetRevision(), m.GetFallback()
	s.setAway(s.fallback || s.ackedVersion < s.proofVersion)
	if callers := int(min(m.GetCallers(), maxCallers)); callers != s.callers {
		s.callers = callers
		s.book.changed()
		l.store(s)
	}
	l.answerAll(st, m.GetAsks())
	return nil
}

func check(st *Stream, m *wire.ClientMessage) error {
	if m.GetSeq() <= st.session.seq {
		return errors.New("a message's seq must be above that of the one before")
	}
	if len(st.answers)+len(m.GetAsks()) > maxUnread {
		return fmt.Errorf("a client may leave at most %d answers unread", maxUnread)
	}
	longest := 0
	for _, ask := range m.GetAsks() {
		longest = max(longest, len(ask.GetKey()))
	}
	for _, entry := range m.GetEntries() {
		longest = max(longest, len(entry.GetKey()))
	}
	if longest > maxKey {
		return fmt.Errorf("a key may have at most %d bytes", maxKey)
	}
	return nil
}

// Next returns all that is waiting for a stream as one message, nil if nothing
// is, or the error with which the stream has ended.
func (l *Ledger) Next(now int64, st *Stream) (*wire.ServerMessage, error) {
	if st.err != nil || !st.pending {
		return nil, st.err
	}
	l.advance(now)
	s := st.session
	m := &wire.ServerMessage{Now: l.now, Acked: s.seq, Answers: st.answers, Handover: st.handover}
	if s.durable > 0 {
		m.Durable, s.durable = s.durable, 0
	}
	if st.welcome {
		m.Welcome = &wire.Welcome{Epoch: l.config.Epoch}
	}
	if st.rules != nil {
		m.Rules = &wire.RuleSet{Revision: st.rules.revision, Json: st.rules.json}
		if st.rules == st.known {
			m.Rules.Json = nil
		}
	}
	if st.even {
		e := s.even
		m.Even = &wire.Even{Fraction: e.fraction, Offset: e.offset, Clients: uint32(e.clients), Sessions: uint32(e.sessions)}
	}
	for _, id := range st.quiet {
		m.Shares = append(m.Shares, &wire.Share{Rule: id, Quiet: true})
	}
	for _, a := range st.shares {
		if a.queuedOn = nil; s.accounts[a.pool] == a {
			m.Shares = append(m.Shares, a.describe())
		}
	}
	if st.lowered || st.welcome {
		s.sharesVersion++
		m.SharesVersion = s.sharesVersion
	}
	*st = Stream{session: s, notify: st.notify, relayed: st.relayed}
	return m, nil
}
