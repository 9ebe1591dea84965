// Package httpflow puts a [flow.Controller] in front of a net/http handler, or
// behind an http.Client.
//
//	http.ListenAndServe(addr, httpflow.Handler(ctl, mux))
//
// A request's resource is its method and route pattern, such as
// "GET /items/{id}", and never its path, so the number of resources is bounded.
//
// A rule can name the labels "method", "path", "host", "ip", "header.NAME",
// "query.NAME" and "cookie.NAME" with no option: they are read when it asks.
// Behind a proxy, "ip" needs [TrustedProxies].
package httpflow

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/admitted"
	"github.com/sluice/sluice/internal/httpfield"
)

// errFailed is the outcome of a call that ended in a 5xx status or a panic.
var errFailed = errors.New("httpflow: the request failed")

// Handler returns a handler that calls next for the requests that ctl admits,
// after their wait where a rule queues. It holds concurrency slots until next
// returns. A 5xx status or a panic counts as a failure for breakers, and the
// panic goes on up.
//
// A refusal is 429 with Retry-After, which a request that can never fit lacks. An
// access list refuses with 403, and an invalid cost or limit with 400. Responses that
// a rule's limit applied to carry RateLimit and RateLimit-Policy.
//
// The route pattern is that of next if it is an *http.ServeMux, and otherwise
// the request's Pattern. A request with no route is named like "GET *". A HEAD
// is named as a GET, unless its route or a rule is for HEAD in particular.
func Handler(ctl *flow.Controller, next http.Handler, opts ...Option) http.Handler {
	return &handler{ctl: ctl, next: next, config: newConfig(opts)}
}

// Middleware is [Handler] in the shape that routers take.
func Middleware(ctl *flow.Controller, opts ...Option) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return Handler(ctl, next, opts...) }
}

type handler struct {
	ctl  *flow.Controller
	next http.Handler
	*config
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d, next := h.decide(r)
	if !h.quiet {
		httpfield.AddRateLimit(w.Header(), &d)
	}
	if !d.Allowed {
		httpfield.SetRetryAfter(w.Header(), &d)
		h.refuse(w, r, d)
		return
	}
	outcome := errFailed // stands if next panics
	defer func() { d.Done(outcome) }()
	watched := &statusWriter{ResponseWriter: w}
	if h.costs == nil {
		next.ServeHTTP(watched, r)
	} else {
		settling := r.WithContext(admitted.Inbound(r.Context(), d))
		next.ServeHTTP(watched, settling)
		r.Pattern = settling.Pattern // middleware around this one reads what a mux has set
	}
	if watched.status < http.StatusInternalServerError {
		outcome = nil
	}
}

// decide returns the decision, and the handler that is to serve the request.
func (h *handler) decide(r *http.Request) (flow.Decision, http.Handler) {
	req, reader := h.request(r)
	defer reader.release()
	next := h.next
	if h.resource != nil {
		req.Resource = h.resource(r)
	} else {
		var pattern string
		pattern, next = h.route(r)
		req.Resource = h.name(req, r.Method, pattern)
	}
	d := h.ctl.Acquire(r.Context(), req)
	if d.Allowed && reader.misled {
		d.Cancel()
		d = flow.Decision{Reason: flow.ReasonInvalid, Remaining: -1}
	}
	return d, next
}

func refuse(w http.ResponseWriter, _ *http.Request, d flow.Decision) {
	code := httpfield.Status(&d)
	http.Error(w, http.StatusText(code), code)
}
