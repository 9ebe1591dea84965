package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// maxPending bounds the claims that await the leader with no caller waiting, and
// so with nothing to slow their callers down. Fallback judges further ones.
const maxPending = 1024

// postpone admits a call at once if it has only shadow rules and would have to wait,
// and reports whether it did. Their verdicts are counted when a node has given them.
func (w *Wallet) postpone(waiter *Waiter, parts []part) bool {
	call := waiter.call
	for i := range call.Claims {
		if !call.Claims[i].Rule.Shadow {
			return false
		}
	}
	if waiter.Usage != nil || (!w.live() && w.standIn() == nil) {
		return false
	}
	for i := range parts {
		c := &call.Claims[i]
		if c.Verdict = (limit.Verdict{OK: true, Remaining: -1}); !call.Peek {
			c.Charged, c.Pending = true, w.pend(tokens.Claim{Rule: c.Rule, Key: c.Key, Terms: c.Terms, Count: c.Count}, call)
		}
	}
	return true
}

// pend asks about one claim of a call, on behalf of a caller who has gone on.
func (w *Wallet) pend(claim tokens.Claim, call *tokens.Call) *tokens.Pending {
	p := &tokens.Pending{Call: tokens.Call{Claims: []tokens.Claim{claim}, Patience: call.Patience, Priority: call.Priority}}
	waiter := &Waiter{call: &p.Call, askedAt: w.now, Notify: func() { w.countPending(p) }}
	if w.pending++; w.pending <= maxPending {
		w.retry(waiter)
	} else {
		w.giveUp(waiter)
		waiter.finish()
	}
	return p
}

// countPending counts the verdict on a pending claim.
func (w *Wallet) countPending(p *tokens.Pending) {
	w.pending--
	p.Decided = true
	c, n := &p.Claims[0], uint64(p.Claims[0].Count)
	if r := w.rules[c.Rule.ID]; r != nil {
		if c.OK {
			r.meter.Admitted.Add(n)
		} else {
			r.meter.RefuseShadow(c, w.now)
		}
		if p.Fallback {
			r.meter.Fallback.Add(n)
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
		w.Give(w.now, c)
	}
}
