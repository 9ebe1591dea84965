package wallet

import (
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// Waiter is a call that may have to wait for a node. It may be used again once decided.
type Waiter struct {
	// Notify is called once a call that had to wait is decided, except by Abandon.
	Notify func()
	// Usage, if not nil, makes the call a question, and gets an answer for each claim.
	Usage []limit.Usage
	// Adjustment, if not nil, is made to each budget of a call that also has Usage.
	Adjustment *wire.Adjustment
	// Error is the leader's word for why it could not carry the call out.
	Error string

	call   *tokens.Call // nil once decided
	byNode []bool       // for each claim, whether a stand-in judges it
	first  uint64       // the id of its first ask
	open   int          // asks not yet answered
	// repeats has, for each claim, one more than the id of an ask that the leader left unanswered.
	repeats []uint64

	askedAt int64
	dueAt   int64 // when it stops waiting for the present node
	strict  bool
	hurried bool // its caller's deadline has passed
	reasked bool
	sent    bool
}

// StoodIn reports that a stand-in had a part in deciding the call.
func (t *Waiter) StoodIn() bool { return slices.Contains(t.byNode, true) }

// Sent reports that a node may have had the call.
func (t *Waiter) Sent() bool { return t.sent }

// Strict reports a call that waits for a commit. The wallet sets it no deadline.
func (t *Waiter) Strict() bool { return t.strict }

// part is what a client has of one claim.
type part struct {
	rule   *rule   // nil for one that was just removed
	budget *budget // nil if nothing is known of it
}

// Decide decides a call at once and reports true, or makes it wait for a node.
func (w *Wallet) Decide(now int64, call *tokens.Call, waiter *Waiter) bool {
	w.advance(now)
	var buffer [4]part
	parts := w.open(call, !call.Peek, buffer[:0])
	defer w.armAll(parts)
	waiter.byNode, waiter.repeats = waiter.byNode[:0], nil
	if waiter.Usage == nil && w.live() && w.decideLeased(call, parts) {
		return true
	}
	waiter.call, waiter.askedAt, waiter.hurried, waiter.reasked, waiter.Error = call, w.now, false, false, ""
	waiter.strict = waiter.Adjustment != nil || slices.ContainsFunc(parts, func(p part) bool { return p.rule != nil && p.rule.Strict })
	if w.postpone(waiter, parts) || w.ask(waiter, parts) {
		waiter.call = nil
	}
	return waiter.call == nil
}

// open finds the parts of a call and shuts their gates. Offered counts the call as demand.
func (w *Wallet) open(call *tokens.Call, offered bool, parts []part) []part {
	for i := range call.Claims {
		c := &call.Claims[i]
		p := part{rule: w.rules[c.Rule.ID]}
		switch r := p.rule; {
		case r == nil:
			c.Verdict = limit.Verdict{OK: true, Remaining: -1}
		case r.shared != nil:
			if w.settle(r); offered {
				w.offer(r, c.Count)
			}
			p.budget = w.budgetOf(r, "", c.Terms)
		case offered:
			p.budget = w.cache.offer(r, c.Key, c.Terms, w.now, c.Count)
		default:
			p.budget = w.budgetOf(r, c.Key, c.Terms)
		}
		if p.budget != nil {
			w.expire(p.budget, w.now)
		}
		parts = append(parts, p)
	}
	return parts
}

// budgetOf returns what the client has of a budget, or nil.
func (w *Wallet) budgetOf(r *rule, key string, terms limit.Terms) *budget {
	switch {
	case r.shared == nil:
		return w.cache.find(r, key, terms)
	case terms == "":
		return &r.shared.budget
	}
	return nil
}

func (w *Wallet) armAll(parts []part) {
	for _, p := range parts {
		if p.rule != nil {
			w.settle(p.rule) // another part may have armed it
			w.arm(p.rule)
		}
	}
}

// decideLeased decides from leases and refusals that hold, if they are enough.
func (w *Wallet) decideLeased(call *tokens.Call, parts []part) (decided bool) {
	unknown := false
	admitted := limit.AllOrNone(len(parts), func(i int) bool {
		if parts[i].rule != nil && !w.judgeLeased(call, &call.Claims[i], parts[i].budget) {
			unknown = true
		}
		return call.Claims[i].Vetoes()
	}, func(i int) {
		if c, b := &call.Claims[i], parts[i].budget; !unknown && !call.Peek && b != nil && c.OK && c.Count > 0 {
			b.spend(w.now, c.Count)
			w.admit(b.rule, c.At, c.Count)
			w.refill(b, c.Count)
			c.Charged = true
		}
	})
	return !unknown || (!admitted && refusedAlone(call, parts))
}

// refusedAlone reports a refusal that is repeated without asking the call's other rules,
// which might refuse for longer: no retry would help, or it shields the leader from a flood.
func refusedAlone(call *tokens.Call, parts []part) bool {
	for i, p := range parts {
		if c := &call.Claims[i]; c.Vetoes() && (c.Never || p.budget.demand.want(max(c.Count, 1)) > 0) {
			return true
		}
	}
	return false
}

// judgeLeased reports whether the client knows a claim's verdict.
func (w *Wallet) judgeLeased(call *tokens.Call, c *tokens.Claim, b *budget) bool {
	c.Verdict = limit.Verdict{OK: true}
	if b == nil {
		return false
	}
	if at, stamp, ok := b.covers(w.now, c.Count); ok {
		c.At, c.Stamp = at, stamp
		c.Verdict = patient(call, c, limit.Verdict{OK: true, Wait: at - w.now, Remaining: b.remaining + b.holding() - c.Count})
		return true
	}
	if !call.Priority && w.refuses(b, c.Count) {
		c.Verdict = b.refused(w.now, c)
		return true
	}
	return false
}

// patient turns a wait that the caller will not sit out into a refusal.
func patient(call *tokens.Call, c *tokens.Claim, v limit.Verdict) limit.Verdict {
	if c.Rule.Shadow {
		return v
	}
	return v.Within(call.Patience)
}

// ask sends a call to whoever decides it at present. It reports whether that was
// the client itself.
func (w *Wallet) ask(waiter *Waiter, parts []part) (decided bool) {
	waiter.open = 0
	switch {
	case !slices.ContainsFunc(parts, func(p part) bool { return p.rule != nil }):
		return true
	case w.live() || (waiter.strict && w.leader().takesAsks() && !w.unlisted && !w.closing):
		w.askLeader(waiter, parts)
	case w.keysPending && w.prompt(w.leader()) && !w.unlisted && w.parks(waiter, parts):
		w.askLeader(waiter, parts) // the successor is there, and only keys have yet to move to it
	case w.parks(waiter, parts):
		w.parked = append(w.parked, waiter)
		w.await(waiter, waiter.askedAt+w.config.Timeout)
	default:
		return w.askStandIn(waiter, parts)
	}
	return false
}

// parks reports a call that waits for the successor during a planned hand-over,
// because neither a stand-in nor a share may decide one of its checkpointed rules.
func (w *Wallet) parks(waiter *Waiter, parts []part) bool {
	return w.now < w.handoverUntil && (waiter.Adjustment != nil || slices.ContainsFunc(parts, func(p part) bool {
		r := p.rule
		return r != nil && r.Durable && !r.Shadow && !r.shares() && r.Fallback.Kind != rules.FallbackAllow
	}))
}

func (w *Wallet) askLeader(waiter *Waiter, parts []part) {
	call := waiter.call
	// A lease is of no use to a call that needs a round trip for another rule.
	leasable := !call.Peek && !waiter.strict
	for _, p := range parts {
		if r := p.rule; r != nil && len(parts) > 1 {
			leasable = leasable && p.budget != nil && r.Params.Leasable() && r.Params.Count >= wire.SmallestLeased
		}
	}
	for i, p := range parts {
		if p.rule == nil {
			continue
		}
		f, b := newFlight(waiter, i, p), p.budget
		switch {
		case b == nil:
		case waiter.Usage != nil:
			w.surrender(b) // leased tokens would count as used
		case leasable && !b.refilling:
			f.want = max(0, b.demand.want(f.count)-b.holding())
		case leasable && len(parts) == 1 && !call.Priority:
			f.queued = b.leasing
		}
		w.launch(w.leader(), f)
	}
	w.await(waiter, waiter.askedAt+w.config.Timeout/2)
}

// retry puts a call whose asks are void, or that was parked, through again.
func (w *Wallet) retry(waiter *Waiter) {
	var buffer [4]part
	parts := w.open(waiter.call, false, buffer[:0])
	waiter.byNode, waiter.call.Fallback = waiter.byNode[:0], false
	if (waiter.Usage == nil && w.live() && w.decideLeased(waiter.call, parts)) || w.ask(waiter, parts) {
		waiter.finish()
	}
	w.armAll(parts)
}

func (t *Waiter) finish() {
	t.call = nil
	t.Notify()
}

// giveUp decides a waiting call without any node.
func (w *Wallet) giveUp(waiter *Waiter) {
	var buffer [4]part
	parts := w.open(waiter.call, false, buffer[:0])
	waiter.byNode = waiter.byNode[:0]
	w.decideAway(waiter, parts, true)
	w.armAll(parts)
}

// Abandon stops a call's wait, and reports whether it was still waiting. Unless it
// was cancelled, fallback decides it.
func (w *Wallet) Abandon(now int64, waiter *Waiter, cancelled bool) bool {
	if waiter.call == nil {
		return false
	}
	w.advance(now)
	waiter.call.Cancelled = cancelled
	if w.detach(waiter); !cancelled {
		w.giveUp(waiter)
	}
	waiter.call = nil
	return true
}
