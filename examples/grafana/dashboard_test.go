package grafana_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

type query struct{ Expr, LegendFormat string }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// queries returns those of the panels, and those of the variables in the same shape.
func queries(t *testing.T) (all []query) {
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct{ List []struct{ Query string } }
	}
	data, err := os.ReadFile("sluice.json")
	check(t, err)
	check(t, json.Unmarshal(data, &dashboard))
	for _, panel := range dashboard.Panels {
		all = append(all, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if m := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); m != nil {
			all = append(all, query{m[1], "{{" + m[2] + "}}"})
		}
	}
	if len(all) < 20 {
		t.Fatalf("found only %d queries", len(all))
	}
	return all
}

func captures(pattern, text string) (all []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, m[1])
	}
	return all
}

// mismatches lists what a query takes for granted and a scrape does not bear out.
func (q query) mismatches(scrape string) (problems []string) {
	labels := append(captures(`(\w+)=~`, q.Expr), captures(`{{(\w+)}}`, q.LegendFormat)...)
	for _, list := range captures(`by \((.*?)\)`, q.Expr) {
		labels = append(labels, strings.Split(list, ", ")...)
	}
	metrics := captures(`\b(sluice_\w+)(?:\{|$)`, q.Expr)
	if len(metrics) == 0 {
		return []string{q.Expr + " names no metric"}
	}
	for _, metric := range metrics {
		series := captures(`(?m)^(`+metric+`[{ ].*)$`, scrape)
		if len(series) == 0 {
			problems = append(problems, metric+" is not exported")
			continue
		}
		if isCounter := strings.Contains(scrape, "# TYPE "+metric+" counter"); isCounter != strings.Contains(q.Expr, "rate("+metric) && !q.listsValues() {
			problems = append(problems, metric+": a counter needs rate, and a gauge must not have it")
		}
		for _, label := range labels {
			// Prometheus adds job and instance.
			if label != "job" && label != "instance" && !regexp.MustCompile(`[{,]`+label+`="`).MatchString(series[0]) {
				problems = append(problems, metric+" has no label "+label)
			}
		}
	}
	return problems
}

// listsValues reports a query that is a bare selector, as those of variables are.
func (q query) listsValues() bool { return !strings.Contains(q.Expr, "(") }

func TestEveryQueryFitsWhatANodeExports(t *testing.T) {
	set, err := rules.Parse([]byte("rules: [{resource: book, limit: 3/s}, {resource: login, per: user, limit: 3/h}]"))
	check(t, err)
	node, err := tokenserver.Start(tokenserver.Config{Listen: "127.0.0.1:0", Rules: set, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	defer node.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	check(t, node.WaitReady(ctx))
	misspelt, err := node.ControllerFor("shpo")
	check(t, err)

	all := queries(t)
	for { // the fleet's series appear with the first reports of traffic
		for _, resource := range []string{"book", "login", "search"} {
			request := flow.Request{Resource: resource, Labels: map[string]string{"user": "ann"}}
			node.Controller().Try(ctx, request)
			misspelt.Try(ctx, request)
		}
		response, err := http.Get("http://" + node.Addr() + "/metrics")
		check(t, err)
		scrape, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		var problems []string
		for _, q := range all {
			problems = append(problems, q.mismatches(string(scrape))...)
		}
		if len(problems) == 0 {
			return
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			t.Fatal(strings.Join(problems, "\n"))
		}
	}
}

func TestEveryQueryIsPromQL(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	check(t, err)
	file := "groups:\n- name: dashboard\n  rules:\n"
	for i, q := range queries(t) {
		file += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(q.Expr, "$__rate_interval", "1m"))
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	check(t, os.WriteFile(path, []byte(file), 0o600))
	if out, err := exec.CommandContext(t.Context(), promtool, "check", "rules", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
