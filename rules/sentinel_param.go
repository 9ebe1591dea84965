package rules

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// argumentLabel is the label of argument N: "arg0", or "arg-1" for the last.
func argumentLabel(index int64) string { return "arg" + strconv.FormatInt(index, 10) }

func (b *builder) importParam(r *sentinelRule) {
	rule := r.localRule()
	r.need("paramIdx")
	rule.Per = append(rule.Per, argumentLabel(r.whole("paramIdx", 0, math.MinInt32, math.MaxInt32)))
	rule.IfMissing = IfMissingSkip
	count := r.amount("count")

	limit := func(count float64) Limit { return Limit{Count: count, Window: rule.Limit.Window} }
	switch {
	case r.code("grade", gradeRate, gradeRate) == gradeConcurrency:
		rule.Mode, rule.Limit = ModeConcurrency, Limit{Count: math.Floor(count)}
	case valueOr(r, "clusterMode", false):
		window := r.cluster(&rule, false)
		window.judgeAsServer(&rule, count)
		limit = window.limit
	default:
		r.hotRate(&rule, count, r.code("controlBehavior", 0, math.MaxInt32) == behaviorPacing, 1)
	}
	for _, item := range r.objects("paramFlowItemList", "object", "classType", "count") {
		item.need("object")
		key := item.typedKey("object", strings.ToLower(strings.TrimPrefix(item.text("classType"), "java.lang.")))
		item.override(&rule, key, limit(math.Floor(item.amount("count"))))
	}
	r.checkRegex(&rule)
	b.importRule(r, rule, everyCaller)
}

// hotRate sets the limit and mode of a local rule for hot parameters.
func (r *sentinelRule) hotRate(rule *Rule, count float64, paced bool, absentSeconds int64) {
	rule.Limit = Limit{Count: wholeAboveOne(count), Window: r.span("durationInSec", time.Second, absentSeconds, 1)}
	if paced {
		// Here, unlike in a flow rule, a wait must be below the bound.
		bound := r.span("maxQueueingTimeMs", time.Millisecond, 0, 0)
		rule.Mode, rule.MaxWait = ModeThrottling, new(max(bound-time.Millisecond, 0))
		return
	}
	rule.Mode = ModeTokenBucket
	if extra := r.whole("burstCount", 0, 0, maxCount); extra > 0 {
		rule.Burst = int64(count) + extra
	}
}

// typedKey returns the text of a value that Sentinel would parse as a type.
func (r *sentinelRule) typedKey(key, class string) string {
	text := r.text(key)
	switch class {
	case "int", "integer", "long", "short", "byte":
		return strconv.FormatInt(valueOr(r, key, int64(0)), 10)
	case "double", "float":
		return formatNumber(valueOr(r, key, 0.0))
	case "boolean":
		return strconv.FormatBool(strings.EqualFold(text, "true"))
	case "char":
		for _, first := range text {
			return string(first)
		}
	}
	return text
}

func (r *sentinelRule) override(rule *Rule, key string, limit Limit) {
	if rule.Pattern != "" {
		r.fail("", "exceptions for single values cannot be carried over in a regex rule; write a rule for each resource")
	}
	if earlier, ok := rule.Overrides[key]; ok && earlier != limit {
		r.fail("", "%s already has the limit %s; keys are text here, so one value cannot have two", quote(key), earlier)
	}
	if rule.Overrides == nil {
		rule.Overrides = map[string]Limit{}
	}
	rule.Overrides[key] = limit
}
