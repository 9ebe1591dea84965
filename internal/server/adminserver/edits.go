package adminserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// An edit works out a namespace's next rules, and says in a few words what it did.
type edit func(state.History) (next *rules.Set, action string, err error)

// PushRules implements [api.AdminServer].
func (s *Server) PushRules(ctx context.Context, request *api.PushRulesRequest) (*api.ChangeResult, error) {
	set, err := s.parseWhole(ctx, request.Rules, request.Options.GetAllowEmpty())
	if err != nil {
		return nil, err
	}
	options, err := admit(ctx, request.Options, set)
	if err != nil {
		return nil, err
	}
	return s.change(ctx, options, func(state.History) (*rules.Set, string, error) { return set, "push", nil },
		via(api.AdminClient.PushRules, &api.PushRulesRequest{Options: options, Rules: request.Rules}))
}

// SetRule implements [api.AdminServer].
func (s *Server) SetRule(ctx context.Context, request *api.SetRuleRequest) (*api.ChangeResult, error) {
	set, err := s.parse(ctx, request.Rules)
	if err != nil {
		return nil, err
	}
	options, err := admit(ctx, request.Options, set)
	if err != nil {
		return nil, err
	}
	if len(set.Rules) != 1 || countRules(set) != 1 {
		return nil, badInput{errors.New("give exactly one rule, and no breaker, access list or system limit")}
	}
	return s.change(ctx, options, setRule(set),
		via(api.AdminClient.SetRule, &api.SetRuleRequest{Options: options, Rules: request.Rules}))
}

// DeleteRule implements [api.AdminServer].
func (s *Server) DeleteRule(ctx context.Context, request *api.DeleteRuleRequest) (*api.ChangeResult, error) {
	options, err := admit(ctx, request.Options, nil)
	if err != nil {
		return nil, err
	}
	return s.change(ctx, options, deleteRule(request.Name),
		via(api.AdminClient.DeleteRule, &api.DeleteRuleRequest{Options: options, Name: request.Name}))
}

// Rollback implements [api.AdminServer].
func (s *Server) Rollback(ctx context.Context, request *api.RollbackRequest) (*api.ChangeResult, error) {
	options, err := admit(ctx, request.Options, nil)
	if err != nil {
		return nil, err
	}
	return s.change(ctx, options, rollback(request.Revision),
		via(api.AdminClient.Rollback, &api.RollbackRequest{Options: options, Revision: request.Revision}))
}

// parse reads a rule file for a caller who may change rules. Which namespace
// that has to be is known only afterwards.
func (s *Server) parse(ctx context.Context, file []byte) (*rules.Set, error) {
	if err := auth.RequireSomewhere(ctx, auth.RoleAdmin); err != nil {
		return nil, err
	}
	if err := s.parsing.enter(ctx); err != nil {
		return nil, withStatus(err)
	}
	defer s.parsing.leave()
	set, err := rules.Parse(file)
	if err != nil {
		return nil, badInput{err}
	}
	return set, nil
}

// parseWhole is parse, except that a caller who allows an empty set may also
// send a blank file.
func (s *Server) parseWhole(ctx context.Context, file []byte, allowEmpty bool) (*rules.Set, error) {
	if allowEmpty && len(bytes.TrimSpace(file)) == 0 {
		return new(rules.Set), nil
	}
	return s.parse(ctx, file)
}

func setRule(one *rules.Set) edit {
	return func(history state.History) (*rules.Set, string, error) {
		named, err := one.Resolved()
		if err != nil {
			return nil, "", badInput{err}
		}
		set, err := Decode(history.Current())
		if err != nil {
			return nil, "", err
		}
		if set, err = set.WithRule(one.Rules[0]); err != nil {
			return nil, "", badInput{err}
		}
		return set, "set " + named.Rules[0].Name, nil
	}
}

func deleteRule(name string) edit {
	return func(history state.History) (*rules.Set, string, error) {
		set, err := Decode(history.Current())
		if err == nil {
			set, err = set.Without(name)
		}
		return set, "delete " + name, err
	}
}

func rollback(number uint64) edit {
	return func(history state.History) (*rules.Set, string, error) {
		target, err := rollbackTarget(history, number)
		if err != nil {
			return nil, "", err
		}
		set, err := Decode(target)
		return set, fmt.Sprintf("rollback to %d", target.Number), err
	}
}

func rollbackTarget(history state.History, number uint64) (*state.Revision, error) {
	if number != 0 {
		return findRevision(history, number)
	}
	// A revision that only confirmed or extended a timed change is not a change to undo.
	for _, r := range slices.Backward(history) {
		if !bytes.Equal(r.Rules, history.Current().Rules) {
			return r, nil
		}
	}
	return nil, status.Error(codes.NotFound, "there are no earlier rules to go back to")
}
