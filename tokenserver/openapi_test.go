package tokenserver_test

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

type openAPI struct {
	Paths      map[string]map[string]any
	Components struct{ Schemas map[string]any }
}

func readOpenAPI(t *testing.T) (file openAPI) {
	text, err := os.ReadFile("../api/openapi.yaml")
	check(t, err)
	// The schemas are to be the definitions of a JSON Schema.
	check(t, yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "#/components/schemas/", "#/$defs/")), &file))
	return file
}

// conforms fails the test unless a JSON document fits the named schema.
func (file openAPI) conforms(t *testing.T, name, document string) {
	t.Helper()
	text, err := json.Marshal(map[string]any{"$ref": "#/$defs/" + name, "$defs": file.Components.Schemas})
	check(t, err)
	var schema jsonschema.Schema
	check(t, json.Unmarshal(text, &schema))
	for _, definition := range schema.Defs {
		if len(definition.Required) > 0 { // so that a field which the file leaves out is noticed
			definition.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
		}
	}
	resolved, err := schema.Resolve(nil)
	check(t, err)
	var value any
	check(t, json.Unmarshal([]byte(document), &value))
	if err := resolved.Validate(value); err != nil {
		t.Errorf("%s is no %s: %v", document, name, err)
	}
}

func TestOpenAPIHasEveryRoute(t *testing.T) {
	var described []string
	for path, methods := range readOpenAPI(t).Paths {
		for method := range methods {
			if method != "parameters" {
				described = append(described, strings.ToUpper(method)+" "+strings.Replace(path, "{name}", "{name...}", 1))
			}
		}
	}
	// The console's pages, the token stream and the routes that Envoy's service defines.
	others := []string{"GET /{$}", "GET /console/{file}", "GET /v1/tokens", "POST /json", "GET /healthcheck"}
	sameKeys(t, slices.Concat(described, others), routeTable())
}

func TestOpenAPIDescribesQuotas(t *testing.T) {
	set, err := rules.Parse([]byte(`rules:
  - {name: tokens, resource: chat, per: tenant, unit: tokens, limit: 1000/month}
  - {name: streams, resource: chat, per: tenant, mode: concurrency, limit: 5}`))
	check(t, err)
	node := startNode(t, tokenserver.Config{Listen: "127.0.0.1:0", Rules: set})
	awaitReady(t, node)
	file, web := readOpenAPI(t), webClient(t, nil)

	const chat = `"resource": "chat", "labels": {"tenant": "acme"}, "costs": {"tokens": 10}, "limits": {"tokens": 50}`
	var admission struct{ Ticket string }
	for _, call := range []struct{ route, body, request, answer string }{
		{"POST /v1/acquire", `{"requests": [{` + chat + `}], "ttl": "1m", "peek": false}`, "AcquireRequest", "Decision"},
		{"POST /v1/renew", `{"ticket": "TICKET", "ttl": "2m"}`, "RenewRequest", "Renewed"},
		{"POST /v1/done", `{"ticket": "TICKET", "costs": {"tokens": 7}, "count": 1, "failed": true}`, "DoneRequest", "Done"},
		{"POST /v1/charge", `{` + chat + `, "id": "job"}`, "AcquireRequest", "Charged"},
		{"POST /v1/keys/block?rule=tokens&key=acme&for=1h", "", "", "Budget"},
		{"POST /v1/acquire", `{` + chat + `}`, "AcquireRequest", "Decision"},
		{"POST /v1/usage", `{` + chat + `}`, "AcquireRequest", "Usage"},
		{"GET /v1/keys?rule=tokens", "", "", "KeyPage"},
		{"GET /v1/keys/usage?key=acme", "", "", "KeyUsage"},
		{"POST /v1/renew", `{"ticket": "TICKET"}`, "RenewRequest", "Error"},
	} {
		method, target, _ := strings.Cut(call.route, " ")
		body := strings.Replace(call.body, "TICKET", admission.Ticket, 1)
		if body != "" {
			file.conforms(t, call.request, body)
		}
		_, answer := fetch(t, web, method, "http://"+node.Addr()+target, body, http.Header{})
		file.conforms(t, call.answer, answer)
		check(t, json.Unmarshal([]byte(answer), &admission))
	}
}
