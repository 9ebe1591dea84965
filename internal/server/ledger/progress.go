package ledger

import (
	"cmp"

	"github.com/sluice/sluice/internal/wire"
)

// progress is how far a node has counted one client's log. Entries come in the
// order of the log, from the client or from a stand-in, and any may come twice.
type progress struct {
	counted uint64 // this node has seen the log up to here
	stored  uint64 // the checkpoints that it began from hold the durable rules up to here
}

// lacks reports whether the budgets of a rule have yet to count an entry.
func (p *progress) lacks(e *wire.Entry, durable bool) bool {
	if e.GetSeq() == 0 {
		return true
	}
	return e.GetSeq() > p.counted && (!durable || cmp.Or(e.GetAsked(), e.GetSeq()) > p.stored)
}

// advance notes a message whose entries have been counted.
func (p *progress) advance(m *wire.ClientMessage) {
	if !m.GetBacklog() {
		p.counted = max(p.counted, m.GetSeq())
	}
	for _, e := range m.GetEntries() {
		p.counted = max(p.counted, e.GetSeq())
	}
}

// settlement lets the entries of a settlement count only if its name is unused.
type settlement struct {
	seq    uint64
	counts bool
}

func (s *settlement) admits(d *desk, once *rule, e *wire.Entry, p *progress, now int64) bool {
	if e.GetOnce() == "" {
		return true
	}
	if e.GetSeq() != s.seq {
		// A settlement that an earlier leader counted has used its name up itself. It
		// comes again for the sake of the rules that are not checkpointed.
		s.seq, s.counts = e.GetSeq(), d.first(once, e.GetOnce(), now) || e.GetSeq() <= p.stored
	}
	return s.counts
}
