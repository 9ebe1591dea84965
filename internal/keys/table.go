// Package keys holds the budgets of rules by key, for local rules, the leader and
// the replicas alike. Keys are divided among shards with a lock each, and work over
// all keys takes one shard at a time, so it never stops decisions.
//
// Everything but a [Txn] is safe for concurrent use.
package keys

import (
	"hash/maphash"
	"iter"
	"sync"
	"sync/atomic"
)

// Table maps keys to bytes. A node keeps its replica of each rule's budgets in one.
type Table struct {
	shards shards[tableShard]
	seed   maphash.Seed // of the hash within a shard, so that nobody can choose colliding keys
	count  atomic.Int64
}

type tableShard struct {
	mu sync.Mutex
	slab
}

// NewTable returns an empty table.
func NewTable() *Table { return &Table{seed: maphash.MakeSeed()} }

func (t *Table) hash(key string) uint32 { return uint32(maphash.String(t.seed, key)) }

// Len is the number of keys.
func (t *Table) Len() int { return int(t.count.Load()) }

// Put stores a copy of a key and its value. An empty value deletes the key.
func (t *Table) Put(key string, value []byte) {
	s, hash := t.shards.make(uint8(spreadOf(key))), t.hash(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.count
	if len(value) > 0 {
		copy(bytesIn(s.put(key, hash, len(value)), len(value)), value)
	} else if slot := s.find(key, hash); slot >= 0 {
		s.remove(slot)
		s.shrink()
	}
	if s.count != before {
		t.count.Add(int64(s.count - before))
	}
}

// Get appends a key's value to dst, and reports whether it has one.
func (t *Table) Get(key string, dst []byte) ([]byte, bool) {
	return t.get(uint8(spreadOf(key)), key, dst)
}

// shard returns a shard, or nil if it has never had a key or there is no table.
func (t *Table) shard(i uint8) *tableShard {
	if t == nil {
		return nil
	}
	return t.shards.get(i)
}

func (t *Table) get(shard uint8, key string, dst []byte) ([]byte, bool) {
	s := t.shard(shard)
	if s == nil {
		return dst, false
	}
	hash := t.hash(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.find(key, hash)
	if slot < 0 {
		return dst, false
	}
	return append(dst, s.bytes(slot)...), true
}

// levels has a bit for each level at which a shard may hold hashed budgets.
func (t *Table) levels(shard uint8) uint32 {
	s := t.shard(shard)
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.levels
}

// All yields every key and its value, from a copy of one shard at a time, with no
// lock held. A value holds until the next is yielded. A key that is kept holds the
// whole copy in memory, unless it is cloned.
func (t *Table) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for s := range t.shards.all {
			copied := s.lockedCopy()
			for slot := range copied.slots {
				if !yield(copied.key(slot), copied.bytes(slot)) {
					return
				}
			}
		}
	}
}

func (s *tableShard) lockedCopy() slab {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.copy()
}
