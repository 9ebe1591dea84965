package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// A client falls back after its timeout, long before its silence makes it away.
const (
	// quietLeased is the longest that leases keep a busy client silent.
	quietLeased = 2 * wire.LeaseLife
	// telltale is how many tokens a client would have asked for, at its rate, before
	// its silence is unlikely to be chance.
	telltale = 5
)

// reserve is the part of a budget that is kept for absent clients.
//
// The invariant: what the leader grants, plus what absent clients can admit by
// themselves without its hearing of it, fits in the budget. So for each absent
// client the reserve holds what its share still allows it. A client is absent if
// it is away, or was busy and has fallen silent. Shares add up to the whole, so
// the clients that only an earlier leader has heard from have together whatever
// the others have not claimed.
type reserve struct {
	until    int64         // when it has to be worked out again
	fraction float64       // of the rate
	tokens   int64         // of a window, or of slots
	rest     *limit.Params // with the rest of the rate
}

// available returns how to judge the open budget for the clients that are present:
// with what params, and how many tokens must remain.
func (d *division) available(b *limit.Budget, whole *limit.Params) (params *limit.Params, keep int64) {
	d.observe(b)
	r := d.currentReserve()
	switch {
	case d.countsTokens():
		return whole, r.tokens
	case r.fraction == 0:
		return whole, 0
	case whole == d.params():
		return r.rest, 0
	}
	return whole.Share(1 - r.fraction), 0
}

// countsTokens reports a budget whose reserve is tokens and not a part of its rate.
func (d *division) countsTokens() bool { return d.allotted() || d.params().Windowed() }

func (d *division) currentReserve() *reserve {
	n, r, now := d.namespace, &d.reserve, d.now()
	if now < r.until {
		return r
	}
	*r = reserve{}
	if !d.shared() || (len(n.away) == 0 && now >= d.busyUntil) {
		return r
	}
	// The work grows with the fleet, and a silence is less urgent than a known absence.
	r.until = now + millisecond + int64(len(d.accounts))*millisecond/50
	if len(n.away) == 0 {
		r.until = now + max(10*millisecond, int64(len(d.accounts))*millisecond/4)
	}
	tokens, unclaimed, unclaimedTokens := 0.0, 1.0, d.room
	for _, a := range d.accounts {
		unheard := a.unheard()
		tokens, a.reserved = tokens+unheard, unheard > 0
		unclaimed -= a.believed()
		if a.session.away {
			r.fraction += a.believed()
		} else {
			unclaimedTokens -= a.spare()
		}
	}
	switch {
	case n.inherited > 0 && d.allotted():
		tokens = float64(max(0, min(unclaimedTokens, d.room)))
	case n.inherited > 0:
		r.fraction += max(0, unclaimed)
		tokens += max(0, unclaimed) * d.perWindow()
	}
	r.fraction, r.tokens = min(r.fraction, 1), int64(math.Round(tokens))
	if !d.countsTokens() && r.fraction > 0 {
		r.rest = d.params().Share(1 - r.fraction)
	}
	return r
}

// unheard is the most tokens that a client may admit without the leader's hearing of it.
func (a *account) unheard() float64 {
	d, s := a.division, a.session
	switch {
	case d.allotted() && s.away:
		return float64(max(a.spare(), 0))
	case d.allotted() || !d.params().Windowed():
		return 0
	}
	most := math.Inf(1)
	if !s.away {
		// A client whose traffic has only stopped ends this with its next heartbeat.
		silent, quiet := d.now()-s.heardAt, int64(quietLeased)
		if !d.params().Leasable() {
			quiet = wire.LeaseLife // by then its calls have timed out
		}
		if a.demand < telltale || silent < quiet || s.heardAt-a.lastAt > quietLeased {
			return 0
		}
		if most = a.rateOver(max(a.lastAt-a.firstAt, wire.LeaseLife/2)) * float64(silent); most < telltale {
			return 0
		}
	}
	// What it spent in this window is counted already, and counts against its share too.
	return max(0, min(most, a.believed()*d.perWindow()-float64(a.usedNow())))
}
