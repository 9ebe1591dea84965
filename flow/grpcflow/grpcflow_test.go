package grpcflow_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/grpcflow"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

func dial(t *testing.T, side string, ctl *flow.Controller, opts ...grpcflow.Option) healthpb.HealthClient {
	var (
		server []grpc.ServerOption
		client []grpc.DialOption
	)
	if side == "server" {
		server = append(server, grpc.UnaryInterceptor(grpcflow.UnaryServer(ctl, opts...)), grpc.StreamInterceptor(grpcflow.StreamServer(ctl, opts...)))
	} else {
		client = append(client, grpc.WithUnaryInterceptor(grpcflow.UnaryClient(ctl, opts...)), grpc.WithStreamInterceptor(grpcflow.StreamClient(ctl, opts...)))
	}
	s := grpc.NewServer(server...)
	healthpb.RegisterHealthServer(s, health.NewServer())
	return healthpb.NewHealthClient(doortest.ServeGRPC(t, s, client...))
}

// check makes a unary call; md is keys and values in turn.
func check(t *testing.T, client healthpb.HealthClient, md ...string) error {
	_, err := client.Check(metadata.AppendToOutgoingContext(t.Context(), md...), &healthpb.HealthCheckRequest{})
	return err
}

func watch(ctx context.Context, client healthpb.HealthClient) error {
	stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{})
	if err == nil {
		_, err = stream.Recv()
	}
	return err
}

func TestUnary(t *testing.T) {
	for _, side := range []string{"server", "client"} {
		client := dial(t, side, doortest.New(t, `
rules: [{resource: /grpc.health.v1.Health/Check, per: user, limit: 1/m, mode: fixed-window}]
access: [{pattern: '.*', label: user, deny: [mallory]}]
`).Ctl, grpcflow.MetadataLabel("user", "X-User"))
		if err := errors.Join(check(t, client, "x-user", "a"), check(t, client, "x-user", "b")); err != nil {
			t.Fatalf("%s: %v", side, err)
		}
		err := check(t, client, "x-user", "a")
		s := status.Convert(err)
		if s.Code() != codes.ResourceExhausted || len(s.Details()) != 1 || errors.Is(err, flow.ErrRefused) != (side == "client") {
			t.Fatalf("%s: over the limit: %v", side, err)
		}
		if delay := s.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration(); delay != time.Minute {
			t.Errorf("%s: retry in %v, want 1m", side, delay)
		}
		if err := check(t, client, "x-user", "mallory"); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s: denied: %v", side, err)
		}
	}
}

func TestAStreamHoldsItsSlotUntilItEnds(t *testing.T) {
	for _, side := range []string{"server", "client"} {
		client := dial(t, side, doortest.New(t, "rules: [{resource: /grpc.health.v1.Health/Watch, limit: 1, mode: concurrency}]").Ctl)
		ctx, cancel := context.WithCancel(t.Context())
		if err := watch(ctx, client); err != nil {
			t.Fatalf("%s: %v", side, err)
		}
		if err := watch(t.Context(), client); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("%s: beside the first stream: %v", side, err)
		}
		cancel()
		doortest.Eventually(t, "the slot is free on the "+side, func() bool { return watch(t.Context(), client) == nil })
	}
}

func TestAStreamThatFailsToOpenFreesItsSlot(t *testing.T) {
	intercept := grpcflow.StreamClient(doortest.New(t, "rules: [{resource: /a/b, limit: 1, mode: concurrency}]").Ctl)
	broken := errors.New("broken")
	for range 2 {
		_, err := intercept(t.Context(), nil, nil, "/a/b", func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
			return nil, broken
		})
		if !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAddressAndResource(t *testing.T) {
	for want, trusted := range map[string][]netip.Prefix{"127.0.0.1": nil, "198.51.100.1": {netip.MustParsePrefix("127.0.0.0/8")}} {
		ctl := doortest.New(t, fmt.Sprintf("rules: [{resource: all, match: {ip: %s}, limit: 0/s}]", want)).Ctl
		client := dial(t, "server", ctl, grpcflow.AddressLabel("ip", trusted...), grpcflow.Resource(func(context.Context, string) string { return "all" }))
		if err := check(t, client, "x-forwarded-for", "198.51.100.1"); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("the address is not %s: %v", want, err)
		}
	}
}

func TestWhatFeedsABreaker(t *testing.T) {
	for name, c := range map[string]struct {
		handle func() error
		want   flow.Reason
	}{
		"success":     {func() error { return nil }, flow.ReasonNone},
		"not found":   {func() error { return status.Error(codes.NotFound, "") }, flow.ReasonNone},
		"cancelled":   {func() error { return context.Canceled }, flow.ReasonNone},
		"unavailable": {func() error { return status.Error(codes.Unavailable, "") }, flow.ReasonBreaker},
		"plain error": {func() error { return errors.New("broken") }, flow.ReasonBreaker},
		"panic":       {func() error { panic("boom") }, flow.ReasonBreaker},
	} {
		ctl := doortest.New(t, `
rules: [{resource: /a/b, limit: 1, mode: concurrency}]
breakers: [{resource: /a/b, strategy: error-count, threshold: 1, min_requests: 1, open_for: 5s}]
`).Ctl
		for range 2 {
			func() {
				defer func() { _ = recover() }()
				_, _ = grpcflow.UnaryServer(ctl)(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/a/b"}, func(context.Context, any) (any, error) { return nil, c.handle() })
			}()
		}
		if d := ctl.Try(t.Context(), flow.Request{Resource: "/a/b"}); d.Reason != c.want {
			t.Errorf("%s: the next call's reason is %v, want %v", name, d.Reason, c.want)
		}
	}
}
