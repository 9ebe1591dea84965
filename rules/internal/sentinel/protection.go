package sentinel

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
)

func (im *importer) importDegrade(r *record) {
	breaker := r.breaker("grade")
	r.Need("timeWindow")
	breaker.OpenFor = foreign.Duration(r.span("timeWindow", time.Second, 1, 1))
	breaker.Window = foreign.Duration(r.span("statIntervalMs", time.Millisecond, 1000, 1))
	breaker.MinRequests = int(r.Whole("minRequestAmount", 5, 1, math.MaxInt32))
	breaker.Threshold = r.amount("count")
	if breaker.Strategy == foreign.BreakerSlowRatio {
		breaker.SlowCall = slowCall(breaker.Threshold)
		breaker.Threshold = foreign.ValueOr(r.Object, "slowRatioThreshold", 1.0)
	}
	if breaker.Resource == "*" {
		breaker.Resource, breaker.Default = "", true
	}
	im.importBreaker(r, breaker)
}

func (r *record) breaker(strategyKey string) foreign.Breaker {
	strategies := [...]string{foreign.BreakerSlowRatio, foreign.BreakerErrorRatio, foreign.BreakerErrorCount}
	breaker := foreign.Breaker{Strategy: strategies[r.code(strategyKey, 0, int64(len(strategies)-1))]}
	breaker.Resource, breaker.Pattern = r.selector()
	return breaker
}

// slowCall is never 0: Sentinel measures whole milliseconds, so under a bound
// of 0 it finds slow the calls that take 1.
func slowCall(milliseconds float64) foreign.Duration {
	return foreign.Duration(max(math.Round(milliseconds), 1)) * foreign.Duration(time.Millisecond)
}

func (im *importer) importBreaker(r *record, breaker foreign.Breaker) {
	im.refuseAPIGroup(r, breaker.Resource)
	if r.OK() && !im.repeats(&breaker) {
		im.add(r, &breaker)
	}
}

func (im *importer) importSystem(r *record) {
	threshold := func(key string) *float64 {
		if foreign.ValueOr(r.Object, key, -1.0) < 0 {
			return nil
		}
		return new(r.amount(key))
	}
	system := foreign.System{MaxRate: threshold("qps"), MaxLoad: threshold("highestSystemLoad"), MaxCPU: threshold("highestCpuUsage")}
	if threads := threshold("maxThread"); threads != nil {
		system.MaxConcurrency = new(int64(*threads))
	}
	if milliseconds := threshold("avgRt"); milliseconds != nil {
		system.MaxResponseTime = new(foreign.Duration(*milliseconds * float64(time.Millisecond)))
	}
	im.mergeSystem(r, system)
}

// mergeSystem keeps the smallest of each threshold, as Sentinel does.
func (im *importer) mergeSystem(r *record, system foreign.System) {
	if system.MaxCPU != nil && *system.MaxCPU > 1 {
		r.Fail("", "as max_cpu it must be from 0 to 1, not %g", *system.MaxCPU)
	}
	if !r.OK() || system == (foreign.System{}) {
		return
	}
	if im.system == nil {
		im.system = new(foreign.System)
		im.add(r, im.system)
	}
	s := im.system
	lower(&s.MaxRate, system.MaxRate)
	lower(&s.MaxLoad, system.MaxLoad)
	lower(&s.MaxCPU, system.MaxCPU)
	lower(&s.MaxConcurrency, system.MaxConcurrency)
	lower(&s.MaxResponseTime, system.MaxResponseTime)
}

func lower[T cmp.Ordered](threshold **T, to *T) {
	if to != nil && (*threshold == nil || *to < **threshold) {
		*threshold = to
	}
}
