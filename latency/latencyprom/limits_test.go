package latencyprom_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/internal/catalog/catalogtest"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/span"
)

func TestALimitedNativeHistogramIsTheClientLibrarysAtThatSchema(t *testing.T) {
	rec, r := catalogtest.New(t), rand.New(rand.NewPCG(1, 2))
	var totals []time.Duration
	for range 1000 {
		totals = append(totals, time.Duration(3e8*math.Exp(1.5*r.NormFloat64())))
		rec.Observe(&span.Record{Op: "chat", Start: noon, Total: totals[len(totals)-1]})
	}
	for _, limit := range []int{5, 20, 160} {
		got := histogramOf(t, register(t, rec, latencyprom.Config{MaxNativeBuckets: limit}), "inferlat_request_duration_seconds")
		assert.LessOrEqual(t, len(got.GetPositiveDelta()), limit)
		assert.Greater(t, len(got.GetPositiveDelta()), limit/3, "no coarser than it has to be")

		factor := math.Exp2(math.Exp2(-float64(got.GetSchema()))) * 1.0001
		peer := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "peer", NativeHistogramBucketFactor: factor})
		for _, d := range totals {
			peer.Observe(d.Seconds())
		}
		var want dto.Metric
		require.NoError(t, peer.Write(&want))
		require.Equal(t, want.GetHistogram().GetSchema(), got.GetSchema())
		assert.Equal(t, nativeCounts(want.GetHistogram()), nativeCounts(got))
	}
}

func TestTheWidestHistogramFitsTheLeastLimit(t *testing.T) {
	rec := catalogtest.New(t)
	for _, total := range []time.Duration{1, math.MaxInt64} {
		rec.Observe(&span.Record{Start: noon, Total: total})
	}
	h := histogramOf(t, register(t, rec, latencyprom.Config{MaxNativeBuckets: 5}), "inferlat_request_duration_seconds")
	assert.GreaterOrEqual(t, h.GetSchema(), int32(-4))
}

func TestBadLimitsAreRefused(t *testing.T) {
	for want, cfg := range map[string]latencyprom.Config{
		"MaxNativeBuckets is 4": {MaxNativeBuckets: 4}, "MaxGroups is -1": {MaxGroups: -1}, "MaxGroups is 4097": {MaxGroups: 4097},
	} {
		assert.ErrorContains(t, prometheus.NewRegistry().Register(latencyprom.NewCollector(catalogtest.New(t), cfg)), want)
	}
}

func TestAGroupsValueStaysText(t *testing.T) {
	const hostile = "a\"} 1\ninferlat_requests_total{x=\"\\"
	rec := catalogtest.New(t)
	rec.Observe(&span.Record{Op: "chat", Labels: []span.Label{{Key: "tenant", Value: hostile}}, Total: time.Second})
	assert.NotContains(t, scrape(t, register(t, rec, latencyprom.Config{}), "text/plain"), "tenant", "exporting groups is opt-in")

	var parser expfmt.TextParser
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape(t, register(t, rec, latencyprom.Config{MaxGroups: 1}), "text/plain")))
	require.NoError(t, err)
	seconds := map[string]float64{}
	for _, m := range families["inferlat_group_model_seconds_total"].GetMetric() {
		require.Equal(t, "group", m.GetLabel()[0].GetName())
		seconds[m.GetLabel()[0].GetValue()] = m.GetCounter().GetValue()
	}
	assert.Equal(t, map[string]float64{hostile: 1, "other": 0}, seconds)
}
