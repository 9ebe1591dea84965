package httpdoor

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/httpfield"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/tokens"
)

// statusHeader tells nginx the status that a refusal should have.
const statusHeader = "Sluice-Status"

// forwardAuth answers a proxy's check.
type forwardAuth struct {
	node door.Node
	// nginx takes any status but 2xx, 401 and 403 for an error, so it is
	// refused with 403, and its configuration makes a 429 of that.
	nginx bool
}

func (f forwardAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, err := parseCheck(r)
	if err != nil {
		badRequest(w, err)
		return
	}
	if err := auth.Require(r.Context(), auth.RoleClient, c.namespace); err != nil {
		auth.HTTPError(w, err)
		return
	}
	d := f.decide(r.Context(), c)
	w.Header().Set("Cache-Control", "no-store")
	if !d.Allowed || d.Limit().Window > 0 { // no slot is held, so an admitted request reports none
		httpfield.AddRateLimit(w.Header(), &d)
	}
	httpfield.SetRetryAfter(w.Header(), &d)
	switch code := httpfield.Status(&d); {
	case d.Allowed && c.wait.admit(w, r, d.Wait):
		door.Release(&d)
	case d.Allowed:
		d.Cancel()
	case f.nginx:
		// nginx reuses a connection only if the answer to a check has no body.
		w.Header().Set(statusHeader, strconv.Itoa(code))
		w.WriteHeader(http.StatusForbidden)
	default:
		http.Error(w, http.StatusText(code), code)
	}
}

func (f forwardAuth) decide(ctx context.Context, c check) flow.Decision {
	ctl, ok := f.node.Controller(c.namespace)
	if !ok {
		return door.Unlimited()
	}
	door.AlertOnSlots(f.node, c.namespace, "forward auth", ctl.Matches(c.request))

	// The deadline bounds the wait for a turn, and the timer the wait for the leader.
	ctx, cancel := context.WithTimeout(tokens.WithManner(ctx, tokens.Manner{CheckSlots: true, Deadline: true}), c.maxWait)
	defer cancel()
	defer time.AfterFunc(c.wait.patience(), cancel).Stop()
	d := ctl.Reserve(ctx, c.request)
	if d.Allowed && c.original.misled {
		d.Cancel()
		d = flow.Decision{Reason: flow.ReasonInvalid, Remaining: -1}
	}
	return d
}
