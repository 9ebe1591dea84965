package envoydoor

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// applyOwnLimit puts a descriptor's own limit in place of the rules'. It is counted
// by the first of these that exists:
//
//   - a rule that applies, with that window and a budget for this descriptor alone,
//     so that the descriptor has one count with and without its limit;
//   - the namespace's rule for own limits of that unit;
//   - this node's rule for them, whose count other nodes do not share.
//
// A limit in no known unit is ignored, and an access list's refusal stands.
func (s *Service) applyOwnLimit(namespace string, a *ask, d *commonv3.RateLimitDescriptor) {
	units := descriptor.OwnLimitUnits()
	i := slices.IndexFunc(units, func(u descriptor.Unit) bool { return strings.EqualFold(u.Name, d.GetLimit().GetUnit().String()) })
	if i < 0 || slices.ContainsFunc(a.matches, func(m flow.Match) bool { return m.Refuses }) {
		return
	}
	unit, count := units[i], int64(d.GetLimit().GetRequestsPerUnit())
	a.ownLimit = true
	for _, m := range a.matches {
		if r := m.Rule; r != nil && r.Limit.Window == unit.Length && !r.Shadow && !isUnlimited(r.Limit) && singlesOut(r, a.request) {
			a.request.Limits = map[string]int64{r.Name: count}
			return
		}
	}

	parts := []string{namespace}
	for _, entry := range d.GetEntries() {
		parts = append(parts, entry.GetKey(), entry.GetValue())
	}
	a.request = flow.Request{
		Resource: unit.OwnLimit(),
		Labels:   map[string]string{descriptor.OwnLimitLabel: ownLimitKey(parts)},
	}
	a.matches = a.ctl.Matches(a.request)
	found := slices.IndexFunc(a.matches, isDescriptorRule)
	if found < 0 {
		s.node.Alert(namespace, unit.OwnLimit(), "the namespace lacks this rule, so each node counts a descriptor's own limit by itself")
		a.ctl = s.ownLimits()
		a.matches, found = a.ctl.Matches(a.request), 0
	}
	a.request.Limits = map[string]int64{a.matches[found].Name: count}
}

// singlesOut reports whether a rule keeps a request's budget apart from that of any
// request that differs in a label.
func singlesOut(r *rules.Rule, req flow.Request) bool {
	apart := func(name, value string) bool { return slices.Contains(r.Per, name) || matchesOnly(r, name, value) }
	for name, value := range req.Labels {
		if !apart(name, value) {
			return false
		}
	}
	return r.Resource != "" || apart(label.Resource, req.Resource)
}

// matchesOnly reports whether a rule's match takes this value of a label and no other.
func matchesOnly(r *rules.Rule, name, value string) bool {
	text, named := r.Match[name]
	switch patterns := r.MatchPatterns[name]; {
	case len(r.MatchAny[name]) > 0:
		return false
	case named:
		_, isRange := label.ParseRange(text)
		return len(patterns) == 0 && (!isRange || !strings.Contains(text, "/"))
	default:
		return len(patterns) == 1 && patterns[0] == regexp.QuoteMeta(value)
	}
}

// ownLimitKey joins texts into one key, with addresses grouped as `per` groups them.
func ownLimitKey(parts []string) string {
	grouping := label.NewKeys([]string{descriptor.OwnLimitLabel}, false, 0, nil)
	for i, part := range parts {
		parts[i] = strconv.Quote(grouping.One(part))
	}
	return strings.Join(parts, " ")
}

// newOwnLimits returns a controller with a rule for the own limits of each unit.
func newOwnLimits() *flow.Controller {
	var set rules.Set
	for _, unit := range descriptor.OwnLimitUnits() {
		set.Rules = append(set.Rules, rules.Rule{
			Name: unit.OwnLimit(), Resource: unit.OwnLimit(), Per: []string{descriptor.OwnLimitLabel},
			Limit: rules.Limit{Window: unit.Length}, Mode: rules.ModeFixedWindow,
		})
	}
	ctl, err := flow.New(&set)
	if err != nil {
		panic(err) // the set is constant
	}
	return ctl
}
