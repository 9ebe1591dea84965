// Package grpcdoor serves sluice.v1.Limiter, the unary acquire call.
package grpcdoor

import (
	"context"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/door"
)

// Register adds the service to a server whose interceptors identify the caller.
func Register(s grpc.ServiceRegistrar, node door.Node) {
	api.RegisterLimiterServer(s, limiter{node: node})
}

type limiter struct {
	api.UnimplementedLimiterServer
	node door.Node
}

func (l limiter) Acquire(ctx context.Context, in *api.AcquireRequest) (*api.AcquireResponse, error) {
	out, _, err := door.Acquire(ctx, l.node, in)
	return out, err
}
