//go:build !race

// The race detector makes a sync.Pool drop what it is given, so allocations are counted without it.

package flow_test

import (
	"context"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func TestLocalDecisionsDoNotAllocate(t *testing.T) {
	sets := []string{
		`rules: [{resource: other, limit: 1/s}]`,
		`rules: [{pattern: "r.*", limit: 500/s}]`,
		`rules: [{resource: r, limit: 500/s}, {resource: r, limit: 9000/m, match: {plan: free}}]`,
		one("limit: 500/s, per: user"),
		one("limit: 500/s, per: user, mode: token-bucket"),
		one("limit: 500/s, per: user, tiers: {label: plan, limits: {free: 400/s}}"),
		`rules: [{pattern: .*, limit: 600/s, per: user}, {resource: r, limit: 500/s, per: plan}, {resource: r, limit: 700/s}]`,
		one("limit: 500/s, shadow: true"),
		one("limit: 500/s") + "\naccess: [{resource: r, deny: [bot]}]",
	}
	for _, mode := range rateModes() {
		sets = append(sets, one("limit: 500/s, mode: "+mode))
	}
	nothing := func(context.Context) error { return nil }
	ignore := func(flow.Decision) error { return nil }
	for _, yaml := range sets {
		r, ctx, req := newRig(t, yaml), t.Context(), request("r user=a plan=free")
		// Each run is a second of overload, so that both admissions and refusals count.
		second := func() {
			for range 1000 {
				r.now.Add(int64(ms))
				r.Try(ctx, req).Done(nil)
				r.Peek(ctx, req)
			}
		}
		for range 70 {
			second()
		}
		if n := testing.AllocsPerRun(5, second); n > 0 {
			t.Errorf("%s: %v allocations in 1,000 calls of Try, Done and Peek", yaml, n)
		}
		if n := testing.AllocsPerRun(100, func() {
			r.now.Add(int64(20 * time.Millisecond))
			_ = r.Do(ctx, req, nothing, ignore)
		}); n > 0 {
			t.Errorf("%s: %v allocations in Do", yaml, n)
		}
	}
}

func TestAKeyedClusterDecisionAllocatesNothingInTheController(t *testing.T) {
	r, req := newClusterRig(t, one("limit: 500/s, per: user")), request("r user=a")
	second := func() {
		for range 1000 {
			r.now.Add(int64(ms))
			r.Acquire(t.Context(), req).Done(nil)
		}
	}
	second()
	if n := testing.AllocsPerRun(5, second); n > 0 {
		t.Errorf("%v allocations in 1,000 calls", n)
	}
}
