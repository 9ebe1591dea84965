package wallet

import (
	"github.com/sluice/sluice/internal/wire"
)

// A call that is admitted while its ask to a slow leader is unanswered has most likely
// been granted there too. Its record is then a twin of that ask: it is logged as the
// leader's grant, so a node that has counted the ask's message leaves it out. Otherwise
// the key would pay twice until the answer came, and could be refused or banned meanwhile.
//
// A twin is taken back and logged as an ordinary record once the ask is answered or lost.

// unanswered returns the ask that a claim has left with the leader, or nil.
func (w *Wallet) unanswered(waiter *Waiter, claim int) *flight {
	if waiter == nil || waiter.repeats == nil || waiter.repeats[claim] == 0 {
		return nil
	}
	return w.leader().flights.find(waiter.repeats[claim] - 1)
}

// overtake is told the record of a claim that was granted without the leader, before it is logged.
func (w *Wallet) overtake(waiter *Waiter, claim int, r *wire.Record) {
	f := w.unanswered(waiter, claim)
	if f == nil || f.overtaken {
		return
	}
	// A place in a queue cannot be taken back once others are behind it.
	if f.overtaken = true; !f.rule.Keyed() || f.rule.For(f.key, f.terms).MaxWait > 0 || r.Cost {
		return
	}
	if r.Stream == 0 {
		r.Stream = w.leader().stream
	} else {
		r.AskedAgain = uint32(r.Asked - f.seq)
	}
	r.Asked, r.ByLeader, f.twinAt = f.seq, true, r.At
}

// dropTwin takes back the twin of a flight, if it has one.
func (w *Wallet) dropTwin(f *flight) {
	if f.twinAt != 0 {
		r := wire.NewRecord(f.rule.Rule, f.key, f.terms, f.twinAt, -f.count)
		r.Asked, r.Stream, r.ByLeader = f.seq, w.leader().stream, true
		w.note(f.rule, &r)
	}
}

// replaceTwin logs the ordinary record in place of a twin that was dropped.
func (w *Wallet) replaceTwin(f *flight) {
	if f.twinAt != 0 {
		r := wire.NewRecord(f.rule.Rule, f.key, f.terms, f.twinAt, f.count)
		w.note(f.rule, &r)
		f.twinAt = 0
	}
}

// endTwins makes ordinary records of the twins that match, without waiting for answers.
func (w *Wallet) endTwins(match func(*flight) bool) {
	flights := &w.leader().flights
	for i := flights.head; i < flights.sent; i++ {
		if f := &flights.list[i]; f.twinAt != 0 && match(f) {
			w.dropTwin(f)
			w.replaceTwin(f)
		}
	}
}

func everyFlight(*flight) bool { return true }

// beforeRefund ends the twins of a charge. A refund names the charge's instant, and the
// leader's grant may have a later one.
func (w *Wallet) beforeRefund(r *rule, key string, stamp int64) {
	if !w.live() && !r.Params.Slots() {
		w.endTwins(func(f *flight) bool { return f.twinAt == stamp && f.rule == r && f.key == key })
	}
}
