package wallet

import (
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// entriesPerMessage splits a long report, such as a new leader gets.
const entriesPerMessage = 8192

// record is a change to a budget that a ledger has to count exactly once.
type record struct {
	line   *line
	count  int64 // negative when given back
	stamp  int64 // on the ledger's clock
	warmth float64
	seq    uint64 // of the message that carried it, or that asked for it
}

// journal holds what a ledger has not yet counted, or might forget.
//
// A ledger says which message it has counted up to. For the one that the client
// spoke to before, that is the last it received. A new one knows only its
// checkpoint: it is told the records of durable rules after that, and the whole
// recent history of the others.
type journal struct {
	dirty   []*line  // lines with unreported spending
	outbox  []record // not yet sent
	unacked []record // sent, of rules that are not durable
	kept    []record // of durable rules, until they are committed
	offered []*wire.Entry
	pruneAt int // the length at which dirty is next looked through
}

func (j *journal) markDirty(l *line, now int64) {
	if l.dirty {
		return
	}
	if len(j.dirty) >= j.pruneAt {
		// In an outage nothing is sent, and spending that has expired never will be.
		j.dirty = slices.DeleteFunc(j.dirty, func(old *line) bool {
			old.unreported.Forget(old.params(), now)
			old.dirty = old.unreported.Sum() > 0
			return !old.dirty
		})
		j.pruneAt = 2*len(j.dirty) + 64
	}
	l.dirty = true
	j.dirty = append(j.dirty, l)
}

// add queues a record. Slots are listed anew on each stream, so between streams
// their changes need no record.
func (j *journal) add(r record, connected bool) {
	if r.count != 0 && (connected || !r.line.params().Slots()) {
		j.outbox = append(j.outbox, r)
	}
}

func (j *journal) keep(r record) { j.kept = append(j.kept, r) }

func (j *journal) demand(a *account) {
	if len(j.offered) < entriesPerMessage {
		j.offered = append(j.offered, &wire.Entry{Rule: a.rule.ID, Offered: a.offered})
	}
}

func (j *journal) pending() bool { return len(j.dirty)+len(j.outbox) > 0 }

// confirm drops what the ledger has counted and what it has committed.
func (j *journal) confirm(acked, durable uint64) {
	n := 0
	for n < len(j.unacked) && j.unacked[n].seq <= acked {
		n++
	}
	j.unacked = slices.Delete(j.unacked, 0, n)
	if durable > 0 {
		j.kept = slices.DeleteFunc(j.kept, func(r record) bool { return r.seq <= durable })
	}
}

// resume queues again whatever a ledger that has counted up to acked lacks.
func (w *Wallet) resume(acked uint64, sameLedger bool) {
	j := &w.journal
	var again []record
	j.kept = slices.DeleteFunc(j.kept, func(r record) bool {
		if r.seq > acked {
			again = append(again, r)
		}
		return r.seq > acked
	})
	j.confirm(acked, 0)
	j.outbox = slices.DeleteFunc(slices.Concat(again, j.unacked, j.outbox), func(r record) bool {
		rule := r.line.account.rule
		return rule.Params.Slots() || (!sameLedger && !rule.Durable)
	})
	j.unacked, j.offered = nil, nil
	for _, a := range w.order {
		switch {
		case a.rule.Params.Slots():
			a.each(func(l *line) { j.add(record{line: l, count: l.held}, true) })
		case !sameLedger && !a.rule.Durable:
			a.each(w.retell)
		}
	}
}

// retell marks a line's whole history as unreported.
func (w *Wallet) retell(l *line) {
	l.history.Forget(l.params(), w.now)
	l.unreported = limit.Tally{}
	for at, n := range l.history.All() {
		l.unreported.Add(at, n)
	}
	if l.unreported.Sum() > 0 {
		w.journal.markDirty(l, w.now)
	}
}

// takeEntries returns the entries for the next message.
func (w *Wallet) takeEntries(seq uint64) []*wire.Entry {
	j := &w.journal
	for len(j.dirty) > 0 && len(j.outbox) < entriesPerMessage {
		l := j.dirty[0]
		j.dirty[0], j.dirty = nil, j.dirty[1:]
		w.unload(l)
	}
	entries := j.offered
	n := min(len(j.outbox), entriesPerMessage)
	for _, r := range j.outbox[:n] {
		rule := r.line.account.rule
		entries = append(entries, &wire.Entry{Rule: rule.ID, Key: r.line.key, Count: r.count, At: r.stamp, Warmth: r.warmth})
		if r.seq = seq; rule.Durable {
			j.keep(r)
		} else {
			j.unacked = append(j.unacked, r)
		}
	}
	j.outbox, j.offered = slices.Delete(j.outbox, 0, n), nil
	return entries
}

// unload turns a line's unreported spending into records.
func (w *Wallet) unload(l *line) {
	var warmth float64
	if f := l.fallback; f != nil {
		warmth = limit.Warmth(f.limiter, f.params, w.now)
	}
	l.unreported.Forget(l.params(), w.now)
	for at, n := range l.unreported.All() {
		w.journal.add(record{line: l, count: n, stamp: w.stamp(l, at), warmth: warmth}, true)
	}
	l.unreported, l.dirty = limit.Tally{}, false
}

// stamp converts the date of spending to the ledger's clock.
func (w *Wallet) stamp(l *line, at int64) int64 {
	// A bucket's tokens are dated at its start. The clocks' buckets need not line
	// up, so they are sent as from its middle, which the ledger rounds down again.
	if p := l.params(); p.Windowed() {
		at += min(p.Grain/2, max(0, w.now-at))
	}
	return at + w.stream.offset
}

// unheard is what a line has spent that the leader's last message did not know of.
func (j *journal) unheard(l *line, acked uint64) int64 {
	n := l.unreported.Sum()
	for _, r := range j.outbox {
		if r.line == l {
			n += r.count
		}
	}
	for i := len(j.kept) - 1; i >= 0; i-- {
		if r := j.kept[i]; r.line == l && r.seq > acked {
			n += r.count
		}
	}
	return n
}
