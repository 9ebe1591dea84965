package keys

import "github.com/sluice/sluice/internal/limit"

// Quick is a [Txn] for the usual decision of a local rule: the key has a budget of its
// own, and a [limit.Quick] can judge it.
type Quick struct {
	limit.Quick
	Params *limit.Params
	shard  *shard
}

// Open judges n tokens of a key's budget, which then stays locked until Close. If it
// reports false, nothing is locked, and a Txn has to decide.
//
// A caller that already holds a budget must say so. Open then never waits for a lock,
// and so the order in which budgets are opened does not matter.
func (q *Quick) Open(b *Budgets, key string, now, n int64, holding bool) bool {
	name := nameOf(key)
	s, hash := b.shards.get(uint8(spreadOf(name))), b.hash(name)
	switch {
	case s == nil || b.replica != nil:
		return false
	case !holding:
		s.mu.Lock()
	case !s.mu.TryLock():
		return false
	}
	if slot := s.top.find(name, hash); slot >= 0 {
		q.shard, q.Params, s.now = s, b.Rule().For(key, ""), max(s.now, now)
		if q.Check(q.Params, s.top.value(slot), s.now, n) {
			return true
		}
	}
	s.mu.Unlock()
	return false
}

// Close unlocks the budget. The tokens are charged only if Spend was called.
func (q *Quick) Close() { q.shard.mu.Unlock() }
