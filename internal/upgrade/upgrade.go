// Package upgrade knows what the first release makes of a rule set, since its
// nodes and clients run beside newer ones during an upgrade.
package upgrade

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// The first release's bounds on a set.
const (
	listItems      = 10_000
	setItems       = 100_000
	namespaceBytes = 64
)

// NewFeatures names, for people and in order, what a valid set uses that the
// first release lacks. It refuses a set that has anything unreadable. It loads
// one with something misread, which then matches fewer requests than it should.
//
// An allow list is not named, though that release admits a request without its
// label: the set is no worse off there than it was before the upgrade.
func NewFeatures(set *rules.Set) (unreadable, misread []string) {
	if set == nil {
		return nil, nil
	}
	s := survey{unreadable: map[string]bool{}, misread: map[string]bool{}}
	s.note(`a namespace with "/" or ":", or of over 64 bytes`, strings.ContainsAny(set.Namespace, "/:") || len(set.Namespace) > namespaceBytes)
	for i := range set.Rules {
		s.rule(&set.Rules[i])
	}
	for _, a := range set.Access {
		s.note("a pattern in an access list", len(a.AllowPatterns)+len(a.DenyPatterns) > 0)
		s.note("if_missing in an access list", a.IfMissing != "")
		s.note("an access list of over 10,000 values", len(a.Allow)+len(a.Deny) > listItems)
		s.values("an access list", slices.Concat(a.Allow, a.Deny))
	}
	s.note("over 100,000 values in a set", s.items > setItems)
	return slices.Sorted(maps.Keys(s.unreadable)), slices.Sorted(maps.Keys(s.misread))
}

type survey struct {
	unreadable, misread map[string]bool
	items               int
}

func (s *survey) note(feature string, used bool) {
	if used {
		s.unreadable[feature] = true
	}
}

func (s *survey) rule(r *rules.Rule) {
	s.note("description", r.Description != "")
	s.note("unit", r.Unit != "")
	s.note("timezone", r.Timezone != "")
	s.note("timezone_label", r.TimezoneLabel != "")
	s.note("tiers", r.Tiers != nil)
	s.note("replaces", len(r.Replaces) > 0)
	s.note("quota_mode", r.QuotaMode)
	s.note("ban", r.Ban != 0)
	s.note("ignore_case", r.IgnoreCase)
	s.note("ipv6_prefix", r.IPv6Prefix != 0)
	s.note("a list in match", len(r.MatchAny) > 0)
	s.note("a pattern in match", len(r.MatchPatterns) > 0)
	s.note("a pattern in except", len(r.ExceptPatterns) > 0)
	for _, l := range append(slices.Collect(maps.Values(r.Overrides)), r.Limit, r.Fallback.Limit) {
		s.note("a limit by "+string(l.Period), l.Period != "")
	}
	if descriptor.IsResource(r.Resource) {
		s.misread["a rule for Envoy's descriptors"] = true
	}
	s.values("match", slices.Collect(maps.Values(r.Match)))
	s.values("overrides", slices.Collect(maps.Keys(r.Overrides)))
	for _, values := range r.Except {
		s.values("except", values)
	}
}

// values looks for addresses other than the two forms that the first release put
// in labels, and so matched as text: an IPv4 address, and a /64 of IPv6.
func (s *survey) values(where string, values []string) {
	s.items += len(values)
	for _, value := range values {
		p, ok := label.ParseRange(value)
		asLabelled := p.Addr().Is4() && p.IsSingleIP() || p.Bits() == 64
		if ok && (!asLabelled || label.RangeText(p) != value) {
			s.misread["an address range in "+where] = true
		}
	}
}
