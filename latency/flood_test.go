package latency_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

func observe(rec *latency.Recorder, op, model string, times int) {
	for range times {
		rec.Observe(&span.Record{Op: op, Model: model, Total: ms})
	}
}

func countOf(s *latency.Snapshot, op, model string) uint64 {
	return s.Select(op, model).Outcomes.Total()
}

func TestOneOffModelsHideNoRouteAndNoBusyModel(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for i := range 128 {
		observe(rec, "chat", "echo-"+strconv.Itoa(i), 1)
	}
	observe(rec, "rerank", "", 1)
	for i := range 1000 { // the flood goes on, ten times as fast as the real traffic
		observe(rec, "embed", "e5", 1)
		observe(rec, "chat", "llama", 1)
		for j := range 10 {
			observe(rec, "chat", fmt.Sprint("echo-", i, "-", j), 1)
		}
	}
	for _, snap := range []*latency.Snapshot{rec.Snapshot(), rec.Recent()} {
		assert.Equal(t, []uint64{11_128, 1000, 1}, []uint64{countOf(snap, "chat", ""), countOf(snap, "embed", ""), countOf(snap, "rerank", "")})
		assert.Greater(t, countOf(snap, "chat", "llama"), uint64(990))
		assert.Greater(t, countOf(snap, "embed", "e5"), uint64(990))
		assert.Len(t, snap.Series, 128+3, "and one series for the other models of each op")
		assert.Equal(t, countOf(snap, "", span.Other), snap.Anomalies[latency.TooManySeries])
	}
}

func TestOneOffOpsHideNoBusyRoute(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for i := range 1000 {
		observe(rec, "/users/"+strconv.Itoa(i), "", 1)
	}
	for i := range 100 {
		observe(rec, "embed", "e5", 1)
		observe(rec, "chat", "echo-"+strconv.Itoa(i), 1)
	}
	snap := rec.Snapshot()
	assert.Greater(t, countOf(snap, "embed", "e5"), uint64(90))
	assert.Greater(t, countOf(snap, "chat", ""), uint64(90), "an op is busy even if none of its models is")
	assert.EqualValues(t, 1200, countOf(snap, "", ""))
	assert.Len(t, snap.Series, 129)
}

func TestEquallyBusySeriesKeepTheirPlaces(t *testing.T) {
	rec := recorder(t, latency.Config{MaxSeries: 4})
	for i := range 8000 {
		observe(rec, "chat", strconv.Itoa(i%8), 1)
	}
	for model := range 4 {
		assert.EqualValues(t, 1000, countOf(rec.Snapshot(), "chat", strconv.Itoa(model)))
	}
}

// countsOf returns the counts of a Snapshot's series that an exporter publishes, by their labels.
func countsOf(s *latency.Snapshot) map[string]uint64 {
	counts := map[string]uint64{}
	for _, series := range s.Series {
		name := series.Op + "/" + series.Model
		counts[name] = series.Outcomes.Total()
		for b := range series.Total.Buckets() {
			counts[fmt.Sprint(name, " bucket ", b.Index)] = b.Count
		}
		for _, stage := range series.Stages {
			counts[name+" stage "+stage.Name] = stage.Time.Count()
		}
	}
	return counts
}

func TestNoCountGoesDownAsSeriesGiveWay(t *testing.T) {
	const writers, rounds = 3, 9
	rec := recorder(t, latency.Config{MaxSeries: 2, GroupBy: []string{"tenant"}, MaxGroups: 4})
	highest, seen := map[string]uint64{}, map[string]bool{}
	check := func() (total uint64) {
		snap := rec.Snapshot()
		for name, n := range countsOf(snap) {
			require.GreaterOrEqual(t, n, highest[name], name)
			highest[name] = n
		}
		for _, series := range snap.Series {
			seen[series.Op+series.Model] = true
			var inGroups uint64
			for _, group := range series.By("tenant") {
				inGroups += group.Outcomes.Total()
			}
			require.Equal(t, series.Outcomes.Total(), inGroups)
		}
		require.LessOrEqual(t, len(snap.Series), 2*2+1)
		return countOf(snap, "", "")
	}
	var sent uint64
	for round := range rounds {
		// Each round has a busier favorite, and the favorites of earlier rounds come back.
		var wg sync.WaitGroup
		for writer := range uint64(writers) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(uint64(round), writer))
				for range 4 << round {
					model := strconv.Itoa(round % 7)
					inTurn(rec, "chat", epoch, func(req *span.Request) {
						req.SetModel(model)
						req.SetLabel("tenant", strconv.Itoa(random.IntN(6)))
					}, stage{strconv.Itoa(random.IntN(50)), time.Duration(1+random.IntN(3)) * ms})
				}
			})
		}
		sent += writers * 4 << round
		assert.LessOrEqual(t, check(), sent)
		wg.Wait()
		assert.Equal(t, sent, check())
	}
	assert.Greater(t, len(seen), 4, "series must have given way for this to test anything")
}

func TestOneOffStageNamesHideNoStandardOrBusyStage(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for i := range 40 {
		inTurn(rec, "chat", epoch, nil, stage{"cache-" + strconv.Itoa(i), ms})
	}
	for i := range 100 {
		inTurn(rec, "chat", epoch, nil, stage{span.Queue, ms}, stage{"load", ms}, stage{"rerank", ms}, stage{"id-" + strconv.Itoa(i), ms})
	}
	series := rec.Snapshot().Select("chat", "")
	assert.Equal(t, []uint64{100, 100}, []uint64{series.Stage(span.Queue).Count(), series.Stage("load").Count()})
	assert.Greater(t, series.Stage("rerank").Count(), uint64(80))
	assert.Len(t, series.Stages, 32+4)
}
