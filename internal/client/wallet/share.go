package wallet

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// fallback is the client's own limiter for a rule without `per`, for one outage.
type fallback struct {
	generation uint32
	fraction   float64
	budget     *limit.Budget
	params     *limit.Params
	began      int64
	paidAt     int64 // when the share has paid for its last oversize call
}

// share is the client's part of a rule without `per`.
type share struct {
	fraction float64 // of the rate
	// tokens is whole slots, or what it had left of a long window at an instant.
	tokens, at int64
	counted    bool // tokens is known
	reserved   bool // a leader keeps it in reserve
}

func (w *Wallet) shareOf(r *rule) share {
	s := share{fraction: 1 / float64(w.config.ExpectedNodes), at: w.now}
	switch told := r.shared.share; {
	case told != nil:
		s.fraction, s.tokens, s.at = told.GetFraction(), told.GetTokens(), r.shared.heardAt
	case w.even != nil:
		from := w.even.GetOffset()
		s.fraction, s.tokens = w.even.GetFraction(), wire.Portion(r.Params.Burst(), from, from+w.even.GetFraction())
	default:
		return s // it started during an outage
	}
	s.counted, s.reserved = r.Params.Long() || r.Params.Slots(), s.fraction > 0
	if !s.reserved {
		// As for a door that was never asked for this rule. It takes the least that a share can be.
		s.fraction = 0.1 / float64(max(w.even.GetSessions(), 1))
	}
	return s
}

// divisible reports that the client's share of a rule without `per` holds a whole call a window.
func (w *Wallet) divisible(r *rule, c *tokens.Claim) bool {
	s, n := w.shareOf(r), max(c.Count, 1)
	switch {
	case c.Terms != "":
		return false
	case !s.reserved && (s.counted || !w.leader().welcomed):
		// Beside a slow leader it keeps to the least share of a rate instead, since the
		// stand-in could add a whole limit to what the others admit.
		return false
	case s.counted:
		return s.tokens >= n
	}
	p := r.Params
	return s.fraction*p.Count >= float64(n) && (n == 1 || p.MaxWait > 0 || s.fraction*p.Burst() >= float64(n))
}

// ownSlots is how many concurrency slots of a budget the client may hold by itself.
func (w *Wallet) ownSlots(r *rule, whole *limit.Params) int64 {
	if r.Fallback.Kind == rules.FallbackLimit {
		return int64(r.Fallback.Limit.Count)
	}
	fraction := w.keyFraction()
	if r.shared != nil {
		s := w.shareOf(r)
		if fraction = s.fraction; s.counted {
			return s.tokens
		}
	}
	return int64(min(whole.Burst(), max(1, whole.Burst()*fraction)))
}

// fallbackOf returns a rule's limiter for this outage. It starts out charged with
// what was spent before, so that losing the leader gives nobody a fresh budget.
func (w *Wallet) fallbackOf(r *rule) *fallback {
	state := r.shared
	// The client acknowledges a lower share even in fallback, so it must keep to it.
	s := w.shareOf(r)
	if f := state.fallback; f != nil && f.generation == w.generation && f.fraction <= s.fraction {
		return f
	}
	f := &fallback{generation: w.generation, fraction: s.fraction, began: w.now}
	if r.Fallback.Kind == rules.FallbackLimit {
		s, f.params = share{at: w.now}, r.Own(1).Params
	} else if s.counted {
		f.params = r.Params.Share(max(s.fraction, float64(s.tokens)/max(r.Params.Burst(), 1)))
	} else {
		f.params = r.Params.Share(s.fraction)
	}
	state.fallback, f.budget = f, limit.NewBudget(f.params, s.at-2*f.params.Horizon)
	if s.counted {
		f.budget.Warm(f.params, s.at, state.warmth)
		f.budget.Drain(f.params, s.at, s.tokens)
		if state.since > 0 && state.share != nil {
			f.budget.Carry(f.params, w.now, w.now, state.since)
		}
		return f
	}
	state.history.Forget(r.Params, w.now)
	if f.oversize(r, 1) && state.lastAt != 0 {
		f.paidAt = state.lastAt + f.price(1)
	}
	f.budget.Warm(f.params, w.now, state.warmth)
	for at, n := range state.history.All() {
		f.budget.Carry(f.params, w.now, at, n)
	}
	return f
}

// oversize reports a call that is larger than a window of the share. It is admitted
// whole, and the share then admits nothing until it has paid for it.
func (f *fallback) oversize(r *rule, n int64) bool {
	p := f.params
	return r.shares() && p != r.Params && p.Count > 0 && (p.Count < 1 || float64(n) > max(p.Count, p.Burst()))
}

// price is how long the share takes to earn n tokens.
func (f *fallback) price(n int64) int64 {
	return int64(max(1, min(float64(n)*f.params.Interval(), limit.Forever)))
}

// turn is when a share may next admit a call. The first oversize call of an outage
// waits for an instant that differs from client to client, or all would admit theirs
// at once, and go on doing so in step.
func (w *Wallet) turn(r *rule, n int64) int64 {
	f := r.shared.fallback
	// A client that nobody has counted yet begins with one token in hand.
	if !f.oversize(r, n) || (w.even == nil && n <= 1) {
		return f.paidAt
	}
	price, began := uint64(f.price(n)), max(f.began, w.askedStandInAt) // it earns nothing while a stand-in decides
	return max(f.paidAt, began+int64((xxhash.Sum64String(w.config.ID)%price+price-uint64(began)%price)%price))
}

// unadmit takes back tokens that were admitted for an instant.
func (w *Wallet) unadmit(r *rule, at, n int64) {
	s := r.shared
	if s.history.Remove(r.Params.Date(at), n); s.lastAt == at {
		s.lastAt = 0
	}
	if f := s.fallback; f != nil && f.generation == w.generation {
		if f.budget.Refund(f.params, w.now, at, n); f.paidAt == at+f.price(n) {
			f.paidAt = 0
		}
	}
}

// logShare logs tokens that were admitted from a share. A busy client admits many
// between two messages, and they make one record.
func (w *Wallet) logShare(r *rule, c *tokens.Claim, o own) {
	s, date := r.shared, r.Params.Date(c.Stamp)
	if s.since += c.Count; o.budget != nil && s.fallback.oversize(r, c.Count) {
		s.fallback.paidAt = c.At + s.fallback.price(c.Count)
	}
	if c.Terms == "" && s.spending.seq > w.sealed && s.spending.date == date && w.log.Amend(s.spending.seq, c.Stamp, c.Count) {
		return
	}
	record := wire.NewRecord(r.Rule, "", c.Terms, c.Stamp, c.Count)
	if o.budget != nil {
		record.Warmth = float32(o.budget.Warmth(o.params, w.now))
	}
	w.append(&record)
	s.spending.seq, s.spending.date = record.Seq, date
}
