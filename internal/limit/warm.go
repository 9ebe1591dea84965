package limit

import (
	"cmp"
	"math"
)

// now returns p with the rate that the curve allows at present.
func (c *curve) now(p *Params, now int64) Params {
	q := *p
	if p.Count <= 0 {
		return q
	}
	q.Count = c.rate(p, now)
	if p.steps != (steps{}) && (c.ratio < 1 || p.floors) {
		q.capacity, q.averaged = math.Floor(q.Count), false
	} else {
		q.sizeWindow()
	}
	return q
}

// warmWindow is a window whose count follows a curve.
type warmWindow struct {
	curve
	window window
}

func (w *warmWindow) Check(p *Params, now int64, ask Ask) Verdict {
	q := w.now(p, now)
	return w.window.Check(&q, now, ask)
}

func (w *warmWindow) Spend(p *Params, now, n, wait int64) {
	q := w.now(p, now)
	w.window.Spend(&q, now, n, wait)
	w.count(p, now, now+wait, n)
}

func (w *warmWindow) Charge(p *Params, now, at, n int64) {
	q := w.now(p, now)
	w.window.Charge(&q, now, at, n)
	if n > 0 {
		w.count(p, now, at, n)
	}
}

func (w *warmWindow) usage(p *Params, now int64) (used, resetsAt int64) {
	return w.window.usage(p, now)
}

func (w *warmWindow) Refund(p *Params, now, at, n int64) {
	q := w.now(p, now)
	w.window.Refund(&q, now, at, n)
	w.count(p, now, at, -n)
}

func (w *warmWindow) Carry(p *Params, now, at, n int64) {
	q := w.now(p, now)
	w.window.Carry(&q, now, at, n)
	w.count(p, now, at, n)
}

func (w *warmWindow) Room(p *Params, now, maxWait int64) int64 {
	q := w.now(p, now)
	return w.window.Room(&q, now, maxWait)
}

func (w *warmWindow) Idle(p *Params, now int64) bool {
	if !w.cold(p, now) {
		return false
	}
	q := w.now(p, now)
	return w.window.Idle(&q, now)
}

func (w *warmWindow) spending(yield func(at, n int64)) { w.window.spending(yield) }

func (w *warmWindow) code(c *codec) {
	w.curve.code(c)
	w.window.code(c)
}

// warmPacer is a pacer whose rate follows a curve.
type warmPacer struct {
	curve
	pacer pacer
	paid  float64 // the rate at which the latest caller was charged; 0 once refunded

	// A pacer without a queue stands unused from when a token is due until the next
	// caller comes, so it admits less than its rate even under overload, and would
	// never warm. If it refused a caller meanwhile, that time counts as use.
	// The stored form leaves both fields out.
	pressed int64   // 1 if a caller was refused, with no queue, since the latest went
	unused  float64 // the part of a token that such time has added up to
}

func (w *warmPacer) Check(p *Params, now int64, ask Ask) Verdict {
	q := w.now(p, now)
	return w.pacer.Check(&q, now, ask)
}

func (w *warmPacer) Spend(p *Params, now, n, wait int64) {
	q := w.now(p, now)
	if w.pressed != 0 && p.Count > 0 {
		// A longer gap than the call's own cost is a pause in the traffic.
		if gap := -w.pacer.last.since(now)/q.Interval() - float64(n); gap > 0 && gap <= float64(n) {
			w.unused += gap
		}
	}
	extra := whole(w.unused)
	w.pressed, w.unused = 0, w.unused-float64(extra)
	w.pacer.Spend(&q, now, n, wait)
	w.paid = q.Count
	w.count(p, now, max(now, w.pacer.last.ns), n+extra)
}

// press notes a refusal, and reports whether that changed anything.
func (w *warmPacer) press(now int64) bool {
	if w.pressed != 0 || w.pacer.last.ns > now || w.pacer.last.ns == never {
		return false
	}
	w.pressed = 1
	return true
}

func (w *warmPacer) Charge(p *Params, now, at, n int64) {
	q := w.now(p, now)
	w.pacer.Charge(&q, now, at, n)
	w.count(p, now, at, n)
}

func (w *warmPacer) usage(p *Params, now int64) (used, resetsAt int64) {
	q := w.now(p, now)
	return w.pacer.usage(&q, now)
}

func (w *warmPacer) Refund(p *Params, now, at, n int64) {
	q := w.now(p, now)
	// The rate may have fallen since, and no more time may come back than was paid.
	q.Count = cmp.Or(w.paid, p.Count)
	before := w.pacer.last
	if w.pacer.Refund(&q, now, at, n); w.pacer.last != before {
		w.paid = 0
	}
	w.count(p, now, at, -n)
}

func (w *warmPacer) Carry(p *Params, now, at, n int64) {
	q := w.now(p, now)
	w.pacer.Carry(&q, now, at, n)
	w.count(p, now, at, n)
}

func (w *warmPacer) Room(p *Params, now, maxWait int64) int64 {
	q := w.now(p, now)
	return w.pacer.Room(&q, now, maxWait)
}

func (w *warmPacer) Idle(p *Params, now int64) bool {
	if !w.cold(p, now) {
		return false
	}
	q := w.now(p, now)
	return w.pacer.Idle(&q, now)
}

func (w *warmPacer) spending(yield func(at, n int64)) { w.pacer.spending(yield) }

func (w *warmPacer) code(c *codec) {
	w.curve.code(c)
	w.pacer.code(c)
	c.float(&w.paid)
	if c.working {
		c.int(&w.pressed)
		c.float(&w.unused)
	}
}

// retryWhileWarming corrects a refusal's RetryAfter, which holds for the present
// rate, by trying it: the rate moves meanwhile. A count that fits only while other
// calls keep the rule warm has no time to retry at.
func (b *Budget) retryWhileWarming(p *Params, now int64, ask Ask, patience int64, v Verdict) Verdict {
	nextStep := floorTo(now, second) + second - now
	if !v.Blocked && nextStep < v.RetryAfter && b.foresee(p, now+nextStep, ask, patience).OK {
		v.RetryAfter = nextStep
		return v
	}
	// Each try goes at least twice as far past the first as the one before.
	first, cold := v.RetryAfter, 2*p.warmUp+p.Horizon
	for v.RetryAfter < Forever {
		then := b.foresee(p, now+v.RetryAfter, ask, patience)
		if then.OK {
			return v
		}
		if b.kind == kindWarmWindow && v.RetryAfter-first > cold {
			break
		}
		v.RetryAfter += max(then.RetryAfter, v.RetryAfter-first, 1)
	}
	if b.kind == kindWarmPacer || ask.Keep > 0 || p.capacity < p.most {
		v.RetryAfter = first // it is a share that is too small, or a debt too long to tell
		return v
	}
	return Verdict{Never: true, Remaining: v.Remaining}
}

// foresee checks a copy of a warming budget at a later instant. The copy shares the
// marks, which a check only reads as long as it has none to shelve.
func (b *Budget) foresee(p *Params, then int64, ask Ask, patience int64) Verdict {
	if b.kind == kindWarmPacer {
		w := b.paced
		return w.Check(p, then, ask).Within(patience)
	}
	w, q := b.windowed, *p
	w.window.earlier, q.longer = Tally{}, nil
	return w.Check(&q, then, ask).Within(patience)
}
