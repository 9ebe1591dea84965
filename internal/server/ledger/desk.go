package ledger

import (
	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// desk applies asks and entries to budgets, for the leader and for a stand-in
// alike. It holds only memory to work in, so one goroutine uses it at a time.
type desk struct {
	txn  keys.Txn
	call []claim
}

// claim is one ask while it is being answered.
type claim struct {
	ask    *wire.Ask
	answer *wire.Answer
	rule   *rule
	key    string
	count  int64
	slots  *slots // the client's

	// Only the leader has these, and an account only for a rule without `per`.
	lessee  *lessee
	account *account

	budget *limit.Budget
	whole  *limit.Params // of the budget
	params *limit.Params // of the part of it that is not in reserve
	keep   int64         // tokens that must remain
	now    int64
	unsure bool // it was refused for the sake of other clients, which may change
}

// with calls f on one budget, with the instant to use for it.
func (d *desk) with(r *rule, key string, terms limit.Terms, now int64, f func(*limit.Budget, *limit.Params, int64)) {
	d.txn.Add(r.budgets, key, terms)
	d.withAdded(now, f)
}

// withOwn is with for a change that must touch no other key, even if the table is full.
func (d *desk) withOwn(r *rule, key string, terms limit.Terms, now int64, f func(*limit.Budget, *limit.Params, int64)) {
	d.txn.Pin(d.txn.Add(r.budgets, key, terms))
	d.withAdded(now, f)
}

func (d *desk) withAdded(now int64, f func(*limit.Budget, *limit.Params, int64)) {
	now = d.txn.Open(now)
	b, p := d.txn.Budget(0)
	f(b, p, now)
	d.txn.Close()
}

// nextCall splits the first call off a list of asks.
func nextCall(asks []*wire.Ask) (call, rest []*wire.Ask) {
	n := 1
	for n < len(asks) && asks[n-1].GetMore() {
		n++
	}
	return asks[:n], asks[n:]
}

// begin adds an answer for each ask of a call, and makes a claim for each whose
// rule is known. An unknown one was removed just now, and the client is about to hear.
func (d *desk) begin(asks []*wire.Ask, rules func(id uint64) *rule, answers *[]*wire.Answer, held *slots) []claim {
	d.call = d.call[:0]
	for _, ask := range asks {
		answer := wire.Add(answers)
		answer.Id = ask.GetId()
		if r := rules(ask.GetRule()); r != nil {
			d.call = append(d.call, claim{ask: ask, answer: answer, rule: r, key: r.key(ask.GetKey()), count: bounded(ask.GetCount()), slots: held})
		} else {
			answer.Ok, answer.Remaining = true, -1
		}
	}
	return d.call
}

// decide charges all the claims of the call that was begun, or none.
func (d *desk) decide(now int64) {
	call := d.call
	for i := range call {
		d.txn.Add(call[i].rule.budgets, call[i].key, limit.Terms(call[i].ask.GetTerms()))
	}
	now = d.txn.Open(now)
	limit.AllOrNone(len(call), func(i int) bool {
		c := &call[i]
		c.budget, c.whole = d.txn.Budget(i)
		c.params, c.now = c.whole, now
		if c.account != nil {
			c.params, c.keep = c.account.division.available(c.budget, c.whole)
		}
		return !c.judge(call[:i]) && !c.rule.spec().Shadow
	}, func(i int) { call[i].charge() })
	for i := range call {
		if c := &call[i]; c.whole.Warms() {
			c.answer.Warmth = c.budget.Warmth(c.params, now)
		}
	}
	d.txn.Close()
}

// enter applies what a client reports of a budget, and returns the change that it made.
func (d *desk) enter(r *rule, e *wire.Entry, now int64, held *slots) (at, n int64) {
	key, terms := r.key(e.GetKey()), limit.Terms(e.GetTerms())
	n = max(-limit.MaxCount, min(e.GetCount(), limit.MaxCount))
	if r.spec().Params.Slots() && !e.GetBanned() {
		n = held.change(r, key, n)
	}
	if n == 0 && !e.GetBanned() {
		return now, 0
	}
	d.with(r, key, terms, now, func(b *limit.Budget, p *limit.Params, now int64) {
		at = max(now-limit.Forever, min(e.GetAt(), now+p.MaxWait+min(p.Grain, second)))
		if p.Windowed() && !p.Borrows() {
			at = min(at, now)
		}
		switch {
		case e.GetBanned():
			ban(b, p, now, min(at, now)+int64(r.spec().Ban))
		case n > 0 && e.GetCost():
			b.Charge(p, now, min(at, now), n)
			d.txn.Watch(0)
		case n > 0 && r.division == nil && !r.spec().Keyed() && e.GetAsked() == 0 && now-at < wire.Heartbeat:
			// A stand-in keeps no reserve, and has to give only what shares leave unused.
			// So all that they spend counts, even if the budget is full.
			b.Warm(p, now, fractionOf(e.GetWarmth()))
			b.Charge(p, now, min(at, now), n)
		case n > 0:
			b.Warm(p, now, fractionOf(e.GetWarmth()))
			b.Carry(p, now, at, n)
		case r.division != nil:
			// At the whole rate, bringing a bucket up to date would drain the reserve too.
			present, _ := r.division.available(b, p)
			b.Refund(present, now, at, -n)
		default:
			b.Refund(p, now, at, -n)
		}
		if r.division != nil {
			r.division.observe(b)
		}
	})
	return at, n
}

// ban blocks a budget until an instant, unless it is blocked for longer.
func ban(b *limit.Budget, p *limit.Params, now, until int64) {
	if until > max(now, b.BlockedUntil()) {
		_ = b.Adjust(p, now, limit.Adjustment{Kind: limit.AdjustBlock, Amount: until - now}) // every mode can be blocked
	}
}
