package keyserver

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/input"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// maxLookups is how many rules one call asks the leader about at once.
const maxLookups = 32

// GetKey implements [api.KeysServer].
func (s *Server) GetKey(ctx context.Context, in *api.GetKeyRequest) (*api.GetKeyResponse, error) {
	name, set, err := s.rulesOf(ctx, auth.RoleViewer, in.Namespace, in.Rule)
	if err != nil {
		return nil, err
	}
	asked, err := rulesToAsk(set, in)
	if err != nil {
		return nil, err
	}
	ctl, err := s.controller(name)
	if err != nil {
		return nil, err
	}
	found := make([]tokens.KeyUsage, len(asked))
	var lookups errgroup.Group
	lookups.SetLimit(maxLookups)
	for i, rule := range asked {
		lookups.Go(func() (err error) {
			found[i], err = tokens.Inside(ctl).KeyUsage(ctx, rule.Name, in.Key)
			return door.WithStatus(err)
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	out := new(api.GetKeyResponse)
	for i, u := range found {
		out.Stale = out.Stale || u.Fallback
		if in.Rule != "" || standsOut(asked[i], u) {
			out.Rules = append(out.Rules, describe(asked[i].Name, u.Key, u.Rate, u.Usage))
		}
	}
	return out, nil
}

func rulesToAsk(set *rules.Set, in *api.GetKeyRequest) ([]*rules.Rule, error) {
	if in.Rule != "" {
		rule, err := clusterRule(set, in.Rule)
		if err != nil {
			return nil, err
		}
		return []*rules.Rule{rule}, checkKey(rule, in.Key)
	}
	if in.Key == "" {
		return nil, status.Error(codes.InvalidArgument, "give a key, a rule, or both")
	}
	var keyed []*rules.Rule
	for i := range set.Rules {
		if r := &set.Rules[i]; r.Scope == rules.ScopeCluster && len(r.Per) > 0 {
			keyed = append(keyed, r)
		}
	}
	return keyed, invalid(input.CheckText("key", in.Key, maxKey))
}

// standsOut reports that a rule treats a key otherwise than one that it never saw.
func standsOut(rule *rules.Rule, u tokens.KeyUsage) bool {
	ownLimit := u.Rate != rule.Limit && !rule.PerNode
	return u.Used != 0 || u.Credited || ownLimit || u.BlockedUntil != 0
}

func describe(rule, key string, rate rules.Limit, u limit.Usage) *api.KeyUsage {
	return door.Describe(flow.Usage{
		Rule: rule, Key: key, Limit: rate, Used: u.Used, Remaining: u.Remaining,
		ResetsAt: instant(u.ResetsAt), BlockedUntil: instant(u.BlockedUntil),
	})
}

func instant(unixNano int64) time.Time {
	if unixNano == 0 {
		return time.Time{}
	}
	return time.Unix(0, unixNano)
}
