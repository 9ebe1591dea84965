package replay

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/sluice/sluice/rules"
)

// needs is what a rule set asks of a trace.
type needs struct {
	set        *rules.Set
	labels     []string            // every label that the set reads
	units      []string            // every unit that its rules count
	rules      []string            // their names
	resources  map[string][]string // each resource that the set names, with its rules' `per` labels
	patterns   []keyedPattern
	everything bool // some protection covers every resource
	selective  bool // some pattern matches only some resources
	outcomes   bool // decisions depend on when and how calls end
}

type keyedPattern struct {
	*regexp.Regexp
	per []string
}

func newNeeds(set *rules.Set) *needs {
	n := &needs{set: set, resources: map[string][]string{}, everything: set.System != nil}
	n.outcomes = set.System != nil || len(set.Breakers) > 0
	for _, r := range set.Rules {
		per := slices.DeleteFunc(slices.Clone(r.Per), func(label string) bool { return label == columnResource })
		n.cover(r.Resource, r.Pattern, per)
		n.cover(r.Related, "", nil)
		n.labels, n.rules = append(n.labels, labelsOf(r)...), append(n.rules, r.Name)
		if r.Unit != "" && !slices.Contains(n.units, r.Unit) {
			n.units = append(n.units, r.Unit)
		}
		n.outcomes = n.outcomes || r.Mode == rules.ModeConcurrency
	}
	for _, b := range set.Breakers {
		n.cover(b.Resource, b.Pattern, nil)
		n.everything = n.everything || b.Default
	}
	for _, a := range set.Access {
		n.cover(a.Resource, a.Pattern, nil)
		n.labels = append(n.labels, a.Label)
	}
	return n
}

func labelsOf(r rules.Rule) []string {
	labels := slices.Concat(r.Per, slices.Sorted(maps.Keys(r.Match)))
	for _, values := range []map[string][]string{r.MatchAny, r.MatchPatterns, r.Except, r.ExceptPatterns} {
		labels = append(labels, slices.Sorted(maps.Keys(values))...)
	}
	if r.Tiers != nil {
		labels = append(labels, r.Tiers.Label)
	}
	if r.TimezoneLabel != "" {
		labels = append(labels, r.TimezoneLabel)
	}
	return labels
}

func (n *needs) cover(resource, pattern string, per []string) {
	if pattern != "" {
		n.selective = n.selective || pattern != ".*"
		// The set is resolved, so its patterns compile.
		n.patterns = append(n.patterns, keyedPattern{regexp.MustCompile(`^(?s:` + pattern + `)$`), per})
	} else if resource != "" {
		n.resources[resource] = append(n.resources[resource], per...)
	}
}

// soleResource is the resource of rows that name none, or "" if the set leaves it open.
func (n *needs) soleResource() string {
	switch {
	case len(n.resources) == 1:
		return slices.Collect(maps.Keys(n.resources))[0]
	case len(n.resources) == 0 && !n.selective && (n.everything || len(n.patterns) > 0):
		return "any"
	}
	return ""
}

// spreadKey gives the row's key to the `per` labels of its resource's rules, where
// the row has no value of its own. It reports whether the set covers the resource.
func (n *needs) spreadKey(r *row) (covered bool) {
	give := func(per []string) {
		for _, label := range per {
			if r.key != "" && r.labels[label] == "" {
				r.labels[label] = r.key
			}
		}
	}
	per, covered := n.resources[r.resource]
	give(per)
	for _, p := range n.patterns {
		if (!covered || len(p.per) > 0) && p.MatchString(r.resource) {
			covered = true
			give(p.per)
		}
	}
	return covered || n.everything
}

// notes lists the ways in which the trace's columns keep the set from acting as it would live.
func (n *needs) notes(t *trace) (notes []string) {
	if len(t.ignored) > 0 {
		notes = append(notes, fmt.Sprintf("ignored columns: %.40q", t.ignored[:min(len(t.ignored), maxListed)]))
	}
	var missing []string
	lacks := func(label string, keyed bool) {
		if label != columnResource && !t.has(label) && (!keyed || !t.has(columnKey)) && !slices.Contains(missing, label) {
			missing = append(missing, label)
		}
	}
	for _, r := range n.set.Rules {
		for _, label := range labelsOf(r) {
			lacks(label, slices.Contains(r.Per, label))
		}
	}
	for _, a := range n.set.Access {
		lacks(a.Label, false)
	}
	if len(missing) > 0 {
		notes = append(notes, fmt.Sprintf("the rules read labels that the trace has no column for: %q", missing[:min(len(missing), maxListed)]))
	}
	free := slices.DeleteFunc(slices.Clone(n.units), func(unit string) bool { return t.has(costPrefix+unit) || t.has(settledPrefix+unit) })
	if len(free) > 0 {
		notes = append(notes, fmt.Sprintf("the rules count units that the trace has no column for, such as %q, so nothing is spent there", costPrefix+free[0]))
	}
	if (n.outcomes || t.settles) && !t.has(columnDuration) {
		notes = append(notes, "the trace has no duration_us column, so every call ends at once")
	}
	if !t.has(columnFailed) && slices.ContainsFunc(n.set.Breakers, func(b rules.Breaker) bool { return b.Strategy != rules.BreakerSlowRatio }) {
		notes = append(notes, "the trace has no failed column, so every call succeeds")
	}
	if s := n.set.System; s != nil && (s.MaxLoad != nil || s.MaxCPU != nil) {
		notes = append(notes, "max_load and max_cpu are not replayed: the host counts as idle")
	}
	return notes
}
