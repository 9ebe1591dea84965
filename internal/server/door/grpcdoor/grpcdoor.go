// Package grpcdoor serves sluice.v1.Limiter.
package grpcdoor

import (
	"context"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/door"
)

// Register adds the service to a server whose interceptors identify the caller.
func Register(s grpc.ServiceRegistrar, limiter *door.Limiter) {
	api.RegisterLimiterServer(s, service{Limiter: limiter})
}

type service struct {
	api.UnsafeLimiterServer // a method that is missing is then a compile error
	*door.Limiter
}

func (s service) Acquire(ctx context.Context, in *api.AcquireRequest) (*api.AcquireResponse, error) {
	out, _, err := s.Limiter.Acquire(ctx, in)
	return out, err
}
