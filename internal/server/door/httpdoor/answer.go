package httpdoor

import (
	"encoding/json"
	"errors"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/auth"
)

// forClients makes a route of a call. The call checks the caller's namespace;
// checking the role first keeps strangers' bodies unread.
func forClients(call func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := auth.RequireSomewhere(r.Context(), auth.RoleClient)
		if err == nil {
			err = call(w, r)
		}
		if err != nil {
			writeFailure(w, err)
		}
	}
}

func writeFailure(w http.ResponseWriter, err error) {
	if errors.Is(err, errTooLarge) {
		writeError(w, http.StatusRequestEntityTooLarge, err.Error())
		return
	}
	switch failure := status.Convert(err); failure.Code() {
	case codes.InvalidArgument:
		writeError(w, http.StatusBadRequest, failure.Message())
	case codes.NotFound:
		writeError(w, http.StatusNotFound, failure.Message())
	case codes.FailedPrecondition:
		writeError(w, http.StatusGone, failure.Message())
	case codes.ResourceExhausted:
		writeError(w, http.StatusTooManyRequests, failure.Message())
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		writeError(w, http.StatusServiceUnavailable, failure.Message())
	default:
		auth.HTTPError(w, err)
	}
}

func badRequest(w http.ResponseWriter, err error) {
	writeError(w, http.StatusBadRequest, err.Error())
}

func writeError(w http.ResponseWriter, code int, message string) {
	writeJSON(w, code, map[string]string{"error": message})
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}
