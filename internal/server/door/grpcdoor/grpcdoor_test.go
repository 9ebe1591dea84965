package grpcdoor_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/internal/server/door/grpcdoor"
)

func TestAcquire(t *testing.T) {
	s := grpc.NewServer(doortest.Guarded(t).ServerOptions()...)
	grpcdoor.Register(s, doortest.Limiter(t, doortest.New(t, "{namespace: shop, rules: [{name: pay, resource: pay, per: user, limit: 3/m, mode: fixed-window}]}")))
	client := api.NewLimiterClient(doortest.ServeGRPC(t, s))
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+doortest.Token)
	pay := &api.AcquireRequest{Namespace: "shop", Resource: "pay", Labels: map[string]string{"user": "a"}, Count: 2}

	if _, err := client.Acquire(t.Context(), pay); status.Code(err) != codes.Unauthenticated {
		t.Errorf("without a token: %v", err)
	}
	if _, err := client.Acquire(ctx, &api.AcquireRequest{Resource: "pay"}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("in another namespace: %v", err)
	}
	_, err := client.Acquire(ctx, &api.AcquireRequest{Namespace: "shop", Resource: "pay", Count: -1})
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "count is -1") {
		t.Errorf("with a negative count: %v", err)
	}

	got, err := client.Acquire(ctx, pay)
	if err != nil || !got.Allowed || got.Remaining != 1 || got.Rule != "pay" || got.Source != "local" || got.Reason != "" {
		t.Errorf("first call: %v, %v", got, err)
	}
	got, err = client.Acquire(ctx, pay)
	if err != nil || got.Allowed || got.RetryAfterMs != 60_000 || got.Reason != "limit" {
		t.Errorf("second call: %v, %v", got, err)
	}
}
