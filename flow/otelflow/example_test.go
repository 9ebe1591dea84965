package otelflow_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/otelflow"
	"github.com/sluice/sluice/rules"
)

func ExampleMarkSpans() {
	set, err := rules.Parse([]byte("rules: [{name: export, resource: export, limit: 1/h}]"))
	if err != nil {
		log.Fatal(err)
	}
	ctl, err := flow.New(set)
	if err != nil {
		log.Fatal(err)
	}
	otelflow.MarkSpans(ctl)

	recorder := tracetest.NewSpanRecorder() // in place of an exporter
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("shop")
	ctx, span := tracer.Start(context.Background(), "export twice")
	for range 2 {
		ctl.Try(ctx, flow.Request{Resource: "export"})
	}
	span.End()

	for _, event := range recorder.Ended()[0].Events() {
		fmt.Println(event.Name, event.Attributes[0].Value.AsString())
	}
	// Output: sluice.refused export
}
