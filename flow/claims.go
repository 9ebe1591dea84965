package flow

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// claim is one rule's part in a request.
type claim struct {
	tokens.Claim
	rule    *rule
	checks  bool // the rule judges the request
	counts  bool // the rule is charged for it
	settled bool // its true cost has been recorded

	// Of a local rule: the budget while it is locked, and what it was judged by.
	budget *limit.Budget
	params *limit.Params
}

// limits returns the params of the claim's budget.
func (c *claim) limits() *limit.Params {
	if c.params != nil {
		return c.params
	}
	return c.Rule.For(c.Key, c.Terms)
}

// unit is the name of the cost that the claim's rule counts.
func (c *claim) unit() string {
	if c.Rule.Unit == "" {
		return countUnit
	}
	return c.Rule.Unit
}

// appendClaims adds the claims of a request on a selection, with the given count
// for the rules that have no unit. If a rule cannot take the request, the error
// says why and the last claim is that rule's.
func (s *selection) appendClaims(claims []claim, req *Request, count int64) ([]claim, error) {
	for _, r := range s.rules {
		key, applies := r.keyFor(req)
		if !applies {
			continue
		}
		claims = append(claims, claim{})
		if err := claims[len(claims)-1].fill(r, key, req, count, true); err != nil {
			return claims, err
		}
	}
	for _, r := range s.counted {
		// What the rule selects narrows whom it refuses, not whom it counts.
		claims = append(claims, claim{})
		if err := claims[len(claims)-1].fill(r, r.key(req), req, count, false); err != nil {
			return claims, err
		}
	}
	return claims, nil
}

func (c *claim) fill(r *rule, key string, req *Request, count int64, checks bool) (err error) {
	c.Rule, c.Key, c.Count, c.rule = r.Rule, key, count, r
	c.checks, c.counts = checks, !checks || r.Related == ""
	if r.Unit != "" {
		c.Count = req.Costs[r.Unit]
	}
	if req.Limits != nil || r.Tiers != nil || r.TimezoneLabel != "" {
		c.Terms, err = r.terms(req)
	}
	return err
}

// terms returns what a request says of its budget under the rule.
func (r *rule) terms(req *Request) (limit.Terms, error) {
	own, given := req.Limits[r.Name]
	if !given {
		own = -1
	}
	var tier, zone string
	if r.Tiers != nil {
		tier = req.label(r.Tiers.Label)
	}
	if r.TimezoneLabel != "" {
		zone = req.label(r.TimezoneLabel)
	}
	if zone != "" && !r.KnowsZone(zone) {
		return "", fmt.Errorf("%w: the label %q is %.64q, which is no time zone such as Europe/Berlin", ErrInvalid, r.TimezoneLabel, zone)
	}
	return r.Terms(own, tier, zone), nil
}

// onlyCheckSlots makes concurrency rules take no slot, if a door has asked for that.
func onlyCheckSlots(ctx context.Context, claims []claim) {
	for i := range claims {
		if c := &claims[i]; c.Rule.Params.Slots() && tokens.MannerOf(ctx).CheckSlots {
			c.Count = 0
		}
	}
}

// sortClaims divides claims into local ones, in locking order, those of cluster
// rules that can refuse, and those of cluster rules that are shadows.
func sortClaims(claims []claim) (local, remote, shadows []claim) {
	for i := range claims {
		for j := i; j > 0 && claims[j].rule.before(claims[j-1].rule); j-- {
			claims[j], claims[j-1] = claims[j-1], claims[j]
		}
	}
	i := 0
	for i < len(claims) && !claims[i].rule.cluster {
		i++
	}
	j := i
	for j < len(claims) && !claims[j].Rule.Shadow {
		j++
	}
	return claims[:i], claims[i:j], claims[j:]
}

func (r *rule) before(other *rule) bool {
	if r.cluster != other.cluster {
		return other.cluster
	}
	if r.cluster && r.Shadow != other.Shadow {
		return other.Shadow
	}
	return r.state.serial < other.state.serial
}

// needsTicket reports that a claim holds a slot, or has a cost to settle.
func needsTicket(claims []claim) bool {
	for i := range claims {
		if c := &claims[i]; c.Rule.Unit != "" || (c.Charged && c.Count > 0 && c.Rule.Params.Slots()) {
			return true
		}
	}
	return false
}
