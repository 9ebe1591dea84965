package limit

// What follows serves the wallet and the ledger until they use Budget.

// New returns an unused limiter.
func New(p *Params, born int64) Limiter { return NewBudget(p, born).limiter() }

func budgetOf(l Limiter) *Budget {
	b := &Budget{kind: l.kind()}
	switch l := l.(type) {
	case *window:
		b.windowed.window = *l
	case *warmWindow:
		b.windowed = *l
	case *pacer:
		b.paced.pacer = *l
	case *warmPacer:
		b.paced = *l
	case *bucket:
		b.bucket = *l
	case *smooth:
		b.smooth = *l
	case *slots:
		b.slots = *l
	}
	return b
}

// Fit returns l, or after a change of mode a Limiter of p's mode.
func Fit(l Limiter, p *Params, now int64) Limiter {
	if l.kind() == p.kind {
		return l
	}
	return budgetOf(l).fit(p, now)
}

// Encode appends l's state to b.
func Encode(b []byte, l Limiter) []byte { return budgetOf(l).Encode(b) }

// Decode reads what [Encode] wrote.
func Decode(state []byte) (Limiter, error) {
	b, err := DecodeBudget(state)
	if err != nil {
		return nil, err
	}
	return b.limiter(), nil
}

// Warmth is l's present rate as a fraction of its limit, or 0 if p does not warm up.
func Warmth(l Limiter, p *Params, now int64) float64 {
	if w, ok := l.(warming); ok && p.Warms() {
		return w.warmth(p, now)
	}
	return 0
}

// Warm raises l's warmth to the given one, if it is colder.
func Warm(l Limiter, p *Params, now int64, warmth float64) {
	if w, ok := l.(warming); ok && p.Warms() && warmth > w.warmth(p, now) {
		w.setWarmth(p, now, min(warmth, 1))
	}
}

// Drain spends all of l's room but keep tokens.
func Drain(l Limiter, p *Params, now, keep int64) {
	if l.Room(p, now, Forever) > keep {
		l.Spend(p, now, 1, 0)
	}
	if n := l.Room(p, now, Forever) - keep; n > 0 {
		l.Spend(p, now, n, 0)
	}
}

// FallbackParams are those of the rule's fallback limit.
func (r *Rule) FallbackParams() *Params { return r.Own(1).Params }
