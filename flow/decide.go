package flow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/coverage"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// decide decides every request. It tries the cheapest way first: the gate of a resource's only
// rule, then decideQuickly for plain local rules, and then decideRules, which can decide anything.
func (c *Controller) decide(ctx context.Context, req *Request, how style, d *Decision) {
	x, count, ok := c.begin(ctx, req.Count, how, d)
	if !ok {
		return
	}
	plain := req.Costs == nil && req.Limits == nil
	if !plain {
		var err error
		if count, err = req.count(1); err != nil {
			d.Reason = ReasonInvalid
			return
		}
		how.settles = req.Costs != nil
	}
	route := x.route(req.Resource)
	var patterns []*pattern
	if route == nil {
		if patterns = x.fromFirstMatch(req.Resource); len(patterns)+len(x.defaultBreakers) == 0 && x.system == nil {
			coverage.Count(&c.uncovered, req.Resource)
			d.Allowed = true
			return
		}
	}
	d.at = c.clock()
	how.usual = plain && !how.peek && !how.undoable
	if route == nil {
		var buffer [4]*rule
		s := x.gather(selection{rules: buffer[:0]}, patterns, req.Resource)
		c.decideAll(ctx, x, &s, req, count, how, d)
		return
	}
	if r := &route.solo; r.state != nil && how.usual {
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
	c.decideAll(ctx, x, &route.selection, req, count, how, d)
}

// refuses answers only for one token: a larger count may have longer to wait, or never fit.
func (r *solo) refuses(now, count int64, priority bool) (retryAfter int64, refused bool) {
	if priority || count > 1 {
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
		if x = c.awaitRules(ctx); x.provisional {
			d.Source = SourceFallback
		}
	}
	if count = int64(asked); count < 0 || count > limit.MaxCount {
		d.Reason = ReasonInvalid
	}
	return x, max(count, 1), d.Reason == ReasonNone
}

// awaitRules returns the rules in force, after a short wait for the cluster's first.
func (c *Controller) awaitRules(ctx context.Context) *index {
	if c.current.Load().provisional {
		c.wiring.Source.Await(ctx)
	}
	return c.current.Load()
}

// decideAll asks the guards and then the rules of a selection.
func (c *Controller) decideAll(ctx context.Context, x *index, s *selection, req *Request, count int64, how style, d *Decision) {
	var t *ticket
	if len(s.access)+len(s.breakers) > 0 || x.system != nil {
		var ok bool
		if t, ok = c.passGuards(x, s, req, count, how.peek, d); !ok {
			return
		}
	}
	how.usual = how.usual && s.quick
	if how.usual && s.decideQuickly(req, count, d) {
		if d.Allowed {
			d.ticket = t
		} else {
			t.cancel()
		}
		if d.Rule == "" {
			c.countUncovered(req, s.rules)
		}
		return
	}
	c.decideRules(ctx, s, req, count, how, t, d)
}

// decideRules asks the rules of a selection. The ticket is that of the guards, or nil.
func (c *Controller) decideRules(ctx context.Context, s *selection, req *Request, count int64, how style, t *ticket, d *Decision) {
	var buffer [4]claim
	claims, err := s.appendClaims(buffer[:0], req, count)
	if err != nil {
		t.cancel()
		d.refuse(ReasonInvalid, claims[len(claims)-1].Rule.Name, 0)
		return
	}
	if len(claims) == 0 {
		c.countUncovered(req, s.rules)
	}
	onlyCheckSlots(ctx, claims)
	how.priority = req.Priority
	c.decideClaims(ctx, claims, how, t, d)
}

// ReserveRule is [Controller.Reserve] for one named rule, whose unit the count is in.
// Other rules, breakers, lists and system protection take no part. A disabled rule admits.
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
		claims[i] = claim{Claim: tokens.Claim{Rule: r.Rule, Key: key, Count: count}, rule: r, checks: true, counts: r.Related == ""}
	}
	onlyCheckSlots(ctx, claims)
	d.at = c.clock()
	c.decideClaims(ctx, claims, style{undoable: true, priority: req.Priority}, nil, &d)
	return d
}

// decideClaims charges all the claims or none, and fills in the decision.
func (c *Controller) decideClaims(ctx context.Context, claims []claim, how style, t *ticket, d *Decision) {
	local, remote, shadows := sortClaims(claims)
	patience := how.patience(ctx)

	// Local rules are charged last, so that their tokens are not held during a
	// round trip. They are asked first too, to save one that would be in vain.
	if !c.decideLocal(local, d.at, how, patience, len(remote) == 0) {
		d.refuseBy(local, ReasonLimit, how)
		c.conclude(local, how, t, d)
		c.postponeRetry(ctx, local, remote, how, patience, d)
		return
	}
	if len(remote) > 0 {
		admitted, refusal := c.decideRemote(ctx, remote, how, patience, d)
		if admitted && len(local) > 0 && !how.peek {
			if admitted = c.decideLocal(local, c.clock(), how, patience, true); !admitted {
				c.giveBack(remote, false)
			}
		}
		if !admitted {
			d.refuseBy(claims, refusal, how)
			c.conclude(claims, how, t, d)
			return
		}
	}
	if len(shadows) > 0 {
		// They go apart from the rules that can refuse, so that nobody waits for them.
		c.decideRemote(ctx, shadows, how, patience, d)
	}
	d.admit(claims, how)
	c.conclude(claims, how, t, d)
}

// conclude counts a decision, and gives an admission its ticket if it needs one.
func (c *Controller) conclude(claims []claim, how style, t *ticket, d *Decision) {
	if how.peek {
		return
	}
	if !d.Allowed || !how.tentative {
		count(claims, d)
	}
	if !d.Allowed {
		t.cancel()
		return
	}
	if how.undoable || how.settles || d.Wait > 0 || needsTicket(claims) {
		if t == nil {
			t = &ticket{controller: c, at: d.at}
		}
		t.claims = slices.Clone(claims)
	}
	d.ticket = t
}

// postponeRetry looks at the cluster rules of a request that a local rule has refused,
// and puts the retry off if one of them would refuse for longer. A local rule that is
// refusing a flood goes on shielding the cluster from it.
func (c *Controller) postponeRetry(ctx context.Context, local, remote []claim, how style, patience int64, d *Decision) {
	if len(remote) == 0 || d.Reason == ReasonTooLarge || worstOf(local).rule.state.refusals.flooded(d.at) {
		return
	}
	how.peek = true
	theirs := Decision{at: d.at}
	if _, reason := c.decideRemote(ctx, remote, how, patience, &theirs); reason != ReasonLimit {
		return
	}
	if worst := worstOf(remote); worst != nil && worst.outlasts(worstOf(local)) {
		theirs.refuseBy(remote, ReasonLimit, how)
		*d = theirs
	}
}

// decideRemote hands claims to the token source.
func (c *Controller) decideRemote(ctx context.Context, claims []claim, how style, patience int64, d *Decision) (admitted bool, refusal Reason) {
	call, _ := c.calls.Get().(*tokens.Call)
	defer c.calls.Put(call)
	*call = tokens.Call{Claims: call.Claims[:0], Patience: patience, Priority: how.priority, Peek: how.peek}
	for i := range claims {
		call.Claims = append(call.Claims, claims[i].Claim)
		call.Count = max(call.Count, claims[i].Count, 1)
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

// giveBack undoes the charged claims that are not settled, or only frees their slots.
func (c *Controller) giveBack(claims []claim, slotsOnly bool) {
	for i := range claims {
		cl := &claims[i]
		if !cl.Charged || cl.Count == 0 || cl.settled || (slotsOnly && !cl.Rule.Params.Slots()) {
			continue
		}
		if cl.rule.cluster {
			c.wiring.Source.Give(cl.Claim)
			continue
		}
		c.withBudget(cl.rule, cl.Key, cl.Terms, false, func(b *limit.Budget, p *limit.Params, now int64) {
			b.Refund(p, now, cl.At, cl.Count)
		})
	}
}
