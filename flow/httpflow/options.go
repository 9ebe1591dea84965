package httpflow

import (
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/label"
)

// An Option changes a [Handler], a [Middleware] or a [Transport]. Functions
// given to an option are called concurrently, once for each request.
type Option func(*config)

type config struct {
	resource func(*http.Request) string
	labels   []labelSource
	refuse   func(http.ResponseWriter, *http.Request, flow.Decision)
	quiet    bool
	maps     sync.Pool // of empty label maps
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
	c.maps.New = func() any { return make(map[string]string, len(c.labels)) }
	return c
}

func (c *config) acquire(ctl *flow.Controller, r *http.Request, req flow.Request) flow.Decision {
	if len(c.labels) == 0 {
		return ctl.Acquire(r.Context(), req)
	}
	req.Labels = c.maps.Get().(map[string]string)
	for _, source := range c.labels {
		if value := source.value(r); value != "" {
			req.Labels[source.name] = value
		}
	}
	d := ctl.Acquire(r.Context(), req)
	clear(req.Labels)
	c.maps.Put(req.Labels)
	return d
}

// Resource names a request's resource by a function of your own.
func Resource(name func(*http.Request) string) Option {
	return func(c *config) { c.resource = name }
}

// Routes names resources by the patterns of mux. It is needed only when other
// middleware stands between the [Handler] and the mux.
func Routes(mux *http.ServeMux) Option {
	return Resource(func(r *http.Request) string {
		_, pattern := find(mux, r)
		return routeName(r.Method, pattern)
	})
}

// Label sets a label from a function. An empty value leaves the label out, and
// of several options for one label the last with a value wins.
func Label(name string, value func(*http.Request) string) Option {
	return func(c *config) { c.labels = append(c.labels, labelSource{name, value}) }
}

// HeaderLabel sets a [Label] from the first value of a request header.
func HeaderLabel(name, header string) Option {
	header = http.CanonicalHeaderKey(header)
	return Label(name, func(r *http.Request) string {
		if header == "Host" { // net/http moves it out of the header map
			return r.Host
		}
		return r.Header.Get(header)
	})
}

// QueryLabel sets a [Label] from the first value of a query parameter.
func QueryLabel(name, parameter string) Option {
	return Label(name, func(r *http.Request) string { return r.URL.Query().Get(parameter) })
}

// AddressLabel sets a [Label] to the client's IPv4 address, or to the /64 of
// its IPv6 address, such as "2001:db8:0:1::/64". X-Forwarded-For is believed
// only as far as it was written by proxies within trusted; with none, the
// client is the connection's peer. The label is left out if the peer has no IP
// address, as on a Unix socket.
func AddressLabel(name string, trusted ...netip.Prefix) Option {
	trusted = slices.Clone(trusted)
	return Label(name, func(r *http.Request) string {
		return label.Client(r.RemoteAddr, r.Header["X-Forwarded-For"], trusted)
	})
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
