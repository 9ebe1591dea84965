package sentinel

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/words"
)

// Sentinel's numbers for what a flow or parameter rule does.
const (
	GradeConcurrency = 0
	GradeRate        = 1

	strategyRelated = 1
	strategyChain   = 2

	BehaviorWarmUp       = 1
	BehaviorPacing       = 2
	BehaviorWarmUpPacing = 3

	ThresholdPerClient = 0
	ThresholdGlobal    = 1
)

// sentinelBuckets is the number of buckets in Sentinel's local one-second window.
const sentinelBuckets = 2

// The two values of limitApp that are not the name of a caller.
const (
	EveryCaller  = "default"
	otherCallers = "other"
)

// The labels in which callers pass what Sentinel knows of a call.
const (
	originLabel   = "origin"
	entranceLabel = "entrance"
	resourceLabel = "resource"
)

func (im *importer) importFlow(r *record) {
	rule := r.localRule()
	count := r.amount("count")
	if r.code("grade", GradeRate, GradeRate) == GradeConcurrency {
		rule.Mode, rule.Limit = foreign.ModeConcurrency, foreign.Limit{Count: math.Floor(count)}
	} else {
		r.flowBehavior(&rule, count)
	}
	caller := r.Text("limitApp")
	if strings.TrimSpace(caller) == "" {
		caller = EveryCaller
	}
	r.flowCallers(&rule, caller)
	r.flowStrategy(&rule, caller)

	if foreign.ValueOr(r.Object, "clusterMode", false) {
		if caller == otherCallers || rule.Related != "" {
			r.Fail("clusterMode", `Sentinel's server keeps one budget and ignores limitApp "other" and related resources, so the rule's meaning is unclear; make it local or write it as a native rule`)
		}
		config := r.cluster(&rule, true)
		if rule.Mode.WarmsUp() {
			rule.Buckets = config.buckets
		}
		if rule.Mode == "" {
			config.judgeAsServer(&rule, count)
		}
	}
	r.checkRegex(&rule)
	im.importRule(r, rule, caller)
}

func (r *record) flowBehavior(rule *foreign.Rule, count float64) {
	rule.Limit = foreign.Limit{Count: count, Window: time.Second}
	switch r.code("controlBehavior", 0, math.MaxInt32) {
	case BehaviorWarmUp:
		rule.Mode, rule.Buckets = foreign.ModeWarmUp, sentinelBuckets
		rule.SentinelWindow = wholeAboveOne(count) != count
	case BehaviorPacing:
		rule.Mode = foreign.ModeThrottling
	case BehaviorWarmUpPacing:
		rule.Mode, rule.Buckets = foreign.ModeWarmUpThrottling, sentinelBuckets
	default:
		rule.Limit.Count, rule.Buckets = wholeAboveOne(count), sentinelBuckets
	}
	if rule.Mode.WarmsUp() {
		rule.WarmUp = foreign.Duration(r.span("warmUpPeriodSec", time.Second, 10, 1))
	}
	if rule.Mode.HasMaxWait() {
		rule.MaxWait = new(foreign.Duration(r.span("maxQueueingTimeMs", time.Millisecond, 500, 0)))
	}
}

func (r *record) flowCallers(rule *foreign.Rule, caller string) {
	switch caller {
	case EveryCaller:
	case otherCallers: // exceptNamed fills in Except
		rule.Per, rule.IfMissing = append(rule.Per, originLabel), foreign.IfMissingSkip
	default:
		if plain := strings.ToLower(strings.TrimSpace(caller)); plain == EveryCaller || plain == otherCallers {
			r.Fail("limitApp", "Sentinel takes %s for the name of one caller; did you mean %q?", words.Quote(caller), plain)
		}
		rule.Match = foreign.Filter{originLabel: {{Value: caller}}}
	}
}

func (r *record) flowStrategy(rule *foreign.Rule, caller string) {
	strategy := r.code("strategy", 0, strategyChain)
	if strategy == 0 {
		return
	}
	other := r.Text("refResource")
	switch {
	case strings.TrimSpace(other) == "":
		r.Fail("refResource", "strategy %d needs refResource", strategy)
	case caller == otherCallers, strategy == strategyChain && caller != EveryCaller && rule.Mode != foreign.ModeThrottling:
		r.Fail("limitApp", "with strategy %d Sentinel limits some callers by the count of all, which cannot be carried over; write a native rule with match", strategy)
	case strategy == strategyRelated:
		relate(rule, other)
	case other == "sentinel_default_context":
		r.Fail("refResource", "there is no default entrance here; use strategy 0, or name the entrance that callers give")
	case rule.Match == nil:
		rule.Match = foreign.Filter{entranceLabel: {{Value: other}}}
	default:
		rule.Match[entranceLabel] = []foreign.Choice{{Value: other}}
	}
}

// relate makes a rule read the count of another resource. That is one count,
// however many resources a pattern matches.
func relate(rule *foreign.Rule, other string) {
	if other != rule.Resource || rule.Match != nil {
		rule.Related, rule.Per = other, nil
	}
}

// checkRegex refuses what Sentinel's loader drops, and so never enforced.
func (r *record) checkRegex(rule *foreign.Rule) {
	if rule.Pattern != "" && (foreign.ValueOr(r.Object, "clusterMode", false) || foreign.ValueOr(r.Object, "controlBehavior", 0) != 0) {
		r.Fail("regex", "Sentinel drops a regex rule that has clusterMode or a controlBehavior; delete it or write it as a native rule")
	}
}

// A serverWindow is the window in which Sentinel's token server counts.
type serverWindow struct {
	length  time.Duration
	buckets int
}

func clusterKeys() []string {
	return strings.Fields(`flowId thresholdType fallbackToLocalWhenFail strategy sampleCount windowIntervalMs
		resourceTimeout resourceTimeoutStrategy acquireRefuseStrategy clientOfflineTime`)
}

// cluster applies clusterConfig to a rule, all but its window.
func (r *record) cluster(rule *foreign.Rule, fallsBack bool) serverWindow {
	if r.Need("clusterConfig"); !r.OK() {
		return serverWindow{}
	}
	config := r.object("clusterConfig", clusterKeys()...)
	config.Need("flowId")
	rule.Scope = ""
	rule.FlowID = config.Whole("flowId", 1, 1, math.MaxInt64)
	rule.PerNode = foreign.ValueOr(config.Object, "thresholdType", ThresholdPerClient) != ThresholdGlobal
	if !foreign.ValueOr(config.Object, "fallbackToLocalWhenFail", fallsBack) {
		rule.Fallback = foreign.FallbackAllow
	}
	if foreign.ValueOr(config.Object, "strategy", 0) != 0 {
		config.Fail("strategy", "must be 0; Sentinel declares other strategies but does not apply them")
	}
	w := serverWindow{config.span("windowIntervalMs", time.Millisecond, 1000, 1), int(config.Whole("sampleCount", 10, 1, math.MaxInt32))}
	if w.length.Milliseconds()%int64(w.buckets) != 0 {
		config.Fail("windowIntervalMs", "must be a multiple of sampleCount (%d)", w.buckets)
	}
	return w
}

// limit turns a count, which the server takes to be per second whatever its
// window, into a limit per window.
func (w serverWindow) limit(count float64) foreign.Limit {
	if w.length == time.Second {
		return foreign.Limit{Count: count, Window: w.length}
	}
	return foreign.Limit{Count: count * float64(w.length.Milliseconds()) / 1000, Window: w.length}
}

func (w serverWindow) judgeAsServer(rule *foreign.Rule, count float64) {
	rule.Limit, rule.Buckets = w.limit(count), w.buckets
	rule.SentinelWindow = w.length != time.Second || count != math.Trunc(count)
}

func (im *importer) importAuthority(r *record) {
	var list foreign.Access
	list.Resource, list.Pattern = r.selector()
	callers := slices.DeleteFunc(strings.Split(r.Text("limitApp"), ","), func(s string) bool { return strings.TrimSpace(s) == "" })
	if len(callers) == 0 || slices.Equal(callers, []string{EveryCaller}) {
		r.Fail("limitApp", `must name the callers; if this is a flow rule, it needs "count"`)
	}
	if r.code("strategy", 0, 1) == 0 {
		list.Allow, list.IfMissing = callers, foreign.IfMissingSkip // Sentinel admits a call with no origin
	} else {
		list.Deny = callers
	}
	if !r.OK() || im.repeats(&list) {
		return
	}
	key := selection{list.Resource, list.Pattern}
	if first, taken := im.guarded[key]; taken {
		r.Fail("resource", "Sentinel keeps only the first authority rule of a resource, here %s; join the two or delete one", first)
		return
	}
	im.guarded[key] = r.Place
	im.refuseAPIGroup(r, list.Resource)
	im.add(r, &list)
}
