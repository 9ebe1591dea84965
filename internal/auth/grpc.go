package auth

import (
	"context"
	"crypto/tls"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	healthService = "/grpc.health.v1.Health/"
	// The metadata with which a member passes its caller on.
	forwardedRole = "sluice-caller-role-bin"
	forwardedName = "sluice-caller-name-bin"
)

// ServerOptions make a gRPC server identify the caller of every RPC. A caller
// with no role reaches only the health service, and is refused on its headers,
// before any message is read. The rest is for each handler's [Require].
// A stream ends once its token is revoked.
func (g *Guard) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
		c := g.identifyRPC(ctx, call.Header)
		accountRPC(ctx, c, call.Header)
		if strings.HasPrefix(call.FullMethodName, healthService) {
			return withCaller(ctx, c), nil
		}
		return withCaller(ctx, c), c.refusal
	}), grpc.ChainStreamInterceptor(g.watchStream)}
}

func (g *Guard) identifyRPC(ctx context.Context, md metadata.MD) *caller {
	var state *tls.ConnectionState
	if p, ok := peer.FromContext(ctx); ok && g.mutual {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			state = &info.State
		}
	}
	c := g.identify(bearer(last(md["authorization"])), state)
	if c.refusal != nil || len(md[forwardedRole]) == 0 {
		return c
	}
	if c.role != RoleMember {
		return &caller{refusal: status.Error(codes.PermissionDenied, "only a member may call on behalf of another")}
	}
	original, err := parseGrant(last(md[forwardedRole]))
	if err != nil {
		return unknown("the caller of this forwarded call has no role")
	}
	return &caller{grant: original, name: last(md[forwardedName]), forwarded: true}
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Forward returns a context for passing the call in ctx on to another node,
// over a connection made with [Guard.DialOptions]. That node sees the original
// caller's role, namespaces and name in place of the member's.
func Forward(ctx context.Context) context.Context {
	c := callerOf(ctx)
	return metadata.AppendToOutgoingContext(ctx, forwardedRole, c.String(), forwardedName, c.name)
}

// Forwarded reports whether another node passed this call on with [Forward].
func Forwarded(ctx context.Context) bool { return callerOf(ctx).forwarded }

// DialOptions give a gRPC connection to a peer this node's TLS and its
// credential as a member.
func (g *Guard) DialOptions() []grpc.DialOption {
	return dialOptions(g.keys, func() string { return g.MemberTokens()[0] })
}
