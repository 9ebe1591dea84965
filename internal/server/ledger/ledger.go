// Package ledger is the deciding half of the leader: the fleet's budgets, who
// holds leases and shares of them, and what has to be checkpointed.
//
// A Ledger lives for one term of leadership. It is told the time and clients'
// messages, and hands out its own. It has no goroutine, socket or lock, so the
// simulator runs the same code as a node does. Its owner serialises all calls.
package ledger

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

const (
	millisecond = 1e6
	second      = 1e9

	// TickInterval is how often the owner calls Tick.
	TickInterval = 50 * millisecond

	// silence is how long a client, which sends at least every 375 ms, may say
	// nothing before it is taken to be spending its shares.
	silence = 600 * millisecond
	// crashHold replaces the hold for a client that is known to have died.
	crashHold = 500 * millisecond
	// goneMemory is how long the ledger can resume with a client whose shares it gave away.
	goneMemory = 600 * second

	// MaxClients is the most clients that one leader keeps track of.
	MaxClients = 20_000

	sweepKeys = 2048 // looked at per tick and rule
	loadKeys  = 2048 // of restored ones, decoded per tick and rule
)

// RuleSet is one revision of a namespace's rules. It is not changed once made.
type RuleSet struct {
	revision uint64
	json     []byte
	digest   [sha256.Size]byte
	set      *rules.Set
}

// ParseRuleSet reads a revision in the native JSON format.
func ParseRuleSet(revision uint64, json []byte) (*RuleSet, error) {
	var written rules.Set
	if err := written.UnmarshalJSON(json); err != nil {
		return nil, fmt.Errorf("revision %d: %w", revision, err)
	}
	set, err := written.Resolved()
	if err != nil {
		return nil, fmt.Errorf("revision %d: %w", revision, err)
	}
	return &RuleSet{revision: revision, json: json, digest: sha256.Sum256(json), set: set}, nil
}

// Config describes a ledger.
type Config struct {
	// Epoch differs from that of every other ledger, and is not 0.
	Epoch uint64
	// Hold is how long the shares of a silent client are kept aside.
	Hold int64
}

// Ledger is the leader's state.
type Ledger struct {
	config Config
	// now is the owner's clock plus shift, which keeps it from falling behind
	// the last checkpoint when this node's wall clock does.
	now, shift int64
	tickedAt   int64

	books    map[string]*book
	order    []*book
	sessions map[string]*session // those that are gone too
	gone     []*session          // oldest first

	provedAt int64 // when the last committed checkpoint was begun
	damaged  error // a restored budget could not be read, so nothing more is committed
	frozen   bool  // leadership is being handed over
	checkpoints
}

// New returns the ledger of a new leader, which goes on from the last checkpoint.
// The store must not change meanwhile.
func New(config Config, now int64, store *Store, sets map[string]*RuleSet) (*Ledger, error) {
	store.mu.Lock()
	defer store.mu.Unlock()
	l := &Ledger{config: config, books: map[string]*book{}, sessions: map[string]*session{}}
	l.shift = max(0, store.now-now)
	l.now = now + l.shift
	l.tickedAt, l.builtAt, l.validUntil = l.now, l.now, l.now+validity
	l.restoreClients(store)
	for _, namespace := range sortedKeys(sets) {
		l.SetRules(now, namespace, sets[namespace])
	}
	return l, l.restoreBudgets(store)
}

func (l *Ledger) advance(now int64) { l.now = max(l.now, now+l.shift) }

func (l *Ledger) book(namespace string) *book {
	b := l.books[namespace]
	if b == nil {
		b = &book{ledger: l, namespace: namespace, rules: &RuleSet{set: &rules.Set{}}, clients: 1}
		l.books[namespace] = b
		l.order = append(l.order, b)
	}
	return b
}

// SetRules puts a revision in force and sends it to the namespace's clients.
func (l *Ledger) SetRules(now int64, namespace string, set *RuleSet) {
	l.advance(now)
	b := l.book(namespace)
	b.rules = set
	b.compile()
	for _, s := range b.sessions {
		if s.stream != nil {
			s.stream.rules = set
			s.stream.wake()
		}
	}
}

// Tick does what is due: noticing silence, freeing and moving shares, sweeping.
func (l *Ledger) Tick(now int64) {
	l.advance(now)
	// While the leader was paused, or could not commit, clients had no way to be
	// heard. That time is not held against them.
	if gap := l.now - l.tickedAt; gap > silence/2 || !l.serving() {
		for _, b := range l.order {
			for _, s := range b.sessions {
				s.freeAt += gap
			}
		}
	}
	l.tickedAt = l.now
	l.order = slices.DeleteFunc(l.order, func(b *book) bool {
		b.tick()
		unused := len(b.sessions) == 0 && b.rules.revision == 0
		if unused {
			delete(l.books, b.namespace)
		}
		return unused
	})
	for len(l.gone) > 0 && (l.now-l.gone[0].freeAt > goneMemory || len(l.gone) > MaxClients/2) {
		l.forget(l.gone[0])
	}
}

func (l *Ledger) serving() bool { return !l.frozen && l.now < l.validUntil }

// HandOver stops granting and tells clients so, with their last allowances. The
// next checkpoint then holds every token.
func (l *Ledger) HandOver(now int64) {
	l.advance(now)
	l.frozen, l.urgent = true, true
	for _, b := range l.order {
		for _, p := range b.active {
			p.allot(true)
		}
		for _, s := range b.sessions {
			if s.stream != nil {
				s.stream.handover = true
				s.stream.wake()
			}
		}
	}
}

// Resume takes back a hand-over that did not happen. Clients connect again.
func (l *Ledger) Resume(now int64) {
	l.advance(now)
	l.frozen = false
	for _, b := range l.order {
		for _, s := range b.sessions {
			s.disconnect(ErrNotServing)
		}
	}
}

// AwayNodes lists the addresses of nodes whose clients' shares are kept aside.
func (l *Ledger) AwayNodes() []string {
	var nodes []string
	for _, b := range l.order {
		for _, s := range b.away {
			if s.node != "" && s.freeAt > l.now+crashHold {
				nodes = append(nodes, s.node)
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// NodeDown notes that a node's port refuses connections, so its clients are dead.
func (l *Ledger) NodeDown(now int64, node string) {
	l.advance(now)
	for _, b := range l.order {
		for _, s := range b.away {
			if s.node == node {
				s.freeAt = min(s.freeAt, l.now+crashHold)
			}
		}
	}
}

// Client describes a client to operators.
type Client struct {
	ID, Name, Node string
	Door           bool
	Connected      bool
	Fallback       bool // its shares are kept aside
	Revision       uint64
	Callers        int                // connections behind it that count for per_node
	Shares         map[string]float64 // by the name of each rule in use
	EvenShare      float64            // of every other rule
}

// Clients describes the clients of a namespace, all but their Shares.
func (l *Ledger) Clients(namespace string) []Client {
	b := l.books[namespace]
	if b == nil {
		return nil
	}
	clients := make([]Client, len(b.sessions))
	for i, s := range b.sessions {
		clients[i] = Client{
			ID: s.id, Name: s.name, Node: s.node, Door: s.door, Connected: s.connected(), Fallback: s.away,
			Revision: s.revision, Callers: s.callers, EvenShare: s.even.fraction,
		}
	}
	return clients
}

// Shares returns a client's share of each rule in use, by name.
func (l *Ledger) Shares(clientID string) map[string]float64 {
	s := l.sessions[clientID]
	if s == nil {
		return nil
	}
	shares := make(map[string]float64, len(s.accounts))
	for p, a := range s.accounts {
		shares[p.rule().Name] = a.share
	}
	return shares
}

// Lagging names the clients that do not have a revision in force yet, and reports
// whether one of them is connected and so is about to.
func (l *Ledger) Lagging(namespace string, revision uint64) (names []string, coming bool) {
	if b := l.books[namespace]; b != nil {
		for _, s := range b.sessions {
			if s.revision < revision {
				names, coming = append(names, s.name), coming || s.connected()
			}
		}
	}
	return names, coming
}

// bounded keeps a number that a client sent within what the arithmetic can take.
func bounded(n int64) int64 { return max(0, min(n, limit.MaxCount)) }
