package ledger

import (
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// accountsPerTick is about the most shares that one tick works out.
const accountsPerTick = 10_000

// namespace is the ledger of one namespace.
type namespace struct {
	ledger *Ledger
	name   string
	set    *RuleSet
	rules  map[uint64]*rule // replaced whole, so that it can be read without the lock
	once   *rule
	all    []*rule     // with once, in a fixed order
	keyed  []*rule     // those of all that have `per`
	active []*division // of the rules without `per` that are in use

	sessions []*session
	away     []*session // those that may be spending their shares
	// inherited counts the away sessions that only an earlier leader has heard
	// from, so that what they hold is unknown.
	inherited int
	freedIn   uint64 // the checkpoint that will say whose hold ended last
	clients   int    // the multiplier of per_node

	ticks     int
	evenStale bool
	evenAt    int64
}

func (l *Ledger) namespace(name string) *namespace {
	n := l.namespaces[name]
	if n == nil {
		n = &namespace{ledger: l, name: name, set: &RuleSet{set: &rules.Set{}}, clients: 1}
		n.once = newRule(l.store, name, onceSpec(), l.now)
		l.namespaces[name] = n
		l.order = append(l.order, n)
	}
	return n
}

// compile makes the rules match the set and the number of clients.
func (n *namespace) compile() {
	before := n.all
	specs := n.set.compile(n.clients)
	next := make(map[uint64]*rule, len(specs))
	n.all, n.keyed = []*rule{n.once}, []*rule{n.once}
	for _, spec := range specs {
		r := n.rules[spec.ID]
		if r != nil {
			r.retune(spec)
		} else if r = newRule(n.ledger.store, n.name, spec, n.ledger.now); !spec.Keyed() {
			r.division = &division{namespace: n, rule: r}
		}
		next[spec.ID], n.all = r, append(n.all, r)
		if spec.Keyed() {
			n.keyed = append(n.keyed, r)
		}
	}
	n.rules = next
	for _, r := range before {
		if r != n.once && next[r.stored.ID] == nil {
			n.close(r)
			n.ledger.drop(r.stored)
		}
	}
}

// close ends a rule that was removed.
func (n *namespace) close(r *rule) {
	if d := r.division; d != nil && d.active {
		d.deactivate()
		n.active = slices.DeleteFunc(n.active, func(other *division) bool { return other == d })
	}
	for _, s := range n.sessions {
		s.slots.forget(r)
	}
}

func (n *namespace) tick() {
	l := n.ledger
	for _, s := range n.sessions {
		if !s.away && l.now-s.heardAt > wire.Silence {
			// What arrives next may have waited in the network since before the client
			// gave this stream up. It is back only once it answers something newer.
			s.proofVersion, s.stream.lowered = s.sharesVersion+1, true
			s.stream.wake()
			s.setAway(true)
		}
	}
	for _, s := range slices.Clone(n.away) {
		// A leader that has been deposed unawares must not give shares away: its
		// clients would claim them from the next. A commit proves that it has not.
		if l.provedAt >= s.freeAt {
			n.freedIn = l.built + 1
			l.urgent.Store(true)
			l.free(s, s.counted > 0 || s.stored > 0)
		} else if l.now >= s.freeAt {
			l.urgent.Store(true)
		}
	}
	if n.evenStale && l.now-n.evenAt >= int64(len(n.sessions))*millisecond/4 {
		n.divideEvenly()
	}
	// Rules take turns at moving their shares, so that no tick keeps asks waiting.
	turns := 1 + len(n.active)*len(n.sessions)/accountsPerTick
	n.ticks++
	turn := n.ticks
	n.active = slices.DeleteFunc(n.active, func(d *division) bool {
		turn++
		return !d.tick(turn%turns == 0)
	})
}

// freeing reports that the end of a hold is not committed yet. Shares must not
// rise until it is: the next leader would let that client claim its old ones too.
func (n *namespace) freeing() bool { return n.freedIn > n.ledger.committed }

// sharesStand reports that no share may move, since a part of the whole is
// unknown or could still be claimed.
func (n *namespace) sharesStand() bool { return n.inherited > 0 || n.freeing() }

// changed is called when a client has come, gone, fallen back or returned.
func (n *namespace) changed() {
	n.evenStale = true
	for _, d := range n.active {
		d.unsettled, d.reserve = true, reserve{}
	}
	if len(n.sessions) <= wire.SmallFleet {
		n.divideEvenly()
	}
}

// even is a client's share of the rules that are not in use.
type even struct {
	fraction, offset  float64
	clients, sessions int
}

// divideEvenly sets each client's even share, and the count for per_node.
func (n *namespace) divideEvenly() {
	n.evenStale, n.evenAt = n.freeing(), n.ledger.now
	plain, callers := 0, 0
	for _, s := range n.sessions {
		callers += s.callers
		if !s.door {
			plain++
		}
	}
	if clients := max(1, plain+callers); clients != n.clients {
		n.clients = clients
		for _, r := range n.all {
			if r.spec().PerNode {
				r.retune(limit.Compile(r.spec().Rule, clients))
			}
		}
	}

	// Doors have an even share only where there is no other client.
	takesPart := func(s *session) bool { return !s.away && (!s.door || plain == 0) }
	free, takers := 1.0, 0
	for _, s := range n.sessions {
		if s.away {
			free -= s.even.fraction
		} else if takesPart(s) {
			takers++
		}
	}
	free = max(free, 0)
	offset := 1 - free
	for _, s := range n.sessions {
		next := s.even
		next.clients, next.sessions = n.clients, len(n.sessions)
		if !s.away && !n.sharesStand() {
			next.fraction, next.offset = 0, offset
			if takesPart(s) {
				next.fraction = free / float64(takers)
			}
			offset += next.fraction
		}
		changed := next != s.even
		s.even = next
		if changed && s.stream != nil {
			s.stream.even = true
			if len(n.sessions) <= wire.SmallFleet {
				s.stream.wake()
			}
		}
	}
}
