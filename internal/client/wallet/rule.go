package wallet

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// gateSpan is the longest a gate stays open, and so how well its tokens are dated.
const gateSpan = 10 * millisecond

// rule is the client's side of one rule.
type rule struct {
	*limit.Rule
	meter *tokens.Meter

	shared *shared // of a rule without `per`

	// Of a rule with `per`.
	cached int    // keys in the cache
	alone  *alone // nil unless keys were decided with no node in reach
}

// shared is the client's side of the one budget that the whole fleet shares.
type shared struct {
	budget
	share *wire.Share // nil while the even share applies

	// The share's tokens are what was left at heardAt, and since has been spent of them.
	heardAt, since int64
	warmth         float64

	history  limit.Tally // what this client admitted lately
	lastAt   int64       // the latest admission, which outlasts history
	fallback *fallback
	spending struct { // the last record of spending in fallback, which may still grow
		seq  uint64
		date int64
	}

	offered   int64 // tokens asked for that the leader has not heard of
	openUntil int64 // of the gate
	active    bool
}

func newRule(b tokens.Bound) *rule {
	r := &rule{meter: b.Meter}
	if !b.Rule.Keyed() {
		r.shared = &shared{budget: budget{rule: r}}
	}
	return r
}

func (r *rule) retune(spec *limit.Rule) {
	r.Rule, r.cached = spec, 0
	if r.shared != nil {
		r.shared.refusal = refusal{}
	}
}

// shares reports a rule whose fallback is `share`, which also lets a stand-in decide.
func (r *rule) shares() bool { return r.Fallback.Kind == rules.FallbackShare }

// offer notes that callers asked a rule without `per` for n tokens.
func (w *Wallet) offer(r *rule, n int64) {
	r.shared.demand.add(w.now, n)
	r.shared.offered += n
	w.activate(r)
}

func (w *Wallet) activate(r *rule) {
	if r.shared != nil && !r.shared.active {
		r.shared.active = true
		w.active = append(w.active, r)
	}
}

// admit remembers n tokens that a caller will use at an instant, for a share to
// start from. Only a rule without `per` has one.
func (w *Wallet) admit(r *rule, at, n int64) {
	if s := r.shared; s != nil && !r.Params.Slots() {
		s.history.Record(r.Params, w.now, at, n)
		s.lastAt = at
	}
}

// settle shuts a rule's gate and books what went through it.
func (w *Wallet) settle(r *rule) {
	s := r.shared
	if s == nil {
		return
	}
	taken, refused := r.meter.Shut()
	if taken > 0 {
		s.spend(w.now, taken)
		w.admit(r, min(w.now, s.openUntil), taken)
	}
	if taken+refused > 0 {
		w.offer(r, taken+refused)
	}
}

// arm lets a shut gate hand out the lease, or repeat the refusal, of a rule
// without `per`. It reports whether there was either.
func (w *Wallet) arm(r *rule) bool {
	s := r.shared
	if s == nil || !w.live() {
		return false
	}
	if len(s.leases) == 0 {
		// A gate gives no reason but the limit, and one time to retry for every count.
		f := &s.refusal
		barred := w.refuses(&s.budget, f.from) && s.demand.want(f.from) > 0 && !f.never && !f.blocked
		if barred {
			r.meter.Gate.Bar(f.from, f.until, f.retryAt)
		}
		return barred
	}
	first, held := &s.leases[0], s.holding()
	if first.spacing == 0 && first.next <= w.now {
		// The gate stops at the point where a refill is due.
		n := first.left
		if spare := held - s.refillAt; spare > 0 {
			n = min(n, spare)
		}
		s.openUntil = min(first.expiry, w.now+gateSpan)
		r.meter.Gate.Open(n, s.remaining+held-n, s.openUntil)
	}
	return true
}

// tendRules arms the settled gates again, and lets go of the rules that are idle.
func (w *Wallet) tendRules(tellDemand bool) {
	w.active = slices.DeleteFunc(w.active, func(r *rule) bool {
		s := r.shared
		if tellDemand && s.offered > 0 {
			w.leader().note(note{rule: r.ID, offered: s.offered})
			s.offered = 0
		}
		s.active = w.arm(r) || s.offered > 0
		return !s.active
	})
}

func (w *Wallet) takeShares(m *wire.ServerMessage) {
	if m.GetEven() != nil {
		w.even = wire.Keep(m.GetEven())
	}
	for _, share := range m.GetShares() {
		r := w.rules[share.GetRule()]
		if r == nil || r.shared == nil {
			continue
		}
		s := r.shared
		s.share = &wire.Share{Rule: r.ID, Fraction: share.GetFraction(), Tokens: share.GetTokens()}
		if share.GetQuiet() {
			s.share = nil
		}
		s.heardAt, s.since, s.warmth = w.now, 0, share.GetWarmth()
		if r.Params.Long() {
			s.since, s.fallback = w.spentAfter(r, cmp.Or(share.GetSeq(), m.GetAcked())), nil
		}
	}
	if m.GetSharesVersion() > w.sharesVersion {
		// Others' shares are raised only once this client says it has lowered its own.
		w.sharesVersion = m.GetSharesVersion()
		w.leader().urgent = w.leader().urgent || w.even.GetSessions() <= wire.SmallFleet
	}
}
