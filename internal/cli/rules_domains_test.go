package cli

import (
	"os"
	"path/filepath"
	"testing"
)

const twoDomains = `
domain: shop/edge/http
descriptors: [{key: user, rate_limit: {unit: hour, requests_per_unit: 2}}]
---
domain: blog
descriptors: [{key: path, rate_limit: {unit: day, requests_per_unit: 3}}]
`

func TestSeveralDomainsAtOnce(t *testing.T) {
	path := file(t, "config.yaml", twoDomains)
	sluice(t, "rules", "check", path).prints("for namespace shop/edge/http", "for namespace blog")
	sluice(t, "rules", "convert", path, "--format", "json").fails(2, "choose it with --namespace")
	converted := file(t, "rules.yaml", sluice(t, "rules", "convert", path).prints("limit: 2/h", "---", "limit: 3/d"))

	n := serve(t, "rules: [{resource: a, limit: 1/s}]")
	n.call("rules", "push", path).prints("Namespace shop/edge/http is now at revision 1", "Namespace blog is now at revision 1")
	n.call("rules", "push", converted).prints("Unchanged: namespace shop/edge/http", "Unchanged: namespace blog")
	n.call("rules", "get", "--namespace", "shop/edge/http").prints("descriptor(user)")
}

func TestADirectoryOfNamespacesWithItsSchema(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"shop.yaml":          "{namespace: shop, rules: [{name: a, resource: 'a*', limit: 1/s}]}",
		"llm.json":           `{"$schema": "sluice.schema.json", "namespace": "llm", "rules": [{"resource": "a", "limit": "1/s"}]}`,
		"sluice.schema.json": sluice(t, "rules", "schema").prints(),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	checked := sluice(t, "rules", "check", dir)
	checked.prints("1 rule for namespace llm", "1 rule for namespace shop")
	checked.fails(0, `warning: namespace shop: rule "a"`)
}
