// Package lint finds what is valid in a rule set and probably not what its
// author meant. The worst fault of a rule is to be accepted and never match.
package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

const maxWarnings = 20

// Warnings returns a sentence for each doubt, up to 20 and a count of the rest.
// A set that is not valid has none.
func Warnings(written *rules.Set) []string {
	set, err := written.Resolved()
	if err != nil {
		return nil
	}
	var l linter
	for i := range set.Rules {
		l.rule(&set.Rules[i])
	}
	for _, b := range set.Breakers {
		l.entry = fmt.Sprintf("breaker %q", b.Name)
		l.selector(b.Resource, b.Pattern)
	}
	for i := range set.Access {
		l.access(&set.Access[i], written.Access[i].Label != "")
	}
	if l.more > 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("and %d more", l.more))
	}
	return l.warnings
}

type linter struct {
	entry    string // the one being read, as a warning names it
	byKeys   bool   // it selects Envoy's descriptors, whose path may have a query, and host a port
	warnings []string
	more     int
}

// doubt adds a warning about a text, unless there is nothing to say.
func (l *linter) doubt(field, text, advice string) {
	switch {
	case advice == "":
	case len(l.warnings) == maxWarnings:
		l.more++
	default:
		l.warnings = append(l.warnings, fmt.Sprintf("%s: %s %q %s", l.entry, field, text, advice))
	}
}

func (l *linter) selector(resource, pattern string) {
	l.byKeys = descriptor.Selects(resource, pattern)
	l.doubt("the resource", resource, resourceAdvice(resource))
	l.doubt("the pattern", pattern, patternAdvice(pattern))
}

func (l *linter) rule(r *rules.Rule) {
	l.entry = fmt.Sprintf("rule %q", r.Name)
	l.selector(r.Resource, r.Pattern)
	l.doubt("the related resource", r.Related, invisible(r.Related))
	l.doubt("the unit", r.Unit, invisible(r.Unit))
	l.label(r.TimezoneLabel)
	for _, name := range r.Per {
		l.label(name)
	}
	if r.Tiers != nil {
		l.label(r.Tiers.Label)
		for _, tier := range sortedKeys(r.Tiers.Limits) {
			l.doubt("the tier", tier, tierAdvice(tier))
		}
	}
	for _, name := range sortedKeys(r.Match) {
		l.values(name, []string{r.Match[name]})
	}
	for _, lists := range []map[string][]string{r.MatchAny, r.Except} {
		for _, name := range sortedKeys(lists) {
			l.values(name, lists[name])
		}
	}
	for _, lists := range []map[string][]string{r.MatchPatterns, r.ExceptPatterns} {
		for _, name := range sortedKeys(lists) {
			l.patterns(name, lists[name])
		}
	}
	selected := newReach(r)
	for _, name := range sortedKeys(selected.except) {
		if selected.exceptsAll(name) {
			l.doubt("the label", name, "has only values in match that except skips, so the rule never applies")
		}
	}
	l.overrides(r, selected)
}

func (l *linter) overrides(r *rules.Rule, selected reach) {
	written := sortedKeys(r.Overrides)
	keys := label.NewKeys(r.Per, r.IgnoreCase, r.IPv6Prefix, written)
	for _, key := range written {
		values := keys.Values(key)
		l.doubt("the override", key, cmp.Or(overrideAdvice(r.Per, values), selected.overrideAdvice(values)))
		if winner := keys.Winner(key); winner != key {
			l.doubt("the override", key, fmt.Sprintf("is the same key as %q, whose limit applies", winner))
		}
	}
}

func (l *linter) access(a *rules.Access, namesLabel bool) {
	l.entry = fmt.Sprintf("access list %q", a.Name)
	l.selector(a.Resource, a.Pattern)
	values := slices.Concat(a.Allow, a.Deny)
	l.values(a.Label, values)
	l.patterns(a.Label, slices.Concat(a.AllowPatterns, a.DenyPatterns))
	if i := slices.IndexFunc(values, isRange); i >= 0 && a.Label == "origin" && (!namesLabel || strings.Contains(values[i], "/")) {
		l.doubt("the value", values[i], `is compared with the label "origin"; for the client's address, add label: ip`)
	}
}

func (l *linter) label(name string) { l.doubt("the label", name, labelAdvice(name)) }

func (l *linter) values(name string, values []string) {
	l.label(name)
	for _, value := range values {
		l.doubt("the value", value, valueAdvice(l.filled(name), value))
	}
}

func (l *linter) patterns(name string, patterns []string) {
	for _, pattern := range patterns {
		l.doubt("the pattern", pattern, cmp.Or(patternAdvice(pattern), requestPatternAdvice(l.filled(name), pattern)))
	}
}

// filled returns a label's name, or "" for a path or host that the middleware does not write.
func (l *linter) filled(name string) string {
	if l.byKeys && (name == "path" || name == "host") {
		return ""
	}
	return name
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
