package sentinel

import (
	"math"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/words"
)

// Sentinel's numbers in a gateway rule.
const (
	modeAPIGroup = 1

	parseAddress = 0
	parseHost    = 1
	parseCookie  = 4

	valueExact    = 0
	valueRegex    = 2
	valueContains = 3
)

// importGateway reads a rule for a route or an API group. Sentinel enforces it as
// a parameter rule, whose parameter is a part of the request or a constant.
func (im *importer) importGateway(r *record) {
	rule := r.localRule()
	if count := r.amount("count"); r.code("grade", GradeRate, GradeRate) == GradeConcurrency {
		rule.Mode, rule.Limit = foreign.ModeConcurrency, foreign.Limit{Count: math.Floor(count)}
	} else {
		r.gatewayRate(&rule, count)
	}
	if r.Get("paramItem") != nil {
		r.object("paramItem", "parseStrategy", "fieldName", "pattern", "matchStrategy", "index").requestPart(&rule)
	}
	_, isGroup := im.groups[rule.Resource]
	if r.code("resourceMode", 0, modeAPIGroup) == modeAPIGroup && !isGroup && !rule.Disabled {
		r.Fail("resourceMode", "there is no API group %s; give the file that defines it as well", words.Quote(rule.Resource))
	}
	im.importRule(r, rule, EveryCaller)
}

func (r *record) gatewayRate(rule *foreign.Rule, count float64) {
	window := r.span("intervalSec", time.Second, 1, 1)
	if r.Get("intervalSec") == nil { // the dashboard's records have these two in its place
		units := [...]time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour}
		window = r.span("interval", units[r.code("intervalUnit", 0, int64(len(units)-1))], 1, 1)
	}
	rule.Limit = foreign.Limit{Count: wholeAboveOne(count), Window: window}
	if r.code("controlBehavior", 0, math.MaxInt32) == BehaviorPacing {
		paceBelow(rule, r.span("maxQueueingTimeoutMs", time.Millisecond, 500, 0))
	} else {
		refillWith(rule, r.Whole("burst", 0, 0, math.MaxInt32))
	}
}

// requestPart gives each value of a part of the request a budget. A request
// without that part, or whose value does not match the pattern, is not limited.
func (r *record) requestPart(rule *foreign.Rule) {
	part := r.code("parseStrategy", parseAddress, parseCookie)
	label := [...]string{"ip", "host", "header.", "query.", "cookie."}[part]
	if strings.HasSuffix(label, ".") {
		name := strings.TrimSpace(r.Text("fieldName"))
		if name == "" {
			rule.Disabled, rule.Description = true, "Sentinel drops this rule, because its paramItem has no fieldName."
			return
		}
		label += name
	}
	rule.Per, rule.IfMissing = []string{label}, foreign.IfMissingSkip

	pattern := r.Text("pattern")
	if pattern == "" {
		return
	}
	if part == parseHost && r.code("matchStrategy", valueExact, valueContains) != valueRegex {
		// Sentinel compares the whole Host header. The label is in lower case and has no port.
		if host, _, err := net.SplitHostPort(pattern); err == nil && host != "" {
			pattern = host
		}
		pattern = strings.ToLower(pattern)
	}
	switch r.code("matchStrategy", valueExact, valueContains) {
	case valueExact:
		rule.Match = foreign.Filter{label: {foreign.Exactly(pattern)}}
	case valueRegex:
		rule.Match = foreign.Filter{label: {{Pattern: r.regex("pattern")}}}
	case valueContains:
		rule.Match = foreign.Filter{label: {{Pattern: ".*" + regexp.QuoteMeta(pattern) + ".*"}}}
	default:
		rule.Description = "Sentinel does not apply a prefix, and limits every value."
	}
}
