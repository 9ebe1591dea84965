package rules

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// What a rule has spent is stored under its name, so a change to how names are
// derived would hand every unnamed rule a fresh budget on upgrade.

func (r *Rule) name() string {
	if r.Name != "" {
		return r.Name
	}
	name := selectorName(r.Resource, r.Pattern)
	if len(r.Per) > 0 {
		name += ":per=" + strings.Join(r.Per, ",")
	}
	for _, label := range r.match().labels() {
		values, patterns := r.match().of(label)
		for _, pattern := range patterns {
			values = append(values, "~"+pattern)
		}
		slices.Sort(values)
		name += ":" + label + "=" + strings.Join(values, "|")
	}
	if labels := r.except().labels(); len(labels) > 0 {
		// The values are left out, so that exempting one more caller does not
		// reset everyone else's budget.
		name += ":except=" + strings.Join(labels, ",")
	}
	if r.Related != "" {
		name += ":related=" + r.Related
	}
	if r.Unit != "" {
		name += ":unit=" + r.Unit
	}
	if mode := r.mode(); mode != ModeDefault && r.Limit.Period == "" {
		name += ":" + string(mode)
	}
	if window := r.Limit.windowText(); window != "" && window != "1s" {
		name += ":" + window
	}
	return shorten(name)
}

func (b *Breaker) name() string {
	switch {
	case b.Name != "":
		return b.Name
	case b.Default:
		return "*:" + string(b.Strategy)
	}
	return shorten(selectorName(b.Resource, b.Pattern) + ":" + string(b.Strategy))
}

func (a *Access) name() string {
	if a.Name != "" {
		return a.Name
	}
	name := selectorName(a.Resource, a.Pattern)
	if a.allows() {
		name += ":allow"
	} else {
		name += ":deny"
	}
	if a.Label != "" && a.Label != originLabel {
		name += ":" + a.Label
	}
	return shorten(name)
}

func selectorName(resource, pattern string) string {
	if pattern != "" {
		return "~" + pattern
	}
	return resource
}

// shorten fits a derived name into maxNameBytes and keeps it distinct.
func shorten(name string) string {
	if len(name) <= maxNameBytes {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s#%x", strings.ToValidUTF8(name[:maxNameBytes-17], ""), sum[:8])
}
