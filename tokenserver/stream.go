package tokenserver

import (
	"net/http"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire"
)

// mountTokenStream serves the Upgrade with which a token client begins its
// stream. The namespace is in the stream's hello, and is checked there.
func mountTokenStream(mux *http.ServeMux, tokens *wire.Server, guard *auth.Guard) {
	mux.HandleFunc("GET /v1/tokens", func(w http.ResponseWriter, r *http.Request) {
		if err := auth.RequireSomewhere(r.Context(), auth.RoleClient); err != nil {
			w.Header().Set("Upgrade", wire.UpgradeProtocol) // so that the client does not go on to try gRPC
			auth.HTTPError(w, err)
			return
		}
		tokens.Upgrade(w, r, guard.Watch(r))
	})
}
