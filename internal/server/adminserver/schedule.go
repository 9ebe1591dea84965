package adminserver

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// This file is the part of a plan that decides which reverts follow a change.

func (p planner) timed() bool { return p.options.RevertAfter.AsDuration() > 0 }

// revertOf returns the revert of a timed change.
func (p planner) revertOf(next *state.Revision, saved []state.Entry) state.Revert {
	at := p.now.Add(p.options.RevertAfter.AsDuration())
	return state.Revert{Revision: next.Number, Author: next.Author, Reason: next.Reason, At: at, Entries: saved}
}

// scheduleChanged gives next its reverts, where it changes the rules. What a
// change for good has touched is never reverted.
func (p planner) scheduleChanged(next *state.Revision, d *draft, before *rules.Set, differences rules.Differences) error {
	switch {
	case p.timed():
		saved, err := saveEntries(before, differences)
		next.Reverts = d.pending.with(p.revertOf(next, saved))
		return err
	case d.endsRevert:
		next.Reverts = d.pending
	default:
		cancel(next, d.pending, changedNames(differences).has)
	}
	return nil
}

// scheduleRestated gives next its reverts, where the rules stay as they are.
// The entries that the edit gave again get its time, or stay for good.
func (p planner) scheduleRestated(next *state.Revision, d *draft) {
	if p.timed() {
		rest, saved := d.pending.takeNewest(d.states)
		next.Reverts = rest.with(p.revertOf(next, saved))
	} else {
		cancel(next, d.pending, d.states)
	}
}

// cancel gives next the reverts, less the entries that match.
func cancel(next *state.Revision, reverts pending, match func(name string) bool) {
	rest, dropped := reverts.without(match)
	next.Reverts, next.Cancelled = rest, append(next.Cancelled, shownNames(dropped)...)
}

// inFormat1 rewrites the reverts of next for a node that knows only one, of the
// whole set. A timed change then takes the earlier one with it, and any other
// change cancels it.
func inFormat1(next, current *state.Revision) {
	reverts := pending(next.Reverts)
	own := reverts.index(next.Number)
	if own < 0 {
		cancel(next, reverts, everyName)
		return
	}
	next.Reverts, next.RevertAt, next.RevertTo = nil, reverts[own].At, current.Number
	if !current.RevertAt.IsZero() {
		next.RevertTo = current.RevertTo
	}
}

// check refuses a revision that the machine would refuse, or that would keep a
// pending revert from being made. Only the leader checks the second, so that
// the machines of all formats agree.
func (p planner) check(next *state.Revision, set *rules.Set) error {
	after, err := p.catalog.With(next)
	if err != nil {
		return err
	}
	size := 0
	for _, namespace := range after.Namespaces() {
		reverts := pending(after[namespace].Current().Reverts)
		size += reverts.size()
		if err := checkSavedFlowIDs(namespace, reverts, next.Namespace, set); err != nil {
			return err
		}
	}
	if p.timed() && len(next.Reverts) > maxReverts {
		return fmt.Errorf("%w: a namespace has at most %d timed changes pending; keep or revert one", state.ErrLimit, maxReverts)
	}
	if p.timed() && size > maxRevertBytes {
		return fmt.Errorf("%w: what pending reverts bring back may take at most %d MiB; keep or revert one", state.ErrLimit, maxRevertBytes>>20)
	}
	return nil
}

// checkSavedFlowIDs refuses a set in which a rule takes a flow_id that one of
// the reverts of owner will give back to another rule.
func checkSavedFlowIDs(owner string, reverts pending, namespace string, set *rules.Set) error {
	hasFlowID := func(entry state.Entry) bool { return entry.FlowID.ID != 0 }
	if !slices.ContainsFunc(reverts, func(r state.Revert) bool { return slices.ContainsFunc(r.Entries, hasFlowID) }) {
		return nil
	}
	resolved, err := set.Resolved()
	if err != nil {
		return err
	}
	holders := map[state.FlowID]string{}
	for i := range resolved.Rules {
		holders[flowIDOf(&resolved.Rules[i])] = resolved.Rules[i].Name
	}
	for _, r := range reverts {
		undone := nameSet(r.Entries)
		for _, entry := range r.Entries {
			holder, taken := holders[entry.FlowID]
			if hasFlowID(entry) && taken && (owner != namespace || !undone[holder]) {
				return fmt.Errorf("%w: %d goes back to a rule in namespace %q when revision %d is reverted; keep or revert that first",
					state.ErrFlowID, entry.FlowID.ID, owner, r.Revision)
			}
		}
	}
	return nil
}
