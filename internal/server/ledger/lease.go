package ledger

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// leasePart is what all the leases of a budget stay under, of its limit.
	leasePart = 0.05
	leaseLife = 50 * millisecond
	// paceSlack is how late a client may use a token of a mode that paces.
	paceSlack = 5 * millisecond
	// wantSpan is the traffic that a client's want stands for.
	wantSpan = 30 * millisecond
)

// holders are the clients that have or want leases of one budget.
type holders struct{ list []holding }

type holding struct {
	session *session
	count   int64
	until   int64
}

func (h *holders) expire(now int64) {
	h.list = slices.DeleteFunc(h.list, func(x holding) bool { return x.until <= now })
}

// outstanding is the most tokens that clients other than s may hold.
func (h *holders) outstanding(now int64, s *session) (n int64) {
	for _, x := range h.list {
		if x.session != s && x.until > now {
			n += x.count
		}
	}
	return n
}

// lease adds to an answer as much of the wanted lease as can be spared.
func (c *claim) lease() {
	a := c.account
	p, now := a.pool, a.pool.now()
	n := max(0, c.leaseSize())
	if c.params.Leasable() {
		// Also one that gets nothing is noted, so that the others' next leases leave it room.
		p.noteLease(c.key, holding{a.session, bounded(c.ask.GetHolding()) + n, now + leaseLife})
	}
	if n > 0 {
		// Spending all but the last shows when the last may be used.
		one := limit.Ask{Count: 1}
		first := c.limiter.Check(c.params, now, one).Wait
		if n > 1 {
			c.limiter.Spend(c.params, now, n-1, 0)
		}
		last := max(first, c.limiter.Check(c.params, now, one).Wait)
		c.limiter.Spend(c.params, now, 1, 0)
		a.spend(c.key, now+last, n)

		grant := &wire.Lease{Count: n, Wait: first, Life: c.leaseLife(), At: now + last}
		if last > 0 {
			grant.Life, grant.Spacing = last+paceSlack, c.params.Interval()
			if n > 1 {
				grant.Spacing = float64(last-first) / float64(n-1)
			}
		}
		c.answer.Lease, a.leasedUntil = grant, now+leaseLife
	}
	v := c.check(1, false)
	if c.answer.Remaining = v.Remaining; v.OK {
		c.answer.Remaining++
	} else {
		c.hold(1, v)
	}
}

func (c *claim) leaseSize() int64 {
	a, params := c.account, c.params
	p, now := a.pool, a.pool.now()
	if !params.Leasable() || p.rule().Strict {
		return 0
	}
	all := int64(math.Ceil(min(leasePart*params.Count, params.Burst()/2))) - 1
	mine, held := all, bounded(c.ask.GetHolding())
	if h := p.leases[c.key]; h != nil {
		h.expire(now)
		others := len(h.list)
		if slices.ContainsFunc(h.list, func(x holding) bool { return x.session == a.session }) {
			others--
		}
		mine = min(max(1, all/int64(others+1)), all-h.outstanding(now, a.session))
	}
	room := c.limiter.Room(params, now, limit.Forever)
	n := min(bounded(c.ask.GetWant()), mine-held, room-c.keep, p.fairRoom(a, params, room))
	if params.Long() {
		// The last tokens of a long window should be there for whoever needs them.
		n = min(n, (room-c.keep)/int64(2*len(p.accounts)))
	}
	if free := c.limiter.Room(params, now, 0); n > free {
		// Paced tokens are lost unless a caller comes before their time, so the client
		// gets only as many as it will have callers for by then.
		backlog := c.limiter.Check(params, now, limit.Ask{Count: 1}).Wait
		n = min(n, max(free, int64(float64(c.ask.GetWant())*float64(backlog+paceSlack)/wantSpan)))
	}
	return n
}

// leaseLife is short against the window, and never reaches into the next fixed one.
func (c *claim) leaseLife() int64 {
	life, now := min(leaseLife, c.params.Window/5), c.account.pool.now()
	if c.params.Windowed() && c.params.Grain == c.params.Window {
		life = min(life, c.params.Date(now)+c.params.Window-now)
	}
	return life
}

func (p *pool) noteLease(key string, x holding) {
	h := p.leases[key]
	if h == nil {
		h = &holders{}
		p.leases[key] = h
	}
	if i := slices.IndexFunc(h.list, func(y holding) bool { return y.session == x.session }); i >= 0 {
		h.list[i] = x
	} else {
		h.list = append(h.list, x)
	}
}
