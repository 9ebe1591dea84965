package wallet

import (
	"strings"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// answer applies a node's answer to one ask.
func (w *Wallet) answer(ch *channel, answer *wire.Answer) {
	found := ch.flights.find(answer.GetId())
	if found == nil {
		return
	}
	f := *found
	found.land()
	w.settle(f.rule)
	w.dropTwin(&f)
	w.logAnswer(ch, &f, answer)
	if !abstains(answer) {
		w.hear(&f, answer)
	}
	if f.waiter != nil {
		w.deliver(ch, &f, answer)
	} else if answer.GetCharged() {
		// A stand-in may have the twin in place of the grant, and a refund takes nothing newer than itself.
		w.giveBack(f.rule, f.key, f.terms, max(answer.GetAt(), f.twinAt), f.surplus(answer))
		ch.returned = w.seq
	}
	if w.replaceTwin(&f); ch != w.leader() && answer.GetCharged() {
		ch.granted = w.log.Last()
	}
	if f.want > 0 && w.live() {
		f.budget.leasing = answer.GetLease() != nil || answer.GetRefuseFor() > 0
		w.serveQueued(f.budget)
	}
	w.settle(f.rule)
	w.arm(f.rule)
}

// abstains reports the answer of a node that lacks the rule, or cannot judge it yet.
func abstains(answer *wire.Answer) bool { return answer.GetRemaining() < 0 }

// surplus is how much to give back of a grant that came too late for its call.
//
// If the call was admitted in another way, the node is told of that first, unless by a
// twin. A key's bucket or queue has room for only so much of it, and taking back more than
// that would leave the call uncounted.
func (f *flight) surplus(answer *wire.Answer) int64 {
	if p := f.rule.Params; f.overtaken && f.twinAt == 0 && f.rule.Keyed() && !p.Windowed() && !p.Slots() {
		return min(f.count, answer.GetRemaining())
	}
	return f.count
}

// hear takes from an answer what outlasts its call: the lease and the refusal.
func (w *Wallet) hear(f *flight, answer *wire.Answer) {
	grant := answer.GetLease()
	if s := f.rule.shared; s != nil && answer.GetWarmth() > 0 {
		s.warmth = answer.GetWarmth()
	}
	if f.generation != w.generation {
		w.giveBack(f.rule, f.key, f.terms, grant.GetAt(), grant.GetCount())
		return
	}
	b := f.budget
	if f.want == 0 {
		b = w.budgetOf(f.rule, f.key, f.terms) // it may have come or gone meanwhile
	}
	peeked := f.waiter != nil && f.waiter.call.Peek
	if b == nil && f.rule.shared == nil && answer.GetRefuseFor() > 0 && !peeked {
		b = w.cache.add(f.rule, f.key, f.terms)
	}
	if b == nil {
		return
	}
	if answer.GetUsage() != nil {
		b.refusal = refusal{} // an adjustment may have ended it
		return
	}
	b.remaining = max(0, answer.GetRemaining())
	if answer.GetOk() && f.count >= b.refusal.from && w.now >= b.refusal.until {
		b.refusal = refusal{}
	}
	if grant.GetCount() > 0 {
		w.addLease(b, lease{
			left: grant.GetCount(), next: w.now + grant.GetWait(), spacing: grant.GetSpacing(),
			expiry: f.askedAt + grant.GetLife(), stamp: grant.GetAt(),
		}, f.want)
	}
	// Tokens that were given back meanwhile may have ended this refusal. One that
	// still holds is kept if it is longer, or covers smaller counts.
	until, from := f.askedAt+answer.GetRefuseFor(), answer.GetRefuseFrom()
	answered := refusedCount{from, max(until, w.now+answer.GetRetryAfter()), answer.GetNever()}
	longer := b.refusal.generation == w.generation && b.refusal.from <= from && until <= b.refusal.until && !b.withholds(from)
	wider := b.refusal.from < from && w.now < b.refusal.retryAt && b.remaining < b.refusal.from
	switch {
	case answer.GetRefuseFor() <= 0 || f.seq <= b.gaveBack:
	case !longer && !wider:
		b.refusal = refusal{
			generation: w.generation, from: from, until: until, retryAt: answered.retryAt,
			never: answered.never, blocked: answer.GetBlocked(), largest: answered,
		}
		w.activate(f.rule)
	case from >= b.refusal.largest.count:
		b.refusal.largest = answered
	}
}

// deliver passes an answer to the call that waits for it.
func (w *Wallet) deliver(ch *channel, f *flight, answer *wire.Answer) {
	waiter := f.waiter
	c := &waiter.call.Claims[f.claim]
	c.Verdict = limit.Verdict{
		OK: answer.GetOk(), Late: answer.GetLate(), Never: answer.GetNever(), Blocked: answer.GetBlocked(),
		Wait: answer.GetWait(), RetryAfter: answer.GetRetryAfter(), Remaining: answer.GetRemaining() + answer.GetLease().GetCount(),
	}
	if b := w.budgetOf(f.rule, f.key, f.terms); b != nil && c.RetryAfter > 0 && w.refuses(b, c.Count) {
		c.RetryAfter = max(c.RetryAfter, b.refusal.until-w.now) // an earlier retry would meet the repeated refusal
	}
	if answer.GetCharged() {
		c.Charged, c.At, c.Stamp = true, w.now+c.Wait, answer.GetAt()
	}
	if u := answer.GetUsage(); waiter.Usage != nil {
		waiter.Usage[f.claim] = limit.Usage{
			Limit: u.GetLimit(), Used: u.GetUsed(), Remaining: u.GetRemaining(), ResetsAt: u.GetResetsAt(), BlockedUntil: u.GetBlockedUntil(),
		}
		if u == nil && answer.GetError() == "" {
			waiter.Error = "the node lacks the rule, or runs a release that cannot do this"
		}
	}
	if answer.GetError() != "" {
		waiter.Error, waiter.call.Unavailable = strings.Clone(answer.GetError()), true
	}
	if ch != w.leader() && abstains(answer) {
		waiter.byNode[f.claim] = false
	}
	if waiter.open--; waiter.open > 0 {
		return
	}
	if ch == w.leader() {
		w.conclude(waiter)
	} else {
		w.concludeStandIn(waiter)
	}
}

// conclude completes a call whose asks the leader has answered.
func (w *Wallet) conclude(waiter *Waiter) {
	call := waiter.call
	if call.Admitted() {
		for i := range call.Claims {
			if c := &call.Claims[i]; c.Charged && !c.Rule.Keyed() && w.rules[c.Rule.ID] != nil {
				w.admit(w.rules[c.Rule.ID], c.At, c.Count)
			}
		}
		waiter.finish()
		return
	}
	// The leader charges the others if it knows the rule that refuses as a shadow.
	w.undo(waiter)
	if !w.live() || waiter.reasked || !w.freeOwnLeases(waiter) {
		waiter.finish()
		return
	}
	waiter.reasked = true
	w.retry(waiter)
}

// undo gives back what nodes have charged for a call that is not admitted.
func (w *Wallet) undo(waiter *Waiter) {
	for i := range waiter.call.Claims {
		if c := &waiter.call.Claims[i]; c.Charged {
			if c.Charged = false; w.rules[c.Rule.ID] != nil {
				w.beforeRefund(w.rules[c.Rule.ID], c.Key, c.Stamp)
				w.giveBack(w.rules[c.Rule.ID], c.Key, c.Terms, c.Stamp, c.Count)
			}
		}
	}
}

// freeOwnLeases reports whether the tokens that a call was refused are all in the
// client's own leases. It gives back those that cannot serve the call as they are.
func (w *Wallet) freeOwnLeases(waiter *Waiter) bool {
	call := waiter.call
	var buffer [4]part
	parts := w.open(call, false, buffer[:0])
	defer w.armAll(parts)
	for i, p := range parts {
		c := &call.Claims[i]
		if !c.Vetoes() {
			continue
		}
		// A call that would be late was queued behind the leases, however few they are.
		if b := p.budget; c.Blocked || b == nil || len(b.leases) == 0 || (!c.Late && b.holding()+b.remaining < c.Count) {
			return false
		}
	}
	for i, p := range parts {
		if c := &call.Claims[i]; c.Vetoes() && (c.Late || len(parts) > 1 || p.budget.holding() < c.Count) {
			w.surrender(p.budget)
		}
	}
	return true
}

// serveQueued decides the callers that were queued for a lease that has now been
// answered. Those it does not serve ask for themselves.
func (w *Wallet) serveQueued(b *budget) {
	flights := &w.leader().flights
	for i := flights.sent; i < len(flights.list); i++ {
		waiter := flights.list[i].waiter
		if flights.list[i].budget != b || !flights.list[i].queued || waiter == nil {
			continue
		}
		var buffer [1]part
		served := w.decideLeased(waiter.call, w.open(waiter.call, false, buffer[:0]))
		f := &flights.list[i] // deciding may have moved the list
		if served {
			f.land()
			waiter.open = 0
			waiter.finish()
			continue
		}
		f.queued, flights.pressing = false, true
		if !b.refilling {
			f.want = max(0, b.demand.want(f.count)-b.holding())
			b.refilling = f.want > 0
		}
	}
}
