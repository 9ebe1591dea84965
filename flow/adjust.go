package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

var (
	// ErrInvalid is wrapped by the error for a cost, limit, time zone, rule or key that
	// is out of range or does not exist, and for a change that a rule's mode cannot take.
	ErrInvalid = errors.New("invalid request")
	// ErrNoLeader is wrapped by the error of a call that needs the cluster's leader
	// while that is out of reach.
	ErrNoLeader = tokens.ErrNoLeader
)

// Reset forgets what one key has spent or been granted under the named rule, and ends
// its ban or block. The key is the value of the rule's `per` label, written as in
// `overrides`. It is "" for a rule without `per`, and for the requests that lack the
// label. Slots stay held until their calls end.
//
// For a cluster rule, Reset, Grant, Block and Unblock return once the change is committed
// and in force on the connected clients. Their errors wrap [ErrInvalid] or [ErrNoLeader],
// or are those of ctx. For a local rule they change this process alone.
func (c *Controller) Reset(ctx context.Context, rule, key string) error {
	return c.adjust(ctx, rule, key, limit.Adjustment{Kind: limit.AdjustReset})
}

// Grant gives a key n more tokens. In a window they expire as spending does, and in a
// bucket they stay until they are spent. Modes that pace calls or hold slots take no grant.
// See [Controller.Reset].
func (c *Controller) Grant(ctx context.Context, rule, key string, n int64) error {
	return c.adjust(ctx, rule, key, limit.Adjustment{Kind: limit.AdjustGrant, Amount: n})
}

// Block refuses a key for d, with [ReasonBlocked]. It never shortens a block that runs.
// See [Controller.Reset].
func (c *Controller) Block(ctx context.Context, rule, key string, d time.Duration) error {
	return c.adjust(ctx, rule, key, limit.Adjustment{Kind: limit.AdjustBlock, Amount: int64(d)})
}

// Unblock ends a key's block or ban, and leaves its count. See [Controller.Reset].
func (c *Controller) Unblock(ctx context.Context, rule, key string) error {
	return c.adjust(ctx, rule, key, limit.Adjustment{Kind: limit.AdjustUnblock})
}

func (c *Controller) adjust(ctx context.Context, rule, key string, a limit.Adjustment) error {
	err := inside{c}.AdjustKey(ctx, rule, key, a, "")
	if errors.Is(err, tokens.ErrNoRule) || errors.Is(err, limit.ErrAdjustment) {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return err
}

func (in inside) AdjustKey(ctx context.Context, rule, key string, a limit.Adjustment, once string) error {
	named, err := in.claimOn(ctx, rule, key)
	if err != nil {
		return err
	}
	if err := a.Check(named.limits()); err != nil {
		return fmt.Errorf("rule %q: %w", rule, err)
	}
	if named.rule.cluster {
		keeper := in.keeper()
		if keeper == nil {
			return ErrNoLeader
		}
		return keeper.Adjust(ctx, []tokens.Claim{named.Claim}, a, once)
	}
	in.withBudget(named.rule, named.Key, named.Terms, true, func(b *limit.Budget, p *limit.Params, now int64) {
		err = b.Adjust(p, now, a)
	})
	return err
}

// claimOn returns a claim on the budget that a person means by a rule's name and a key. A key
// has the limit and the zone of its latest spending, since no request names them.
func (c *Controller) claimOn(ctx context.Context, name, key string) (claim, error) {
	x := c.awaitRules(ctx)
	r := x.byName[name]
	var terms limit.Terms
	switch {
	case r == nil && x.provisional:
		return claim{}, errNoRulesYet
	case r == nil:
		return claim{}, fmt.Errorf("%w: there is no rule %.300q", tokens.ErrNoRule, name)
	case r.Keyed():
		key, terms = r.Keys.Canonical(key), limit.LatestTerms
	case key != "":
		return claim{}, fmt.Errorf("%w: rule %q has no per, and so takes no key", tokens.ErrNoRule, name)
	}
	return claim{Claim: tokens.Claim{Rule: r.Rule, Key: key, Terms: terms}, rule: r}, nil
}
