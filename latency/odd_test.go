package latency_test

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/rolling/clocktest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

func TestGaugesMayReadTheirRecorder(t *testing.T) {
	rec := recorder(t, latency.Config{})
	observe(rec, "chat", "", 3)
	for i := range 20 {
		rec.RegisterGauge(strconv.Itoa(i), func() float64 { return float64(rec.Recent().Rates.Ended + rec.Snapshot().Rates.Ended) })
	}
	snap := rec.Snapshot()
	require.Len(t, snap.Gauges, 20)
	for _, g := range snap.Gauges {
		assert.InDelta(t, 6, g.Value(), 0)
	}
	assert.Empty(t, snap.Anomalies)
}

func TestGaugesThatReadTheirRecorderOnAnotherGoroutineEnd(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for i := range 3 {
		rec.RegisterGauge(strconv.Itoa(i), func() float64 {
			var wg sync.WaitGroup
			wg.Go(func() { rec.Recent() })
			wg.Wait()
			return 1
		})
	}
	for range 2 {
		snap := rec.Snapshot()
		assert.Len(t, snap.Gauges, 3)
		assert.Positive(t, snap.Anomalies[latency.BadGauge])
	}
}

func TestSnapshotsAtTheSameTimeEachGetTheGauges(t *testing.T) {
	rec := recorder(t, latency.Config{})
	var bothInside, readers sync.WaitGroup
	bothInside.Add(2)
	rec.RegisterGauge("depth", func() float64 {
		bothInside.Done()
		bothInside.Wait()
		return 1
	})
	for range 2 {
		readers.Go(func() { assert.Len(t, rec.Snapshot().Gauges, 1) })
	}
	readers.Wait()
}

// serveLive records 10 requests a second that each take as long as total, as they end.
func serveLive(rec *latency.Recorder, length, total time.Duration) {
	for range length / (100 * ms) {
		time.Sleep(100 * ms)
		rec.Observe(&span.Record{Op: "chat", Total: total})
	}
}

func TestOneOldRecordLeavesTheFiguresOfALiveRecorder(t *testing.T) {
	for _, date := range []time.Time{time.Unix(0, 0), epoch.AddDate(0, 0, -1), epoch.Add(-10 * time.Minute)} {
		for _, after := range []time.Duration{0, 30 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				clean, rec := recorder(t, latency.Config{}), recorder(t, latency.Config{})
				var wg sync.WaitGroup
				wg.Go(func() { serveLive(clean, time.Minute, 100*ms) })
				serveLive(rec, after, 100*ms)
				rec.Observe(&span.Record{Op: "chat", Start: date, Total: 100 * ms})
				serveLive(rec, time.Minute-after, 100*ms)
				wg.Wait()

				want, got := clean.Snapshot(), rec.Snapshot()
				assert.InEpsilon(t, want.Rates.QPS(), got.Rates.QPS(), 0.002)
				assert.InEpsilon(t, want.Rates.QPS(), rec.Recent().Rates.QPS(), 0.002)
				assert.InEpsilon(t, want.Goodput(), rec.Evaluator().Results().Goodput(), 0.002)
				assert.InDelta(t, want.Rates.Peak, got.Rates.Peak, 0)
				assert.Equal(t, want.Timeline, got.Timeline)
				assert.Equal(t, plannedSlots(t, want), plannedSlots(t, got))
				assert.Equal(t, map[span.Anomaly]uint64{span.BadTime: 1}, got.Anomalies)
			})
		}
	}
}

func plannedSlots(t *testing.T, snap *latency.Snapshot) int {
	plan, err := snap.Plan(capacity.PlanConfig{Growth: 40})
	require.NoError(t, err)
	return plan.Slots
}

func TestUsageOfRequestsThatOutlastTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{})
		serveLive(rec, 6*time.Minute, 10*time.Minute)
		usage, err := rec.Recent().Usage(10)
		require.NoError(t, err)
		assert.InDelta(t, 10, usage.Offered, 0.01)
		assert.InDelta(t, 0, usage.Headroom, 0.01)
		assert.InEpsilon(t, 6000, usage.InFlight, 0.01)
	})
}

func TestWindowSurvivesAStepOfTheClock(t *testing.T) {
	for _, step := range []time.Duration{8 * time.Hour, -8 * time.Hour} {
		rec := recorder(t, latency.Config{})
		for range 10 {
			rec.Observe(&span.Record{Op: "before", Outcome: span.Error})
		}
		time.Sleep(ms)
		now := clocktest.Stepped(t, time.Now(), step)
		rec.Observe(&span.Record{Op: "after", Outcome: span.Error, Start: now})

		recent := rec.RecentAt(now)
		require.Len(t, recent.Failures(), 8)
		assert.Equal(t, "after", recent.Failures()[0].Op)
		assert.WithinDuration(t, now.Round(0), recent.Rates.End, time.Second)
		assert.WithinDuration(t, now.Round(0), recent.Timeline[len(recent.Timeline)-1].End, 10*time.Second)
	}
}

func TestMergeOfUnevenPeriodsWarns(t *testing.T) {
	over := func(from, to time.Duration) *latency.Snapshot {
		rec := recorder(t, latency.Config{})
		for at := from; at < to; at += 10 * time.Second {
			rec.Observe(&span.Record{Start: epoch.Add(at), Total: 10 * time.Second})
		}
		return rec.Snapshot()
	}
	hour := over(0, time.Hour)
	for name, c := range map[string]struct {
		other  *latency.Snapshot
		uneven bool
	}{
		"its last minute":     {over(59*time.Minute, time.Hour), true},
		"half an hour later":  {over(30*time.Minute, 90*time.Minute), true},
		"the next day":        {over(24*time.Hour, 25*time.Hour), true},
		"nine tenths of it":   {over(6*time.Minute, time.Hour), false},
		"the hour after that": {over(time.Hour, 2*time.Hour), false},
		"nothing":             {&latency.Snapshot{}, false},
	} {
		sum := hour.Clone()
		require.NoError(t, sum.Merge(c.other))
		assert.Equal(t, c.uneven, sum.Anomalies[latency.UnevenPeriods] > 0, name)
		usage, err := sum.Usage(1)
		require.NoError(t, err)
		assert.Equal(t, c.uneven, len(usage.Warnings) > 0, name)
	}
}

func TestNoPlanComesFromAnUnknownPeakSilently(t *testing.T) {
	snap := replayRamp(latency.Config{}, 20).Snapshot()
	warnings := func(cfg capacity.PlanConfig) int {
		plan, err := snap.Plan(cfg)
		require.NoError(t, err)
		return len(plan.Warnings)
	}
	known := warnings(capacity.PlanConfig{})
	require.NoError(t, snap.Merge(snap.Clone()))
	assert.Contains(t, snap.String(), "peak unknown")
	assert.Equal(t, known+1, warnings(capacity.PlanConfig{}))
	assert.Equal(t, known, warnings(capacity.PlanConfig{PeakQPS: 50}))
}

func TestCloneSharesNothing(t *testing.T) {
	rec := recorder(t, latency.Config{})
	busy(rec, 1, "chat", epoch, 2000, 10*ms)
	for _, original := range []*latency.Snapshot{everyPart(t), rec.Snapshot(), rec.Recent(), {}} {
		before := encoded(t, original)
		clone := original.Clone()
		assert.Equal(t, before, encoded(t, clone))
		require.NoError(t, clone.Merge(original))
		require.NoError(t, clone.Merge(everyPart(t)))
		assert.Equal(t, before, encoded(t, original))
	}
	assert.Nil(t, (*latency.Snapshot)(nil).Clone())
}
