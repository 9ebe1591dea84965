package httpflow

import (
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/httplabel"
	"github.com/sluice/sluice/internal/label"
)

// An Option changes a [Handler], a [Middleware] or a [Transport]. Functions
// given to an option are called concurrently, once for each request.
type Option func(*config)

type config struct {
	resource      func(*http.Request) string
	routes        *http.ServeMux
	labels        []labelSource
	trusted       []netip.Prefix
	costs, limits func(*http.Request) map[string]int64
	blocker       *blocker
	refuse        func(http.ResponseWriter, *http.Request, flow.Decision)
	quiet         bool
	readers       sync.Pool // of *labelReader
}

type labelSource struct {
	name  string
	value func(*http.Request) string
}

func newConfig(opts []Option) *config {
	c := &config{refuse: refuse}
	for _, opt := range opts {
		opt(c)
	}
	c.readers.New = func() any { return newLabelReader(c) }
	return c
}

// Resource names a request's resource by a function of your own.
func Resource(name func(*http.Request) string) Option {
	return func(c *config) { c.resource, c.routes = name, nil }
}

// Routes names resources by the patterns of mux. It is needed only when other
// middleware stands between the [Handler] and the mux.
func Routes(mux *http.ServeMux) Option {
	return func(c *config) { c.resource, c.routes = nil, mux }
}

// Label sets a label from a function. An empty value leaves the label out, and
// of several options for one label the last with a value wins. A label that an
// option names is never filled from the request by itself.
func Label(name string, value func(*http.Request) string) Option {
	return func(c *config) { c.labels = append(c.labels, labelSource{name, value}) }
}

// HeaderLabel sets a [Label] from the first value of a request header.
func HeaderLabel(name, header string) Option {
	header = http.CanonicalHeaderKey(header)
	return Label(name, func(r *http.Request) string { return httplabel.Header(r, header) })
}

// QueryLabel sets a [Label] from the first value of a query parameter.
func QueryLabel(name, parameter string) Option {
	return Label(name, func(r *http.Request) string { return httplabel.Query(r.URL.RawQuery, parameter) })
}

// AddressLabel sets a [Label] to the client's IP address. A rule with `per` groups
// IPv6 addresses by their /64. X-Forwarded-For is believed only as far as it was
// written by proxies within trusted, which also become [TrustedProxies]; with
// none, the client is the connection's peer. The label is left out if the peer
// has no IP address, as on a Unix socket.
func AddressLabel(name string, trusted ...netip.Prefix) Option {
	trusted = slices.Clone(trusted)
	return func(c *config) {
		TrustedProxies(trusted...)(c)
		Label(name, func(r *http.Request) string { return httplabel.Value(r, label.IP, trusted) })(c)
	}
}

// TrustedProxies names the proxies whose X-Forwarded-For is believed for the label
// "ip". Without it that label is the connection's peer, which behind a proxy is
// the same for every client.
func TrustedProxies(trusted ...netip.Prefix) Option {
	trusted = slices.Clone(trusted)
	return func(c *config) { c.trusted = append(c.trusted, trusted...) }
}

// OnRefused replaces the response to a refused request. Retry-After and the
// RateLimit headers are already set when respond is called. A [Transport]
// ignores it.
func OnRefused(respond func(http.ResponseWriter, *http.Request, flow.Decision)) Option {
	return func(c *config) { c.refuse = respond }
}

// WithoutHeaders leaves out RateLimit and RateLimit-Policy, which tell callers
// the rule's name and limit. A refusal keeps its Retry-After.
func WithoutHeaders() Option {
	return func(c *config) { c.quiet = true }
}
