package adminserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// The kinds of entry, as rules.Diff names them.
const (
	kindRule    = "rule"
	kindBreaker = "breaker"
	kindAccess  = "access"
	kindSystem  = "system"
)

// names is a set of entries' names, given or derived.
type names map[string]bool

func changedNames(differences rules.Differences) names {
	changed := names{}
	for _, d := range differences {
		changed[d.Name] = true
	}
	return changed
}

func nameSet(entries []state.Entry) names {
	set := names{}
	for _, entry := range entries {
		set[entry.Name] = true
	}
	return set
}

func (n names) sorted() []string { return slices.Sorted(maps.Keys(n)) }

func (n names) has(name string) bool { return n[name] }

// saveEntries returns the entries that differences name, as set has them, so
// that restoreEntries can put them back.
func saveEntries(set *rules.Set, differences rules.Differences) ([]state.Entry, error) {
	resolved, err := set.Resolved()
	if err != nil {
		return nil, err
	}
	wanted := changedNames(differences)
	var saved []state.Entry
	save := func(entry state.Entry, written json.Marshaler) {
		if wanted[entry.Name] && err == nil {
			delete(wanted, entry.Name)
			entry.JSON, err = written.MarshalJSON()
			saved = append(saved, entry)
		}
	}
	for i := range resolved.Rules {
		rule := &resolved.Rules[i]
		save(state.Entry{Name: rule.Name, Kind: kindRule, Index: i, FlowID: flowIDOf(rule)}, &set.Rules[i])
	}
	for i := range resolved.Breakers {
		save(state.Entry{Name: resolved.Breakers[i].Name, Kind: kindBreaker, Index: i}, &set.Breakers[i])
	}
	for i := range resolved.Access {
		save(state.Entry{Name: resolved.Access[i].Name, Kind: kindAccess, Index: i}, &set.Access[i])
	}
	if resolved.System != nil {
		save(state.Entry{Kind: kindSystem}, set.System)
	}
	for _, d := range differences {
		if wanted[d.Name] {
			delete(wanted, d.Name)
			saved = append(saved, state.Entry{Name: d.Name})
		}
	}
	return saved, err
}

// restoreEntries returns a set in which each saved entry replaces whatever has
// its name. The other entries stay as they are.
func restoreEntries(set *rules.Set, saved []state.Entry) (*rules.Set, error) {
	resolved, err := set.Resolved()
	if err != nil {
		return nil, err
	}
	replaced := nameSet(saved)
	out := &rules.Set{
		Namespace: set.Namespace,
		Rules:     dropEntries(set.Rules, func(i int) bool { return replaced[resolved.Rules[i].Name] }),
		Breakers:  dropEntries(set.Breakers, func(i int) bool { return replaced[resolved.Breakers[i].Name] }),
		Access:    dropEntries(set.Access, func(i int) bool { return replaced[resolved.Access[i].Name] }),
	}
	if !replaced[""] {
		out.System = set.System
	}
	// In this order, no entry moves one that is already back in its place.
	byIndex := func(a, b state.Entry) int { return cmp.Compare(a.Index, b.Index) }
	for _, entry := range slices.SortedFunc(slices.Values(saved), byIndex) {
		switch entry.Kind {
		case kindRule:
			out.Rules, err = insertEntry(out.Rules, entry)
		case kindBreaker:
			out.Breakers, err = insertEntry(out.Breakers, entry)
		case kindAccess:
			out.Access, err = insertEntry(out.Access, entry)
		case kindSystem:
			err = json.Unmarshal(entry.JSON, &out.System)
		}
		if err != nil {
			return nil, fmt.Errorf("this node cannot read the saved %s %q, and may need an upgrade: %w", entry.Kind, entry.Name, err)
		}
	}
	return out, nil
}

func dropEntries[T any](section []T, drop func(index int) bool) (kept []T) {
	for i, entry := range section {
		if !drop(i) {
			kept = append(kept, entry)
		}
	}
	return kept
}

func insertEntry[T any](section []T, saved state.Entry) ([]T, error) {
	var entry T
	err := json.Unmarshal(saved.JSON, &entry)
	return slices.Insert(section, min(saved.Index, len(section)), entry), err
}

// flowIDOf returns the zero FlowID for a rule that has none.
func flowIDOf(resolved *rules.Rule) state.FlowID {
	if resolved.FlowID == 0 {
		return state.FlowID{}
	}
	return state.FlowID{ID: resolved.FlowID, Keyed: len(resolved.Per) > 0}
}
