package adminserver

import (
	"bytes"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// A planner decides what one change does to a catalog. It reads no clock and does no I/O.
type planner struct {
	catalog state.Catalog
	sets    *currentSets
	now     time.Time
	// lagging names the members that read only format 1, if there are any.
	lagging error

	options *api.ChangeOptions
	author  string
}

// plan returns the revision to commit, if any, and the answer to give once it is committed.
func (p planner) plan(e edit) (*state.Revision, *api.ChangeResult, error) {
	namespace := p.options.Namespace
	history := p.catalog[namespace]
	if made := history.MadeBy(p.options.RequestId); made != nil {
		_, differences, err := compare(history.Before(made.Number), made)
		result := describe(made, differences, history.Current())
		result.Repeated = true
		return nil, result, err
	}
	current := history.Current()
	if p.options.IfRevision != nil && *p.options.IfRevision != current.Number {
		return nil, nil, fmt.Errorf("%w: namespace %q is at revision %d, not %d", state.ErrConflict, namespace, current.Number, *p.options.IfRevision)
	}
	before, err := p.sets.decode(current)
	if err != nil {
		return nil, nil, err
	}
	d := &draft{history: history, now: p.now, author: p.author, set: before, states: names{}.has}
	if d.pending, err = pendingIn(history); err != nil {
		return nil, nil, err
	}
	if err := e(d); err != nil {
		return nil, nil, err
	}
	next, err := p.revision(d)
	if err != nil {
		return nil, nil, err
	}
	differences, err := rules.Diff(before, d.set)
	if err != nil {
		return nil, nil, err
	}

	sameRules := bytes.Equal(next.Rules, current.Rules) || (next.RuleCount == 0 && current.RuleCount == 0)
	if _, restated := d.pending.without(d.states); sameRules && len(restated) == 0 && !d.endsRevert {
		return nil, &api.ChangeResult{Namespace: namespace, Revision: current.Number, Unchanged: true, DryRun: p.options.DryRun}, nil
	}
	if sameRules {
		p.scheduleRestated(next, d)
	} else if err := p.scheduleChanged(next, d, before, differences); err != nil {
		return nil, nil, err
	}
	if p.lagging != nil && len(current.Reverts) == 0 {
		inFormat1(next, current)
	}
	if err := p.check(next, d); err != nil {
		return nil, nil, err
	}

	result := describe(next, differences, next)
	if p.options.DryRun {
		result.DryRun, result.Revision = true, current.Number
		return nil, result, nil
	}
	p.sets.remember(next, d.set)
	return next, result, nil
}

// revision returns the revision that follows a draft's history, without its reverts.
func (p planner) revision(d *draft) (*state.Revision, error) {
	if d.set.Empty() && !p.options.AllowEmpty && !d.endsRevert {
		return nil, status.Errorf(codes.FailedPrecondition,
			"this would leave namespace %q empty, with no rules: to delete every rule, say so with --allow-empty (allow_empty)", p.options.Namespace)
	}
	if err := p.checkFormat(d.set); err != nil {
		return nil, err
	}
	next, err := encode(p.options.Namespace, d.set)
	if err != nil {
		return nil, badInput{err}
	}
	next.Number, next.Time, next.RequestID = d.history.Current().Number+1, p.now, p.options.RequestId
	next.Author, next.Reason, next.Action = d.author, p.options.Reason, d.action
	return next, nil
}

func describe(made *state.Revision, differences rules.Differences, current *state.Revision) *api.ChangeResult {
	return &api.ChangeResult{
		Namespace: made.Namespace, Revision: made.Number, Differences: differenceInfo(differences),
		RevertAt: timestamp(dueTimes(current)[made.Number]), RevertCancelled: len(made.Cancelled) > 0, Cancelled: made.Cancelled,
	}
}
