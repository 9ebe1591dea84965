package httpdoor

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door"
)

// longestWait is the longest that a proxy is kept waiting for a rule that queues.
const longestWait = 10 * time.Minute

const waitPath = "/v1/wait/"

// A waitStyle is how a proxy is made to wait for a request's turn. A proxy cannot
// be told to sleep, so a node keeps it waiting for an answer. But a proxy tells a
// frozen node by a short timeout on that answer. All styles but the first
// therefore answer at once, and wait where that timeout does not apply.
type waitStyle string

const (
	waitHold     waitStyle = "hold"     // the whole answer comes at the turn
	waitRedirect waitStyle = "redirect" // the answer points to a route that waits
	waitBody     waitStyle = "body"     // the answer's body ends at the turn
)

// patience is how long a check waits for the leader before fallback decides.
func (s waitStyle) patience() time.Duration {
	if s == waitHold {
		return 10 * time.Second
	}
	return 750 * time.Millisecond // such a proxy gives up on a node after a second
}

// admit answers an admitted check. It returns false if the proxy left before the turn.
func (s waitStyle) admit(w http.ResponseWriter, r *http.Request, wait time.Duration) bool {
	switch {
	case wait <= 0:
		w.WriteHeader(http.StatusOK)
		return true
	case s == waitRedirect:
		w.Header().Set("Location", waitPath+strconv.FormatInt(door.Millis(wait), 10))
		w.WriteHeader(http.StatusSeeOther)
		return true
	case s == waitBody:
		_ = http.NewResponseController(w).Flush() // if the proxy has gone, hold finds out
	}
	return hold(w, r, wait)
}

// hold returns true after a wait, or false once the caller has gone.
func hold(w http.ResponseWriter, r *http.Request, wait time.Duration) bool {
	// The server's own deadlines would end a long wait early. A writer that cannot
	// move them has none.
	const grace = 10 * time.Second
	deadline, connection := time.Now().Add(wait+grace), http.NewResponseController(w)
	_ = connection.SetReadDeadline(deadline)
	_ = connection.SetWriteDeadline(deadline)

	turn := time.NewTimer(wait)
	defer turn.Stop()
	select {
	case <-turn.C:
		return true
	case <-r.Context().Done():
		return false
	}
}

// serveWait answers after the time to which a check was redirected.
func serveWait(w http.ResponseWriter, r *http.Request) {
	if err := auth.RequireSomewhere(r.Context(), auth.RoleClient); err != nil {
		auth.HTTPError(w, err)
		return
	}
	ms, err := strconv.ParseInt(r.PathValue("ms"), 10, 64)
	if err != nil || ms < 0 || ms > longestWait.Milliseconds() {
		badRequest(w, fmt.Errorf("the wait must be a whole number of milliseconds from 0 to %d", longestWait.Milliseconds()))
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	hold(w, r, time.Duration(ms)*time.Millisecond)
}
