package latency_test

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func TestNewRefusesBadConfigs(t *testing.T) {
	for want, cfg := range map[string]latency.Config{
		"window is -1s":   {Window: -time.Second},
		"MaxSeries is -1": {MaxSeries: -1},
		"name is empty":   {Objectives: []slo.Objective{{}}},
	} {
		_, err := latency.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestNilRecorderRecordsNothing(t *testing.T) {
	var rec *latency.Recorder
	ctx, req := rec.Start(t.Context(), "chat")
	assert.Nil(t, req)
	assert.Equal(t, t.Context(), ctx)
	rec.Observe(&span.Record{})
	rec.RegisterGauge("depth", func() float64 { return 0 })
	assert.Empty(t, rec.Snapshot().Series)
	assert.False(t, rec.Recent().Met())
	assert.Nil(t, rec.Evaluator())
	assert.Nil(t, rec.Meter())
}

func TestMisdatedRecordHidesNoOutage(t *testing.T) {
	for _, ahead := range []time.Duration{5 * time.Minute, time.Hour, 365 * 24 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			rec := recorder(t, latency.Config{})
			time.Sleep(time.Second)
			for range 100 {
				rec.Observe(&span.Record{Total: ms, Outcome: span.Error})
			}
			rec.Observe(&span.Record{Start: time.Now().Add(ahead), Total: ms})
			recent := rec.Recent()
			assert.EqualValues(t, 100, recent.Objectives[1].EndToEnd.Bad)
			assert.EqualValues(t, 100, recent.Objectives[1].ErrorBudget.InPeriod.Bad)
			assert.EqualValues(t, 101, recent.Rates.Ended)
			assert.EqualValues(t, 1, recent.Anomalies[span.BadTime])
			assert.False(t, recent.Met())
		})
	}
}

func TestStreamWithoutChunkTimesIsUnmeasured(t *testing.T) {
	rec := recorder(t, latency.Config{})
	rec.Observe(&span.Record{Total: ms})
	rec.Observe(&span.Record{Total: time.Minute, Chunks: 5, Streamed: true})
	assert.True(t, rec.Snapshot().Met())
	assert.EqualValues(t, 1, rec.Snapshot().Objectives[0].LeftOut.Unmeasured)
}

func TestWindowAtTheZeroTimeIsEmpty(t *testing.T) {
	snap := recorder(t, latency.Config{}).RecentAt(time.Time{})
	assert.Zero(t, snap.Rates.Period())
	encoded(t, snap)
}

func TestSelectStaysOnTheServedSideOfAGateway(t *testing.T) {
	rec := recorder(t, latency.Config{})
	rec.Observe(&span.Record{Op: "chat", Model: "m", Kind: span.Called})
	assert.EqualValues(t, 1, rec.Snapshot().Select("chat", "m").Total.Count(), "a client has only calls")
	rec.Observe(&span.Record{Op: "chat", Outcome: span.Rejected})
	assert.Zero(t, rec.Snapshot().Select("chat", "m").Total.Count())
}

func TestEachMeasureHoldsTheRightRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{})
		serve := func(queue time.Duration, then func(*span.Request)) {
			ctx, req := rec.Start(t.Context(), "chat")
			defer req.End()
			q := span.Time(ctx, span.Queue)
			time.Sleep(queue)
			q.End()
			then(req)
		}
		stream := func(req *span.Request) {
			for range 3 {
				time.Sleep(10 * ms)
				req.Chunk()
			}
		}
		serve(100*ms, stream)
		serve(200*ms, func(req *span.Request) { req.MarkColdStart(); stream(req) })
		serve(300*ms, func(req *span.Request) { stream(req); req.SetOutcome(span.Truncated) })
		serve(400*ms, func(req *span.Request) { req.Fail(context.Canceled) })

		snap := rec.Snapshot()
		require.Len(t, snap.Series, 1)
		s := snap.Series[0]
		assert.Equal(t, latency.Outcomes{span.OK: 2, span.Truncated: 1, span.Canceled: 1}, s.Outcomes)
		for want, got := range map[string]fmt.Stringer{
			"n=2 p50=130ms p90=230ms p99=230ms max=230ms": s.Total,
			"n=2 p50=330ms p90=400ms p99=400ms max=400ms": s.Failed,
			"n=2 p50=30ms p90=30ms p99=30ms max=30ms":     s.QueueExcluded.Total,
			"n=3 p50=10ms p90=10ms p99=10ms max=10ms":     s.QueueExcluded.TTFT,
			"n=6 p50=10ms p90=10ms p99=10ms max=10ms":     s.ITL,
			"n=1 p50=210ms p90=210ms p99=210ms max=210ms": s.Cold.TTFT,
			"n=2 p50=110ms p90=310ms p99=310ms max=310ms": s.Steady.TTFT,
		} {
			assert.Equal(t, want, got.String())
		}
		assert.EqualValues(t, 3, s.TTFT.Count())
		assert.Equal(t, 400*ms, s.Stage(span.Queue).Max(), "the wait of a request that was canceled while queued")
		assert.Empty(t, snap.Anomalies)
	})
}

func TestTotalIsNotTheSumOfTheStagesPercentiles(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for i := range 100 {
		a, b := stage{name: "a"}, stage{name: "b"}
		switch i {
		case 0:
			a.time = time.Second
		case 1:
			b.time = time.Second
		}
		inTurn(rec, "chat", epoch, nil, a, b)
	}
	s := rec.Snapshot().Select("chat", "")
	assert.Equal(t, time.Second, quantileOf(t, s.Total, 0.99))
	assert.Zero(t, quantileOf(t, s.Stage("a"), 0.99)+quantileOf(t, s.Stage("b"), 0.99))
}

func TestSeriesAreSortedAndSelectable(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for _, r := range []span.Record{{Op: "embed", Model: "a"}, {Op: "chat", Model: "b"}, {Op: "chat", Model: "a"}} {
		rec.Observe(&r)
	}
	ctx, req := rec.Start(t.Context(), "chat")
	_, call := rec.StartCall(ctx, "upstream")
	call.End()
	req.End()

	snap := rec.Snapshot()
	var names []string
	for _, s := range snap.Series {
		names = append(names, fmt.Sprint(s.Op, "/", s.Model, "/", s.Kind))
	}
	assert.Equal(t, []string{"chat//served", "chat/a/served", "chat/b/served", "embed/a/served", "upstream//called"}, names)
	for selection, want := range map[[2]string]uint64{{}: 4, {"chat"}: 3, {"", "a"}: 2, {"upstream"}: 1, {"typo"}: 0} {
		assert.Equal(t, want, snap.Select(selection[0], selection[1]).Total.Count(), selection)
	}
	status, _ := snap.Status("availability")
	assert.Equal(t, []uint64{4, 4, 4}, []uint64{status.EndToEnd.Good, snap.Rates.Arrivals, snap.Good}, "a nested call is not a second request")
}

func TestSeriesPastTheLimitAreFolded(t *testing.T) {
	for models, folded := range map[int]uint64{128: 0, 129: 1, 10_000: 9872} {
		rec := recorder(t, latency.Config{})
		for i := range models {
			rec.Observe(&span.Record{Op: "chat", Model: strconv.Itoa(i)})
		}
		snap := rec.Snapshot()
		assert.Len(t, snap.Series, min(models, 129))
		assert.Equal(t, folded, snap.Select("chat", span.Other).Total.Count())
		assert.Equal(t, folded, snap.Anomalies[latency.TooManySeries])
		assert.EqualValues(t, models, snap.Select("", "").Total.Count())
	}
}

func TestStageNamesPastTheLimitAreFolded(t *testing.T) {
	for names, folded := range map[int]uint64{32: 0, 33: 1, 500: 468} {
		rec := recorder(t, latency.Config{})
		for i := range names {
			inTurn(rec, "chat", epoch.Add(time.Duration(i)*time.Minute), nil, stage{strconv.Itoa(i), ms})
		}
		snap := rec.Snapshot()
		assert.Len(t, snap.Series[0].Stages, min(names, 33))
		assert.Equal(t, folded, snap.Series[0].Stage(span.Other).Count())
		assert.Equal(t, folded, snap.Anomalies[latency.TooManyNames])
	}
}

func TestRecentWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{Window: time.Minute})
		for i := range time.Duration(1190) {
			time.Sleep(100 * ms)
			outcome := span.OK
			if i%100 == 0 {
				outcome = span.Error
			}
			rec.Observe(&span.Record{Op: "chat", Total: 1200*time.Microsecond - i*time.Microsecond, Outcome: outcome})
		}
		recent := rec.Recent()
		var ended uint64
		for _, p := range recent.Timeline {
			ended += p.Ended
		}
		assert.Equal(t, 59*time.Second, recent.Rates.Period())
		assert.Equal(t, []uint64{591, 591, 591, 591},
			[]uint64{recent.Series[0].Outcomes.Total(), recent.Objectives[1].EndToEnd.Total(), recent.Rates.Ended, ended})
		assert.Equal(t, 601*time.Microsecond, recent.Slowest()[0].Total)
		assert.Len(t, recent.Failures(), 6)

		time.Sleep(time.Minute)
		idle := rec.Recent()
		assert.Empty(t, idle.Series)
		assert.Empty(t, append(idle.Sample(), append(idle.Slowest(), idle.Failures()...)...))
		assert.Equal(t, slo.NoData, idle.Objectives[0].Verdict)
		assert.EqualValues(t, 1190, rec.Snapshot().Series[0].Outcomes.Total())
	})
}

func TestReplayFollowsItsOwnTime(t *testing.T) {
	rec := recorder(t, latency.Config{})
	end := busy(rec, 1, "chat", epoch, 3599, time.Second)
	assert.InDelta(t, 1, rec.Snapshot().Rates.Offered(), 0.001)
	assert.Empty(t, rec.Recent().Series)
	assert.EqualValues(t, 300, rec.RecentAt(end).Series[0].Outcomes.Total())
}

func TestGauges(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for name, read := range map[string]func() float64{
		"hit_ratio": func() float64 { return 0.5 }, "gone": func() float64 { return 1 },
		"nan": math.NaN, "panics": func() float64 { panic("no GPU") },
	} {
		rec.RegisterGauge(name, read)
	}
	rec.RegisterGauge("gone", nil)
	snap := rec.Snapshot()
	assert.Equal(t, []latency.Gauge{{Name: "hit_ratio", Sum: 0.5, Min: 0.5, Max: 0.5, Instances: 1}}, snap.Gauges)
	assert.Equal(t, map[span.Anomaly]uint64{latency.BadGauge: 2}, snap.Anomalies)

	rec.RegisterGauge("hit_ratio", func() float64 { return 1 })
	require.NoError(t, snap.Merge(rec.Snapshot()))
	v, _ := snap.Gauge("hit_ratio")
	assert.InDelta(t, 0.75, v, 0)
}

func TestEveryRequestCountsOnceAmidSnapshots(t *testing.T) {
	rec := recorder(t, latency.Config{Window: time.Second})
	var writers, readers sync.WaitGroup
	for g := range uint64(6) {
		writers.Go(func() { busy(rec, g, strconv.Itoa(int(g%2)), epoch, 1000, ms) })
	}
	ctx, stop := context.WithCancel(t.Context())
	readers.Go(func() {
		for last := uint64(0); ctx.Err() == nil; rec.RecentAt(epoch.Add(time.Second)) {
			s := rec.Snapshot().Select("", "")
			assert.Equal(t, s.Outcomes.Total(), s.Total.Count()+s.Failed.Count())
			assert.GreaterOrEqual(t, s.Outcomes.Total(), last)
			last = s.Outcomes.Total()
		}
	})
	writers.Wait()
	stop()
	readers.Wait()
	snap := rec.Snapshot()
	s := snap.Select("", "")
	assert.Equal(t, []uint64{6000, 6000, 6000, 6000 * 12}, []uint64{s.Outcomes.Total(), s.Stage(span.Queue).Count(), snap.Rates.Ended, s.ITL.Count()})
}

func TestSnapshotSharesNothingWithTheRecorder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{})
		busy(rec, 1, "chat", epoch, 100, ms)
		snap, untouched := rec.Snapshot(), encoded(t, rec.Snapshot())
		require.NoError(t, snap.Merge(snap))
		assert.EqualValues(t, 200, snap.Series[0].Outcomes.Total())
		assert.Equal(t, untouched, encoded(t, rec.Snapshot()))

		snap = rec.Snapshot()
		busy(rec, 2, "chat", epoch, 1000, ms)
		assert.Equal(t, untouched, encoded(t, snap))
	})
}

func TestStagesKeepTheirOwnTimesInAnyOrder(t *testing.T) {
	rec := recorder(t, latency.Config{})
	a, b, unnamed := stage{"a", ms}, stage{"b", 2 * ms}, stage{"", 4 * ms}
	for i, stages := range [][]stage{{a, b}, {a, b}, {b, a}, {unnamed, b}, {a}, {unnamed}} {
		inTurn(rec, "chat", epoch.Add(time.Duration(i)*20*time.Second), nil, stages...)
	}
	for s, n := range map[stage]uint64{a: 4, b: 4, unnamed: 2} {
		times := rec.Snapshot().Series[0].Stage(s.name)
		assert.Equal(t, []time.Duration{s.time, s.time}, []time.Duration{times.Min(), times.Max()})
		assert.Equal(t, n, times.Count())
	}
}
