package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/wire"
)

// Errors that end a stream.
var (
	ErrNotServing = errors.New("this node is not granting tokens")
	ErrSuperseded = errors.New("the client was silent too long, or has opened another stream")
	ErrFull       = fmt.Errorf("the leader has its limit of %d clients", MaxClients)
	ErrGoodbye    = errors.New("the client said goodbye")
)

// session is the ledger's record of one client, across its streams.
type session struct {
	book           *book // nil once gone
	id, name, node string
	namespace      string
	door           bool
	callers        int
	stream         *Stream

	seq       uint64 // of the last message applied
	storedSeq uint64 // of the last that changed a durable rule
	builtSeq  uint64 // of the last in the checkpoint being committed
	durable   uint64 // of the last that is committed
	unstored  bool   // in Ledger.changedClients

	heardAt   int64
	freeAt    int64 // when its shares go to others, unless it is heard from
	away      bool
	fallback  bool // it said so
	inherited bool
	revision  uint64

	even          even
	accounts      map[*pool]*account
	slots         map[budget]int64
	sharesVersion uint64 // of the last lowering that it was sent
	ackedVersion  uint64
	proofVersion  uint64 // after a silence, it is away until it acknowledges this
}

type budget struct {
	pool *pool
	key  string
}

func (s *session) connected() bool {
	return s.stream != nil && s.book.ledger.now-s.heardAt <= silence
}

// Attach begins a stream with a client's hello. Wake is called, with the owner's
// lock held, whenever Next has something for the stream.
func (l *Ledger) Attach(now int64, hello *wire.Hello, wake func()) (*Stream, error) {
	l.advance(now)
	if !l.serving() {
		return nil, ErrNotServing
	}
	s := l.sessions[hello.GetClientId()]
	switch {
	case s != nil && s.namespace != hello.GetNamespace():
		return nil, errors.New("the client id is in use in another namespace")
	case s == nil && len(l.sessions) >= MaxClients:
		return nil, ErrFull
	case s == nil:
		s = &session{id: hello.GetClientId(), name: hello.GetName(), node: hello.GetNode(), namespace: hello.GetNamespace(), door: hello.GetDoor()}
		l.sessions[s.id] = s
	}
	s.disconnect(ErrSuperseded)
	s.heardAt, s.freeAt = l.now, l.now+l.config.Hold
	if s.book == nil {
		l.join(s)
	} else if s.inherited {
		s.claim(hello)
	}

	b := s.book
	st := &Stream{session: s, notify: wake, welcome: true, even: true, rules: b.rules, relayed: hello.GetRelayed()}
	if bytes.Equal(hello.GetRulesDigest(), b.rules.digest[:]) {
		st.known = b.rules
	}
	s.stream = st
	for _, p := range b.active {
		s.accounts[p].tell()
	}
	st.wake()
	return st, nil
}

// join adds a client that has no shares yet. It is away until its first message
// says otherwise, since it may have spent something before it was heard.
func (l *Ledger) join(s *session) {
	b := l.book(s.namespace)
	for _, other := range slices.Clone(b.away) {
		if s.node != "" && other.node == s.node && other.stream == nil {
			l.free(other, false) // the node has restarted
		}
	}
	if i := slices.Index(l.gone, s); i >= 0 {
		l.gone = slices.Delete(l.gone, i, i+1)
	}
	s.enter(b)
	l.store(s)
	l.urgent = true
}

func (s *session) enter(b *book) {
	s.book, s.accounts, s.slots = b, map[*pool]*account{}, map[budget]int64{}
	s.even, s.away = even{clients: b.clients, sessions: len(b.sessions) + 1}, false
	b.sessions = append(b.sessions, s)
	for _, p := range b.active {
		p.addAccount(s)
	}
	s.setAway(true)
}

// claim takes a returning client's word for what an earlier leader gave it.
func (s *session) claim(hello *wire.Hello) {
	b := s.book
	s.even.fraction, s.even.offset = fractionOf(hello.GetEven().GetFraction()), fractionOf(hello.GetEven().GetOffset())
	for _, p := range b.active {
		s.accounts[p].takeEven()
	}
	for _, share := range hello.GetShares() {
		if p := b.pools[share.GetRule()]; p != nil {
			a := p.account(s)
			a.share, a.allowance = fractionOf(share.GetFraction()), bounded(share.GetAllowance())
			a.bound, a.asked = a.share, a.share > 0
		}
	}
	s.inherited = false
	b.inherited--
	b.changed()
}

// fractionOf keeps a number that a client sent between 0 and 1, NaN included.
func fractionOf(x float64) float64 {
	if x > 0 {
		return min(x, 1)
	}
	return 0
}

func (s *session) setAway(away bool) {
	if s.away == away {
		return
	}
	b := s.book
	if s.away = away; away {
		b.away = append(b.away, s)
	} else {
		b.away = slices.DeleteFunc(b.away, func(other *session) bool { return other == s })
	}
	b.changed()
}

// disconnect ends the client's stream, if it has one.
func (s *session) disconnect(cause error) {
	if st := s.stream; st != nil {
		s.stream, st.err = nil, cause
		st.notify()
		s.setAway(true)
	}
}

// Detach notes that a stream has ended. ByPeer means that the other side closed it.
func (l *Ledger) Detach(now int64, st *Stream, byPeer bool) {
	l.advance(now)
	if st.err != nil {
		return
	}
	s := st.session
	// A client that gives up on a stream says first that it is in fallback, so one
	// that closes without a word has died. Through a relay it may be the relay.
	if byPeer && !s.fallback && !s.away && !st.relayed {
		s.freeAt = min(s.freeAt, l.now+crashHold)
	}
	s.disconnect(ErrSuperseded)
}

// free gives a client's shares and slots to the others.
func (l *Ledger) free(s *session, mayReturn bool) {
	s.disconnect(ErrSuperseded)
	b := s.book
	s.resetSlots()
	for _, p := range b.active {
		p.removeAccount(s)
	}
	if s.inherited {
		s.inherited = false
		b.inherited--
	}
	is := func(other *session) bool { return other == s }
	b.sessions, b.away = slices.DeleteFunc(b.sessions, is), slices.DeleteFunc(b.away, is)
	s.book, s.accounts, s.freeAt = nil, nil, l.now
	b.changed()
	l.store(s)
	if mayReturn && s.seq > 0 {
		l.gone = append(l.gone, s)
	} else {
		l.forget(s)
	}
}

func (l *Ledger) forget(s *session) {
	l.gone = slices.DeleteFunc(l.gone, func(other *session) bool { return other == s })
	delete(l.sessions, s.id)
	l.store(s)
}

// hold changes how many slots of a budget the client holds, and returns the change made.
func (s *session) hold(p *pool, key string, change int64) int64 {
	b := budget{p, key}
	change = max(change, -s.slots[b])
	if s.slots[b] += change; s.slots[b] == 0 {
		delete(s.slots, b)
	}
	return change
}

func (s *session) resetSlots() {
	now := s.book.ledger.now
	for b, n := range s.slots {
		if l := b.pool.budgets.Find(b.key, now); l != nil {
			l.Refund(b.pool.rule().For(b.key, ""), now, now, n)
		}
	}
	clear(s.slots)
}
