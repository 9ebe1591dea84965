package envoydoor

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/door/doortest"
)

func example(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../../../examples/envoy/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Envoy is not run here, so its half of the example is only read.
func TestTheExampleLimitsLoginsAndChecksHealth(t *testing.T) {
	config := example(t, "envoy.yaml")
	for line, why := range map[string]string{
		"text: request.url_path":                          "a query would escape the rule for its path",
		"use_remote_address: true":                        "an end user could choose the address",
		"grpc_health_check: {service_name: " + HealthName: "the calls to a dead node would be admitted",
		"domain: edge":                                    "the rules would be in another namespace",
	} {
		if !strings.Contains(config, line) {
			t.Errorf("without %q, %s", line, why)
		}
	}

	e := startWith(t, doortest.Open(t), example(t, "rules.yaml"))
	for i, path := range strings.Fields("/login /login /login /login /login /login /a /b /c /d /e /f") {
		in, want := shop(entries("resource", path, "remote_address", "192.0.2.1")), ok
		if in.Domain = "edge"; i == 5 || i == 11 {
			want = over
		}
		e.expect(in, want)
	}
}
