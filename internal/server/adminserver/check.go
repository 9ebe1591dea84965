package adminserver

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// check refuses a revision that the machine would refuse, or that would keep a
// pending revert from being made. Only the leader checks the second, so that
// the machines of all formats agree.
func (p planner) check(next *state.Revision, d *draft) error {
	after, err := p.catalog.With(next)
	if err != nil || d.endsRevert { // there is always a way to end a revert
		return err
	}
	size := 0
	for _, namespace := range after.Namespaces() {
		reverts := pending(after[namespace].Current().Reverts)
		size += reverts.size()
		if namespace == next.Namespace {
			continue
		}
		if err := checkSavedFlowIDs(namespace, reverts, next.FlowIDs); err != nil {
			return err
		}
	}
	if p.timed() && len(next.Reverts) > maxReverts {
		return fmt.Errorf("%w: a namespace has at most %d timed changes pending; keep or revert one", state.ErrLimit, maxReverts)
	}
	if p.timed() && size > maxRevertBytes {
		return fmt.Errorf("%w: what pending reverts bring back may take at most %d MiB; keep or revert one", state.ErrLimit, maxRevertBytes>>20)
	}
	return rehearse(d.set, next.Reverts)
}

// checkSavedFlowIDs refuses the ids that the reverts of another namespace will need again.
func checkSavedFlowIDs(owner string, reverts pending, wanted []state.FlowID) error {
	for _, r := range reverts {
		for _, entry := range r.Entries {
			if entry.FlowID.ID != 0 && slices.Contains(wanted, entry.FlowID) {
				return fmt.Errorf("%w: %d goes back to a rule in namespace %q when revision %d is reverted; keep or revert that first",
					state.ErrFlowID, entry.FlowID.ID, owner, r.Revision)
			}
		}
	}
	return nil
}

// rehearse makes the reverts as they will fall due, and fails if one leaves a
// set that is not valid, as when two rules would have one flow_id.
func rehearse(set *rules.Set, reverts pending) (err error) {
	for _, r := range reverts.byTime() {
		var saved []state.Entry
		reverts, saved = reverts.undo(reverts.index(r.Revision))
		if set, err = restoreEntries(set, saved); err != nil {
			return err
		}
		if _, err := set.Resolved(); err != nil {
			// The mistake is in no file of the caller's, so only its words are passed on.
			return fmt.Errorf("the revert of revision %d could then not be made, so keep or revert that first: %s", r.Revision, err.Error())
		}
	}
	return nil
}
