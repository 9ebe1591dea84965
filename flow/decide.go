package flow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// decide is the way of every request. Most end at the gate of their one rule.
func (c *Controller) decide(ctx context.Context, req *Request, how style, d *Decision) {
	x, count, ok := c.begin(ctx, req.Count, how, d)
	if !ok {
		return
	}
	route := x.route(req.Resource)
	if route == nil && len(x.patterns)+len(x.defaultBreakers) == 0 && x.system == nil {
		c.countUncovered(req)
		d.Allowed = true
		return
	}
	d.at = c.clock()
	if route == nil {
		var buffer [4]*rule
		c.decideAll(ctx, x, x.gather(selection{rules: buffer[:0]}, req.Resource), req, count, how, false, d)
		return
	}
	r := &route.solo
	gated := r.state != nil && !how.peek && !how.undoable
	if gated {
		if remaining, ok := r.state.Gate.Take(d.at, count); ok {
			d.Allowed, d.Remaining, d.state = true, remaining, r.state
		} else if retryAfter, refused := r.refuses(d.at, count, req.Priority); refused {
			d.Reason, d.Remaining, d.RetryAfter = ReasonLimit, 0, time.Duration(retryAfter)
		}
		if d.Allowed || d.Reason != ReasonNone {
			d.Rule, d.params, d.Source = r.name, r.params, r.source
			return
		}
	}
	c.decideAll(ctx, x, route.selection, req, count, how, gated, d)
}

func (r *solo) refuses(now, count int64, priority bool) (retryAfter int64, refused bool) {
	if priority {
		return 0, false
	}
	return r.state.Gate.Refuse(now, count)
}

// begin returns the rules in force and the count, or refuses what cannot be decided.
func (c *Controller) begin(ctx context.Context, asked int, how style, d *Decision) (x *index, count int64, ok bool) {
	d.Remaining = -1
	// Except in Acquire, a deadline ends the wait for a server and not the request.
	if err := ctx.Err(); err != nil && (how.deadline || errors.Is(err, context.Canceled)) {
		d.Reason = ReasonCancelled
	}
	if x = c.current.Load(); x.provisional {
		c.wiring.Source.Await(ctx)
		if x = c.current.Load(); x.provisional {
			d.Source = SourceFallback
		}
	}
	if count = int64(asked); count < 0 || count > limit.MaxCount {
		d.Reason = ReasonInvalid
	}
	return x, max(count, 1), d.Reason == ReasonNone
}

// decideAll asks the guards and then the rules of a selection.
func (c *Controller) decideAll(ctx context.Context, x *index, s selection, req *Request, count int64, how style, arm bool, d *Decision) {
	t, ok := c.passGuards(x, &s, req, count, how.peek, d)
	if !ok {
		return
	}
	if len(s.rules)+len(s.counted) == 0 {
		c.countUncovered(req)
	}
	var buffer [4]claim
	claims := buffer[:0]
	for _, r := range s.rules {
		if key, applies := r.keyFor(req); applies {
			claims = append(claims, claim{Claim: tokens.Claim{Rule: r.Rule, Key: key}, rule: r, checks: true, counts: r.Related == ""})
		}
	}
	for _, r := range s.counted {
		// What the rule selects narrows whom it refuses, not whom it counts.
		key := r.key(req)
		claims = append(claims, claim{Claim: tokens.Claim{Rule: r.Rule, Key: key}, rule: r, counts: true})
	}
	c.decideClaims(ctx, claims, limit.Ask{Count: count, Priority: req.Priority}, how, arm, t, d)
}

// ReserveRule is [Controller.Reserve] for one named rule. Other rules, breakers,
// lists and system protection take no part. A disabled rule admits.
func (c *Controller) ReserveRule(ctx context.Context, req RuleRequest) (d Decision) {
	x, count, ok := c.begin(ctx, req.Count, style{}, &d)
	if !ok {
		return d
	}
	r := x.byName[req.Rule]
	if r == nil || len(req.Keys) > maxKeys {
		d.Reason = ReasonInvalid
		return d
	}
	if r.Disabled {
		d.Allowed = true
		return d
	}
	keys := []string{""}
	if r.Keyed() && len(req.Keys) > 0 {
		keys = r.Keys.Distinct(req.Keys)
	}
	claims := make([]claim, len(keys))
	for i, key := range keys {
		claims[i] = claim{Claim: tokens.Claim{Rule: r.Rule, Key: key}, rule: r, checks: true, counts: r.Related == ""}
	}
	d.at = c.clock()
	c.decideClaims(ctx, claims, limit.Ask{Count: count, Priority: req.Priority}, style{undoable: true}, false, nil, &d)
	return d
}

// decideClaims charges all the claims or none, and fills in the decision.
func (c *Controller) decideClaims(ctx context.Context, claims []claim, ask limit.Ask, how style, arm bool, t *ticket, d *Decision) {
	local, remote, shadows := sortClaims(claims)
	patience := how.patience(ctx)
	refusal := ReasonLimit

	// Local rules are charged last, so that their tokens are not held during a
	// round trip. They are asked first too, to save one that would be in vain.
	admitted := decideLocal(local, d.at, ask, patience, !how.peek && len(remote) == 0, arm && len(remote) == 0)
	if !admitted {
		claims = local
	} else if len(remote) > 0 {
		admitted, refusal = c.decideRemote(ctx, remote, ask, patience, how.peek, d)
		if admitted && len(local) > 0 && !how.peek {
			if admitted = decideLocal(local, c.clock(), ask, patience, true, false); !admitted {
				c.giveBack(remote, ask.Count, false)
			}
		}
	}

	if admitted {
		if len(shadows) > 0 {
			// They go apart from the rules that can refuse, so that nobody waits for them.
			c.decideRemote(ctx, shadows, ask, patience, how.peek, d)
		}
		d.admit(claims)
	} else {
		d.refuseBy(claims, refusal, how)
	}
	if how.peek {
		return
	}
	if !admitted || !how.tentative {
		count(claims, ask.Count, d)
	}
	if !admitted {
		t.cancel()
		return
	}
	if how.undoable || d.Wait > 0 || holdsSlots(claims) {
		if t == nil {
			t = &ticket{controller: c, at: d.at, count: ask.Count}
		}
		t.claims = slices.Clone(claims)
	}
	d.ticket = t
}

// sortClaims divides claims into local ones, in locking order, those of cluster
// rules that can refuse, and those of cluster rules that are shadows.
func sortClaims(claims []claim) (local, remote, shadows []claim) {
	for i := range claims {
		for j := i; j > 0 && claims[j].rule.before(claims[j-1].rule); j-- {
			claims[j], claims[j-1] = claims[j-1], claims[j]
		}
	}
	i := 0
	for i < len(claims) && !claims[i].rule.cluster {
		i++
	}
	j := i
	for j < len(claims) && !claims[j].Rule.Shadow {
		j++
	}
	return claims[:i], claims[i:j], claims[j:]
}

func (r *rule) before(other *rule) bool {
	if r.cluster != other.cluster {
		return other.cluster
	}
	if r.cluster && r.Shadow != other.Shadow {
		return other.Shadow
	}
	return r.state.serial < other.state.serial
}

// decideRemote hands claims to the token source.
func (c *Controller) decideRemote(ctx context.Context, claims []claim, ask limit.Ask, patience int64, peek bool, d *Decision) (admitted bool, refusal Reason) {
	call, _ := c.calls.Get().(*tokens.Call)
	defer c.calls.Put(call)
	*call = tokens.Call{Claims: call.Claims[:0], Count: ask.Count, Patience: patience, Priority: ask.Priority, Peek: peek}
	for i := range claims {
		call.Claims = append(call.Claims, claims[i].Claim)
	}
	c.wiring.Source.Take(ctx, d.at, call)
	for i := range claims {
		claims[i].Claim = call.Claims[i]
	}
	if call.Fallback {
		d.Source = SourceFallback
	} else if d.Source == SourceLocal {
		d.Source = SourceCluster
	}
	switch {
	case call.Cancelled:
		return false, ReasonCancelled
	case call.Unavailable:
		return false, ReasonUnavailable
	}
	return call.Admitted(), ReasonLimit
}

// giveBack undoes the charged claims, or only frees their slots.
func (c *Controller) giveBack(claims []claim, count int64, slotsOnly bool) {
	for i := range claims {
		switch cl := &claims[i]; {
		case !cl.Charged || (slotsOnly && !cl.Rule.Params.Slots()):
		case cl.rule.cluster:
			c.wiring.Source.Give(cl.Claim, count)
		default:
			cl.rule.state.refund(&cl.Claim, count, c.clock())
		}
	}
}

func holdsSlots(claims []claim) bool {
	for i := range claims {
		if claims[i].Charged && claims[i].Rule.Params.Slots() {
			return true
		}
	}
	return false
}
