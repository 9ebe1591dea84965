package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

// repeat formats each number below n and joins the results.
func repeat(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

func manyRules(n int) string {
	return "rules:\n" + repeat(n, "  - resource: r%d\n    per: user\n    match: {plan: free}\n    limit: 10/s\n    mode: throttling\n")
}

func TestRoomForTenThousandRules(t *testing.T) {
	for _, text := range []string{manyRules(10_000), "[" + repeat(9_999, `{"resource": "r", "count": %d},`) + `{"resource": "r", "count": 0.5}]`} {
		if n := len(parse(t, text).Rules); n != 10_000 {
			t.Errorf("read %d rules", n)
		}
	}
}

func TestALongSetSurvivesWriting(t *testing.T) { survivesWriting(t, parse(t, manyRules(100))) }

func TestBounds(t *testing.T) {
	rule := func(fields string) string { return "rules: [{limit: 1/s, " + fields + "}]" }
	long := func(n int) string { return strings.Repeat("a", n) }
	for _, c := range []struct {
		most int
		text func(n int) string
	}{
		{256, func(n int) string { return "rules: []\nnamespace: " + long(n) }},
		{256, func(n int) string { return rule("resource: a, name: " + long(n)) }},
		{1024, func(n int) string { return rule("resource: " + long(n)) }},
		{1024, func(n int) string { return rule("pattern: " + long(n)) }},
		{128, func(n int) string { return rule("resource: a, per: " + long(n)) }},
		{1024, func(n int) string { return rule("resource: a, match: {b: " + long(n) + "}") }},
		{8, func(n int) string { return rule("resource: a, per: [" + repeat(n, "l%d,") + "]") }},
		{16, func(n int) string { return rule("resource: a, match: {" + repeat(n, "l%d: v,") + "}") }},
		{16, func(n int) string { return rule("resource: a, except: {" + repeat(n, "l%d: v,") + "}") }},
		{10_000, func(n int) string { return rule("resource: a, per: u, overrides: {" + repeat(n, "k%d: 1/s,") + "}") }},
		{1_000, func(n int) string {
			return rule("resource: a, per: u, tiers: {label: plan, limits: {" + repeat(n, "t%d: 1/s,") + "}}")
		}},
		{10_000, func(n int) string { return rule("resource: a, match: {b: [" + repeat(n, "v%d,") + "]}") }},
		{100_000, func(n int) string { return "access: [{resource: a, deny: [" + repeat(n, "v%d,") + "]}]" }},
		{1_000, func(n int) string { return "rules:\n" + repeat(n, "- {pattern: p%d, limit: 1/s}\n") }},
		{20_000, func(n int) string {
			return `{"access": [{"resource": "a", "deny": "b"}], "rules": [` + strings.TrimSuffix(repeat(n-1, `{"resource": "r%d", "limit": "1/s"},`), ",") + "]}"
		}},
	} {
		survivesResolving(t, parse(t, c.text(c.most)))
		refused(t, c.text(c.most+1), fmt.Sprint(c.most))
	}
}

func TestBoundsOnWholeDocuments(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 9; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	lists := func(n int, values string) string {
		return "access:\n- {resource: a, deny: &v [" + values + "]}\n" + repeat(n, "- {resource: r%d, deny: *v}\n")
	}
	for _, c := range [][2]string{
		{"rules: []\n#" + strings.Repeat(" ", rules.MaxSize), "larger than 16 MiB"},
		{laughs, "more than 1000000 values"},
		{"rules: [" + strings.Repeat("a,", 1_000_001) + "]", "more than 1000000 values"},
		{lists(20, strings.Repeat("a", 1<<20)), "more than 16 MiB of text"},
		{lists(20, repeat(10_000, "v%d,")), "more than 200000 overrides and label values"},
		{lists(50, repeat(100, "v%01000d,")), "more than 4 MiB"},
		{"rules: &r [*r]", "nested more than 40"},
		{"rules: &r {<<: *r}", "nested more than 40"},
		{strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested more than 40"},
		{"rules: " + strings.Repeat("[", 20_000), "depth"},
		{"rules: [{pattern: 'a{1000}b{1000}', limit: 1/s}]", "the most is 2000"},
	} {
		refused(t, c[0], c[1])
	}
}
