package rules

import (
	"fmt"
	"slices"
	"strings"
)

// Differences is what [Diff] finds. It is empty if two sets mean the same.
type Differences []Difference

// A Difference is one rule, breaker, access list or System that differs.
type Difference struct {
	// Kind is "rule", "breaker", "system" or "access".
	Kind string `json:"kind"`
	// Name is empty for the kind "system".
	Name   string     `json:"name"`
	Change ChangeKind `json:"change"`
	// Fields are those that differ, or all that an added or removed entry sets.
	Fields []FieldDifference `json:"fields"`
	// Afresh marks a rule that forgets what it spent: its per, unit or scope changes,
	// its mode changes to or from concurrency, or it is added while a rule for the
	// same resource or pattern is removed.
	Afresh bool `json:"afresh"`
	// Loss says, for people, what part of its spending a rule forgets although it
	// does not start afresh, as when its window is shortened. It is empty if none.
	Loss string `json:"loss,omitempty"`
}

// A ChangeKind says what happens to an entry of a set.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// A FieldDifference gives a field's values as text for people. A value that is not
// set is empty. Each key of a map is a field, as in "overrides.alice".
type FieldDifference struct {
	Field string `json:"field"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

// Diff compares two sets by what they mean: entries are paired by name, and
// neither their order, nor a default that is spelled out, nor the namespace is a
// change. A nil set is empty. It fails if either set is not valid.
func Diff(before, after *Set) (Differences, error) {
	was, err := before.Resolved()
	if err != nil {
		return nil, fmt.Errorf("the old set: %w", err)
	}
	now, err := after.Resolved()
	if err != nil {
		return nil, fmt.Errorf("the new set: %w", err)
	}
	before, after = before.shallowCopy(), after.shallowCopy()
	found := diffSection("rule", versions(before.Rules, was.Rules), versions(after.Rules, now.Rules))
	markLosses(found, was.Rules, now.Rules)
	return slices.Concat(
		found,
		diffSection("breaker", versions(before.Breakers, was.Breakers), versions(after.Breakers, now.Breakers)),
		diffSection("system", systemVersions(was.System), systemVersions(now.System)),
		diffSection("access", versions(before.Access, was.Access), versions(after.Access, now.Access)),
	), nil
}

// A version is an entry as it was written and as it resolves.
type version struct {
	name              string
	written, resolved record
}

func versions[T any, P interface {
	recordOf[T]
	name() string
}](written, resolved []T) []version {
	out := make([]version, len(written))
	for i := range out {
		out[i] = version{P(&resolved[i]).name(), P(&written[i]), P(&resolved[i])}
	}
	return out
}

func systemVersions(s *System) []version {
	if s == nil {
		return nil
	}
	return []version{{written: s, resolved: s}}
}

func diffSection(kind string, before, after []version) Differences {
	unpaired := make(map[string]version, len(before))
	for _, v := range before {
		unpaired[v.name] = v
	}
	var found, removed Differences
	for _, now := range after {
		was, paired := unpaired[now.name]
		delete(unpaired, now.name)
		if !paired {
			found = append(found, Difference{Change: Added, Kind: kind, Name: now.name, Fields: diffFields(nil, now.written)})
		} else if fields := editedFields(was, now); len(fields) > 0 {
			found = append(found, Difference{Change: Changed, Kind: kind, Name: now.name, Fields: fields})
		}
	}
	for _, was := range before {
		if _, gone := unpaired[was.name]; gone {
			removed = append(removed, Difference{Change: Removed, Kind: kind, Name: was.name, Fields: diffFields(was.written, nil)})
		}
	}
	return append(removed, found...)
}

// editedFields leaves out the defaults that only follow from another edit.
func editedFields(was, now version) []FieldDifference {
	fields := diffFields(was.resolved, now.resolved)
	if len(fields) == 0 {
		return nil
	}
	edited := map[string]bool{}
	for _, f := range diffFields(was.written, now.written) {
		edited[f.Field] = true
	}
	return slices.DeleteFunc(fields, func(f FieldDifference) bool { return !edited[f.Field] })
}

func markLosses(found Differences, before, after []Rule) {
	byName := func(rules []Rule) map[string]*Rule {
		index := make(map[string]*Rule, len(rules))
		for i := range rules {
			index[rules[i].Name] = &rules[i]
		}
		return index
	}
	olds, news := byName(before), byName(after)
	vacated := map[selection]bool{}
	for i, d := range found {
		was, now := olds[d.Name], news[d.Name]
		switch d.Change {
		case Removed: // these come first
			vacated[selection{was.Resource, was.Pattern}] = true
		case Added:
			found[i].Afresh = vacated[selection{now.Resource, now.Pattern}]
		case Changed:
			found[i].Afresh = !slices.Equal(was.Per, now.Per) || was.Scope != now.Scope || was.Unit != now.Unit ||
				(was.Mode == ModeConcurrency) != (now.Mode == ModeConcurrency)
			if !found[i].Afresh {
				found[i].Loss = loss(was, now)
			}
		}
	}
}

// String lists the differences for people, or says that there are none. Each begins
// with "+", "-" or "~", and its fields follow on indented lines. It ends in a
// newline and is safe to print to a terminal.
func (ds Differences) String() string {
	if len(ds) == 0 {
		return "no changes\n"
	}
	signs := map[ChangeKind]string{Added: "+", Removed: "-", Changed: "~"}
	var out strings.Builder
	for _, d := range ds {
		out.WriteString(signs[d.Change] + " " + strings.TrimSpace(d.Kind+" "+printable(d.Name)))
		if d.Afresh {
			out.WriteString(" (starts afresh)")
		}
		if d.Loss != "" {
			out.WriteString(" (" + printable(d.Loss) + ")")
		}
		for _, f := range d.Fields {
			value := f.Old + f.New
			if d.Change == Changed {
				value = orUnset(f.Old) + " -> " + orUnset(f.New)
			}
			out.WriteString("\n    " + printable(f.Field) + ": " + printable(value))
		}
		out.WriteString("\n")
	}
	return out.String()
}

func orUnset(value string) string {
	if value == "" {
		return "(unset)"
	}
	return value
}

// A selection is a resource or a pattern.
type selection struct{ resource, pattern string }
