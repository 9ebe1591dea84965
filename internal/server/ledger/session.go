package ledger

import (
	"bytes"
	"slices"

	"github.com/sluice/sluice/internal/wire"
)

const (
	// crashHold replaces the hold for a client that is known to have died.
	crashHold = 500 * millisecond
	// goneMemory is how long the ledger remembers how far it has counted a client
	// whose shares it gave away.
	goneMemory = 600 * second
)

// session is the ledger's record of one client, across its streams.
type session struct {
	namespace      *namespace // nil once gone
	namespaceName  string
	id, name, node string
	door           bool
	rulesFormat    int
	callers        int
	stream         *Stream

	progress
	helloSeq   uint64 // of its latest hello
	firstSeq   uint64 // of the first message that this ledger took from the client itself
	claimedSeq uint64 // the shares that it claimed are what is left after this one
	storedSeq  uint64 // how far it was counted when it last changed a durable rule
	builtSeq   uint64 // how far it is counted in the checkpoint being committed
	durable    uint64 // the same once committed, until it is told
	unstored   bool   // it is in Ledger.changedClients
	grants     grants

	heardAt   int64
	freeAt    int64 // when its shares go to others, unless it is heard from
	away      bool
	fallback  bool // it said so
	inherited bool
	stranger  bool // the ledger had no record of it, or none any more
	replayed  bool // it has sent this ledger its whole log, on a stream that it still has
	dead      bool
	revision  uint64

	even          even
	accounts      map[*division]*account
	slots         slots
	sharesVersion uint64 // of the last lowering that it was sent
	ackedVersion  uint64
	proofVersion  uint64 // after a silence, it is away until it acknowledges this
}

func (s *session) connected() bool {
	return s.stream != nil && s.namespace.ledger.now-s.heardAt <= wire.Silence
}

// granted reports an entry that the ledger has because a leader made it: this one, or
// one so long ago that only forgetting the client explains why its place is unknown.
func (s *session) granted(e *wire.Entry, now int64) bool {
	here := s.firstSeq != 0 && e.GetAsked() >= s.firstSeq
	return here || (s.stranger && e.GetAsked() != 0 && e.GetAt() < now-goneMemory)
}

// session returns the record of a client. A new one counts as gone until it joins.
func (l *Ledger) session(namespace, id string) (*session, error) {
	s := l.sessions[id]
	switch {
	case !l.serving():
		return nil, ErrNotServing
	case s != nil && s.namespaceName != namespace:
		return nil, errNamespace
	case s == nil && len(l.sessions) >= MaxClients:
		return nil, ErrFull
	case s == nil:
		s = &session{id: id, namespaceName: namespace, stranger: true}
		l.sessions[id] = s
	}
	return s, nil
}

// Attach begins a stream with a client's hello, which it keeps. Wake is called,
// with the ledger's lock held, whenever Next has something for the stream.
func (l *Ledger) Attach(now int64, hello *wire.Hello, wake func()) (*Stream, error) {
	l.lock(now)
	defer l.mu.Unlock()
	s, err := l.session(hello.GetNamespace(), hello.GetClientId())
	if err != nil {
		return nil, err
	}
	// A node holds a hello through an election, and its client may have given that stream up.
	if hello.GetSeq() < s.helloSeq {
		return nil, ErrSuperseded
	}
	s.disconnect(ErrSuperseded)
	s.helloSeq = hello.GetSeq()
	s.name, s.node, s.door = hello.GetName(), hello.GetNode(), hello.GetDoor()
	s.rulesFormat = int(hello.GetRulesFormat())
	s.heardAt, s.freeAt = l.now, l.now+l.config.Hold
	if s.namespace == nil {
		l.join(s)
	} else if s.inherited {
		s.claim(hello)
	}

	n := s.namespace
	st := &Stream{ledger: l, session: s, notify: wake, relayed: hello.GetRelayed(), acked: max(s.counted, s.stored)}
	st.welcome, st.even, st.set = true, true, n.set
	st.setKnown = bytes.Equal(hello.GetRulesDigest(), n.set.digest[:])
	s.stream = st
	for _, d := range n.active {
		s.accounts[d].tell()
	}
	st.wake()
	return st, nil
}

// join adds a client that has no shares yet. It is away until its first message
// says otherwise, since it may have spent something before it was heard.
func (l *Ledger) join(s *session) {
	n := l.namespace(s.namespaceName)
	for _, other := range slices.Clone(n.away) {
		if s.node != "" && other.node == s.node && other.stream == nil {
			l.free(other, true) // the node has restarted
		}
	}
	l.gone = without(l.gone, s)
	s.enter(n)
	l.markClient(s)
	l.urgent.Store(true)
}

func (s *session) enter(n *namespace) {
	s.namespace, s.accounts = n, map[*division]*account{}
	s.even, s.away = even{clients: n.clients, sessions: len(n.sessions) + 1}, false
	n.sessions = append(n.sessions, s)
	for _, d := range n.active {
		d.addAccount(s)
	}
	s.setAway(true)
}

// claim takes a returning client's word for what an earlier leader gave it.
func (s *session) claim(hello *wire.Hello) {
	n := s.namespace
	s.even.fraction, s.even.offset = fractionOf(hello.GetEven().GetFraction()), fractionOf(hello.GetEven().GetOffset())
	for _, d := range n.active {
		s.accounts[d].takeEven()
	}
	for _, share := range hello.GetShares() {
		if r := n.rules[share.GetRule()]; r != nil && r.division != nil {
			a := r.division.account(s)
			a.fraction, a.tokens = fractionOf(share.GetFraction()), bounded(share.GetTokens())
			a.believes, a.asked, a.claimed = a.fraction, a.fraction > 0, true
		}
	}
	s.inherited, s.claimedSeq = false, hello.GetSeq()
	n.inherited--
	n.changed()
}

func (s *session) setAway(away bool) {
	if s.away == away {
		return
	}
	n := s.namespace
	if s.away = away; away {
		n.away = append(n.away, s)
	} else {
		n.away = without(n.away, s)
	}
	n.changed()
}

// disconnect ends the client's stream, if it has one.
func (s *session) disconnect(cause error) {
	if st := s.stream; st != nil {
		s.stream, s.replayed, st.err = nil, false, cause
		st.notify()
		s.setAway(true)
	}
}

// free gives a client's shares and slots to the others. If more of its log may
// come, the ledger remembers for a while how far it has counted.
func (l *Ledger) free(s *session, moreMayCome bool) {
	s.disconnect(ErrSuperseded)
	n := s.namespace
	s.slots.release(&l.desk, l.now)
	for _, d := range n.active {
		d.accounts = without(d.accounts, s.accounts[d])
	}
	if s.inherited {
		s.inherited = false
		n.inherited--
	}
	n.sessions, n.away = without(n.sessions, s), without(n.away, s)
	s.namespace, s.accounts = nil, nil
	n.changed()
	if moreMayCome {
		l.remember(s)
	} else {
		l.forget(s)
	}
}

func (l *Ledger) remember(s *session) {
	l.gone, s.freeAt = append(without(l.gone, s), s), l.now
	l.markClient(s)
}

func (l *Ledger) forget(s *session) {
	l.gone = without(l.gone, s)
	delete(l.sessions, s.id)
	l.markClient(s)
}

// AwayNodes lists the addresses of nodes whose clients' shares are kept in reserve.
func (l *Ledger) AwayNodes() (nodes []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.eachSession(func(s *session) {
		if s.away && s.node != "" && s.freeAt > l.now+crashHold {
			nodes = append(nodes, s.node)
		}
	})
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// NodeDown notes that a node's port refuses connections, so its clients are dead.
func (l *Ledger) NodeDown(now int64, node string) {
	l.lock(now)
	defer l.mu.Unlock()
	l.eachSession(func(s *session) {
		if s.away && s.node == node {
			s.freeAt, s.dead = min(s.freeAt, l.now+crashHold), true
		}
	})
}

func without[T comparable](list []T, member T) []T {
	if i := slices.Index(list, member); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
