package grpcflow

import (
	"context"
	"net/netip"
	"slices"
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
// of several options for one label the last with a value wins. A label that an
// option names is never filled from the call by itself.
func Label(name string, value func(context.Context) string) Option {
	return func(g *gate) { g.labels = append(g.labels, labelSource{name, value}) }
}

// MetadataLabel sets a [Label] from the first value of a metadata key: incoming
// metadata on a server, outgoing on a client.
func MetadataLabel(name, key string) Option {
	return func(g *gate) {
		Label(name, func(ctx context.Context) string { return g.first(ctx, key) })(g)
	}
}

// AddressLabel sets a [Label] on a server to the client's IP address. A rule with
// `per` groups IPv6 addresses by their /64. The metadata x-forwarded-for is
// believed only as far as it was written by proxies within trusted, which also
// become [TrustedProxies]; with none, the client is the connection's peer. The
// label is left out if the peer has no IP address.
func AddressLabel(name string, trusted ...netip.Prefix) Option {
	trusted = slices.Clone(trusted)
	return func(g *gate) {
		TrustedProxies(trusted...)(g)
		Label(name, func(ctx context.Context) string { return g.address(ctx, trusted) })(g)
	}
}

// TrustedProxies names the proxies whose x-forwarded-for is believed for the label
// "ip". Without it that label is the connection's peer.
func TrustedProxies(trusted ...netip.Prefix) Option {
	trusted = slices.Clone(trusted)
	return func(g *gate) { g.trusted = append(g.trusted, trusted...) }
}
