package fleet

import (
	"math"
	"slices"

	"github.com/sluice/sluice/rules"
)

const maxAllowanceChanges = 128

// An allowance is what one rule lets the whole fleet admit. The zero value
// means that no single figure says so.
type allowance struct {
	count  float64
	window float64 // seconds
	extra  float64 // tokens that a burst or a queue may add
	shadow bool    // the limit is shown but not enforced
}

// A headcount is what the limits of local and per_node rules are multiplied by.
type headcount struct {
	processes, nodes int
}

// allowanceOf reads a resolved rule.
func allowanceOf(r *rules.Rule, n headcount) allowance {
	if r.Disabled || len(r.Per) > 0 || r.Related != "" || r.Limit.Window == 0 {
		return allowance{}
	}
	a := allowance{count: r.Limit.Count, window: r.Limit.Window.Seconds(), extra: float64(r.Burst), shadow: r.Shadow}
	if r.MaxWait != nil {
		a.extra += a.count / a.window * r.MaxWait.Seconds()
	}
	times := 1
	if r.Scope == rules.ScopeLocal {
		times = max(n.processes, 1)
	} else if r.PerNode {
		times = max(n.nodes, 1)
	}
	a.count *= float64(times)
	a.extra *= float64(times)
	return a
}

// rate is the limit in tokens a second.
func (a allowance) rate() (float64, bool) {
	if a.window == 0 {
		return 0, false
	}
	return a.count / a.window, true
}

// ceiling is the most that a faultless fleet could admit in so many seconds:
// the count of every window that the span can touch. So a daily quota that is
// spent in one minute is not above its limit.
func (a allowance) ceiling(seconds float64) float64 {
	if a.window == 0 || a.shadow {
		return math.Inf(1)
	}
	return a.count*(math.Ceil(seconds/a.window)+1) + a.extra
}

type allowanceChange struct {
	at int64
	to allowance
}

// allowances are a rule's latest changes, oldest first. The oldest also stands
// for the time before it.
type allowances []allowanceChange

func (h *allowances) record(now int64, a allowance) {
	if n := len(*h); n > 0 && (*h)[n-1].to == a {
		return
	}
	for len(*h) >= maxAllowanceChanges || len(*h) > 1 && (*h)[1].at < now-2*historySpan {
		*h = slices.Delete(*h, 0, 1)
	}
	*h = append(*h, allowanceChange{now, a})
}

// since returns the change in force at the instant, and all later ones.
func (h allowances) since(instant int64) allowances {
	i := len(h) - 1
	for i > 0 && h[i].at > instant {
		i--
	}
	return h[i:]
}

// ceiling is the highest ceiling in force since the instant, so that lowering
// a limit does not condemn what was admitted before.
func (h allowances) ceiling(from int64, seconds float64) float64 {
	highest := 0.0
	for _, c := range h.since(from) {
		highest = max(highest, c.to.ceiling(seconds))
	}
	return highest
}
