// Package otelflow reports a flow.Controller through OpenTelemetry: its counts as
// metrics, and each refusal or wait as an event on the caller's span.
//
// The metrics are those of package promflow. Their only attributes are the names of
// rules and breakers, so traffic cannot add series. Keys and labels reach neither
// metrics nor spans.
package otelflow

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/figures"
)

const scope = "github.com/sluice/sluice/flow/otelflow"

// RegisterMetrics has a provider read ctl.Stats at each collection, which adds nothing
// to the cost of a decision. To tell several controllers apart, give each attributes of
// its own. The registration keeps the controller alive until it is unregistered.
func RegisterMetrics(ctl *flow.Controller, provider metric.MeterProvider, attributes ...attribute.KeyValue) (metric.Registration, error) {
	meter, reader := provider.Meter(scope), figures.NewReader(ctl)
	instruments := map[string]metric.Float64Observable{}
	var all []metric.Observable
	for _, f := range reader.Figures() {
		made, err := instrument(meter, f)
		if err != nil {
			return nil, fmt.Errorf("otelflow: %s: %w", f.Name, err)
		}
		instruments[f.Name], all = made, append(all, made)
	}
	common := metric.WithAttributes(attributes...)
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		reader.Read(func(f figures.Figure, value float64, label string) {
			options := []metric.ObserveOption{common}
			if f.Label != "" {
				options = append(options, metric.WithAttributes(attribute.String(f.Label, label)))
			}
			observer.ObserveFloat64(instruments[f.Name], value, options...)
		})
		return nil
	}, all...)
}

func instrument(meter metric.Meter, f figures.Figure) (metric.Float64Observable, error) {
	help, unit := metric.WithDescription(f.Help), metric.WithUnit("")
	if f.Seconds {
		unit = metric.WithUnit("s")
	}
	if f.Counter {
		return meter.Float64ObservableCounter(f.Name, help, unit)
	}
	return meter.Float64ObservableGauge(f.Name, help, unit)
}
