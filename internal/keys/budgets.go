package keys

import (
	"fmt"
	"hash/maphash"
	"math/bits"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/limit"
)

// Budgets are the budgets of one rule, by key. "" is an ordinary key.
//
// A budget's state is in the first of three layers that has its name: the top, which
// holds what has changed since the last [Budgets.Cut]; that cut, until it is
// committed; and the replica, which Budgets only read. A rule that is never cut lives
// in the top layer alone.
//
// Once the rule's max_keys have a place, each further key uses a hashed budget, which
// keeps no text and may be shared with another such key. A key that wins a place later
// starts from the state of its hashed budget, so it never gets more than its limit.
type Budgets struct {
	rule    atomic.Pointer[limit.Rule]
	replica *Table // nil for a local rule
	born    int64
	seed    maphash.Seed
	shards  shards[shard]

	placed     atomic.Int64 // keys with a budget of their own, in any layer
	overflowed atomic.Uint64
	changed    atomic.Bool
	noted      atomic.Bool // a lasting state has begun, changed or ended since the last cut
	damage     atomic.Pointer[error]

	sweeping sync.Mutex
	sweeper  *scratch
	swept    uint8 // the shard at which Sweep goes on
}

// shard is the two upper layers of one shard. They hold budgets in their working
// form, and an empty value for one that was dropped and is still in a layer below.
type shard struct {
	mu  sync.Mutex
	now int64 // the latest instant that a budget here was given
	top slab

	cut     slab // nothing writes it between Cut and Committed; after that it is memory for the next top
	cutting bool

	// The lasting states that have changed, or nil for one that is over: since the
	// last CutLasting, and in that cut until it is committed.
	lasting, cutLasting map[string][]byte

	topCursor, replicaCursor int // the slots at which sweeping goes on
}

// scratch is the memory for looking at one budget.
type scratch struct {
	limit.Budget
	state []byte
}

// NewBudgets returns the budgets of a rule that has existed since born, over what a
// replica holds. The replica is nil for a local rule.
func NewBudgets(r *limit.Rule, born int64, replica *Table) *Budgets {
	b := &Budgets{replica: replica, born: born, seed: maphash.MakeSeed()}
	b.rule.Store(r)
	if replica != nil {
		for s := range replica.shards.all {
			s.mu.Lock()
			b.placed.Add(int64(s.count - s.hashed))
			s.mu.Unlock()
		}
	}
	return b
}

// Rule is the rule in force.
func (b *Budgets) Rule() *limit.Rule { return b.rule.Load() }

// SetRule puts an edit in force. Each budget is fitted to it when it is next used.
func (b *Budgets) SetRule(r *limit.Rule) { b.rule.Store(r) }

// Len is the number of keys that have a budget of their own.
func (b *Budgets) Len() int { return int(max(0, b.placed.Load())) }

// Overflowed is the number of tokens that hashed budgets have spent or refused.
func (b *Budgets) Overflowed() uint64 { return b.overflowed.Load() }

// Err reports a state in the replica that could not be decoded, and so was taken as unused.
func (b *Budgets) Err() error {
	if err := b.damage.Load(); err != nil {
		return *err
	}
	return nil
}

func (b *Budgets) hash(name string) uint32 { return uint32(maphash.String(b.seed, name)) }

// place says where a budget is kept.
type place struct {
	shard *shard
	index uint8 // of the shard
	hash  uint32
}

// load reads the budget of a name into x, and reports whether it has one. If it is
// in the top layer, words is its value there, which x borrows.
func (b *Budgets) load(at place, name string, x *scratch) (words []int64, found bool) {
	s := at.shard
	if slot := s.top.find(name, at.hash); slot >= 0 {
		if words = s.top.value(slot); len(words) == 0 {
			return nil, false
		}
		x.Borrow(words)
		return words, true
	}
	if b.replica == nil && !s.cutting {
		return nil, false
	}
	if slot := s.findCut(name, at.hash); slot >= 0 {
		if words = s.cut.value(slot); len(words) > 0 {
			x.Load(words)
		}
		return nil, len(words) > 0
	}
	return nil, b.loadReplica(at.index, name, x)
}

func (s *shard) findCut(name string, hash uint32) int {
	if !s.cutting {
		return -1
	}
	return s.cut.find(name, hash)
}

func (b *Budgets) loadReplica(shard uint8, name string, x *scratch) (found bool) {
	if x.state, found = b.replica.get(shard, name, x.state[:0]); found {
		b.decode(name, x.state, x)
	}
	return found
}

func (b *Budgets) decode(name string, state []byte, x *scratch) {
	if err := x.Decode(state); err != nil && b.damage.Load() == nil {
		b.damage.Store(new(fmt.Errorf("key %q of rule %q: %w", strings.Clone(name), b.Rule().Name, err)))
	}
}

// loadHashed reads into x the hashed budget that holds spending for a key, and returns
// its level, or 0 if there is none. An edit of max_keys changes the level of new
// hashed budgets, so it looks at each level that the shard has, the highest first.
func (b *Budgets) loadHashed(at place, spread uint64, now int64, x *scratch) (level uint8) {
	s := at.shard
	levels := s.top.levels | b.replica.levels(at.index)
	if s.cutting {
		levels |= s.cut.levels
	}
	for ; levels != 0; levels &^= 1 << level {
		level = uint8(bits.Len32(levels) - 1)
		hashed := hashedNameOf(spread, level)
		name := string(hashed[:])
		at.hash = b.hash(name)
		words, found := b.load(at, name, x)
		if !found || x.Idle(b.Rule().Latest(name, &x.Budget), now) {
			continue
		}
		if words != nil {
			x.Load(words) // the caller may store it under another name
		}
		return level
	}
	return 0
}

// store writes a budget to the top layer. Words, if given, is its present value there.
func (b *Budgets) store(at place, name string, x *scratch, words []int64) {
	if need := x.Store(words); need > 0 {
		x.Store(at.shard.top.put(name, at.hash, need*8))
	}
}

// raise sets a flag without writing to memory that all shards share, if it is set.
func raise(flag *atomic.Bool) {
	if !flag.Load() {
		flag.Store(true)
	}
}

// Stored reports that the replica has a state for a key.
func (b *Budgets) Stored(key string) (found bool) {
	if b.replica != nil && b.replica.Len() > 0 {
		_, found = b.replica.Get(nameOf(key), nil)
	}
	return found
}

// noteLasting makes a state, or if it is empty its end, part of the next CutLasting.
func (b *Budgets) noteLasting(s *shard, name string, state []byte) {
	if s.lasting == nil {
		s.lasting = map[string][]byte{}
	}
	s.lasting[strings.Clone(name)] = state
	raise(&b.noted)
}
