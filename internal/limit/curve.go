package limit

import "math"

// steps are the constants of Sentinel's warm-up, which moves once a second by
// whole tokens. That stalls when the cold rate is below two a second and means
// nothing for other windows, so such rules follow a continuous curve instead.
type steps struct {
	count      float64
	warn, most int64 // the store at which the rate is full, and at which it is cold
	busy       int64 // tokens a second below which the rule cools
	slope      float64
}

func newSteps(p *Params) steps {
	count, factor, period := p.Count, p.coldFactor, float64(p.warmUp)/second
	if p.Window != second || factor != math.Trunc(factor) || count < 2*factor || period*count > MaxCount {
		return steps{}
	}
	s := steps{count: count, warn: int64(period*count) / int64(factor-1), busy: int64(count) / int64(factor)}
	s.most = s.warn + int64(2*period*count/(1+factor))
	if s.most == s.warn {
		return steps{}
	}
	s.slope = (factor - 1) / count / float64(s.most-s.warn)
	return s
}

// curve is how warm a budget is.
type curve struct {
	ratio float64 // the present rate over the full rate; 0 before first use
	at    int64   // when ratio was worked out

	steps   steps // those that stored is measured in
	stored  int64
	seconds Tally // tokens admitted, by second

	busyUntil int64 // the continuous curve warms until then, and cools after
}

// begin makes the curve that of an unused budget.
func (c *curve) begin() {
	*c = curve{at: never, busyUntil: never, seconds: Tally{marks: c.seconds.marks[:0]}}
}

// rate brings the curve up to date and returns the tokens it allows per window.
func (c *curve) rate(p *Params, now int64) float64 {
	if c.at == never || c.steps != p.steps {
		c.set(p, max(c.at, now-p.warmUp-p.Horizon), c.ratio)
	}
	if p.steps == (steps{}) {
		c.glide(p, now)
		return p.Count * c.ratio
	}
	c.step(now)
	rate := p.Count
	if above := c.stored - c.steps.warn; above >= 0 {
		rate = math.Nextafter(1/(float64(float64(above)*c.steps.slope)+1/p.Count), math.Inf(1))
	}
	c.ratio = min(rate/p.Count, 1)
	return rate
}

// set puts the curve at a given ratio.
func (c *curve) set(p *Params, now int64, ratio float64) {
	c.ratio, c.at, c.steps = max(ratio, 1/p.coldFactor), now, p.steps
	switch s := p.steps; {
	case s == steps{}:
	case ratio >= 1:
		// Below the warning level, a second with little traffic does not cool it.
		c.stored = max(0, s.warn-int64(s.count))
	case ratio <= 1/p.coldFactor+epsilon:
		c.stored = s.most
	default:
		c.stored = min(s.most, s.warn+int64(math.Round((1/ratio-1)/s.count/s.slope)))
	}
}

func (c *curve) step(now int64) {
	this, last := floorTo(now, second), floorTo(c.at, second)
	if this <= last {
		return
	}
	c.at = now
	c.seconds.Expire(this - 2*second)
	previous := c.seconds.sum - c.seconds.After(this-second)
	// Sentinel never refills a store that is exactly at the warning level, and so
	// stays warm through any pause. Here an idle second does refill it.
	if s := c.steps; c.stored < s.warn || previous == 0 || (c.stored > s.warn && previous < s.busy) {
		refill := float64((this-last)/1e6) * s.count / 1000
		c.stored = int64(min(float64(c.stored)+refill, float64(s.most)))
	}
	c.stored = max(0, c.stored-previous)
}

// glide follows the curve that Sentinel's steps approach: the square of the
// interval falls evenly over the warm-up period, and rises twice as fast.
func (c *curve) glide(p *Params, now int64) {
	if now <= c.at {
		return
	}
	busy := max(0, min(now, c.busyUntil)-c.at)
	idle := now - c.at - busy
	coldest := p.coldFactor * p.coldFactor
	perNano := (coldest - 1) / float64(p.warmUp)
	square := max(1, 1/(c.ratio*c.ratio)-float64(busy)*perNano)
	square = min(coldest, square+2*float64(idle)*perNano)
	c.ratio, c.at = 1/math.Sqrt(square), now
}

// count records n tokens admitted for an instant; a negative n takes them back.
func (c *curve) count(p *Params, now, at, n int64) {
	switch {
	case p.Count <= 0:
	case p.steps != steps{} && n < 0:
		c.seconds.Remove(at, -n)
	case p.steps != steps{}:
		c.seconds.Add(floorTo(at, second), n)
	default:
		// A token keeps the rule busy for one and a half cold intervals. As cooling
		// is twice as fast, it warms exactly when traffic is above the cold rate.
		each := 1.5 * p.coldFactor * p.Interval()
		from := c.busyUntil
		if n > 0 {
			from = max(from, min(at, now))
		}
		ahead := min(float64(from-now)+float64(n)*each, max(each, 1.5*float64(p.Window)))
		c.busyUntil = now + int64(max(min(ahead, Forever), -Forever))
	}
}

func (c *curve) cold(p *Params, now int64) bool {
	if p.steps != (steps{}) {
		// Stepping here would change what a later request sees.
		return now-c.at > p.warmUp*2+p.Horizon+2*second
	}
	c.rate(p, now)
	return c.ratio <= 1/p.coldFactor+epsilon
}

func (c *curve) warmth(p *Params, now int64) float64 {
	c.rate(p, now)
	return c.ratio
}

func (c *curve) setWarmth(p *Params, now int64, warmth float64) {
	c.set(p, now, warmth)
	c.busyUntil = max(c.busyUntil, now)
}

func (c *curve) code(x *codec) {
	x.float(&c.ratio)
	x.int(&c.at)
	x.tally(&c.seconds, nil)
	x.int(&c.busyUntil)
	x.int(&c.stored)
	x.float(&c.steps.count)
	x.int(&c.steps.warn)
	x.int(&c.steps.most)
	x.int(&c.steps.busy)
	x.float(&c.steps.slope)
}
