// Package httpdoor serves the doors that speak HTTP: the acquire call and its
// companions, and the checks that nginx, Traefik and Caddy make
// before they pass a request on.
package httpdoor

import (
	"net/http"

	"github.com/sluice/sluice/internal/server/door"
)

// Mount adds the routes to a mux whose middleware identifies the caller.
func Mount(mux *http.ServeMux, limiter *door.Limiter) {
	c, node := calls{limiter}, limiter.Node()
	mux.Handle("POST /v1/acquire", forClients(c.acquire))
	mux.Handle("POST /v1/done", forClients(c.done))
	mux.Handle("POST /v1/renew", forClients(c.renew))
	mux.Handle("POST /v1/charge", forClients(c.charge))
	mux.Handle("POST /v1/usage", forClients(c.usage))
	mux.Handle("GET /v1/forward-auth", forwardAuth{node: node})
	mux.Handle("GET /v1/auth-request", forwardAuth{node: node, nginx: true})
	mux.HandleFunc("GET "+waitPath+"{ms}", serveWait)
}
