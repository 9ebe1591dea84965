// Package breaker is the state machine of one circuit breaker. It is told the
// time, in Unix nanoseconds, and starts no goroutine.
package breaker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/rules"
)

// The states that [Breaker.State] reports.
const (
	Closed   = "closed"
	Open     = "open"
	HalfOpen = "half-open"
)

// Pass identifies an admitted call. Give it back once, to Done or to Abandon.
type Pass struct {
	phase uint32
	probe uint32 // 0 for an ordinary call
}

// Breaker refuses calls while too many recent ones were slow or failed. It is
// safe for concurrent use.
//
// An open breaker admits a probe after OpenFor. Probes go one at a time: Probes
// good ones close the breaker and a bad one opens it again. A probe that has
// not ended after ProbeTimeout makes way for another.
type Breaker struct {
	// phase is even while the breaker is closed, and grows whenever it opens or
	// closes. A call counts only in the phase that admitted it, so stragglers
	// from before an outage neither close the breaker nor open it a second time.
	// It is written under mu, and read without it on the closed path.
	phase atomic.Uint32

	mu       sync.Mutex
	rule     rules.Breaker
	recent   outcomes
	openedAt int64
	probedAt int64
	probe    uint32 // number of the latest probe
	probing  bool   // the latest probe has not ended
	good     int    // good probes of this phase
}

// New returns a closed breaker for a resolved rule.
func New(rule rules.Breaker) *Breaker {
	return &Breaker{rule: rule, recent: newOutcomes(rule.Window, rule.Buckets)}
}

func closed(phase uint32) bool { return phase%2 == 0 }

// Allow admits a call, or says how long the breaker expects to refuse.
func (b *Breaker) Allow(now int64) (p Pass, retryAfter time.Duration, ok bool) {
	if phase := b.phase.Load(); closed(phase) {
		return Pass{phase: phase}, 0, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	phase := b.phase.Load()
	if closed(phase) {
		return Pass{phase: phase}, 0, true
	}
	if wait := b.untilProbeLocked(now); wait > 0 {
		return Pass{}, wait, false
	}
	b.probe = max(b.probe+1, 1)
	b.probing, b.probedAt = true, now
	return Pass{phase: phase, probe: b.probe}, 0, true
}

// Peek answers as Allow would, without using up the probe.
func (b *Breaker) Peek(now int64) (retryAfter time.Duration, ok bool) {
	if closed(b.phase.Load()) {
		return 0, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if closed(b.phase.Load()) {
		return 0, true
	}
	wait := max(b.untilProbeLocked(now), 0)
	return wait, wait == 0
}

func (b *Breaker) untilProbeLocked(now int64) time.Duration {
	switch {
	case b.probing:
		return b.rule.ProbeTimeout - time.Duration(now-b.probedAt)
	case b.good > 0:
		return 0
	default:
		return b.rule.OpenFor - time.Duration(now-b.openedAt)
	}
}

// Abandon gives back the pass of a call that never ran. If it was the probe,
// the next call becomes the probe.
func (b *Breaker) Abandon(p Pass) {
	if p.probe == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.probe == b.probe {
		b.probing = false
	}
}

// Done records the outcome of an admitted call.
func (b *Breaker) Done(p Pass, now int64, took time.Duration, failed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.phase != b.phase.Load() {
		return
	}
	bad := failed
	if b.rule.Strategy == rules.BreakerSlowRatio {
		bad = took > b.rule.SlowCall
	}
	if p.probe == 0 {
		b.recent.add(now, bad)
		if b.trippedLocked() {
			b.openLocked(now)
		}
		return
	}
	// A probe that timed out still counts. Otherwise a healthy service whose
	// calls outlast ProbeTimeout could never close its breaker.
	if bad {
		b.openLocked(now)
		return
	}
	if p.probe == b.probe {
		b.probing = false
	}
	if b.good++; b.good >= b.rule.Probes {
		b.recent.clear()
		b.phase.Add(1)
	}
}

func (b *Breaker) trippedLocked() bool {
	sum := b.recent.sum
	if sum.calls < int64(b.rule.MinRequests) {
		return false
	}
	if b.rule.Strategy == rules.BreakerErrorCount {
		return float64(sum.bad) > b.rule.Threshold
	}
	// No ratio exceeds 1, so a threshold of 1 means "every call".
	return float64(sum.bad)/float64(sum.calls) > b.rule.Threshold || sum.bad == sum.calls
}

func (b *Breaker) openLocked(now int64) {
	b.openedAt, b.probing, b.good = now, false, 0
	b.phase.Store((b.phase.Load() + 1) | 1)
}

// State returns Closed, Open or HalfOpen. A breaker is half-open from the
// moment it would admit a probe.
func (b *Breaker) State(now int64) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case closed(b.phase.Load()):
		return Closed
	case b.probing || b.untilProbeLocked(now) <= 0:
		return HalfOpen
	default:
		return Open
	}
}

// Idle reports whether the breaker is closed and remembers no call, so that a
// new one would decide the same.
func (b *Breaker) Idle(now int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent.advance(now)
	return closed(b.phase.Load()) && b.recent.sum.calls == 0
}

// Retune applies an edited rule. An open breaker stays open. Counts are kept
// unless the edit changes what they mean.
func (b *Breaker) Retune(rule rules.Breaker) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.rule
	b.rule = rule
	countedSlow, countsSlow := old.Strategy == rules.BreakerSlowRatio, rule.Strategy == rules.BreakerSlowRatio
	if old.Window != rule.Window || old.Buckets != rule.Buckets || old.SlowCall != rule.SlowCall || countedSlow != countsSlow {
		b.recent = newOutcomes(rule.Window, rule.Buckets)
	}
}
