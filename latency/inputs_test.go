package latency_test

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func ExampleSeries_ByInput() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for _, tokens := range []int{100, 100, 3000, 3000, 16_000} {
		rec.Observe(&span.Record{Op: "embed", InputTokens: tokens, Total: time.Duration(tokens) * 50 * time.Microsecond})
	}

	snap := rec.Snapshot()
	series := snap.Select("embed", "")
	objective, _ := snap.InputObjective(series)
	for _, size := range series.ByInput() {
		good, _ := size.Objectives.Of(objective.Name).Attainment()
		fmt.Printf("up to %d tokens: %v against %v, %.0f%% good\n",
			size.To, size.ResponseTime.Max(), objective.Budget.For(size.MeanTokens(), 0), 100*good)
	}
	// Output:
	// up to 128 tokens: 5ms against 201.5ms, 100% good
	// up to 4096 tokens: 150ms against 245ms, 100% good
	// up to 16384 tokens: 800ms against 440ms, 0% good
}

func TestEveryInputSizeIsInItsRange(t *testing.T) {
	for _, tokens := range []int{1, 128, 129, 256, 257, 131_072, 131_073, math.MaxInt32} {
		rec := recorder(t, latency.Config{})
		rec.Observe(&span.Record{InputTokens: tokens})
		sizes := rec.Snapshot().Series[0].ByInput()
		require.Len(t, sizes, 1)
		assert.True(t, sizes[0].From <= tokens && tokens <= sizes[0].To, "%d in %d to %d", tokens, sizes[0].From, sizes[0].To)
		assert.Equal(t, tokens, sizes[0].MeanTokens())
	}
}

func TestInputSizesAddUpToTheSeries(t *testing.T) {
	snap := sum(t, fleet(t, 3, 300))
	var decoded latency.Snapshot
	require.NoError(t, decoded.UnmarshalBinary(encoded(t, snap)))
	series := decoded.Select("", "")

	var requests, tokens, streams uint64
	var tally slo.Tally
	var withoutQueue float64
	for _, size := range series.ByInput() {
		requests += size.Requests
		tokens += size.Tokens
		streams += size.ResponseTime.Count()
		withoutQueue += size.QueueExcluded.SumSeconds()
		tally.Good += size.Objectives.Of("latency").Good
		tally.Bad += size.Objectives.Of("latency").Bad
	}
	assert.Equal(t, []uint64{series.Outcomes.Total(), series.InputTokens, series.TTFT.Count()}, []uint64{requests, tokens, streams})
	assert.InEpsilon(t, series.QueueExcluded.TTFT.SumSeconds(), withoutQueue, 1e-9)
	assert.Equal(t, snap.Objectives[0].Binding(), tally)
}

func TestInputSizesMarkEstimatesAndLeaveOutQuickFailures(t *testing.T) {
	rec := recorder(t, latency.Config{})
	rec.Observe(&span.Record{InputTokens: 1000, Total: time.Second})
	rec.Observe(&span.Record{InputTokens: 1000, InputEstimated: true, Total: time.Second})
	rec.Observe(&span.Record{InputTokens: 1000, Outcome: span.Error, Total: ms})
	rec.Observe(&span.Record{Total: ms})
	snap := rec.Snapshot()
	size := snap.Series[0].ByInput()[0]
	assert.Equal(t, []uint64{3, 1, 2}, []uint64{size.Requests, size.Estimated, size.ResponseTime.Count()})
	assert.Equal(t, time.Second, size.ResponseTime.Min())
	assert.EqualValues(t, 2000, snap.Rates.InputTokens, "an estimate stays out of the counters")
	assert.Regexp(t, `1 sorted.* 1 not listed`, snap.String())

	var report struct {
		Series []struct {
			ByInput []struct {
				Estimated int
				Budget    float64 `json:"budget_ms"`
			} `json:"by_input"`
		}
	}
	b, err := json.Marshal(snap)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(b, &report))
	assert.Equal(t, 1, report.Series[0].ByInput[0].Estimated)
	assert.InDelta(t, 215, report.Series[0].ByInput[0].Budget, 0)
}

func TestStoredInputSizesOpen(t *testing.T) {
	want := everyPart(t)
	var got, old latency.Snapshot
	require.NoError(t, got.UnmarshalBinary(wiretest.Stored(t, "snapshot-v2-inputs.bin", encoded(t, want))))
	assert.Equal(t, report(t, want), report(t, &got))
	first := got.Sample()[0]
	_, known := got.Series[0].LoadBeside(first, 0, first.Total)
	assert.True(t, known)

	require.NoError(t, old.UnmarshalBinary(wiretest.Stored(t, "snapshot-v1.bin", nil)))
	require.NoError(t, got.Merge(&old))
	assert.EqualValues(t, 3, got.Series[0].ByInput()[0].Requests)
	_, known = got.Series[0].LoadBeside(first, 0, first.Total)
	assert.False(t, known, "half of the requests are missing from it")
}

func TestLoadBesideAgreesWithACount(t *testing.T) {
	for requests, tolerance := range map[int]float64{100: 0.005, 1500: 0.04} {
		random := rand.New(rand.NewPCG(1, 2))
		rec := recorder(t, latency.Config{})
		rec.Observe(&span.Record{Start: time.Unix(0, 0), Total: time.Second})
		all := make([]*span.Record, requests)
		for i := range all { // 3 a second, in no order
			all[i] = &span.Record{
				Start: epoch.Add(time.Duration(random.IntN(requests*333)) * ms), Total: time.Duration(8000+random.IntN(8000)) * ms,
				InputTokens: 500 + random.IntN(1000), CachedTokens: 100,
			}
			rec.Observe(all[i])
		}
		series := rec.Snapshot().Select("", "")
		for _, one := range all[:50] {
			var want latency.Load
			for _, other := range all {
				from := other.Start.Sub(one.Start)
				shared := min(from+other.Total, one.Total) - max(from, 0)
				if other != one && shared > 0 {
					want.Requests += shared.Seconds() / one.Total.Seconds()
					want.InputTokens += float64(other.InputTokens) * shared.Seconds() / one.Total.Seconds()
				}
				if other != one && from >= 0 && from < one.Total {
					want.PrefillRate += float64(other.InputTokens-100) / one.Total.Seconds()
				}
			}
			got, ok := series.LoadBeside(one, 0, one.Total)
			require.True(t, ok)
			assert.InEpsilon(t, want.Requests, got.Requests, tolerance)
			assert.InEpsilon(t, want.InputTokens, got.InputTokens, tolerance)
			assert.InDelta(t, want.PrefillRate, got.PrefillRate, 500, "of about 2,700")
		}
	}
}

func TestPeriodsSplitTheRequestsAtTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{Window: time.Minute})
		serveLive(rec, 30*time.Second, 100*ms)
		earlier, _ := rec.Periods()
		assert.Empty(t, earlier.Series)

		serveLive(rec, 156*time.Second-100*ms, 100*ms)
		serveLive(rec, 57*time.Second, 200*ms)
		earlier, recent := rec.Periods()
		before, after := earlier.Select("", "").Total, recent.Select("", "").Total
		assert.Equal(t, []time.Duration{100 * ms, 200 * ms}, []time.Duration{before.Max(), after.Min()})
		assert.Equal(t, rec.Snapshot().Rates.Ended, before.Count()+after.Count())
		assert.Equal(t, before.Count(), earlier.Rates.Ended)
		assert.Equal(t, recent.Rates.Start, earlier.Rates.End)
		assert.InDelta(t, 10, earlier.Rates.Offered(), 0.02)
		assert.Greater(t, len(earlier.Sample()), 300)
		for _, kept := range earlier.Sample() {
			require.Equal(t, 100*ms, kept.Total)
		}
		encoded(t, earlier)

		time.Sleep(time.Hour)
		earlier, recent = rec.Periods()
		assert.Equal(t, rec.Snapshot().Rates.Ended, earlier.Select("", "").Total.Count())
		assert.Empty(t, recent.Series)
	})
}
