package ledger

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

// quietAfter is how long a rule goes unused before its accounts are closed.
const quietAfter = 60 * second

// division is how the one budget of a rule without `per` is divided among the
// clients: their shares for an outage, and their fair parts under overload.
type division struct {
	namespace *namespace
	rule      *rule

	// While the rule is in use, each client of the namespace has an account.
	active   bool
	accounts []*account
	usedAt   int64

	// The budget as last observed.
	room   int64
	warmth float64

	reserve   reserve
	busyUntil int64 // by then every client that was busy is away, or was heard since

	levelUntil int64 // the accounts' fair parts hold until then
	used       int64 // by all accounts, when those parts were worked out
	slack      int64 // tokens kept free for the clients that ask for less

	unsettled  bool // shares should be looked at again soon
	overdrawn  bool // a client has spent more than the tokens of its share
	sharedAt   int64
	allottedAt int64
	toldWarmth float64
}

func (d *division) spec() *limit.Rule     { return d.rule.spec() }
func (d *division) params() *limit.Params { return d.spec().Params }
func (d *division) now() int64            { return d.namespace.ledger.now }

// shared reports that clients fall back to shares, which must be kept in reserve.
func (d *division) shared() bool { return d.spec().Fallback.Kind == rules.FallbackShare }

// allotted reports that a share is a number of whole tokens: slots, or a part of
// what remains of a long window.
func (d *division) allotted() bool {
	return d.shared() && (d.params().Slots() || d.params().Long())
}

// observe notes the state of the open budget.
func (d *division) observe(b *limit.Budget) {
	p := d.params()
	if d.allotted() {
		d.room = b.Room(p, d.now(), limit.Forever)
	}
	if p.Warms() {
		d.warmth = b.Warmth(p, d.now())
	}
}

// look observes the budget, which is not open.
func (d *division) look() {
	if d.allotted() || d.params().Warms() {
		d.namespace.ledger.desk.with(d.rule, "", "", d.now(), func(b *limit.Budget, _ *limit.Params, _ int64) { d.observe(b) })
	}
}

// perWindow is the tokens per window that the rule allows at present.
func (d *division) perWindow() float64 {
	if p := d.params(); !p.Warms() {
		return p.Count
	}
	return d.params().Count * d.warmth
}

func (d *division) retune(before *limit.Rule) {
	d.reserve, d.levelUntil, d.unsettled = reserve{}, 0, true
	r := d.spec()
	if d.active && (r.Params.Limit != before.Params.Limit || r.Mode != before.Mode || r.Burst != before.Burst || r.Fallback != before.Fallback) {
		d.look()
		d.allot(true)
	}
}

// account returns the account of a client that has just been heard of, or nil if
// the client is gone. The budget must not be open.
func (d *division) account(s *session) *account {
	d.activate()
	a := s.accounts[d]
	if a != nil && a.reserved {
		d.reserve = reserve{}
	}
	return a
}

func (d *division) activate() {
	d.usedAt = d.now()
	if d.active {
		return
	}
	d.active, d.unsettled = true, true
	d.look()
	d.namespace.active = append(d.namespace.active, d)
	for _, s := range d.namespace.sessions {
		a := d.addAccount(s)
		a.takeEven()
		a.tell()
	}
}

func (d *division) deactivate() {
	for _, a := range d.accounts {
		delete(a.session.accounts, d)
		if st := a.session.stream; st != nil {
			st.quiet = append(st.quiet, d.spec().ID)
			st.wake()
		}
	}
	d.active, d.accounts, d.toldWarmth = false, nil, 0
}

func (d *division) addAccount(s *session) *account {
	a := &account{division: d, session: s}
	d.accounts = append(d.accounts, a)
	s.accounts[d] = a
	return a
}

// tick reports whether the rule is still in use.
func (d *division) tick(mayShare bool) bool {
	now := d.now()
	if now-d.usedAt > quietAfter {
		d.rule.budgets.Sweep(now, 1)
		if d.rule.budgets.Len() == 0 && len(d.namespace.away) == 0 {
			d.deactivate()
			return false
		}
	}
	// The work of moving shares grows with the fleet, so a larger one does it less often.
	interval := max(250*millisecond, int64(len(d.accounts))*2*millisecond)
	if d.unsettled {
		interval /= 5
	}
	if mayShare && now-d.sharedAt >= interval {
		d.look()
		d.share()
	} else if d.overdrawn {
		d.look()
		d.allot(true)
	}
	return true
}
