package ticket

import (
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/tokens"
)

// MaxOpen is how many tickets with slots a node holds, and also how many
// without. They are counted apart, so that callers who never end tickets that
// hold nothing cannot shut out those who need a slot.
const MaxOpen = 100_000

type id [idSize]byte

// Table has the issuer's part of the tickets of one node. It is safe for
// concurrent use. Close stops its timers.
type Table struct {
	limit int

	mu        sync.Mutex
	open      map[id]*entry
	withSlots int // how many of them hold slots
	// unsettled has the tickets that are not open and still owe a local rule its
	// true cost. It forgets the oldest, which loses a late cost and never counts one twice.
	unsettled recent
	counts    map[string]Counts
	closed    bool
}

// Counts describes the tickets of one namespace.
type Counts struct {
	Open   int
	Lapsed uint64
}

// Admission is what an open ticket holds.
type Admission struct {
	Decisions []flow.Decision
	Slots     bool // one of them took a slot
}

// End frees the slots and tells breakers the outcome. The tokens stay spent.
func (a Admission) End(outcome error) {
	for i := range a.Decisions {
		a.Decisions[i].Done(outcome)
	}
}

type entry struct {
	Admission
	namespace string
	local     bool // as Ticket.HasLocal
	ttl       time.Duration
	until     time.Time
	timer     *time.Timer
}

// NewTable returns a table that holds limit tickets with slots, and as many without.
func NewTable(limit int) *Table {
	return &Table{limit: limit, open: map[id]*entry{}, unsettled: recent{limit: limit}, counts: map[string]Counts{}}
}

// Hold keeps an admission until End, or until the caller has had its wait and
// then ttl. It reports false, and does nothing, if the table is full or closed.
func (t *Table) Hold(ticket *Ticket, a Admission, wait, ttl time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	alike := t.withSlots
	if !a.Slots {
		alike = len(t.open) - t.withSlots
	}
	if alike >= t.limit || t.closed {
		return false
	}
	key := id(ticket.Id)
	e := &entry{Admission: a, namespace: ticket.Namespace, local: ticket.HasLocal(), ttl: ttl, until: time.Now().Add(wait + ttl)}
	e.timer = time.AfterFunc(wait+ttl, func() { t.lapse(key) })
	t.open[key] = e
	t.countLocked(e, +1)
	return true
}

// Note remembers a ticket that is not held, so that its local rules can be settled.
func (t *Table) Note(ticket *Ticket) {
	if ticket.HasLocal() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unsettled.add(id(ticket.Id))
	}
}

// Renew holds an open ticket for ttl from now or, if that is zero, for the ttl
// that it last had. It returns the ttl, or false if the ticket is not open.
func (t *Table) Renew(ticket *Ticket, ttl time.Duration) (time.Duration, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.open[id(ticket.Id)]
	if e == nil {
		return 0, false
	}
	if ttl > 0 {
		e.ttl = ttl
	}
	e.until = time.Now().Add(e.ttl)
	e.timer.Reset(e.ttl)
	return e.ttl, true
}

// End ends the admission of a ticket and returns it, or nil if the ticket is not open. It
// reports whether this is the one call that may settle the ticket's local rules.
func (t *Table) End(ticket *Ticket, outcome error) (ended *Admission, first bool) {
	key := id(ticket.Id)
	t.mu.Lock()
	e := t.open[key]
	if e == nil {
		defer t.mu.Unlock()
		return nil, t.unsettled.take(key)
	}
	t.removeLocked(key, e)
	t.mu.Unlock()
	e.End(outcome)
	return &e.Admission, true
}

func (t *Table) lapse(key id) {
	t.mu.Lock()
	e := t.open[key]
	// The ticket may have ended, or been renewed, while this call waited for the lock.
	if e == nil || time.Now().Before(e.until) {
		t.mu.Unlock()
		return
	}
	t.removeLocked(key, e)
	if e.local {
		t.unsettled.add(key)
	}
	counts := t.counts[e.namespace]
	counts.Lapsed++
	t.counts[e.namespace] = counts
	t.mu.Unlock()
	e.End(tokens.ErrNoOutcome)
}

func (t *Table) removeLocked(key id, e *entry) {
	e.timer.Stop()
	delete(t.open, key)
	t.countLocked(e, -1)
}

func (t *Table) countLocked(e *entry, change int) {
	if e.Slots {
		t.withSlots += change
	}
	counts := t.counts[e.namespace]
	counts.Open += change
	t.counts[e.namespace] = counts
}

// Counts describes the tickets of each namespace that has held any.
func (t *Table) Counts() map[string]Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

// Close ends every open ticket with no outcome, and holds no more.
func (t *Table) Close() {
	t.mu.Lock()
	t.closed = true
	open := maps.Clone(t.open)
	for key, e := range open {
		t.removeLocked(key, e)
	}
	t.mu.Unlock()
	for _, e := range open {
		e.End(tokens.ErrNoOutcome)
	}
}

// recent is a set that keeps at least the last limit ids, and at most twice as many.
type recent struct {
	limit        int
	newer, older map[id]bool
}

func (r *recent) add(key id) {
	if r.newer == nil || len(r.newer) >= r.limit {
		r.older, r.newer = r.newer, map[id]bool{}
	}
	r.newer[key] = true
}

func (r *recent) take(key id) bool {
	found := r.newer[key] || r.older[key]
	delete(r.newer, key)
	delete(r.older, key)
	return found
}
