package keys

import (
	"math/bits"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// A budget is stored under a name. Nearly every key is its own name. The others
// begin with a zero byte:
//
//	0, level, four digits   a hashed budget: the low `level` bits of a hash, seven to a digit
//	0, 0, key               a caller's key that would read as one of these three
//	0, "overflow"           the one budget that all keys past max_keys shared in format 1
const (
	escape     = "\x00\x00"
	sharedName = "\x00overflow"

	// A rule has 2^level hashed budgets.
	lowestLevel  = 16
	highestLevel = 28

	shardCount = 256
)

// nameOf returns the name of a caller's key.
func nameOf(key string) string {
	if len(key) > 1 && key[0] == 0 && (key[1] == 0 || levelOf(key) != 0 || key == sharedName) {
		return escape + key
	}
	return key
}

// keyOf undoes nameOf.
func keyOf(name string) string {
	if len(name) > len(escape) && name[:len(escape)] == escape {
		return name[len(escape):]
	}
	return name
}

// levelOf returns the level of a hashed budget's name, and 0 for any other.
func levelOf(name string) uint8 {
	if len(name) != len(hashedName{}) || name[0] != 0 || name[1] < lowestLevel || name[1] > highestLevel {
		return 0
	}
	return name[1]
}

// levelFor is the level that gives at least as many hashed budgets as maxKeys.
func levelFor(maxKeys int) uint8 {
	return uint8(min(max(bits.Len(uint(maxKeys-1)), lowestLevel), highestLevel))
}

type hashedName [6]byte

func hashedNameOf(spread uint64, level uint8) hashedName {
	n := spread & (1<<level - 1)
	return hashedName{0, level, byte(n & 127), byte(n >> 7 & 127), byte(n >> 14 & 127), byte(n >> 21)}
}

// spreadOf is a hash of a name that is the same on every node. Its low byte is the
// name's shard, which a key thus has in common with its hashed budget.
func spreadOf(name string) uint64 {
	if levelOf(name) != 0 {
		return uint64(name[2]) | uint64(name[3])<<7
	}
	return xxhash.Sum64String(name)
}

// shards holds shardCount values, each made on first use. It has two levels, so that
// a rule with one key stays small.
type shards[T any] [16]atomic.Pointer[[shardCount / 16]atomic.Pointer[T]]

// get returns a shard, or nil if it has not been made.
func (s *shards[T]) get(i uint8) *T {
	if group := s[i/16].Load(); group != nil {
		return group[i%16].Load()
	}
	return nil
}

func (s *shards[T]) make(i uint8) *T {
	if shard := s.get(i); shard != nil {
		return shard
	}
	if s[i/16].Load() == nil {
		s[i/16].CompareAndSwap(nil, new([shardCount / 16]atomic.Pointer[T]))
	}
	s[i/16].Load()[i%16].CompareAndSwap(nil, new(T))
	return s.get(i)
}

// all yields the shards that have been made.
func (s *shards[T]) all(yield func(*T) bool) {
	for i := range s {
		group := s[i].Load()
		for j := 0; group != nil && j < len(group); j++ {
			if shard := group[j].Load(); shard != nil && !yield(shard) {
				return
			}
		}
	}
}
