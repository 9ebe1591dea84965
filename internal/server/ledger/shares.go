package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
)

const (
	// evenPart of a rule is spread evenly, so that a client whose traffic is only
	// beginning is not left with nothing. The rest follows demand.
	evenPart = 0.1
	// A share within this fraction of its target is left as it is.
	shareSlack = 0.03
)

// takesPart reports an account among which shares are divided now.
func (a *account) takesPart() bool { return !a.session.away && (a.asked || !a.session.door) }

// share moves each client's share towards its part of recent demand. A share is
// raised only by what others have acknowledged giving up, so the shares that
// clients believe in never add up to more than the limit.
func (p *pool) share() {
	p.sharedAt, p.unsettled = p.now(), p.book.expiring()
	p.tellWarmth()
	if !p.shared() || p.book.sharesStand() {
		return
	}
	free, unclaimed := 1.0, 1.0
	for _, a := range p.accounts {
		if unclaimed -= a.believed(); a.session.away {
			free -= a.bound
		}
	}
	for i, target := range p.targets(max(free, 0)) {
		a := p.accounts[i]
		switch {
		case a.session.away || math.Abs(target-a.share) <= shareSlack*target && unclaimed > -1e-9:
		case target < a.share:
			a.setShare(target)
		case target > a.share:
			raised := min(target, a.bound+max(unclaimed, 0))
			p.unsettled = p.unsettled || raised < target*(1-shareSlack)
			if raised > a.share {
				unclaimed -= max(0, raised-a.bound)
				a.setShare(raised)
			}
		}
	}
	p.aside = aside{}
	p.allot(p.overdrawn)
}

// targets divides a part of the rule among the accounts.
func (p *pool) targets(free float64) []float64 {
	demands := make([]float64, len(p.accounts))
	takers, total := 0, 0.0
	for i, a := range p.accounts {
		if a.takesPart() {
			demands[i] = a.rate()
			takers, total = takers+1, total+demands[i]
		}
	}
	// Under overload it is what a client would be granted that counts, not what it
	// asks: a share then matches what the client was spending when the leader went.
	if params := p.rule().Params; p.countsUse() && !params.Long() && params.Count > 0 {
		level := waterLevel(demands, free*p.perWindow()/float64(params.Window))
		total = 0
		for i := range demands {
			demands[i] = min(demands[i], level)
			total += demands[i]
		}
	}
	for i, a := range p.accounts {
		switch {
		case !a.takesPart():
		case total*quietAfter < 1:
			demands[i] = free / float64(takers)
		default:
			demands[i] = free * (evenPart/float64(takers) + (1-evenPart)*demands[i]/total)
		}
	}
	return demands
}

// waterLevel is the most that any one demand can be given if all are to fit in
// capacity and no smaller one is cut: the max-min fair level. It is infinite if
// they fit as they are.
func waterLevel(demands []float64, capacity float64) float64 {
	level, cut := 0.0, -1
	for {
		met, above := 0.0, 0
		for _, d := range demands {
			if d <= level {
				met += d
			} else {
				above++
			}
		}
		if above == 0 {
			return math.Inf(1)
		}
		if above == cut {
			return level
		}
		level, cut = max(level, (capacity-met)/float64(above)), above
	}
}

func (p *pool) tellWarmth() {
	params := p.rule().Params
	if !params.Warms() || p.rule().Keyed() {
		return
	}
	if warmth := p.currentWarmth(); math.Abs(warmth-p.warmth) > shareSlack*warmth {
		p.warmth = warmth
		for _, a := range p.accounts {
			a.tell()
		}
	}
}

func (p *pool) currentWarmth() float64 {
	if l := p.budgets.Find("", p.now()); l != nil {
		return limit.Warmth(l, p.rule().Params, p.now())
	}
	return 1 / p.rule().ColdFactor
}

// perWindow is the tokens per window that a rule without `per` allows at present.
func (p *pool) perWindow() float64 {
	if params := p.rule().Params; !params.Warms() {
		return params.Count
	}
	return p.rule().Params.Count * p.currentWarmth()
}

// room is what remains of a rule without `per`.
func (p *pool) room() int64 {
	l, _ := p.open("")
	return l.Room(p.rule().Params, p.now(), limit.Forever)
}

// allot divides what remains into whole allowances, by share. Holders of slots
// keep them. Allowances fall as clients spend them, so they need sending again
// only when one is overdrawn, which is what force is for, or has grown.
func (p *pool) allot(force bool) {
	if !p.allotted() || p.book.inherited > 0 {
		return
	}
	p.overdrawn, p.allottedAt = false, p.now()
	free, shares := p.room(), 0.0
	for _, a := range p.accounts {
		if a.session.away {
			free -= max(a.spare(), 0)
		} else {
			shares += a.share
		}
	}
	before, given := 0.0, int64(0)
	for _, a := range p.accounts {
		if a.session.away {
			continue
		}
		next := a.held()
		if before += a.share; a.share > 0 {
			through := int64(math.Round(float64(max(free, 0)) * min(before/shares, 1)))
			next, given = next+through-given, through
		}
		if force || next < a.allowance || next-a.allowance > a.allowance/20 {
			a.allowance = next
			a.tell()
		}
	}
	p.aside = aside{}
}

// settleOverdraft takes from the others what a client has spent beyond its
// allowance. It is paced, unless the last token has gone.
func (p *pool) settleOverdraft(remaining int64) {
	pace := 5*millisecond + int64(len(p.accounts))*millisecond/10
	if !p.overdrawn {
		return
	}
	if p.now()-p.allottedAt >= pace || (remaining == 0 && len(p.accounts) <= smallFleet && p.promised()) {
		p.allot(true)
	}
}

// promised reports that some connected client believes it has tokens left.
func (p *pool) promised() bool {
	for _, a := range p.accounts {
		if !a.session.away && a.spare() > 0 {
			return true
		}
	}
	return false
}
