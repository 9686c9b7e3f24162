package bench

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/inferlat/inferlat/span"
)

var fiveStages = [...]string{span.Preprocess, span.Queue, span.Prefill, span.Decode, span.Postprocess}

// BenchmarkRequest times a request and five stages, untraced. The peers' labels are looked up
// beforehand unless the name says otherwise, and they do nothing else. inferlat also does all that
// a default Recorder does.
func BenchmarkRequest(b *testing.B) {
	run := func(name string, request func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					request()
				}
			})
		})
	}

	rec := newRecorder(b)
	run("inferlat", func() {
		ctx, req := rec.Start(context.Background(), "chat")
		for _, stage := range fiveStages {
			span.Time(ctx, stage).End()
		}
		req.End()
	})
	run("prometheus-timers", prometheusTimers(native()))
	run("prometheus-timers-by-label", prometheusTimersByLabel())
	run("prometheus-timers-classic", prometheusTimers(prometheus.HistogramOpts{Name: "seconds"}))
	run("opentelemetry", openTelemetry(b))
	run("clock-reads", func() {
		start := time.Now()
		for range 2*len(fiveStages) + 1 {
			_ = time.Since(start)
		}
	})
}

func prometheusTimers(opts prometheus.HistogramOpts) func() {
	vec := prometheus.NewHistogramVec(opts, []string{"op", "model", "stage"})
	total := vec.WithLabelValues("chat", "llama", "total")
	var stages []prometheus.Observer
	for _, stage := range fiveStages {
		stages = append(stages, vec.WithLabelValues("chat", "llama", stage))
	}
	return func() {
		request := prometheus.NewTimer(total)
		for _, stage := range stages {
			prometheus.NewTimer(stage).ObserveDuration()
		}
		request.ObserveDuration()
	}
}

// prometheusTimersByLabel looks its histograms up for each request, as a service with several
// models must, and as inferlat does.
func prometheusTimersByLabel() func() {
	vec := prometheus.NewHistogramVec(native(), []string{"op", "model", "stage"})
	return func() {
		request := prometheus.NewTimer(vec.WithLabelValues("chat", "llama", "total"))
		for _, stage := range fiveStages {
			prometheus.NewTimer(vec.WithLabelValues("chat", "llama", stage)).ObserveDuration()
		}
		request.ObserveDuration()
	}
}

// openTelemetry has an unsampled span and a histogram value for the request and for each stage.
func openTelemetry(tb testing.TB) func() {
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())).Tracer("bench")
	histogram, err := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()), sdkmetric.WithView(
		sdkmetric.NewView(sdkmetric.Instrument{Name: "*"}, sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 4096, MaxScale: 6}}),
	)).Meter("bench").Float64Histogram("seconds")
	require.NoError(tb, err)
	labels := func(stage string) []metric.RecordOption {
		return []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(
			attribute.String("op", "chat"), attribute.String("model", "llama"), attribute.String("stage", stage)))}
	}
	total := labels("total")
	var stages [len(fiveStages)][]metric.RecordOption
	for i, stage := range fiveStages {
		stages[i] = labels(stage)
	}
	return func() {
		start := time.Now()
		ctx, request := tracer.Start(context.Background(), "chat")
		for i, name := range fiveStages {
			from := time.Since(start)
			ctx, stage := tracer.Start(ctx, name)
			stage.End()
			histogram.Record(ctx, (time.Since(start) - from).Seconds(), stages[i]...)
		}
		request.End()
		histogram.Record(ctx, time.Since(start).Seconds(), total...)
	}
}

// BenchmarkChunk streams without end, so each gap is also folded into a sketch.
func BenchmarkChunk(b *testing.B) {
	b.Run("inferlat", func(b *testing.B) {
		rec := newRecorder(b)
		_, req := rec.Start(context.Background(), "chat")
		b.ReportAllocs()
		for b.Loop() {
			req.Chunk()
		}
	})
	b.Run("clock-read", func(b *testing.B) {
		start := time.Now()
		for b.Loop() {
			_ = time.Since(start)
		}
	})
}
