package wallet

import (
	"math"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// fallback is a line's own limiter for one outage.
type fallback struct {
	generation uint32
	largest    int64 // the Count it has room for
	limiter    limit.Limiter
	params     *limit.Params
}

// decideFallback decides a call as each rule's fallback says.
func (w *Wallet) decideFallback(call *tokens.Call, lines []*line) {
	call.Fallback = true
	parks := w.parks(lines)
	for i, l := range lines {
		if l == nil {
			continue
		}
		c := &call.Claims[i]
		c.Stamp = 0
		switch kind := l.account.rule.Fallback.Kind; {
		case kind == rules.FallbackAllow:
			c.Verdict = limit.Verdict{OK: true, Remaining: -1}
		case kind == rules.FallbackBlock || (parks && l.account.rule.Durable):
			c.Verdict = limit.Verdict{Remaining: -1}
			call.Unavailable = call.Unavailable || c.Vetoes()
		case l.params().Slots():
			room := max(0, w.slots(l)-l.held)
			c.Verdict = limit.Verdict{Remaining: room}
			if call.Count <= room {
				c.Verdict = limit.Verdict{OK: true, Remaining: room - call.Count}
			}
		default:
			f := w.fallbackOf(l)
			c.Verdict = f.limiter.Check(f.params, w.now, limit.Ask{Count: call.Count, Priority: call.Priority})
			if !c.Rule.Shadow {
				c.Verdict = c.Within(call.Patience)
			}
		}
	}
	if call.Peek || !call.Admitted() {
		return
	}
	for i, l := range lines {
		if c := &call.Claims[i]; l != nil && c.OK {
			c.Charged, c.At = true, w.now+c.Wait
			w.spendFallback(l, c, call.Count)
		}
	}
}

func (w *Wallet) spendFallback(l *line, c *tokens.Claim, n int64) {
	w.admit(l, c.At, n)
	p := l.params()
	if p.Slots() {
		w.journal.add(record{line: l, count: n}, w.stream.welcomed)
		return
	}
	if f := l.fallback; f != nil && f.generation == w.generation {
		f.limiter.Spend(f.params, w.now, n, c.Wait)
	}
	l.since += n
	l.unreported.Record(p, w.now, c.At, n)
	w.journal.markDirty(l, w.now)
}

// fraction is this client's part of a rule's rate.
func (w *Wallet) fraction(a *account) float64 {
	if w.even == nil {
		return 1 / float64(w.config.ExpectedNodes)
	}
	fraction := w.even.GetFraction()
	if a.share != nil {
		fraction = a.share.GetFraction()
	}
	if fraction > 0 {
		return fraction
	}
	// Nothing is set aside for it yet, as for a door that was never asked for this
	// rule. It takes the least that a share can be.
	return 0.1 / float64(max(w.even.GetSessions(), 1))
}

// portion is this client's whole tokens of a total, by the even share. The
// portions of all clients add up to the total.
func (w *Wallet) portion(total float64) int64 {
	const slack = 1e-9
	from := w.even.GetOffset()
	return int64(math.Floor((from+w.even.GetFraction())*total+slack) - math.Floor(from*total+slack))
}

// slots is how many concurrency slots of a line this client may hold.
func (w *Wallet) slots(l *line) int64 {
	a, total := l.account, l.params().Burst()
	switch {
	case a.rule.Fallback.Kind == rules.FallbackLimit:
		return int64(a.rule.Fallback.Limit.Count)
	case a.only != nil && a.share != nil:
		return a.share.GetAllowance()
	case a.only != nil && w.even != nil:
		return w.portion(total)
	}
	return int64(min(total, max(1, total*w.fraction(a))))
}

// fallbackOf returns a line's limiter for this outage. It starts out charged
// with what was spent before it, so that a hand-over gives nobody a fresh budget.
func (w *Wallet) fallbackOf(l *line) *fallback {
	a := l.account
	if f := l.fallback; f != nil && f.generation == w.generation && f.largest >= a.largest {
		return f
	}
	f := &fallback{generation: w.generation, largest: a.largest}
	warmth, warmAt := l.warmth, l.heardAt
	if old := l.fallback; old != nil && old.generation == w.generation {
		warmth, warmAt = limit.Warmth(old.limiter, old.params, w.now), w.now
	}
	l.fallback = f

	allowance, heardAt, allowed := int64(0), w.now, false
	if a.rule.Fallback.Kind == rules.FallbackLimit {
		f.params = a.rule.FallbackParams()
	} else {
		var part float64
		part, allowance, heardAt, allowed = w.partOf(l)
		f.params = l.params().ShareFor(part, max(a.largest, allowance))
	}
	f.limiter = limit.New(f.params, min(heardAt, l.lastAt, w.now)-f.params.Horizon)
	if warmth > 0 {
		// The leader says again when it changes, so an unkeyed rule is as warm now.
		if a.only != nil {
			warmAt = w.now
		}
		limit.Warm(f.limiter, f.params, min(warmAt, heardAt), warmth)
	}
	if allowed {
		limit.Drain(f.limiter, f.params, heardAt, allowance)
		if l.since > 0 {
			f.limiter.Carry(f.params, w.now, w.now, l.since)
		}
		return f
	}
	l.history.Forget(l.params(), w.now)
	if l.history.Sum() == 0 && l.lastCount > 0 {
		// A share of less than one call a window is still paying for its last one.
		f.limiter.Carry(f.params, w.now, l.lastAt, l.lastCount)
	}
	for at, n := range l.history.All() {
		f.limiter.Carry(f.params, w.now, at, n)
	}
	return f
}

// partOf returns this client's part of a line's rate and, where its own history
// cannot tell how much of the budget is gone, the tokens it had left at an instant.
func (w *Wallet) partOf(l *line) (part float64, allowance, at int64, allowed bool) {
	a, p := l.account, l.params()
	part = w.fraction(a)
	switch {
	case a.only != nil && p.Long() && a.share != nil:
		return part, l.heard, l.heardAt, true
	case a.only != nil && p.Long() && w.even != nil:
		return part, w.portion(p.Burst()), w.now, true
	case a.only != nil || !l.known || w.now-l.heardAt > p.Horizon:
		return part, 0, w.now, false
	}
	l.history.Forget(p, w.now)
	own := float64(l.history.Sum() - l.since)
	switch {
	case own <= 0:
	case p.Windowed() || p.Long():
		part = own / max(own, p.Burst()-float64(l.heard))
	default:
		// A bucket or a queue does not show how much others sent, only what it could take.
		part = min(1, max(part, own*p.Interval()/float64(p.Horizon)))
	}
	if p.Long() || own <= 0 {
		return part, int64(part*float64(l.heard) + 1e-9), l.heardAt, true
	}
	return part, 0, w.now, false
}
