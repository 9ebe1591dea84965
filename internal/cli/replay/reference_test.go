package replay_test

import (
	"math"
	"slices"
	"testing"
)

func TestModelsReproduceTheRecordings(t *testing.T) {
	for _, c := range recordedCases(t) {
		if c.File == "throttle-50-q0-as-loaded.csv" {
			continue // records Sentinel's loader, not an algorithm
		}
		t.Run(c.File, func(t *testing.T) {
			var toleranceUS int64
			if c.Kind == kindNginx {
				toleranceUS = 20_000
			}
			c.sameRows(t, c.decisions(newModel(c)), toleranceUS)
		})
	}
}

func TestRecordedTraces(t *testing.T) {
	for _, c := range recordedCases(t) {
		t.Run(c.File, func(t *testing.T) {
			if c.Defect != "" {
				c.avoidsDefect(t, c.replay(t))
			} else {
				c.agrees(t, c.replay(t))
			}
		})
	}
}

// agrees holds Sluice's decisions to the reference's, as closely as docs/replay.md says.
func (c referenceCase) agrees(t *testing.T, got []verdict) {
	t.Helper()
	switch {
	case c.Kind == kindNginx:
		c.sameRows(t, got, 20_000)
	case c.Rule.ControlBehavior >= 2:
		c.samePermits(t, got, 0.96, 1.04)
	case c.Kind == kindParam:
		c.samePermits(t, got, 1, 1.15)
	case c.Kind == kindClusterFlow && slices.ContainsFunc(c.arrivals, func(a arrival) bool { return a.priority }):
		c.samePermits(t, got, 0.96, 1.04)
		bucketUS := c.Rule.ClusterConfig.WindowIntervalMs * 1000 / c.Rule.ClusterConfig.SampleCount
		for i, a := range c.arrivals {
			if wait := got[i].waitUS; wait != 0 && (!a.priority || wait != bucketUS-a.us%bucketUS) {
				t.Fatalf("row %d, %+v, waits %d us, which is not the time to the next bucket", i, a, wait)
			}
		}
	default:
		c.sameRows(t, got, 1000)
	}
}

func (c referenceCase) sameRows(t *testing.T, got []verdict, toleranceUS int64) {
	t.Helper()
	for i, want := range c.want {
		if off := got[i].waitUS - want.waitUS; got[i].allowed != want.allowed || max(off, -off) > toleranceUS {
			t.Fatalf("row %d, %+v: got %+v, want %+v\nrule: %s", i, c.arrivals[i], got[i], want, c.RuleJSON)
		}
	}
}

func (c referenceCase) samePermits(t *testing.T, got []verdict, low, high float64) {
	t.Helper()
	ours, theirs := c.permits(got, 0, math.Inf(1)), c.permits(c.want, 0, math.Inf(1))
	t.Logf("%v permits against the reference's %v: %+.1f%%", ours, theirs, 100*(ours/theirs-1))
	if ours < low*theirs || ours > high*theirs {
		t.Errorf("outside %v to %v times the reference\nrule: %s", low, high, c.RuleJSON)
	}
}

// avoidsDefect checks spans of the trace, and that the reference fails at least one of them.
func (c referenceCase) avoidsDefect(t *testing.T, got []verdict) {
	t.Helper()
	type span struct{ from, to, least, most float64 }
	spans := map[string][]span{
		"reject-fraction-0p5.csv":      {{0, 20, 7, 10}, {0, 10, 4, 5}},
		"throttle-50-q0-as-loaded.csv": {{0, 1, 30, 50}, {1, 2, 30, 50}},
		"warmup-count-1.csv":           {{0, 3, 1, 2}, {12, 40, 21, 28}},
		"warmup-count-2.csv":           {{0, 3, 2, 3}, {12, 40, 42, 56}},
		"warmup-count-5.csv":           {{0, 2, 3, 4}, {7, 8, 2, 4}, {10, 15, 25, 25}},
		"warmup-stuck-warm.csv":        {{0, 4, 31, 31}, {64, 65, 10, 10}, {66, 67, 15, 30}},
		"warmup-throttle-9000.csv":     {{0, 1, 1782, 1818}}, // 3,000/s for 0.1 s, and a queue of 0.5 s
	}[c.File]
	referenceFails := false
	for _, s := range spans {
		if n := c.permits(got, s.from, s.to); n < s.least || n > s.most {
			t.Errorf("%v permits from %v s to %v s, want %v to %v", n, s.from, s.to, s.least, s.most)
		}
		n := c.permits(c.want, s.from, s.to)
		referenceFails = referenceFails || n < s.least || n > s.most
	}
	if !referenceFails {
		t.Errorf("nothing checks this defect: %s", c.Defect)
	}
}
