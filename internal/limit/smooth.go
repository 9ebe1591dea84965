package limit

import "math"

// truncatedInterval is the shortest interval, in microseconds, at which costs
// are cut to whole microseconds as Guava does. The cut lets up to 2% more pass
// there, and would let everything pass at a million a second.
const truncatedInterval = 50

// smooth is Guava's RateLimiter. A caller goes as soon as the one before has
// been paid for, and idle time is stored as tokens: free ones in the bursty
// mode, dear ones in the warming mode. Its arithmetic is in microseconds.
type smooth struct {
	free   instant // when the next caller may go
	stored float64
	most   float64 // what stored is measured against; an edit rescales it
	lastAt int64   // when the latest caller goes
}

// slope holds the constants that follow from a smooth rule.
type slope struct {
	interval  float64
	most      float64 // stored tokens at rest
	threshold float64 // stored tokens above it cost more than interval
	rise      float64 // by how much more, per token
	refill    float64 // idle time per stored token
}

func newSlope(p *Params) slope {
	perSecond := p.Count / (float64(p.Window) / second)
	k := slope{interval: 1e6 / perSecond, most: perSecond}
	k.refill = k.interval
	if p.Warms() {
		period, cold := float64(p.warmUp)/1e3, k.interval*p.coldFactor
		k.threshold = 0.5 * period / k.interval
		k.most = k.threshold + 2*period/(k.interval+cold)
		k.rise = (cold - k.interval) / (k.most - k.threshold)
		k.refill = period / k.most
	}
	return k
}

func (k slope) cut(us float64) float64 {
	if k.interval >= truncatedInterval {
		return math.Trunc(us)
	}
	return us
}

// clock is the present as the mode sees it.
func (k slope) clock(now int64) int64 {
	if k.interval >= truncatedInterval {
		return floorTo(now, 1000)
	}
	return now
}

// intervalAt is the cost of a token when the given number are stored.
func (k slope) intervalAt(stored float64) float64 {
	// The conversion keeps the compiler from fusing the product into the sum.
	return k.interval + float64(max(stored-k.threshold, 0)*k.rise)
}

// price is the cost of taking tokens from the store of the warming mode.
func (k slope) price(stored, take float64) float64 {
	dear := min(max(stored-k.threshold, 0), take)
	return k.cut(dear*(k.intervalAt(stored)+k.intervalAt(stored-dear))/2) + k.cut(k.interval*(take-dear))
}

// at returns the state as it stands now. A refusal does not store it, so that
// rounding cannot add up.
func (s smooth) at(p *Params, k slope, now int64) smooth {
	switch {
	case s.most == 0 && p.Warms():
		s.stored = k.most
	case s.most != 0 && s.most != k.most:
		s.stored *= k.most / s.most
	}
	s.most = k.most
	if idle := -s.free.since(now); idle > 0 {
		s.stored = min(k.most, s.stored+idle/1e3/k.refill)
		s.free = instant{ns: now}
	}
	return s
}

func (s *smooth) Check(p *Params, now int64, ask Ask) Verdict {
	if p.Count <= 0 {
		return Verdict{RetryAfter: p.Window}
	}
	k := newSlope(p)
	now = k.clock(now)
	state := s.at(p, k, now)
	v := queue(p, ask, state.free.since(now), k.intervalAt(state.stored)*1e3)
	if v.OK && !p.Warms() {
		v.Remaining = max(0, v.Remaining+whole(state.stored)+1-ask.Count)
	}
	return v
}

func (s *smooth) Spend(p *Params, now, n, _ int64) {
	if p.Count <= 0 {
		return
	}
	k := newSlope(p)
	*s = s.at(p, k, k.clock(now))
	take := min(float64(n), s.stored)
	cost := k.cut((float64(n) - take) * k.interval)
	if p.Warms() {
		cost += k.price(s.stored, take)
	}
	s.lastAt = s.free.ns
	s.free = s.free.add(cost * 1e3)
	s.stored -= take
}

func (s *smooth) Charge(p *Params, now, _, n int64) { s.Spend(p, now, n, 0) }

func (s *smooth) Refund(p *Params, now, at, n int64) {
	if p.Count <= 0 || (at < s.lastAt && at <= now-p.Horizon) {
		return
	}
	k := newSlope(p)
	now = k.clock(now)
	if at < s.lastAt && s.lastAt > now {
		return // a later caller is queued behind it
	}
	*s = s.at(p, k, now)
	// The tokens cost the plain interval, unless they all came from the dear end of the store.
	interval := k.interval * 1e3
	if p.Warms() && s.stored > 0 {
		interval = k.intervalAt(min(s.stored+float64(n), k.most)) * 1e3
	}
	owed := max(0, min(s.free.since(max(now, s.lastAt)), float64(n)*interval))
	s.free = s.free.add(-owed)
	switch {
	case !p.Warms():
		s.stored = min(k.most, s.stored+max(0, float64(n)-owed/interval))
	case s.stored > 0:
		s.stored = min(k.most, s.stored+float64(n))
	}
}

func (s *smooth) Carry(p *Params, now, at, n int64) {
	if p.Count <= 0 || at <= now-p.Horizon {
		return
	}
	k := newSlope(p)
	*s = s.at(p, k, k.clock(now))
	s.stored = max(0, s.stored-float64(n))
	interval := k.intervalAt(s.stored) * 1e3
	s.free = s.free.carry(p, now, at+span(interval), float64(n)*interval)
}

func (s *smooth) Room(p *Params, now, maxWait int64) int64 {
	if p.Count <= 0 {
		return 0
	}
	k := newSlope(p)
	now = k.clock(now)
	state := s.at(p, k, now)
	spare := float64(min(maxWait, p.MaxWait)) - state.free.since(now)
	if spare < 0 {
		return 0
	}
	room := spare / 1e3 / k.intervalAt(state.stored)
	if !p.Warms() {
		room += state.stored
	}
	return 1 + whole(room)
}

func (s *smooth) Idle(p *Params, now int64) bool {
	if p.Count <= 0 {
		return true
	}
	k := newSlope(p)
	return s.free.ns <= now && s.at(p, k, now).stored >= k.most
}

func (s *smooth) warmth(p *Params, now int64) float64 {
	if p.Count <= 0 {
		return 0
	}
	k := newSlope(p)
	return k.interval / k.intervalAt(s.at(p, k, k.clock(now)).stored)
}

func (s *smooth) setWarmth(p *Params, now int64, warmth float64) {
	if p.Count <= 0 {
		return
	}
	k := newSlope(p)
	*s = s.at(p, k, k.clock(now))
	s.stored = min(k.most, k.threshold+(k.interval/warmth-k.interval)/k.rise)
}

func (s *smooth) usage(p *Params, now int64) (used, resetsAt int64) {
	if p.Count <= 0 {
		return 0, now
	}
	k := newSlope(p)
	state := s.at(p, k, k.clock(now))
	owed := max(0, state.free.since(now))
	if !p.Warms() {
		owed += (k.most - state.stored) * k.interval * 1e3
	}
	return span(owed/(k.interval*1e3) - epsilon), now + span(owed)
}

func (s *smooth) spending(yield func(at, n int64)) {
	if s.lastAt != never {
		yield(s.lastAt, 1)
	}
}

func (s *smooth) code(c *codec) {
	s.free.code(c)
	c.float(&s.stored)
	c.float(&s.most)
	c.int(&s.lastAt)
}
