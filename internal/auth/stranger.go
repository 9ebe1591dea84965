package auth

import (
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluice/sluice/internal/host"
)

// callCost is what a stranger is charged for a gRPC call, beside its metadata. HTTP/2
// compresses headers, so a call that keeps a goroutine can be a few bytes on the wire.
// Once its handler has returned, handlerCost of that is given back. The rest stands for
// an answer that may never be read.
const (
	callCost    = 4 << 10
	handlerCost = 3 << 10
)

// handlerReturned gives a stranger back what its call's goroutine was charged.
func handlerReturned(ctx context.Context) {
	if p, ok := peer.FromContext(ctx); ok && callerOf(ctx).refusal != nil {
		host.ConnOf(p.LocalAddr).Charge(-handlerCost)
	}
}

// accountRPC tells the node's port who has called on a connection.
func accountRPC(ctx context.Context, c *caller, md metadata.MD) {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return
	}
	conn := host.ConnOf(p.LocalAddr)
	if c.refusal == nil {
		conn.Trust()
		return
	}
	cost := callCost
	for key, values := range md {
		for _, value := range values {
			cost += len(key) + len(value)
		}
	}
	conn.Charge(cost)
}

func accountRequest(r *http.Request, c *caller) {
	if local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr); c.refusal == nil {
		host.ConnOf(local).Trust()
	}
}
