package grpcflow

import (
	"context"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/internal/admitted"
)

// Costs gives each call its [flow.Request.Costs], such as an estimate of its tokens,
// and on a server lets [Settle] replace them. The function gets the request of a
// unary call, and nil for a stream. With a nil function a call has no estimate: it
// needs something left, and is charged when it is settled.
func Costs(estimate func(ctx context.Context, request any) map[string]int64) Option {
	if estimate == nil {
		estimate = func(context.Context, any) map[string]int64 { return nil }
	}
	return func(g *gate) { g.costs = estimate }
}

// Limits gives each call its [flow.Request.Limits]: counts by rule name, such as
// those that a customer has negotiated.
func Limits(limits func(context.Context) map[string]int64) Option {
	return func(g *gate) { g.limits = limits }
}

// Settle records the true costs of the call that a handler serves, as
// [flow.Decision.Settle] does. It takes the handler's context, and fails unless
// the interceptor has the option [Costs].
func Settle(ctx context.Context, costs map[string]int64) error { return admitted.Settle(ctx, costs) }

// settlingStream is a stream whose context carries its decision.
type settlingStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s settlingStream) Context() context.Context { return s.ctx }
