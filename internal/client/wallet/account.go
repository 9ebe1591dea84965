package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

const (
	sweepKeys = 4096 // looked at each second, per rule

	// largestMemory is how long a large Count is remembered as one to save up for.
	largestMemory = 60 * second

	// gateSpan is the longest a gate stays open, and so how well its tokens are dated.
	gateSpan = 10 * millisecond
)

// account is the client's side of one rule.
type account struct {
	rule  *limit.Rule
	meter *tokens.Meter
	share *wire.Share // nil while the even share applies

	only  *line // the budget of a rule without `per`
	lines limit.Table[*line]

	leased    []*line // lines that have leases
	offered   int64   // tokens asked for that the leader has not heard of
	largest   int64   // the largest recent Count
	largestAt int64
	openUntil int64 // of the gate
	active    bool
}

// line is the client's side of one budget.
type line struct {
	account *account
	key     string

	history    limit.Tally // what this client admitted lately
	unreported limit.Tally // the part of it that the leader has not heard of
	lastAt     int64       // the latest admission, which outlasts history
	lastCount  int64
	held       int64 // concurrency slots

	// What the leader last said: the budget's remainder or, without `per`, this
	// client's allowance; and what the client has spent since.
	heardAt   int64
	heard     int64
	since     int64
	remaining int64
	warmth    float64

	leases   []lease
	refillAt int64 // leased tokens on hand at which to ask for more
	demand   demand
	refusal  refusal
	fallback *fallback

	flights   int32 // asks awaiting an answer
	refilling bool  // one of them asks for a lease
	leasing   bool  // the last that did got one, or a refusal
	listed    bool  // in account.leased
	dirty     bool  // in journal.dirty
	known     bool  // heardAt is set
}

// refusal is the leader's word that asking again is in vain for a while.
type refusal struct {
	generation     uint32
	from           int64 // the smallest count refused
	until, retryAt int64
}

func newAccount(b tokens.Bound) *account {
	a := &account{rule: b.Rule, meter: b.Meter}
	if !b.Rule.Keyed() {
		a.only = &line{account: a}
	}
	return a
}

func (l *line) params() *limit.Params { return l.account.rule.For(l.key, "") }

// line returns the line of a key, or the one that keys share once the table is full.
func (a *account) line(key string, now int64) *line {
	if a.only != nil {
		return a.only
	}
	if found := a.lines.Get(key); found != nil {
		return *found
	}
	_, overridden := a.rule.Overrides[key]
	if !overridden && key != limit.Overflow && !a.lines.Admit(a.rule.MaxKeys, a.idle(now)) {
		return a.line(limit.Overflow, now)
	}
	l := &line{account: a}
	l.key = a.lines.Add(key, l)
	return l
}

func (a *account) idle(now int64) func(string, *line) bool {
	return func(_ string, l *line) bool {
		if l.flights > 0 || l.held > 0 || l.listed {
			return false
		}
		p := l.params()
		horizon := p.Horizon
		if l.fallback != nil && l.fallback.params != nil {
			horizon = max(horizon, l.fallback.params.Horizon)
		}
		return now-max(l.heardAt, l.lastAt, l.demand.began) > max(horizon, demandPeriod)
	}
}

// each calls f for every line.
func (a *account) each(f func(*line)) {
	if a.only != nil {
		f(a.only)
	}
	for _, l := range a.lines.All() {
		f(l)
	}
}

// offer notes that a caller asked a line for n tokens.
func (w *Wallet) offer(l *line, n int64) {
	a := l.account
	l.demand.add(w.now, n)
	a.offered += n
	w.activate(a)
}

func (w *Wallet) activate(a *account) {
	if !a.active {
		a.active = true
		w.active = append(w.active, a)
	}
}

// admit records n tokens that a caller will use at an instant.
func (w *Wallet) admit(l *line, at, n int64) {
	p := l.params()
	if p.Slots() {
		l.held += n
		return
	}
	l.history.Record(p, w.now, at, n)
	l.lastAt, l.lastCount = at, n
}

// refuses reports whether the leader's last refusal still covers a count.
func (w *Wallet) refuses(l *line, n int64) bool {
	return l.refusal.generation == w.generation && w.now < l.refusal.until && n >= l.refusal.from
}

// settle shuts an account's gate and books what went through it.
func (w *Wallet) settle(a *account) {
	if a.only == nil {
		return
	}
	taken, refused := a.meter.Shut()
	if taken > 0 {
		a.only.spend(w.now, taken)
		w.admit(a.only, min(w.now, a.openUntil), taken)
		a.only.lastCount = 1
	}
	if taken+refused > 0 {
		w.offer(a.only, taken+refused)
	}
}

// arm lets a shut gate hand out the lease, or repeat the refusal, of an account
// without `per`. It reports whether there was either.
func (w *Wallet) arm(a *account) bool {
	l := a.only
	if l == nil || !w.live() {
		return false
	}
	if len(l.leases) == 0 {
		if !w.refuses(l, limit.MaxCount) {
			return false
		}
		a.meter.Gate.Bar(l.refusal.from, l.refusal.until, l.refusal.retryAt)
		return true
	}
	first, held := &l.leases[0], l.holding()
	if first.spacing == 0 && first.next <= w.now {
		// The gate stops at the point where a refill is due.
		n := first.left
		if spare := held - l.refillAt; spare > 0 {
			n = min(n, spare)
		}
		a.openUntil = min(first.expiry, w.now+gateSpan)
		a.meter.Gate.Open(n, l.remaining+held-n, a.openUntil)
	}
	return true
}
