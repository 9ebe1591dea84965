package metrics_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// scrapeUntil scrapes the node until it exports every one of the lines.
func scrapeUntil(t *testing.T, node *tokenserver.Node, lines ...string) string {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		response, err := http.Get("http://" + node.Addr() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		exported := strings.Split(string(body), "\n")
		missing := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(exported, line) })
		if len(missing) == 0 {
			return string(body)
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("%v: %q missing from\n%s", err, missing, body)
		}
	}
}

func TestANodeExportsWhatTheAlertsAndTheManualName(t *testing.T) {
	set, err := rules.Parse([]byte(`
namespace: shop
rules:
  - {name: 预约"确认, resource: book, limit: 3/h}
  - {name: jobs, resource: job, mode: concurrency, limit: 3}
  - {name: idle, resource: unused, limit: 3/h}
  - {name: unlabelled, resource: login, per: user, limit: 3/h}
breakers: [{resource: book, strategy: error-count, threshold: 100}]`))
	if err != nil {
		t.Fatal(err)
	}
	node, err := tokenserver.Start(tokenserver.Config{
		Listen: "127.0.0.1:0", HeartbeatTimeout: 100 * time.Millisecond, Timeout: 30 * time.Second, Logger: slog.New(slog.DiscardHandler), Namespace: "shop",
	})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := node.WaitReady(ctx); err != nil {
		t.Fatal(err)
	}
	if _, err := node.PushRules(ctx, set); err != nil {
		t.Fatal(err)
	}
	misspelt, err := node.ControllerFor("shpo")
	if err != nil {
		t.Fatal(err)
	}
	for range 10 {
		node.Controller().Try(ctx, flow.Request{Resource: "book"})
		node.Controller().Try(ctx, flow.Request{Resource: "login"})
		node.Controller().Try(ctx, flow.Request{Resource: "search"})
		misspelt.Try(ctx, flow.Request{Resource: "book"})
	}

	ticketed, err := http.Post("http://"+node.Addr()+"/v1/acquire?namespace=shop", "application/json", strings.NewReader(`{"resource": "job", "ttl": "1h"}`))
	if err != nil {
		t.Fatal(err)
	}
	_ = ticketed.Body.Close()

	body := scrapeUntil(t, node,
		`sluice_tickets_open{sluice_namespace="shop"} 1`,
		`sluice_node_is_leader 1`,
		`sluice_node_voters 1`,
		`sluice_node_voters_down 0`,
		`sluice_node_unknown_namespaces 1`,
		`sluice_fleet_uncovered_requests_total{sluice_namespace="shop"} 10`,
		`sluice_fleet_rule_idle{rule="idle",sluice_namespace="shop"} 1`,
		`sluice_fleet_rule_label_missing{rule="unlabelled",sluice_namespace="shop"} 1`,
		`sluice_node_revision{sluice_namespace="shop"} 1`,
		`sluice_fleet_clients{sluice_namespace="shop"} 1`,
		`sluice_fleet_admitted_total{rule="预约\"确认",sluice_namespace="shop"} 3`,
		`sluice_fleet_refused_total{rule="预约\"确认",sluice_namespace="shop"} 7`,
		`sluice_rule_refused_total{rule="预约\"确认",sluice_namespace="shop"} 7`,
		`sluice_client_fallback{sluice_namespace="shop"} 0`,
	)
	if problems, err := promlint.New(strings.NewReader(body)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}

	metric := regexp.MustCompile(`\bsluice_[a-z_]+[a-z]\b`)
	exported := metric.FindAllString(body, -1)
	documented := metric.FindAllString(read(t, "../../../docs/monitoring.md"), -1)
	for _, name := range append(metric.FindAllString(read(t, "../../../examples/prometheus/alerts.yaml"), -1), documented...) {
		if !slices.Contains(exported, name) {
			t.Errorf("%s is not exported", name)
		}
	}
	for _, name := range slices.Compact(exported) {
		if !slices.Contains(documented, name) {
			t.Errorf("%s is not in the manual", name)
		}
	}
}
