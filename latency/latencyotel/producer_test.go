package latencyotel_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/latency/internal/catalog/catalogtest"
	"github.com/inferlat/inferlat/latency/latencyotel"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

type histogram = metricdata.ExponentialHistogram[float64]

// read returns a function that collects rec through the SDK, along with what the SDK measured itself.
func read(tb testing.TB, rec *latency.Recorder, cfg latencyotel.Config, views ...sdkmetric.View) (func() map[string]metricdata.Metrics, *sdkmetric.MeterProvider) {
	tb.Helper()
	producer, err := latencyotel.NewProducer(rec, cfg)
	require.NoError(tb, err)
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(producer))
	return func() map[string]metricdata.Metrics {
		var all metricdata.ResourceMetrics
		require.NoError(tb, reader.Collect(context.Background(), &all))
		byName := map[string]metricdata.Metrics{}
		for _, scope := range all.ScopeMetrics {
			for _, m := range scope.Metrics {
				require.NotContains(tb, byName, m.Name)
				byName[m.Name] = m
			}
		}
		return byName
	}, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithView(views...))
}

func once(tb testing.TB, rec *latency.Recorder, cfg latencyotel.Config) map[string]metricdata.Metrics {
	tb.Helper()
	collect, _ := read(tb, rec, cfg)
	return collect()
}

// everything adds a streamed call and a failed one, so that the client metrics have data too.
func everything(t *testing.T) *latency.Recorder {
	rec := catalogtest.Everything(t)
	_, call := rec.StartCall(context.Background(), "chat")
	call.SetModel("m")
	call.SetInputTokens(11)
	call.SetCachedTokens(4)
	call.SetOutputTokens(5)
	for range 3 {
		call.Chunk()
	}
	call.End()
	rec.Observe(&span.Record{Op: "chat", Model: "m", Kind: span.Called, Outcome: span.Error, Total: time.Second})
	return rec
}

type point struct {
	attrs attribute.Set
	value float64 // for a histogram, its count
}

func points(t *testing.T, m metricdata.Metrics) (typ string, list []point) {
	switch data := m.Data.(type) {
	case histogram:
		assert.Equal(t, metricdata.CumulativeTemporality, data.Temporality)
		assert.Equal(t, "s", m.Unit)
		for _, p := range data.DataPoints {
			list = append(list, point{p.Attributes, float64(p.Count)})
		}
		return "histogram", list
	case metricdata.Sum[int64]:
		assert.Equal(t, metricdata.CumulativeTemporality, data.Temporality)
		for _, p := range data.DataPoints {
			list = append(list, point{p.Attributes, float64(p.Value)})
		}
		return map[bool]string{true: "counter", false: "updowncounter"}[data.IsMonotonic], list
	case metricdata.Sum[float64]:
		assert.True(t, data.IsMonotonic)
		for _, p := range data.DataPoints {
			list = append(list, point{p.Attributes, p.Value})
		}
		return "counter", list
	default:
		for _, p := range data.(metricdata.Gauge[float64]).DataPoints {
			list = append(list, point{p.Attributes, p.Value})
		}
		return "gauge", list
	}
}

func TestValues(t *testing.T) {
	got := map[string]float64{}
	for name, m := range once(t, everything(t), latencyotel.Config{Provider: "acme"}) {
		_, list := points(t, m)
		for _, p := range list {
			key := name + " " + p.attrs.Encoded(attribute.DefaultEncoder())
			require.NotContains(t, got, key)
			got[key] = p.value
		}
	}
	const series = "gen_ai.operation.name=chat,gen_ai.provider.name=acme,gen_ai.request.model=m,gen_ai.response.model=m"
	for key, want := range map[string]float64{
		"gen_ai.server.request.duration " + series:                                                2,
		"gen_ai.server.request.duration error.type=_OTHER," + series:                              2,
		"gen_ai.server.time_to_first_token " + series:                                             3,
		"gen_ai.server.time_per_output_token " + series:                                           3,
		"inferlat.server.time_per_output_chunk " + series:                                         6,
		"inferlat.server.input_tokens " + series:                                                  3000,
		"inferlat.server.output_tokens " + series:                                                 9,
		"gen_ai.client.inference.duration " + series:                                              1,
		"gen_ai.client.inference.duration error.type=_OTHER," + series:                            1,
		"gen_ai.client.inference.duration gen_ai.operation.name=embed,gen_ai.provider.name=acme":  1,
		"gen_ai.client.inference.time_to_first_chunk " + series:                                   1,
		"gen_ai.client.inference.time_per_output_chunk " + series:                                 2,
		"gen_ai.client.inference.usage.input_tokens " + series + ",gen_ai.token.modality=unknown": 11,
		"inferlat.stage.duration " + series + ",inferlat.kind=served,inferlat.stage=queue":        3,
		"inferlat.requests.ended " + series + ",inferlat.kind=served,inferlat.outcome=timeout":    1,
		"inferlat.slo.violations inferlat.slo.exclude_queue=false,inferlat.slo.objective=latency": 4,
		"inferlat.slo.violations inferlat.slo.exclude_queue=true,inferlat.slo.objective=latency":  2,
		"inferlat.slo.target inferlat.slo.exclude_queue=true,inferlat.slo.objective=latency":      0.99,
		"inferlat.requests.inflight ":                                                             1,
		"inferlat.anomalies inferlat.anomaly=bad_time":                                            1,
		"inferlat.gauge inferlat.gauge.name=queue_depth":                                          7,
	} {
		assert.Equal(t, want, got[key], key)
	}
	assert.EqualValues(t, 4, got["gen_ai.client.inference.usage.cache_read.input_tokens "+series+",gen_ai.token.modality=unknown"])
}

func TestEachMeasureHasItsName(t *testing.T) {
	all := once(t, catalogtest.Everything(t), latencyotel.Config{})
	for name, sum := range map[string]float64{
		"gen_ai.server.request.duration": 1.1, "gen_ai.server.time_to_first_token": 1.05, "gen_ai.server.time_per_output_token": 0.06,
		"inferlat.server.time_per_output_chunk": 0.12, "inferlat.inference.duration": 0.2, "inferlat.inference.time_to_first_token": 0.15,
	} {
		p := all[name].Data.(histogram).DataPoints[0]
		assert.Equal(t, sum, p.Sum, name)
		provider, _ := p.Attributes.Value("gen_ai.provider.name")
		assert.Equal(t, "_OTHER", provider.AsString())
	}
}

func TestBucketsAreTheSDKs(t *testing.T) {
	for _, limit := range []int{0, 2, 20, 160, 1000} {
		t.Run(fmt.Sprint("limit ", limit), func(t *testing.T) {
			rec := catalogtest.New(t)
			size := int32(limit)
			if limit == 0 {
				size = 1 << 14
			}
			collect, provider := read(t, rec, latencyotel.Config{MaxBuckets: limit}, sdkmetric.NewView(sdkmetric.Instrument{Name: "peer"},
				sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: size, MaxScale: 6}}))
			peer, err := provider.Meter("").Float64Histogram("peer")
			require.NoError(t, err)

			values := []time.Duration{0, 1, 40, 250 * ms, 250*ms + 1, 500 * ms, time.Second, 2 * time.Second, time.Hour}
			rng := rand.New(rand.NewPCG(1, 2))
			for range 2000 {
				values = append(values, time.Duration(math.Exp(18+3*rng.NormFloat64())))
			}
			for _, d := range values {
				rec.Observe(&span.Record{Op: "chat", Total: d})
				peer.Record(t.Context(), d.Seconds())
			}
			all := collect()
			want, got := all["peer"].Data.(histogram).DataPoints[0], all["gen_ai.server.request.duration"].Data.(histogram).DataPoints[0]
			assert.InEpsilon(t, want.Sum, got.Sum, 1e-12)
			want.Attributes, want.StartTime, want.Time, want.Sum = got.Attributes, got.StartTime, got.Time, got.Sum
			want.NegativeBucket, want.Exemplars = got.NegativeBucket, nil
			assert.Equal(t, want, got)
		})
	}
}

func TestStartStaysAndCountsGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, made := catalogtest.New(t), time.Now()
		time.Sleep(time.Minute)
		collect, _ := read(t, rec, latencyotel.Config{})
		for i := range 3 {
			rec.Observe(&span.Record{Op: "chat", Start: made.AddDate(0, 0, -i), Total: ms})
			time.Sleep(time.Hour)
			p := collect()["gen_ai.server.request.duration"].Data.(histogram).DataPoints[0]
			assert.EqualValues(t, i+1, p.Count)
			assert.Zero(t, p.StartTime.Sub(made))
			assert.Zero(t, time.Since(p.Time))
		}

		future := catalogtest.New(t)
		future.Observe(&span.Record{Op: "chat", Start: time.Now().Add(time.Hour), Total: ms})
		p := once(t, future, latencyotel.Config{})["gen_ai.server.request.duration"].Data.(histogram).DataPoints[0]
		assert.False(t, p.StartTime.After(p.Time))
	})
}

func TestExemplars(t *testing.T) {
	all := once(t, catalogtest.Traced(t), latencyotel.Config{})
	traces := func(name string, i int) map[byte]float64 {
		found := map[byte]float64{}
		for _, e := range all[name].Data.(histogram).DataPoints[i].Exemplars {
			assert.Equal(t, e.TraceID[:8], e.SpanID)
			assert.Len(t, e.TraceID, 16)
			found[e.TraceID[0]] = e.Value
		}
		return found
	}
	assert.Equal(t, map[byte]float64{1: 0.1, 2: 3600.1}, traces("gen_ai.server.request.duration", 0))
	assert.Equal(t, map[byte]float64{3: 1.1}, traces("gen_ai.server.request.duration", 1))
	assert.Equal(t, map[byte]float64{1: 0.05, 2: 3600.05, 3: 1.05}, traces("gen_ai.server.time_to_first_token", 0))
}

func TestLegacyClientNames(t *testing.T) {
	all := once(t, everything(t), latencyotel.Config{LegacyClientNames: true})
	for _, name := range []string{"duration", "time_to_first_chunk", "time_per_output_chunk"} {
		assert.Contains(t, all, "gen_ai.client.operation."+name)
		assert.NotContains(t, all, "gen_ai.client.inference."+name)
	}
}

func TestBadConfig(t *testing.T) {
	_, err := latencyotel.NewProducer(nil, latencyotel.Config{})
	assert.ErrorContains(t, err, "Recorder is nil")
	for want, cfg := range map[string]latencyotel.Config{
		"MaxBuckets is 1,":  {MaxBuckets: 1},
		"MaxBuckets is -1,": {MaxBuckets: -1},
		"MaxGroups is -1,":  {MaxGroups: -1},
		"valid UTF-8":       {Provider: "\xff"},
	} {
		_, err := latencyotel.NewProducer(catalogtest.New(t), cfg)
		assert.ErrorContains(t, err, want)
	}
}

func exported(t *testing.T) catalogtest.Names {
	names := catalogtest.Names{}
	for name, m := range once(t, everything(t), latencyotel.Config{MaxGroups: 10}) {
		typ, list := points(t, m)
		for _, p := range list {
			names.Add(name, typ)
			for _, attr := range p.attrs.ToSlice() {
				names.Add(name, typ, string(attr.Key))
			}
		}
	}
	return names
}

func TestNamesAreTheReleasedOnes(t *testing.T) { exported(t).CheckReleased(t) }

func TestDocsListTheNames(t *testing.T) {
	series := strings.Fields("gen_ai.operation.name gen_ai.provider.name gen_ai.request.model gen_ai.response.model")
	shorthand := map[string][]string{"series": series}
	for _, name := range []string{"kind", "stage", "class", "outcome", "anomaly", "slo.objective", "slo.exclude_queue", "slo.reason", "gauge.name"} {
		shorthand["."+name] = []string{"inferlat." + name}
	}
	shorthand["grouped"] = append([]string{"inferlat.kind", "inferlat.group.key", "inferlat.group.value"}, series...)
	exported(t).CheckDocumented(t, `(?:gen_ai|inferlat)\.`, shorthand)
}

func TestNothingIsForPrometheusAlone(t *testing.T) {
	described := map[string]bool{}
	for _, m := range once(t, everything(t), latencyotel.Config{MaxGroups: 10}) {
		described[m.Description] = true
	}
	for _, m := range catalog.All() {
		if !strings.HasSuffix(m.Name, "request_duration_seconds") { // those two are one metric here
			assert.True(t, described[m.Help], "%s has no name in OpenTelemetry", m.Name)
		}
	}
}

func BenchmarkProduce(b *testing.B) {
	collect, _ := read(b, catalogtest.Busy(b), latencyotel.Config{})
	b.ReportAllocs()
	for b.Loop() {
		collect()
	}
}
