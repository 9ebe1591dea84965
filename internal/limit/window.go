package limit

import (
	"math"
	"slices"
)

// maxBorrow is Sentinel's occupy timeout: priority waits less than this.
const maxBorrow = second / 2

// window counts the tokens of the last window. With one bucket it is a fixed
// window, and with buckets of a nanosecond a sliding log.
//
// A mark bears the latest instant of spending in its bucket, and expires with the
// bucket that this instant lies in. So after an edit of the window or the buckets,
// no token is dated earlier than it was spent. A grant is a mark below zero.
type window struct {
	spent Tally
	// average holds a count such as 2.5 to its mean, while spent holds it to 3.
	average bucket
	// earlier is what has left the window of the key's override and is still in the
	// rule's longer one. It counts again if the override is removed.
	earlier Tally
	period  period
}

// edge is the latest instant whose spending no longer counts.
func (w *window) edge(p *Params, now int64) int64 {
	switch {
	case p.calendar.unit != 0:
		return w.period.from - 1
	case p.log:
		return now - p.Window
	}
	return floorTo(now-p.Window, p.Grain) + p.Grain - 1
}

// expiry is when the spending of an instant stops counting.
func (w *window) expiry(p *Params, at int64) int64 {
	switch {
	case p.calendar.unit != 0:
		return w.period.turnsAt(p.calendar)
	case p.log:
		return at + p.Window
	}
	return floorTo(at, p.Grain) + p.Window
}

// slide brings the window up to date, and returns its edge.
func (w *window) slide(p *Params, now int64) int64 {
	if p.calendar.unit != 0 || w.period.unit != 0 {
		w.period.turn(p.calendar, now, w.spent.newest())
	}
	edge := w.edge(p, now)
	if p.longer != nil || w.earlier.len() > 0 {
		w.shelve(p, now, edge)
	}
	w.spent.Expire(edge)
	return edge
}

// shelve moves marks between spent and earlier, so that the edge divides them.
func (w *window) shelve(p *Params, now, edge int64) {
	if w.earlier.newest() > edge {
		// A check must not write to borrowed marks, since nobody may store them afterwards.
		w.spent.marks = slices.Clone(w.spent.marks)
	}
	for w.earlier.newest() > edge {
		w.spent.Add(w.earlier.pop())
	}
	if p.longer == nil {
		w.earlier.clear()
		return
	}
	for _, m := range w.spent.live() {
		if m.at > edge {
			break
		}
		w.keepEarlier(p, m.at, m.n)
	}
	w.earlier.Expire(now - p.longer.Horizon)
}

func (w *window) keepEarlier(p *Params, at, n int64) {
	if p.longer != nil {
		from, until := p.longer.coarseBucket(at)
		w.earlier.fold(from, until, at, n)
	}
}

// record counts n tokens at an instant, which may have left the window.
func (w *window) record(p *Params, now, at, n int64) {
	edge := w.slide(p, now)
	n = max(min(n, Forever-w.spent.sum), -Forever-w.spent.sum)
	switch {
	case n == 0:
	case p.calendar.unit != 0 && (at >= now || at > edge):
		w.spent.fold(edge+1, math.MaxInt64, max(min(at, now), edge+1), n)
	case at <= edge:
		w.keepEarlier(p, at, n)
	case p.log && w.spent.len() > 2*logEntries:
		// Only true costs, which no limit stops, make a log this long.
		grain := max(1, p.Window/logEntries)
		w.spent.Add(floorTo(at+grain-1, grain), n)
	case p.log:
		w.spent.Add(p.Date(at), n)
	default:
		from := floorTo(at, p.Grain)
		w.spent.fold(from, from+p.Grain, at, n)
	}
}

// used is what the present window holds. Tokens borrowed from the next bucket
// do not count until it begins.
func (w *window) used(p *Params, now int64) int64 {
	w.slide(p, now)
	if w.spent.newest() <= now || p.log || p.calendar.unit != 0 {
		return w.spent.sum
	}
	return w.spent.sum - w.spent.After(floorTo(now, p.Grain)+p.Grain-1)
}

// drainAverage brings the mean up to date. A late caller keeps up to half a
// token of credit, or every caller's lateness would be lost to the mean.
func (w *window) drainAverage(p *Params, now int64) {
	a := &w.average
	if now <= a.at {
		return
	}
	floor := min(-min(p.Count, 1)/2, a.debt)
	if a.at == never {
		floor = 0
	}
	a.debt, a.at = max(a.debtAt(p, now), floor), now
}

func (w *window) Check(p *Params, now int64, ask Ask) Verdict {
	used := w.used(p, now)
	need := float64(ask.Count)*p.weight + float64(ask.Keep)
	excess := float64(used) + need - p.capacity
	room := p.capacity - float64(used)
	var owed float64 // by the mean
	if p.averaged {
		w.drainAverage(p, now)
		owed = w.average.debt + need - p.capacity
		room = min(room, p.capacity-w.average.debt)
	}
	if excess <= epsilon && owed <= epsilon {
		return Verdict{OK: true, Remaining: whole(room - float64(ask.Count))}
	}
	if ask.Priority && p.borrows && owed <= epsilon {
		if wait, ok := w.borrow(p, now, ask); ok {
			return Verdict{OK: true, Wait: wait}
		}
	}
	v := Verdict{Remaining: whole(room)}
	if excess > epsilon {
		// By the time that anything expires, borrowed tokens count too.
		borrowed := w.spent.sum - used
		v.RetryAfter = w.timeToFree(p, now, int64(math.Ceil(excess-epsilon))+borrowed)
	}
	if owed > epsilon {
		v.RetryAfter = max(v.RetryAfter, span(owed*p.Interval()))
	}
	return v
}

// timeToFree is how long it takes until n tokens have expired, or a window if
// there are fewer.
func (w *window) timeToFree(p *Params, now, n int64) int64 {
	marks := w.spent.live()
	for i, m := range marks {
		if n -= m.n; n > 0 {
			continue
		}
		// A grant that expires at the same instant takes back some of what is freed.
		if at := w.expiry(p, m.at); i == len(marks)-1 || w.expiry(p, marks[i+1].at) > at {
			return at - now
		}
	}
	return p.Window
}

// borrow finds whether the ask fits in the window that the next bucket begins.
func (w *window) borrow(p *Params, now int64, ask Ask) (wait int64, ok bool) {
	next := floorTo(now, p.Grain) + p.Grain
	wait = next - now
	// Sentinel's clock counts whole milliseconds.
	if next-floorTo(now, 1e6) >= maxBorrow {
		return 0, false
	}
	return wait, float64(w.spent.After(w.edge(p, next))+ask.Count+ask.Keep) <= p.capacity+epsilon
}

func (w *window) Spend(p *Params, now, n, wait int64) {
	w.record(p, now, now+wait, n)
	if p.averaged {
		w.drainAverage(p, now)
		w.average.debt += float64(n)
	}
}

// Charge fills the mean no further than admitted calls could, so that a debt ends with its window.
func (w *window) Charge(p *Params, now, at, n int64) {
	w.record(p, now, at, n)
	if p.averaged {
		w.drainAverage(p, now)
		w.average.debt = min(w.average.debt+float64(n), max(w.average.debt, p.capacity))
	}
}

func (w *window) Refund(p *Params, now, at, n int64) {
	edge := w.slide(p, now)
	switch {
	case at <= edge && at < now:
		if p.longer != nil {
			_, until := p.longer.coarseBucket(at)
			w.earlier.Remove(until-1, n)
		}
		return
	case p.calendar.unit != 0:
		at = math.MaxInt64
	case p.log:
		at = p.Date(at)
	default:
		at = floorTo(at, p.Grain) + p.Grain - 1
	}
	n = w.spent.Remove(at, n)
	if p.averaged {
		w.average.debt = max(w.average.debt-float64(n), min(w.average.debt, 0))
	}
}

func (w *window) Carry(p *Params, now, at, n int64) {
	w.record(p, now, at, n)
	if surplus := w.spent.sum - int64(p.capacity); p.log && surplus > logEntries {
		// Only the newest tokens decide, and nothing else bounds a log that is not checked.
		oldest, _ := w.spent.Oldest(surplus - logEntries)
		w.spent.Expire(oldest - 1)
	}
	if p.averaged {
		w.drainAverage(p, min(at, now))
		w.average.debt = max(w.average.debt, min(w.average.debt+float64(n), p.capacity))
	}
}

func (w *window) Room(p *Params, now, _ int64) int64 {
	room := p.capacity - float64(w.used(p, now)) - p.weight + 1
	if p.averaged {
		w.drainAverage(p, now)
		room = min(room, p.capacity-w.average.debt)
	}
	return whole(room)
}

func (w *window) Idle(p *Params, now int64) bool {
	// Until every zone has left a period, a new budget could get its limit a second time.
	if p.roams && w.period.unit != 0 && now < w.period.end+zoneSpread {
		return false
	}
	w.slide(p, now)
	return w.spent.len()+w.earlier.len() == 0 && (!p.averaged || w.average.debtAt(p, now) <= 0)
}

func (w *window) usage(p *Params, now int64) (used, resetsAt int64) {
	used = max(0, w.used(p, now))
	switch {
	case p.calendar.unit != 0 || p.Grain == p.Window:
		return used, w.expiry(p, now)
	case used == 0:
		return 0, now
	}
	return used, w.expiry(p, w.spent.newest())
}

func (w *window) spending(yield func(at, n int64)) {
	for _, t := range []*Tally{&w.earlier, &w.spent} {
		for at, n := range t.All() {
			yield(at, n)
		}
	}
}

// code leaves out the period, which format 1 lacks. The stored form lists earlier
// and spent as one, and the next slide parts them again. The working form keeps
// spent apart from the fields.
func (w *window) code(c *codec) {
	if c.working {
		c.tally(&w.earlier, nil)
	} else {
		c.tally(&w.spent, w.earlier.live())
	}
	w.average.code(c)
}
