package keys

import (
	"iter"
	"maps"
)

// Changed reports that a cut would yield something: [Budgets.Cut] for a Durable rule,
// and [Budgets.CutLasting] for any other.
func (b *Budgets) Changed() bool {
	if b.Rule().Durable {
		return b.changed.Load()
	}
	return b.noted.Load()
}

// Cut begins a checkpoint, in a time that does not depend on the number of keys. What
// it returns yields each name that has changed since the last cut, with its encoded
// state as it is now, or an empty one if it was dropped. Decisions go on meanwhile.
// A name and its state hold until the next is yielded.
//
// The cut is of one instant only if the caller has no Txn open. If the last cut was
// not committed, this one yields that as well; stop reading the last one first.
func (b *Budgets) Cut() iter.Seq2[string, []byte] {
	b.changed.Store(false)
	b.noted.Store(false)
	var cuts []slab
	for s := range b.shards.all {
		s.mu.Lock()
		s.reopen()
		s.lasting, s.cutLasting = nil, nil // the top layer has them all
		if s.top.count > 0 {
			s.cut.clear()
			s.top, s.cut, s.cutting = s.cut, s.top, true
			cuts = append(cuts, s.cut)
		}
		s.mu.Unlock()
	}
	return func(yield func(string, []byte) bool) {
		var x scratch
		for i := range cuts {
			cut := &cuts[i]
			for slot := range cut.slots {
				x.state = x.state[:0]
				if words := cut.value(slot); len(words) > 0 {
					x.Load(words)
					x.state = x.Encode(x.state)
				}
				if !yield(cut.key(slot), x.state) {
					return
				}
			}
		}
	}
}

// reopen moves a cut that was never committed back into the top layer.
func (s *shard) reopen() {
	if !s.cutting {
		return
	}
	for slot := range s.cut.slots {
		name, hash, words := s.cut.key(slot), s.cut.hash(slot), s.cut.value(slot)
		if s.top.find(name, hash) < 0 {
			copy(s.top.put(name, hash, len(words)*8), words)
		}
	}
	s.cutting = false
}

// CutLasting is [Budgets.Cut] for a rule whose spending is not stored. It yields only
// the budgets with a block, a grant or a debt that outlasts the rule's horizon, and the
// end of each. The budgets stay in the top layer.
func (b *Budgets) CutLasting() iter.Seq2[string, []byte] {
	b.noted.Store(false)
	var cuts []map[string][]byte
	for s := range b.shards.all {
		s.mu.Lock()
		s.reopen()
		if s.cutLasting != nil {
			maps.Copy(s.cutLasting, s.lasting)
		} else {
			s.cutLasting = s.lasting
		}
		s.lasting = nil
		if s.cutLasting != nil {
			cuts = append(cuts, s.cutLasting)
		}
		s.mu.Unlock()
	}
	return func(yield func(string, []byte) bool) {
		for _, cut := range cuts {
			for name, state := range cut {
				if !yield(name, state) {
					return
				}
			}
		}
	}
}

// Committed says that all of the last cut is in the replica.
func (b *Budgets) Committed() {
	for s := range b.shards.all {
		s.mu.Lock()
		s.cutting, s.cutLasting = false, nil
		s.mu.Unlock()
	}
}
