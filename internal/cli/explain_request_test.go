package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestExplainAndCoverage(t *testing.T) {
	const rules = shop + "  - {name: api, resource: 'PUT /api/*', limit: 1/s}\n"
	path, n := file(t, "rules.yaml", rules), serve(t, "")
	const advice = `did you mean pattern: "PUT /api/.*"?`
	sluice(t, "rules", "check", path).fails(0, advice)
	n.call("rules", "push", path).fails(0, advice)
	n.call("rules", "set", "api", "limit=2/s").fails(0, advice)

	sluice(t, "explain", "login", "user=alice", "--rules", path).prints("alice", "1/h")
	n.call("explain", "PUT /api/items").prints("No rule of namespace default limits", `"*" stands for itself`)
	if e := decode[explanation](n.call("explain", "login", "user=alice", "--json")); len(e.Matches) != 1 || e.Matches[0].Key != "alice" {
		t.Errorf("explained as %+v", e)
	}
	n.call("explain", "login", "-n", "shpo").fails(0, "shpo")
	n.call("acquire", "checkout").prints("1 remaining")

	n.call("acquire", "chekout").prints()
	n.call("acquire", "login", "usr=alice").prints()
	n.call("acquire", "login", "-n", "shpo")
	for _, command := range []string{"status", "top"} {
		for _, phrase := range []string{"Resources without a rule: chekout (", "Rules that match nothing: api\n", "always missing: login\n", "shpo"} {
			eventually(t, command+" shows "+phrase, func() bool { return strings.Contains(n.call(command).prints(), phrase) })
		}
	}
	n.call("status", "--json").prints(`"label_missing_rules":["login"]`, `"unknown_namespaces":[{"name":"shpo"`)
}

func TestSchemaIsJSON(t *testing.T) {
	if schema := sluice(t, "rules", "schema").prints("ipv6_prefix"); !json.Valid([]byte(schema)) {
		t.Error(schema)
	}
}
