package bench

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/inferlat/inferlat/latency/latencyhttp"
)

// nullWriter costs nothing, so that the middleware is all that is timed.
type nullWriter struct{ header http.Header }

func (w nullWriter) Header() http.Header       { return w.header }
func (nullWriter) Write(p []byte) (int, error) { return len(p), nil }
func (nullWriter) WriteHeader(int)             {}
func (nullWriter) Flush()                      {}

// BenchmarkMiddleware serves one route with an empty handler. The job is the route's latency by
// outcome, to within 0.55%, with no tracing. inferlat also judges the default objectives.
func BenchmarkMiddleware(b *testing.B) {
	const route = "POST /v1/chat/completions"
	empty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	run := func(b *testing.B, h http.Handler) {
		b.ReportAllocs()
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			w, r := http.ResponseWriter(nullWriter{http.Header{}}), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil)
			r.Pattern = route // as a ServeMux leaves it
			for pb.Next() {
				h.ServeHTTP(w, r)
			}
		})
	}

	b.Run("inferlat", func(b *testing.B) {
		rec := newRecorder(b)
		run(b, latencyhttp.Handler(rec, empty))
		b.StopTimer()
		require.EqualValues(b, b.N, rec.Snapshot().Select(route, "").Total.Count())
	})

	// One native histogram, which also counts the requests, and the gauge of those in flight.
	b.Run("promhttp", func(b *testing.B) {
		durations := prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "request_seconds", ConstLabels: prometheus.Labels{"route": route}, NativeHistogramBucketFactor: 1.011,
		}, []string{"code"})
		inFlight := prometheus.NewGauge(prometheus.GaugeOpts{Name: "requests_in_flight"})
		run(b, promhttp.InstrumentHandlerInFlight(inFlight, promhttp.InstrumentHandlerDuration(durations, empty)))
	})

	// The duration alone: its histograms of body sizes are dropped, and its tracer does nothing.
	b.Run("otelhttp", func(b *testing.B) {
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()), sdkmetric.WithView(
			sdkmetric.NewView(sdkmetric.Instrument{Name: "*.size"}, sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}}),
			sdkmetric.NewView(sdkmetric.Instrument{Name: "*.duration"},
				sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 4096, MaxScale: 6}}),
		))
		run(b, otelhttp.NewHandler(empty, route, otelhttp.WithMeterProvider(meters), otelhttp.WithTracerProvider(noop.NewTracerProvider())))
	})
}
