package ledger

import (
	"cmp"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// mirrorBytes bounds the copies of all clients' logs together.
	mirrorBytes = 256 << 20
	// rebuildBytes is the most of them that a view is built from anew whenever the
	// replica moves on. More would keep calls waiting, and the older view serves meanwhile.
	rebuildBytes = 1 << 20
	// rebuildInterval paces that, since strict rules move the replica on with every call.
	rebuildInterval = checkpointInterval - TickInterval
	// viewLife is how long a view that nobody asks is kept.
	viewLife = 10 * second
	// listTime is how long clients have to list the slots that this node granted as their leader.
	listTime = second
)

// StandIn answers clients whose leader does not. Every voter has one, and needs no
// quorum for it. It is safe for concurrent use.
//
// It decides from the node's replica and from a copy of each client's log, which
// has what the checkpoints lack: the leader's last grants, and its own. It stores
// nothing. Whatever a client does not tell the next leader itself, it reports.
//
// Its instants are on the ledger's clock.
type StandIn struct {
	store *replica.Store

	mu     sync.Mutex
	now    int64
	sets   map[string]*RuleSet
	views  map[string]*view // by namespace
	guests map[string]*guest
	order  []*guest
	desk   desk
	entry  wire.Entry

	startedAt, firstVisitAt int64
}

// view is the budgets of a namespace as a stand-in sees them. It can be
// dropped, and built again from the replica and the guests.
type view struct {
	namespace       string
	specs           map[uint64]*limit.Rule
	rules           map[uint64]*rule // those that were asked for
	once            *rule
	progress        replica.Progress
	builtAt, usedAt int64

	// unlisted are the slots that the node's last ledger knew of, by client. Each client's
	// own list replaces them, and all end at unlistedUntil.
	unlisted      map[string]*slots
	unlistedUntil int64
}

// NewStandIn returns the stand-in of a node.
func NewStandIn(store *replica.Store) *StandIn {
	return &StandIn{store: store, sets: map[string]*RuleSet{}, views: map[string]*view{}, guests: map[string]*guest{}}
}

func (s *StandIn) lock(now int64) {
	s.mu.Lock()
	if now < s.now-second {
		// The node has just learnt that its own clock is ahead of the ledger's.
		s.now = now
		clear(s.views)
	}
	s.now = max(s.now, now)
	s.startedAt = min(cmp.Or(s.startedAt, s.now), s.now)
}

// gathering reports a node that has started during an outage, and that some clients have
// yet to find. It knows too little of what they spent, so they keep to their shares.
func (s *StandIn) gathering() bool {
	return s.store.Progress().Now < s.startedAt && s.now >= s.firstVisitAt && s.now < s.firstVisitAt+wire.Comeback
}

// SetRules takes a committed revision.
func (s *StandIn) SetRules(namespace string, set *RuleSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sets[namespace] = set
	s.dropView(namespace)
}

func (s *StandIn) dropView(namespace string) { delete(s.views, namespace) }

// view returns a namespace's budgets, as up to date as can be afforded.
func (s *StandIn) view(namespace string) *view {
	v, progress := s.views[namespace], s.store.Progress()
	switch {
	case v == nil || v.progress.Restores != progress.Restores:
		v = s.newView(namespace)
		s.build(v, false)
	case v.progress.Version != progress.Version && s.now-v.builtAt >= rebuildInterval && s.mirrored() <= rebuildBytes:
		// The leader still commits, and a key that this view has touched would miss it.
		v.progress = progress
		for id, r := range v.rules {
			if r.spec().Durable && !r.spec().Params.Slots() {
				delete(v.rules, id)
			}
		}
		s.build(v, true)
	}
	v.usedAt = s.now
	return v
}

func (s *StandIn) newView(namespace string) *view {
	v := &view{namespace: namespace, specs: map[uint64]*limit.Rule{}, rules: map[uint64]*rule{}, progress: s.store.Progress(), usedAt: s.now}
	for _, spec := range s.sets[namespace].compile(s.clients(namespace)) {
		v.specs[spec.ID] = spec
	}
	s.views[namespace] = v
	return v
}

// Inherit goes on from the keys of this node's ledger, whose term has ended. A leader
// that was cut off may next stand in for the clients on its side, and must not forget
// what it granted to those on the other.
func (s *StandIn) Inherit(now int64, l *Ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.lock(now)
	defer s.mu.Unlock()
	for _, n := range l.order {
		if s.sets[n.name] != n.set || s.store.Progress().Restores != l.restores {
			continue
		}
		counted := map[string]uint64{}
		for _, client := range n.sessions {
			counted[client.id] = client.counted
		}
		v := s.newView(n.name)
		for _, r := range n.keyed {
			if r.plain() {
				v.rules[r.stored.ID] = &rule{stored: r.stored, budgets: r.budgets, counted: counted}
			}
		}
		s.build(v, false)
		s.inheritSlots(v, n.sessions)
	}
}

func (s *StandIn) inheritSlots(v *view, clients []*session) {
	v.unlisted, v.unlistedUntil = map[string]*slots{}, s.now+listTime
	for _, client := range clients {
		if g := s.guests[client.id]; g != nil && len(g.slots.held) > 0 {
			continue
		}
		v.unlisted[client.id] = new(slots)
		for name, n := range client.slots.held {
			if r := s.rule(v, name.rule.stored.ID); r != nil {
				s.desk.enter(r, &wire.Entry{Key: name.key, Count: n}, s.now, v.unlisted[client.id])
			}
		}
	}
}

func (s *StandIn) releaseUnlisted(v *view, client string) {
	if v != nil && v.unlisted[client] != nil {
		v.unlisted[client].release(&s.desk, s.now)
		delete(v.unlisted, client)
	}
}

// build charges a view with what the guests have spent and the replica lacks.
func (s *StandIn) build(v *view, durableOnly bool) {
	v.builtAt, v.once = s.now, newRule(s.store, v.namespace, onceSpec(), s.now)
	for _, g := range s.order {
		if g.namespace != v.namespace {
			continue
		}
		replayed := progress{stored: max(g.stored, s.store.Counted(g.id))}
		var last settlement
		enter := func(r wire.Record) {
			if r.Durable || !durableOnly {
				s.entry = wire.Entry{}
				r.Fill(&s.entry)
				s.enter(v, g, &s.entry, &replayed, &last)
			}
		}
		for r := range g.log.After(0) {
			enter(r)
		}
		for _, r := range g.granted {
			if !r.Durable || !s.replicated(g, r.repeats) {
				enter(r.Record)
			}
		}
		if !durableOnly {
			s.restoreSlots(v, g)
		}
	}
}

func (s *StandIn) restoreSlots(v *view, g *guest) {
	held := g.slots.held
	g.slots = slots{}
	for name, n := range held {
		s.enter(v, g, &wire.Entry{Rule: name.rule.stored.ID, Key: name.key, Count: n}, &progress{}, nil)
	}
}

func (s *StandIn) enter(v *view, g *guest, e *wire.Entry, p *progress, last *settlement) {
	switch r := s.rule(v, e.GetRule()); {
	case r == nil:
	case e.GetSeq() == 0:
		s.desk.enter(r, e, s.now, &g.slots)
	case cmp.Or(e.GetAsked(), e.GetSeq()) > r.counted[g.id] && p.lacks(e, r.checkpointed(e)) && last.admits(&s.desk, v.once, e, p, s.now):
		s.desk.enter(r, e, s.now, &g.slots)
	}
}

func (s *StandIn) rule(v *view, id uint64) *rule {
	r := v.rules[id]
	if spec := v.specs[id]; r == nil && spec != nil {
		// The rule has been there all along, so a mode that stores idle time has it.
		r = newRule(s.store, v.namespace, spec, s.now-spec.Params.Horizon)
		v.rules[id] = r
	}
	return r
}

// clients is the multiplier of per_node, as the last leader stored it.
func (s *StandIn) clients(namespace string) (n int) {
	for _, c := range s.store.Clients() {
		if c.GetNamespace() == namespace && !c.GetGone() {
			if n += int(c.GetCallers()); !c.GetDoor() {
				n++
			}
		}
	}
	return max(n, 1)
}

func (s *StandIn) mirrored() (bytes int) {
	for _, g := range s.order {
		bytes += g.log.Bytes()
	}
	return bytes
}

// Tick forgets what has expired or has reached the replica.
func (s *StandIn) Tick(now int64) {
	s.lock(now)
	defer s.mu.Unlock()
	holders := 0
	s.order = slices.DeleteFunc(s.order, func(g *guest) bool {
		if g.trim(s.store, s.now); g.log.Bytes() > 0 {
			holders++
		}
		gone := g.visit == nil && g.log.Bytes() == 0
		if gone {
			delete(s.guests, g.id)
		}
		return gone
	})
	if s.mirrored() > mirrorBytes {
		for _, g := range s.order {
			g.log.Shrink(mirrorBytes / holders)
		}
	}
	for namespace, v := range s.views {
		if s.now-v.usedAt > viewLife {
			s.dropView(namespace)
			continue
		}
		if s.now >= v.unlistedUntil {
			for client := range v.unlisted {
				s.releaseUnlisted(v, client)
			}
		}
		for _, r := range v.rules {
			r.sweep(s.now, len(v.rules))
		}
	}
}
