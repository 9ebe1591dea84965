// Package httpdoor serves the doors that speak HTTP: the acquire call, and the
// checks that nginx, Traefik and Caddy make before they pass a request on.
package httpdoor

import (
	"net/http"

	"github.com/sluice/sluice/internal/server/door"
)

// Mount adds the routes to a mux whose middleware identifies the caller.
func Mount(mux *http.ServeMux, node door.Node) {
	mux.Handle("POST /v1/acquire", acquire{node})
	mux.Handle("GET /v1/forward-auth", forwardAuth{node: node})
	mux.Handle("GET /v1/auth-request", forwardAuth{node: node, nginx: true})
}
