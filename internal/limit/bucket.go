package limit

import "math"

// bucket is a debt that drains at the rule's rate. A token bucket refuses when
// the debt would pass its capacity. A leaky bucket is the same, and also makes
// callers wait until the debt has drained to its delay.
//
// While callers queue, at is the instant when the last of them goes, and debt is
// what will be left then. The end of the queue thus stays where it is when the
// rate changes, and later callers go behind it.
//
// A debt below zero is a grant, which stays until it is spent.
type bucket struct {
	debt float64
	at   int64
}

func (b *bucket) debtAt(p *Params, now int64) float64 {
	return b.debt - float64(now-b.at)*p.Count/float64(p.Window)
}

// level is the debt at an instant. Draining stops at zero.
func (b *bucket) level(p *Params, now int64) float64 {
	return max(b.debtAt(p, now), min(b.debt, 0))
}

// set makes debt the level of now.
func (b *bucket) set(p *Params, now int64, debt float64) {
	b.debt, b.at = debt, now
	if queued := debt - 1 - p.delay; queued > epsilon && p.Count > 0 {
		wait := int64(min(queued*p.Interval(), Forever))
		b.debt, b.at = b.debtAt(p, now+wait), now+wait
	}
}

func (b *bucket) Check(p *Params, now int64, ask Ask) Verdict {
	// A refusal leaves the state alone, so that rounding cannot add up.
	debt := b.level(p, now)
	after := debt + float64(ask.Count)
	excess := after + float64(ask.Keep) - p.capacity
	if excess > epsilon && p.Count <= 0 {
		return Verdict{RetryAfter: p.Window, Remaining: whole(-debt)}
	}
	var wait int64
	if queued := after - 1 - p.delay; queued > epsilon && p.Count > 0 {
		wait = span(queued * p.Interval())
	}
	if excess > epsilon {
		retry := span(excess * p.Interval())
		return Verdict{RetryAfter: retry, Remaining: whole(p.capacity - debt), queue: max(0, wait-retry)}
	}
	return Verdict{OK: true, Wait: wait, Remaining: whole(p.capacity - after)}
}

// ownWait is how long a call of n tokens queues even in an empty leaky bucket.
func (p *Params) ownWait(n int64) int64 {
	if queued := float64(n) - 1 - p.delay; p.kind == kindBucket && queued > epsilon && p.Count > 0 {
		return span(queued * p.Interval())
	}
	return 0
}

func (b *bucket) Spend(p *Params, now, n, _ int64)  { b.set(p, now, b.level(p, now)+float64(n)) }
func (b *bucket) Charge(p *Params, now, _, n int64) { b.Spend(p, now, n, 0) }

func (b *bucket) Refund(p *Params, now, at, n int64) {
	debt := b.level(p, now)
	if p.Count <= 0 || (at <= now-p.Horizon && debt <= p.capacity) {
		return // they have drained by themselves
	}
	// Callers queued behind this one keep their places, and a new caller must
	// not be given one of them.
	if tail := (debt - 1 - p.delay) * p.Interval(); tail > float64(max(at-now, 0))+1 {
		return
	}
	if debt < 0 {
		b.set(p, now, debt-float64(n)) // they were paid from a grant
		return
	}
	b.set(p, now, max(debt-float64(n), 0))
}

// Carry takes recent spending at face value, whatever its age. That is never
// less than the true debt of a bucket that admitted it.
func (b *bucket) Carry(p *Params, now, at, n int64) {
	if at > now-p.Horizon {
		debt := b.level(p, now)
		after := max(debt, min(debt+float64(n), p.capacity))
		if p.keyed && at > now && p.Count > 0 && !math.IsInf(p.delay, 1) {
			// A key has one queue, whichever node kept it, and later callers go behind this one.
			after = max(after, 1+p.delay+float64(at-now)/p.Interval())
		}
		b.set(p, now, after)
	}
}

func (b *bucket) Room(p *Params, now, maxWait int64) int64 {
	most := min(p.capacity, p.delay+1+float64(maxWait)/p.Interval())
	return whole(most - b.level(p, now))
}

func (b *bucket) Idle(p *Params, now int64) bool { return b.level(p, now) == 0 }

func (b *bucket) usage(p *Params, now int64) (used, resetsAt int64) {
	debt := b.level(p, now)
	if debt <= 0 || p.Count <= 0 {
		return span(debt - epsilon), now
	}
	return span(debt - epsilon), now + span(debt*p.Interval())
}

func (b *bucket) spending(yield func(at, n int64)) {
	if n := int64(math.Ceil(b.debt - epsilon)); n > 0 {
		yield(b.at, n)
	}
}

func (b *bucket) code(c *codec) {
	c.float(&b.debt)
	c.int(&b.at)
}
