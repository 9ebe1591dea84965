// Package grpcflow has gRPC interceptors that ask a [flow.Controller] before
// each call, on the server or on the client.
//
// A call's resource is its full method, such as "/shop.v1.Cart/Checkout". A
// stream is one call: it is charged when it opens, and holds concurrency slots
// until it ends. Where a rule queues, the call waits within its deadline.
//
// A rule can name the labels "path" (the full method), "method" (always POST),
// "header.NAME" and "cookie.NAME" (from the metadata), and on a server "host" and
// "ip", with no option: they are read when it asks.
//
// A refusal is RESOURCE_EXHAUSTED with a google.rpc.RetryInfo detail, which a call that
// can never fit lacks, or PERMISSION_DENIED from an access list. In the process that refused, the error
// also matches [flow.ErrRefused]. Breakers count UNKNOWN, DEADLINE_EXCEEDED,
// INTERNAL, UNAVAILABLE, DATA_LOSS and panics as failures.
package grpcflow

import (
	"context"
	"net/netip"
	"sync"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/admitted"
)

// UnaryServer returns an interceptor for grpc.ChainUnaryInterceptor.
func UnaryServer(ctl *flow.Controller, opts ...Option) grpc.UnaryServerInterceptor {
	g := newGate(ctl, false, opts)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		err = g.run(ctx, info.FullMethod, req, func(ctx context.Context) (err error) {
			resp, err = handler(ctx, req)
			return err
		})
		return resp, err
	}
}

// StreamServer returns an interceptor for grpc.ChainStreamInterceptor.
func StreamServer(ctl *flow.Controller, opts ...Option) grpc.StreamServerInterceptor {
	g := newGate(ctl, false, opts)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return g.run(stream.Context(), info.FullMethod, nil, func(ctx context.Context) error {
			if g.costs != nil {
				return handler(srv, settlingStream{stream, ctx})
			}
			return handler(srv, stream)
		})
	}
}

// UnaryClient returns an interceptor for grpc.WithChainUnaryInterceptor. A
// refused call is not sent.
func UnaryClient(ctl *flow.Controller, opts ...Option) grpc.UnaryClientInterceptor {
	g := newGate(ctl, true, opts)
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, callOpts ...grpc.CallOption) error {
		return g.run(ctx, method, req, func(ctx context.Context) error { return invoke(ctx, method, req, reply, cc, callOpts...) })
	}
}

// StreamClient returns an interceptor for grpc.WithChainStreamInterceptor. A
// refused stream is not opened. A stream ends when RecvMsg returns an error,
// its context is cancelled or its connection is closed.
func StreamClient(ctl *flow.Controller, opts ...Option) grpc.StreamClientInterceptor {
	g := newGate(ctl, true, opts)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, callOpts ...grpc.CallOption) (stream grpc.ClientStream, err error) {
		d := g.acquire(ctx, method, nil)
		if !d.Allowed {
			return nil, refusal(&d)
		}
		var once sync.Once
		end := func(err error) { once.Do(func() { d.Done(outcome(err)) }) }
		// A later interceptor can fail or panic before gRPC has seen OnFinish.
		err = errPanicked
		defer func() {
			if err != nil {
				end(err)
			}
		}()
		return open(ctx, desc, cc, method, append([]grpc.CallOption{grpc.OnFinish(end)}, callOpts...)...)
	}
}

// gate is one interceptor's controller and options.
type gate struct {
	ctl      *flow.Controller
	outbound bool
	resource func(ctx context.Context, method string) string
	labels   []labelSource
	trusted  []netip.Prefix
	costs    func(ctx context.Context, request any) map[string]int64
	limits   func(context.Context) map[string]int64
}

func newGate(ctl *flow.Controller, outbound bool, opts []Option) *gate {
	g := &gate{ctl: ctl, outbound: outbound, resource: func(_ context.Context, method string) string { return method }}
	for _, opt := range opts {
		opt(g)
	}
	return g
}

func (g *gate) run(ctx context.Context, method string, request any, call func(context.Context) error) error {
	d := g.acquire(ctx, method, request)
	if !d.Allowed {
		return refusal(&d)
	}
	err := errPanicked
	defer func() { d.Done(outcome(err)) }()
	if g.costs != nil && !g.outbound {
		ctx = admitted.Inbound(ctx, d)
	}
	err = call(ctx)
	return err
}
