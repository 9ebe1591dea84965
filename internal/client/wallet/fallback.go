package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// own is the client's own limiter for one claim. It has no budget if the claim is
// for slots, or if the client has no say in it.
type own struct {
	budget *limit.Budget
	params *limit.Params
	index  int // in the transaction, plus one
}

// decideAway decides a call without the leader, as each rule's fallback says, and
// reports whether it is admitted. Unless it is final, a stand-in has yet to answer
// its claims, and nothing is charged.
func (w *Wallet) decideAway(waiter *Waiter, parts []part, final bool) bool {
	call := waiter.call
	call.Fallback = true
	parked := w.parks(waiter, parts)
	byNode := func(i int) bool { return i < len(waiter.byNode) && waiter.byNode[i] }
	var buffer [4]own
	owns := w.openOwn(call, parts, byNode, buffer[:0])
	defer w.txn.Close()
	return limit.AllOrNone(len(parts), func(i int) bool {
		c, p := &call.Claims[i], parts[i]
		switch {
		case p.rule == nil:
		case waiter.Usage != nil:
			if call.Unavailable = waiter.Adjustment != nil; !byNode(i) {
				waiter.Usage[i], waiter.Error = w.ownUsage(p.rule, c, owns[i]), ""
			}
			return false
		case p.rule.Fallback.Kind == rules.FallbackAllow:
			c.Verdict = limit.Verdict{OK: true, Remaining: -1}
		case p.rule.Fallback.Kind == rules.FallbackBlock || (parked && p.rule.Durable && !p.rule.shares()):
			c.Verdict = limit.Verdict{Remaining: -1}
			call.Unavailable = call.Unavailable || c.Vetoes()
		case !byNode(i):
			c.Verdict = w.judgeOwn(call, c, p, owns[i], owns[:i])
		case final && !c.OK:
		case !final && p.budget != nil && !call.Priority && w.refuses(p.budget, c.Count):
			c.Verdict = p.budget.refused(w.now, c)
		default:
			if !final {
				c.Verdict = limit.Verdict{OK: true}
			}
			// The leader may be deciding too, and keeps only the client's share in reserve.
			if p.rule.shared != nil && w.divisible(p.rule, c) {
				if v := w.checkOwn(call, c, p.rule, owns[i], 0); !v.OK {
					c.Verdict = v
				}
			}
		}
		// The stand-in has given the tokens to other calls, and would take a refund for theirs.
		if f := w.unanswered(waiter, i); f != nil && byNode(i) && !c.OK {
			f.overtaken = true
		}
		return c.Vetoes()
	}, func(i int) {
		if c := &call.Claims[i]; final && !call.Peek && parts[i].rule != nil && c.OK && c.Count > 0 {
			w.spendOwn(waiter, i, parts[i].rule, owns[i])
		}
	})
}

// openOwn opens the client's own limiters for a call.
func (w *Wallet) openOwn(call *tokens.Call, parts []part, byNode func(int) bool, owns []own) []own {
	for i, p := range parts {
		if r := p.rule; r != nil && r.shared == nil && r.limited() && !byNode(i) {
			w.aloneOf(r) // it may need the transaction
		}
	}
	for i, p := range parts {
		var o own
		switch r, c := p.rule, &call.Claims[i]; {
		case r == nil || !r.limited():
		case r.shared != nil:
			f := w.fallbackOf(r)
			o = own{budget: f.budget, params: f.params}
		case !byNode(i):
			o.index = 1 + w.txn.Add(r.alone.budgets, c.Key, c.Terms)
		}
		owns = append(owns, o)
	}
	w.txn.Open(w.now)
	for i := range owns {
		if o := &owns[i]; o.index > 0 {
			o.budget, o.params = w.txn.Budget(o.index - 1)
		}
	}
	return owns
}

// limited reports a rule for which the client runs a limiter when no node decides.
func (r *rule) limited() bool {
	return !r.Params.Slots() && (r.shares() || r.Fallback.Kind == rules.FallbackLimit)
}

// judgeOwn judges a claim with no node's help.
func (w *Wallet) judgeOwn(call *tokens.Call, c *tokens.Claim, p part, o own, earlier []own) limit.Verdict {
	// A share of a rule without `per` starts from what is spent. A key's does not.
	if b := p.budget; b != nil && w.now < b.refusal.retryAt && c.Count >= b.refusal.from {
		if b.refusal.blocked || (p.rule.shared == nil && p.rule.shares()) {
			return b.refused(w.now, c)
		}
	}
	var keep int64
	for i := range earlier {
		if o.budget != nil && earlier[i].budget == o.budget && call.Claims[i].OK {
			keep += call.Claims[i].Count
		}
	}
	return w.checkOwn(call, c, p.rule, o, keep)
}

func (w *Wallet) checkOwn(call *tokens.Call, c *tokens.Claim, r *rule, o own, keep int64) limit.Verdict {
	whole := r.For(c.Key, c.Terms)
	if o.budget == nil {
		room := w.ownSlots(r, whole) - w.slots[slotName{r.ID, c.Key}]
		if c.Charged {
			room += c.Count // a stand-in has granted them
		}
		if max(c.Count, 1) > room {
			return limit.Verdict{Remaining: max(room, 0), Never: float64(c.Count) > whole.Burst()}
		}
		return limit.Verdict{OK: true, Remaining: room - c.Count}
	}
	ask := limit.Ask{Count: c.Count, Keep: keep, Priority: call.Priority}
	// A share of a rate can pay for any call in time. A key's share, or one of what
	// remains of a long window, is all that there is.
	earns := r.shared != nil && !w.shareOf(r).counted
	large := o.params != whole && r.shares() && float64(c.Count) > max(1, o.params.Count, o.params.Burst())
	if large && earns {
		ask.Count = 1
	}
	v := patient(call, c, o.budget.Check(o.params, w.now, ask))
	if v.Never || large {
		switch fits := limit.NewBudget(whole, w.now).Check(whole, w.now, limit.Ask{Count: c.Count}); {
		case fits.Never:
			return fits
		case v.Never || !earns:
			v = limit.Verdict{RetryAfter: min(whole.Window, second)} // a node may be back by then
		}
	}
	if earns {
		if wait := w.turn(r, c.Count) - w.now; wait > v.Wait {
			v = limit.Verdict{RetryAfter: max(wait, v.RetryAfter)}
		}
	}
	if r.shares() && !v.OK {
		v.RetryAfter = min(v.RetryAfter, whole.Horizon) // the share's own wait may be many times the rule's
	}
	return v
}

// spendOwn charges a claim to the client's own limiter, and logs it unless a stand-in granted it.
func (w *Wallet) spendOwn(waiter *Waiter, claim int, r *rule, o own) {
	c := &waiter.call.Claims[claim]
	granted := c.Charged
	if !granted {
		c.Charged, c.At, c.Stamp = true, w.now+c.Wait, w.now+c.Wait+w.offset
	}
	if w.admit(r, c.At, c.Count); o.budget != nil {
		o.budget.Spend(o.params, w.now, c.Count, c.Wait)
	}
	switch {
	case granted:
	case r.Params.Slots():
		w.changeSlots(r, c.Key, c.Count, nil)
	case r.shared != nil:
		w.logShare(r, c, o)
	default:
		// Its wait was in the client's own slower queue, and says nothing of the key's.
		record := wire.NewRecord(r.Rule, c.Key, c.Terms, w.now+w.offset, c.Count)
		w.overtake(waiter, claim, &record)
		w.append(&record)
	}
}

func (w *Wallet) ownUsage(r *rule, c *tokens.Claim, o own) limit.Usage {
	whole := r.For(c.Key, c.Terms)
	switch {
	case o.budget != nil:
		return o.budget.Usage(o.params, w.now)
	case r.Params.Slots():
		slots, held := w.ownSlots(r, whole), w.slots[slotName{r.ID, c.Key}]
		return limit.Usage{Limit: float64(slots), Used: held, Remaining: max(slots-held, 0)}
	}
	return limit.Usage{Limit: whole.Count, Remaining: -1}
}
