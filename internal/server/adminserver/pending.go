package adminserver

import (
	"slices"

	"github.com/sluice/sluice/internal/server/state"
)

// pending is the reverts of one namespace, oldest change first. It is never
// changed in place.
//
// Several reverts may hold one entry. Each then saves the value that the one
// before it wrote, and the rules have the value that the last one wrote. So in
// whatever order they fall due, the entry ends as it was before the first.
type pending []state.Revert

// pendingIn returns the reverts of a namespace's current revision. Format 1
// has at most one, which it stores as the revision to go back to.
func pendingIn(history state.History) (pending, error) {
	current := history.Current()
	if current.RevertAt.IsZero() {
		return current.Reverts, nil
	}
	target, err := keptRevision(history, current.RevertTo)
	if err != nil {
		return nil, err
	}
	before, differences, err := compare(target, current)
	if err != nil {
		return nil, err
	}
	entries, err := saveEntries(before, differences)
	revert := state.Revert{Revision: current.Number, Author: current.Author, Reason: current.Reason, At: current.RevertAt, Entries: entries}
	return pending{revert}, err
}

// index returns the place of a revision's revert, or -1.
func (p pending) index(revision uint64) int {
	return slices.IndexFunc(p, func(r state.Revert) bool { return r.Revision == revision })
}

// byTime returns the reverts in the order in which they fall due.
func (p pending) byTime() []state.Revert {
	return slices.SortedStableFunc(slices.Values(p), func(a, b state.Revert) int { return a.At.Compare(b.At) })
}

func (p pending) with(r state.Revert) pending {
	if len(r.Entries) == 0 {
		return p
	}
	return append(slices.Clip(p), r)
}

// without returns the reverts less the entries that match, and the names of those.
func (p pending) without(match func(name string) bool) (rest pending, dropped []string) {
	for _, r := range p {
		var matched []state.Entry
		matched, r.Entries = partition(r.Entries, match)
		rest = rest.with(r)
		dropped = append(dropped, namesOf(matched)...)
	}
	slices.Sort(dropped)
	return rest, slices.Compact(dropped)
}

// takeNewest takes each entry that matches from the last revert that holds it.
func (p pending) takeNewest(match func(name string) bool) (rest pending, taken []state.Entry) {
	seen := names{}
	for _, r := range slices.Backward(p) {
		var matched []state.Entry
		matched, r.Entries = partition(r.Entries, func(name string) bool { return match(name) && !seen[name] })
		for _, entry := range matched {
			seen[entry.Name] = true
		}
		rest, taken = rest.with(r), append(taken, matched...)
	}
	slices.Reverse(rest)
	return rest, taken
}

// keep ends the revert at i, and leaves its values for good. Earlier reverts
// would undo them, so they lose those entries.
func (p pending) keep(i int) pending {
	earlier, _ := p[:i].without(nameSet(p[i].Entries).has)
	return slices.Concat(earlier, p[i+1:])
}

// undo ends the revert at i, and returns the entries to restore now. One that a
// later timed change has written stays as it is, and that change's revert
// takes over the saved value.
func (p pending) undo(i int) (rest pending, restore []state.Entry) {
	saved := map[string]state.Entry{}
	for _, entry := range p[i].Entries {
		saved[entry.Name] = entry
	}
	rest = slices.Clone(p[:i])
	for _, later := range p[i+1:] {
		later.Entries = slices.Clone(later.Entries)
		for j, entry := range later.Entries {
			if earlier, shared := saved[entry.Name]; shared {
				later.Entries[j] = earlier
				delete(saved, entry.Name)
			}
		}
		rest = append(rest, later)
	}
	restore, _ = partition(p[i].Entries, func(name string) bool {
		_, left := saved[name]
		return left
	})
	return rest, restore
}

// size is about how many bytes the reverts take.
func (p pending) size() (bytes int) {
	for _, r := range p {
		for _, entry := range r.Entries {
			bytes += len(entry.Name) + len(entry.JSON)
		}
	}
	return bytes
}

func partition(entries []state.Entry, match func(name string) bool) (matched, others []state.Entry) {
	for _, entry := range entries {
		if match(entry.Name) {
			matched = append(matched, entry)
		} else {
			others = append(others, entry)
		}
	}
	return matched, others
}

func namesOf(entries []state.Entry) []string {
	list := make([]string, len(entries))
	for i, entry := range entries {
		list[i] = entry.Name
	}
	return list
}

// shownNames returns the first few names, for people.
func shownNames(list []string) []string {
	shown := slices.Clone(list[:min(len(list), maxShownNames)])
	for i, name := range shown {
		if name == "" {
			shown[i] = kindSystem
		}
	}
	return shown
}
