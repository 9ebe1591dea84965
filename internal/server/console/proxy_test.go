package console_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"testing"
)

// A proxy stands between the browser and a node, and can delay or change the answers of a route.
type proxy struct {
	t    *testing.T
	url  string
	node http.Handler

	mu     sync.Mutex
	routes map[string]http.HandlerFunc
}

func startProxy(t *testing.T, n node) *proxy {
	p := &proxy{t: t, routes: map[string]http.HandlerFunc{}, node: &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", n.Addr() },
		ErrorLog: log.New(io.Discard, "", 0),
	}}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL + "/"
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	special := p.routes[r.Method+" "+r.URL.Path]
	p.mu.Unlock()
	if special == nil {
		special = p.node.ServeHTTP
	}
	special(w, r)
}

// handle takes over a route such as "GET /v1/status". A nil handler gives it back.
func (p *proxy) handle(route string, handler http.HandlerFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes[route] = handler
}

// hold keeps a route's requests waiting until release. Arrived waits for the first.
func (p *proxy) hold(route string) (arrived, release func()) {
	var waiting atomic.Bool
	held, release := context.WithCancel(p.t.Context())
	p.handle(route, func(w http.ResponseWriter, r *http.Request) {
		waiting.Store(true)
		<-held.Done()
		p.node.ServeHTTP(w, r)
	})
	return func() { eventually(p.t, route, waiting.Load) }, release
}

// rewrite lets the node act on a route's requests, and changes the body of its answers.
func (p *proxy) rewrite(route string, change func(answer []byte) []byte) {
	p.handle(route, func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		p.node.ServeHTTP(answer, r)
		w.WriteHeader(answer.Code)
		_, _ = w.Write(change(answer.Body.Bytes()))
	})
}
