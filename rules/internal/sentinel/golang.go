package sentinel

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
)

// sentinel-golang numbers its choices differently from Sentinel for Java.
const (
	goPacing         = 1
	goWarmUp         = 1
	goMemoryAdaptive = 2
	goRelated        = 1
	goBBR            = 1
)

// The values of metricType in its system rules.
const (
	goLoad = iota
	goResponseTime
	goConcurrency
	goInboundRate
	goCPU
)

func (im *importer) importGoFlow(r *record) {
	rule := r.localRule()
	calculation := r.code("tokenCalculateStrategy", 0, goMemoryAdaptive)
	if calculation == goMemoryAdaptive {
		r.Fail("tokenCalculateStrategy", "a memory-adaptive limit cannot be carried over; give it a fixed threshold or delete it")
	}
	rule.Limit = foreign.Limit{Count: r.amount("threshold"), Window: cmp.Or(r.span("statIntervalInMs", time.Millisecond, 0, 0), time.Second)}

	// Its window slides only where it can reuse the half-second buckets of the
	// resource's statistics.
	const bucket, longestSliding = 500 * time.Millisecond, 10 * time.Second
	slides := rule.Limit.Window%bucket == 0 && rule.Limit.Window <= longestSliding
	switch paced, warm := r.code("controlBehavior", 0, goPacing) == goPacing, calculation == goWarmUp; {
	case paced && warm:
		rule.Mode = foreign.ModeWarmUpThrottling
	case paced:
		rule.Mode = foreign.ModeThrottling
	case warm:
		rule.Mode = foreign.ModeWarmUp
	default:
		rule.Limit.Count = wholeAboveOne(rule.Limit.Count)
		if !slides {
			rule.Mode = foreign.ModeFixedWindow
		}
	}
	if rule.Mode.HasBuckets() {
		if rule.Buckets = 1; slides {
			rule.Buckets = int(rule.Limit.Window / bucket)
		}
	}
	if rule.Mode.WarmsUp() {
		rule.WarmUp = foreign.Duration(r.span("warmUpPeriodSec", time.Second, 0, 1))
		rule.ColdFactor = float64(r.Whole("warmUpColdFactor", 0, 0, math.MaxInt32))
	}
	if rule.Mode.HasMaxWait() {
		rule.MaxWait = new(foreign.Duration(r.span("maxQueueingTimeMs", time.Millisecond, 0, 0)))
	}
	if r.code("relationStrategy", 0, goRelated) == goRelated {
		other := r.Text("refResource")
		if other == "" {
			r.Fail("refResource", "relationStrategy 1 needs refResource")
		}
		relate(&rule, other)
	}
	im.importRule(r, rule, EveryCaller)
}

func (im *importer) importGoIsolation(r *record) {
	rule := r.localRule()
	if foreign.ValueOr(r.Object, "metricType", 0) != GradeConcurrency {
		r.Fail("metricType", "must be 0; if this is a hotspot rule, it needs durationInSec")
	}
	rule.Mode, rule.Limit = foreign.ModeConcurrency, foreign.Limit{Count: math.Floor(r.amount("threshold"))}
	if rule.Limit.Count == 0 {
		r.Fail("threshold", "must be at least 1; sentinel-golang drops such a rule")
	}
	im.importRule(r, rule, EveryCaller)
}

func (im *importer) importGoHotspot(r *record) {
	rule := r.localRule()
	label := cmp.Or(r.Text("paramKey"), argumentLabel(r.Whole("paramIndex", 0, math.MinInt32, math.MaxInt32)))
	rule.Per, rule.IfMissing = append(rule.Per, label), foreign.IfMissingSkip
	if count := r.amount("threshold"); r.code("metricType", GradeConcurrency, GradeRate) == GradeConcurrency {
		rule.Mode, rule.Limit = foreign.ModeConcurrency, foreign.Limit{Count: math.Floor(count)}
	} else {
		r.hotRate(&rule, count, r.code("controlBehavior", 0, goPacing) == goPacing, 0)
	}
	// paramsMaxCapacity sizes a cache that evicts. A key table that small would
	// overflow instead and refuse more, so it only ever raises the cap.
	if capacity := r.Whole("paramsMaxCapacity", 0, 0, math.MaxInt32); capacity > foreign.DefaultMaxKeys {
		rule.MaxKeys = int(capacity)
	}
	classes := [...]string{"long", "string", "boolean", "double"}
	for _, item := range r.objects("specificItems", "valKind", "valStr", "threshold") {
		item.Need("valStr")
		keys := item.typedKeys("valStr", classes[item.code("valKind", 0, int64(len(classes)-1))])
		item.override(&rule, keys, foreign.Limit{Count: math.Floor(item.amount("threshold")), Window: rule.Limit.Window})
	}
	im.importRule(r, rule, EveryCaller)
}

func (im *importer) importGoBreaker(r *record) {
	breaker := r.breaker("strategy")
	breaker.OpenFor = foreign.Duration(r.span("retryTimeoutMs", time.Millisecond, 0, 1))
	breaker.Window = foreign.Duration(r.span("statIntervalMs", time.Millisecond, 0, 1))
	breaker.MinRequests = int(max(r.Whole("minRequestAmount", 0, 0, math.MaxInt32), 1))
	breaker.Probes = int(r.Whole("probeNum", 0, 0, math.MaxInt32))
	if buckets := r.Whole("statSlidingWindowBucketCount", 0, 0, math.MaxInt32); buckets > 1 && time.Duration(breaker.Window).Milliseconds()%buckets == 0 {
		breaker.Buckets = int(buckets)
	}
	if breaker.Strategy == foreign.BreakerSlowRatio {
		breaker.SlowCall = slowCall(float64(r.span("maxAllowedRtMs", time.Millisecond, 0, 0).Milliseconds()))
	}

	// Its breakers open on reaching the threshold and ours on passing it. It
	// compares ratios to eight decimal places.
	const places = 1e8
	switch threshold := r.amount("threshold"); {
	case breaker.Strategy == foreign.BreakerErrorCount:
		breaker.Threshold = math.Floor(threshold) - 1
	case threshold >= 1:
		breaker.Threshold = threshold
	default:
		breaker.Threshold = (math.Round(threshold*places) - 1) / places
	}
	if breaker.Threshold < 0 {
		r.Fail("threshold", "a breaker that opens without one bad call cannot be carried over; raise the threshold")
	}
	im.importBreaker(r, breaker)
}

func (im *importer) importGoSystem(r *record) {
	if r.Get("triggerCount") == nil && r.Get("metricType") != nil {
		return // like a system rule of Sentinel for Java that sets nothing
	}
	var system foreign.System
	trigger, bbr := r.amount("triggerCount"), foreign.ValueOr(r.Object, "strategy", 0) == goBBR
	switch r.code("metricType", goLoad, goCPU) {
	case goLoad:
		if system.MaxLoad = &trigger; !bbr {
			r.Fail("strategy", `a load limit without the BBR test cannot be carried over; set "strategy": 1`)
		}
	case goResponseTime:
		system.MaxResponseTime = new(foreign.Duration(trigger * float64(time.Millisecond)))
	case goConcurrency:
		system.MaxConcurrency = new(int64(math.Ceil(trigger)))
	case goInboundRate:
		system.MaxRate = &trigger
	case goCPU:
		if system.MaxCPU = &trigger; bbr {
			r.Fail("strategy", `a CPU limit with the BBR test cannot be carried over; set "strategy": -1`)
		}
	}
	im.mergeSystem(r, system)
}
