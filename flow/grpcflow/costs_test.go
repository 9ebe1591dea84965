package grpcflow_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/grpcflow"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

type idleStream struct{ grpc.ServerStream }

func (idleStream) Context() context.Context { return context.Background() }

func TestHandlersSettleTheirTrueCosts(t *testing.T) {
	ctl := doortest.New(t, "rules: [{name: llm, resource: /chat, per: resource, unit: tokens, limit: 10/h}]").Ctl
	opts := []grpcflow.Option{
		grpcflow.Limits(func(context.Context) map[string]int64 { return map[string]int64{"llm": 1000} }),
		grpcflow.Costs(func(_ context.Context, request any) map[string]int64 {
			estimate, _ := request.(int64)
			return map[string]int64{"tokens": estimate}
		}),
	}
	unary := func(estimate int64) error {
		_, err := grpcflow.UnaryServer(ctl, opts...)(t.Context(), estimate, &grpc.UnaryServerInfo{FullMethod: "/chat"}, func(ctx context.Context, _ any) (any, error) {
			return nil, grpcflow.Settle(ctx, map[string]int64{"tokens": 40})
		})
		return err
	}
	if err := unary(500); err != nil {
		t.Fatal(err)
	}
	if err := grpcflow.StreamServer(ctl, opts...)(nil, idleStream{}, &grpc.StreamServerInfo{FullMethod: "/chat"}, func(_ any, stream grpc.ServerStream) error {
		return grpcflow.Settle(stream.Context(), map[string]int64{"tokens": 2})
	}); err != nil {
		t.Fatal(err)
	}
	if usage, err := ctl.Usage(t.Context(), flow.Request{Resource: "/chat"}); err != nil || usage[0].Used != 42 {
		t.Errorf("%+v, %v; want 42 used", usage, err)
	}
	if s := status.Convert(unary(1001)); s.Code() != codes.ResourceExhausted || len(s.Details()) != 0 {
		t.Errorf("a call that can never fit: %v, with %v", s, s.Details())
	}
}
