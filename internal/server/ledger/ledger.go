// Package ledger is the deciding half of a node: the [Ledger] of the leader, which
// has the fleet's budgets and knows who holds leases and shares of them, and the
// [StandIn] that answers for keys while the leader is away.
//
// Both are told the time and clients' messages, and hand out their own. They have
// no goroutine or socket, so the simulator runs the same code as a node does.
package ledger

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	millisecond = wire.Millisecond
	second      = wire.Second

	// TickInterval is how often the owner calls Tick.
	TickInterval = 50 * millisecond

	// MaxClients is the most clients that one node keeps track of.
	MaxClients = 20_000

	// A new leader leaves keys to the stand-in until the last leader's clients have
	// replayed what they spent: for at least the time that a stand-in needs to
	// report, and for no longer than a client needs to find it.
	shortestPending = 150 * millisecond
	longestPending  = 2500 * millisecond
)

// RuleSet is one revision of a namespace's rules. It is not changed once made.
type RuleSet struct {
	revision uint64
	json     []byte
	digest   [sha256.Size]byte
	set      *rules.Set
}

// NewRuleSet makes a revision of its JSON and of the resolved set that this describes.
func NewRuleSet(revision uint64, json []byte, resolved *rules.Set) *RuleSet {
	return &RuleSet{revision: revision, json: json, digest: sha256.Sum256(json), set: resolved}
}

// Message is the revision as a client is sent it.
func (s *RuleSet) Message() *wire.RuleSet { return &wire.RuleSet{Revision: s.revision, Json: s.json} }

// compile returns the cluster rules for a fleet with the given number of clients.
func (s *RuleSet) compile(clients int) (specs []*limit.Rule) {
	for i := range s.set.Rules {
		if r := &s.set.Rules[i]; r.Scope == rules.ScopeCluster {
			specs = append(specs, limit.Compile(r, clients))
		}
	}
	return specs
}

// Config describes a ledger.
type Config struct {
	// Epoch differs from that of every other ledger, and is not 0.
	Epoch uint64
	// Hold is how long the shares of a silent client are kept in reserve.
	Hold int64
	// Shift is what to add to the owner's clock to get the ledger's.
	Shift int64
	// Secret becomes the cluster's, if it has none yet.
	Secret []byte
	// NewFormat, if set, is called before a budget gets terms, a credit or a block,
	// which format 1 lacks. An error says why the cluster cannot store them yet.
	NewFormat func() error
}

// Ledger is the leader's state for one term. It is safe for concurrent use.
type Ledger struct {
	config   Config
	store    *replica.Store
	restores uint64 // of the store, when the ledger began
	promises promises

	// cut is held for reading while a message changes budgets, and for writing while
	// a checkpoint begins. So a checkpoint has all of a message or none of it.
	cut sync.RWMutex

	// mu guards the rest. A plain call for keys is decided without it.
	mu       sync.Mutex
	now      int64
	begunAt  int64
	tickedAt int64

	namespaces map[string]*namespace
	order      []*namespace
	sessions   map[string]*session // those that are gone too
	gone       []*session          // oldest first
	desk       desk                // for work that no stream brings

	standIns    *wire.StandIns
	keysPending bool
	frozen      bool // leadership is being handed over
	checkpoints
}

// New returns the ledger of a new leader, which goes on from the last checkpoint.
func New(config Config, now int64, store *replica.Store, sets map[string]*RuleSet) *Ledger {
	config.Shift = max(config.Shift, store.Progress().Now-now)
	l := &Ledger{config: config, store: store, now: now + config.Shift, namespaces: map[string]*namespace{}, sessions: map[string]*session{}}
	l.restores = store.Progress().Restores
	l.begunAt, l.tickedAt, l.builtAt, l.validUntil = l.now, l.now, l.now, l.now+validity
	l.urgent.Store(store.Secret() == nil && config.Secret != nil)
	l.inheritClients()
	for _, name := range sortedKeys(sets) {
		l.SetRules(now, name, sets[name])
	}
	l.inheritBudgets()
	return l
}

// lock takes mu and moves the clock on. Callers read theirs before they get their turn.
func (l *Ledger) lock(now int64) {
	l.mu.Lock()
	l.now = max(l.now, now+l.config.Shift)
}

// SetRules puts a revision in force and sends it to the namespace's clients.
func (l *Ledger) SetRules(now int64, name string, set *RuleSet) {
	l.lock(now)
	defer l.mu.Unlock()
	n := l.namespace(name)
	n.set = set
	n.compile()
	for _, s := range n.sessions {
		if s.stream != nil {
			s.stream.set, s.stream.setKnown = set, false
			s.stream.wake()
		}
	}
}

// SetStandIns names the voters in the order in which clients are to try them.
func (l *Ledger) SetStandIns(addresses []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(addresses, l.standIns.GetAddresses()) {
		l.standIns = &wire.StandIns{Addresses: addresses}
	}
}

// Tick does what is due: noticing silence, freeing and moving shares, dropping idle keys.
func (l *Ledger) Tick(now int64) {
	l.lock(now)
	// While the leader was paused, or could not commit, clients had no way to be
	// heard. That time is not held against them.
	if gap := l.now - l.tickedAt; gap > wire.Silence/2 || !l.serving() {
		l.eachSession(func(s *session) { s.freeAt += gap })
	}
	l.tickedAt = l.now
	var keyed []*rule
	l.order = slices.DeleteFunc(l.order, func(n *namespace) bool {
		n.tick()
		keyed = append(keyed, n.keyed...)
		unused := len(n.sessions) == 0 && n.set.revision == 0
		if unused {
			delete(l.namespaces, n.name)
		}
		return unused
	})
	for len(l.gone) > 0 && (l.now-l.gone[0].freeAt > goneMemory || len(l.gone) > MaxClients/2) {
		l.forget(l.gone[0])
	}
	l.takeKeys()
	l.sendSettled()
	now = l.now
	l.mu.Unlock()

	keyed = slices.DeleteFunc(keyed, func(r *rule) bool { return r.budgets.Len() == 0 })
	for _, r := range keyed {
		l.cut.RLock()
		r.sweep(now, len(keyed))
		l.cut.RUnlock()
		r.leases.expire(now)
	}
}

// takeKeys calls keys back from the stand-in, once the ledger knows what they spent.
func (l *Ledger) takeKeys() {
	if !l.keysPending || l.now-l.begunAt < shortestPending {
		return
	}
	waiting := false
	l.eachSession(func(s *session) { waiting = waiting || (!s.replayed && !s.dead) })
	if !waiting || l.now-l.begunAt >= longestPending {
		l.keysPending = false
		l.eachSession(func(s *session) { s.stream.wake() })
	}
}

func (l *Ledger) eachSession(f func(*session)) {
	for _, n := range l.order {
		for _, s := range n.sessions {
			f(s)
		}
	}
}

func (l *Ledger) newFormat() error {
	if l.config.NewFormat == nil {
		return nil
	}
	return l.config.NewFormat()
}

func (l *Ledger) serving() bool { return !l.frozen && l.now < l.validUntil }

// HandOver stops granting and tells clients so, with the tokens of their shares.
// The next checkpoint then holds every token.
func (l *Ledger) HandOver(now int64) {
	l.cut.Lock() // messages that are being decided end first
	defer l.cut.Unlock()
	l.lock(now)
	defer l.mu.Unlock()
	l.frozen = true
	l.urgent.Store(true)
	for _, n := range l.order {
		for _, d := range n.active {
			d.look()
			d.allot(true)
		}
	}
	l.eachSession(func(s *session) { s.stream.wake() })
}

// Resume takes back a hand-over that did not happen. Clients connect again.
func (l *Ledger) Resume(now int64) {
	l.lock(now)
	defer l.mu.Unlock()
	l.frozen = false
	l.eachSession(func(s *session) { s.disconnect(ErrNotServing) })
}

// bounded keeps a number that a client sent within what the arithmetic can take.
func bounded(n int64) int64 { return max(0, min(n, limit.MaxCount)) }

// fractionOf keeps a number that a client sent between 0 and 1, NaN included.
func fractionOf(x float64) float64 {
	if x > 0 {
		return min(x, 1)
	}
	return 0
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
