package envoydoor

import (
	"io"
	"net/http"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sluice/sluice/internal/auth"
)

const maxBody = 1 << 20

// Mount adds the HTTP routes of envoyproxy/ratelimit to a mux whose middleware
// identifies the caller.
func (s *Service) Mount(mux *http.ServeMux) {
	mux.HandleFunc("POST /json", s.serveJSON)
	mux.HandleFunc("GET /healthcheck", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") })
}

func (s *Service) serveJSON(w http.ResponseWriter, r *http.Request) {
	if err := auth.RequireSomewhere(r.Context(), auth.RoleClient); err != nil { // before the body is read
		auth.HTTPError(w, err)
		return
	}
	var in rlsv3.RateLimitRequest
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err == nil {
		err = protojson.Unmarshal(body, &in)
	}
	if err != nil {
		http.Error(w, "not a RateLimitRequest: "+err.Error(), http.StatusBadRequest)
		return
	}
	out, err := s.ShouldRateLimit(r.Context(), &in)
	if err == nil {
		body, err = protojson.Marshal(out)
	}
	if err != nil {
		auth.HTTPError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if out.GetOverallCode() == rlsv3.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body) // fails only if the caller has gone
}
