package flow

import (
	"time"

	"github.com/sluice/sluice/internal/keys"
)

// quickRules is the most rules with `per` that decideQuickly takes.
const quickRules = 4

// isQuick reports a rule that decideQuickly can ask: a local one that judges and counts
// every request alike.
func (r *rule) isQuick() bool {
	if r.cluster || r.Shadow || r.Related != "" || r.Unit != "" || r.Tiers != nil || r.TimezoneLabel != "" {
		return false
	}
	if r.Keyed() {
		return r.Params.Quick()
	}
	return r.Params.Gated()
}

// isQuick reports that all the rules are quick, and that at most one has a gate, since
// what a gate has given cannot be taken back.
func (s *selection) isQuick() bool {
	gates := 0
	for _, r := range s.rules {
		if !r.quick {
			return false
		}
		if !r.Keyed() {
			gates++
		}
	}
	return gates <= 1 && len(s.rules) > 0 && len(s.rules)-gates <= quickRules && len(s.counted) == 0
}

// quickClaim is a claim on a key that decideQuickly makes.
type quickClaim struct {
	keys.Quick
	rule *rule
	key  string
}

// decideQuickly decides the usual request of a quick selection: its keys have state, and
// its gate is open. Otherwise it changes nothing, and reports false.
func (s *selection) decideQuickly(req *Request, count int64, d *Decision) (decided bool) {
	var buffer [quickRules]quickClaim
	claims, gated := buffer[:0], (*rule)(nil)
	// A request's Lookup is the caller's code, so all keys are made before any is locked.
	for _, r := range s.rules {
		switch key, applies := r.keyFor(req); {
		case !applies:
		case r.state.keyed == nil:
			gated = r
		default:
			r.state.sweep(d.at)
			claims = claims[:len(claims)+1]
			claims[len(claims)-1].rule, claims[len(claims)-1].key = r, key
		}
	}
	open, fits := 0, true
	for ; open < len(claims); open++ {
		c := &claims[open]
		if !c.Open(c.rule.state.keyed, c.key, d.at, count, open > 0) {
			break
		}
		fits = fits && c.RetryAfter == 0
	}
	decided = open == len(claims) && (fits || !req.Priority)
	var remaining int64
	switch {
	case !decided || gated == nil:
	case fits:
		remaining, decided = gated.state.Gate.Take(d.at, count)
	default:
		decided = gated.state.Gate.Has(d.at, count) // or it might refuse for longer
	}
	for i := range open {
		if decided && fits {
			claims[i].Spend()
		}
		claims[i].Close()
	}
	switch {
	case !decided:
	case fits:
		d.admitQuick(claims, gated, remaining)
	default:
		d.refuseQuick(claims)
	}
	return decided
}

// admitQuick fills in an admission and counts it, as admit and count do for ordinary claims.
// Gated is the rule without `per`, or nil, and remaining is what its gate has left.
func (d *Decision) admitQuick(claims []quickClaim, gated *rule, remaining int64) {
	tightest := gated
	if gated != nil {
		d.params = gated.Params
	}
	for i := range claims {
		c := &claims[i]
		c.rule.state.admit(c.key, uint64(c.Count), d.at)
		if tightest == nil || c.Remaining < remaining || (c.Remaining == remaining && c.rule.before(tightest)) {
			tightest, remaining, d.params = c.rule, c.Remaining, c.Params
		}
	}
	if d.Allowed = true; tightest != nil {
		d.Rule, d.Remaining, d.state = tightest.Name, remaining, tightest.state
	}
}

// refuseQuick fills in a refusal and counts it, as refuseBy and count do for ordinary claims.
func (d *Decision) refuseQuick(claims []quickClaim) {
	worst := &claims[0]
	for i := range claims {
		c := &claims[i]
		if c.RetryAfter > 0 {
			c.rule.state.refuse(c.key, uint64(c.Count), d.at)
		}
		if c.RetryAfter > worst.RetryAfter || (c.RetryAfter == worst.RetryAfter && c.rule.before(worst.rule)) {
			worst = c
		}
	}
	d.Reason, d.Rule, d.RetryAfter = ReasonLimit, worst.rule.Name, time.Duration(worst.RetryAfter)
	d.Remaining, d.params = worst.Remaining, worst.Params
}
