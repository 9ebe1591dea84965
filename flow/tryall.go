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
		restoreRemaining(&decisions[i], decisions[:i+1])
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

// restoreRemaining adds to d's Remaining what the undone decisions had taken from its budget.
func restoreRemaining(d *Decision, undone []Decision) {
	if d.ticket == nil || d.Remaining < 0 {
		return
	}
	own := slices.IndexFunc(d.ticket.claims, func(c claim) bool { return c.Rule.Name == d.Rule })
	if own < 0 {
		return
	}
	key := d.ticket.claims[own].Key
	for _, other := range undone {
		for i := 0; other.ticket != nil && i < len(other.ticket.claims); i++ {
			if c := &other.ticket.claims[i]; c.Charged && c.Rule.Name == d.Rule && c.Key == key {
				d.Remaining += c.Count
			}
		}
	}
}
