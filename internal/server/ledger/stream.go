package ledger

import "github.com/sluice/sluice/internal/wire"

// Stream is one connection of a client to the leader. One goroutine at a time
// may call Receive, and one at a time Next.
type Stream struct {
	ledger  *Ledger
	session *session
	notify  func()
	relayed bool

	// Only Receive uses these.
	desk    desk
	seq     uint64
	plain   []pending      // entries that can be applied without the ledger's lock
	decided []*wire.Answer // of the present message

	// The ledger's lock guards the rest.
	err      error // why it has ended
	acked    uint64
	awaited  uint64 // the client waits for this message to be committed
	standIns *wire.StandIns
	outgoing
	answers []*wire.Answer
}

// outgoing is what, besides answers, waits to be sent on a stream.
type outgoing struct {
	due           bool
	welcome, even bool
	set           *RuleSet
	setKnown      bool // the client holds the set of the welcome already
	shares        []*account
	quiet         []uint64
	lowered       bool // one of the shares is lower than before
}

// Err is why the ledger has ended the stream, or nil.
func (st *Stream) Err() error {
	st.ledger.mu.Lock()
	defer st.ledger.mu.Unlock()
	return st.err
}

// wake does nothing for a client that has no stream.
func (st *Stream) wake() {
	if st != nil && !st.due {
		st.due = true
		st.notify()
	}
}

// Detach notes that the stream has ended. ByPeer means that the other side closed it.
func (st *Stream) Detach(now int64, byPeer bool) {
	l, s := st.ledger, st.session
	l.lock(now)
	defer l.mu.Unlock()
	if st.err != nil {
		return
	}
	// A client that gives up on a stream says first that it is in fallback, so one
	// that closes without a word has died. Through a relay it may be the relay.
	if byPeer && !s.fallback && !s.away && !st.relayed {
		s.freeAt = min(s.freeAt, l.now+crashHold)
	}
	s.disconnect(ErrSuperseded)
}

// Next overwrites m with all that is waiting for the stream, and reports whether
// anything was. It uses the memory of m's answers again. An error ends the stream.
func (st *Stream) Next(now int64, m *wire.ServerMessage) (bool, error) {
	l, s := st.ledger, st.session
	l.lock(now)
	defer l.mu.Unlock()
	if st.err != nil || !st.due {
		return false, st.err
	}
	spare := m.Answers[:0]
	*m = wire.ServerMessage{Now: l.now, Acked: st.acked, Answers: st.answers, Handover: l.frozen, KeysPending: l.keysPending}
	st.answers = spare
	if s.durable > 0 {
		m.Durable, m.CheckpointAt, s.durable = s.durable, l.provedAt, 0
	}
	if st.standIns != l.standIns {
		m.StandIns, st.standIns = l.standIns, l.standIns
	}
	if st.welcome {
		m.Welcome = &wire.Welcome{Epoch: l.config.Epoch}
	}
	if st.set != nil {
		m.Rules = &wire.RuleSet{Revision: st.set.revision}
		if !st.setKnown {
			m.Rules.Json = st.set.json
		}
	}
	st.addShares(m)
	st.outgoing = outgoing{}
	return true, nil
}

func (st *Stream) addShares(m *wire.ServerMessage) {
	s := st.session
	if e := s.even; st.even {
		m.Even = &wire.Even{Fraction: e.fraction, Offset: e.offset, Clients: uint32(e.clients), Sessions: uint32(e.sessions)}
	}
	for _, id := range st.quiet {
		m.Shares = append(m.Shares, &wire.Share{Rule: id, Quiet: true})
	}
	for _, a := range st.shares {
		if a.queuedOn = nil; s.accounts[a.division] == a {
			m.Shares = append(m.Shares, a.describe())
		}
	}
	if st.lowered || st.welcome {
		s.sharesVersion++
		m.SharesVersion = s.sharesVersion
	}
}
