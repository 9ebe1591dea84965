package wallet

import "github.com/sluice/sluice/internal/tokens"

// maxPending bounds the claims that await the leader with no caller waiting, and
// so with nothing to slow their callers down. Fallback judges further ones.
const maxPending = 1024

// postpone admits a call at once if it has only shadow rules, and reports whether
// it did. Their verdicts are counted when the leader has given them.
func (w *Wallet) postpone(call *tokens.Call) bool {
	for i := range call.Claims {
		if !call.Claims[i].Rule.Shadow {
			return false
		}
	}
	for i := range call.Claims {
		c := &call.Claims[i]
		if c.OK, c.Remaining = true, -1; !call.Peek {
			c.Charged, c.Pending = true, w.pend(tokens.Claim{Rule: c.Rule, Key: c.Key}, call)
		}
	}
	return true
}

// pend asks about one claim of a call, on behalf of a caller who has gone on.
func (w *Wallet) pend(claim tokens.Claim, call *tokens.Call) *tokens.Pending {
	p := &tokens.Pending{Call: tokens.Call{Claims: []tokens.Claim{claim}, Count: call.Count, Patience: call.Patience, Priority: call.Priority}}
	waiter := &Waiter{call: &p.Call, deadline: w.now + w.config.Timeout, Notify: func() { w.conclude(p) }}
	if w.pending++; w.pending <= maxPending {
		w.retry(waiter)
	} else {
		w.giveUp(waiter)
		waiter.Notify()
	}
	return p
}

// conclude counts the verdict on a pending claim.
func (w *Wallet) conclude(p *tokens.Pending) {
	w.pending--
	p.Decided = true
	c, n := &p.Claims[0], uint64(p.Count)
	if a := w.accounts[c.Rule.ID]; a != nil {
		if c.OK {
			a.meter.Admitted.Add(n)
		} else {
			a.meter.ShadowRefused.Add(n)
		}
		if p.Fallback {
			a.meter.Fallback.Add(n)
		}
	}
	if p.Given {
		w.givePending(p)
	}
}

// givePending returns what a pending claim took, now or once it is decided.
func (w *Wallet) givePending(p *tokens.Pending) {
	p.Given = true
	if c := &p.Claims[0]; p.Decided && c.Charged {
		w.Give(w.now, c, p.Count)
	}
}
