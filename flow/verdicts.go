package flow

import (
	"time"

	"github.com/sluice/sluice/internal/limit"
)

// admit fills in an admission: the longest wait, and the rule with least left.
func (d *Decision) admit(claims []claim) {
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
	d.Rule, d.Remaining, d.params = tightest.Rule.Name, tightest.Remaining, tightest.Rule.For(tightest.Key, "")
	if tightest.Charged {
		d.state = tightest.rule.state
	}
}

// refuseBy fills in a refusal from the claim that holds out longest.
func (d *Decision) refuseBy(claims []claim, reason Reason, how style) {
	var worst *claim
	for i := range claims {
		if c := &claims[i]; c.Vetoes() && (worst == nil || c.RetryAfter > worst.RetryAfter) {
			worst = c
		}
	}
	if worst == nil || reason == ReasonCancelled {
		d.refuse(reason, "", 0)
		return
	}
	if worst.Late && how.deadline {
		reason = ReasonDeadline
	}
	d.refuse(reason, worst.Rule.Name, time.Duration(worst.RetryAfter))
	d.Remaining, d.params = worst.Remaining, worst.Rule.For(worst.Key, "")
}

// count adds a decision to the statistics of the rules that made it. A rule that
// would have admitted a request that another refused counts nothing.
func count(claims []claim, tokens int64, d *Decision) {
	if d.Reason == ReasonCancelled {
		return
	}
	n := uint64(tokens)
	for i := range claims {
		c, s := &claims[i], claims[i].rule.state
		if !c.rule.cluster && c.Key == limit.Overflow {
			s.Overflow.Add(n)
		}
		switch {
		case !c.checks || (!d.Allowed && !c.Vetoes()):
			continue
		case c.Pending != nil:
		case c.Vetoes():
			s.Refused.Add(n)
		case !c.OK:
			s.ShadowRefused.Add(n)
		default:
			s.Admitted.Add(n)
			if c.Wait > 0 && !c.Rule.Shadow {
				s.Queued.Add(n)
			}
		}
		if c.rule.cluster && c.Pending == nil && d.Source == SourceFallback {
			s.Fallback.Add(n)
		}
		if c.Rule.Keyed() {
			s.top.add(c.Key, n, !c.OK, d.at)
		}
	}
}
