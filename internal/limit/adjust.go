package limit

import (
	"errors"
	"fmt"
)

// AdjustKind is a way to change a budget by hand. The numbers go over the wire.
type AdjustKind uint8

// The kinds of adjustment.
const (
	AdjustReset   AdjustKind = iota + 1 // forget what was spent or granted, and end a block
	AdjustGrant                         // give Amount more tokens
	AdjustBlock                         // refuse everything for at least Amount nanoseconds
	AdjustUnblock                       // end a block or a ban
)

// LongestBlock is the most that one adjustment may block a budget for.
const LongestBlock = 3660 * day

// Adjustment is a change that an operator or the application makes to a budget.
type Adjustment struct {
	Kind   AdjustKind
	Amount int64
}

// ErrAdjustment is wrapped by the error of an adjustment that has no meaning for its rule.
var ErrAdjustment = errors.New("invalid change to a key")

// Check returns the error that [Budget.Adjust] would.
func (a Adjustment) Check(p *Params) error {
	switch {
	case a.Kind < AdjustReset || a.Kind > AdjustUnblock:
		return fmt.Errorf("%w: there is no kind %d", ErrAdjustment, a.Kind)
	case a.Kind == AdjustGrant && !p.takesGrants():
		return fmt.Errorf("%w: a grant needs a rule that counts tokens in a window or a bucket, not one that paces calls or holds slots", ErrAdjustment)
	case a.Kind == AdjustGrant && (a.Amount < 1 || a.Amount > MaxCount):
		return fmt.Errorf("%w: a grant must be from 1 to %d tokens, not %d", ErrAdjustment, int64(MaxCount), a.Amount)
	case a.Kind == AdjustBlock && (a.Amount < 1 || a.Amount > LongestBlock):
		return fmt.Errorf("%w: a block must last longer than 0s and at most %d days", ErrAdjustment, LongestBlock/day)
	}
	return nil
}

// Adjust applies an adjustment. After an error the budget is as it was.
func (b *Budget) Adjust(p *Params, now int64, a Adjustment) error {
	if err := a.Check(p); err != nil {
		return err
	}
	p = b.resolve(p)
	l := b.fit(p, now)
	b.changed = true
	switch a.Kind {
	case AdjustReset:
		warmth := b.Warmth(p, now)
		b.blockedUntil = 0
		if !p.Slots() { // they are freed as their calls end
			b.begin(p.kind, now-p.Horizon)
			b.warm(p, now, warmth)
		}
	case AdjustGrant:
		l.Charge(p, now, now, -a.Amount)
	case AdjustBlock:
		b.blockedUntil = max(b.blockedUntil, now+a.Amount)
	case AdjustUnblock:
		b.blockedUntil = 0
	}
	return nil
}
