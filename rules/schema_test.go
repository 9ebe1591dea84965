package rules_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/rules"
)

func schema(t *testing.T) *jsonschema.Resolved {
	t.Helper()
	var s jsonschema.Schema
	if err := json.Unmarshal(rules.Schema(), &s); err != nil {
		t.Fatal(err)
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func validate(t *testing.T, s *jsonschema.Resolved, file string) error {
	t.Helper()
	var document any
	if err := yaml.Unmarshal([]byte(file), &document); err != nil {
		t.Fatal(err)
	}
	return s.Validate(document)
}

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	s := schema(t)
	for _, file := range []string{
		read(t, "everything.yaml"), string(resolve(t, everything()).YAML()), "rules: []", "rules: []\nbreakers:\nsystem:",
		`{"$schema": "./sluice.schema.json", "rules": []}`,
		oneRule("limit: 1_000 / minute, mode: Token-Bucket, burst: '5', per: 007, shadow: Yes"),
		oneRule("limit: 10r/s, mode: throttling, max_wait: 0, fallback: BLOCK"),
		oneRule("limit: 1/s, ban: 1h 30 minutes, match: {a: true, b: [1, {pattern: x}]}"),
		oneRule("limit: 5, mode: concurrency, fallback: 2"),

		"rule: []", "rules: {}", "rules: [{resource: a}]", oneRule("limit: fast"), oneRule("limit: 1/s, colour: red"),
		oneRule("limit: 1/s, mode: throtling"), oneRule("limit: 1/s, ban: 15"), oneRule("limit: 1/s, shadow: maybe"),
		oneRule("limit: 1/s, buckets: 1.5"), oneRule("limit: 1/s, match: {a: {regex: x}}"), oneRule("limit: 1/s, per: {a: b}"),
		oneRule("limit: 1/s, per: u, if_missing: refuse"), oneRule("limit: 1/s, per: u, tiers: {label: p}"),
		"access: [{resource: a, allow: b, if_missing: share}]", "breakers: [{resource: a, strategy: error-count}]",
	} {
		_, parseErr := rules.Parse([]byte(file))
		if schemaErr := validate(t, s, file); (parseErr == nil) != (schemaErr == nil) {
			t.Errorf("%.200s\nthe parser: %v\nthe schema: %v", file, parseErr, schemaErr)
		}
	}
}

// Whatever value the parser takes for a field, an editor must not mark it as wrong.
func TestTheSchemaAcceptsEveryValueThatTheParserReads(t *testing.T) {
	s := schema(t)
	values := []string{
		`1`, `0`, `0.5`, `"1e3"`, `true`, `"off"`, `"x"`, `"2s"`, `"2/s"`, `"2/month"`, `["x"]`, `{"pattern": "x"}`,
		`{"x": "2/s"}`, `{"x": ["y"]}`, `{"label": "x", "limits": {"y": "2/s"}}`,
	}
	for name, field := range s.Schema().Properties["rules"].Items.Properties {
		if field.Description == "" {
			t.Errorf("%s has no description", name)
		}
		if len(field.AnyOf) > 0 && field.AnyOf[0].Enum != nil { // reading leaves keywords to Resolved
			continue
		}
		taken := 0
		for _, value := range values {
			entry := fmt.Sprintf(`{%q: %s, "limit": "1/s"}`, name, value)
			if name == "limit" {
				entry = `{"limit": ` + value + `}`
			}
			if json.Unmarshal([]byte(entry), new(rules.Rule)) != nil {
				continue
			}
			taken++
			if err := validate(t, s, `{"rules": [`+entry+`]}`); err != nil {
				t.Errorf("%s: %v", entry, err)
			}
		}
		if taken == 0 {
			t.Errorf("the parser takes no value for %s", name)
		}
	}
}
