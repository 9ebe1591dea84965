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

// account is one client's side of one rule.
type account struct {
	pool    *pool
	session *session

	share     float64 // as last told
	bound     float64 // the most it may believe its share to be
	boundEnds uint64  // the shares version whose acknowledgement lowers bound to share
	allowance int64   // whole slots or, on a long window, tokens it has left
	queuedOn  *Stream

	asked           bool // it has a use for the rule
	demand          float64
	firstAt, lastAt int64 // of the present run of demand
	gap             int64 // the last between two offers
	leasedUntil     int64 // when its last lease ends
	overdue         int64 // its part of the pool's

	// Of the last window, for a rule without `per`.
	offered, used limit.Tally
	most          int64 // what it may use under overload; 0 for no cap
	leeway        int64 // and beyond that, of tokens that nobody is waiting for
}

// takeEven starts an account from what the client believes of a quiet rule.
func (a *account) takeEven() {
	p, e := a.pool, a.session.even
	a.share, a.bound = e.fraction, e.fraction
	if p.allotted() {
		const slack = 1e-9
		total := float64(p.room())
		if p.rule().Params.Slots() {
			total = p.rule().Params.Burst()
		}
		a.allowance = int64(math.Floor((e.offset+e.fraction)*total+slack) - math.Floor(e.offset*total+slack))
	}
}

// tell sends the client its share with the next message. A large fleet hears of
// a fraction with the answer to its next heartbeat: a message to every client at
// once would keep calls waiting past their timeout.
func (a *account) tell() {
	if st := a.session.stream; st != nil && a.queuedOn != st && (a.pool.shared() || a.pool.rule().Params.Warms()) {
		a.queuedOn = st
		st.shares = append(st.shares, a)
		if len(a.pool.book.sessions) <= smallFleet || a.pool.allotted() {
			st.wake()
		}
	}
}

func (a *account) describe() *wire.Share {
	return &wire.Share{Rule: a.pool.rule().ID, Fraction: a.share, Allowance: max(a.allowance, 0), Warmth: a.pool.warmth}
}

// believed is the largest share that the client may be acting on.
func (a *account) believed() float64 {
	if a.session.ackedVersion >= a.boundEnds {
		a.bound = a.share
	}
	return a.bound
}

func (a *account) setShare(share float64) {
	if share < a.believed() {
		a.boundEnds = a.session.sharesVersion + 1
		a.session.stream.lowered = true
	}
	a.share, a.bound = share, max(a.bound, share)
	a.tell()
}

// spare is how much of its allowance the client has not used.
func (a *account) spare() int64 {
	if a.pool.rule().Params.Slots() {
		return a.allowance - a.held()
	}
	return a.allowance
}

func (a *account) held() int64 { return a.session.slots[budget{pool: a.pool}] }

// offer notes that the client's callers asked for n more tokens.
func (a *account) offer(n int64) {
	if n == 0 {
		return
	}
	p := a.pool
	now := p.now()
	if a.gap = now - a.lastAt; a.demand == 0 {
		a.gap = 0
	}
	if a.demand == 0 || a.gap > 5*demandMemory {
		a.firstAt, a.demand, p.unsettled = now, 0, true
		if len(p.accounts) <= smallFleet {
			p.levelUntil = 0
		}
	}
	a.demand = a.demand*fade(a.gap) + float64(n)
	a.asked, a.lastAt = true, now
	if a.demand >= overdueTokens {
		p.busyUntil = now + 2*silence
	}
	if params := p.rule().Params; p.countsUse() {
		a.offered.Expire(now - params.Window)
		a.offered.Add(now-now%max(1, params.Window/20), n)
	}
}

func fade(elapsed int64) float64 { return math.Exp(-float64(elapsed) / demandMemory) }

// rate is the client's recent demand, in tokens per nanosecond.
func (a *account) rate() float64 {
	if a.demand == 0 {
		return 0
	}
	now := a.pool.now()
	return fade(now-a.lastAt) * a.rateOver(max(now-a.firstAt, sustained))
}

// rateOver is the steady rate that would have built up the demand in the given time.
func (a *account) rateOver(span int64) float64 { return a.demand / demandMemory / (1 - fade(span)) }

// spend books n tokens for use at an instant; a negative n gives them back.
func (a *account) spend(key string, at, n int64) {
	p := a.pool
	params := p.rule().Params
	if p.rule().Durable {
		p.touch(key)
		p.book.ledger.storeSeq(a.session)
	}
	if p.countsUse() {
		a.used.Expire(p.now() - params.Window)
		if date := p.useDate(at); n > 0 {
			a.used.Add(date, n)
		} else {
			a.used.Remove(date, -n)
		}
	}
	if !p.allotted() {
		return
	}
	if !params.Slots() {
		a.allowance -= n
	}
	if n > 0 && a.spare() < 0 {
		p.overdrawn = true
	}
}

// countsUse reports a rule for which each client's last window is kept.
func (p *pool) countsUse() bool { return !p.rule().Keyed() && !p.rule().Params.Slots() }

// useDate is the instant under which a client's use is counted. In a window it is
// the budget's own, so that both let go of a token together.
func (p *pool) useDate(at int64) int64 {
	params := p.rule().Params
	grain := max(1, params.Window/50)
	if params.Windowed() && params.Leasable() {
		grain = params.Grain
	} else {
		at = min(at, p.now())
	}
	return at - at%grain
}

// usedNow is what the client has used in the last window.
func (a *account) usedNow() int64 {
	a.used.Expire(a.pool.now() - a.pool.rule().Params.Window)
	return a.used.Sum()
}
