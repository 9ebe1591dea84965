package otelflow_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/otelflow"
	"github.com/sluice/sluice/flow/promflow"
	"github.com/sluice/sluice/rules"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newController(t *testing.T) *flow.Controller {
	set, err := rules.Parse([]byte(`
rules:
  - {name: login, resource: login, per: user, limit: 1/h}
  - {name: mail, resource: mail, limit: 1/s, mode: throttling, max_wait: 5s}
breakers:
  - {name: db, resource: db, strategy: error-count, threshold: 1, min_requests: 1, window: 1h, open_for: 1h}`))
	check(t, err)
	ctl, err := flow.New(set)
	check(t, err)
	return ctl
}

func login() flow.Request {
	return flow.Request{Resource: "login", Labels: map[string]string{"user": "ann"}}
}

// collect returns each series under the name that an exporter to Prometheus gives it.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var collected metricdata.ResourceMetrics
	check(t, reader.Collect(t.Context(), &collected))
	series := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			name := strings.ReplaceAll(m.Name, ".", "_") + map[string]string{"s": "_seconds"}[m.Unit]
			var points []metricdata.DataPoint[float64]
			switch data := m.Data.(type) {
			case metricdata.Sum[float64]:
				name, points = name+"_total", data.DataPoints
			case metricdata.Gauge[float64]:
				points = data.DataPoints
			}
			for _, p := range points {
				series[name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
			}
		}
	}
	return series
}

func TestTheFiguresAreThoseOfPromflow(t *testing.T) {
	reader, registry := sdkmetric.NewManualReader(), prometheus.NewRegistry()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	var registrations []metric.Registration
	for calls, name := range map[int]string{3: "inbound", 5: "outbound"} {
		ctl := newController(t)
		registration, err := otelflow.RegisterMetrics(ctl, provider, attribute.String("controller", name))
		check(t, err)
		registrations = append(registrations, registration)
		check(t, registry.Register(prometheus.WrapCollectorWith(prometheus.Labels{"controller": name}, promflow.NewCollector(ctl))))
		for range calls {
			ctl.Try(t.Context(), login()).Done(nil)
			ctl.Try(t.Context(), flow.Request{Resource: "db"}).Done(errors.New("failed"))
		}
	}

	families, err := registry.Gather()
	check(t, err)
	want := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			var labels []string
			for _, label := range m.Label {
				labels = append(labels, fmt.Sprintf("%s=%s", label.GetName(), label.GetValue()))
			}
			want[family.GetName()+" "+strings.Join(labels, ",")] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	got := collect(t, reader)
	if !maps.Equal(got, want) || got["sluice_rule_refused_total controller=outbound,rule=login"] != 4 {
		t.Fatalf("got  %v\nwant %v", got, want)
	}

	for _, registration := range registrations {
		check(t, registration.Unregister())
	}
	if got := collect(t, reader); len(got) > 0 {
		t.Fatalf("after unregistering: %v", got)
	}
}
