package ledger

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// How long a client repeats a refusal by itself.
const (
	longestRefusal = second
	// shortRefusal is the longest if the cause may go away sooner than the budget says.
	shortRefusal = 100 * millisecond
	// slotRefusal spaces the asks of a busy client for slots, which free up unforeseeably.
	slotRefusal = 2 * millisecond
	// gatherRefusal lets tokens gather for a busy client, so that it comes back for a
	// lease and not for each token as it frees up.
	gatherRefusal = 40 * millisecond
)

// judge answers a claim without charging it, and reports whether it lets its call
// pass. Earlier claims of the call may be on the same budget.
func (c *claim) judge(earlier []claim) bool {
	ask, answer := c.ask, c.answer
	switch {
	case ask.GetUsage():
		c.describe()
		return true
	case c.count == 0 && ask.GetWant() > 0:
		return true
	}
	reserved := c.keep
	for i := range earlier {
		if earlier[i].budget == c.budget && earlier[i].answer.Ok {
			c.keep += earlier[i].count
		}
	}
	patience := int64(limit.Forever)
	if ask.Patience != nil && !c.rule.spec().Shadow {
		patience = max(ask.GetPatience(), 0)
	}
	v := c.check(c.count, ask.GetPriority(), patience)
	alone := c.keep == reserved
	c.keep = reserved
	if !v.OK && !v.Late && !v.Blocked && !ask.GetPeek() {
		v = c.budget.Refused(c.whole, c.now, v)
		answer.Banned = v.Blocked
	}
	answer.Ok, answer.Late, answer.Never, answer.Blocked = v.OK, v.Late, v.Never, v.Blocked
	answer.Wait, answer.RetryAfter, answer.Remaining = v.Wait, v.RetryAfter, v.Remaining
	// A refusal that could begin a ban must come from the budget.
	if !v.OK && !v.Late && alone && (v.Blocked || c.rule.spec().Ban == 0) {
		c.letRepeat(c.count, v)
	}
	return v.OK
}

func (c *claim) describe() {
	u := c.budget.Usage(c.whole, c.now)
	c.answer.Ok = true
	c.answer.Usage = &wire.Usage{Limit: u.Limit, Used: u.Used, Remaining: u.Remaining, ResetsAt: u.ResetsAt, BlockedUntil: u.BlockedUntil}
}

// check judges a count by the budget, the reserve, and the client's fair part.
func (c *claim) check(count int64, priority bool, patience int64) limit.Verdict {
	v := c.budget.CheckWithin(c.params, c.now, limit.Ask{Count: count, Keep: c.keep, Priority: priority}, patience)
	switch {
	case c.account == nil || v.Blocked || v.Late:
	case v.OK && !priority:
		if refusal, unfair := c.unfair(count, v.Remaining+count); unfair {
			v, c.unsure = refusal, true
		}
	case !v.OK && (c.keep > 0 || c.params != c.whole):
		// The reserve is free again when the hold ends, if not sooner.
		whole := c.budget.Check(c.whole, c.now, limit.Ask{Count: count})
		if whole.Never {
			return whole
		}
		soon := c.account.division.namespace.ledger.config.Hold
		if !v.Never {
			soon = min(soon, v.RetryAfter)
		}
		v = limit.Verdict{RetryAfter: max(whole.RetryAfter, soon), Remaining: max(0, v.Remaining-c.keep)}
		c.unsure = true
	}
	return v
}

// charge spends a claim whose call was admitted, and adds its lease.
func (c *claim) charge() {
	answer := c.answer
	if c.ask.GetPeek() {
		return
	}
	if answer.Ok && c.count > 0 {
		c.budget.Spend(c.params, c.now, c.count, answer.Wait)
		answer.Charged, answer.At = true, c.now+answer.Wait
		if c.params.Slots() {
			c.slots.change(c.rule, c.key, c.count)
		}
		c.account.spend(answer.At, c.count)
	}
	if c.lessee != nil && c.ask.GetWant() > 0 && (answer.Ok || c.count == 0) {
		c.lease()
	}
	if c.account != nil {
		c.account.division.observe(c.budget)
		c.account.division.settleOverdraft(answer.Remaining - c.keep)
	}
}

// letRepeat tells the client how long a refusal of the given count stands.
func (c *claim) letRepeat(count int64, v limit.Verdict) {
	p, busy := c.params, c.ask.GetWant() > 0
	span := min(v.RetryAfter, longestRefusal)
	switch {
	case v.Never:
		span = longestRefusal
	case v.Blocked:
	case p.Slots() && busy:
		span = slotRefusal
	case p.Slots():
	case busy && p.Windowed():
		// Tokens taken late free up late, so a window can afford only a little.
		span = max(span, min(p.Window/200, gatherRefusal))
	case busy && p.Count >= wire.SmallestLeased:
		span = max(span, min(int64((p.Burst()-1)/4*p.Interval()), gatherRefusal))
	}
	// A rate that is rising may let the count fit before the time to retry.
	if rising := p.Warms() && !v.Blocked; rising && busy {
		span = min(span, gatherRefusal)
	} else if rising {
		span = min(span, millisecond)
	}
	if c.unsure || c.lessee == nil {
		span = min(span, shortRefusal)
	}
	if c.lessee != nil {
		if c.rule.leases.heldByOthers(c.key, c.now, c.lessee.session) > 0 {
			span = min(span, wire.LeaseLife) // some may be given back
		}
		c.lessee.promises.add(c.rule, c.key, c.now, c.now+span)
	}
	a := c.answer
	a.RefuseFor, a.RefuseFrom, a.RetryAfter, a.Never, a.Blocked = span, count, v.RetryAfter, v.Never, v.Blocked
}
