package adminserver

import (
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
