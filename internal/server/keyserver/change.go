package keyserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/input"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

const (
	// changeTimeout bounds a change that a leader has taken.
	changeTimeout = 30 * time.Second

	maxBlock = time.Duration(limit.LongestBlock)
)

// ResetKey implements [api.KeysServer].
func (s *Server) ResetKey(ctx context.Context, in *api.ChangeKeyRequest) (*api.KeyUsage, error) {
	return s.change(ctx, in, "reset", limit.AdjustReset)
}

// GrantKey implements [api.KeysServer].
func (s *Server) GrantKey(ctx context.Context, in *api.ChangeKeyRequest) (*api.KeyUsage, error) {
	return s.change(ctx, in, "grant", limit.AdjustGrant)
}

// BlockKey implements [api.KeysServer].
func (s *Server) BlockKey(ctx context.Context, in *api.ChangeKeyRequest) (*api.KeyUsage, error) {
	return s.change(ctx, in, "block", limit.AdjustBlock)
}

// UnblockKey implements [api.KeysServer].
func (s *Server) UnblockKey(ctx context.Context, in *api.ChangeKeyRequest) (*api.KeyUsage, error) {
	return s.change(ctx, in, "unblock", limit.AdjustUnblock)
}

func (s *Server) change(ctx context.Context, in *api.ChangeKeyRequest, action string, kind limit.AdjustKind) (*api.KeyUsage, error) {
	name, set, err := s.rulesOf(ctx, auth.RoleAdmin, in.Namespace, in.Rule)
	if err != nil {
		return nil, err
	}
	rule, err := clusterRule(set, in.Rule)
	if err != nil {
		return nil, err
	}
	adjustment, err := readAdjustment(in, kind)
	if err = cmp.Or(checkKey(rule, in.Key), err); err != nil {
		return nil, err
	}
	ctl, err := s.controller(name)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if err := checkMeant(ctx, ctl, rule, in.Key); err != nil {
		return nil, err
	}
	// One id, such as that of a support case, may go with changes of several keys.
	once := door.Once(action, name, fmt.Sprintf("%q%q%q", rule.Name, in.Key, cmp.Or(in.RequestId, rand.Text())))
	err = untilLed(ctx, func() error {
		err := tokens.Inside(ctl).AdjustKey(ctx, rule.Name, in.Key, adjustment, once)
		if errors.Is(err, tokens.ErrNoRule) {
			return status.Errorf(codes.Unavailable, "this node does not have the cluster's rules yet: %v", err)
		}
		return door.WithStatus(err)
	})
	log := s.log.With(describeChange(ctx, name, action, in)...)
	if err != nil {
		if status.Code(err) != codes.InvalidArgument {
			log.Warn("a change of a key was not confirmed, and may have been made", "error", status.Convert(err).Message())
		}
		return nil, err
	}
	log.Info("key changed")

	// The change stands even if its rule has gone meanwhile, so that is no failure.
	if u, err := tokens.Inside(ctl).KeyUsage(ctx, rule.Name, in.Key); err == nil {
		return describe(rule.Name, u.Key, u.Rate, u.Usage), nil
	}
	return &api.KeyUsage{Rule: rule.Name, Key: in.Key}, nil
}

// checkMeant refuses a key that requests do not have, since changing it would
// seem to work and stop nobody. A key that is in use passes whatever its form.
func checkMeant(ctx context.Context, ctl *flow.Controller, rule *rules.Rule, key string) error {
	flaw := flawOf(rule, key)
	if flaw == "" {
		return nil
	}
	u, err := tokens.Inside(ctl).KeyUsage(ctx, rule.Name, key)
	switch {
	case err != nil:
		return door.WithStatus(err)
	case u.Used != 0 || u.Credited || u.BlockedUntil != 0:
		return nil
	}
	return status.Errorf(codes.InvalidArgument, "rule %q has no key %.256q: %s", rule.Name, key, flaw)
}

func flawOf(rule *rules.Rule, key string) string {
	if len(rule.Per) == 0 {
		return ""
	}
	values := label.NewKeys(rule.Per, rule.IgnoreCase, rule.IPv6Prefix, nil).Values(key)
	if len(values) != len(rule.Per) || slices.Contains(values, "") {
		return fmt.Sprintf("a key is one value for each of %s, joined by commas", strings.Join(rule.Per, ", "))
	}
	if i := slices.Index(rule.Per, label.IP); i >= 0 && spansKeys(values[i], rule.IPv6Prefix) {
		return "the addresses of a range have keys of their own, so give the range an override or put it on an access list"
	}
	return ""
}

// spansKeys reports a range that is wider than the addresses which share a budget.
func spansKeys(value string, ipv6Prefix int) bool {
	asked, ok := label.ParseRange(value)
	if !ok {
		return false
	}
	first, _ := label.ParseRange(label.NewKeys([]string{label.IP}, false, ipv6Prefix, nil).One(asked.Addr().String()))
	return asked.Bits() < first.Bits()
}

func readAdjustment(in *api.ChangeKeyRequest, kind limit.AdjustKind) (limit.Adjustment, error) {
	a := limit.Adjustment{Kind: kind}
	switch duration := in.Duration.AsDuration(); {
	case kind != limit.AdjustGrant && in.Amount != 0:
		return a, status.Error(codes.InvalidArgument, "only a grant takes an amount")
	case kind != limit.AdjustBlock && in.Duration != nil:
		return a, status.Error(codes.InvalidArgument, "only a block takes a duration")
	case kind == limit.AdjustGrant && (in.Amount < 1 || in.Amount > limit.MaxCount):
		return a, status.Errorf(codes.InvalidArgument, "the amount is %d; it must be 1 to %d", in.Amount, int64(limit.MaxCount))
	case kind == limit.AdjustGrant:
		a.Amount = in.Amount
	case kind == limit.AdjustBlock && (duration <= 0 || duration > maxBlock):
		return a, status.Errorf(codes.InvalidArgument, "the block is for %v; it must be above zero and at most %d days", duration, maxBlock/(24*time.Hour))
	case kind == limit.AdjustBlock:
		a.Amount = int64(duration)
	}
	return a, invalid(input.CheckChange(in.Author, in.Reason, in.RequestId))
}

// describeChange has both the name that the caller gives and the one that its credential proves.
func describeChange(ctx context.Context, namespace, action string, in *api.ChangeKeyRequest) []any {
	fields := []any{"namespace", namespace, "rule", in.Rule, "key", in.Key, "action", action}
	if in.Amount != 0 {
		fields = append(fields, "amount", in.Amount)
	}
	if in.Duration != nil {
		fields = append(fields, slog.String("for", in.Duration.AsDuration().String()))
	}
	return append(fields, "author", cmp.Or(in.Author, auth.Name(ctx)), "credential", auth.Name(ctx), "reason", in.Reason)
}
