package sentinel

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/words"
)

// argumentLabel is the label of argument N: "arg0", or "arg-1" for the last.
func argumentLabel(index int64) string { return "arg" + strconv.FormatInt(index, 10) }

func (im *importer) importParam(r *record) {
	rule := r.localRule()
	r.Need("paramIdx")
	rule.Per = append(rule.Per, argumentLabel(r.Whole("paramIdx", 0, math.MinInt32, math.MaxInt32)))
	rule.IfMissing = foreign.IfMissingSkip
	count := r.amount("count")

	limit := func(count float64) foreign.Limit { return foreign.Limit{Count: count, Window: rule.Limit.Window} }
	switch {
	case r.code("grade", GradeRate, GradeRate) == GradeConcurrency:
		rule.Mode, rule.Limit = foreign.ModeConcurrency, foreign.Limit{Count: math.Floor(count)}
	case foreign.ValueOr(r.Object, "clusterMode", false):
		window := r.cluster(&rule, false)
		window.judgeAsServer(&rule, count)
		limit = window.limit
	default:
		r.hotRate(&rule, count, r.code("controlBehavior", 0, math.MaxInt32) == BehaviorPacing, 1)
	}
	for _, item := range r.objects("paramFlowItemList", "object", "classType", "count") {
		item.Need("object")
		keys := item.typedKeys("object", strings.ToLower(strings.TrimPrefix(item.Text("classType"), "java.lang.")))
		item.override(&rule, keys, limit(math.Floor(item.amount("count"))))
	}
	r.checkRegex(&rule)
	im.importRule(r, rule, EveryCaller)
}

// hotRate sets the limit and mode of a local rule for hot parameters.
func (r *record) hotRate(rule *foreign.Rule, count float64, paced bool, absentSeconds int64) {
	rule.Limit = foreign.Limit{Count: wholeAboveOne(count), Window: r.span("durationInSec", time.Second, absentSeconds, 1)}
	if paced {
		paceBelow(rule, r.span("maxQueueingTimeMs", time.Millisecond, 0, 0))
	} else {
		refillWith(rule, r.Whole("burstCount", 0, 0, math.MaxInt32))
	}
}

// paceBelow makes a rule pace as a parameter rule does. There, unlike in a flow
// rule, a wait must be below the bound.
func paceBelow(rule *foreign.Rule, bound time.Duration) {
	rule.Mode, rule.MaxWait = foreign.ModeThrottling, new(foreign.Duration(max(bound-time.Millisecond, 0)))
}

// refillWith makes a rule a token bucket that holds its count and some extra. A
// count of 0 refuses everything, whatever the extra.
func refillWith(rule *foreign.Rule, extra int64) {
	rule.Mode = foreign.ModeTokenBucket
	if extra > 0 && rule.Limit.Count > 0 {
		rule.Burst = int64(rule.Limit.Count) + extra
	}
}

// typedKeys returns the texts of a value that Sentinel would parse as a type.
func (r *record) typedKeys(key, class string) []string {
	text := r.Text(key)
	switch class {
	case "int", "integer", "long", "short", "byte":
		text = strconv.FormatInt(foreign.ValueOr(r.Object, key, int64(0)), 10)
	case "double", "float":
		text = words.FormatNumber(foreign.ValueOr(r.Object, key, 0.0))
		if !strings.Contains(text, ".") {
			return []string{text + ".0", text} // as Java prints it, and as Go does
		}
	case "boolean":
		text = strconv.FormatBool(strings.EqualFold(text, "true"))
	case "char":
		_, size := utf8.DecodeRuneInString(text)
		text = text[:size]
	}
	return []string{text}
}

// override gives a value another limit under each of its texts. The first text
// is the one that Java's clients send, and the others yield to any other item.
func (r *record) override(rule *foreign.Rule, keys []string, limit foreign.Limit) {
	if rule.Pattern != "" {
		r.Fail("", "exceptions for single values cannot be carried over in a regex rule; write a rule for each resource")
	}
	if rule.Overrides == nil {
		rule.Overrides = map[string]foreign.Limit{}
	}
	for i, key := range keys {
		switch earlier, ok := rule.Overrides[key]; {
		case !ok:
			rule.Overrides[key] = limit
		case i == 0 && earlier != limit:
			r.Fail("", "%s already has the limit %s; keys are text here, so one value cannot have two", words.Quote(key), earlier)
		}
	}
}
