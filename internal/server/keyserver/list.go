package keyserver

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/input"
	"github.com/sluice/sluice/rules"
)

const (
	defaultPage = 100
	maxPage     = 10_000
	maxFilter   = 256
)

// ListKeys implements [api.KeysServer].
func (s *Server) ListKeys(ctx context.Context, in *api.ListKeysRequest) (out *api.ListKeysResponse, err error) {
	name, set, err := s.rulesOf(ctx, auth.RoleViewer, in.Namespace, in.Rule)
	if err != nil {
		return nil, err
	}
	rule, err := clusterRule(set, in.Rule)
	if err != nil {
		return nil, err
	}
	q, err := readQuery(in)
	if err != nil {
		return nil, err
	}
	if rule.IgnoreCase { // its keys are stored in small letters
		q.filter = strings.ToLower(strings.ToUpper(q.filter))
	}
	err = untilLed(ctx, func() (err error) {
		leader, changed, err := s.node.Leader()
		switch {
		case err != nil:
			return status.Error(codes.Unavailable, err.Error())
		case leader == nil:
			out, err = s.listHere(ctx, name, rule, q)
		case auth.Forwarded(ctx):
			return status.Error(codes.Unavailable, "this node no longer leads")
		default:
			out, err = listThere(ctx, api.NewKeysClient(leader), changed, in)
		}
		return err
	})
	return out, err
}

func readQuery(in *api.ListKeysRequest) (query, error) {
	if in.Limit < 0 || in.Limit > maxPage {
		return query{}, status.Errorf(codes.InvalidArgument, "limit is %d; it must be 1 to %d", in.Limit, maxPage)
	}
	if err := invalid(input.CheckText("filter", in.Filter, maxFilter)); err != nil {
		return query{}, err
	}
	q := query{filter: in.Filter, blocked: in.Blocked, byUse: in.ByUse, size: cmp.Or(int(in.Limit), defaultPage)}
	if !q.resume(in.Cursor) {
		return query{}, status.Error(codes.InvalidArgument, "the cursor is not from a listing in this order")
	}
	return q, nil
}

// listThere leaves a leader for its successor, since one that is paused or cut off never answers.
func listThere(ctx context.Context, leader api.KeysClient, changed <-chan struct{}, in *api.ListKeysRequest) (*api.ListKeysResponse, error) {
	forward, cancel := context.WithCancel(auth.Forward(ctx))
	defer cancel()
	go func() {
		select {
		case <-changed:
			cancel()
		case <-forward.Done():
		}
	}()
	out, err := leader.ListKeys(forward, in)
	if status.Code(err) == codes.Canceled && ctx.Err() == nil {
		return nil, status.Error(codes.Unavailable, "the leader has changed")
	}
	return out, err
}

func (s *Server) listHere(ctx context.Context, namespace string, rule *rules.Rule, q query) (*api.ListKeysResponse, error) {
	select {
	case s.listings <- struct{}{}:
		defer func() { <-s.listings }()
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	listed, total, err := s.node.List(namespace, rule.Name, q.position)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	page, next := q.page(ctx, listed)
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	out := &api.ListKeysResponse{Keys: make([]*api.KeyUsage, len(page)), Next: next, Total: int64(total)}
	compiled := limit.Compile(rule, 1) // finds the override of a key, which may have a window of its own
	for i, l := range page {
		out.Keys[i] = describe(rule.Name, l.Key, compiled.LimitOf(l.Key, l.Usage.Limit), l.Usage)
	}
	return out, nil
}
