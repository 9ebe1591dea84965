package ledger

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/server/replica/stored"
	"github.com/sluice/sluice/internal/wire"
)

const (
	checkpointInterval = 250 * millisecond
	// With nothing to store, an empty checkpoint this often proves that the node
	// still leads. The ledger grants for validity after a committed one was begun,
	// so a leader that is cut off, paused or stuck on its disk stops by itself.
	proofInterval = second
	validity      = 3 * second
)

// checkpoints is what the ledger has yet to commit, besides its rules' changes.
type checkpoints struct {
	changedClients []*session
	dropped        []replica.Rule
	postponed      []postponed
	urgent         atomic.Bool // it is read without the lock

	built, committed uint64 // numbers of checkpoints
	builtAt          int64
	provedAt         int64 // when the last committed one was begun
	validUntil       int64
}

// postponed are the answers to a call that waits for a checkpoint and an instant.
type postponed struct {
	stream     *Stream
	answers    []*wire.Answer
	checkpoint uint64
	notBefore  int64
}

// Checkpoint is the changes up to one instant, on their way through Raft.
type Checkpoint struct {
	at      int64
	batch   uint64
	secret  []byte
	dropped []replica.Rule
	rules   []*rule
	states  []iter.Seq2[string, []byte] // of each rule
	clients []*stored.Client
	damaged error
}

// Write calls commit with each log entry in order, while decisions go on.
func (c *Checkpoint) Write(commit func(entry []byte) error) error {
	if c.damaged != nil {
		return c.damaged
	}
	w := replica.NewWriter(c.at, c.batch, func(entry []byte) error { return commit(bytes.Clone(entry)) })
	w.Secret(c.secret)
	for _, r := range c.dropped {
		w.Drop(r)
	}
	for i, r := range c.rules {
		w.Budgets(r.stored, c.states[i])
	}
	for _, client := range c.clients {
		w.Client(client)
	}
	return w.Close()
}

func (l *Ledger) drop(r replica.Rule) {
	l.dropped = append(l.dropped, r)
	l.urgent.Store(true)
}

// markClient puts a client in the next checkpoint.
func (l *Ledger) markClient(s *session) {
	if !s.unstored {
		s.unstored = true
		l.changedClients = append(l.changedClients, s)
	}
}

// markCounted notes that what a client has sent so far is counted in a durable budget.
func (l *Ledger) markCounted(s *session) {
	s.storedSeq = max(s.counted, s.stored)
	l.markClient(s)
}

// Urgent reports that somebody is waiting for the next checkpoint.
func (l *Ledger) Urgent() bool { return l.urgent.Load() }

// Checkpoint returns the changes to commit, or nil if none are due. It takes time
// in proportion to the rules and clients, and not the keys. The owner calls Committed
// before it asks again. If the commit fails it is unknown what was stored, and the
// owner begins a new ledger.
func (l *Ledger) Checkpoint(now int64) *Checkpoint {
	if !l.checkpointDue(now) {
		return nil
	}
	l.cut.Lock()
	defer l.cut.Unlock()
	l.lock(now)
	defer l.mu.Unlock()
	l.built++
	c := &Checkpoint{at: l.now, batch: (l.config.Epoch + l.built) | 1<<63, dropped: l.dropped}
	if l.store.Secret() == nil {
		c.secret = l.config.Secret
	}
	for r := range l.rules {
		if err := r.budgets.Err(); err != nil {
			c.damaged = fmt.Errorf("rule %q of namespace %q: %w", r.spec().Name, r.stored.Namespace, err)
		}
		if !r.budgets.Changed() {
			continue
		}
		cut := r.budgets.Cut
		if !r.spec().Durable {
			cut = r.budgets.CutLasting
			// Nobody has noted which clients spent from these budgets.
			for _, s := range l.namespaces[r.stored.Namespace].sessions {
				l.markCounted(s)
			}
		}
		c.rules, c.states, r.cutIn = append(c.rules, r), append(c.states, cut()), l.built
	}
	for _, s := range l.changedClients {
		s.unstored = false
		if current := l.sessions[s.id]; current == s || current == nil {
			c.clients = append(c.clients, &stored.Client{
				Id: s.id, Dropped: current == nil, Name: s.name, Namespace: s.namespaceName, Node: s.node,
				Door: s.door, Callers: uint32(s.callers), Seq: s.storedSeq, Gone: s.namespace == nil,
				LastAsk: s.grants.last, Granted: s.grants.bits,
			})
		}
	}
	l.eachSession(func(s *session) { s.builtSeq = s.counted })
	l.changedClients, l.dropped, l.builtAt = nil, nil, l.now
	l.urgent.Store(false)
	return c
}

func (l *Ledger) checkpointDue(now int64) bool {
	l.lock(now)
	defer l.mu.Unlock()
	switch since := l.now - l.builtAt; {
	case l.urgent.Load() || since >= proofInterval:
		return true
	case since < checkpointInterval-TickInterval:
		return false
	}
	for r := range l.rules {
		if r.budgets.Changed() {
			return true
		}
	}
	return len(l.changedClients) > 0
}

func (l *Ledger) rules(yield func(*rule) bool) {
	for _, n := range l.order {
		for _, r := range n.all {
			if !yield(r) {
				return
			}
		}
	}
}

// Committed notes that a checkpoint is in the store, and sends the answers that waited for it.
func (l *Ledger) Committed(now int64, c *Checkpoint) {
	for _, r := range c.rules {
		r.budgets.Committed()
	}
	l.lock(now)
	defer l.mu.Unlock()
	l.committed, l.provedAt, l.validUntil = l.built, c.at, c.at+validity
	l.eachSession(func(s *session) {
		s.durable = s.builtSeq
		if st := s.stream; st != nil && st.awaited > 0 {
			if st.wake(); st.awaited <= s.durable {
				st.awaited = 0
			}
		}
	})
	for _, dropped := range c.dropped {
		l.renew(dropped)
	}
	l.sendSettled()
}

// renew starts a rule afresh that was removed and added again before its removal
// was committed. Its budgets rest on a table that the store has now dropped.
func (l *Ledger) renew(dropped replica.Rule) {
	n := l.namespaces[dropped.Namespace]
	if n == nil || n.rules[dropped.ID] == nil {
		return
	}
	n.close(n.rules[dropped.ID])
	n.rules = maps.Clone(n.rules)
	delete(n.rules, dropped.ID)
	n.compile()
}

// sendSettled sends the postponed answers whose wait is over.
func (l *Ledger) sendSettled() {
	l.postponed = slices.DeleteFunc(l.postponed, func(p postponed) bool {
		over := p.checkpoint <= l.committed && p.notBefore <= l.now
		if over && p.stream.err == nil {
			p.stream.answers = append(p.stream.answers, p.answers...)
			p.stream.wake()
		}
		return over
	})
}

// inheritClients takes over the last leader's clients. Each may be spending its
// shares until it is heard from or the hold is over.
func (l *Ledger) inheritClients() {
	for _, c := range l.store.Clients() {
		s := &session{
			id: c.GetId(), name: c.GetName(), node: c.GetNode(), namespaceName: c.GetNamespace(), door: c.GetDoor(),
			callers: int(c.GetCallers()), progress: progress{stored: c.GetSeq()}, storedSeq: c.GetSeq(), freeAt: l.now,
		}
		l.sessions[s.id] = s
		if c.GetGone() {
			l.gone = append(l.gone, s)
			continue
		}
		n := l.namespace(s.namespaceName)
		s.inherited, s.freeAt, l.keysPending = true, l.now+l.config.Hold, true
		n.inherited++
		s.enter(n)
	}
	for _, n := range l.order {
		n.divideEvenly()
	}
}

// inheritBudgets drops the stored budgets of rules that are gone.
func (l *Ledger) inheritBudgets() {
	for _, id := range l.store.Rules() {
		n := l.namespaces[id.Namespace]
		switch {
		case n != nil && id == n.once.stored:
		case n == nil || n.rules[id.ID] == nil:
			l.drop(id)
		case n.rules[id.ID].division != nil:
			n.rules[id.ID].division.activate() // clients must hear what remains, whether or not they ask
		}
	}
}
