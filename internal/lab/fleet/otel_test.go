package fleet_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencyotel"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// startCollector returns where a Collector takes OTLP over HTTP, and the file that it writes it to.
func startCollector(t *testing.T) (addr, output string) {
	path := rig.Tool(t, "otelcol", "internal/lab/otelcol/build.sh")
	addr, output = rig.Addr(t), filepath.Join(t.TempDir(), "received.json")
	rig.Start(t, "http://"+addr+"/", path, "--config", writeFile(t, "collector.yml", fmt.Sprintf(`
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {file: {path: %q, flush_interval: 100ms}}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {receivers: [otlp], exporters: [file]}
    metrics: {receivers: [otlp], exporters: [file]}
`, addr, output)))
	return addr, output
}

// A service has providers and exporters of its own, as a process would.
type service struct {
	rec   *latency.Recorder
	flush func()

	mu      sync.Mutex
	records []*span.Record
}

func newService(t *testing.T, name, collector string) *service {
	res := resource.NewSchemaless(attribute.String("service.name", name))
	spans, err := otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL("http://"+collector+"/v1/traces"))
	require.NoError(t, err)
	tracers := sdktrace.NewTracerProvider(sdktrace.WithResource(res), sdktrace.WithBatcher(spans, sdktrace.WithBlocking()))

	s := &service{}
	s.rec, err = latency.New(latency.Config{TracerProvider: tracers, Sinks: []span.Sink{span.SinkFunc(func(rec *span.Record) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.records = append(s.records, rec.Clone())
	})}})
	require.NoError(t, err)

	metrics, err := otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL("http://"+collector+"/v1/metrics"))
	require.NoError(t, err)
	producer, err := latencyotel.NewProducer(s.rec, latencyotel.Config{})
	require.NoError(t, err)
	reader := sdkmetric.NewPeriodicReader(metrics, sdkmetric.WithProducer(producer), sdkmetric.WithInterval(time.Hour))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithResource(res), sdkmetric.WithReader(reader))

	s.flush = sync.OnceFunc(func() {
		assert.NoError(t, tracers.Shutdown(context.Background()))
		assert.NoError(t, meters.Shutdown(context.Background()))
	})
	t.Cleanup(s.flush)
	return s
}

// exact returns a measure of each request of one kind, in seconds.
func (s *service) exact(kind span.Kind, measure func(*span.Record) (time.Duration, bool)) (values []float64) {
	for _, rec := range s.records {
		if d, ok := measure(rec); ok && rec.Kind == kind {
			values = append(values, d.Seconds())
		}
	}
	return values
}

// These are the parts of OTLP's JSON that the test reads.
type (
	export struct {
		ResourceSpans, ResourceMetrics []struct {
			Resource struct {
				Attributes []struct {
					Key   string
					Value struct{ StringValue string }
				}
			}
			ScopeSpans   []struct{ Spans []otlpSpan }
			ScopeMetrics []struct{ Metrics []otlpMetric }
		}
	}
	otlpSpan struct {
		TraceID, SpanID, ParentSpanID, Name string
		Kind                                int
		service                             string
	}
	otlpMetric struct {
		Name, Unit           string
		ExponentialHistogram struct {
			AggregationTemporality int
			DataPoints             []otlpPoint
		}
	}
	otlpPoint struct {
		Count    int `json:",string"`
		Scale    int
		Positive struct {
			Offset       int
			BucketCounts []string
		}
		Exemplars []struct{ TraceID, SpanID string }
	}
)

// received returns spans by their IDs, and metrics by their service and name.
func received(t require.TestingT, path string) (map[string]otlpSpan, map[[2]string]otlpMetric) {
	spans, metrics := map[string]otlpSpan{}, map[[2]string]otlpMetric{}
	for _, e := range readLines[export](t, path) {
		for _, r := range slices.Concat(e.ResourceSpans, e.ResourceMetrics) {
			service := ""
			for _, attr := range r.Resource.Attributes {
				if attr.Key == "service.name" {
					service = attr.Value.StringValue
				}
			}
			for _, scope := range r.ScopeSpans {
				for _, s := range scope.Spans {
					s.service = service
					spans[s.SpanID] = s
				}
			}
			for _, scope := range r.ScopeMetrics {
				for _, m := range scope.Metrics {
					metrics[[2]string{service, m.Name}] = m
				}
			}
		}
	}
	return spans, metrics
}

// readFirst reads a request's body before a proxy sees it. An HTTP/1 server closes the body once the
// answer begins, and a Transport that has yet to read its EOF then drops the connection.
func readFirst(t *testing.T, proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}

func TestCollectorReceivesMetricsAndTraces(t *testing.T) {
	collector, output := startCollector(t)
	gateway, model := newService(t, "gateway", collector), newService(t, "model", collector)
	chat := latencyhttp.WithOp(func(*http.Request) string { return "chat" })
	back := httptest.NewServer(latencyhttp.Handler(model.rec, latencytest.Simulate(latencytest.Simulation{Jitter: 0.5}), chat))
	defer back.Close()
	target, err := url.Parse(back.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = latencyhttp.Transport(gateway.rec, back.Client().Transport, chat)
	front := httptest.NewServer(latencyhttp.Handler(gateway.rec, readFirst(t, proxy), chat))
	defer front.Close()

	const requests, tokens = 100, 8
	const traceID, callerID = tracePrefix + "00000001", "b7ad6b7169203331"
	for i := range requests {
		traceparent := "" // the others' traces begin at the gateway
		if i == 0 {
			traceparent = "00-" + traceID + "-" + callerID + "-01"
		}
		ask(t, front.URL, latencytest.Request{InputTokens: 10 + 5*i, OutputTokens: tokens, Stream: true}, traceparent)
	}
	front.Close() // waits for the handlers
	back.Close()
	gateway.flush()
	model.flush()

	var spans map[string]otlpSpan
	var metrics map[[2]string]otlpMetric
	eventually(t, func(t *assert.CollectT) { // the model's metrics were sent last
		spans, metrics = received(t, output)
		assert.Contains(t, metrics, [2]string{"model", "gen_ai.server.request.duration"})
	})

	t.Run("traces", func(t *testing.T) {
		kinds := map[int]string{1: "internal", 2: "server", 3: "client"}
		var lineage func(otlpSpan) string
		lineage = func(s otlpSpan) string {
			own := fmt.Sprintf("%s %s %s", s.service, kinds[s.Kind], s.Name)
			if parent, ok := spans[s.ParentSpanID]; ok {
				assert.Equal(t, parent.TraceID, s.TraceID)
				return lineage(parent) + " > " + own
			}
			assert.Equal(t, map[string]string{traceID: callerID}[s.TraceID], s.ParentSpanID, "the parent of %s", own)
			return own
		}
		counts, traces := map[string]int{}, map[string]bool{}
		for _, s := range spans {
			counts[lineage(s)]++
			traces[s.TraceID] = true
		}
		for path, n := range counts {
			assert.Regexp(t, "^gateway server chat", path, "%d spans are cut off from their trace", n)
			t.Logf("%4d %s", n, path)
		}
		const call = "gateway server chat > gateway internal upstream > gateway client chat"
		const answer = call + " > model server chat"
		for _, path := range []string{
			call, answer, answer + " > model internal queue", answer + " > model internal prefill", answer + " > model internal decode",
		} {
			assert.Equal(t, requests, counts[path], path)
		}
		assert.Len(t, traces, requests)
		assert.Contains(t, traces, traceID)
	})

	t.Run("metrics", func(t *testing.T) {
		total := func(rec *span.Record) (time.Duration, bool) { return rec.Total, true }
		for key, exact := range map[[2]string][]float64{
			{"model", "gen_ai.server.request.duration"}:                model.exact(span.Served, total),
			{"model", "gen_ai.server.time_to_first_token"}:             model.exact(span.Served, (*span.Record).TTFT),
			{"model", "gen_ai.server.time_per_output_token"}:           model.exact(span.Served, (*span.Record).TPOT),
			{"gateway", "gen_ai.server.request.duration"}:              gateway.exact(span.Served, total),
			{"gateway", "gen_ai.client.inference.duration"}:            gateway.exact(span.Called, total),
			{"gateway", "gen_ai.client.inference.time_to_first_chunk"}: gateway.exact(span.Called, (*span.Record).TTFT),
		} {
			h := metrics[key].ExponentialHistogram
			require.Len(t, h.DataPoints, 1, key)
			p := h.DataPoints[0]
			assert.Equal(t, "s", metrics[key].Unit)
			assert.Equal(t, 2, h.AggregationTemporality, "cumulative")
			assert.Equal(t, requests, p.Count, key)
			assert.Equal(t, 6, p.Scale)
			for _, percent := range []int{50, 99} {
				want, err := quantile.Exact(exact, float64(percent)/100)
				require.NoError(t, err)
				low, high := p.bucketAt(t, percent*requests/100)
				assert.True(t, low < want && want <= high, "%s: p%d is %v, outside (%v, %v]", key, percent, want, low, high)
			}
		}
		gaps := metrics[[2]string{"gateway", "gen_ai.client.inference.time_per_output_chunk"}].ExponentialHistogram.DataPoints
		require.Len(t, gaps, 1)
		assert.Equal(t, requests*(tokens-1), gaps[0].Count)

		exemplars := metrics[[2]string{"model", "gen_ai.server.request.duration"}].ExponentialHistogram.DataPoints[0].Exemplars
		require.NotEmpty(t, exemplars)
		for _, e := range exemplars {
			assert.Equal(t, [2]string{"model", e.TraceID}, [2]string{spans[e.SpanID].service, spans[e.SpanID].TraceID})
		}
	})
}

// bucketAt returns the bounds of the bucket that holds the value of some rank, by OTLP's definition.
func (p otlpPoint) bucketAt(t *testing.T, rank int) (low, high float64) {
	for i, count := range p.Positive.BucketCounts {
		n, err := strconv.Atoi(count)
		require.NoError(t, err)
		rank -= n
		if rank <= 0 {
			index := float64(p.Positive.Offset + i)
			return math.Exp2(math.Ldexp(index, -p.Scale)), math.Exp2(math.Ldexp(index+1, -p.Scale))
		}
	}
	return 0, 0
}
