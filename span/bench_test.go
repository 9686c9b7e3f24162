package span_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/inferlat/inferlat/span"
)

func BenchmarkRequest(b *testing.B) {
	for name, cfg := range map[string]span.Config{
		"untraced":  {},
		"unsampled": {TracerProvider: sdk.NewTracerProvider(sdk.WithSampler(sdk.NeverSample()))},
		"sampled":   {TracerProvider: sdk.NewTracerProvider()},
	} {
		tracer := span.NewTracer(cfg)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ctx, req := tracer.Start(context.Background(), "chat")
				for _, stage := range [...]string{span.Preprocess, span.Queue, span.Prefill, span.Decode, span.Postprocess} {
					span.Time(ctx, stage).End()
				}
				req.End()
			}
		})
	}
}

func BenchmarkChunk(b *testing.B) {
	_, req := span.NewTracer(span.Config{}).Start(context.Background(), "chat")
	b.ReportAllocs()
	for b.Loop() {
		req.Chunk()
	}
}

// BenchmarkManyStages reports the time per stage, which should not grow with their number.
func BenchmarkManyStages(b *testing.B) {
	tracer := span.NewTracer(span.Config{})
	for _, overlap := range []time.Duration{1, 8} {
		for _, n := range []time.Duration{10, 100, 1000} {
			b.Run(fmt.Sprintf("overlap=%d/stages=%d", overlap, n), func(b *testing.B) {
				for b.Loop() {
					ctx, req := tracer.StartAt(context.Background(), "agent", epoch)
					ctx = addStage(ctx, span.Inference, 0, n)
					for i := range n {
						addStage(ctx, "tool", i, i+overlap)
					}
					req.EndAt(at(n))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/stage")
			})
		}
	}
}
