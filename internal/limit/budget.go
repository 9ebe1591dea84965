package limit

import "unsafe"

// Budget is the whole state of one budget. The rule's numbers are passed to each
// call, so that an edit keeps what was spent and a key stores nothing else. Each
// call first fits the state to the mode of those numbers.
//
// The zero value is an unused budget. A Budget is not safe for concurrent use.
type Budget struct {
	kind kind // which of the limiters below holds the state

	changed bool  // since it was made, decoded or loaded
	asked   int64 // the count of the latest Check
	decided int64 // tokens spent or refused since it was made, decoded or loaded

	blockedUntil int64 // 0 unless a ban or a block runs
	terms        []byte

	// A plain window or pacer is the inner part of the warming one.
	windowed warmWindow
	paced    warmPacer
	bucket   bucket
	smooth   smooth
	slots    slots

	// Memory that is used again from load to load.
	marks  []mark
	fields []int64
}

// NewBudget returns an unused budget of a rule that has existed since born.
func NewBudget(p *Params, born int64) *Budget {
	b := new(Budget)
	b.Renew(p, born)
	return b
}

// Renew makes b what [NewBudget] returns.
func (b *Budget) Renew(p *Params, born int64) {
	b.forget()
	b.begin(p.kind, born)
}

// forget clears all but the limiter.
func (b *Budget) forget() {
	b.changed, b.asked, b.decided = false, 0, 0
	b.blockedUntil, b.terms = 0, b.terms[:0]
}

// begin gives b an unused limiter, and reports whether there is one of that kind.
func (b *Budget) begin(k kind, born int64) bool {
	b.kind = k
	switch k {
	case kindNone:
	case kindWarmWindow:
		b.windowed.begin()
		fallthrough
	case kindWindow:
		if b.marks == nil {
			b.marks = make([]mark, 0, 2)
		}
		w := &b.windowed.window
		w.spent, w.average, w.period = Tally{marks: b.marks[:0]}, bucket{at: never}, period{}
		w.earlier.clear()
	case kindWarmPacer:
		b.paced.begin()
		b.paced.paid, b.paced.pressed, b.paced.unused = 0, 0, 0
		fallthrough
	case kindPacer:
		b.paced.pacer = pacer{last: instant{ns: never}}
	case kindBucket:
		b.bucket = bucket{at: never}
	case kindSmooth:
		b.smooth = smooth{free: instant{ns: born - born%1000}, lastAt: never}
	case kindSlots:
		b.slots = slots{}
	default:
		return false
	}
	return true
}

func (b *Budget) limiter() limiter {
	switch b.kind {
	case kindWindow:
		return &b.windowed.window
	case kindBucket:
		return &b.bucket
	case kindPacer:
		return &b.paced.pacer
	case kindSmooth:
		return &b.smooth
	case kindWarmWindow:
		return &b.windowed
	case kindWarmPacer:
		return &b.paced
	}
	return &b.slots
}

// fit ends a block that has run out, and returns the limiter of p's mode.
func (b *Budget) fit(p *Params, now int64) limiter {
	if b.blockedUntil != 0 && now >= b.blockedUntil {
		b.blockedUntil = 0
	}
	if b.kind != p.kind {
		b.changeMode(p, now)
	}
	return b.limiter()
}

// changeMode begins a limiter of p's mode that is charged with what the old one
// had spent, and is as warm.
func (b *Budget) changeMode(p *Params, now int64) {
	var spent []mark
	var warmth float64
	if b.kind != kindNone && p.kind != kindSlots {
		b.limiter().spending(func(at, n int64) { spent = append(spent, mark{at, n}) })
	}
	switch {
	case b.kind == kindWarmWindow:
		warmth = b.windowed.ratio
	case b.kind == kindWarmPacer:
		warmth = b.paced.ratio
	case b.kind == kindSmooth && p.Warms():
		warmth = b.smooth.warmth(p, now)
	}
	b.begin(p.kind, now-p.Horizon)
	for _, m := range spent {
		if m.n > 0 {
			b.limiter().Carry(p, now, m.at, m.n)
		} else if p.takesGrants() {
			b.limiter().Charge(p, now, m.at, m.n)
		}
	}
	b.warm(p, now, warmth)
}

// Check decides without spending, for a caller who will queue as long as the rule allows.
func (b *Budget) Check(p *Params, now int64, ask Ask) Verdict {
	return b.CheckWithin(p, now, ask, Forever)
}

// CheckWithin decides without spending, for a caller who will queue no longer than
// patience. If nothing else is spent, the same call fits at a refusal's RetryAfter.
func (b *Budget) CheckWithin(p *Params, now int64, ask Ask, patience int64) Verdict {
	l := b.fit(p, now)
	b.asked = ask.Count
	if ask.Count == 0 {
		ask = Ask{Count: 1, Keep: ask.Keep}
	}
	v := l.Check(p, now, ask)
	if v.OK && v.Wait <= patience && b.blockedUntil == 0 {
		v.Remaining += ask.Count - b.asked
		return v
	}
	if !v.OK && p.TooLarge(ask.Count) {
		return Verdict{Never: true, Remaining: v.Remaining}
	}
	if p.capacity >= p.most && p.ownWait(ask.Count) > patience {
		return Verdict{Never: true, Late: true, Remaining: v.Remaining}
	}
	v = v.Within(patience)
	if b.blockedUntil != 0 {
		v = Verdict{Blocked: true, RetryAfter: max(v.RetryAfter, b.blockedUntil-now)}
	}
	switch {
	case p.Count <= 0:
	case p.kind == kindSmooth:
		v.RetryAfter = floorTo(v.RetryAfter+999, 1000) // its clock counts microseconds
	case p.Warms():
		v = b.retryWhileWarming(p, now, ask, patience, v)
	}
	return v
}

// Refused is told of a verdict that refused a real call, and returns the verdict to
// give. It begins the rule's ban, unless one runs or the call could never fit.
func (b *Budget) Refused(p *Params, now int64, v Verdict) Verdict {
	if v.OK {
		return v
	}
	b.decided += b.asked
	if v.Never || v.Blocked {
		return v
	}
	b.fit(p, now)
	if b.kind == kindWarmPacer && b.paced.press(now) {
		b.changed = true
	}
	if p.ban == 0 {
		return v
	}
	b.blockedUntil, b.changed = max(b.blockedUntil, now+p.ban), true
	return Verdict{Blocked: true, RetryAfter: max(v.RetryAfter, b.blockedUntil-now)}
}

// spender returns the limiter for a change that is made on p's terms.
func (b *Budget) spender(p *Params, now int64) limiter {
	b.changed = true
	if len(b.terms)+len(p.terms) > 0 {
		b.terms = append(b.terms[:0], p.terms...)
	}
	return b.fit(p, now)
}

// Spend charges n tokens whose caller goes on after wait.
func (b *Budget) Spend(p *Params, now, n, wait int64) {
	if n > 0 {
		b.decided += n
		b.spender(p, now).Spend(p, now, n, wait)
	}
}

// Charge records a true cost of n tokens that were used at an instant. It records
// all of it, which may leave the budget in debt. It takes no slots.
func (b *Budget) Charge(p *Params, now, at, n int64) {
	if n > 0 && !p.Slots() {
		b.decided += n
		b.spender(p, now).Charge(p, now, at, n)
	}
}

// Carry charges n tokens that were admitted elsewhere for the given instant.
func (b *Budget) Carry(p *Params, now, at, n int64) {
	if n > 0 {
		b.spender(p, now).Carry(p, now, at, n)
	}
}

// Refund takes back n tokens that were to be used at the given instant, as far as
// later callers allow.
func (b *Budget) Refund(p *Params, now, at, n int64) {
	if n > 0 {
		b.changed = true
		b.fit(p, now).Refund(p, now, at, n)
	}
}

// Room is how many single tokens could be had now, queueing up to maxWait.
func (b *Budget) Room(p *Params, now, maxWait int64) int64 {
	if l := b.fit(p, now); b.blockedUntil == 0 {
		return l.Room(p, now, maxWait)
	}
	return 0
}

// Idle reports that a new budget would do as well as this one.
func (b *Budget) Idle(p *Params, now int64) bool {
	l := b.fit(p, now)
	return b.blockedUntil == 0 && l.Idle(p, now)
}

// Drain spends all of the budget's room but keep tokens.
func (b *Budget) Drain(p *Params, now, keep int64) {
	l := b.spender(p, now)
	// The first token goes alone: an idle pacer lets any count pass at no cost.
	if l.Room(p, now, Forever) > keep {
		l.Spend(p, now, 1, 0)
	}
	if n := l.Room(p, now, Forever) - keep; n > 0 {
		l.Spend(p, now, n, 0)
	}
}

// Warmth is the present rate as a fraction of the limit, or 0 if p does not warm up.
func (b *Budget) Warmth(p *Params, now int64) float64 {
	if !p.Warms() {
		return 0
	}
	if w, ok := b.fit(p, now).(warming); ok {
		return w.warmth(p, now)
	}
	return 0
}

// Warm raises the warmth to the given one, if the budget is colder.
func (b *Budget) Warm(p *Params, now int64, warmth float64) {
	b.fit(p, now)
	if b.warm(p, now, warmth) {
		b.changed = true
	}
}

func (b *Budget) warm(p *Params, now int64, warmth float64) (raised bool) {
	w, ok := b.limiter().(warming)
	if !ok || !p.Warms() || warmth <= w.warmth(p, now) {
		return false
	}
	w.setWarmth(p, now, min(warmth, 1))
	return true
}

// Terms are those of the latest spending.
func (b *Budget) Terms() Terms { return Terms(b.terms) }

// borrowTerms is Terms without a copy. They hold until the budget is spent or loaded.
func (b *Budget) borrowTerms() Terms {
	return Terms(unsafe.String(unsafe.SliceData(b.terms), len(b.terms)))
}

// resolve returns the params that p stands for, if it was made for [LatestTerms].
func (b *Budget) resolve(p *Params) *Params {
	if p.terms != LatestTerms {
		return p
	}
	return p.rule.withTerms(p.base, b.borrowTerms())
}

// BlockedUntil is when the ban or block that ran at the latest call ends, or 0.
func (b *Budget) BlockedUntil() int64 { return b.blockedUntil }

// Changed reports that the budget has been spent, refunded, banned or adjusted
// since it was made, decoded or loaded.
func (b *Budget) Changed() bool { return b.changed }

// Decided is the number of tokens spent or refused since the budget was made, decoded or loaded.
func (b *Budget) Decided() int64 { return b.decided }

// Usage is where a budget stands.
type Usage struct {
	Limit           float64
	Used, Remaining int64 // Used is less any grant, and above Limit in debt
	ResetsAt        int64 // when it is whole again if nothing is spent; 0 for slots
	BlockedUntil    int64 // 0 unless a ban or a block runs
}

// Usage looks at the budget without spending.
func (b *Budget) Usage(p *Params, now int64) Usage {
	p = b.resolve(p)
	l := b.fit(p, now)
	u := Usage{Limit: p.Count, Remaining: l.Room(p, now, Forever), BlockedUntil: b.blockedUntil}
	u.Used, u.ResetsAt = l.usage(p, now)
	return u
}
