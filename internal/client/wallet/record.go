package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// ripening is how much later another checkpoint must have been committed before the
// client forgets what one holds. Followers learn of a commit only from what the
// leader sends next, so until then a stand-in's replica may lack it.
const ripening = 400 * millisecond

// outbound is what nodes have to hear from the client.
type outbound struct {
	log wire.Log
	// seq numbers messages and records alike. A message tells its node of all records
	// before it, unless it says that there is a backlog.
	seq    uint64
	sealed uint64 // records up to here may have been sent, and so cannot be amended
	owed   uint64 // the last record that the leader did not make itself

	committed       uint64 // a checkpoint holds the log up to here
	ripe, forgotten checkpoint
	awaited         uint64 // someone waits for the log to be committed up to here
	mirrored        bool   // a stand-in has been sent records
	slots           map[slotName]int64
}

// checkpoint is how far the checkpoint of an instant holds the log.
type checkpoint struct {
	seq uint64
	at  int64
}

// slotName names a budget of which the client holds concurrency slots. Slots are
// not logged: they end with their holder, so each stream lists them anew.
type slotName struct {
	rule uint64
	key  string
}

// append gives a record its place in the log.
func (w *Wallet) append(r *wire.Record) {
	if r.Seq == 0 {
		w.seq++
		r.Seq = w.seq
	}
	if w.log.Append(r); !r.ByLeader {
		w.owed = r.Seq
	}
	if w.log.Bytes() > wire.LogBytes {
		w.log.Trim(w.now+w.offset, w.committed)
		w.log.Shrink(wire.LogBytes - wire.LogBytes/16)
	}
}

// logAnswer logs what a node has granted, in case that node is lost before a checkpoint has it.
func (w *Wallet) logAnswer(ch *channel, f *flight, answer *wire.Answer) {
	granted := func(at, n int64) wire.Record {
		r := wire.NewRecord(f.rule.Rule, f.key, f.terms, at, n)
		r.Asked, r.Stream, r.ByLeader = f.seq, ch.stream, ch == w.leader()
		return r
	}
	switch {
	case f.rule.Strict:
		return // it is committed
	case answer.GetBanned() && ch != w.leader() && f.overtaken && f.seq < ch.returned:
		return // the stand-in was counting both its late grants and what the client admitted instead
	case answer.GetBanned():
		r := granted(w.now+w.offset, 0)
		r.Stream = 0 // a stand-in that builds its view anew needs it too
		r.Ban(f.rule.Rule)
		w.append(&r)
	case answer.GetCharged() && f.rule.Params.Slots():
		w.changeSlots(f.rule, f.key, f.count, ch)
	case answer.GetCharged():
		r := granted(answer.GetAt(), f.count)
		if p := f.rule.For(f.key, f.terms); float64(answer.GetRemaining()) > p.Burst() {
			r.Last(p) // it was paid from a grant
		}
		if ch != w.leader() {
			w.overtake(f.waiter, f.claim, &r)
			if f.waiter == nil && f.rule.Keyed() && f.rule.Mode == rules.ModeTokenBucket && f.rule.Params.Long() {
				// A cost counts even in a full bucket, so all of it can be given back. In a
				// short one, a replay could bring the cost after the refund has expired.
				r.Cost, f.overtaken = true, false
			}
		}
		w.note(f.rule, &r)
	}
	if lease := answer.GetLease(); lease.GetCount() > 0 {
		r := granted(lease.GetAt(), lease.GetCount())
		w.note(f.rule, &r)
	}
}

// note logs tokens that the client's own fallback limiters have not counted, and counts them there.
func (w *Wallet) note(r *rule, record *wire.Record) {
	w.append(record)
	if s := r.shared; s != nil {
		s.since += record.Count
	} else if r.alone != nil {
		w.carry(r.alone, record)
	}
}

// giveBack tells the nodes that n tokens or slots will not be used.
func (w *Wallet) giveBack(r *rule, key string, terms limit.Terms, stamp, n int64) {
	if n <= 0 {
		return
	}
	if r.Params.Slots() {
		w.changeSlots(r, key, -min(n, w.slots[slotName{r.ID, key}]), nil)
	} else {
		record := wire.NewRecord(r.Rule, key, terms, stamp, -n)
		w.note(r, &record)
	}
	if b := w.budgetOf(r, key, terms); b != nil {
		b.refusal, b.gaveBack = refusal{}, w.seq
	}
}

// Give returns the tokens, or frees the slots, of a charged claim.
func (w *Wallet) Give(now int64, c *tokens.Claim) {
	w.advance(now)
	if c.Pending != nil {
		w.givePending(c.Pending)
		return
	}
	r := w.rules[c.Rule.ID]
	if r == nil {
		if c.Rule.Params.Slots() {
			delete(w.slots, slotName{c.Rule.ID, c.Key})
		}
		return
	}
	w.settle(r)
	if s := r.shared; s != nil && !r.Params.Slots() {
		w.unadmit(r, c.At, c.Count)
	}
	w.beforeRefund(r, c.Key, c.Stamp)
	w.giveBack(r, c.Key, c.Terms, c.Stamp, c.Count)
	w.arm(r)
}

// changeSlots notes slots that were taken or freed, and tells the nodes that keep
// count of them, except the one that granted them.
func (w *Wallet) changeSlots(r *rule, key string, n int64, granter *channel) {
	if n == 0 {
		return
	}
	if w.slots == nil {
		w.slots = map[slotName]int64{}
	}
	name := slotName{r.ID, key}
	if w.slots[name] += n; w.slots[name] == 0 {
		delete(w.slots, name)
	}
	for i := range w.channels {
		if ch := &w.channels[i]; ch.listed && ch != granter {
			ch.note(note{rule: r.ID, key: key, slots: n})
			ch.noted = true
		}
	}
}

// Record logs true costs and refunds, which count together and once. Of all records
// with one name, if it is not empty, the cluster applies the first. Record returns
// the place in the log that [Wallet.Committed] must reach.
func (w *Wallet) Record(now int64, changes []tokens.Change, once string) uint64 {
	w.advance(now)
	var records []wire.Record
	for _, c := range changes {
		r := w.rules[c.Rule]
		if r == nil || r.Params.Slots() {
			continue
		}
		w.settle(r)
		if b := w.budgetOf(r, c.Key, c.Terms); b != nil && c.Count > 0 {
			w.surrender(b) // the next call must see the debt
		} else if b != nil {
			b.refusal, b.gaveBack = refusal{}, w.seq
		}
		record := wire.NewRecord(r.Rule, c.Key, c.Terms, w.now+w.offset, c.Count)
		if c.Count < 0 && c.Stamp != 0 {
			record.At = c.Stamp
			w.beforeRefund(r, c.Key, c.Stamp)
		}
		record.Cost, record.Once = c.Count > 0, once
		// A smaller cost may be in no checkpoint, and is kept until it has expired.
		if p := r.For(c.Key, c.Terms); record.DebtUntil(p) > record.Until {
			record.Last(p)
		}
		records = append(records, record)
	}
	w.seq++
	for i := range records {
		record := &records[i]
		r := w.rules[record.Rule]
		record.Seq = w.seq
		w.note(r, record)
		if r.shared != nil && record.Cost {
			w.admit(r, w.now, record.Count)
			r.shared.fallback = nil
		}
		w.arm(r)
	}
	return w.seq
}

// AwaitCommit asks the leader to commit the log up to a place without delay.
func (w *Wallet) AwaitCommit(seq uint64) { w.awaited = max(w.awaited, seq) }

// HasLeader reports that a leader hears the client, or is about to take over.
func (w *Wallet) HasLeader() bool {
	return !w.closing && !w.unlisted && (w.leader().takesAsks() || w.now < w.handoverUntil)
}

// Committed is how far checkpoints hold the log, as far as anyone waits for that.
func (w *Wallet) Committed() uint64 { return min(w.committed, w.awaited) }

// Lost counts the records of checkpointed rules that the log had no room for.
func (w *Wallet) Lost() uint64 { return w.log.Lost }

// commit notes that the checkpoint of an instant holds the log up to a place.
func (w *Wallet) commit(c checkpoint) {
	if c.seq < w.committed || c.seq == 0 {
		return
	}
	w.committed = c.seq
	if c.at-w.ripe.at >= ripening || c.at < w.ripe.at {
		w.forgotten, w.ripe = w.ripe, c
	}
}

// spentAfter is what the log has of a rule after a place.
func (w *Wallet) spentAfter(r *rule, seq uint64) (n int64) {
	for record := range w.log.After(seq) {
		if record.Rule == r.ID && record.Origin() > seq {
			n += record.Count
		}
	}
	return n
}

// takeEntries adds to a message the next records that its node lacks, and reports
// whether there are more.
func (w *Wallet) takeEntries(ch *channel, m *wire.ClientMessage) (backlog bool) {
	ch.text.Reset()
	taken := 0
	for r := range w.log.After(ch.cursor) {
		if taken >= wire.EntriesPerMessage && r.Seq != ch.cursor {
			return true
		}
		ch.cursor = r.Seq
		own := r.Stream == ch.stream
		counted := r.Origin() <= ch.counted && (r.Durable || ch.sameLedger)
		// A stand-in keeps each of its grants apart until it is sent back.
		echo := own && r.AskedAgain > 0
		if (!echo && (counted || (own && r.ByLeader))) || r.Until <= w.now+w.offset {
			continue
		}
		e := wire.Add(&m.Entries)
		if r.Fill(e); own {
			e.AskedHere = r.Asked + uint64(r.AskedAgain)
		}
		ch.text.Own(e)
		taken++
	}
	ch.cursor = w.seq
	return false
}
