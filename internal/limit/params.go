package limit

import (
	"math"
	"time"

	"github.com/sluice/sluice/rules"
)

const (
	// longHorizon divides state that clients can report again to a new leader
	// from state that has to be checkpointed.
	longHorizon = 5 * second

	// logEntries bounds a sliding log. Above it, instants are rounded up, which
	// refuses a little longer and so keeps the limit exact.
	logEntries = 100_000

	// historySteps is the resolution at which spending is remembered for modes
	// that have no buckets of their own.
	historySteps = 50
)

// Params are the numbers of one budget. They are not changed once made.
type Params struct {
	Limit   rules.Limit // as reported to callers
	Count   float64     // tokens per Window, or slots
	Window  int64
	MaxWait int64 // the longest the mode itself queues a caller
	Horizon int64 // how long spending can affect later decisions
	Grain   int64 // the resolution at which spending is dated

	given rules.Limit // as the rule or the request gives it, before per_node
	terms Terms       // that these params were made for
	base  *Params     // those of the same key without the terms
	rule  *Rule       // that made them, if they have terms
	ban   int64
	keyed bool

	kind     kind
	quick    int64   // see quickForm
	most     float64 // no larger count ever fits the whole budget, of which this may be a share
	capacity float64 // the most tokens that can be had at one instant

	// Windows.
	averaged bool    // Count has a fraction, which a second bucket keeps
	weight   float64 // how many tokens one token must find free
	floors   bool    // Count's fraction is dropped, as Sentinel does
	log      bool    // spending is dated exactly, or late
	borrows  bool    // priority may take from the next bucket
	calendar calendar
	roams    bool    // requests choose the calendar's zone
	longer   *Params // the rule's own, if its window is longer than this key's

	delay float64 // buckets: tokens that pass before callers queue

	warmUp     int64
	coldFactor float64
	steps      steps // zero unless warm-up follows Sentinel's steps
}

func newParams(r *rules.Rule, l rules.Limit, clients int, zone *time.Location) *Params {
	nodes := 1.0
	if r.PerNode && r.Scope == rules.ScopeCluster {
		nodes = float64(max(clients, 1))
	}
	p := &Params{Count: l.Count * nodes, Window: int64(l.Window), weight: 1}
	p.Limit, p.given, p.ban, p.keyed = l, l, int64(r.Ban), len(r.Per) > 0
	p.Limit.Count = p.Count
	if r.MaxWait != nil {
		p.MaxWait = int64(*r.MaxWait)
	}
	switch r.Mode {
	case rules.ModeDefault:
		p.kind, p.borrows = kindWindow, true
	case rules.ModeFixedWindow:
		p.kind, p.Grain = kindWindow, p.Window
		if p.calendar = calendarOf(r, l, zone); p.calendar.unit != 0 {
			p.Grain, p.roams = zoneStep, r.TimezoneLabel != ""
		}
	case rules.ModeSlidingLog:
		p.kind, p.log, p.Grain = kindWindow, true, 1
		if p.Count > logEntries {
			p.Grain = max(1, p.Window/logEntries)
		}
	case rules.ModeWarmUp:
		p.kind = kindWarmWindow
	case rules.ModeThrottling:
		p.kind = kindPacer
	case rules.ModeWarmUpThrottling:
		p.kind = kindWarmPacer
	case rules.ModeTokenBucket:
		p.kind, p.delay = kindBucket, math.Inf(1)
		p.capacity = max(1, burstOf(r, l)*nodes)
	case rules.ModeLeakyBucket:
		p.kind, p.delay = kindBucket, float64(r.Delay)*nodes
		p.capacity = float64(r.Burst)*nodes + 1
		if r.NoDelay {
			p.delay = math.Inf(1)
		}
	case rules.ModeSmooth, rules.ModeSmoothWarmUp:
		p.kind = kindSmooth
	case rules.ModeConcurrency:
		p.kind = kindSlots
	}
	if r.Mode == rules.ModeWarmUp || r.Mode == rules.ModeWarmUpThrottling || r.Mode == rules.ModeSmoothWarmUp {
		p.warmUp, p.coldFactor = int64(r.WarmUp), r.ColdFactor
	}
	if p.Windowed() && p.Grain == 0 {
		p.Grain = max(1, p.Window/int64(max(r.Buckets, 1)))
	}
	p.derive()
	if p.kind == kindWarmWindow || p.kind == kindWarmPacer {
		p.steps = newSteps(p)
	}
	if perSecond := p.Count * second / float64(p.Window); r.SentinelWindow && perSecond >= 1 {
		p.floors, p.averaged, p.capacity = true, false, p.Count
		if p.kind == kindWindow {
			p.weight = float64(p.Window) / second
		}
	}
	p.most = p.capacity
	if p.Count > 0 && p.paces() {
		p.most = math.Inf(1)
	}
	return p
}

// burstOf is the capacity of a token bucket whose limit is l, which is either
// the rule's own or an override.
func burstOf(r *rules.Rule, l rules.Limit) float64 {
	burst := float64(r.Burst)
	switch {
	case r.Burst == 0:
		return l.Count
	case burst >= r.Limit.Count:
		return l.Count + burst - r.Limit.Count
	}
	return min(burst, l.Count)
}

// derive fills in what follows from Count.
func (p *Params) derive() {
	if p.Count <= 0 {
		p.capacity, p.averaged, p.Horizon = 0, false, min(p.Window, second)
		p.Grain = max(p.Grain, 1)
		return
	}
	interval := p.Interval()
	switch p.kind {
	case kindWindow, kindWarmWindow:
		p.sizeWindow()
		p.Horizon = max(p.Window, span(interval))
		if p.calendar.unit != 0 {
			// A period may be a day and an hour over its nominal length, and a key may move west.
			p.Horizon += day + hour + zoneSpread
		}
		return
	case kindBucket:
		p.Horizon = span(p.capacity * interval)
		p.MaxWait = span((p.capacity - 1 - p.delay) * interval)
	case kindPacer, kindWarmPacer:
		p.Horizon = span(interval*max(p.coldFactor, 1)) + p.MaxWait
	case kindSmooth:
		p.Horizon = max(second, span(interval*max(p.coldFactor, 1))) + p.MaxWait
	case kindSlots:
		p.capacity = max(1, math.Floor(p.Count+epsilon))
	}
	p.Grain = max(1, p.Horizon/historySteps)
}

// sizeWindow sets a window's capacity from Count.
func (p *Params) sizeWindow() {
	p.capacity = max(math.Ceil(p.Count-epsilon), 1)
	p.averaged = p.capacity-p.Count > epsilon
}

// Share returns the params of a part of the budget. Any part above 0 has room for
// one token, for which it builds up credit at its own rate.
func (p *Params) Share(part float64) *Params {
	if part >= 1-epsilon {
		return p
	}
	s := *p
	s.Count *= part
	s.capacity = max(p.capacity*part, 1)
	s.weight, s.steps, s.quick = 1, steps{}, 0
	if !math.IsInf(s.delay, 1) {
		s.delay *= part
	}
	s.derive()
	return &s
}

// Interval is the time that one token takes at the full rate.
func (p *Params) Interval() float64 { return float64(p.Window) / p.Count }

// Slots reports a concurrency limit, whose tokens return when a call ends.
func (p *Params) Slots() bool { return p.kind == kindSlots }

// Windowed reports a mode that counts the tokens of the last window.
func (p *Params) Windowed() bool { return p.kind == kindWindow || p.kind == kindWarmWindow }

// paces reports a mode that spaces calls, and has no count of tokens to run out of.
func (p *Params) paces() bool {
	return p.kind == kindPacer || p.kind == kindWarmPacer || p.kind == kindSmooth
}

func (p *Params) takesGrants() bool { return p.Windowed() || p.kind == kindBucket }

// coarseBucket is the bucket of an instant, at a resolution that keeps even a log short.
func (p *Params) coarseBucket(at int64) (from, until int64) {
	if c := p.calendar; c.unit != 0 {
		ordinal := c.ordinal(at)
		return c.start(ordinal), c.start(ordinal + 1)
	}
	grain := max(p.Grain, p.Window/historySteps)
	from = floorTo(at, grain)
	return from, from + grain
}

// Warms reports a mode whose rate rises with use.
func (p *Params) Warms() bool { return p.warmUp > 0 }

// Long reports state that takes more than five seconds to expire or refill.
func (p *Params) Long() bool { return p.Horizon > longHorizon }

// Borrows reports that a caller with priority may take from the next bucket.
func (p *Params) Borrows() bool { return p.borrows }

// Leasable reports whether tokens may be charged a little before they are used.
func (p *Params) Leasable() bool { return !p.log && p.kind != kindSlots }

// Gated reports that Room changes only by spending until the next multiple of
// Grain, so that a [Gate] can hand it out exactly.
func (p *Params) Gated() bool {
	return p.kind == kindWindow && !p.log && !p.averaged && p.weight == 1 && p.calendar.unit == 0 && p.ban == 0
}

// TooLarge reports a count that no waiting would make fit.
func (p *Params) TooLarge(n int64) bool { return float64(n)*p.weight > p.most+epsilon }

// Burst is the most tokens that a budget at rest can give at one instant,
// counting those that queue.
func (p *Params) Burst() float64 {
	switch {
	case p.Count <= 0:
		return 0
	case p.kind == kindPacer || p.kind == kindWarmPacer:
		return 1 + float64(p.MaxWait)/p.Interval()
	case p.kind == kindSmooth && p.Warms():
		return 1 + float64(p.MaxWait)/p.Interval()
	case p.kind == kindSmooth:
		return 1 + float64(second+p.MaxWait)/p.Interval()
	}
	return p.capacity
}

// Turns is the next instant at which a fixed window or a calendar period begins
// again. In other modes it is Forever from now.
func (p *Params) Turns(now int64) int64 {
	switch {
	case p.calendar.unit != 0:
		return p.calendar.start(p.calendar.ordinal(now) + 1)
	case p.Windowed() && p.Grain == p.Window:
		return floorTo(now, p.Window) + p.Window
	}
	return now + Forever
}

// Reset estimates how long a budget with the given tokens left takes to be whole again.
func (p *Params) Reset(now, remaining int64) int64 {
	switch {
	case p.kind == kindSlots:
		return 0
	case p.calendar.unit != 0:
		return p.Turns(now) - now
	case p.Windowed():
		return floorTo(now, p.Grain) + p.Window - now
	case p.Count <= 0:
		return p.Window
	}
	return span((p.Burst() - float64(max(remaining, 0))) * p.Interval())
}
