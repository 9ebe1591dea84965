package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// demandMemory is the time in which past demand fades to 1/e.
	demandMemory = second
	// sustained is how long a client must have been asking to be said to have a rate.
	sustained = 100 * millisecond
)

// account is one client's side of a rule without `per`.
type account struct {
	division *division
	session  *session

	// Its share, as last told, is a fraction of the rate and, if the rule is allotted,
	// whole tokens: slots, or what it has left of a long window.
	fraction float64
	tokens   int64
	claimed  bool // the tokens are the client's own word, from its hello
	queuedOn *Stream
	reserved bool // the present reserve has tokens for it

	// Until the client acknowledges a version, it may act on a higher fraction than it was told.
	believes      float64
	believesUntil uint64

	asked           bool // it has a use for the rule
	demand          float64
	firstAt, lastAt int64 // of the present run of demand
	gap             int64 // the last between two offers
	leasedUntil     int64 // when its last lease ends

	offered, used limit.Tally // of the last window
	fair          int64       // what it may use under overload; 0 for no cap
	leeway        int64       // and beyond that, of tokens that nobody is waiting for
}

// takeEven starts an account from what the client believes of a quiet rule.
func (a *account) takeEven() {
	d, e := a.division, a.session.even
	a.fraction, a.believes = e.fraction, e.fraction
	if d.allotted() {
		total := float64(d.room)
		if d.params().Slots() {
			total = d.params().Burst()
		}
		a.tokens = wire.Portion(total, e.offset, e.offset+e.fraction)
	}
}

// tell sends the client its share with the next message. A large fleet hears of
// a fraction with the answer to its next heartbeat: a message to every client at
// once would keep calls waiting past their timeout.
func (a *account) tell() {
	if st := a.session.stream; st != nil && a.queuedOn != st && (a.division.shared() || a.division.params().Warms()) {
		a.queuedOn = st
		st.shares = append(st.shares, a)
		if len(a.division.namespace.sessions) <= wire.SmallFleet || a.division.allotted() {
			st.wake()
		}
	}
}

func (a *account) describe() *wire.Share {
	d, s := a.division, a.session
	share := &wire.Share{Rule: d.spec().ID, Fraction: a.fraction, Tokens: max(a.tokens, 0), Warmth: d.toldWarmth, Seq: max(s.counted, s.stored)}
	if a.claimed {
		share.Seq = max(share.Seq, s.claimedSeq)
	}
	return share
}

// believed is the largest fraction that the client may be acting on.
func (a *account) believed() float64 {
	if a.session.ackedVersion >= a.believesUntil {
		a.believes = a.fraction
	}
	return a.believes
}

func (a *account) setFraction(fraction float64) {
	if fraction < a.believed() {
		a.believesUntil = a.session.sharesVersion + 1
		a.session.stream.lowered = true
	}
	a.fraction, a.believes = fraction, max(a.believes, fraction)
	a.tell()
}

// spare is how many of its share's tokens the client has not used.
func (a *account) spare() int64 {
	if a.division.params().Slots() {
		return a.tokens - a.held()
	}
	return a.tokens
}

func (a *account) held() int64 { return a.session.slots.held[budgetName{rule: a.division.rule}] }

// offer notes that the client's callers asked for n more tokens.
func (a *account) offer(n int64) {
	if a == nil || n == 0 {
		return
	}
	d := a.division
	now := d.now()
	a.gap = 0
	if a.demand > 0 {
		a.gap = now - a.lastAt
	}
	if a.demand == 0 || a.gap > 5*demandMemory {
		a.firstAt, a.demand, d.unsettled = now, 0, true
		if len(d.accounts) <= wire.SmallFleet {
			d.levelUntil = 0
		}
	}
	a.demand = a.demand*fade(a.gap) + float64(n)
	a.asked, a.lastAt = true, now
	if a.demand >= telltale {
		d.busyUntil = now + 2*wire.Silence
	}
	if p := d.params(); !p.Slots() {
		a.offered.Expire(now - p.Window)
		a.offered.Add(now-now%max(1, p.Window/20), n)
	}
}

func fade(elapsed int64) float64 { return math.Exp(-float64(elapsed) / demandMemory) }

// rate is the client's recent demand, in tokens per nanosecond.
func (a *account) rate() float64 {
	if a.demand == 0 {
		return 0
	}
	now := a.division.now()
	return fade(now-a.lastAt) * a.rateOver(max(now-a.firstAt, sustained))
}

// rateOver is the steady rate that would have built up the demand in the given time.
func (a *account) rateOver(span int64) float64 { return a.demand / demandMemory / (1 - fade(span)) }

// spend books n tokens for use at an instant; a negative n gives them back. The
// calls for a key have no account.
func (a *account) spend(at, n int64) {
	if a == nil {
		return
	}
	d := a.division
	if p := d.params(); !p.Slots() {
		a.used.Expire(d.now() - p.Window)
		if date := d.useDate(at); n > 0 {
			a.used.Add(date, n)
		} else {
			a.used.Remove(date, -n)
		}
		a.tokens -= n
	}
	if n > 0 && d.allotted() && a.spare() < 0 {
		d.overdrawn = true
	}
}

// hear books a change that the client's log has at a place.
func (a *account) hear(seq uint64, at, n int64) {
	if a != nil && a.claimed && seq != 0 && seq <= a.session.claimedSeq {
		a.tokens += n // the client has taken it off already
	}
	a.spend(at, n)
}

// useDate is the instant under which a client's use is counted. In a window it is
// the budget's own, so that both let go of a token together.
func (d *division) useDate(at int64) int64 {
	params := d.params()
	grain := max(1, params.Window/50)
	if params.Windowed() && params.Leasable() {
		grain = params.Grain
	} else {
		at = min(at, d.now())
	}
	return at - at%grain
}

// usedNow is what the client has used in the last window.
func (a *account) usedNow() int64 {
	a.used.Expire(a.division.now() - a.division.params().Window)
	return a.used.Sum()
}
