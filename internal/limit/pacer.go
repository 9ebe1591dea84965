package limit

import "math"

// instant is a time with fractions of a nanosecond, so that a rate whose
// interval is not a whole number of them is still kept.
type instant struct {
	ns       int64
	fraction float64
}

// since is how far the instant lies after now.
func (t instant) since(now int64) float64 { return float64(t.ns-now) + t.fraction }

func (t instant) add(ns float64) instant {
	sum := max(min(t.fraction+ns, Forever), -Forever)
	full := math.Floor(sum)
	return instant{min(t.ns+int64(full), math.MaxInt64-Forever-1), sum - full}
}

// carry moves the end of a queue for tokens that were queued elsewhere until
// at. A key has one queue, whichever node kept it. The queues of clients' shares
// ran beside this one, so they add their cost, not their length.
func (t instant) carry(p *Params, now, at int64, cost float64) instant {
	if at <= t.ns {
		return t
	}
	if p.keyed {
		return instant{ns: at}
	}
	if t.ns < now {
		t = instant{ns: now}
	}
	if t = t.add(cost); t.ns >= at {
		return instant{ns: at}
	}
	return t
}

func (t *instant) code(c *codec) {
	c.int(&t.ns)
	c.float(&t.fraction)
}

// pacer spaces callers evenly. Each pays for its own tokens before it goes, and
// idle time earns no credit.
type pacer struct {
	last    instant // when the latest caller goes
	largest int64   // count so far
}

func (q *pacer) wait(p *Params, now, n int64) float64 {
	if q.last.ns == never {
		return 0
	}
	return max(0, q.last.since(now)+float64(n)*p.Interval())
}

func (q *pacer) Check(p *Params, now int64, ask Ask) Verdict {
	if p.Count <= 0 {
		return Verdict{RetryAfter: p.Window}
	}
	return queue(p, ask, q.wait(p, now, ask.Count), p.Interval())
}

// queue judges a wait against the longest that the rule allows.
func queue(p *Params, ask Ask, wait, interval float64) Verdict {
	longest := max(0, float64(p.MaxWait)-float64(ask.Keep)*interval)
	if math.Floor(wait) > longest {
		return Verdict{RetryAfter: span(wait - longest), queue: int64(longest)}
	}
	return Verdict{OK: true, Wait: int64(wait), Remaining: whole((float64(p.MaxWait) - wait) / interval)}
}

func (q *pacer) Spend(p *Params, now, n, _ int64) {
	if p.Count <= 0 {
		return
	}
	q.last = instant{ns: now}.add(q.wait(p, now, n))
	q.largest = max(q.largest, n)
}

// Charge puts the whole cost in front of the next caller, even of an idle pacer.
func (q *pacer) Charge(p *Params, now, _, n int64) {
	if p.Count <= 0 {
		return
	}
	if q.last.ns < now {
		q.last = instant{ns: now}
	}
	q.last = q.last.add(float64(n) * p.Interval())
}

func (q *pacer) Refund(p *Params, _, at, n int64) {
	if p.Count > 0 && q.last.ns != never && at >= q.last.ns-1 {
		q.last = q.last.add(-float64(n) * p.Interval())
	}
}

func (q *pacer) Carry(p *Params, now, at, n int64) {
	if p.Count > 0 {
		q.last = q.last.carry(p, now, at, float64(n)*p.Interval())
	}
}

func (q *pacer) Room(p *Params, now, maxWait int64) int64 {
	if p.Count <= 0 {
		return 0
	}
	spare := float64(min(maxWait, p.MaxWait)) - math.Floor(q.wait(p, now, 1))
	if spare < 0 {
		return 0
	}
	return 1 + whole(spare/p.Interval())
}

// Idle waits until the largest count would pass anyway, as any does in a new pacer.
func (q *pacer) Idle(p *Params, now int64) bool {
	return p.Count <= 0 || q.last.since(now)+max(float64(max(q.largest, 1))*p.Interval(), float64(p.Window)) <= 0
}

func (q *pacer) usage(p *Params, now int64) (used, resetsAt int64) {
	if p.Count <= 0 {
		return 0, now
	}
	wait := q.wait(p, now, 1)
	return span(wait/p.Interval() - epsilon), now + span(wait)
}

func (q *pacer) spending(yield func(at, n int64)) {
	if q.last.ns != never {
		yield(q.last.ns, 1)
	}
}

func (q *pacer) code(c *codec) {
	q.last.code(c)
	c.int(&q.largest)
}
