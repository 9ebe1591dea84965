package rules

import (
	"math"
	"slices"
	"strings"
	"time"
)

// Sentinel's numbers for what a flow or parameter rule does.
const (
	gradeConcurrency = 0
	gradeRate        = 1

	strategyRelated = 1
	strategyChain   = 2

	behaviorWarmUp       = 1
	behaviorPacing       = 2
	behaviorWarmUpPacing = 3

	thresholdPerClient = 0
	thresholdGlobal    = 1
)

// sentinelBuckets is the number of buckets in Sentinel's local one-second window.
const sentinelBuckets = 2

// The two values of limitApp that are not the name of a caller.
const (
	everyCaller  = "default"
	otherCallers = "other"
)

func (b *builder) importFlow(r *sentinelRule) {
	rule := r.localRule()
	count := r.amount("count")
	if r.code("grade", gradeRate, gradeRate) == gradeConcurrency {
		rule.Mode, rule.Limit = ModeConcurrency, Limit{Count: math.Floor(count)}
	} else {
		r.flowBehavior(&rule, count)
	}
	caller := r.text("limitApp")
	if strings.TrimSpace(caller) == "" {
		caller = everyCaller
	}
	r.flowCallers(&rule, caller)
	r.flowStrategy(&rule, caller)

	if valueOr(r, "clusterMode", false) {
		if caller == otherCallers || rule.Related != "" {
			r.fail("clusterMode", `Sentinel's server keeps one budget and ignores limitApp "other" and related resources, so the rule's meaning is unclear; make it local or write it as a native rule`)
		}
		config := r.cluster(&rule, true)
		if rule.Mode.hasBuckets() {
			rule.Buckets = config.buckets
		}
		if rule.Mode == "" {
			config.judgeAsServer(&rule, count)
		}
	}
	r.checkRegex(&rule)
	b.importRule(r, rule, caller)
}

func (r *sentinelRule) flowBehavior(rule *Rule, count float64) {
	rule.Limit = Limit{Count: count, Window: time.Second}
	switch r.code("controlBehavior", 0, math.MaxInt32) {
	case behaviorWarmUp:
		rule.Mode, rule.Buckets = ModeWarmUp, sentinelBuckets
		rule.SentinelWindow = wholeAboveOne(count) != count
	case behaviorPacing:
		rule.Mode = ModeThrottling
	case behaviorWarmUpPacing:
		rule.Mode, rule.Buckets = ModeWarmUpThrottling, sentinelBuckets
	default:
		rule.Limit.Count, rule.Buckets = wholeAboveOne(count), sentinelBuckets
	}
	if rule.Mode.warmsUp() {
		rule.WarmUp = r.span("warmUpPeriodSec", time.Second, 10, 1)
	}
	if rule.Mode.hasMaxWait() {
		rule.MaxWait = new(r.span("maxQueueingTimeMs", time.Millisecond, 500, 0))
	}
}

func (r *sentinelRule) flowCallers(rule *Rule, caller string) {
	switch caller {
	case everyCaller:
	case otherCallers: // finishImport fills in Except
		rule.Per, rule.IfMissing = append(rule.Per, originLabel), IfMissingSkip
	default:
		if plain := strings.ToLower(strings.TrimSpace(caller)); plain == everyCaller || plain == otherCallers {
			r.fail("limitApp", "Sentinel takes %s for the name of one caller; did you mean %q?", quote(caller), plain)
		}
		rule.Match = map[string]string{originLabel: caller}
	}
}

func (r *sentinelRule) flowStrategy(rule *Rule, caller string) {
	strategy := r.code("strategy", 0, strategyChain)
	if strategy == 0 {
		return
	}
	other := r.text("refResource")
	switch {
	case strings.TrimSpace(other) == "":
		r.fail("refResource", "strategy %d needs refResource", strategy)
	case caller == otherCallers, strategy == strategyChain && caller != everyCaller && rule.Mode != ModeThrottling:
		r.fail("limitApp", "with strategy %d Sentinel limits some callers by the count of all, which cannot be carried over; write a native rule with match", strategy)
	case strategy == strategyRelated:
		relate(rule, other)
	case other == "sentinel_default_context":
		r.fail("refResource", "there is no default entrance here; use strategy 0, or name the entrance that callers give")
	case rule.Match == nil:
		rule.Match = map[string]string{entranceLabel: other}
	default:
		rule.Match[entranceLabel] = other
	}
}

// relate makes a rule read the count of another resource. That is one count,
// however many resources a pattern matches.
func relate(rule *Rule, other string) {
	if other != rule.Resource || rule.Match != nil {
		rule.Related, rule.Per = other, nil
	}
}

// checkRegex refuses what Sentinel's loader drops, and so never enforced.
func (r *sentinelRule) checkRegex(rule *Rule) {
	if rule.Pattern != "" && (valueOr(r, "clusterMode", false) || valueOr(r, "controlBehavior", 0) != 0) {
		r.fail("regex", "Sentinel drops a regex rule that has clusterMode or a controlBehavior; delete it or write it as a native rule")
	}
}

// A serverWindow is the window in which Sentinel's token server counts.
type serverWindow struct {
	length  time.Duration
	buckets int
}

// cluster applies clusterConfig to a rule, all but its window.
func (r *sentinelRule) cluster(rule *Rule, fallsBack bool) serverWindow {
	if r.need("clusterConfig"); !r.ok() {
		return serverWindow{}
	}
	config := r.object(r.within("clusterConfig", r.get("clusterConfig")),
		"flowId", "thresholdType", "fallbackToLocalWhenFail", "strategy", "sampleCount", "windowIntervalMs",
		"resourceTimeout", "resourceTimeoutStrategy", "acquireRefuseStrategy", "clientOfflineTime")
	config.need("flowId")
	rule.Scope = ""
	rule.FlowID = config.whole("flowId", 1, 1, math.MaxInt64)
	rule.PerNode = valueOr(config, "thresholdType", thresholdPerClient) != thresholdGlobal
	if !valueOr(config, "fallbackToLocalWhenFail", fallsBack) {
		rule.Fallback.Kind = FallbackAllow
	}
	if valueOr(config, "strategy", 0) != 0 {
		config.fail("strategy", "must be 0; Sentinel declares other strategies but does not apply them")
	}
	w := serverWindow{config.span("windowIntervalMs", time.Millisecond, 1000, 1), int(config.whole("sampleCount", 10, 1, maxBuckets))}
	if w.length.Milliseconds()%int64(w.buckets) != 0 {
		config.fail("windowIntervalMs", "must be a multiple of sampleCount (%d)", w.buckets)
	}
	return w
}

// limit turns a count, which the server takes to be per second whatever its
// window, into a limit per window.
func (w serverWindow) limit(count float64) Limit {
	if w.length == time.Second {
		return Limit{Count: count, Window: w.length}
	}
	return Limit{Count: count * float64(w.length.Milliseconds()) / 1000, Window: w.length}
}

func (w serverWindow) judgeAsServer(rule *Rule, count float64) {
	rule.Limit, rule.Buckets = w.limit(count), w.buckets
	rule.SentinelWindow = w.length != time.Second || count != math.Trunc(count)
}

func (b *builder) importAuthority(r *sentinelRule) {
	var list Access
	list.Resource, list.Pattern = r.selector()
	callers := slices.DeleteFunc(strings.Split(r.text("limitApp"), ","), func(s string) bool { return strings.TrimSpace(s) == "" })
	if len(callers) == 0 || slices.Equal(callers, []string{everyCaller}) {
		r.fail("limitApp", `must name the callers; if this is a flow rule, it needs "count"`)
	}
	if r.code("strategy", 0, 1) == 0 {
		list.Allow = callers
	} else {
		list.Deny = callers
	}
	if !r.ok() || b.repeats(&list) {
		return
	}
	key := selection{list.Resource, list.Pattern}
	if first, taken := b.imported.guarded[key]; taken {
		r.fail("resource", "Sentinel keeps only the first authority rule of a resource, here %s; join the two or delete one", b.at.describe(first))
		return
	}
	b.imported.guarded[key] = entry{sectionAccess, len(b.set.Access)}
	addEntry(b, sectionAccess, &b.set.Access, list, r.place)
}
