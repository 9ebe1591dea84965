package flow

import (
	"cmp"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
)

const (
	topKeysKept  = 64
	topKeysShown = 10
	topKeysHalve = 10e9
)

// topKeys finds a rule's busiest keys, and its most refused, in fixed memory.
type topKeys struct {
	mu               sync.Mutex
	offered, refused ranking
	agedAt           int64
}

// ranking follows the space-saving method: a new key takes over the lightest slot
// with its weight, so any key with more than a 64th of the weight stays.
type ranking []topKey

type topKey struct {
	hash   uint64
	weight uint64 // own, plus what the slot had when this key took it
	own    uint64 // both fade with time

	key              []byte
	offered, refused uint64
}

// add counts tokens of a key. It does nothing on a nil topKeys.
func (t *topKeys) add(key string, offered, refused uint64, now int64) {
	if t == nil {
		return
	}
	hash := xxhash.Sum64String(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ageLocked(now)
	t.offered.add(key, hash, offered, offered, refused)
	t.refused.add(key, hash, refused, offered, refused)
}

// add gives a key no slot for a weight of 0.
func (r *ranking) add(key string, hash, weight, offered, refused uint64) {
	slot := r.find(key, hash)
	if slot == nil {
		if weight == 0 {
			return
		}
		slot = r.lightest()
		*slot = topKey{hash: hash, weight: slot.weight, key: append(slot.key[:0], key...)}
	}
	slot.weight += weight
	slot.own += weight
	slot.refused += refused
	slot.offered = max(slot.offered+offered, slot.refused)
}

func (r *ranking) find(key string, hash uint64) *topKey {
	for i := range *r {
		if slot := &(*r)[i]; slot.hash == hash && string(slot.key) == key {
			return slot
		}
	}
	return nil
}

func (r *ranking) lightest() *topKey {
	if len(*r) < topKeysKept {
		*r = append(*r, topKey{})
		return &(*r)[len(*r)-1]
	}
	lightest := &(*r)[0]
	for i := range *r {
		if slot := &(*r)[i]; slot.weight < lightest.weight {
			lightest = slot
		}
	}
	return lightest
}

func (t *topKeys) ageLocked(now int64) {
	if now-t.agedAt < topKeysHalve {
		return
	}
	halvings := (now - t.agedAt) / topKeysHalve
	t.agedAt = now
	for _, r := range [...]ranking{t.offered, t.refused} {
		for i := range r {
			r[i].weight >>= halvings
			r[i].own >>= halvings
		}
	}
}

func (t *topKeys) list(now int64) (busiest, mostRefused []KeyStats) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ageLocked(now)
	return t.offered.list(), t.refused.list()
}

func (r *ranking) list() (keys []KeyStats) {
	slices.SortFunc(*r, func(a, b topKey) int {
		return cmp.Or(cmp.Compare(b.own, a.own), slices.Compare(a.key, b.key))
	})
	for _, s := range (*r)[:min(len(*r), topKeysShown)] {
		if s.own > 0 {
			keys = append(keys, KeyStats{Key: cmp.Or(string(s.key), "(none)"), Offered: s.offered, Refused: s.refused})
		}
	}
	return keys
}
