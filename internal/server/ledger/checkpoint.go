package ledger

import (
	"fmt"
	"maps"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/ledger/stored"
)

const (
	checkpointInterval = 250 * millisecond
	// With nothing to store, an empty checkpoint this often proves that the node
	// still leads. The ledger grants for validity after a committed one was begun,
	// so a leader that is cut off, paused or stuck on its disk stops by itself.
	proofInterval = second
	validity      = 3 * second
)

// checkpoints is what the ledger has yet to commit.
type checkpoints struct {
	changedPools   []*pool
	changedClients []*session
	droppedRules   []*stored.Rule
	deferred       []deferred // answers that wait for the commit
	urgent         bool

	built, committed uint64 // numbers of checkpoints
	builtAt          int64
	validUntil       int64
}

// Checkpoint is a set of changes on its way through Raft.
type Checkpoint struct {
	parts    *parts
	at       int64
	deferred []deferred
	damaged  error
}

// Entries are the log entries to commit, in order. The owner need not hold its lock.
func (c *Checkpoint) Entries() ([][]byte, error) {
	if c.damaged != nil {
		return nil, c.damaged
	}
	return c.parts.marshal()
}

// touch marks a budget for the next checkpoint.
func (p *pool) touch(key string) {
	if !p.rule().Durable {
		return
	}
	l := p.book.ledger
	if p.changed == nil {
		p.changed = map[string]struct{}{}
		l.changedPools = append(l.changedPools, p)
	}
	p.changed[key], p.changedIn = struct{}{}, l.built+1
}

func (l *Ledger) dropStored(p *pool) {
	clear(p.changed)
	l.droppedRules = append(l.droppedRules, &stored.Rule{Namespace: p.book.namespace, Lineage: p.lineage, Dropped: true})
}

// store marks a client for the next checkpoint.
func (l *Ledger) store(s *session) {
	if !s.unstored {
		s.unstored = true
		l.changedClients = append(l.changedClients, s)
	}
}

// storeSeq notes that a client's latest message is counted in a durable budget.
func (l *Ledger) storeSeq(s *session) {
	s.storedSeq = s.seq
	l.store(s)
}

// Urgent reports that somebody is waiting for the next checkpoint.
func (l *Ledger) Urgent() bool { return l.urgent }

// Checkpoint returns the changes to commit, or nil if none are due. The owner
// calls Committed before it asks again. If the commit fails it is unknown what
// was stored, and the owner begins a new ledger.
func (l *Ledger) Checkpoint(now int64) *Checkpoint {
	l.advance(now)
	interval := int64(proofInterval)
	if len(l.changedPools)+len(l.changedClients)+len(l.droppedRules) > 0 {
		interval = checkpointInterval - TickInterval
	}
	if !l.urgent && l.now-l.builtAt < interval {
		return nil
	}
	c := &Checkpoint{parts: newParts(l.now), at: l.now, deferred: l.deferred, damaged: l.damaged}
	c.parts.last().Rules = l.droppedRules
	for _, p := range l.changedPools {
		for key := range p.changed {
			var state []byte
			if limiter := p.budgets.Find(key, l.now); limiter != nil {
				state = limit.Encode(nil, limiter)
			}
			c.parts.addBudget(p.book.namespace, p.lineage, key, state)
		}
		p.changed = nil
	}
	// Clients come last. If only some entries commit, spending is then told again
	// and counted twice, which refuses too much and never too little.
	for _, s := range l.changedClients {
		s.unstored = false
		if current := l.sessions[s.id]; current == s || current == nil {
			c.parts.addClient(&stored.Client{
				Id: s.id, Dropped: current == nil, Name: s.name, Namespace: s.namespace, Node: s.node,
				Door: s.door, Callers: uint32(s.callers), Seq: s.storedSeq, Gone: s.book == nil,
			})
		}
	}
	for _, b := range l.order {
		for _, s := range b.sessions {
			s.builtSeq = s.seq
		}
	}
	l.checkpoints = checkpoints{built: l.built + 1, committed: l.committed, builtAt: l.now, validUntil: l.validUntil}
	return c
}

// Committed notes that a checkpoint is stored, and sends the answers that waited for it.
func (l *Ledger) Committed(now int64, c *Checkpoint) {
	l.advance(now)
	l.committed, l.provedAt, l.validUntil = l.built, c.at, c.at+validity
	for _, b := range l.order {
		for _, s := range b.sessions {
			s.durable = s.builtSeq
		}
	}
	for _, d := range c.deferred {
		if d.stream.err == nil {
			d.stream.answers = append(d.stream.answers, d.answer)
			d.stream.wake()
		}
	}
}

// restoreClients takes over the last leader's clients. Each may be spending its
// shares until it is heard from or the hold is over.
func (l *Ledger) restoreClients(store *Store) {
	for _, id := range sortedKeys(store.clients) {
		c := store.clients[id]
		s := &session{
			id: id, name: c.GetName(), node: c.GetNode(), namespace: c.GetNamespace(), door: c.GetDoor(),
			callers: int(c.GetCallers()), seq: c.GetSeq(), storedSeq: c.GetSeq(), freeAt: l.now,
		}
		l.sessions[id] = s
		if c.GetGone() {
			l.gone = append(l.gone, s)
			continue
		}
		b := l.book(s.namespace)
		s.inherited, s.freeAt = true, l.now+l.config.Hold
		b.inherited++
		s.enter(b)
	}
	for _, b := range l.order {
		b.divideEvenly()
	}
}

func (l *Ledger) restoreBudgets(store *Store) error {
	pools := map[ruleKey]*pool{}
	for _, b := range l.order {
		for _, p := range b.pools {
			if p.rule().Durable {
				pools[ruleKey{b.namespace, p.lineage}] = p
			}
		}
	}
	for _, id := range store.ruleKeys() {
		p := pools[id]
		if p == nil {
			l.droppedRules = append(l.droppedRules, &stored.Rule{Namespace: id.namespace, Lineage: id.lineage, Dropped: true})
			continue
		}
		p.budgets.Restore(maps.Clone(store.budgets[id]))
		p.load()
		// Clients must hear what remains of it, whether or not they ask.
		p.activate()
	}
	return l.damaged
}

// load decodes some more of the rule's restored keys.
func (p *pool) load() {
	if err := p.budgets.Load(loadKeys); err != nil {
		p.book.ledger.damaged = fmt.Errorf("rule %q of namespace %q: %w", p.rule().Name, p.book.namespace, err)
	}
}
