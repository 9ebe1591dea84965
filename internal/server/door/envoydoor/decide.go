package envoydoor

import (
	"context"
	"slices"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/tokens"
)

// decide fills in the outcome of each descriptor. Costs and refunds go first, since
// they are recorded whatever the answer. The others spend only if the call is admitted.
func decide(ctx context.Context, asks []ask) {
	var looks, spends, shadows []*ask
	for i := range asks {
		switch a := &asks[i]; {
		case a.action == skip:
		case a.isShadow():
			shadows = append(shadows, a)
		case a.action == report:
			a.report(ctx)
		case a.action == refund:
			a.refund(ctx)
		case a.action == look:
			looks = append(looks, a)
		default:
			spends = append(spends, a)
		}
	}
	for _, a := range looks {
		a.try(ctx, a.withoutHits())
	}
	spendAllOrNone(ctx, asks, spends)
	for _, a := range shadows {
		a.shadow(ctx, !refused(asks))
	}
}

// refused reports whether a limit is over, or every quota that the call meets.
func refused(asks []ask) bool {
	quotas, over := 0, 0
	for i := range asks {
		switch a := &asks[i]; {
		case a.isQuota():
			if quotas++; a.over {
				over++
			}
		case a.over:
			return true
		}
	}
	return quotas > 0 && over == quotas
}

func (a *ask) try(ctx context.Context, req flow.Request) {
	d := a.ctl.Try(ctx, req)
	a.note(&d)
	door.Release(&d)
}

// report asks for a cost as for any count, so that parallel calls cannot all be
// told that it fits, and records it in full if it does not.
func (a *ask) report(ctx context.Context) {
	if a.try(ctx, a.withHits()); a.over {
		a.record(ctx, 1)
	}
}

func (a *ask) refund(ctx context.Context) {
	a.record(ctx, -1)
	d := a.ctl.Peek(ctx, a.withoutHits())
	a.note(&d)
	a.over, a.retryAfter = false, 0
}

// record charges the hits or, with a sign of -1, refunds them. Envoy has no time to wait
// for the commit, and the controller keeps them until a leader has them.
func (a *ask) record(ctx context.Context, sign int64) {
	inside := tokens.Inside(a.ctl)
	changes, err := inside.Charges(ctx, a.withHits())
	if err != nil {
		return // there is no budget that it could go to
	}
	for i := range changes {
		changes[i].Count *= sign
	}
	inside.Record(changes, "")
}

// spendAllOrNone charges the descriptors in spends, and undoes that if the call is refused.
func spendAllOrNone(ctx context.Context, asks []ask, spends []*ask) {
	type charge struct {
		*ask
		decision flow.Decision
	}
	var charges []charge
	for len(spends) > 0 && !refused(asks) {
		group := takeGroup(&spends)
		requests := make([]flow.Request, len(group))
		for i, a := range group {
			requests[i] = a.withHits()
		}
		for i, d := range group[0].ctl.TryAll(ctx, requests) {
			if group[i].note(&d); d.Allowed {
				charges = append(charges, charge{group[i], d})
			}
		}
	}
	if !refused(asks) {
		for i := range charges {
			door.Release(&charges[i].decision)
		}
		return
	}
	for _, c := range slices.Backward(charges) {
		c.decision.Cancel()
		spends = append(spends, c.ask)
	}
	for _, a := range spends {
		a.judge(ctx)
	}
}

// takeGroup removes the next descriptors that stand or fall together: one quota, which
// may be over while the call is admitted, or all the limits of one controller.
func takeGroup(spends *[]*ask) (group []*ask) {
	var rest []*ask
	quota := slices.IndexFunc(*spends, (*ask).isQuota)
	for i, a := range *spends {
		if i == quota || quota < 0 && a.ctl == (*spends)[0].ctl {
			group = append(group, a)
		} else {
			rest = append(rest, a)
		}
	}
	*spends = rest
	return group
}

// judge finds the outcome of a descriptor whose call is refused, and spends nothing.
func (a *ask) judge(ctx context.Context) {
	d := a.ctl.Peek(ctx, a.withHits())
	a.note(&d)
	counted := func(m flow.Match) bool { return m.Name == d.Rule && m.Rule != nil && m.Rule.Unit == "" }
	if !a.over && a.remaining >= 0 && slices.ContainsFunc(a.matches, counted) {
		a.remaining += a.hits
	}
}
