package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
)

// smallestFairShare is the tokens per window below which clients are served in
// the order they come. Finer shares would leave much of a small limit unused.
const smallestFairShare = 20

// newcomer is how long the calls that a busy client has not yet told of are a
// large part of all it has made.
const newcomer = 300 * millisecond

// fairRoom is how many more tokens a client may have of a budget that has the
// given room, without taking them from a client that asks for less.
func (p *pool) fairRoom(a *account, params *limit.Params, room int64) int64 {
	if !p.countsUse() || params.Count < 2*smallestFairShare || len(p.accounts) < 2 {
		return limit.Forever
	}
	// What a bucket or a queue has stored is free for all down to its last tenth.
	// In a window every token is somebody's for the whole window.
	plenty := int64(0)
	if !params.Windowed() {
		plenty = max(0, room-max(1, int64(params.Burst()/10)))
	}
	if p.now() >= p.levelUntil {
		p.level()
	}
	if a.most == 0 {
		return limit.Forever
	}
	left := a.most - a.usedNow()
	return max(plenty, left, min(left+a.leeway, room-p.slack))
}

// level caps each client at the max-min fair level. The level is worked out as if
// the largest demand had no end, so it is in place before a flood begins and does
// not bind while the fleet asks for less than the limit.
func (p *pool) level() {
	now, params := p.now(), p.rule().Params
	p.levelUntil = now + max(min(params.Window/50, 20*millisecond), int64(len(p.accounts))*millisecond/4)
	capacity := p.perWindow()
	if len(p.book.away) > 0 && p.shared() {
		capacity *= 1 - p.currentAside().part
	}
	demands := make([]float64, len(p.accounts))
	largest, askers := 0, 0
	for i, a := range p.accounts {
		if a.most, demands[i] = 0, a.windowDemand(); demands[i] > 0 {
			askers++
		}
		if demands[i] > demands[largest] {
			largest = i
		}
	}
	// A rule warms by being used, so until it is warm no token waits for anyone.
	if askers < 2 || p.perWindow() < 0.9*params.Count {
		return
	}
	// A flood fills a window before its demand over a whole one can be known.
	pressure := func(i int) float64 { return p.accounts[i].rate() * float64(params.Window) }
	demands[largest] = math.MaxFloat64
	level := waterLevel(demands, capacity)
	light := 0.0
	for i, d := range demands {
		if a := p.accounts[i]; d <= level && d > 0 && a.lastAt-a.firstAt >= min(params.Window, sustained) && !params.Long() {
			light += d
		}
	}
	if p.slack = 0; light > 0 {
		// Those who ask for less do not ask evenly. This much slack keeps their
		// refusals under 5% at any rate, by Erlang's loss formula.
		// It is unused capacity, so it is kept in full only against a real flood.
		flood := max(0, min(1, (pressure(largest)/level-1.25)/0.75))
		p.slack = int64(flood * min(12+math.Sqrt(light)/2, light+2, max(7, 0.03*capacity)))
		level = waterLevel(demands, capacity-float64(p.slack))
	}
	if max(level, capacity/float64(askers)) < smallestFairShare-1e-9 {
		return
	}
	for i, a := range p.accounts {
		// Steps of the golden ratio round up just enough of the caps.
		_, dither := math.Modf(float64(i) * math.Phi)
		if params.Long() {
			dither = 1 - 1e-9 // a token left over would be lost for a whole long window
		}
		a.most = max(1, int64(level+dither))
		// A client whose demand is near the level is above it and below it by turns.
		// Held to the cap, it would leave unused what it could not take earlier.
		if a.leeway = 0; !params.Long() && pressure(i) < 2*level {
			a.leeway = int64(2 * math.Sqrt(level))
		}
	}
}

// windowDemand is what a client is expected to ask for in a window, or 0 if it
// has stopped asking.
func (a *account) windowDemand() float64 {
	now, params := a.pool.now(), a.pool.rule().Params
	if a.session.away || a.demand == 0 || now-a.lastAt > max(second, 3*a.gap) {
		return 0
	}
	a.offered.Expire(now - params.Window)
	demand := float64(max(a.offered.Sum(), a.usedNow()))
	switch span := a.lastAt - a.firstAt; {
	case params.Long():
	case now < a.leasedUntil && span >= leaseLife/2 && span < newcomer:
		// A client that holds a lease is busy, and tells of its calls only when it asks for
		// more. Taking the time since for silence would leave a newcomer's part to a flood.
		demand = max(demand, a.rateOver(span)*float64(params.Window))
	case span >= sustained:
		demand = max(demand, a.rate()*float64(params.Window))
	}
	return demand
}
