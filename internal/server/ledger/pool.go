package ledger

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// quietAfter is how long a rule goes unused before its accounts are closed.
const quietAfter = 60 * second

// pool is the ledger of one rule.
type pool struct {
	book    *book
	lineage uint64
	budgets limit.Budgets

	// While the rule is in use, each client of the namespace has an account.
	active   bool
	accounts []*account
	usedAt   int64
	leases   map[string]*holders // by key

	aside      aside
	queuedBy   *limit.Params // what a leaky bucket was last judged by
	levelUntil int64         // the accounts' caps hold until then
	slack      int64         // tokens kept free for the clients that ask for less

	overdue      int64 // tokens kept for busy clients that have gone silent
	overdueUntil int64
	busyUntil    int64 // by then every client that was busy is away, or was heard since

	unsettled  bool // shares should be looked at again soon
	overdrawn  bool // a client has spent more than its allowance
	sharedAt   int64
	allottedAt int64
	warmth     float64 // as last told

	changed   map[string]struct{} // keys changed since the last checkpoint
	changedIn uint64              // the checkpoint that will hold the last change
}

func newPool(b *book, r *limit.Rule) *pool {
	p := &pool{book: b, lineage: r.Lineage(), budgets: limit.NewBudgets(r, b.ledger.now)}
	p.budgets.Dropped = p.touch
	return p
}

func (p *pool) rule() *limit.Rule { return p.budgets.Rule }
func (p *pool) now() int64        { return p.book.ledger.now }

// shared reports that clients fall back to shares, which must be kept aside.
func (p *pool) shared() bool { return p.rule().Fallback.Kind == rules.FallbackShare }

// allotted reports that a share is a number of whole tokens: slots, or a part of
// what remains of a long window.
func (p *pool) allotted() bool {
	r := p.rule()
	return p.shared() && !r.Keyed() && (r.Params.Slots() || r.Params.Long())
}

func (p *pool) retune(r *limit.Rule) {
	before := p.rule()
	p.budgets.Rule = r
	p.aside, p.levelUntil, p.unsettled = aside{}, 0, true
	switch {
	case before.Durable && !r.Durable:
		p.book.ledger.dropStored(p)
	case r.Durable && !before.Durable:
		for key := range p.budgets.All() {
			p.touch(key)
		}
	}
	if p.active && (r.Params.Limit != before.Params.Limit || r.Mode != before.Mode || r.Burst != before.Burst || r.Fallback != before.Fallback) {
		p.allot(true)
	}
}

// close ends a rule that was removed.
func (p *pool) close() {
	if p.active {
		p.deactivate()
		p.book.active = slices.DeleteFunc(p.book.active, func(other *pool) bool { return other == p })
	}
	if p.rule().Durable {
		p.book.ledger.dropStored(p)
	}
	for _, s := range p.book.sessions {
		maps.DeleteFunc(s.slots, func(b budget, _ int64) bool { return b.pool == p })
	}
}

// account returns the account of a client that has just been heard, opening the
// pool's if it was quiet.
func (p *pool) account(s *session) *account {
	p.activate()
	a := s.accounts[p]
	p.overdue, a.overdue = p.overdue-a.overdue, 0
	return a
}

func (p *pool) activate() {
	p.usedAt = p.now()
	if p.active {
		return
	}
	p.active, p.unsettled, p.leases = true, true, map[string]*holders{}
	p.book.active = append(p.book.active, p)
	for _, s := range p.book.sessions {
		a := p.addAccount(s)
		a.takeEven()
		a.tell()
	}
}

func (p *pool) deactivate() {
	for _, a := range p.accounts {
		delete(a.session.accounts, p)
		if st := a.session.stream; st != nil {
			st.quiet = append(st.quiet, p.rule().ID)
			st.wake()
		}
	}
	p.active, p.accounts, p.leases, p.warmth = false, nil, nil, 0
}

func (p *pool) addAccount(s *session) *account {
	a := &account{pool: p, session: s}
	p.accounts = append(p.accounts, a)
	s.accounts[p] = a
	return a
}

func (p *pool) removeAccount(s *session) {
	if i := slices.Index(p.accounts, s.accounts[p]); i >= 0 {
		p.accounts = slices.Delete(p.accounts, i, i+1)
	}
}

// tick reports whether the pool is still in use.
func (p *pool) tick(mayShare bool) bool {
	now := p.now()
	for key, h := range p.leases {
		if h.expire(now); len(h.list) == 0 {
			delete(p.leases, key)
		}
	}
	p.load()
	if p.rule().Keyed() || now-p.usedAt > quietAfter {
		p.budgets.Sweep(now, sweepKeys)
	}
	if now-p.usedAt > quietAfter && p.budgets.Len() == 0 && len(p.book.away) == 0 {
		p.deactivate()
		return false
	}
	// The work of moving shares grows with the fleet, so a larger one does it less often.
	interval := max(250*millisecond, int64(len(p.accounts))*2*millisecond)
	if p.unsettled {
		interval /= 5
	}
	if mayShare && now-p.sharedAt >= interval {
		p.share()
	} else if p.overdrawn {
		p.allot(true)
	}
	return true
}

// enter applies what a client reports.
func (p *pool) enter(s *session, entry *wire.Entry) {
	now, a := p.now(), p.account(s)
	a.offer(bounded(entry.GetOffered()))
	n := max(-limit.MaxCount, min(entry.GetCount(), limit.MaxCount))
	if n == 0 {
		return
	}
	key := entry.GetKey()
	if n < 0 && p.rule().Keyed() && p.rule().Params.Slots() && s.slots[budget{p, key}] == 0 {
		key = limit.Overflow // the slot was taken while the table was full
	}
	l, key := p.open(key)
	params := p.rule().For(key, "")
	at := max(now-limit.Forever, min(entry.GetAt(), now+params.MaxWait+min(params.Grain, second)))
	if params.Windowed() && !params.Borrows() {
		at = min(at, now)
	}
	if params.Slots() {
		n = s.hold(p, key, n)
	}
	if n > 0 {
		limit.Warm(l, params, now, fractionOf(entry.GetWarmth()))
		l.Carry(params, now, at, n)
	} else {
		// At the whole rate, bringing a bucket up to date would drain what is kept aside too.
		present, _ := p.terms(key)
		l.Refund(present, now, at, -n)
	}
	a.spend(key, at, n)
}

// open returns the limiter of a key that a client sent, and the key it is under.
func (p *pool) open(key string) (limit.Limiter, string) {
	if !p.rule().Keyed() {
		key = ""
	}
	return p.budgets.Open(key, p.now())
}
