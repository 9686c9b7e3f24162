package capacity_test

import (
	"encoding/json"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/span"
)

func metered() (*capacity.Meter, *span.Tracer) {
	m := must(capacity.NewMeter(capacity.MeterConfig{Window: time.Minute}))
	return m, span.NewTracer(span.Config{Sinks: []span.Sink{m}})
}

func ExampleMeter() {
	meter, _ := capacity.NewMeter(capacity.MeterConfig{})
	start := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for i := range time.Duration(100) {
		meter.Observe(&span.Record{Start: start.Add(i * 100 * time.Millisecond), Total: 100 * time.Millisecond})
	}
	rates := meter.Rates()
	level, _ := capacity.LevelOf(rates.Offered(), 12)
	fmt.Printf("%.0f QPS, %.0f in flight: %s against a capacity of 12\n", rates.QPS(), rates.MeanInFlight(), level)
	// Output: 10 QPS, 1 in flight: orange against a capacity of 12
}

func TestMeterOfLiveTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, tracer := metered()
		assert.Zero(t, m.Rates().QPS(), "no time has passed")
		var wg sync.WaitGroup
		for i := range 3000 {
			wg.Go(func() {
				ctx, req := tracer.Start(t.Context(), "chat")
				defer req.End()
				_, call := tracer.StartCall(ctx, "upstream")
				defer call.End()
				req.SetOutputTokens(50)
				time.Sleep(2050 * ms)
				if i%10 == 0 {
					req.SetOutcome(span.Rejected)
				}
			})
			time.Sleep(100 * ms)
		}
		r := m.Recent()
		assert.Equal(t, 54*time.Second, r.Period())
		assert.EqualValues(t, 20, r.InFlight)
		assert.InDelta(t, 20.5, r.MeanInFlight(), 1e-9)
		assert.Equal(t, []float64{10, 9, 10, 10}, []float64{r.Offered(), r.QPS(), r.Peak, r.TP99})
		_, output := r.TokensPerSecond()
		assert.InDelta(t, 500, output, 0)
		success, _ := r.SuccessRate()
		assert.InDelta(t, 0.9, success, 0)

		wg.Wait()
		time.Sleep(time.Hour)
		assert.Zero(t, m.Recent().Arrivals+m.Recent().InFlight)
		assert.Zero(t, m.Recent().BusySeconds+m.Recent().Peak)
		assert.InDelta(t, 3000*2.05, m.Rates().BusySeconds, 1e-6)
		assert.InDelta(t, 10, m.Rates().Peak, 0)
	})
}

func TestStalledServerStillShowsItsLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, tracer := metered()
		for range 5 {
			tracer.Start(t.Context(), "chat")
		}
		time.Sleep(10 * time.Second)
		assert.Equal(t, []float64{0.5, 0, 5}, []float64{m.Rates().Offered(), m.Rates().QPS(), m.Rates().MeanInFlight()})
		time.Sleep(time.Hour)
		assert.InDelta(t, 5, m.Recent().MeanInFlight(), 1e-9)
	})
}

func TestMeterOfTheAzureTraces(t *testing.T) {
	reference := dataset.JSON[map[string]struct {
		Requests uint64
		Rate     struct{ Peak, TP99, Mean float64 } `json:"arrivals_per_second_from_first_arrival"`
	}](t, "reference/arrivals.json")
	require.Len(t, reference, 2)
	for name, want := range reference {
		m, _ := metered()
		for _, row := range readCSV(t, "data/arrivals/"+name) {
			m.Observe(&span.Record{Start: must(time.Parse(time.DateTime, row["TIMESTAMP"]))})
		}
		r := m.Rates()
		assert.Equal(t, want.Requests, r.Arrivals)
		assert.Equal(t, []float64{want.Rate.Peak, want.Rate.TP99}, []float64{r.Peak, r.TP99})
		assert.InEpsilon(t, want.Rate.Mean, r.Offered(), 0.001)
	}
}

func TestPeakIsUnknownRatherThanWrong(t *testing.T) {
	m, _ := metered()
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range time.Duration(8000) {
		m.Observe(&span.Record{Start: start.Add(i * time.Second)})
	}
	merged := capacity.Rates{}
	merged.Merge(m.Rates())
	assert.Equal(t, m.Rates(), merged)
	assert.InDelta(t, 1, merged.Peak, 0)
	merged.Merge(m.Rates())
	assert.Zero(t, merged.Peak)
	assert.InDelta(t, 2*m.Rates().QPS(), merged.QPS(), 0)

	for range 5 {
		m.Observe(&span.Record{Start: start})
	}
	assert.Zero(t, m.Rates().Peak, "the peak is 6, in a second that is no longer kept")
	assert.EqualValues(t, 8005, m.Rates().Arrivals)
}

func TestLevels(t *testing.T) {
	for load, want := range map[float64]string{0: "green", 4.19: "green", 4.2: "yellow", 5.59: "yellow", 5.6: "orange", 7: "red", 1e308: "red"} {
		assert.Equal(t, want, must(capacity.LevelOf(load, 7)).String(), load)
	}
	require.ErrorContains(t, failure(capacity.LevelOf(1, 0)), "capacity is 0")
	require.ErrorContains(t, failure(capacity.LevelOf(math.NaN(), 1)), "load is NaN")
	require.ErrorContains(t, failure(capacity.NewMeter(capacity.MeterConfig{Window: -time.Second})), "window is -1s")
}

func BenchmarkMeter(b *testing.B) {
	m, _ := metered()
	b.RunParallel(func(pb *testing.PB) {
		rec := span.Record{InputTokens: 1020, OutputTokens: 129}
		for pb.Next() {
			rec.Start = time.Now()
			m.Started(&rec)
			m.Ended(&rec)
		}
	})
}

func TestLevelIsItsNameInJSON(t *testing.T) {
	usage := must(capacity.Assess(capacity.Live{Capacity: 100, Offered: 80}))
	b := must(json.Marshal(usage))
	assert.Contains(t, string(b), `"level":"orange"`)
	var back capacity.Usage
	require.NoError(t, json.Unmarshal(b, &back))
	assert.Equal(t, capacity.Orange, back.Level)
	assert.ErrorContains(t, back.Level.UnmarshalText([]byte("blue")), `"blue"`)
}
