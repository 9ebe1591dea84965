package ledger

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// paceSlack is how late a client may use a token of a mode that paces.
const paceSlack = 5 * millisecond

// lessee is a client of the leader, which unlike a stand-in lets it decide ahead.
type lessee struct {
	session  *session
	clients  int // in its namespace
	promises *promises
}

// lease adds to an answer as much of the wanted lease as can be spared.
func (c *claim) lease() {
	spec := c.rule.spec()
	if spec.Ban > 0 {
		return // the budget must see every refusal
	}
	if c.params.Leasable() && !spec.Strict {
		c.rule.leases.update(c.key, c.now, c.lessee.session, func(others []holding) int64 {
			n := c.leaseSize(others)
			if n > 0 {
				c.grant(n)
			}
			return bounded(c.ask.GetHolding()) + n
		})
	}
	v := c.check(1, false, limit.Forever)
	if c.answer.Remaining = v.Remaining; v.OK {
		c.answer.Remaining++
	} else {
		c.letRepeat(1, v)
	}
}

// leaseSize keeps all the leases of a budget under a twentieth of its limit.
func (c *claim) leaseSize(others []holding) int64 {
	p := c.params
	all := int64(math.Ceil(min(p.Count/wire.SmallestLeased, p.Burst()/2))) - 1
	mine := min(max(1, all/int64(len(others)+1)), all-total(others))
	room := c.budget.Room(p, c.now, limit.Forever)
	n := min(bounded(c.ask.GetWant()), mine-bounded(c.ask.GetHolding()), room-c.keep, c.fairRoom(room))
	if p.Long() {
		// The last tokens of a long window should be there for whoever needs them.
		n = min(n, (room-c.keep)/int64(2*c.lessee.clients))
	}
	if free := c.budget.Room(p, c.now, 0); n > free {
		// Paced tokens are lost unless a caller comes before their time, so the client
		// gets only as many as it will have callers for by then.
		backlog := c.budget.Check(p, c.now, limit.Ask{Count: 1}).Wait
		n = min(n, max(free, int64(float64(c.ask.GetWant())*float64(backlog+paceSlack)/wire.LeaseSpan)))
	}
	if n < c.count {
		return 0 // it would not serve one such call
	}
	return max(n, 0)
}

// grant charges a lease of n tokens.
func (c *claim) grant(n int64) {
	b, p, now := c.budget, c.params, c.now
	// Spending all but the last shows when the last may be used.
	one := limit.Ask{Count: 1}
	first := b.Check(p, now, one).Wait
	if n > 1 {
		b.Spend(p, now, n-1, 0)
	}
	last := max(first, b.Check(p, now, one).Wait)
	b.Spend(p, now, 1, 0)
	c.account.spend(now+last, n)
	if c.account != nil {
		c.account.leasedUntil = now + wire.LeaseLife
	}

	// A lease is short against the window, and never reaches into the next fixed one.
	lease := &wire.Lease{Count: n, Wait: first, Life: min(wire.LeaseLife, p.Window/5, p.Turns(now)-now), At: now + last}
	if last > 0 {
		lease.Life, lease.Spacing = last+paceSlack, p.Interval()
		if n > 1 {
			lease.Spacing = float64(last-first) / float64(n-1)
		}
	}
	c.answer.Lease = lease
	c.lessee.promises.add(c.rule, c.key, now, now+min(lease.Life, longestRefusal))
}

// leases are the clients that have or want leases of a rule's budgets.
type leases struct {
	until atomic.Int64 // when the last ends; after that nobody needs the lock

	mu    sync.Mutex
	byKey map[string][]holding
}

type holding struct {
	session *session
	count   int64
	until   int64
}

func total(holdings []holding) (n int64) {
	for _, h := range holdings {
		n += h.count
	}
	return n
}

// update replaces what a client holds of a budget with what count returns. One that
// holds nothing is noted too, so that the others' next leases leave it room.
func (ls *leases) update(key string, now int64, s *session, count func(others []holding) int64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey = map[string][]holding{}
	}
	others := slices.DeleteFunc(ls.byKey[key], func(h holding) bool { return h.session == s || h.until <= now })
	ls.byKey[strings.Clone(key)] = append(others, holding{s, count(others), now + wire.LeaseLife})
	ls.until.Store(max(ls.until.Load(), now+wire.LeaseLife))
}

// heldByOthers is the most tokens of a budget that clients other than s may hold.
func (ls *leases) heldByOthers(key string, now int64, s *session) (n int64) {
	if now >= ls.until.Load() {
		return 0
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, h := range ls.byKey[key] {
		if h.session != s && h.until > now {
			n += h.count
		}
	}
	return n
}

func (ls *leases) expire(now int64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.byKey, func(_ string, holdings []holding) bool { return holdings[len(holdings)-1].until <= now })
}
