package promflow

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

func newController(t *testing.T) *flow.Controller {
	t.Helper()
	set, err := rules.Parse([]byte(`
rules:
  - {name: '预约 "per" user', pattern: 'shop/.*', per: user, limit: 1/h}
  - {name: trial, pattern: 'shop/.*', limit: 0/s, shadow: true}
  - {name: unused, resource: unused, limit: 1/h}
breakers:
  - {name: db, pattern: 'db/.*', strategy: error-count, threshold: 1, min_requests: 1, window: 1h, open_for: 1h}
`))
	if err != nil {
		t.Fatal(err)
	}
	ctl, err := flow.New(set)
	if err != nil {
		t.Fatal(err)
	}
	return ctl
}

// use makes three failing calls for each of so many users, and of so many tables.
func use(t *testing.T, ctl *flow.Controller, from, to int) {
	for i := from; i < to; i++ {
		for range 3 {
			for _, prefix := range []string{"shop/", "db/"} {
				d := ctl.Try(t.Context(), flow.Request{Resource: fmt.Sprint(prefix, i), Labels: map[string]string{"user": fmt.Sprint(i)}})
				d.Done(errors.New("failed"))
			}
		}
	}
}

func TestTrafficAddsNoSeries(t *testing.T) {
	ctl := newController(t)
	c := NewCollector(ctl)
	use(t, ctl, 0, 1)
	before := testutil.CollectAndCount(c)
	use(t, ctl, 1, 500)
	if after := testutil.CollectAndCount(c); after != before {
		t.Errorf("%d series grew to %d", before, after)
	}
	const want = `
# HELP sluice_breaker_open Resources for which the breaker is open.
# TYPE sluice_breaker_open gauge
sluice_breaker_open{breaker="db"} 500
# HELP sluice_rule_admitted_total Tokens admitted, including those that a shadow rule would have refused.
# TYPE sluice_rule_admitted_total counter
sluice_rule_admitted_total{rule="trial"} 500
sluice_rule_admitted_total{rule="预约 \"per\" user"} 500
# HELP sluice_rule_refused_total Tokens refused.
# TYPE sluice_rule_refused_total counter
sluice_rule_refused_total{rule="trial"} 0
sluice_rule_refused_total{rule="预约 \"per\" user"} 1000
`
	if err := testutil.CollectAndCompare(c, strings.NewReader(want), "sluice_breaker_open", "sluice_rule_admitted_total", "sluice_rule_refused_total"); err != nil {
		t.Error(err)
	}
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestTwoControllersShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"inbound", "outbound"} {
		ctl := newController(t)
		use(t, ctl, 0, 1)
		registry.MustRegister(prometheus.WrapCollectorWith(prometheus.Labels{"controller": name}, NewCollector(ctl)))
	}
	if n, err := testutil.GatherAndCount(registry, "sluice_rule_refused_total"); n != 4 || err != nil {
		t.Errorf("%d series, %v; want 2 rules in each of 2 controllers", n, err)
	}
}
