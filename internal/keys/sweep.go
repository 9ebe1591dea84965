package keys

import "github.com/sluice/sluice/internal/limit"

// Sweep looks at about n keys, going on from where it last stopped, and drops the idle
// ones. One that the replica holds goes by an empty state in the next cut. If another
// Sweep is running it does nothing.
func (b *Budgets) Sweep(now int64, n int) {
	if !b.sweeping.TryLock() {
		return
	}
	defer b.sweeping.Unlock()
	if b.sweeper == nil {
		b.sweeper = new(scratch)
	}
	for range shardCount {
		if b.shards.get(b.swept) != nil || b.replica.shard(b.swept) != nil {
			if n = b.sweepShard(b.swept, now, n); n <= 0 {
				return
			}
		}
		b.swept++
	}
}

// This many keys may stay while they are idle, until a Sweep finds them. For a local rule,
// dropping the key of a caller who is soon back costs several times what a decision does.
// A node gains more from a table that stays in the CPU's cache between two messages.
const idleLocalKeys, idleNodeKeys = 1 << 15, 1 << 10

// crowded reports that a new key should make room by dropping idle ones from the top
// layer. That of a rule which is being cut empties by itself.
func (b *Budgets) crowded(r *limit.Rule) bool {
	if b.replica == nil {
		return r.Keyed() && b.Len() > min(idleLocalKeys, r.MaxKeys/4)
	}
	return r.Keyed() && !r.Durable && b.Len() > min(idleNodeKeys, r.MaxKeys/4)
}

// sweepStep is the most keys that are looked at while a shard stays locked.
const sweepStep = 256

// sweepShard returns how many of the n keys are left to look at when the shard is done.
func (b *Budgets) sweepShard(index uint8, now int64, n int) (left int) {
	s := b.shards.make(index)
	at := place{shard: s, index: index}
	for n > 0 {
		step := min(n, sweepStep)
		s.mu.Lock()
		// An idle budget may be needed by a caller who brings an earlier instant.
		s.now = max(s.now, now)
		var looked int
		if s.replicaCursor == 0 {
			looked = b.sweepTop(at, s.now, step, b.sweeper)
		}
		if looked < step {
			looked += b.sweepReplica(at, s.now, step-looked, b.sweeper)
		}
		s.mu.Unlock()
		if n -= looked; looked < step {
			break
		}
	}
	return n
}

// sweepTop looks at up to n keys of the top layer. If it reaches the end it returns
// fewer, and starts again the next time.
func (b *Budgets) sweepTop(at place, now int64, n int, x *scratch) (looked int) {
	s := at.shard
	for looked < n {
		slot := s.topCursor
		if slot >= len(s.top.index) {
			s.topCursor = 0
			b.shrink(s)
			break
		}
		if s.top.index[slot] == 0 {
			s.topCursor++
			continue
		}
		looked++
		name, words := s.top.key(slot), s.top.value(slot)
		at.hash = s.top.hash(slot)
		if len(words) > 0 {
			x.Borrow(words)
			if !b.idle(at, name, now, x) {
				s.topCursor++
				continue
			}
			b.unplace(name)
		}
		if b.heldBelow(at, name, x) {
			b.hide(at, name)
			s.topCursor++
		} else {
			delete(s.lasting, name)
			s.top.remove(slot)
		}
	}
	return looked
}

// shrink gives back the memory that a shard no longer uses. The top layer of a rule
// that is being cut fills again after each cut, so it keeps its own while it has keys.
func (b *Budgets) shrink(s *shard) {
	switch {
	case s.cutting:
	case s.top.count == 0 && s.cut.count == 0:
		s.top, s.cut = slab{}, slab{}
	case s.cut.count > 0:
		s.cut.clear()
	case b.replica == nil || !b.Rule().Durable:
		s.top.shrink()
	}
}

// sweepReplica is sweepTop for the keys that only the replica has.
func (b *Budgets) sweepReplica(at place, now int64, n int, x *scratch) (looked int) {
	s, replica := at.shard, b.replica.shard(at.index)
	if replica == nil {
		return 0
	}
	for ; looked < n; looked++ {
		name, ok := replica.keyFrom(&s.replicaCursor)
		if !ok {
			break
		}
		at.hash = b.hash(name)
		if s.top.find(name, at.hash) >= 0 || s.findCut(name, at.hash) >= 0 {
			continue
		}
		if b.loadReplica(at.index, name, x) && b.Err() == nil && b.idle(at, name, now, x) {
			b.unplace(name)
			b.hide(at, name)
		}
	}
	return looked
}

// keyFrom returns the first key at or after a slot, and moves the cursor past it. At
// the end it moves the cursor to the start.
func (s *tableShard) keyFrom(cursor *int) (key string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot := *cursor; slot < len(s.index); slot++ {
		if s.index[slot] != 0 {
			*cursor = slot + 1
			return s.key(slot), true
		}
	}
	*cursor = 0
	return "", false
}

// idle reports that the budget in x can be dropped. A key without a place would start
// from its hashed budget, so that has to be idle too. It overwrites x.
func (b *Budgets) idle(at place, name string, now int64, x *scratch) bool {
	if !x.Idle(b.Rule().Latest(keyOf(name), &x.Budget), now) {
		return false
	}
	return levelOf(name) != 0 || b.loadHashed(at, spreadOf(name), now, x) == 0
}

func (b *Budgets) unplace(name string) {
	if levelOf(name) == 0 {
		b.placed.Add(-1)
	}
}

// heldBelow reports that the replica has a name, or may come to have it.
func (b *Budgets) heldBelow(at place, name string, x *scratch) (held bool) {
	if _, held = at.shard.cutLasting[name]; held || at.shard.findCut(name, at.hash) >= 0 {
		return true
	}
	x.state, held = b.replica.get(at.index, name, x.state[:0])
	return held
}

// hide drops a budget that a lower layer has.
func (b *Budgets) hide(at place, name string) {
	at.shard.top.put(name, at.hash, 0)
	raise(&b.changed)
	if !b.Rule().Durable {
		b.noteLasting(at.shard, name, nil)
	}
}
