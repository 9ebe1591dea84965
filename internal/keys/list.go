package keys

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/limit"
)

// Listed is one key of a listing.
type Listed struct {
	Key    string
	Cursor string // for [Budgets.List] to go on after this key
	Usage  limit.Usage
}

// cursorMark begins a cursor, so that the one of the key "" is not empty.
const cursorMark = "k"

// List yields the keys after a cursor, or all for "", by shard and then by name. A key
// that exists throughout is yielded once, whatever else changes. Idle keys and hashed
// budgets are left out. No lock is held while it yields.
func (b *Budgets) List(now int64, cursor string) iter.Seq[Listed] {
	return func(yield func(Listed) bool) {
		after, first := strings.TrimPrefix(cursor, cursorMark), 0
		if cursor != "" {
			first = int(uint8(spreadOf(after)))
		}
		var x scratch
		for index := first; index < shardCount; index++ {
			for _, name := range b.names(uint8(index)) {
				if cursor != "" && index == first && name <= after {
					continue
				}
				if usage, ok := b.usage(uint8(index), name, now, &x); ok {
					next := cursorMark + name
					if !yield(Listed{Key: keyOf(next[len(cursorMark):]), Cursor: next, Usage: usage}) {
						return
					}
				}
			}
		}
	}
}

// names returns, in order, the names of keys that a shard has in any layer.
func (b *Budgets) names(index uint8) []string {
	var layers []slab
	// Keys move down through the layers, so copying from the top misses none.
	if s := b.shards.get(index); s != nil {
		s.mu.Lock()
		layers = append(layers, s.top.copy())
		if s.cutting {
			layers = append(layers, s.cut.copy())
		}
		s.mu.Unlock()
	}
	if s := b.replica.shard(index); s != nil {
		layers = append(layers, s.lockedCopy())
	}
	var names []string
	for i := range layers {
		for slot := range layers[i].slots {
			if name := layers[i].key(slot); levelOf(name) == 0 && name != sharedName {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// usage is that of a name on the terms of its latest spending, unless it is idle.
func (b *Budgets) usage(index uint8, name string, now int64, x *scratch) (limit.Usage, bool) {
	s := b.shards.make(index)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := b.load(place{s, index, b.hash(name)}, name, x); !found {
		return limit.Usage{}, false
	}
	now = max(now, s.now)
	p := b.Rule().Latest(keyOf(name), &x.Budget)
	if x.Idle(p, now) {
		return limit.Usage{}, false
	}
	return x.Usage(p, now), true
}
