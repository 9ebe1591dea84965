package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/httpflow"
)

// sink is a ResponseWriter that costs nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) Write(p []byte) (int, error) { return len(p), nil }
func (s *sink) WriteHeader(status int)      { s.status = status }

func requesting(handler http.Handler, path string) loop {
	w, request := &sink{header: http.Header{}}, httptest.NewRequest(http.MethodGet, path, nil)
	r := new(http.Request)
	return func(n int) (intended int) {
		for range n {
			clear(w.header)
			*r = *request // a mux writes to the request
			if handler.ServeHTTP(w, r); w.status == http.StatusNoContent {
				intended++
			}
		}
		return intended
	}
}

func (b *bench) middleware() {
	var noContent http.HandlerFunc = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	b.table("Middleware around", "Route", "The bare mux", "Added without headers", "Added with them")
	for _, c := range []struct {
		around, pattern, path string
	}{{"a mux", "GET /cart", "/cart"}, {"a mux", "GET /items/{id}", "/items/7"}, {"one route", "GET /items/{id}", "/items/7"}} {
		controller := must(flow.New(parse("rules: [{resource: %q, limit: %d/s}]", c.pattern, unreached)))
		route := func(handler http.Handler) http.Handler {
			mux := http.NewServeMux()
			mux.Handle(c.pattern, handler)
			return mux
		}
		wrapped := func(opts ...httpflow.Option) http.Handler {
			if c.around == "a mux" {
				return httpflow.Handler(controller, route(noContent), opts...)
			}
			return route(httpflow.Handler(controller, noContent, opts...))
		}
		s := b.interleave(
			b.spin(1, requesting(route(noContent), c.path)),
			b.spin(1, requesting(wrapped(httpflow.WithoutHeaders()), c.path)),
			b.spin(1, requesting(wrapped(), c.path)))
		if float64(controller.Stats().Rules[0].Admitted) < s[1].all+s[2].all {
			check(fmt.Errorf("the rule did not count the requests for %s", c.path))
		}
		b.row(c.around, "`"+c.pattern+"`", span(s[0].ns()), span(s[1].ns()-s[0].ns()), span(s[2].ns()-s[0].ns()))
	}
}
