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
	budget     *limit.Budget
	params     *limit.Params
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
	case !s.reserved || c.Terms != "":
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
	if f := state.fallback; f != nil && f.generation == w.generation {
		return f
	}
	s, f := w.shareOf(r), &fallback{generation: w.generation}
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
	if p := f.params; r.shares() && p != r.Params && p.Count > 0 && p.Count < 1 && state.history.Sum() == 0 {
		// A share of less than one call a window is still paying for its last one.
		if at := max(state.lastAt, w.lastTurn(p)); at > w.now-p.Horizon {
			f.budget.Spend(p, min(at, w.now), 1, 0)
		}
	}
	f.budget.Warm(f.params, w.now, state.warmth)
	for at, n := range state.history.All() {
		f.budget.Carry(f.params, w.now, at, n)
	}
	return f
}

// lastTurn is when a share of less than one call a window last had a call, by a
// schedule that differs from client to client. Otherwise all would save up for one
// from the start of an outage, and admit it at the same instant.
func (w *Wallet) lastTurn(p *limit.Params) int64 {
	if w.even == nil {
		return 0 // nobody has counted this client, which begins with a call in hand
	}
	interval := uint64(min(p.Interval(), limit.Forever))
	return w.now - int64((uint64(w.now)+xxhash.Sum64String(w.config.ID)%interval)%interval)
}

// unadmit takes back tokens that were admitted for an instant.
func (w *Wallet) unadmit(r *rule, at, n int64) {
	s := r.shared
	if s.history.Remove(r.Params.Date(at), n); s.lastAt == at {
		s.lastAt = 0
	}
	if f := s.fallback; f != nil && f.generation == w.generation {
		f.budget.Refund(f.params, w.now, at, n)
	}
}

// logShare logs tokens that were admitted from a share. A busy client admits many
// between two messages, and they make one record.
func (w *Wallet) logShare(r *rule, c *tokens.Claim, o own) {
	s, date := r.shared, r.Params.Date(c.Stamp)
	s.since += c.Count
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
