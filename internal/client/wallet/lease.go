package wallet

import (
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

// budget is what lets a client decide on one budget without asking: its leases,
// and a node's word that asking is in vain.
type budget struct {
	rule  *rule
	key   string
	terms limit.Terms

	leases    []lease
	refillAt  int64 // leased tokens on hand at which to ask for more
	remaining int64 // as last heard, besides the leases
	demand    demand
	refusal   refusal
	gaveBack  uint64 // where the log last gave tokens back, which ends any refusal asked for before

	refilling bool // an ask for a lease is on its way
	leasing   bool // the last one got a lease, or a refusal
	listed    bool // in Wallet.leased
}

// refusal is repeated until one instant. It is known to be true until retryAt,
// unless others give tokens back, which is worth knowing when no node is in reach.
type refusal struct {
	generation     uint32
	from           int64 // the smallest count refused
	until, retryAt int64
	never, blocked bool
	largest        refusedCount // of those that a node has refused since
}

// refusedCount is a node's answer to one count.
type refusedCount struct {
	count, retryAt int64
	never          bool
}

// refuses reports whether the last refusal still covers a count. The tokens that
// are missing must not be in the client's own lease. A larger count may have to wait
// longer than the refusal says, so it is asked about. If it is one of a flood, the time
// of a count that is at least as large will do.
func (w *Wallet) refuses(b *budget, n int64) bool {
	f := &b.refusal
	timed := n == f.largest.count || (b.demand.want(n) > 0 && (n > f.largest.count) == f.largest.never)
	covers := n == f.from || (n > f.from && (f.never || f.blocked || timed))
	return f.generation == w.generation && w.now < f.until && covers && !b.withholds(n)
}

// withholds reports that a count would fit if the leases were given back.
func (b *budget) withholds(n int64) bool {
	return len(b.leases) > 0 && b.holding() < n && b.remaining+b.holding() >= n
}

// refused repeats the last refusal for a claim, which may be larger than the one that met it.
func (b *budget) refused(now int64, c *tokens.Claim) limit.Verdict {
	if c.Count > b.refusal.from && c.Rule.For(c.Key, c.Terms).TooLarge(c.Count) {
		return limit.Verdict{Remaining: b.remaining, Never: true}
	}
	v := limit.Verdict{Remaining: b.remaining, Never: b.refusal.never, Blocked: b.refusal.blocked}
	retryAt := b.refusal.retryAt
	if larger := b.refusal.largest; c.Count > b.refusal.from {
		v.Never, retryAt = v.Never || larger.never, max(retryAt, larger.retryAt)
	}
	if !v.Never {
		v.RetryAfter = max(0, retryAt-now)
	}
	return v
}

// demandPeriod is the span over which demand is counted. A lease is asked to
// cover a little over half of one, and is refilled when half spent.
const demandPeriod = 50 * millisecond

// demand counts the tokens that callers asked for in this period and the last.
type demand struct {
	began             int64
	current, previous int64
}

func (d *demand) add(now, n int64) {
	switch elapsed := now - d.began; {
	case elapsed >= 2*demandPeriod:
		*d = demand{began: now}
	case elapsed >= demandPeriod:
		*d = demand{began: d.began + demandPeriod, previous: d.current}
	}
	d.current += n
}

// want is how many leased tokens would serve calls of n tokens, or 0 if calls
// are too rare for a lease to be used.
func (d *demand) want(n int64) int64 {
	if want := (max(d.current, d.previous) - n) * (wire.LeaseSpan / millisecond) / (demandPeriod / millisecond); n > 0 && want >= 2*n {
		return want
	}
	return 0
}

// lease is tokens that the ledger has charged and this client may hand out.
type lease struct {
	left    int64
	next    int64   // the earliest instant for the next token
	spacing float64 // between tokens, in a mode that paces
	expiry  int64   // the latest instant for any
	stamp   int64   // on the ledger's clock
}

// usable is how many tokens can still be used before the lease expires.
func (s *lease) usable(now int64) int64 {
	spare := s.expiry - max(s.next, now)
	if spare < 0 {
		return 0
	}
	if s.spacing > 0 && float64(spare) < float64(s.left-1)*s.spacing {
		return 1 + int64(float64(spare)/s.spacing)
	}
	return s.left
}

func (b *budget) holding() (n int64) {
	for i := range b.leases {
		n += b.leases[i].left
	}
	return n
}

// covers reports whether the leases have n tokens, and when the last may be used.
func (b *budget) covers(now, n int64) (at, stamp int64, ok bool) {
	for i := range b.leases {
		s := &b.leases[i]
		if n <= s.left {
			return max(s.next, now) + int64(float64(max(n-1, 0))*s.spacing), s.stamp, true
		}
		n -= s.left
	}
	return 0, 0, false
}

// spend takes n tokens from the leases, oldest first.
func (b *budget) spend(now, n int64) {
	for n > 0 && len(b.leases) > 0 {
		s := &b.leases[0]
		taken := min(n, s.left)
		s.left, n = s.left-taken, n-taken
		if s.spacing > 0 {
			s.next = max(s.next, now) + int64(float64(taken)*s.spacing)
		}
		if s.left == 0 {
			b.leases = slices.Delete(b.leases, 0, 1)
		}
	}
}

// expire gives back the leased tokens that cannot be used at or after an instant.
func (w *Wallet) expire(b *budget, at int64) {
	for i := 0; i < len(b.leases); i++ {
		s := &b.leases[i]
		usable := s.usable(at)
		if usable == s.left {
			continue
		}
		w.giveBack(b.rule, b.key, b.terms, s.stamp, s.left-usable)
		if s.left = usable; usable == 0 {
			b.leases = slices.Delete(b.leases, i, i+1)
			i--
		}
	}
}

// surrender gives back all the leases of a budget, whose gate is shut.
func (w *Wallet) surrender(b *budget) { w.expire(b, 3*limit.Forever) }

// expireLeases gives back what has expired of every lease. The gates are shut.
func (w *Wallet) expireLeases() {
	w.leased = slices.DeleteFunc(w.leased, func(b *budget) bool {
		w.expire(b, w.now)
		b.listed = len(b.leases) > 0
		return !b.listed
	})
	if len(w.leased) > 0 {
		w.tickAt = min(w.tickAt, w.now+busyTick)
	}
}

// addLease stores a grant. If it is less than was wanted, leases are scarce, and
// what is still on hand at the next ask would only make the next grant smaller.
func (w *Wallet) addLease(b *budget, s lease, wanted int64) {
	b.leases = append(b.leases, s)
	if b.refillAt = b.holding() / 2; s.left < wanted {
		b.refillAt /= 2
	}
	if !b.listed {
		b.listed = true
		w.leased = append(w.leased, b)
	}
	w.activate(b.rule)
	w.tickAt = min(w.tickAt, w.now+busyTick)
}

// refill asks for more once half the lease is spent, so that callers need not wait.
func (w *Wallet) refill(b *budget, n int64) {
	held := b.holding()
	if b.refilling || held > b.refillAt || w.refuses(b, 1) {
		return
	}
	if want := b.demand.want(n) - held; want > 0 {
		w.launch(w.leader(), flight{rule: b.rule, key: b.key, terms: b.terms, budget: b, want: want})
	}
}
