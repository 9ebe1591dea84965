package envoydoor

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/rules"
)

// isShadow reports that only shadows of a tree's limits apply. Unlike other shadow
// rules these show in the answer, as they do in that of envoyproxy/ratelimit.
func (a *ask) isShadow() bool {
	return slices.ContainsFunc(a.matches, isDescriptorRule) && a.allRules(func(r *rules.Rule) bool { return r.Shadow })
}

// shadow counts the hits as if the rule were in force. A decision says nothing of a
// shadow rule, so the outcome comes from a look at its budget.
func (a *ask) shadow(ctx context.Context, admitted bool) {
	if a.action == refund {
		a.record(ctx, -1)
	}
	if usage, err := a.ctl.Usage(ctx, a.request); err == nil && len(usage) > 0 {
		u := usage[0]
		a.rule, a.limit, a.remaining, a.reset = u.Rule, u.Limit, u.Remaining, max(0, time.Until(u.ResetsAt))
	}
	if a.action != report && (a.action != spend || !admitted) {
		return
	}
	d := a.ctl.Try(ctx, a.withHits())
	door.Release(&d)
	if a.action == report && a.remaining >= 0 && a.hits > a.remaining {
		a.record(ctx, 1)
	}
	a.remaining -= a.hits
}
