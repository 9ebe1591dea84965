package flow

import (
	"github.com/sluice/sluice/internal/keys"
)

// quickRules is the most rules with `per` that admitQuickly takes.
const quickRules = 4

// isQuick reports a rule that admitQuickly can ask: a local one that judges and counts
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

// quickClaim is a claim on a key that admitQuickly makes.
type quickClaim struct {
	keys.Quick
	rule *rule
	key  string
}

// admitQuickly admits the usual request of a quick selection: its keys are known, and
// its tokens fit with no wait. Otherwise it changes nothing, and reports false.
func (s *selection) admitQuickly(req *Request, count int64, d *Decision) bool {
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
	open := 0
	for open < len(claims) && claims[open].Open(claims[open].rule.state.keyed, claims[open].key, d.at, count, open > 0) {
		open++
	}
	fits, tightest := open == len(claims), gated
	if fits && gated != nil {
		var remaining int64
		if remaining, fits = gated.state.Gate.Take(d.at, count); fits {
			d.Remaining, d.params = remaining, gated.Params
		}
	}
	for i := range open {
		if fits {
			claims[i].Spend()
		}
		claims[i].Close()
	}
	if !fits {
		return false
	}
	for i := range claims {
		c := &claims[i]
		c.rule.state.admit(c.key, uint64(count), d.at)
		if tightest == nil || c.Remaining < d.Remaining || (c.Remaining == d.Remaining && c.rule.before(tightest)) {
			tightest, d.Remaining, d.params = c.rule, c.Remaining, c.Params
		}
	}
	if d.Allowed = true; tightest != nil {
		d.Rule, d.state = tightest.Name, tightest.state
	}
	return true
}
