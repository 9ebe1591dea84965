// Package load offers requests for a bounded time and sums up the decisions.
package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/flow"
)

// The bounds of a plan.
const (
	MaxDuration = time.Hour
	MaxCallers  = 10_000
	MaxRate     = 10_000_000
)

// yieldEvery keeps callers whose decisions never block from holding every core,
// which would starve a token client's own goroutines into fallback.
const yieldEvery = 32

// Plan says how requests arrive.
type Plan struct {
	Duration time.Duration
	// Callers is how many requests may be waiting for a decision at once.
	Callers int
	// Rate is requests a second, over all callers. At 0 each caller asks again
	// as soon as it has its answer.
	Rate float64
	// Random makes arrivals at a Rate a Poisson process, the same for one Seed.
	Random bool
	Seed   uint64
}

// Check refuses a plan that is out of bounds.
func (p Plan) Check() error {
	switch {
	case p.Duration <= 0 || p.Duration > MaxDuration:
		return fmt.Errorf("the duration must be above zero and at most %v, not %v", MaxDuration, p.Duration)
	case p.Callers < 1 || p.Callers > MaxCallers:
		return fmt.Errorf("there must be 1 to %d callers, not %d", MaxCallers, p.Callers)
	case !(p.Rate >= 0 && p.Rate <= MaxRate):
		return fmt.Errorf("the rate must be 0 to %d a second, not %v", MaxRate, p.Rate)
	}
	return nil
}

// Result is what became of a plan's requests.
type Result struct {
	Elapsed           time.Duration
	Admitted, Refused uint64
	// The same decisions, by their source.
	Local, Cluster, Fallback uint64
	// Skipped requests were due at the plan's rate, but no caller got to them in time.
	Skipped uint64
	Latency Histogram
}

// Decisions is the number of requests that were decided.
func (r *Result) Decisions() uint64 { return r.Admitted + r.Refused }

// PerSecond turns one of the result's counts into a rate.
func (r *Result) PerSecond(n uint64) float64 {
	if r.Elapsed <= 0 {
		return 0
	}
	return float64(n) / r.Elapsed.Seconds()
}

func (r *Result) record(d *flow.Decision, took time.Duration) {
	r.Latency.Add(took)
	if d.Allowed {
		r.Admitted++
	} else {
		r.Refused++
	}
	switch d.Source {
	case flow.SourceCluster:
		r.Cluster++
	case flow.SourceFallback:
		r.Fallback++
	default:
		r.Local++
	}
}

func (r *Result) merge(other *Result) {
	r.Admitted += other.Admitted
	r.Refused += other.Refused
	r.Local += other.Local
	r.Cluster += other.Cluster
	r.Fallback += other.Fallback
	r.Skipped += other.Skipped
	r.Latency.merge(&other.Latency)
}

// Ask makes one request, and returns within a bounded time.
type Ask func() flow.Decision

// Run carries out a plan that passed Check, and ends early if ctx does. It calls
// newCaller once for each caller, and uses each Ask from one goroutine.
func Run(ctx context.Context, plan Plan, newCaller func(caller int) Ask) *Result {
	asks := make([]Ask, plan.Callers)
	for i := range asks {
		asks[i] = newCaller(i)
	}
	var (
		total   Result
		mu      sync.Mutex
		callers sync.WaitGroup
		over    atomic.Bool
		due     chan struct{} // nil without a rate
	)
	if plan.Rate > 0 {
		// Arrivals may wait for a tenth of a second, so that a pause drops none.
		due = make(chan struct{}, plan.Callers+int(plan.Rate/10))
	}
	began := time.Now()
	for _, ask := range asks {
		callers.Go(func() {
			var own Result
			for next(due, &over) {
				start := time.Since(began)
				d := ask()
				own.record(&d, time.Since(began)-start)
				if own.Decisions()%yieldEvery == 0 {
					runtime.Gosched()
				}
			}
			mu.Lock()
			defer mu.Unlock()
			total.merge(&own)
		})
	}
	var skipped uint64
	if due != nil {
		skipped = pace(ctx, plan, began, due)
	}
	sleep(ctx, plan.Duration-time.Since(began))
	over.Store(true)
	if due != nil {
		close(due)
	}
	callers.Wait()
	total.Elapsed, total.Skipped = time.Since(began), skipped+uint64(len(due))
	return &total
}

// next waits for a caller's next request, and reports whether there is one.
func next(due <-chan struct{}, over *atomic.Bool) bool {
	if over.Load() {
		return false
	}
	if due == nil {
		return true
	}
	_, ok := <-due
	return ok
}

// pace sends on due for each arrival, and returns how many found it full.
func pace(ctx context.Context, plan Plan, began time.Time, due chan<- struct{}) (skipped uint64) {
	random := rand.New(rand.NewPCG(plan.Seed, 0))
	var now time.Duration
	for sent := 0.0; sent < plan.Rate*plan.Duration.Seconds(); {
		// Waking for each arrival would cost more than deciding it.
		if at := time.Duration(sent / plan.Rate * float64(time.Second)); at > now {
			if !sleep(ctx, max(at-time.Since(began), 200*time.Microsecond)) {
				break
			}
			now = time.Since(began)
		}
		select {
		case due <- struct{}{}:
		default:
			skipped++
		}
		if plan.Random {
			sent += random.ExpFloat64()
		} else {
			sent++
		}
	}
	return skipped
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
