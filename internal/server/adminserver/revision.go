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
	for _, rule := range resolved.Rules {
		if rule.FlowID != 0 {
			r.FlowIDs = append(r.FlowIDs, state.FlowID{ID: rule.FlowID, Keyed: len(rule.Per) > 0})
		}
	}
	r.Rules, err = named.MarshalJSON()
	return r, err
}

// Decode returns a copy of a revision's rules, as they were written.
func Decode(r *state.Revision) (*rules.Set, error) {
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
	if r := history.Find(number); r != nil {
		return r, nil
	}
	if current := history.Current().Number; number > current {
		return nil, status.Errorf(codes.NotFound, "there is no revision %d: the current one is %d", number, current)
	}
	return nil, status.Errorf(codes.NotFound, "revision %d is no longer kept in the history", number)
}

func revisionInfo(history state.History, r *state.Revision) *api.RevisionInfo {
	info := &api.RevisionInfo{
		Revision: r.Number, Time: timestamp(r.Time), Author: r.Author, Reason: r.Reason,
		Action: r.Action, RuleCount: uint32(r.RuleCount),
	}
	if r == history.Current() {
		info.RevertAt = timestamp(r.RevertAt)
	}
	return info
}

func compare(before, after *state.Revision) ([]*api.RuleDifference, error) {
	was, err := Decode(before)
	if err != nil {
		return nil, err
	}
	now, err := Decode(after)
	if err != nil {
		return nil, err
	}
	changes, err := rules.Diff(was, now)
	differences := make([]*api.RuleDifference, len(changes))
	for i, c := range changes {
		d := &api.RuleDifference{Kind: c.Kind, Name: c.Name, Change: string(c.Change), Afresh: c.Afresh}
		for _, f := range c.Fields {
			d.Fields = append(d.Fields, &api.FieldDifference{Field: f.Field, Old: f.Old, New: f.New})
		}
		differences[i] = d
	}
	return differences, err
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
