package rules_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func oneRule(fields string) string { return "rules: [{resource: a, " + fields + "}]" }

func TestAPeriodImpliesAFixedWindow(t *testing.T) {
	for _, spelling := range []string{"5/month", "5/Month", "5/1month", "5 / 1 month"} {
		r := resolve(t, parse(t, oneRule("limit: "+spelling))).Rules[0]
		if r.Limit.String() != "5/month" || r.Mode != rules.ModeFixedWindow || r.Name != "a:month" {
			t.Errorf("%s gave %+v", spelling, r)
		}
	}
	literal := &rules.Set{Rules: []rules.Rule{{Resource: "a", Limit: rules.Limit{Count: 5, Period: rules.PeriodYear}}}}
	if r := resolve(t, literal).Rules[0]; r.Limit.Window != 365*day || r.Name != "a:year" {
		t.Errorf("a literal without a window gave %+v", r)
	}
	sameSet(t, literal, parse(t, oneRule("limit: 5/year")))
}

func TestQuotaFieldsThatWouldDoNothingAreRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"limit: 5/month, mode: token-bucket":                            "write 5/30d",
		"limit: 5/d, per: u, overrides: {x: 9/month}":                   "needs mode fixed-window",
		"limit: 5/d, timezone: Europe/Berlin":                           "needs mode: fixed-window",
		"limit: 5/h, mode: fixed-window, timezone: UTC":                 "only to a window of a day",
		"limit: 5/month, timezone: Europe/Berlim":                       "not a time zone",
		"limit: 5/month, timezone: Local":                               "not a time zone",
		"limit: 5/month, timezone: localtime":                           "not a time zone",
		"limit: 5/month, timezone_label: tz":                            "needs per",
		"limit: 5/s, unit: count":                                       "leave the field out",
		"limit: 5, mode: concurrency, unit: u":                          "does not apply",
		"limit: 5/s, ban: 1month":                                       "no fixed length",
		"limit: 5/s, ignore_case: true":                                 "needs per",
		"limit: 5/s, per: u, ipv6_prefix: 129":                          "from 1 to 128",
		"limit: 5/s, per: u, ipv6_prefix: 0":                            "must be above 0",
		"limit: 5/s, tiers: {label: p, limits: {x: 9/s}}":               "needs per",
		"limit: 5/s, per: u, tiers: {label: p}":                         "rules[0].tiers.limits: is missing",
		"limit: 5/s, per: u, tiers: {label: p, limit: {x: 9/s}}":        `did you mean "limits"`,
		"limit: 5/s, per: u, tiers: {label: p, limits: {x: 9/m}}":       "must have the window",
		"limit: 5/month, per: u, tiers: {label: p, limits: {x: 9/30d}}": "must have the window",
		"limit: 5/s, match: {p: []}":                                    "has no values",
		"limit: 5/s, match: {p: {regex: a}}":                            "{pattern: ...}",
		"limit: 5/s, except: {p: [a, {pattern: '*'}]}":                  "rules[0].except: not an RE2",
	} {
		refused(t, oneRule(fields), want)
	}
	refused(t, "access: [{resource: a, allow: b, if_missing: share}]", "use one of refuse, skip")
	refused(t, "access: [{resource: a, allow: {pattern: b}, deny: c}]", "not both")
}

func TestSpellingsOfOneMeaningAreNoChange(t *testing.T) {
	for _, pair := range [][2]string{
		{oneRule("limit: 1/s, match: {p: x}"), oneRule("limit: 1/s, match: {p: [x]}")},
		{oneRule("limit: 1/s, per: u"), oneRule("limit: 1/s, per: u, ipv6_prefix: 64")},
		{oneRule("limit: 1/month"), oneRule("limit: 1/month, mode: fixed-window")},
		{"access: [{resource: a, allow: b}]", "access: [{resource: a, allow: b, if_missing: refuse}]"},
		{"access: [{resource: a, deny: b}]", "access: [{resource: a, deny: b, if_missing: skip}]"},
	} {
		if changes := diff(t, parse(t, pair[0]), parse(t, pair[1])); len(changes) > 0 {
			t.Errorf("%s:\n%v", pair[1], changes)
		}
	}
}

func TestDiffNamesEveryLossOfSpending(t *testing.T) {
	const fixed = ", mode: fixed-window"
	for _, c := range [][3]string{
		{"900/30d", "900/d", "before the last 1d"},
		{"900/d", "900/30d", ""},
		{"900/d", "5/d, mode: sliding-log", ""},
		{"900/30d", "900/30d, overrides: {x: 2000/d}", `the key "x" forgets`},
		{"900/d, overrides: {x: 1/30d, y: 1/7d}", "900/d", `the key "x" and 1 more forget`},
		{"900/30d", "900/30d, overrides: {x: 2000/30d}", ""},
		{"9/d", "9/d" + fixed, "before the present window of 1d"},
		{"9/h" + fixed, "9/d" + fixed, ""},
		{"9/2h" + fixed, "9/3h" + fixed, "before the present window of 3h"},
		{"9/d" + fixed, "9/month", ""},
		{"9/30d" + fixed, "9/month", "before the present month"},
		{"9/month", "90/month", ""},
		{"9/month", "9/year", ""},
		{"9/year", "9/month", "before the present month"},
		{"9/d", "9/d, ignore_case: true", "capital letters"},
		{"9/d", "9/d, ipv6_prefix: 48", "IPv6 keys"},
	} {
		changes := diff(t, parse(t, oneRule("name: n, per: u, limit: "+c[0])), parse(t, oneRule("name: n, per: u, limit: "+c[1])))
		if len(changes) != 1 || (changes[0].Loss == "") != (c[2] == "") || !strings.Contains(changes.String(), c[2]) {
			t.Errorf("from %s to %s:\n%vwant a loss of %q", c[0], c[1], changes, c[2])
		}
	}
}
