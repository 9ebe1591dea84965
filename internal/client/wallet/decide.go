package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// Waiter is a call that waits for the leader. It may be used again once decided.
type Waiter struct {
	// Notify is called once the call is decided, except by Abandon.
	Notify func()

	call     *tokens.Call // nil once decided
	strict   bool
	first    uint64 // the id of its first ask
	open     int    // asks not yet answered
	deadline int64  // unless it is strict
}

// Strict reports a call that waits for a commit. The wallet sets it no deadline.
func (t *Waiter) Strict() bool { return t.strict }

// Decide decides a call if it can without the leader's answer. Otherwise the
// owner passes it to Enqueue at once.
func (w *Wallet) Decide(now int64, call *tokens.Call) bool {
	w.advance(now)
	var buffer [4]*line
	lines := w.open(call, buffer[:0])
	for i, l := range lines {
		if l == nil || call.Peek {
			continue
		}
		a := l.account
		w.offer(l, call.Count)
		if call.Count >= a.largest || w.now-a.largestAt > largestMemory {
			a.largest, a.largestAt = call.Count, w.now
		}
		if l.key == limit.Overflow && call.Claims[i].Key != l.key {
			a.meter.Overflow.Add(uint64(call.Count))
		}
		call.Claims[i].Key = l.key
	}
	return w.decide(call, lines) || w.postpone(call)
}

// open finds the lines of a call's claims; nil for a rule that was just removed.
func (w *Wallet) open(call *tokens.Call, lines []*line) []*line {
	for i := range call.Claims {
		c := &call.Claims[i]
		var l *line
		if a := w.accounts[c.Rule.ID]; a != nil {
			w.settle(a)
			l = a.line(c.Key, w.now)
			l.demand.add(w.now, 0) // in use: opening the next must not sweep it
			w.expire(l, w.now)
		} else {
			c.Verdict = limit.Verdict{OK: true, Remaining: -1}
		}
		lines = append(lines, l)
	}
	return lines
}

func (w *Wallet) decide(call *tokens.Call, lines []*line) bool {
	if w.live() {
		decided := w.decideLeased(call, lines)
		w.armAll(lines)
		return decided
	}
	if w.parks(lines) || (strict(lines) && w.stream.takesAsks() && !w.unlisted) {
		return false
	}
	w.decideFallback(call, lines)
	return true
}

func (w *Wallet) armAll(lines []*line) {
	for _, l := range lines {
		if l != nil {
			w.arm(l.account)
		}
	}
}

func strict(lines []*line) bool {
	for _, l := range lines {
		if l != nil && l.account.rule.Strict {
			return true
		}
	}
	return false
}

// parks reports a call that must not fall back during a planned hand-over,
// because the last checkpoint is meant to hold every token of its rule.
func (w *Wallet) parks(lines []*line) bool {
	if w.now >= w.handoverUntil {
		return false
	}
	for _, l := range lines {
		if l == nil {
			continue
		}
		if r := l.account.rule; r.Durable && !r.Shadow && r.Fallback.Kind != rules.FallbackAllow {
			return true
		}
	}
	return false
}

// decideLeased decides from leases and refusals that hold, if they are enough.
func (w *Wallet) decideLeased(call *tokens.Call, lines []*line) bool {
	unknown, refused := false, false
	for i, l := range lines {
		if l == nil {
			continue
		}
		c := &call.Claims[i]
		if at, stamp, ok := l.covers(w.now, call.Count); ok {
			c.At, c.Stamp = at, stamp
			c.Verdict = limit.Verdict{OK: true, Wait: at - w.now, Remaining: l.remaining + l.holding() - call.Count}
			if !c.Rule.Shadow {
				c.Verdict = c.Within(call.Patience)
			}
		} else if !call.Priority && w.refuses(l, call.Count) {
			c.Verdict = limit.Verdict{RetryAfter: max(0, l.refusal.retryAt-w.now), Remaining: l.remaining}
		} else {
			c.Verdict, unknown = limit.Verdict{OK: true}, true
		}
		refused = refused || c.Vetoes()
	}
	if refused || unknown || call.Peek {
		return refused || !unknown
	}
	for i, l := range lines {
		if c := &call.Claims[i]; l != nil && c.OK {
			l.spend(w.now, call.Count)
			w.admit(l, c.At, call.Count)
			w.refill(l, call.Count)
			c.Charged = true
		}
	}
	return true
}

// Enqueue makes a call that Decide could not decide wait for the leader.
func (w *Wallet) Enqueue(call *tokens.Call, waiter *Waiter) {
	var buffer [4]*line
	lines := w.open(call, buffer[:0])
	waiter.call, waiter.strict, waiter.deadline = call, strict(lines), w.now+w.config.Timeout
	w.enqueue(waiter, lines)
	w.armAll(lines)
}

func (w *Wallet) enqueue(waiter *Waiter, lines []*line) {
	call := waiter.call
	waiter.open = 0
	if !w.live() && w.parks(lines) {
		w.parked = append(w.parked, waiter)
		return
	}
	// A lease is of no use to a call that needs a round trip for another rule.
	leasable := !call.Peek && !waiter.strict
	for _, l := range lines {
		leasable = leasable && (l == nil || len(lines) == 1 || (l.params().Leasable() && l.params().Count >= smallestLeased))
	}
	waiter.first = w.flights.nextID()
	for i, l := range lines {
		if l == nil {
			continue
		}
		f := flight{line: l, waiter: waiter, claim: i, count: call.Count}
		if leasable && !l.refilling {
			f.want = max(0, l.demand.want(call.Count)-l.holding())
		} else if leasable && len(lines) == 1 && !call.Priority {
			f.riding = l.leasing
		}
		waiter.open++
		w.launch(f)
	}
}

// smallestLeased is the limit below which a twentieth is not a whole token.
const smallestLeased = 20

// Abandon stops a call's wait because its context ended, and reports whether it
// was still waiting. Unless it was cancelled, fallback decides it.
func (w *Wallet) Abandon(now int64, waiter *Waiter, cancelled bool) bool {
	if waiter.call == nil {
		return false
	}
	w.advance(now)
	w.flights.detach(waiter)
	w.unpark(waiter)
	if cancelled {
		waiter.call.Cancelled, waiter.call = true, nil
	} else {
		w.giveUp(waiter)
	}
	return true
}

// giveUp decides a waiting call without the leader.
func (w *Wallet) giveUp(waiter *Waiter) {
	call := waiter.call
	waiter.call = nil
	var buffer [4]*line
	lines := w.open(call, buffer[:0])
	w.decideFallback(call, lines)
	w.armAll(lines)
}

func (w *Wallet) unpark(waiter *Waiter) {
	for i, parked := range w.parked {
		if parked == waiter {
			w.parked = append(w.parked[:i], w.parked[i+1:]...)
			return
		}
	}
}

// retry puts a call whose asks are void, or that was parked, through again.
func (w *Wallet) retry(waiter *Waiter) {
	var buffer [4]*line
	lines := w.open(waiter.call, buffer[:0])
	if w.decide(waiter.call, lines) {
		waiter.call = nil
		waiter.Notify()
		return
	}
	w.enqueue(waiter, lines)
}

// Give returns the tokens, or frees the slots, of a charged claim.
func (w *Wallet) Give(now int64, c *tokens.Claim, n int64) {
	w.advance(now)
	if c.Pending != nil {
		w.givePending(c.Pending)
		return
	}
	a := w.accounts[c.Rule.ID]
	if a == nil || a.rule.Params.Slots() != c.Rule.Params.Slots() {
		return
	}
	w.settle(a)
	defer w.arm(a)
	l := a.line(c.Key, w.now)
	l.refusal = refusal{}
	p := l.params()
	if p.Slots() {
		n = min(n, l.held)
		l.held -= n
		w.journal.add(record{line: l, count: -n}, w.stream.welcomed)
		return
	}
	l.history.Remove(p.Date(c.At), n)
	if l.lastAt == c.At {
		l.lastCount = 0
	}
	if f := l.fallback; f != nil && f.generation == w.generation {
		f.limiter.Refund(f.params, w.now, c.At, n)
	}
	stamp := c.Stamp
	if stamp == 0 {
		unheard := l.unreported.Remove(p.Date(c.At), n)
		l.since -= unheard
		stamp, n = p.Date(c.At)+w.stream.offset, n-unheard
	}
	w.giveBack(l, stamp, n)
}

// giveBack tells the ledger that n tokens it charged will not be used.
func (w *Wallet) giveBack(l *line, stamp, n int64) {
	if n > 0 {
		if l.account.only != nil {
			l.since -= n
		}
		w.journal.add(record{line: l, count: -n, stamp: stamp}, w.stream.welcomed)
	}
}
