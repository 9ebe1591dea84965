package grpcflow

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/admitted"
	"github.com/sluice/sluice/internal/httplabel"
	"github.com/sluice/sluice/internal/label"
)

func (g *gate) acquire(ctx context.Context, method string, request any) flow.Decision {
	req := flow.Request{
		Resource: g.resource(ctx, method), Outbound: g.outbound,
		Lookup: func(name string) string { return g.lookup(ctx, method, name) },
	}
	if len(g.labels) > 0 {
		req.Labels = make(map[string]string, len(g.labels))
	}
	for _, source := range g.labels {
		if value := source.value(ctx); value != "" {
			req.Labels[source.name] = value
		}
	}
	if g.costs != nil {
		req.Costs = admitted.Estimates(g.costs(ctx, request))
	}
	if g.limits != nil {
		req.Limits = g.limits(ctx)
	}
	return g.ctl.Acquire(ctx, req)
}

// lookup reads a label as a proxy would from the call's HTTP/2 request.
func (g *gate) lookup(ctx context.Context, method, name string) string {
	switch kind, key, _ := strings.Cut(name, "."); {
	case slices.ContainsFunc(g.labels, func(source labelSource) bool { return source.name == name }):
		// The option chose to leave it out.
	case name == "method":
		return http.MethodPost
	case name == "path":
		return method
	case name == "host":
		return httplabel.Host(g.first(ctx, ":authority"))
	case name == label.IP && !g.outbound: // a client's context may hold the peer of the call that it serves
		return g.address(ctx, g.trusted)
	case kind == "header" && strings.EqualFold(key, "host"):
		return g.first(ctx, ":authority")
	case kind == "header":
		return g.first(ctx, key)
	case kind == "cookie":
		return httplabel.Cookie(g.metadata(ctx, "cookie"), key)
	}
	return ""
}

func (g *gate) address(ctx context.Context, trusted []netip.Prefix) string {
	from, ok := peer.FromContext(ctx)
	if !ok || from.Addr == nil {
		return ""
	}
	return label.Client(from.Addr.String(), g.metadata(ctx, "x-forwarded-for"), trusted)
}

func (g *gate) first(ctx context.Context, key string) string {
	if values := g.metadata(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// metadata returns the call's values for a key: those received on a server, and
// those to be sent on a client.
func (g *gate) metadata(ctx context.Context, key string) []string {
	if g.outbound {
		md, _ := metadata.FromOutgoingContext(ctx)
		return md.Get(key)
	}
	return metadata.ValueFromIncomingContext(ctx, key)
}
