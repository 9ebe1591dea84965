// Package envoydoor serves Envoy's rate limit service, version 3, over gRPC and as
// JSON. The domain is the namespace, and each descriptor is one request to its
// controller. Envoy admits a request on an error, so only a caller without the
// right to ask gets one.
package envoydoor

import (
	"cmp"
	"context"
	"sync"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// A call past these bounds is answered as over the limit, and nothing is charged.
const (
	maxDescriptors = 1024
	maxEntries     = 128 // of one descriptor
)

// HealthName is the service that Envoy's gRPC health check names, as with envoyproxy/ratelimit.
const HealthName = "ratelimit"

// A Service answers for one node.
type Service struct {
	rlsv3.UnimplementedRateLimitServiceServer
	node      door.Node
	headers   bool
	ownLimits func() *flow.Controller
}

// New returns the service of a node. With headers, each answer tells Envoy to add
// RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset to its response.
func New(node door.Node, headers bool) *Service {
	return &Service{node: node, headers: headers, ownLimits: sync.OnceValue(newOwnLimits)}
}

// Register adds the service to a server whose interceptors identify the caller.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	rlsv3.RegisterRateLimitServiceServer(lenient{server}, s)
}

// ShouldRateLimit implements [rlsv3.RateLimitServiceServer].
func (s *Service) ShouldRateLimit(ctx context.Context, in *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	namespace := cmp.Or(in.GetDomain(), rules.DefaultNamespace)
	if err := auth.Require(ctx, auth.RoleClient, namespace); err != nil {
		return nil, err
	}
	ctl, ok := s.node.Controller(namespace)
	switch {
	case !ok:
		return uniformly(in, rlsv3.RateLimitResponse_OK), nil
	case oversize(in):
		s.node.Alert(namespace, "a call from Envoy", "it has over 1,024 descriptors, or one with over 128 entries, and is refused")
		return uniformly(in, rlsv3.RateLimitResponse_OVER_LIMIT), nil
	}

	asks := make([]ask, len(in.GetDescriptors()))
	for i, d := range in.GetDescriptors() {
		if len(d.GetEntries()) == 0 {
			continue
		}
		asks[i] = newAsk(ctl, d, in.GetHitsAddend())
		if d.GetLimit() != nil {
			s.applyOwnLimit(namespace, &asks[i], d)
		}
		door.AlertOnSlots(s.node, namespace, "Envoy", asks[i].matches)
	}
	dropReplaced(asks)

	ctx, cancel := context.WithTimeout(tokens.WithManner(ctx, tokens.Manner{CheckSlots: true}), patience(ctx))
	defer cancel()
	decide(ctx, asks)
	return respond(asks, s.headers), nil
}

// patience is how long a call waits for the leader before fallback decides. Envoy sends
// its timeout as the call's deadline and admits the request after it, so two fifths of
// that time are left for the answer to travel.
func patience(ctx context.Context) time.Duration {
	const longest = time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return min(time.Until(deadline)/5*3, longest)
	}
	return longest
}

func oversize(in *rlsv3.RateLimitRequest) bool {
	for _, d := range in.GetDescriptors() {
		if len(d.GetEntries()) > maxEntries {
			return true
		}
	}
	return len(in.GetDescriptors()) > maxDescriptors
}
