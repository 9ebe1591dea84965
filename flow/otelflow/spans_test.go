package otelflow_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/otelflow"
)

func TestRefusalsAndWaitsAreEventsOnTheCallersSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctl, recorder := newController(t), tracetest.NewSpanRecorder()
		otelflow.MarkSpans(ctl)
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		ctx, span := provider.Tracer("test").Start(t.Context(), "request")

		mail := flow.Request{Resource: "mail"}
		ctl.Acquire(ctx, mail) // admitted at once
		ctl.Peek(ctx, mail)
		ctl.Try(t.Context(), mail) // refused, outside the span
		ctl.Try(ctx, mail)
		ctl.Acquire(ctx, mail)
		tooMany := login()
		tooMany.Count = 2
		ctl.Try(ctx, tooMany)
		span.End()

		var got []string
		for _, event := range recorder.Ended()[0].Events() {
			set := attribute.NewSet(event.Attributes...)
			got = append(got, event.Name+" "+set.Encoded(attribute.DefaultEncoder()))
		}
		want := []string{
			"sluice.refused sluice.reason=limit,sluice.retry_after=1,sluice.rule=mail,sluice.source=local",
			"sluice.queued sluice.rule=mail,sluice.source=local,sluice.wait=1",
			"sluice.refused sluice.reason=too-large,sluice.rule=login,sluice.source=local",
		}
		if !slices.Equal(got, want) {
			t.Errorf("the events are\n%q, want\n%q", got, want)
		}
	})
}
