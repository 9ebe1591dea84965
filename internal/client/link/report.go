package link

import (
	"slices"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/coverage"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// reportedBreakers bounds a report; closed breakers of patterns can be many.
	reportedBreakers = 1000
	// rememberedKeys is as many as a rule ranks.
	rememberedKeys = 64
)

// reporter is the statistics as last reported.
type reporter struct {
	at    time.Time
	rules map[string]flow.RuleStats
	lost  uint64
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
		StandIn: stats.Cluster.StandIn, LostRecords: stats.Cluster.LostRecords - r.lost,
	}
	current := make(map[string]flow.RuleStats, len(r.rules))
	for _, rule := range stats.Rules {
		if rule.Admitted+rule.Refused+rule.ShadowRefused == 0 && !rule.LabelMissing {
			continue
		}
		was := r.rules[rule.Name]
		if change := ruleReport(was, rule); change != nil {
			report.Rules = append(report.Rules, change)
		}
		rule.TopKeys, rule.TopRefused = remember(was.TopKeys, rule.TopKeys), remember(was.TopRefused, rule.TopRefused)
		current[rule.Name] = rule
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
		*r = reporter{at: now, rules: current, lost: stats.Cluster.LostRecords}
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
	for _, key := range slices.Concat(keysSince(was.TopKeys, is.TopKeys), keysSince(was.TopRefused, is.TopRefused)) {
		i := slices.IndexFunc(r.TopKeys, func(k *wire.KeyCount) bool { return k.Key == key.Key })
		if i < 0 {
			i, r.TopKeys = len(r.TopKeys), append(r.TopKeys, &wire.KeyCount{Key: key.Key})
		}
		// Each list counts a key only since it joined, so the larger count is the truer.
		// A key that is new to a list brings older counts, which must not exceed the rule's.
		k := r.TopKeys[i]
		k.Refused = max(k.Refused, min(key.Refused, r.Refused+r.ShadowRefused))
		k.Offered = max(k.Offered, k.Refused, min(key.Offered, r.Admitted+r.Refused+r.ShadowRefused))
	}
	return r
}

// keysSince returns the traffic of the listed keys since an earlier reading.
func keysSince(was, is []flow.KeyStats) (keys []flow.KeyStats) {
	for _, key := range is {
		if i := indexOfKey(was, key.Key); i >= 0 && was[i].Offered <= key.Offered && was[i].Refused <= key.Refused {
			key.Offered, key.Refused = key.Offered-was[i].Offered, key.Refused-was[i].Refused
		}
		if key.Offered+key.Refused > 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// remember keeps the last counts of the keys that have left a list, so that those of
// one that returns are not reported twice.
func remember(was, is []flow.KeyStats) []flow.KeyStats {
	all := slices.Clip(is)
	for _, key := range was {
		if len(all) < rememberedKeys && indexOfKey(is, key.Key) < 0 {
			all = append(all, key)
		}
	}
	return all
}

func indexOfKey(keys []flow.KeyStats, key string) int {
	return slices.IndexFunc(keys, func(k flow.KeyStats) bool { return k.Key == key })
}
