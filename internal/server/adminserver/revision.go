package adminserver

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// encode checks a set, and returns a revision that holds it as it was written.
func encode(namespace string, set *rules.Set) (*state.Revision, error) {
	named := *set
	named.Namespace = namespace
	resolved, err := named.Resolved()
	if err != nil {
		return nil, err
	}
	r := &state.Revision{Namespace: namespace, RuleCount: countRules(resolved)}
	for i := range resolved.Rules {
		if id := flowIDOf(&resolved.Rules[i]); id.ID != 0 {
			r.FlowIDs = append(r.FlowIDs, id)
		}
	}
	r.Rules, err = named.MarshalJSON()
	return r, err
}

// decode returns a copy of a revision's rules, as they were written.
func decode(r *state.Revision) (*rules.Set, error) {
	set := new(rules.Set)
	if r.Number == 0 {
		return set, nil
	}
	if err := set.UnmarshalJSON(r.Rules); err != nil {
		return nil, fmt.Errorf("this node cannot read revision %d of namespace %q, and may need an upgrade: %w", r.Number, r.Namespace, err)
	}
	return set, nil
}

func countRules(set *rules.Set) int {
	count := len(set.Rules) + len(set.Breakers) + len(set.Access)
	if set.System != nil {
		count++
	}
	return count
}

// findRevision takes 0 for the current revision.
func findRevision(history state.History, number uint64) (*state.Revision, error) {
	if number == 0 {
		return history.Current(), nil
	}
	return keptRevision(history, number)
}

// keptRevision takes 0 for the empty revision that comes before the first.
func keptRevision(history state.History, number uint64) (*state.Revision, error) {
	if r := history.Find(number); r != nil {
		return r, nil
	}
	if current := history.Current().Number; number > current {
		return nil, status.Errorf(codes.NotFound, "there is no revision %d: the current one is %d", number, current)
	}
	return nil, status.Errorf(codes.NotFound, "revision %d is no longer kept in the history", number)
}

func revisionInfo(history state.History, r *state.Revision) *api.RevisionInfo {
	return &api.RevisionInfo{
		Revision: r.Number, Time: timestamp(r.Time), Author: r.Author, Reason: r.Reason,
		Action: r.Action, RuleCount: uint32(r.RuleCount), RevertAt: timestamp(dueTimes(history.Current())[r.Number]),
	}
}

// dueTimes returns when each pending revert is due, by the revision that it undoes.
func dueTimes(current *state.Revision) map[uint64]time.Time {
	due := map[uint64]time.Time{}
	if !current.RevertAt.IsZero() {
		due[current.Number] = current.RevertAt
	}
	for _, r := range current.Reverts {
		due[r.Revision] = r.At
	}
	return due
}

// pendingInfo lists a namespace's pending reverts, the next one first.
func pendingInfo(history state.History) ([]*api.PendingRevert, error) {
	reverts, err := pendingIn(history)
	var list []*api.PendingRevert
	for _, r := range reverts.byTime() {
		list = append(list, &api.PendingRevert{
			Revision: r.Revision, RevertAt: timestamp(r.At), Author: r.Author, Reason: r.Reason,
			Names: shownNames(namesOf(r.Entries)), NameCount: uint32(len(r.Entries)),
		})
	}
	return list, err
}

// compare returns the rules of before, and how those of after differ.
func compare(before, after *state.Revision) (*rules.Set, rules.Differences, error) {
	was, err := decode(before)
	if err != nil {
		return nil, nil, err
	}
	now, err := decode(after)
	if err != nil {
		return nil, nil, err
	}
	differences, err := rules.Diff(was, now)
	return was, differences, err
}

func differenceInfo(differences rules.Differences) []*api.RuleDifference {
	list := make([]*api.RuleDifference, len(differences))
	for i, c := range differences {
		d := &api.RuleDifference{Kind: c.Kind, Name: c.Name, Change: string(c.Change), Afresh: c.Afresh, Loss: c.Loss}
		for _, f := range c.Fields {
			d.Fields = append(d.Fields, &api.FieldDifference{Field: f.Field, Old: f.Old, New: f.New})
		}
		list[i] = d
	}
	return list
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
