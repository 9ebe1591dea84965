package flow

import (
	"context"
	"slices"
	"time"
)

// TryAll is [Controller.Try] for requests that stand or fall together. Unless all fit,
// none is charged and none is Allowed. Each is judged all the same: one that fitted has
// [ReasonTogether], the longest RetryAfter of the others, and what its rule has left.
func (c *Controller) TryAll(ctx context.Context, reqs []Request) []Decision {
	decisions := make([]Decision, len(reqs))
	for i := range reqs {
		c.decide(ctx, &reqs[i], style{hurried: true, undoable: true, tentative: true}, &decisions[i])
		if !decisions[i].Allowed {
			c.refuseAll(ctx, reqs, decisions, i)
			return decisions
		}
	}
	for i := range decisions {
		if d := &decisions[i]; d.ticket != nil {
			count(d.ticket.claims, d)
		}
	}
	return decisions
}

// refuseAll undoes the decisions before the one that failed, and judges those after it.
func (c *Controller) refuseAll(ctx context.Context, reqs []Request, decisions []Decision, failed int) {
	for i := range slices.Backward(decisions[:failed]) {
		decisions[i].Cancel()
		decisions[i].restore(decisions[i].ticket.held(), decisions[:i+1])
	}
	if d := &decisions[failed]; d.Reason == ReasonLimit && failed > 0 {
		own, _ := c.claimsOf(ctx, &reqs[failed], 1) // the request is valid, since a rule has judged it
		if asked := d.restore(own, decisions[:failed]); d.params != nil && d.params.TooLarge(asked) {
			d.Reason, d.RetryAfter = ReasonTooLarge, 0
		}
	}
	for i := failed + 1; i < len(reqs); i++ {
		c.decide(ctx, &reqs[i], style{hurried: true, peek: true, unspent: true}, &decisions[i])
	}
	var retryAfter time.Duration
	for _, d := range decisions {
		if d.Reason == ReasonTooLarge {
			retryAfter = 0
			break
		}
		retryAfter = max(retryAfter, d.RetryAfter)
	}
	for i := range decisions {
		if d := &decisions[i]; d.Allowed {
			d.Allowed, d.Reason, d.RetryAfter, d.state, d.ticket = false, ReasonTogether, retryAfter, nil, nil
		} else {
			c.observe(ctx, d)
		}
	}
}

// restore adds to d's Remaining what the undone decisions had taken from its budget. It
// returns that plus the count of d's own claim on the budget.
func (d *Decision) restore(own []claim, undone []Decision) (asked int64) {
	i := slices.IndexFunc(own, func(c claim) bool { return c.Rule.Name == d.Rule })
	if i < 0 {
		return 0
	}
	for _, other := range undone {
		for _, c := range other.ticket.held() {
			if c.Charged && c.Rule.Name == d.Rule && c.Key == own[i].Key {
				asked += c.Count
			}
		}
	}
	if d.Remaining >= 0 {
		d.Remaining += asked
	}
	return asked + own[i].Count
}

// held returns the claims of a ticket, which may be nil.
func (t *ticket) held() []claim {
	if t == nil {
		return nil
	}
	return t.claims
}
