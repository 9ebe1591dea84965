package flow

import (
	"math/rand/v2"
	"time"
)

// admit fills in an admission: the longest wait, and the rule with least left.
func (d *Decision) admit(claims []claim, how style) {
	d.Allowed = true
	var tightest *claim
	for i := range claims {
		c := &claims[i]
		if !c.checks || c.Rule.Shadow {
			continue
		}
		d.Wait = max(d.Wait, time.Duration(c.Wait))
		// As unsigned numbers, an unknown remainder is the largest.
		if tightest == nil || uint64(c.Remaining) < uint64(tightest.Remaining) {
			tightest = c
		}
	}
	if tightest == nil {
		return
	}
	d.Rule, d.Remaining, d.params = tightest.Rule.Name, tightest.Remaining, tightest.limits()
	if tightest.Charged {
		d.state = tightest.rule.state
	}
	if how.unspent && d.Remaining >= 0 {
		d.Remaining += tightest.Count
	}
}

// outlasts reports that c refuses for longer than other does.
func (c *claim) outlasts(other *claim) bool {
	return !other.Never && (c.Never || c.RetryAfter > other.RetryAfter)
}

// worstOf returns the claim that refuses for longest, or nil if none refuses.
func worstOf(claims []claim) (worst *claim) {
	for i := range claims {
		if c := &claims[i]; c.Vetoes() && (worst == nil || c.outlasts(worst)) {
			worst = c
		}
	}
	return worst
}

// refuseBy fills in a refusal from the claim that holds out longest.
func (d *Decision) refuseBy(claims []claim, reason Reason, how style) {
	worst := worstOf(claims)
	switch {
	case worst == nil || reason == ReasonCancelled:
		d.refuse(reason, "", 0)
		return
	case worst.Late && how.deadline:
		reason = ReasonDeadline
	case worst.Never:
		reason = ReasonTooLarge
	case worst.Blocked:
		reason = ReasonBlocked
	}
	d.refuse(reason, worst.Rule.Name, time.Duration(worst.RetryAfter))
	d.Remaining, d.params = worst.Remaining, worst.limits()
}

// count adds a decision to the statistics of the rules that made it. A rule that
// would have admitted a request that another refused counts nothing.
func count(claims []claim, d *Decision) {
	if d.Reason == ReasonCancelled {
		return
	}
	for i := range claims {
		c, s := &claims[i], claims[i].rule.state
		n := uint64(c.Count)
		if !c.OK {
			n = max(n, 1) // a request with no cost in the rule's unit asked for one token to be left
		}
		switch {
		case !c.checks || n == 0 || (!d.Allowed && !c.Vetoes()):
			continue
		case c.Pending != nil:
			s.sampleAdmission(c.Key, n, rand.Uint64(), d.at)
			continue
		case c.Vetoes():
			s.refuse(c.Key, n, d.at)
		case !c.OK:
			s.sampleRefusal(c.Key, n, s.ShadowRefused.Add(n), d.at)
		default:
			s.admit(c.Key, n, d.at)
			if c.Wait > 0 && !c.Rule.Shadow {
				s.Queued.Add(n)
			}
		}
		if c.rule.cluster && d.Source == SourceFallback {
			s.Fallback.Add(n)
		}
	}
}
