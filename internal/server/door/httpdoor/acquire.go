package httpdoor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/httpfield"
	"github.com/sluice/sluice/internal/server/door"
)

const maxBody = 64 << 10

type acquireRequest struct {
	Resource  string            `json:"resource"`
	Labels    map[string]string `json:"labels"`
	Count     int64             `json:"count"`
	Namespace string            `json:"namespace"`
	Priority  bool              `json:"priority"`
}

type acquire struct{ node door.Node }

func (a acquire) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := auth.RequireSomewhere(r.Context(), auth.RoleClient); err != nil {
		auth.HTTPError(w, err)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeError(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", maxBody))
		return
	}
	if err != nil {
		badRequest(w, fmt.Errorf("reading the body: %w", err))
		return
	}
	in, err := parseAcquire(body)
	if err != nil {
		badRequest(w, err)
		return
	}
	out, d, err := door.Acquire(r.Context(), a.node, in)
	if status.Code(err) == codes.InvalidArgument {
		writeError(w, http.StatusBadRequest, status.Convert(err).Message())
		return
	}
	if err != nil {
		auth.HTTPError(w, err)
		return
	}
	httpfield.AddRateLimit(w.Header(), &d)
	httpfield.SetRetryAfter(w.Header(), &d)
	code := http.StatusOK
	if !out.Allowed {
		code = http.StatusTooManyRequests
	}
	writeJSON(w, code, door.AnswerOf(out))
}

// parseAcquire refuses unknown fields, since a misspelt "labels" would
// otherwise put every user on one budget without a word.
func parseAcquire(body []byte) (*api.AcquireRequest, error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	var in acquireRequest
	if err := decoder.Decode(&in); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			if wrong.Field == "" {
				return nil, fmt.Errorf("the body: got %s, want an object", wrong.Value)
			}
			return nil, fmt.Errorf("%s: got %s, want %s", wrong.Field, wrong.Value, wrong.Type)
		}
		return nil, fmt.Errorf(`the body must be JSON such as {"resource": "checkout"}: %w`, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("the body goes on after its JSON object")
	}
	return &api.AcquireRequest{
		Resource: in.Resource, Labels: in.Labels, Count: in.Count, Namespace: in.Namespace, Priority: in.Priority,
	}, nil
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
