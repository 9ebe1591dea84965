package keys

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/sluice/sluice/internal/limit"
)

// Txn works on several budgets at one instant: Add each, Open, use them, and Close.
// The zero value is ready, and one that is used again allocates nothing. A goroutine
// has at most one open, and calls no other method of its Budgets meanwhile but Rule.
type Txn struct {
	entries []entry
	locked  []*shard
	spare   []*scratch // one for each entry
	now     int64
}

type entry struct {
	place
	budgets *Budgets
	key     string
	name    string
	spread  uint64
	terms   limit.Terms
	pinned  bool
	watched bool

	rule   *limit.Rule
	params *limit.Params
	budget *scratch
	level  uint8   // of its hashed budget, or 0 if it has its own
	twin   bool    // an earlier entry has the same budget, and stores it
	found  bool    // the budget has a state in some layer
	words  []int64 // its value in the top layer, if it is there
}

// Add names a budget, and returns its number.
func (t *Txn) Add(b *Budgets, key string, terms limit.Terms) int {
	i := len(t.entries)
	if i == len(t.spare) {
		t.spare = append(t.spare, new(scratch))
	}
	t.entries = append(t.entries, entry{})
	e := &t.entries[i]
	e.budgets, e.key, e.name, e.terms = b, key, nameOf(key), terms
	e.spread, e.hash = spreadOf(e.name), b.hash(e.name)
	e.index = uint8(e.spread)
	e.shard = b.shards.make(e.index)
	return i
}

// Pin gives an entry a budget of its own even past max_keys, so that an adjustment
// touches no other key. Call it before Open.
func (t *Txn) Pin(i int) { t.entries[i].pinned, t.entries[i].watched = true, true }

// Watch says that an entry's budget was given a cost, which may leave it in a lasting debt.
func (t *Txn) Watch(i int) { t.entries[i].watched = true }

// Open locks and loads the budgets. It returns the instant to use with them, which is
// now unless one of their shards has seen a later one.
func (t *Txn) Open(now int64) int64 {
	for i := range t.entries {
		t.locked = append(t.locked, t.entries[i].shard)
	}
	if len(t.locked) > 1 {
		// Everyone locks shards in the order of their addresses, so nobody waits in a circle.
		slices.SortFunc(t.locked, func(a, b *shard) int {
			return cmp.Compare(uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b)))
		})
		t.locked = slices.Compact(t.locked)
	}
	for _, s := range t.locked {
		s.mu.Lock()
		now = max(now, s.now)
	}
	t.now = now
	for i := range t.entries {
		t.entries[i].shard.now = now
		t.load(i)
	}
	return now
}

func (t *Txn) load(i int) {
	e := &t.entries[i]
	e.rule, e.budget = e.budgets.Rule(), t.spare[i]
	e.params = e.rule.For(e.key, e.terms)
	if t.share(i, func(other *entry) bool { return other.name == e.name }) {
		return
	}
	if e.words, e.found = e.budgets.load(e.place, e.name, e.budget); !e.found {
		t.begin(i)
	}
}

// share gives an entry the budget of an earlier one that is the same, if there is one.
func (t *Txn) share(i int, same func(*entry) bool) bool {
	e := &t.entries[i]
	for j := range i {
		if other := &t.entries[j]; other.shard == e.shard && same(other) {
			e.budget, e.level, e.twin = other.budget, other.level, true
			return true
		}
	}
	return false
}

// begin finds the budget of a key that has no place.
func (t *Txn) begin(i int) {
	e := &t.entries[i]
	b := e.budgets
	level := b.loadHashed(e.place, e.spread, t.now, e.budget)
	full := t.full(i)
	switch {
	case level != 0 && (full || e.params.Slots()):
		// Slots stay in the budget that they were taken from, or they could not be freed.
		e.level = level
	case level != 0:
		return
	case full:
		e.level = levelFor(e.rule.MaxKeys)
	}
	if e.level != 0 {
		hashed := hashedNameOf(e.spread, e.level)
		if t.share(i, func(other *entry) bool { return hashedNameOf(other.spread, other.level) == hashed }) {
			return
		}
		e.hash, e.found = b.hash(string(hashed[:])), level != 0
	}
	if level != 0 {
		return
	}
	// Any key without a place may have spent from format 1's shared budget, and a
	// client of that time asks for it by name.
	if (full || e.key == sharedName) && b.loadReplica(uint8(spreadOf(sharedName)), sharedName, e.budget) {
		return
	}
	e.budget.Renew(e.params, b.born)
}

// full reports that there is no place for an entry's key, after the new keys before it.
func (t *Txn) full(i int) bool {
	e := &t.entries[i]
	if !e.rule.Keyed() || e.pinned {
		return false
	}
	placed := e.budgets.Len()
	for j := range i {
		if other := &t.entries[j]; other.budgets == e.budgets && !other.found && !other.twin && other.level == 0 {
			placed++
		}
	}
	return placed >= e.rule.MaxKeys && !e.rule.Overridden(e.key)
}

// Budget returns an entry's budget and its params, until Close. Two entries with the
// same key, or the same hashed budget, get the same one.
func (t *Txn) Budget(i int) (*limit.Budget, *limit.Params) {
	return &t.entries[i].budget.Budget, t.entries[i].params
}

// Close stores the budgets that changed, unlocks them all and empties the Txn. A
// budget that was only checked creates no state.
func (t *Txn) Close() {
	for i := range t.entries {
		if e := &t.entries[i]; !e.twin && e.budget != nil {
			t.store(e)
		}
	}
	for i := range t.entries {
		// Each new key pays for looking at two, so idle keys go faster than new ones come.
		if e := &t.entries[i]; e.budget != nil && !e.found && e.budget.Changed() && e.budgets.crowded(e.rule) {
			e.budgets.sweepTop(e.place, t.now, 2, t.spare[i])
		}
	}
	for _, s := range t.locked {
		s.mu.Unlock()
	}
	clear(t.entries)
	clear(t.locked)
	t.entries, t.locked = t.entries[:0], t.locked[:0]
}

func (t *Txn) store(e *entry) {
	b, x, name := e.budgets, e.budget, e.name
	if e.level != 0 {
		hashed := hashedNameOf(e.spread, e.level)
		name = string(hashed[:])
		b.overflowed.Add(uint64(x.Decided()))
	}
	// Looking at a budget that warms moves its curve, as it does in the top layer.
	moved := x.Changed() || (e.found && e.params.Warms())
	if e.words == nil && !moved {
		return
	}
	// A refund to a key with no state changes nothing. A reset of one may: it hides
	// what its hashed budget holds.
	if !e.found && !e.pinned && x.Decided() == 0 && x.Idle(e.params, t.now) {
		return
	}
	words := e.words
	if words == nil || len(t.locked) < len(t.entries) {
		// Storing another entry of the same shard may have moved the value.
		if slot := e.shard.top.find(name, e.hash); slot >= 0 {
			words = e.shard.top.value(slot)
		}
	}
	b.store(e.place, name, x, words)
	if !e.found && e.level == 0 {
		b.placed.Add(1)
	}
	if x.Changed() {
		raise(&b.changed)
	}
	if x.Changed() && b.replica != nil && !e.rule.Durable {
		t.storeLasting(e, name)
	}
}

// storeLasting notes for the next checkpoint a budget that is lasting, or was so.
func (t *Txn) storeLasting(e *entry, name string) {
	b, x := e.budgets, e.budget
	_, was := e.shard.lasting[name]
	was = was || (len(e.shard.cutLasting)+b.replica.Len() > 0 && b.heldBelow(e.place, name, x))
	if !was && !e.watched && x.BlockedUntil() == 0 {
		return
	}
	if state := x.EncodeLasting(e.params, t.now); was || state != nil {
		b.noteLasting(e.shard, name, state)
	}
}
