package load

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
)

// taking returns callers whose decisions take a while. The first is refused by
// fallback, and the others are admitted by the cluster.
func taking(d time.Duration) func(int) Ask {
	return func(caller int) Ask {
		return func() flow.Decision {
			time.Sleep(d)
			if caller == 0 {
				return flow.Decision{Source: flow.SourceFallback}
			}
			return flow.Decision{Allowed: true, Source: flow.SourceCluster}
		}
	}
}

func TestCallersAskBackToBackUntilTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := Run(t.Context(), Plan{Duration: 995 * time.Millisecond, Callers: 3}, taking(10*time.Millisecond))
		if r.Admitted != 200 || r.Cluster != 200 || r.Refused != 100 || r.Fallback != 100 || r.Local != 0 {
			t.Errorf("admitted %d, cluster %d, refused %d, fallback %d, local %d", r.Admitted, r.Cluster, r.Refused, r.Fallback, r.Local)
		}
		if rate, p99 := r.PerSecond(r.Decisions()), r.Latency.Quantile(0.99); rate != 300 || p99 != 10*time.Millisecond {
			t.Errorf("%v a second, p99 %v", rate, p99)
		}
	})
}

func TestEveryArrivalIsDecidedOrSkipped(t *testing.T) {
	for _, c := range []struct {
		callers int
		decided uint64
	}{{20, 1000}, {2, 200}} {
		synctest.Test(t, func(t *testing.T) {
			r := Run(t.Context(), Plan{Duration: time.Second, Callers: c.callers, Rate: 1000}, taking(10*time.Millisecond+time.Microsecond))
			if r.Decisions() != c.decided || r.Skipped != 1000-c.decided {
				t.Errorf("%d callers: %d decided, %d skipped", c.callers, r.Decisions(), r.Skipped)
			}
		})
	}
}

func TestRandomArrivalsKeepTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := Run(t.Context(), Plan{Duration: time.Second, Callers: 4, Rate: 50_000, Random: true}, taking(0))
		if n := r.Decisions(); n < 49_000 || n > 51_000 || n == 50_000 {
			t.Errorf("%d decisions", n)
		}
	})
}

func TestAnInterruptEndsTheRun(t *testing.T) {
	for _, rate := range []float64{0, 0.001, 100} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			r := Run(ctx, Plan{Duration: time.Hour, Callers: 2, Rate: rate}, taking(time.Millisecond))
			if r.Decisions() == 0 || r.Elapsed > time.Second+time.Millisecond {
				t.Errorf("rate %v: %d decisions in %v", rate, r.Decisions(), r.Elapsed)
			}
		})
	}
}

func TestPlansOutOfBounds(t *testing.T) {
	if err := (Plan{Duration: MaxDuration, Callers: MaxCallers, Rate: MaxRate}).Check(); err != nil {
		t.Error(err)
	}
	for _, p := range []Plan{
		{Callers: 1}, {Duration: MaxDuration + 1, Callers: 1}, {Duration: 1}, {Duration: 1, Callers: MaxCallers + 1},
		{Duration: 1, Callers: 1, Rate: -1}, {Duration: 1, Callers: 1, Rate: math.NaN()}, {Duration: 1, Callers: 1, Rate: MaxRate + 1},
	} {
		if p.Check() == nil {
			t.Errorf("%+v passed", p)
		}
	}
}

func TestQuantilesErrHighByOneBucketAtMost(t *testing.T) {
	var h Histogram
	if got := h.Quantile(0.5); got != 0 {
		t.Errorf("empty: %v", got)
	}
	random := rand.New(rand.NewPCG(1, 2))
	all := make([]time.Duration, 1024)
	for i := range all {
		all[i] = time.Duration(math.Exp2(random.Float64() * 36))
		h.Add(all[i])
	}
	slices.Sort(all)
	for i, want := range all {
		if got := h.Quantile(float64(i+1) / 1024); got < want || got > want+want/16 {
			t.Fatalf("rank %d: got %v, want %v", i+1, got, want)
		}
	}
}
