package link

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
)

const (
	reportInterval = time.Second
	// logInterval spaces the warnings of a link that keeps falling back.
	logInterval = 10 * time.Second
)

// doChores does what may be slow and that no call waits for: statistics, the
// cache file and the log.
func (l *Link) doChores(ctx context.Context, r *reporter) {
	var cacheFailedAt time.Time
	defer l.saveCache(&cacheFailedAt)
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	var d lastLogged
	for {
		select {
		case <-ticker.C:
			l.report(r)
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
	warned    bool
	warnedAt  time.Time
	lost      uint64
	refusedAt time.Time
}

func (l *Link) logState(d *lastLogged) {
	l.mu.Lock()
	s, cause, lost := l.state, l.lastErr, l.wallet.Lost()
	l.mu.Unlock()
	if lost > d.lost && (s.reason == "" || s.closed) {
		l.log.Warn("the log of spending was full, so the cluster may not have counted its oldest records", "records", lost-d.lost)
		d.lost = lost
	}
	if time.Since(d.refusedAt) >= logInterval {
		if why := l.refusal.Swap(nil); why != nil {
			d.refusedAt = time.Now()
			l.log.Warn("the leader cannot decide some requests, which are refused as unavailable", "why", *why)
		}
	}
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
