package ledger

import (
	"math"

	"github.com/sluice/sluice/internal/wire"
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
func (d *division) share() {
	d.sharedAt, d.unsettled = d.now(), d.namespace.freeing()
	d.tellWarmth()
	if !d.shared() || d.namespace.sharesStand() {
		return
	}
	free, unclaimed := 1.0, 1.0
	for _, a := range d.accounts {
		unclaimed -= a.believed()
		if a.session.away {
			free -= a.believed()
		}
	}
	for i, target := range d.targets(max(free, 0)) {
		a := d.accounts[i]
		switch {
		case a.session.away || math.Abs(target-a.fraction) <= shareSlack*target && unclaimed > -1e-9:
		case target < a.fraction:
			a.setFraction(target)
		case target > a.fraction:
			raised := min(target, a.believes+max(unclaimed, 0))
			d.unsettled = d.unsettled || raised < target*(1-shareSlack)
			if raised > a.fraction {
				unclaimed -= max(0, raised-a.believes)
				a.setFraction(raised)
			}
		}
	}
	d.reserve = reserve{}
	d.allot(d.overdrawn)
}

// targets divides a part of the rule among the accounts.
func (d *division) targets(free float64) []float64 {
	demands := make([]float64, len(d.accounts))
	takers, total := 0, 0.0
	for i, a := range d.accounts {
		if a.takesPart() {
			demands[i] = a.rate()
			takers, total = takers+1, total+demands[i]
		}
	}
	// Under overload it is what a client would be granted that counts, not what it
	// asks: a share then matches what the client was spending when the leader went.
	if params := d.params(); !params.Slots() && !params.Long() && params.Count > 0 {
		level := waterLevel(demands, free*d.perWindow()/float64(params.Window))
		total = 0
		for i := range demands {
			demands[i] = min(demands[i], level)
			total += demands[i]
		}
	}
	for i, a := range d.accounts {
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

func (d *division) tellWarmth() {
	if d.params().Warms() && math.Abs(d.warmth-d.toldWarmth) > shareSlack*d.warmth {
		d.toldWarmth = d.warmth
		for _, a := range d.accounts {
			a.tell()
		}
	}
}

// allot divides what remains into whole tokens, by share. Holders of slots keep
// them. A client counts its tokens down as it spends them, so they need sending
// again only when one is overdrawn, which is what force is for, or has grown.
func (d *division) allot(force bool) {
	if !d.allotted() || d.namespace.sharesStand() {
		return
	}
	d.overdrawn, d.allottedAt, d.reserve = false, d.now(), reserve{}
	free, present := d.room, 0.0
	for _, a := range d.accounts {
		if a.session.away {
			free -= max(a.spare(), 0)
		} else {
			present += a.fraction
		}
	}
	before := 0.0
	for _, a := range d.accounts {
		if a.session.away {
			continue
		}
		next := a.held()
		if a.fraction > 0 {
			next += wire.Portion(float64(max(free, 0)), before/present, (before+a.fraction)/present)
			before += a.fraction
		}
		if force || next < a.tokens || next-a.tokens > a.tokens/20 {
			a.tokens, a.claimed = next, false
			a.tell()
		}
	}
}

// settleOverdraft takes from the others what a client has spent beyond its
// share's tokens. It is paced, unless the last token has gone.
func (d *division) settleOverdraft(remaining int64) {
	pace := 5*millisecond + int64(len(d.accounts))*millisecond/10
	if !d.overdrawn {
		return
	}
	if d.now()-d.allottedAt >= pace || (remaining == 0 && len(d.accounts) <= wire.SmallFleet && d.promised()) {
		d.allot(true)
	}
}

// promised reports that some connected client believes it has tokens left.
func (d *division) promised() bool {
	for _, a := range d.accounts {
		if !a.session.away && a.spare() > 0 {
			return true
		}
	}
	return false
}
