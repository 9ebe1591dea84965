package link

import (
	"slices"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/coverage"
	"github.com/sluice/sluice/internal/wire"
)

// reportedBreakers bounds a report; closed breakers of patterns can be many.
const reportedBreakers = 1000

// reporter is the statistics as last reported.
type reporter struct {
	at    time.Time
	rules map[string]flow.RuleStats
	// The counter of uncovered requests is drained when it is read, so what a
	// report that was not sent held is kept for the next.
	uncovered         []*wire.NameCount
	uncoveredRequests uint64
}

func (l *Link) newReporter() *reporter {
	coverage.Drain(l.controller) // it counts from now on
	return &reporter{at: time.Now()}
}

// report sends what has happened since the last report that could be sent.
func (l *Link) report(r *reporter) {
	stats, now := l.controller.Stats(), time.Now()
	r.addUncovered(coverage.Drain(l.controller))
	report := &wire.Report{
		FallbackReason: stats.Cluster.FallbackReason, OverrideLeftNs: int64(stats.Cluster.OverrideLeft),
		IntervalNs: int64(now.Sub(r.at)), Uncovered: r.uncovered, UncoveredRequests: r.uncoveredRequests,
	}
	current := make(map[string]flow.RuleStats, len(r.rules))
	for _, rule := range stats.Rules {
		if rule.Admitted+rule.Refused+rule.ShadowRefused == 0 && !rule.LabelMissing {
			continue
		}
		current[rule.Name] = rule
		if change := ruleReport(r.rules[rule.Name], rule); change != nil {
			report.Rules = append(report.Rules, change)
		}
	}
	for i, b := range stats.Breakers {
		if len(report.Breakers) < reportedBreakers && (b.State != "closed" || i < reportedBreakers/2) {
			report.Breakers = append(report.Breakers, &wire.BreakerReport{Name: b.Name, Resource: b.Resource, State: b.State})
		}
	}
	if l.config.Annotate != nil {
		l.config.Annotate(l.config.Namespace, report)
	}
	l.mu.Lock()
	if l.wallet.SetReport(report) {
		*r = reporter{at: now, rules: current}
	}
	l.mu.Unlock()
}

// addUncovered keeps the first names that it is given, and the count of all.
func (r *reporter) addUncovered(busiest []coverage.Resource, total uint64) {
	r.uncoveredRequests += total
	for _, resource := range busiest {
		if i := slices.IndexFunc(r.uncovered, func(n *wire.NameCount) bool { return n.Name == resource.Name }); i >= 0 {
			r.uncovered[i].Requests += resource.Requests
		} else if len(r.uncovered) < coverage.Reported {
			r.uncovered = append(r.uncovered, &wire.NameCount{Name: resource.Name, Requests: resource.Requests})
		}
	}
}

// ruleReport is the difference between two readings, or nil if there is none.
func ruleReport(was, is flow.RuleStats) *wire.RuleReport {
	if is.Admitted < was.Admitted || is.Refused < was.Refused || is.Queued < was.Queued || is.ShadowRefused < was.ShadowRefused ||
		is.Fallback < was.Fallback || is.Overflow < was.Overflow || is.Completed < was.Completed {
		was = flow.RuleStats{} // the rule has started afresh
	}
	r := &wire.RuleReport{
		Name: is.Name, Admitted: is.Admitted - was.Admitted, Refused: is.Refused - was.Refused, Queued: is.Queued - was.Queued,
		ShadowRefused: is.ShadowRefused - was.ShadowRefused, Fallback: is.Fallback - was.Fallback, Overflow: is.Overflow - was.Overflow,
		Completed: is.Completed - was.Completed, ResponseNs: int64(is.ResponseTime - was.ResponseTime), Keys: int64(is.Keys),
		LabelMissing: is.LabelMissing,
	}
	if r.Admitted+r.Refused+r.ShadowRefused+r.Completed == 0 && !r.LabelMissing {
		return nil
	}
	for _, key := range is.TopKeys {
		for _, before := range was.TopKeys {
			if before.Key == key.Key && before.Offered <= key.Offered && before.Refused <= key.Refused {
				key.Offered, key.Refused = key.Offered-before.Offered, key.Refused-before.Refused
				break
			}
		}
		if key.Offered > 0 {
			// A key that rejoins the list brings older counts, which must not exceed the rule's.
			r.TopKeys = append(r.TopKeys, &wire.KeyCount{
				Key: key.Key, Offered: min(key.Offered, r.Admitted+r.Refused+r.ShadowRefused), Refused: min(key.Refused, r.Refused+r.ShadowRefused),
			})
		}
	}
	return r
}
