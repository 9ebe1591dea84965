package flow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// Usage is where one budget stands.
type Usage struct {
	Rule string
	Key  string // empty for a rule without `per`
	// Limit is the request's own, else the key's override, else its tier's, else the rule's.
	Limit rules.Limit
	// Used is the tokens that count now, less any grant, or the slots that are held. It
	// is above the limit when the budget is in debt.
	Used int64
	// Remaining is the tokens that are left, whether or not the key is blocked.
	Remaining int64
	// ResetsAt is when the budget is whole again if nothing more is spent. It is zero
	// for a concurrency rule.
	ResetsAt time.Time
	// BlockedUntil is zero unless a ban or a block runs.
	BlockedUntil time.Time
	Source       Source
}

// Usage returns the budget of every rule that applies to a request, and spends nothing.
// Give it the labels and Limits that a real request has, since they choose the limit.
//
// Without a leader, a cluster rule is as its fallback sees it, with [SourceFallback]. If
// that fallback is to allow or block, and so counts nothing, the error wraps [ErrNoLeader],
// as it does before the cluster's rules have arrived. Any other wraps [ErrInvalid], or is
// that of a cancelled ctx.
func (c *Controller) Usage(ctx context.Context, req Request) ([]Usage, error) {
	claims, err := c.claimsOf(ctx, &req, 1)
	if err != nil {
		return nil, err
	}
	checking := 0
	for checking < len(claims) && claims[checking].checks {
		checking++
	}
	found, err := c.usageOf(ctx, claims[:checking])
	if err != nil {
		return nil, err
	}
	usage := make([]Usage, len(found))
	for i, u := range found {
		usage[i] = Usage{
			Rule: claims[i].Rule.Name, Key: u.Key, Limit: u.Rate, Used: u.Used, Remaining: u.Remaining,
			ResetsAt: timeOf(u.ResetsAt), BlockedUntil: timeOf(u.BlockedUntil), Source: SourceCluster,
		}
		if u.Local {
			usage[i].Source = SourceLocal
		} else if u.Fallback {
			usage[i].Source = SourceFallback
		}
	}
	return usage, nil
}

func timeOf(instant int64) time.Time {
	if instant == 0 {
		return time.Time{}
	}
	return time.Unix(0, instant).UTC()
}

// usageOf looks at the budgets of claims.
func (c *Controller) usageOf(ctx context.Context, claims []claim) ([]tokens.KeyUsage, error) {
	usage := make([]tokens.KeyUsage, len(claims))
	var remote []tokens.Claim
	var places []int
	for i := range claims {
		cl, u := &claims[i], &usage[i]
		u.Key, u.Rate, u.Local = cl.Key, cl.limits().Limit, !cl.rule.cluster
		if cl.rule.cluster {
			remote, places = append(remote, cl.Claim), append(places, i)
			continue
		}
		c.withBudget(cl.rule, cl.Key, cl.Terms, false, func(b *limit.Budget, p *limit.Params, now int64) {
			u.Usage, u.Rate = b.Usage(p, now), p.Limit
		})
	}
	if len(remote) == 0 {
		return usage, nil
	}
	keeper := c.keeper()
	if keeper == nil {
		return nil, ErrNoLeader
	}
	answers, fallback, err := keeper.Usage(ctx, remote)
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	for n, i := range places {
		if answers[n].Remaining < 0 {
			return nil, fmt.Errorf("%w, and the fallback of rule %q keeps no count", ErrNoLeader, claims[i].Rule.Name)
		}
		usage[i].Usage, usage[i].Fallback = answers[n], fallback
		usage[i].Rate.Count = answers[n].Limit
	}
	return usage, nil
}

func (in inside) KeyUsage(ctx context.Context, rule, key string) (tokens.KeyUsage, error) {
	named, err := in.claimOn(ctx, rule, key)
	if err != nil {
		return tokens.KeyUsage{}, err
	}
	usage, err := in.usageOf(ctx, []claim{named})
	if err != nil {
		return tokens.KeyUsage{}, err
	}
	usage[0].Rate = named.Rule.LimitOf(named.Key, usage[0].Limit)
	usage[0].Credited = usage[0].Remaining > int64(math.Ceil(named.Rule.For(named.Key, "").Burst()))
	return usage[0], nil
}
