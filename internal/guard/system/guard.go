// Package system refuses inbound requests while the process or its host is
// overloaded. It is told the time, in Unix nanoseconds, and starts no goroutine.
package system

import (
	"sync"
	"time"

	"github.com/sluice/sluice/rules"
)

// The causes of a refusal, in the order of the checks. Each is the name of its
// field in a rule file.
const (
	CauseRate         = "max_rate"
	CauseConcurrency  = "max_concurrency"
	CauseResponseTime = "max_response_time"
	CauseLoad         = "max_load"
	CauseCPU          = "max_cpu"
)

const (
	bucketWidth  = int64(500 * time.Millisecond)
	samplePeriod = int64(time.Second)

	// The bounds of the best response time in the estimate of capacity.
	fastestCall = time.Millisecond
	slowestCall = 5 * time.Second
)

type bucket struct {
	admitted  int64
	completed int64
	took      time.Duration // sum over completed calls
	best      time.Duration // meaningful once completed > 0
}

// Guard holds the counters of all inbound calls, over a window of two
// half-second buckets. It is safe for concurrent use.
type Guard struct {
	sampler Sampler

	mu          sync.Mutex
	rule        rules.System
	number      int64 // of the current bucket
	cur, prev   bucket
	inFlight    int64
	admittedAt  int64 // of the latest call, if admittedAny
	admittedAny bool
	sample      Sample
	nextSample  int64
	sampling    bool
}

// New returns a guard for the rule. A nil sampler reads this host or container.
// The sampler is called only for a rule with a load or CPU limit.
func New(rule rules.System, sampler Sampler) *Guard {
	if sampler == nil {
		sampler = Host()
	}
	return &Guard{rule: rule, sampler: sampler}
}

// Enter admits a call of count tokens, or names the limit that refuses it. An
// admitted call must end in Done or Abandon.
func (g *Guard) Enter(now, count int64) (cause string, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if cause = g.checkLocked(now, count); cause != "" {
		return cause, false
	}
	g.cur.admitted += count
	g.inFlight++
	g.admittedAt, g.admittedAny = now, true
	return "", true
}

// Peek answers as Enter would, and counts nothing.
func (g *Guard) Peek(now, count int64) (cause string, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	cause = g.checkLocked(now, count)
	return cause, cause == ""
}

// Abandon takes back a call that Enter admitted at the instant now, and that never ran.
func (g *Guard) Abandon(now, count int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight = max(g.inFlight-1, 0)
	if count > 0 && g.admittedAt == now {
		g.admittedAny = false
	}
	switch number := now / bucketWidth; {
	case number >= g.number:
		g.cur.admitted = max(g.cur.admitted-count, 0)
	case number == g.number-1:
		g.prev.admitted = max(g.prev.admitted-count, 0)
	}
}

// Done ends an admitted call.
func (g *Guard) Done(now int64, took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.advanceLocked(now)
	g.inFlight = max(g.inFlight-1, 0)
	if g.cur.completed == 0 || took < g.cur.best {
		g.cur.best = took
	}
	g.cur.completed++
	g.cur.took += took
}

// Retune applies an edited rule and keeps the counters.
func (g *Guard) Retune(rule rules.System) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rule = rule
}

func (g *Guard) advanceLocked(now int64) {
	switch number := now / bucketWidth; {
	case number == g.number+1:
		g.number, g.prev, g.cur = number, g.cur, bucket{}
	case number > g.number:
		g.number, g.prev, g.cur = number, bucket{}, bucket{}
	}
}

func (g *Guard) checkLocked(now, count int64) string {
	if (g.rule.MaxLoad != nil || g.rule.MaxCPU != nil) && now >= g.nextSample && !g.sampling {
		g.resampleLocked(now)
	}
	g.advanceLocked(now)
	r := &g.rule
	switch {
	case r.MaxRate != nil && !g.fitsRateLocked(now, count, *r.MaxRate):
		return CauseRate
	case r.MaxConcurrency != nil && g.inFlight >= *r.MaxConcurrency:
		return CauseConcurrency
	case r.MaxResponseTime != nil && g.meanResponseLocked() > *r.MaxResponseTime:
		return CauseResponseTime
	case r.MaxLoad != nil && g.sample.Load > *r.MaxLoad && g.queueingLocked():
		return CauseLoad
	case r.MaxCPU != nil && g.sample.CPU > *r.MaxCPU:
		return CauseCPU
	}
	return ""
}

// resampleLocked releases the lock while it reads, so that only one request a
// second pays for the sample. The others decide on the previous one.
func (g *Guard) resampleLocked(now int64) {
	g.sampling, g.nextSample = true, now+samplePeriod
	g.mu.Unlock()
	var sample Sample
	defer func() {
		g.mu.Lock()
		g.sample, g.sampling = sample, false
	}()
	sample = g.sampler()
}

func (g *Guard) fitsRateLocked(now, count int64, rate float64) bool {
	if rate > 0 && rate < 1 {
		// No window holds a whole request, so space them out instead.
		return count == 1 && (!g.admittedAny || time.Duration(now-g.admittedAt).Seconds()*rate >= 1)
	}
	return float64(g.prev.admitted+g.cur.admitted)+float64(count) <= rate
}

func (g *Guard) meanResponseLocked() time.Duration {
	return (g.prev.took + g.cur.took) / time.Duration(max(g.prev.completed+g.cur.completed, 1))
}

// queueingLocked is the BBR test. By Little's law the process has room for its
// peak throughput times its best response time; calls beyond that only queue.
func (g *Guard) queueingLocked() bool {
	peakPerSecond := 2 * max(g.prev.completed, g.cur.completed, 1)
	best := slowestCall
	for _, b := range [...]bucket{g.prev, g.cur} {
		if b.completed > 0 {
			best = min(best, max(b.best, fastestCall))
		}
	}
	return g.inFlight > 1 && time.Duration(g.inFlight)*time.Second > time.Duration(peakPerSecond)*best
}
