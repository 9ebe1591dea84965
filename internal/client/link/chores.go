package link

import (
	"context"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/wire"
)

const (
	reportInterval = time.Second
	// logInterval spaces the warnings of a link that keeps falling back.
	logInterval = 10 * time.Second
	// reportedBreakers bounds a report; closed breakers of patterns can be many.
	reportedBreakers = 1000
)

// doChores does what may be slow and that no call waits for: statistics, the
// cache file and the log.
func (l *Link) doChores(ctx context.Context) {
	var cacheFailedAt time.Time
	defer l.saveCache(&cacheFailedAt)
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	r := reporter{at: time.Now()}
	var d lastLogged
	for {
		select {
		case <-ticker.C:
			l.report(&r)
		case <-l.chores:
		case <-ctx.Done():
			return
		}
		l.logState(&d)
		l.saveCache(&cacheFailedAt)
	}
}

// lastLogged is what the log last said of the connection.
type lastLogged struct {
	warned   bool
	warnedAt time.Time
}

func (l *Link) logState(d *lastLogged) {
	l.mu.Lock()
	s, cause := l.state, l.lastErr
	l.mu.Unlock()
	expected := s.reason == wallet.ReasonHandover || s.reason == wallet.ReasonStarting
	switch {
	case s.closed || expected || (s.reason == wallet.ReasonNoRules && l.config.Node != ""):
	case s.reason == "" && d.warned:
		d.warned = false
		l.log.Info("decisions come from the cluster again", "leader", l.status().Leader)
	case s.reason != "" && !d.warned && time.Since(d.warnedAt) >= logInterval:
		d.warned, d.warnedAt = true, time.Now()
		attrs := []any{"reason", s.reason}
		if cause != nil {
			attrs = append(attrs, "error", cause)
		}
		l.log.Warn("cluster rules are decided by fallback", attrs...)
	}
}

// reporter is the statistics as last reported.
type reporter struct {
	at    time.Time
	rules map[string]flow.RuleStats
}

// report sends what has happened since the last report that could be sent.
func (l *Link) report(r *reporter) {
	stats, now := l.controller.Stats(), time.Now()
	report := &wire.Report{
		FallbackReason: stats.Cluster.FallbackReason, OverrideLeftNs: int64(stats.Cluster.OverrideLeft),
		IntervalNs: int64(now.Sub(r.at)),
	}
	current := make(map[string]flow.RuleStats, len(r.rules))
	for _, rule := range stats.Rules {
		if rule.Admitted+rule.Refused+rule.ShadowRefused == 0 {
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
	l.mu.Lock()
	if l.wallet.SetReport(report) {
		r.at, r.rules = now, current
	}
	l.mu.Unlock()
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
	}
	if r.Admitted+r.Refused+r.ShadowRefused+r.Completed == 0 {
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
