package wallet

import "slices"

const (
	// shortestWait is how long a leader is given however soon a caller's deadline is.
	// A call that fell back while the leader is well would be admitted beyond the limit.
	shortestWait = 10 * millisecond
	// If the client itself was held up, the answers are likely there and not yet read,
	// so a timeout that is noticed more than stall late is put off by grace, once.
	stall = 5 * millisecond
	grace = 2 * millisecond
)

// await sets when a call stops waiting where it is.
func (w *Wallet) await(waiter *Waiter, until int64) {
	if waiter.dueAt = max(until, w.now); waiter.strict {
		waiter.dueAt = unset
	}
	w.dueAt = min(w.dueAt, waiter.dueAt)
}

// Hurry notes that the deadline of a waiting call has passed. If the leader does
// not answer within moments, it is taken to be slow.
func (w *Wallet) Hurry(now int64, waiter *Waiter) {
	if w.advance(now); waiter.call != nil {
		waiter.hurried = true
		w.await(waiter, min(waiter.dueAt, max(waiter.askedAt+shortestWait, w.now+grace)))
	}
}

// silentAt is when the leader will have left a message unanswered too long.
func (w *Wallet) silentAt() int64 {
	if ch := w.leader(); w.reason == "" && len(ch.unacked) > 0 {
		return ch.unacked[0].at + max(patience, w.config.Timeout)
	}
	return unset
}

func (w *Wallet) timeOut() {
	if w.now >= w.handoverUntil && w.reason == ReasonHandover {
		w.reason = ReasonUnreachable
		w.unpark()
	}
	if w.now >= w.silentAt() {
		w.leaderSlow()
	}
	if w.now < w.dueAt {
		return
	}
	if w.now-w.dueAt > stall && !w.graced {
		w.dueAt, w.graced = w.now+grace, true
		return
	}
	w.dueAt, w.graced = unset, false
	due := func(waiter *Waiter, _ bool) bool {
		if waiter.dueAt > w.now {
			w.dueAt = min(w.dueAt, waiter.dueAt)
		}
		return waiter.dueAt <= w.now
	}
	w.timeOutLeader(w.leader().waiters(due))
	for i := 1; i < Peers; i++ {
		for _, waiter := range w.channels[i].waiters(due) {
			w.timeOutStandIn(&w.channels[i], waiter)
		}
	}
	for _, waiter := range slices.Clone(w.parked) {
		if due(waiter, false) {
			w.detach(waiter)
			w.giveUp(waiter)
			waiter.finish()
		}
	}
}

// timeOutLeader looks at calls that have waited half their time. One that a
// stand-in can answer in the other half goes there, and the others wait on.
func (w *Wallet) timeOutLeader(due []*Waiter) {
	for _, waiter := range due {
		deadline := waiter.askedAt + w.config.Timeout
		// The call may have spent its time here, queued behind a lease or other calls.
		lateAt := w.now - w.leader().waited(w.now) + w.config.Timeout/2
		switch {
		case w.now >= deadline || waiter.hurried || (w.now >= lateAt && w.hedges(waiter)):
			w.leaderSlow()
			return
		case w.now < lateAt:
			w.await(waiter, min(lateAt, deadline))
		default:
			w.await(waiter, deadline)
		}
	}
}

func (w *Wallet) hedges(waiter *Waiter) bool {
	// A leader that is far away always takes this long.
	if w.leader().quickest > w.config.Timeout/4 || w.standIn() == nil {
		return false
	}
	for i := range waiter.call.Claims {
		c := &waiter.call.Claims[i]
		if r := w.rules[c.Rule.ID]; r != nil && w.needsNode(r, c) {
			return true
		}
	}
	return false
}

func (w *Wallet) leaderSlow() {
	if w.reason == "" {
		w.fallBack(ReasonSlow)
	}
	w.leader().delay = max(w.leader().delay, w.config.Timeout)
	w.release(w.leader(), false)
}

// awaitStandIn has a call look again as soon as its stand-in may be passed over. That
// goes by the node's silence and not by the call's wait, so that two silent nodes leave
// time for a third.
func (w *Wallet) awaitStandIn(ch *channel, waiter *Waiter) {
	half := max(w.config.Timeout/2, 1)
	w.await(waiter, min(waiter.askedAt+w.config.Timeout, w.now+half-ch.waited(w.now)%half))
}

func (w *Wallet) timeOutStandIn(ch *channel, waiter *Waiter) {
	deadline := waiter.askedAt + w.config.Timeout
	next := w.standIn()
	if w.now < deadline && !w.live() && (next == ch || next == nil) {
		w.awaitStandIn(ch, waiter)
		return
	}
	w.detach(waiter)
	if w.now < deadline {
		w.retry(waiter)
		return
	}
	w.giveUp(waiter)
	waiter.finish()
}
