// Package envoydoor serves Envoy's rate limit service, version 3. The domain is
// the namespace, and each descriptor is one request to its controller.
package envoydoor

import (
	"cmp"
	"context"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/httpfield"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/rules"
)

// Register adds the service to a server whose interceptors identify the caller.
func Register(s grpc.ServiceRegistrar, node door.Node) {
	rlsv3.RegisterRateLimitServiceServer(lenient{s}, service{node: node})
}

type service struct {
	rlsv3.UnimplementedRateLimitServiceServer
	node door.Node
}

func (s service) ShouldRateLimit(ctx context.Context, in *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	namespace := cmp.Or(in.GetDomain(), rules.DefaultNamespace)
	asks, err := readDescriptors(namespace, in)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if err := auth.Require(ctx, auth.RoleClient, namespace); err != nil {
		return nil, err
	}
	decisions := make([]flow.Decision, len(asks))
	for i := range decisions {
		decisions[i] = door.Unlimited()
	}
	if ctl, ok := s.node.Controller(namespace); ok {
		ctx, cancel := context.WithTimeout(ctx, door.Patience)
		defer cancel()
		decide(ctx, ctl, asks, decisions)
	}
	out := respond(decisions)
	// Envoy lets a request through on an error. What we cannot do is therefore
	// reported only once the rules have admitted the request anyway.
	if err := unsupported(in); err != nil && out.GetOverallCode() == rlsv3.RateLimitResponse_OK {
		return nil, status.Error(codes.Unimplemented, err.Error())
	}
	return out, nil
}

// decide fills in a decision for each descriptor that needs one. Those that
// spend are charged together, and only if every descriptor fits.
func decide(ctx context.Context, ctl *flow.Controller, asks []ask, decisions []flow.Decision) {
	var (
		spending []flow.Request
		places   []int
		fits     = true
	)
	for i, a := range asks {
		switch a.action {
		case peek:
			decisions[i] = ctl.Peek(ctx, asks[i].request)
			fits = fits && decisions[i].Allowed
		case spend:
			spending, places = append(spending, a.request), append(places, i)
		case skip:
		}
	}
	if !fits {
		for _, i := range places {
			decisions[i] = ctl.Peek(ctx, asks[i].request)
		}
		return
	}
	for n, d := range ctl.TryAll(ctx, spending) {
		door.Release(&d)
		decisions[places[n]] = d
	}
}

func respond(decisions []flow.Decision) *rlsv3.RateLimitResponse {
	out := &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}
	var retryAfter int64
	for i := range decisions {
		d := &decisions[i]
		out.Statuses = append(out.Statuses, describe(d))
		if !d.Allowed {
			out.OverallCode = rlsv3.RateLimitResponse_OVER_LIMIT
		}
		if after, ok := httpfield.RetryAfter(d); ok {
			retryAfter = max(retryAfter, after)
		}
	}
	if retryAfter > 0 {
		out.ResponseHeadersToAdd = []*corev3.HeaderValue{{Key: "retry-after", Value: strconv.FormatInt(retryAfter, 10)}}
	}
	return out
}
