package envoydoor

import (
	"math"
	"slices"
	"strings"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/rules"
)

type action int

const (
	skip   action = iota
	spend         // if the whole call is admitted
	report        // a descriptor's own hits_addend: a cost, recorded whatever the answer
	look          // a descriptor's own hits_addend of 0
	refund
)

// An ask is what one descriptor wants, and what became of it.
type ask struct {
	action  action
	hits    int64
	ctl     *flow.Controller
	request flow.Request
	matches []flow.Match
	outcome
}

// newAsk reads a descriptor as a request. Rules on the resource of its keys come
// first, since a tree of envoyproxy/ratelimit gives no entry a special meaning.
func newAsk(ctl *flow.Controller, d *commonv3.RateLimitDescriptor, requestHits uint32) ask {
	keys, values := make([]string, len(d.GetEntries())), make([]string, len(d.GetEntries()))
	for i, entry := range d.GetEntries() {
		keys[i], values[i] = entry.GetKey(), entry.GetValue()
	}
	a := ask{ctl: ctl, request: byKeys(keys, values)}
	a.matches = ctl.Matches(a.request)
	if !slices.ContainsFunc(a.matches, func(m flow.Match) bool { return selectsByKeys(m) && enforced(m) }) {
		request := byName(keys, values)
		matches := ctl.Matches(request)
		// A shadow changes no decision, so it cannot take the descriptor away from what is enforced.
		lost := func(m flow.Match) bool {
			return enforced(m) && !slices.ContainsFunc(a.matches, func(kept flow.Match) bool { return kept.Name == m.Name })
		}
		if !slices.ContainsFunc(a.matches, selectsByKeys) || slices.ContainsFunc(matches, lost) {
			a.request, a.matches = request, matches
		}
	}
	a.setHits(d, requestHits)
	return a
}

// selectsByKeys reports a rule, or a list that refuses, which is written for resources such as "descriptor(user)".
func selectsByKeys(m flow.Match) bool {
	if m.Rule != nil {
		return descriptor.Selects(m.Rule.Resource, m.Rule.Pattern)
	}
	return m.Refuses && descriptor.Selects(m.Access.Resource, m.Access.Pattern)
}

func enforced(m flow.Match) bool { return m.Refuses || m.Rule != nil && !m.Rule.Shadow }

func isDescriptorRule(m flow.Match) bool {
	return m.Rule != nil && descriptor.IsResource(m.Rule.Resource)
}

// byKeys returns the request on a resource such as "descriptor(plan,user)".
func byKeys(keys, values []string) flow.Request {
	labels := make(map[string]string, len(keys))
	for i, value := range values {
		if value == "" {
			value = descriptor.Empty
		}
		labels[descriptor.Label(keys, i)] = value
	}
	return flow.Request{Resource: descriptor.Resource(keys), Labels: labels}
}

// byName returns the request whose resource is the entry "resource", or else the
// keys joined by ".". The label of a repeated key has all its values.
func byName(keys, values []string) flow.Request {
	req := flow.Request{Labels: make(map[string]string, len(keys))}
	for i, key := range keys {
		if key == "resource" {
			req.Resource = values[i]
			continue
		}
		req.Labels[key] = values[i]
		if name := descriptor.Label(keys, i); name != key {
			req.Labels[name], req.Labels[key] = values[i], joinValues(key, keys, values)
		}
	}
	// The entry may be the end user's, such as a path. So a long one is cut rather than
	// refused, and none may pose as another descriptor.
	if req.Resource == "" || descriptor.IsResource(req.Resource) {
		req.Resource = strings.Join(keys, ".")
	}
	req.Resource = strings.ToValidUTF8(req.Resource[:min(len(req.Resource), door.MaxResource)], "")
	return req
}

// joinValues returns the value of a key or, if it is repeated, its values joined by ",".
func joinValues(key string, keys, values []string) string {
	var own []string
	for i := range keys {
		if keys[i] == key {
			own = append(own, values[i])
		}
	}
	if len(own) > 1 {
		for i, value := range own {
			own[i] = strings.ReplaceAll(strings.ReplaceAll(value, `\`, `\\`), ",", `\,`)
		}
	}
	return strings.Join(own, ",")
}

func (a *ask) setHits(d *commonv3.RateLimitDescriptor, requestHits uint32) {
	own := d.GetHitsAddend()
	hits := uint64(max(requestHits, 1))
	if own != nil {
		hits = own.GetValue()
	}
	a.hits = int64(min(hits, limit.MaxCount))
	switch {
	case hits == 0:
		a.action = look
	case d.GetIsNegativeHits():
		a.action = refund
	case own != nil:
		a.action = report
	default:
		a.action = spend
	}
}

// withHits returns the request with the descriptor's hits as its count.
func (a *ask) withHits() flow.Request {
	if a.action == look {
		return a.withoutHits()
	}
	req := a.request
	req.Count = int(min(a.hits, math.MaxInt))
	for _, m := range a.matches {
		// Envoy does not say what a cost is measured in, so it counts in any unit.
		if a.action != spend && m.Rule != nil && m.Rule.Unit != "" {
			if req.Costs == nil {
				req.Costs = map[string]int64{}
			}
			req.Costs[m.Rule.Unit] = a.hits
		}
	}
	return req
}

// withoutHits returns a request that needs something left, and spends nothing.
func (a *ask) withoutHits() flow.Request {
	req := a.request
	req.Costs = map[string]int64{"count": 0}
	return req
}

// allRules reports whether some rule applies, and a test holds for all that do.
func (a *ask) allRules(test func(*rules.Rule) bool) bool {
	some := false
	for _, m := range a.matches {
		if m.Refuses || m.Rule != nil && !test(m.Rule) {
			return false
		}
		some = some || m.Rule != nil
	}
	return some
}

func (a *ask) isQuota() bool {
	return a.action != skip && a.action != refund && !a.ownLimit && a.allRules(func(r *rules.Rule) bool { return r.QuotaMode })
}

// dropReplaced skips the descriptors whose rules are all replaced by rules that
// the same call meets. A descriptor's own limit neither replaces nor is replaced.
func dropReplaced(asks []ask) {
	replaced := map[string]bool{}
	for i := range asks {
		for _, m := range asks[i].matches {
			if m.Rule != nil && !asks[i].ownLimit {
				for _, name := range m.Rule.Replaces {
					replaced[name] = true
				}
			}
		}
	}
	for i := range asks {
		if !asks[i].ownLimit && asks[i].allRules(func(r *rules.Rule) bool { return replaced[r.Name] && !isUnlimited(r.Limit) }) {
			asks[i].action = skip
		}
	}
}
