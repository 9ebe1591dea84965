package rules

import (
	"cmp"
	"math"
	"time"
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

func (b *builder) importGoFlow(r *sentinelRule) {
	rule := r.localRule()
	calculation := r.code("tokenCalculateStrategy", 0, goMemoryAdaptive)
	if calculation == goMemoryAdaptive {
		r.fail("tokenCalculateStrategy", "a memory-adaptive limit cannot be carried over; give it a fixed threshold or delete it")
	}
	rule.Limit = Limit{Count: r.amount("threshold"), Window: cmp.Or(r.span("statIntervalInMs", time.Millisecond, 0, 0), time.Second)}

	// Its window slides only where it can reuse the half-second buckets of the
	// resource's statistics.
	const bucket, longestSliding = 500 * time.Millisecond, 10 * time.Second
	slides := rule.Limit.Window%bucket == 0 && rule.Limit.Window <= longestSliding
	switch paced, warm := r.code("controlBehavior", 0, goPacing) == goPacing, calculation == goWarmUp; {
	case paced && warm:
		rule.Mode = ModeWarmUpThrottling
	case paced:
		rule.Mode = ModeThrottling
	case warm:
		rule.Mode = ModeWarmUp
	default:
		rule.Limit.Count = wholeAboveOne(rule.Limit.Count)
		if !slides {
			rule.Mode = ModeFixedWindow
		}
	}
	if cmp.Or(rule.Mode, ModeDefault).hasBuckets() {
		if rule.Buckets = 1; slides {
			rule.Buckets = int(rule.Limit.Window / bucket)
		}
	}
	if rule.Mode.warmsUp() {
		rule.WarmUp = r.span("warmUpPeriodSec", time.Second, 0, 1)
		rule.ColdFactor = float64(r.whole("warmUpColdFactor", 0, 0, maxColdFactor))
	}
	if rule.Mode.hasMaxWait() {
		rule.MaxWait = new(r.span("maxQueueingTimeMs", time.Millisecond, 0, 0))
	}
	if r.code("relationStrategy", 0, goRelated) == goRelated {
		other := r.text("refResource")
		if other == "" {
			r.fail("refResource", "relationStrategy 1 needs refResource")
		}
		relate(&rule, other)
	}
	b.importRule(r, rule, everyCaller)
}

func (b *builder) importGoIsolation(r *sentinelRule) {
	rule := r.localRule()
	if valueOr(r, "metricType", 0) != gradeConcurrency {
		r.fail("metricType", "must be 0; if this is a hotspot rule, it needs durationInSec")
	}
	rule.Mode, rule.Limit = ModeConcurrency, Limit{Count: math.Floor(r.amount("threshold"))}
	if rule.Limit.Count == 0 {
		r.fail("threshold", "must be at least 1; sentinel-golang drops such a rule")
	}
	b.importRule(r, rule, everyCaller)
}

func (b *builder) importGoHotspot(r *sentinelRule) {
	rule := r.localRule()
	label := cmp.Or(r.text("paramKey"), argumentLabel(r.whole("paramIndex", 0, math.MinInt32, math.MaxInt32)))
	rule.Per, rule.IfMissing = append(rule.Per, label), IfMissingSkip
	if count := r.amount("threshold"); r.code("metricType", gradeConcurrency, gradeRate) == gradeConcurrency {
		rule.Mode, rule.Limit = ModeConcurrency, Limit{Count: math.Floor(count)}
	} else {
		r.hotRate(&rule, count, r.code("controlBehavior", 0, goPacing) == goPacing, 0)
	}
	// paramsMaxCapacity sizes a cache that evicts. A key table that small would
	// overflow instead and refuse more, so it only ever raises the cap.
	if capacity := r.whole("paramsMaxCapacity", 0, 0, maxKeys); capacity > defaultMaxKeys {
		rule.MaxKeys = int(capacity)
	}
	classes := [...]string{"long", "string", "boolean", "double"}
	for _, item := range r.objects("specificItems", "valKind", "valStr", "threshold") {
		item.need("valStr")
		key := item.typedKey("valStr", classes[item.code("valKind", 0, int64(len(classes)-1))])
		item.override(&rule, key, Limit{Count: math.Floor(item.amount("threshold")), Window: rule.Limit.Window})
	}
	b.importRule(r, rule, everyCaller)
}

func (b *builder) importGoBreaker(r *sentinelRule) {
	breaker := r.breaker("strategy")
	breaker.OpenFor = r.span("retryTimeoutMs", time.Millisecond, 0, 1)
	breaker.Window = r.span("statIntervalMs", time.Millisecond, 0, 1)
	breaker.MinRequests = int(max(r.whole("minRequestAmount", 0, 0, maxMinRequests), 1))
	breaker.Probes = int(r.whole("probeNum", 0, 0, maxProbes))
	if buckets := r.whole("statSlidingWindowBucketCount", 0, 0, maxBuckets); buckets > 1 && breaker.Window.Milliseconds()%buckets == 0 {
		breaker.Buckets = int(buckets)
	}
	if breaker.Strategy == BreakerSlowRatio {
		breaker.SlowCall = slowCall(float64(r.span("maxAllowedRtMs", time.Millisecond, 0, 0).Milliseconds()))
	}

	// Its breakers open on reaching the threshold and ours on passing it. It
	// compares ratios to eight decimal places.
	const places = 1e8
	switch threshold := r.amount("threshold"); {
	case breaker.Strategy == BreakerErrorCount:
		breaker.Threshold = math.Floor(threshold) - 1
	case threshold >= 1:
		breaker.Threshold = threshold
	default:
		breaker.Threshold = (math.Round(threshold*places) - 1) / places
	}
	if breaker.Threshold < 0 {
		r.fail("threshold", "a breaker that opens without one bad call cannot be carried over; raise the threshold")
	}
	b.importBreaker(r, breaker)
}

func (b *builder) importGoSystem(r *sentinelRule) {
	var system System
	trigger, bbr := r.amount("triggerCount"), valueOr(r, "strategy", 0) == goBBR
	switch r.code("metricType", goLoad, goCPU) {
	case goLoad:
		if system.MaxLoad = &trigger; !bbr {
			r.fail("strategy", `a load limit without the BBR test cannot be carried over; set "strategy": 1`)
		}
	case goResponseTime:
		system.MaxResponseTime = new(time.Duration(trigger * float64(time.Millisecond)))
	case goConcurrency:
		system.MaxConcurrency = new(int64(math.Ceil(trigger)))
	case goInboundRate:
		system.MaxRate = &trigger
	case goCPU:
		if system.MaxCPU = &trigger; bbr {
			r.fail("strategy", `a CPU limit with the BBR test cannot be carried over; set "strategy": -1`)
		}
	}
	b.mergeSystem(r, system)
}
