package adminserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/rules"
)

// routes serves HTTP through the public client, so that the JSON is that
// package's types and every check is the one that gRPC makes.
type routes struct {
	server *Server
	client *admin.Client
}

// Mount adds the control plane's routes to a mux that stands behind the guard.
func (s *Server) Mount(mux *http.ServeMux) {
	h := routes{s, s.Client(func(ctx context.Context) context.Context { return ctx })}
	for _, route := range []struct {
		pattern string
		role    auth.Role
		answer  func(*request) (any, error)
	}{
		{"GET /v1/rules", auth.RoleViewer, h.getRules},
		{"PUT /v1/rules", auth.RoleAdmin, h.push},
		{"PUT /v1/rules/{name...}", auth.RoleAdmin, h.setRule},
		{"PATCH /v1/rules/{name...}", auth.RoleAdmin, h.patchRule},
		{"DELETE /v1/rules/{name...}", auth.RoleAdmin, h.deleteRule},
		{"POST /v1/rollback", auth.RoleAdmin, ofRevision(h.client.Rollback)},
		{"POST /v1/revert", auth.RoleAdmin, ofRevision(h.client.Revert)},
		{"POST /v1/keep", auth.RoleAdmin, ofRevision(h.client.Keep)},
		{"GET /v1/history", auth.RoleViewer, h.history},
		{"GET /v1/diff", auth.RoleViewer, h.diff},
		{"GET /v1/status", auth.RoleViewer, h.status},
		{"PUT /v1/override", auth.RoleAdmin, h.setOverride},
		{"DELETE /v1/override", auth.RoleAdmin, h.endOverride},
		{"GET /v1/keys", auth.RoleViewer, h.listKeys},
		{"GET /v1/keys/usage", auth.RoleViewer, h.keyUsage},
		{"POST /v1/keys/reset", auth.RoleAdmin, h.resetKey},
		{"POST /v1/keys/grant", auth.RoleAdmin, h.grantKey},
		{"POST /v1/keys/block", auth.RoleAdmin, h.blockKey},
		{"POST /v1/keys/unblock", auth.RoleAdmin, h.unblockKey},
		{"GET /v1/cluster/members", auth.RoleViewer, h.members},
		{"DELETE /v1/cluster/members/{member}", auth.RoleAdmin, h.removeMember},
		{"POST /v1/cluster/transfer", auth.RoleAdmin, h.transfer},
	} {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			// The namespace is checked later. This keeps strangers' bodies unread.
			if err := auth.RequireSomewhere(r.Context(), route.role); err != nil {
				writeError(w, err)
				return
			}
			r.Body = http.MaxBytesReader(w, r.Body, rules.MaxSize)
			answer, err := route.answer(newRequest(r))
			write(w, answer, err)
		})
	}
	mux.HandleFunc("GET /v1/cluster/backup", h.backup)
	mux.HandleFunc("POST /v1/cluster/restore", h.restore)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", h.ready)
}

func (h routes) ready(w http.ResponseWriter, _ *http.Request) {
	if !h.server.cfg.Node.Ready() {
		http.Error(w, "not ready: the node is stopping, has no leader, or has not yet the current rules", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

func (h routes) status(r *request) (any, error)  { return h.client.Status(r.Context()) }
func (h routes) members(r *request) (any, error) { return h.client.Members(r.Context()) }

func (h routes) removeMember(r *request) (any, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	return struct{}{}, h.client.RemoveMember(r.Context(), r.PathValue("member"))
}

func (h routes) transfer(r *request) (any, error) {
	to := r.text("to")
	if err := r.check(); err != nil {
		return nil, err
	}
	leader, err := h.client.TransferLeadership(r.Context(), to)
	return map[string]string{"leader": leader}, err
}

func (h routes) backup(w http.ResponseWriter, r *http.Request) {
	body := &download{w: w}
	err := h.server.backup(r.Context(), body)
	if err != nil && body.begun {
		panic(http.ErrAbortHandler) // the only way left to say that the file is incomplete
	}
	if err != nil {
		writeError(w, err)
	}
}

// download sets its headers at the first byte, so that an earlier error is still JSON.
type download struct {
	w     http.ResponseWriter
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Content-Type", "application/octet-stream")
		_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(backupTimeout))
	}
	return d.w.Write(p)
}

func (h routes) restore(w http.ResponseWriter, r *http.Request) {
	if err := auth.Require(r.Context(), auth.RoleAdmin, ""); err != nil {
		writeError(w, err)
		return
	}
	// Where the deadlines cannot be moved, the server's shorter ones hold.
	control, deadline := http.NewResponseController(w), time.Now().Add(backupTimeout)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)
	write(w, struct{}{}, h.server.restore(r.Context(), r.Body))
}

// yamlFile is an answer that is not JSON.
type yamlFile []byte

func write(w http.ResponseWriter, answer any, err error) {
	if err != nil {
		writeError(w, err)
	} else if send, ok := answer.(stream); ok {
		send(w)
	} else if file, ok := answer.(yamlFile); ok {
		writeHeader(w, http.StatusOK, "application/yaml")
		_, _ = w.Write(file)
	} else {
		writeHeader(w, http.StatusOK, "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func writeHeader(w http.ResponseWriter, code int, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
}

func writeError(w http.ResponseWriter, err error) {
	failure := status.Convert(err)
	code := http.StatusInternalServerError
	switch failure.Code() {
	case codes.Unauthenticated, codes.PermissionDenied:
		auth.HTTPError(w, failure.Err())
		return
	case codes.InvalidArgument, codes.FailedPrecondition:
		code = http.StatusBadRequest
	case codes.NotFound:
		code = http.StatusNotFound
	case codes.Aborted:
		code = http.StatusConflict
	case codes.ResourceExhausted:
		code = http.StatusTooManyRequests
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		code = http.StatusServiceUnavailable
	}
	found := problems(err)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		code = http.StatusRequestEntityTooLarge
	} else if len(found) > 0 {
		code = http.StatusBadRequest
	}
	writeHeader(w, code, "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		Error    string         `json:"error"`
		Problems []*rules.Error `json:"problems,omitempty"`
	}{failure.Message(), found})
}

// problems collects every mistake in a rule file from a tree of errors.
func problems(err error) (found []*rules.Error) {
	if joined, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err); ok {
		for _, part := range joined.Unwrap() {
			found = append(found, problems(part)...)
		}
	} else if problem, ok := errors.AsType[*rules.Error](err); ok {
		found = append(found, problem)
	}
	return found
}
