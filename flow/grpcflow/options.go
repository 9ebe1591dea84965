package grpcflow

import (
	"context"
	"net/netip"
	"slices"

	"google.golang.org/grpc/peer"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/label"
)

// An Option changes an interceptor. Functions given to an option are called
// concurrently, once for each call.
type Option func(*gate)

type labelSource struct {
	name  string
	value func(context.Context) string
}

// Resource names a call's resource by a function of your own.
func Resource(name func(ctx context.Context, method string) string) Option {
	return func(g *gate) { g.resource = name }
}

// Label sets a label from a function. An empty value leaves the label out, and
// of several options for one label the last with a value wins.
func Label(name string, value func(context.Context) string) Option {
	return func(g *gate) { g.labels = append(g.labels, labelSource{name, value}) }
}

// MetadataLabel sets a [Label] from the first value of a metadata key: incoming
// metadata on a server, outgoing on a client.
func MetadataLabel(name, key string) Option {
	return func(g *gate) {
		Label(name, func(ctx context.Context) string {
			if values := g.metadata(ctx, key); len(values) > 0 {
				return values[0]
			}
			return ""
		})(g)
	}
}

// AddressLabel sets a [Label] on a server to the client's IPv4 address, or to
// the /64 of its IPv6 address. The metadata x-forwarded-for is believed only as
// far as it was written by proxies within trusted; with none, the client is the
// connection's peer. The label is left out if the peer has no IP address.
func AddressLabel(name string, trusted ...netip.Prefix) Option {
	trusted = slices.Clone(trusted)
	return func(g *gate) {
		Label(name, func(ctx context.Context) string {
			from, ok := peer.FromContext(ctx)
			if !ok || from.Addr == nil {
				return ""
			}
			return label.Client(from.Addr.String(), g.metadata(ctx, "x-forwarded-for"), trusted)
		})(g)
	}
}

func (g *gate) acquire(ctx context.Context, method string) flow.Decision {
	req := flow.Request{Resource: g.resource(ctx, method), Outbound: g.outbound}
	if len(g.labels) > 0 {
		req.Labels = make(map[string]string, len(g.labels))
	}
	for _, source := range g.labels {
		if value := source.value(ctx); value != "" {
			req.Labels[source.name] = value
		}
	}
	return g.ctl.Acquire(ctx, req)
}
