package door

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
)

// Usage describes each budget that a call would draw on, and spends nothing.
func (l *Limiter) Usage(ctx context.Context, in *api.AcquireRequest) (*api.UsageResponse, error) {
	c, err := readCall(in, nil)
	if err != nil {
		return nil, invalid(err)
	}
	ctl, err := l.budgets(ctx, c.namespace)
	if err != nil {
		return nil, err
	}
	out := new(api.UsageResponse)
	source := flow.SourceLocal
	for _, req := range c.requests {
		budgets, err := ctl.Usage(ctx, req)
		if err != nil {
			return nil, WithStatus(err)
		}
		for _, u := range budgets {
			source = max(source, u.Source)
			if !slices.ContainsFunc(out.Rules, func(seen *api.KeyUsage) bool { return seen.Rule == u.Rule && seen.Key == u.Key }) {
				out.Rules = append(out.Rules, Describe(u))
			}
		}
	}
	out.Source = source.String()
	return out, nil
}

// Describe returns a budget's usage as the API has it.
func Describe(u flow.Usage) *api.KeyUsage {
	_, window, _ := strings.Cut(u.Limit.String(), "/")
	return &api.KeyUsage{
		Rule: u.Rule, Key: u.Key, Limit: u.Limit.Count, Window: window, Used: u.Used, Remaining: u.Remaining,
		ResetsAt: timestamp(u.ResetsAt), BlockedUntil: timestamp(u.BlockedUntil),
	}
}

// timestamp keeps whole milliseconds, which every language's parser reads.
func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t.Round(time.Millisecond))
}
