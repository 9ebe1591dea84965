package otelflow

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/tokens"
)

// MarkSpans makes ctl add an event to the span in a caller's context: "sluice.refused"
// for each refusal, and "sluice.queued" for each request that is admitted after a wait.
// A Peek adds none. Other admissions cost no more than before, and the span's status is
// left to the caller. It lasts for the life of ctl, and a second call changes nothing.
func MarkSpans(ctl *flow.Controller) { tokens.Inside(ctl).Observe(mark) }

func mark(ctx context.Context, d flow.Decision) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attributes := []attribute.KeyValue{attribute.String("sluice.rule", d.Rule), attribute.Stringer("sluice.source", d.Source)}
	if d.Allowed {
		span.AddEvent("sluice.queued", trace.WithAttributes(append(attributes, attribute.Float64("sluice.wait", d.Wait.Seconds()))...))
		return
	}
	attributes = append(attributes, attribute.Stringer("sluice.reason", d.Reason))
	if d.RetryAfter > 0 {
		attributes = append(attributes, attribute.Float64("sluice.retry_after", d.RetryAfter.Seconds()))
	}
	span.AddEvent("sluice.refused", trace.WithAttributes(attributes...))
}
