package rules_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func TestErrorsArePlaced(t *testing.T) {
	const start = "rules:\n  - resource: a\n    limit: 1/s\n  - resource: b\n"
	for _, c := range []struct {
		text         string
		line, column int
		field, says  string
	}{
		{start + "    limt: 1/s", 5, 5, "rules[1]", `unknown field "limt"; did you mean "limit"?`},
		{start + "    Limit: 1/s", 5, 5, "rules[1]", `did you mean "limit"?`},
		{start + "    qps: 10", 5, 5, "rules[1]", `did you mean "limit"`},
		{start + "    maxWait: 1s", 5, 5, "rules[1]", `did you mean "max_wait"?`},
		{start + "    colour: red", 5, 5, "rules[1]", "use one of name, description, resource"},
		{start, 4, 5, "rules[1].limit", "is missing"},
		{start + "    limit:", 5, 5, "rules[1].limit", "has no value"},
		{start + "    limit: .nan", 5, 5, "rules[1].limit", "not a number"},
		{start + "    limit: 1/s\n    mode: token_bucket", 6, 5, "rules[1].mode", `did you mean "token-bucket"?`},
		{start + "    limit: 1/s\n    burst: 5", 6, 5, "rules[1].burst", "does not apply to mode default, only to token-bucket, leaky-bucket"},
		{start + "    limit: 1/s\n    per: u\n    overrides:\n      x: 1/s\n      y.z: 5", 9, 7, "rules[1].overrides.y.z", "has no window"},
		{start + "    limit: 1/s\n    per: u\n    overrides:\n      x: 1/s\n      y: many", 9, 7, "rules[1].overrides", `"y": "many" is not a limit`},
		{start + "    limit: 1/s\n    limit: 2/s", 6, 5, "", `"limit" is given twice, first on line 5`},
		{start + "    limit: 1/s\n  - resource: a\n    limit: 2/s", 6, 5, "rules[2].name", "like that of rules[0] at line 2"},
		{start + "    limit: 1/s\n---\nrules: []", 7, 1, "", "second YAML document"},
		{start + "    limit: 1/s\n   mode: smooth\n    shadow: true", 6, 0, "", "check the indentation"},
		{"```yaml\n" + start, 1, 0, "", "Markdown fence"},
		{"namespace:\u00a0a\n" + start, 2, 0, "", "no-break space"},
		{"namespace：a\n" + start, 2, 0, "", "full-width"},
		{"// ours\n" + start, 1, 0, "", `begins with "#"`},
		{start + "\tlimit: 1/s\n", 5, 0, "", "not tabs"},
		{start + "    per: [a, b\n    limit: 1/s\n", 5, 0, "", "not valid YAML"},
		{start + `    pattern: "\d+"`, 5, 0, "", "single quotes"},
		{start + "    pattern: *\n", 5, 0, "", `begins with "*"`},
		{start + "    name: !secret x\n", 5, 5, "", `tag "!secret"`},
		{start + "    name: {{ name }}\n", 5, 12, "", "a key must be plain text"},
		{start + "    name: caf\xe9\n", 5, 14, "", "not UTF-8"},
		{"rule:\n  - resource: a", 1, 1, "", `did you mean "rules"?`},
		{"rules:\n  resource: a", 1, 1, "rules", `each entry beginning with "- "`},
		{"resource: a\nlimit: 1/s", 1, 1, "", `under "rules:"`},
		{"- resource: a\n  limit: 1/s", 1, 3, "[0]", `needs the line "rules:"`},
		{"some words", 1, 1, "", "not a rule file"},
		{"rules: []\nnamespace: a b", 2, 1, "namespace", "must begin with a letter"},
		{"system:\n  max_cpu: 80", 2, 3, "system.max_cpu", "from 0 to 1"},
		{"{\"rules\": [\n  {\"resource\": \"é\", \"limit\": 5}]}", 2, 21, "rules[0].limit", "has no window"},
		{"{\"rules\": [],\n \"rules\": []}", 2, 2, "", "given twice"},
		{"{\"rules\": [\n  {\"resource\": \"a\" \"limit\": 5}]}", 2, 20, "", "not valid JSON"},
	} {
		if e := refused(t, c.text, c.says); e.Line != c.line || e.Column != c.column || e.Field != c.field {
			t.Errorf("got %+v, want it at %d:%d in %q", e, c.line, c.column, c.field)
		}
	}
}

func TestInvalidRules(t *testing.T) {
	for fields, want := range map[string]string{
		"pattern: b":                             "pattern: give resource or pattern, not both",
		`name: "a\e[2J"`:                         `name: "a\x1b[2J" has a control character`,
		"name: [a]":                              "takes a single value, not a list",
		"mode: concurrency":                      "write 1, not the rate 1/s",
		"max_wait: 0s":                           "max_wait: does not apply",
		"warm_up: 1s":                            "warm_up: does not apply",
		"cold_factor: 2":                         "cold_factor: does not apply",
		"mode: token-bucket, delay: 1":           "delay: does not apply",
		"mode: token-bucket, nodelay: true":      "nodelay: does not apply",
		"mode: sliding-log, buckets: 2":          "buckets: does not apply",
		"mode: smooth, sentinel_window: true":    "sentinel_window: does not apply",
		"buckets: 0":                             "buckets: must be above 0",
		"buckets: 2.5":                           "not a whole number",
		"buckets: 1001":                          "from 1 to 1000",
		"mode: token-bucket, burst: 0":           "burst: must be above 0",
		"mode: token-bucket, burst: -1":          "burst: must be from 0",
		"mode: smooth, max_wait: 500":            "needs a unit",
		"mode: smooth, max_wait: 31d":            "from 0s to 30d",
		"mode: smooth, max_wait: 0.1ns":          "less than a nanosecond",
		"mode: warm-up, warm_up: 0s":             "warm_up: must be above 0",
		"mode: warm-up, cold_factor: 1":          "must be above 1",
		"mode: leaky-bucket, burst: 2, delay: 3": "from 0 to burst (2)",
		"mode: leaky-bucket, burst: 2, delay: 1, nodelay: true": "not both",
		"if_missing: skip":                      "if_missing: needs per",
		"overrides: {a: 1/s}":                   "overrides: needs per",
		"max_keys: 5":                           "max_keys: needs per",
		"per: u, if_missing: skipp":             `did you mean "skip"`,
		"per: [u, u]":                           "twice",
		`per: "u, v"`:                           "as a list",
		"per: [[u]]":                            "not a list",
		`per: [u, v], overrides: {'a\,b': 1/s}`: "must be 2 values",
		"match: {plan: [[a], b]}":               "takes a single value",
		"match: {plan:free}":                    "has no value",
		"match: plan":                           "pairs such as",
		"except: {origin: []}":                  "has no values",
		"match: {a: b}, except: {a: b}":         "would never apply",
		"scope: global":                         "use one of cluster, local",
		"scope: local, per_node: true":          "per_node: does not apply",
		"scope: local, fallback: allow":         "fallback: does not apply",
		"scope: local, strict: true":            "strict: does not apply",
		"scope: local, flow_id: 1":              "flow_id: does not apply",
		"fallback: alow":                        `did you mean "allow"`,
		"fallback: nothing":                     "or a limit such as",
		"fallback: 5":                           "fallback: 5 has no window",
		"strict: true, fallback: share":         "must be block",
		"strict: maybe":                         "neither true nor false",
		"flow_id: -1":                           "must be above 0",
		"flow_id: 9223372036854775808":          "too large",
		"flow_id: 1, per: [u, v]":               "at most one per label",
		"related: a":                            "another resource",
		"related: b, scope: cluster":            "only with scope: local",
		"related: b, mode: throttling":          "which queues",
	} {
		t.Run(fields, func(t *testing.T) { refused(t, "rules: [{resource: a, limit: 1/s, "+fields+"}]", want) })
	}
}

func TestInvalidEntries(t *testing.T) {
	for text, want := range map[string]string{
		`rules: [{limit: 1/s}]`:                                                                 "resource: is missing",
		`rules: [{resource: "a ", limit: 1/s}]`:                                                 "ends with a space",
		`rules: [{resource: a, limit: 1, mode: concurrency, strict: true}]`:                     "strict: does not apply",
		`rules: [{pattern: "*", limit: 1/s}]`:                                                   "not an RE2 expression",
		`rules: [{pattern: "a)|(b", limit: 1/s}]`:                                               "not an RE2 expression",
		`rules: [{pattern: '\Qa', limit: 1/s}]`:                                                 "not an RE2 expression",
		`rules: [{resource: a, limit: 1/s, flow_id: 7}, {resource: b, limit: 1/s, flow_id: 7}]`: "7 is also the flow_id of rules[0]",
		`{rules: [{resource: a, limit: 1/s}], access: [{name: a, resource: b, deny: c}]}`:       `"a" is also the name of rules[0]`,
		`breakers: [{resource: a, threshold: 1}]`:                                               "strategy: is missing",
		`breakers: [{resource: a, strategy: error-count}]`:                                      "threshold: is missing",
		`breakers: [{resource: a, strategy: error-ratio, threshold: 50}]`:                       "from 0 to 1",
		`breakers: [{resource: a, strategy: slow-ratio, threshold: 1}]`:                         "slow_call: is missing",
		`breakers: [{resource: a, strategy: error-count, threshold: 1, slow_call: 1s}]`:         "only to strategy slow-ratio",
		`breakers: [{resource: a, strategy: error-count, threshold: 1, open_for: 0}]`:           "must be above 0",
		`breakers: [{resource: a, default: true, strategy: error-count, threshold: 1}]`:         "takes no resource",
		`access: [{resource: a, allow: []}]`:                                                    "at least one value",
		`access: [{resource: a, allow: b, deny: c}]`:                                            "not both",
	} {
		t.Run(text, func(t *testing.T) { refused(t, text, want) })
	}
}

func TestEveryBadEntryIsListed(t *testing.T) {
	for entries, want := range map[int]int{3: 3, 500: 20} {
		for _, entry := range []string{"- {resource: a, limt: 1/s}\n", "- {limit: 1/s}\n"} {
			_, err := rules.Parse([]byte("rules:\n" + strings.Repeat(entry, entries)))
			if err == nil || len(strings.Split(err.Error(), "\n")) != want {
				t.Errorf("%d bad entries gave %v, want %d lines", entries, err, want)
			}
		}
	}
}

func TestErrorsAreSafeToPrint(t *testing.T) {
	for _, text := range []string{
		`rules: [{pattern: "\u202e(", limit: 1/s}]`,
		`rules: [{resource: a, limit: 1/s, per: u, overrides: {"\u202e": 5}}]`,
		`rules: [{"\e[2J": 1}]`,
		`[{"resource": "\u001b[2J", "count": 1}]`,
		`{"success": true, "data": [{"rule": {}, "\u001b": 1}]}`,
	} {
		if _, err := rules.Parse([]byte(text)); err == nil || strings.ContainsAny(err.Error(), "\x1b\u202e") {
			t.Errorf("%s gave %q", text, err)
		}
	}
}

func TestAJSONCommentAtTheTopOfYAMLIsNamed(t *testing.T) {
	for _, comment := range []string{"// exported", "/* exported */"} {
		_, err := rules.Parse([]byte("\n" + comment + "\nrules: []\n"))
		var e *rules.Error
		if !errors.As(err, &e) || e.Line != 2 || !strings.Contains(e.Message, `a comment begins with "#"`) {
			t.Errorf("%s: %v", comment, err)
		}
	}
}
