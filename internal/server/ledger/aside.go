package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

// aside is what the clients that are away may be spending of a rule.
type aside struct {
	changes uint64 // of the book, when it was worked out
	until   int64
	part    float64       // of the rate
	keep    int64         // tokens, in a window without `per`
	params  *limit.Params // with the rest of the rate
}

// terms returns how to judge a budget for the clients that are present: with what
// params, and how many tokens must remain.
func (p *pool) terms(key string) (params *limit.Params, keep int64) {
	params = p.rule().For(key, "")
	if len(p.book.away) == 0 || !p.shared() {
		return params, p.keepOverdue()
	}
	if p.allotted() {
		return params, p.keepAllotted()
	}
	x := p.currentAside()
	switch {
	case !params.Windowed() && !params.Slots() && !params.Long():
		if params != p.rule().Params {
			return params.Share(1-x.part), 0
		}
		return x.params, 0
	case p.rule().Keyed():
		return params, int64(x.part*params.Burst() + 1e-9)
	}
	return params, x.keep + p.keepOverdue()
}

// keepPlaces is for a leaky bucket whose rate rises, by an edit or as a share is
// freed. Callers that queued at the lower rate keep their places, and new ones
// go behind them.
func (p *pool) keepPlaces(l limit.Limiter, params *limit.Params) {
	if r := p.rule(); r.Mode != rules.ModeLeakyBucket || r.Keyed() || params.MaxWait == 0 {
		p.queuedBy = nil
		return
	}
	if before := p.queuedBy; before != nil && before.Count > 0 && params.Interval() < before.Interval() {
		queued := max(0, before.Burst()-float64(l.Room(before, p.now(), limit.Forever)+1))
		limit.Drain(l, params, p.now(), int64(max(0, params.Burst()-queued*before.Interval()/params.Interval())))
	}
	p.queuedBy = params
}

func (p *pool) currentAside() *aside {
	b, x := p.book, &p.aside
	if x.changes == b.changes && p.now() < x.until {
		return x
	}
	*x = aside{changes: b.changes, until: p.now() + millisecond + int64(len(p.accounts))*millisecond/50}
	perWindow := 0.0
	if p.countsUse() {
		perWindow = p.perWindow()
	}
	claimed, keep := 0.0, 0.0
	for _, a := range p.accounts {
		share := a.believed()
		if claimed += share; a.session.away {
			// What it spent in this window is counted already, and counts against its share too.
			x.part += share
			keep += max(0, share*perWindow-float64(a.usedNow()))
		}
	}
	if b.inherited > 0 {
		// Shares add up to the whole, so those not yet claimed are the rest of it.
		x.part += max(0, 1-claimed)
		keep += max(0, 1-claimed) * perWindow
	}
	x.part, x.keep = min(x.part, 1), int64(math.Round(keep))
	x.params = p.rule().Params.Share(1-x.part)
	return x
}

// keepAllotted is how many of the remaining tokens belong to clients that are away.
func (p *pool) keepAllotted() (keep int64) {
	if p.book.inherited == 0 {
		for _, s := range p.book.away {
			keep += max(s.accounts[p].spare(), 0)
		}
		return keep
	}
	var present int64
	for _, a := range p.accounts {
		if !a.session.away {
			present += a.spare()
		}
	}
	return max(0, p.room()-max(present, 0))
}
