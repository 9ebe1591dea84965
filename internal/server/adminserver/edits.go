package adminserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// An edit turns a draft of the current rules into a draft of the next ones.
type edit func(*draft) error

type draft struct {
	history state.History
	now     time.Time
	author  string
	// set is shared, so an edit replaces it and never changes it.
	set     *rules.Set
	pending pending
	// action says in a few words what the edit did.
	action string
	// states reports whether the edit gave an entry's value. Giving the values
	// that are there already keeps a timed change, or moves its time.
	states func(name string) bool
	// endsRevert says that the edit kept or undid a timed change, and that
	// pending is already what follows from that.
	endsRevert bool
}

func everyName(string) bool { return true }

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
	return s.change(ctx, options, push(set),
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

// parsedKey holds, in the context of a push by HTTP, the set that the route
// has parsed already.
type parsedKey struct{}

// parseWhole is parse, except that a caller who allows an empty set may also
// send a blank file.
func (s *Server) parseWhole(ctx context.Context, file []byte, allowEmpty bool) (*rules.Set, error) {
	if set, ok := ctx.Value(parsedKey{}).(*rules.Set); ok {
		return set, nil
	}
	if allowEmpty && len(bytes.TrimSpace(file)) == 0 {
		return new(rules.Set), nil
	}
	return s.parse(ctx, file)
}

func push(set *rules.Set) edit {
	return func(d *draft) error {
		d.set, d.action, d.states = set, "push", everyName
		return nil
	}
}

func setRule(one *rules.Set) edit {
	return func(d *draft) error {
		named, err := one.Resolved()
		if err != nil {
			return badInput{err}
		}
		name := named.Rules[0].Name
		d.action, d.states = "set "+name, names{name: true}.has
		if d.set, err = d.set.WithRule(one.Rules[0]); err != nil {
			return badInput{err}
		}
		return nil
	}
}

func deleteRule(name string) edit {
	return func(d *draft) (err error) {
		d.action = "delete " + name
		d.set, err = d.set.Without(name)
		return err
	}
}

func rollback(number uint64) edit {
	return func(d *draft) error {
		target, err := rollbackTarget(d.history, number)
		if err != nil {
			return err
		}
		d.action, d.states = fmt.Sprintf("rollback to %d", target.Number), everyName
		d.set, err = decode(target)
		return err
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
