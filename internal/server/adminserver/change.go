package adminserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/input"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// authorize returns the namespace that a call means, if the caller has the role there.
func authorize(ctx context.Context, role auth.Role, asked string, set *rules.Set) (string, error) {
	if err := auth.RequireSomewhere(ctx, role); err != nil {
		return "", err
	}
	name, err := namespace.Choose(asked, set)
	if err != nil {
		return "", badInput{err}
	}
	return name, auth.Require(ctx, role, name)
}

// admit checks a change's caller and options, and returns the options with
// their namespace and request id filled in.
func admit(ctx context.Context, given *api.ChangeOptions, set *rules.Set) (*api.ChangeOptions, error) {
	name, err := authorize(ctx, auth.RoleAdmin, given.GetNamespace(), set)
	if err != nil {
		return nil, err
	}
	options := proto.CloneOf(cmp.Or(given, new(api.ChangeOptions)))
	options.Namespace = name
	options.RequestId = cmp.Or(options.RequestId, rand.Text())
	err = input.CheckChange(options.Author, options.Reason, options.RequestId)
	if after := options.RevertAfter.AsDuration(); after < 0 || after > maxRevertAfter {
		err = fmt.Errorf("revert_after is %v, and must be between 0 and %v", after, maxRevertAfter)
	}
	if err != nil {
		return nil, badInput{err}
	}
	return options, nil
}

// change has the leader make an edit, and waits for clients to have the result.
func (s *Server) change(
	ctx context.Context, options *api.ChangeOptions, e edit,
	there func(context.Context, api.AdminClient) (*api.ChangeResult, error),
) (*api.ChangeResult, error) {
	if !s.changing.tryEnter() {
		return nil, status.Errorf(codes.ResourceExhausted, "a node takes at most %d changes at once", maxPendingChanges)
	}
	defer s.changing.leave()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	result, err := atLeader(ctx, s, changePatience, call[*api.ChangeResult]{
		there: there,
		here: func(ctx context.Context) (*api.ChangeResult, error) {
			result, err := s.commit(ctx, options, e)
			if err == nil && !result.DryRun {
				ctx, cancel := context.WithTimeout(ctx, lagTimeout(ctx))
				defer cancel()
				result.Lagging = s.cfg.Node.AwaitFleet(ctx, result.Namespace, result.Revision)
			}
			return result, err
		},
	})
	if err == nil && !result.DryRun && !auth.Forwarded(ctx) {
		// A follower learns of a commit late, and its caller may well use it next.
		ctx, cancel := context.WithTimeout(ctx, lagTimeout(ctx)/2)
		defer cancel()
		s.cfg.Node.AwaitOwn(ctx, result.Namespace, result.Revision)
	}
	return result, err
}

// lagTimeout leaves a caller with a short deadline the time to hear that its change was made.
func lagTimeout(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(lagPatience, time.Until(deadline)/2)
	}
	return lagPatience
}

// commit makes an edit on the leader.
func (s *Server) commit(ctx context.Context, options *api.ChangeOptions, e edit) (*api.ChangeResult, error) {
	if err := s.editing.enter(ctx); err != nil {
		return nil, err
	}
	defer s.editing.leave()
	for {
		// Past the barrier, an earlier attempt at this request has been applied or never will be.
		if err := s.cfg.Cluster.Barrier(ctx); err != nil {
			return nil, err
		}
		next, result, err := s.plan(ctx, options, e)
		if err != nil || next == nil {
			return result, err
		}
		if err := s.useFormat(next); err != nil {
			return nil, err
		}
		// A conflict here means that another leader came and went since the
		// barrier, so the edit is worked out again.
		if err := s.propose(ctx, next); !errors.Is(err, state.ErrConflict) {
			return result, err
		}
	}
}

func (s *Server) plan(ctx context.Context, options *api.ChangeOptions, e edit) (*state.Revision, *api.ChangeResult, error) {
	p := planner{
		catalog: s.catalog(), sets: &s.sets, now: time.Now().UTC(), lagging: s.cfg.Node.ReadsFormat(2),
		options: options, author: authorOf(ctx, options.Author),
	}
	return p.plan(e)
}

func (s *Server) propose(ctx context.Context, next *state.Revision) error {
	entry, err := state.RevisionEntry(next)
	if err != nil {
		return err
	}
	verdict, err := s.cfg.Cluster.Apply(ctx, entry)
	if refusal, ok := verdict.(error); ok {
		return refusal
	}
	if err == nil {
		s.cfg.Logger.Info("rules changed", "namespace", next.Namespace, "revision", next.Number,
			"action", next.Action, "author", next.Author, "reason", next.Reason)
	}
	return err
}

// authorOf adds to the name that a caller gives the one that its credential proves.
func authorOf(ctx context.Context, claimed string) string {
	proven := auth.Name(ctx)
	if proven == "" || claimed == "" || claimed == proven {
		return cmp.Or(claimed, proven)
	}
	return claimed + " (" + proven + ")"
}
