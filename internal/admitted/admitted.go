// Package admitted carries a middleware's decision in a context, to the code that
// learns what the call really cost.
package admitted

import (
	"context"
	"errors"

	"github.com/sluice/sluice/flow"
)

type key struct{}

// A chain is the decisions of the middlewares that one call has passed, innermost first.
type chain struct {
	decision flow.Decision
	outer    *chain
}

// Inbound adds a decision to those that ctx already carries, since nested
// middlewares admit one and the same call.
func Inbound(ctx context.Context, d flow.Decision) context.Context {
	outer, _ := ctx.Value(key{}).(*chain)
	return context.WithValue(ctx, key{}, &chain{d, outer})
}

// Outbound hides the decisions that ctx carries behind d. They are those of the
// call being served, whose cost is not that of a call which it makes.
func Outbound(ctx context.Context, d flow.Decision) context.Context {
	return context.WithValue(ctx, key{}, &chain{decision: d})
}

// Settle settles every decision that ctx carries.
func Settle(ctx context.Context, costs map[string]int64) (err error) {
	c, _ := ctx.Value(key{}).(*chain)
	if c == nil {
		return errors.New("nothing was settled: the context did not pass a middleware that has the option Costs")
	}
	for ; c != nil; c = c.outer {
		err = errors.Join(err, c.decision.Settle(costs))
	}
	return err
}

// Estimates returns costs as a request's, in the form that lets any unit be
// settled, "count" included: never nil.
func Estimates(costs map[string]int64) map[string]int64 {
	if costs == nil {
		return map[string]int64{}
	}
	return costs
}
