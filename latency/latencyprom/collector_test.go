package latencyprom_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/internal/catalog/catalogtest"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

var noon = catalogtest.Noon()

func register(tb testing.TB, rec *latency.Recorder, cfg latencyprom.Config) *prometheus.Registry {
	tb.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(tb, registry.Register(latencyprom.NewCollector(rec, cfg)))
	return registry
}

func scrape(tb testing.TB, registry prometheus.Gatherer, accept string) string {
	tb.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header.Set("Accept", accept)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}).ServeHTTP(w, r)
	require.Equal(tb, http.StatusOK, w.Code, w.Body)
	return w.Body.String()
}

func lines(tb testing.TB, registry prometheus.Gatherer) []string {
	tb.Helper()
	return strings.Split(scrape(tb, registry, "text/plain"), "\n")
}

func histogramOf(tb testing.TB, registry prometheus.Gatherer, name string) *dto.Histogram {
	tb.Helper()
	families, err := registry.Gather()
	require.NoError(tb, err)
	i := slices.IndexFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == name })
	require.GreaterOrEqual(tb, i, 0, "no %s", name)
	require.Len(tb, families[i].GetMetric(), 1)
	return families[i].GetMetric()[0].GetHistogram()
}

// nativeCounts returns the buckets that hold a value, by index.
func nativeCounts(h *dto.Histogram) map[int32]int64 {
	counts, deltas := map[int32]int64{}, h.GetPositiveDelta()
	var index int32
	var count int64
	for _, run := range h.GetPositiveSpan() {
		index += run.GetOffset()
		for range run.GetLength() {
			count, deltas = count+deltas[0], deltas[1:]
			if count != 0 {
				counts[index] = count
			}
			index++
		}
	}
	return counts
}

func classicCounts(h *dto.Histogram) map[float64]uint64 {
	counts := map[float64]uint64{}
	for _, b := range h.GetBucket() {
		counts[b.GetUpperBound()] = b.GetCumulativeCount()
	}
	return counts
}

func TestValues(t *testing.T) {
	got := lines(t, register(t, catalogtest.Everything(t), latencyprom.Config{}))
	const series = `kind="served",model="m",op="chat"`
	for _, want := range []string{
		`request_duration_seconds_count{` + series + `} 2`,
		`request_duration_seconds_sum{` + series + `} 1.1`,
		`request_duration_seconds_bucket{` + series + `,le="0.5"} 1`,
		`request_duration_seconds_bucket{` + series + `,le="1"} 2`,
		`request_duration_seconds_bucket{kind="called",model="",op="embed",le="0.0009765625"} 1`,
		`failed_request_duration_seconds_count{` + series + `} 2`,
		`failed_request_duration_seconds_sum{` + series + `} 0.1`,
		`inference_latency_seconds_sum{` + series + `} 0.2`,
		`time_to_first_token_seconds_sum{` + series + `} 1.05`,
		`inference_time_to_first_token_seconds_sum{` + series + `} 0.15`,
		`inter_token_latency_seconds_count{` + series + `} 6`,
		`inter_token_latency_seconds_sum{` + series + `} 0.12`,
		`time_per_output_token_seconds_sum{` + series + `} 0.06`,
		`stage_duration_seconds_sum{` + series + `,stage="queue"} 0.9`,
		`stage_duration_seconds_sum{` + series + `,stage="prefill"} 0.15`,
		`class_queue_duration_seconds_sum{class="P1",` + series + `} 0.9`,
		`requests_total{` + series + `,outcome="ok"} 2`,
		`requests_total{` + series + `,outcome="rejected"} 1`,
		`requests_total{` + series + `,outcome="truncated"} 0`,
		`class_requests_total{class="P1",` + series + `,outcome="timeout"} 1`,
		`input_tokens_total{` + series + `} 3000`,
		`output_tokens_total{` + series + `} 9`,
		`requests_started_total 6`,
		`requests_good_total 3`,
		`requests_inflight 1`,
		`queue_depth 7`,
		`anomalies_total{anomaly="bad_time"} 1`,
		`anomalies_total{anomaly="too_many_series"} 0`,
		`slo_requests_total{exclude_queue="false",objective="latency"} 5`,
		`slo_requests_total{exclude_queue="true",objective="latency"} 4`,
		`slo_violation_total{exclude_queue="false",objective="latency"} 3`,
		`slo_violation_total{exclude_queue="true",objective="latency"} 1`,
		`slo_left_out_total{objective="latency",reason="rejected"} 1`,
		`slo_left_out_total{objective="lenient",reason="outlier"} 1`,
		`slo_requests_total{exclude_queue="false",objective="lenient"} 4`,
		`slo_unfiltered_requests_total{objective="lenient"} 5`,
		`slo_unfiltered_violation_total{objective="lenient"} 3`,
		`slo_unsized_requests_total{objective="latency"} 1`,
		`slo_target_ratio{exclude_queue="true",objective="latency"} 0.99`,
		`slo_target_ratio{exclude_queue="false",objective="availability"} 0.999`,
		`slo_error_budget_remaining_ratio{objective="latency"} -24`,
	} {
		assert.True(t, slices.Contains(got, "inferlat_"+want), "missing %s", want)
	}
	if t.Failed() {
		t.Log(strings.Join(slices.DeleteFunc(got, func(s string) bool { return strings.Contains(s, "_bucket") }), "\n"))
	}
}

func TestNamesFollowConventions(t *testing.T) {
	text := scrape(t, register(t, catalogtest.Everything(t), latencyprom.Config{Prefix: "llm_edge"}), "text/plain")
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	for line := range strings.Lines(text) {
		require.Regexp(t, `^(# HELP |# TYPE )?llm_edge_`, line)
	}
}

func TestBucketsAreTheClientLibrarys(t *testing.T) {
	rec := catalogtest.New(t)
	peer := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "peer", NativeHistogramBucketFactor: 1.011, Buckets: prometheus.ExponentialBuckets(1.0/1024, 2, 19),
	})
	values := []time.Duration{0, 1, 40, 976562, 976563, 250 * ms, 250*ms + 1, 500 * ms, time.Second, 2 * time.Second, 256 * time.Second, time.Hour}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		values = append(values, time.Duration(math.Exp(18+3*rng.NormFloat64())))
	}
	for _, d := range values {
		rec.Observe(&span.Record{Op: "chat", Start: noon, Total: d})
		peer.Observe(d.Seconds())
	}
	var m dto.Metric
	require.NoError(t, peer.Write(&m))
	want, got := m.GetHistogram(), histogramOf(t, register(t, rec, latencyprom.Config{}), "inferlat_request_duration_seconds")

	assert.EqualValues(t, 6, got.GetSchema())
	assert.Equal(t, nativeCounts(want), nativeCounts(got))
	assert.Equal(t, classicCounts(want), classicCounts(got))
	assert.Equal(t, want.GetZeroCount(), got.GetZeroCount())
	assert.Equal(t, want.GetZeroThreshold(), got.GetZeroThreshold())
	assert.Equal(t, want.GetSampleCount(), got.GetSampleCount())
	assert.InEpsilon(t, want.GetSampleSum(), got.GetSampleSum(), 1e-12)
}

func TestChosenBuckets(t *testing.T) {
	rec := catalogtest.New(t)
	for _, d := range []time.Duration{199 * ms, 200 * ms, 203 * ms, 300 * ms, time.Minute} {
		rec.Observe(&span.Record{Op: "chat", Start: noon, Total: d})
	}
	with := func(buckets ...time.Duration) *dto.Histogram {
		registry := register(t, rec, latencyprom.Config{Buckets: append([]time.Duration{}, buckets...)})
		return histogramOf(t, registry, "inferlat_request_duration_seconds")
	}
	assert.Equal(t, map[float64]uint64{0.1: 0, 0.2: 2, 0.3: 4, 1: 4}, classicCounts(with(100*ms, 200*ms, 300*ms, time.Second)))
	assert.Empty(t, with().GetBucket())
	assert.Equal(t, nativeCounts(with(time.Second)), nativeCounts(with()))
}

func TestExemplars(t *testing.T) {
	rec := catalogtest.Traced(t)
	registry := register(t, rec, latencyprom.Config{})

	traces := func(name string) map[string]float64 {
		h, found := histogramOf(t, registry, "inferlat_"+name), map[string]float64{}
		for _, e := range h.GetExemplars() {
			found[e.GetLabel()[1].GetValue()[:2]] = e.GetValue()
		}
		require.Len(t, h.GetExemplars(), len(found), "exemplars pile up")
		return found
	}
	for range 2 {
		assert.Equal(t, map[string]float64{"01": 0.1, "02": 3600.1}, traces("request_duration_seconds"))
		assert.Equal(t, map[string]float64{"03": 1.1}, traces("failed_request_duration_seconds"))
		assert.Equal(t, map[string]float64{"01": 0.05, "02": 3600.05, "03": 1.05}, traces("time_to_first_token_seconds"))
	}
	text := scrape(t, registry, "application/openmetrics-text; version=1.0.0")
	const bucket = `inferlat_request_duration_seconds_bucket{kind="served",model="m",op="chat",`
	assert.Contains(t, text, bucket+`le="0.125"} 1 # {span_id="0100000000000000",trace_id="01000000000000000000000000000000"} 0.1 `)
	assert.Contains(t, text, bucket+`le="+Inf"} 3 # {span_id="0200000000000000",trace_id="02`)
	assert.Equal(t, 1, strings.Count(text, bucket+`le="+Inf"}`))
}

func TestGaugeNames(t *testing.T) {
	rec := catalogtest.Everything(t)
	spellings := map[string]string{
		"kv_cache_hit_ratio":              `kv_cache_hit_ratio`,
		"batch_utilization":               `batch_utilization`,
		"worker_count":                    `worker_count`,
		"9lives":                          `9lives`,
		"kv_cache":                        `kv_cache`,
		"kv.cache":                        `kv_cache{name="kv.cache"}`,
		"kv-cache":                        `kv_cache{name="kv-cache"}`,
		"温度":                              `__{name="温度"}`,
		"a\"\n\\":                         `a___{name="a\"\n\\"}`,
		"bad\xff":                         `bad_{name="bad` + "\uFFFD" + `"}`,
		"":                                `gauge{name=""}`,
		"gauge":                           `gauge{name="gauge"}`,
		"requests":                        `gauge{name="requests"}`,
		"requests_total":                  `gauge{name="requests_total"}`,
		"requests.inflight":               `gauge{name="requests.inflight"}`,
		"request_duration_seconds":        `gauge{name="request_duration_seconds"}`,
		"request_duration_seconds_count":  `gauge{name="request_duration_seconds_count"}`,
		"request_duration_seconds_bucket": `gauge{name="request_duration_seconds_bucket"}`,
	}
	var want []string
	for name, spelling := range spellings {
		value := float64(len(want))
		rec.RegisterGauge(name, func() float64 { return value })
		want = append(want, fmt.Sprintf("inferlat_%s %v", spelling, value))
	}
	rec.RegisterGauge("panics", func() float64 { panic("boom") })
	rec.RegisterGauge("nan", math.NaN)
	assert.Subset(t, lines(t, register(t, rec, latencyprom.Config{})), append(want, `inferlat_anomalies_total{anomaly="bad_gauge"} 2`))
}

func FuzzNamesNeverFailAScrape(f *testing.F) {
	f.Add("kv.cache", "kv_cache")
	f.Add("\xff", "\xfe")
	f.Add("", "other")
	f.Add("stage_duration_seconds_sum", "gauge")
	f.Add(strings.Repeat("é", 64)+"a", strings.Repeat("é", 64)+"b")
	f.Fuzz(func(t *testing.T, a, b string) {
		rec := catalogtest.New(t)
		for _, name := range []string{a, b} {
			rec.RegisterGauge(name, func() float64 { return 1 })
			rec.Observe(&span.Record{Op: name, Model: a, Class: b})
			ctx, req := rec.Start(context.Background(), a)
			req.SetModel(name)
			req.SetClass(name)
			req.Note(span.Anomaly(name))
			span.Time(ctx, a).End()
			span.Time(ctx, b).End()
			req.End()
		}
		// Linting parses the text, which is all that matters here.
		_, err := promlint.New(strings.NewReader(scrape(t, register(t, rec, latencyprom.Config{}), "text/plain"))).Lint()
		require.NoError(t, err)
	})
}

func TestTenThousandModels(t *testing.T) {
	rec := catalogtest.New(t)
	for i := range 10_000 {
		rec.Observe(&span.Record{Op: "chat", Model: fmt.Sprint("m\xff", i), Start: noon, Total: ms})
	}
	assert.Subset(t, lines(t, register(t, rec, latencyprom.Config{Buckets: []time.Duration{}})), []string{
		`inferlat_requests_total{kind="served",model="other",op="chat",outcome="ok"} 9872`,
		`inferlat_anomalies_total{anomaly="too_many_series"} 9872`,
		`inferlat_anomalies_total{anomaly="bad_name"} 10000`,
	})
}

// counters returns everything in a scrape that must never go down.
func counters(t *testing.T, registry prometheus.Gatherer) map[string]float64 {
	families, err := registry.Gather()
	require.NoError(t, err)
	all := map[string]float64{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			words := []string{f.GetName()}
			for _, label := range m.GetLabel() {
				words = append(words, label.GetValue())
			}
			key, h := strings.Join(words, " "), m.GetHistogram()
			all[key] = m.GetCounter().GetValue() + h.GetSampleSum()
			inBuckets := h.GetZeroCount()
			for index, n := range nativeCounts(h) {
				all[fmt.Sprint(key, " index ", index)] = float64(n)
				inBuckets += uint64(n)
			}
			require.Equal(t, h.GetSampleCount(), inBuckets, key)
			for le, n := range classicCounts(h) {
				all[fmt.Sprint(key, " le ", le)] = float64(n)
			}
		}
	}
	return all
}

func TestCountersNeverGoDown(t *testing.T) {
	rec := catalogtest.New(t)
	registry := register(t, rec, latencyprom.Config{Buckets: []time.Duration{100 * ms, 200 * ms}})
	const writers, each = 2, 4000
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(uint64(w), 0))
			for i := range time.Duration(each) { // an hour, so the window turns over many times
				rec.Observe(&span.Record{Op: "chat", Start: noon.Add(i * time.Second), Total: 195*ms + time.Duration(rng.Int64N(1e7)), Outcome: span.Outcome(i % 3)})
			}
		})
	}
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()

	var before map[string]float64
	for last := false; !last; {
		select {
		case <-done:
			last = true
		default:
		}
		now := counters(t, registry)
		for key, was := range before {
			require.GreaterOrEqual(t, now[key], was, key)
		}
		before = now
	}
	assert.EqualValues(t, writers*each, before["inferlat_slo_requests_total false availability"])
}

func TestTwoRecordersInOneRegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, pool := range []string{"a", "b"} {
		prometheus.WrapRegistererWith(prometheus.Labels{"pool": pool}, registry).MustRegister(latencyprom.NewCollector(catalogtest.Everything(t), latencyprom.Config{}))
	}
	registry.MustRegister(latencyprom.NewCollector(catalogtest.Everything(t), latencyprom.Config{Prefix: "third"}))
	assert.Subset(t, lines(t, registry), []string{
		`inferlat_queue_depth{pool="a"} 7`, `third_queue_depth 7`,
		`inferlat_request_duration_seconds_count{kind="served",model="m",op="chat",pool="b"} 2`,
	})
}

func TestBadConfig(t *testing.T) {
	rec := catalogtest.New(t)
	for want, cfg := range map[string]latencyprom.Config{
		`Prefix is "my-app"`:                  {Prefix: "my-app"},
		`Prefix is "1x"`:                      {Prefix: "1x"},
		`Prefix is "app_"`:                    {Prefix: "app_"},
		`Prefix is "__app"`:                   {Prefix: "__app"},
		`Buckets[0] is 0s, want more than 0s`: {Buckets: []time.Duration{0}},
		`Buckets[1] is 1s, want more than 1s`: {Buckets: []time.Duration{time.Second, time.Second}},
		`257 Buckets, want at most 256`:       {Buckets: make([]time.Duration, 257)},
	} {
		assert.ErrorContains(t, prometheus.NewRegistry().Register(latencyprom.NewCollector(rec, cfg)), want)
		assert.ErrorContains(t, latencyprom.WriteText(io.Discard, rec.Snapshot(), cfg), want)
	}
	assert.ErrorContains(t, prometheus.NewRegistry().Register(latencyprom.NewCollector(nil, latencyprom.Config{})), "Recorder is nil")
	assert.ErrorContains(t, latencyprom.WriteText(io.Discard, nil, latencyprom.Config{}), "Snapshot is nil")
}

func TestWriteText(t *testing.T) {
	rec := catalogtest.Everything(t)
	var b bytes.Buffer
	require.NoError(t, latencyprom.WriteText(&b, rec.Snapshot(), latencyprom.Config{}))
	assert.Equal(t, scrape(t, register(t, rec, latencyprom.Config{}), "text/plain"), b.String())

	b.Reset()
	require.NoError(t, latencyprom.WriteText(&b, &latency.Snapshot{Series: []latency.Series{{Op: "literal"}}}, latencyprom.Config{}))
	assert.Contains(t, b.String(), "inferlat_requests_inflight 0\n")

	r, w := io.Pipe()
	r.Close()
	assert.ErrorIs(t, latencyprom.WriteText(w, rec.Snapshot(), latencyprom.Config{}), io.ErrClosedPipe)
}

func BenchmarkScrape(b *testing.B) {
	registry := register(b, catalogtest.Busy(b), latencyprom.Config{})
	for _, format := range [][2]string{
		{"text", "text/plain"},
		{"protobuf", "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"},
	} {
		b.Run(format[0], func(b *testing.B) {
			b.ReportAllocs()
			size := 0
			for b.Loop() {
				size = len(scrape(b, registry, format[1]))
			}
			b.ReportMetric(float64(size), "bytes/scrape")
		})
	}
}
