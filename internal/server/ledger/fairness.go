package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// smallestFairShare is the tokens per window below which clients are served in
// the order they come. Finer shares would leave much of a small limit unused.
const smallestFairShare = 20

// newcomer is how long the calls that a busy client has not yet told of are a
// large part of all it has made.
const newcomer = 300 * millisecond

// unfair returns the refusal of a count that the budget has room for, but that
// would take tokens from a client that asks for less.
func (c *claim) unfair(count, room int64) (limit.Verdict, bool) {
	a, params, fair := c.account, c.params, c.fairRoom(room)
	// One call may be larger than a fair part. It passes if the client has used nothing.
	if count <= fair || (count > a.fair && a.usedNow() == 0) {
		return limit.Verdict{}, false
	}
	v := limit.Verdict{RetryAfter: gatherRefusal, Remaining: max(fair, 0)}
	if !params.Windowed() {
		v.RetryAfter = min(gatherRefusal, int64(params.Burst()/20*params.Interval()))
	} else if at, ok := a.used.Oldest(count - fair); ok {
		v.RetryAfter = at + params.Window - a.division.now()
	}
	return v, true
}

// fairRoom is how many more tokens a client may have of a budget that has the
// given room. The calls for a key have no account, and are served as they come. So
// are those that bring a limit of their own.
func (c *claim) fairRoom(room int64) int64 {
	a, params := c.account, c.params
	if a == nil || c.ask.GetTerms() != "" || params.Slots() || params.Count < 2*smallestFairShare || len(a.division.accounts) < 2 {
		return limit.Forever
	}
	d := a.division
	if d.now() >= d.levelUntil {
		d.level()
	}
	if a.fair == 0 {
		return limit.Forever
	}
	// A bucket or a queue refills within moments, so what it has stored is free for
	// all, down to its last tenth. A token taken from a window is missing for that
	// whole window, so there the fair part holds from the first token on.
	plenty := int64(0)
	if !params.Windowed() {
		plenty = max(0, room-max(1, int64(params.Burst()/10)))
	}
	if params.Long() {
		// After a reset, a grant or the turn of a calendar, the budget has more room than
		// the clients' use leaves. Fair parts do not cover that either.
		plenty = max(plenty, room-(int64(d.perWindow())-d.used))
	}
	left := a.fair - a.usedNow()
	return max(plenty, left, min(left+a.leeway, room-d.slack))
}

// level caps each client at the max-min fair level. The level is worked out as if
// the largest demand had no end, so it is in place before a flood begins and does
// not bind while the fleet asks for less than the limit.
func (d *division) level() {
	params := d.params()
	d.levelUntil = d.now() + max(min(params.Window/50, 20*millisecond), int64(len(d.accounts))*millisecond/4)
	capacity := d.perWindow() * (1 - d.currentReserve().fraction)
	demands := make([]float64, len(d.accounts))
	largest, askers := 0, 0
	d.used = 0
	for i, a := range d.accounts {
		a.fair, d.used = 0, d.used+a.usedNow()
		demands[i] = a.windowDemand()
		if demands[i] > 0 {
			askers++
		}
		if demands[i] > demands[largest] {
			largest = i
		}
	}
	// A rule warms by being used, so until it is warm no token waits for anyone.
	if askers < 2 || d.perWindow() < 0.9*params.Count {
		return
	}
	// A flood fills a window before its demand over a whole one can be known.
	pressure := func(i int) float64 { return d.accounts[i].rate() * float64(params.Window) }
	demands[largest] = math.MaxFloat64
	level := waterLevel(demands, capacity)
	light := 0.0
	for i, a := range d.accounts {
		steady := a.lastAt-a.firstAt >= min(params.Window, sustained)
		if demands[i] <= level && steady && !params.Long() {
			light += demands[i]
		}
	}
	d.slack = 0
	if light > 0 {
		// Slack is unused capacity, so it is kept in full only against a real flood:
		// none at 1.25 times the level, and all from twice the level on.
		flood := max(0, min(1, (pressure(largest)/level-1.25)/0.75))
		d.slack = int64(flood * slackFor(light, capacity))
		level = waterLevel(demands, capacity-float64(d.slack))
	}
	if max(level, capacity/float64(askers)) < smallestFairShare-1e-9 {
		return
	}
	for i, a := range d.accounts {
		// Steps of the golden ratio round up just enough of the caps.
		_, dither := math.Modf(float64(i) * math.Phi)
		if params.Long() {
			dither = 1 - 1e-9 // a token left over would be lost for a whole long window
		}
		a.fair, a.leeway = max(1, int64(level+dither)), 0
		// A client whose demand is near the level is above it and below it by turns.
		// Held to the cap, it would leave unused what it could not take earlier.
		if !params.Long() && pressure(i) < 2*level {
			a.leeway = int64(2 * math.Sqrt(level))
		}
	}
}

// slackFor is how many tokens of a window to keep free for light clients that
// together ask for the given number, since they do not ask evenly.
//
// Their tokens in a window are the busy lines of Erlang's loss formula, and about
// 12 + √light/2 spare lines keep the loss under 5% at any rate. A handful of tokens
// needs fewer, and the slack may not cost more than 3% of the budget or 7 tokens.
func slackFor(light, capacity float64) float64 {
	needed := min(12+math.Sqrt(light)/2, light+2)
	affordable := max(7, 0.03*capacity)
	return min(needed, affordable)
}

// windowDemand is what a client is expected to ask for in a window, or 0 if it
// has stopped asking.
func (a *account) windowDemand() float64 {
	now, params := a.division.now(), a.division.params()
	if a.session.away || a.demand == 0 || now-a.lastAt > max(second, 3*a.gap) {
		return 0
	}
	a.offered.Expire(now - params.Window)
	demand := float64(max(a.offered.Sum(), a.usedNow()))
	switch span := a.lastAt - a.firstAt; {
	case params.Long():
	case now < a.leasedUntil && span >= wire.LeaseLife/2 && span < newcomer:
		// A client that holds a lease is busy, and tells of its calls only when it asks for
		// more. Taking the time since for silence would leave a newcomer's part to a flood.
		demand = max(demand, a.rateOver(span)*float64(params.Window))
	case span >= sustained:
		demand = max(demand, a.rate()*float64(params.Window))
	}
	return demand
}
