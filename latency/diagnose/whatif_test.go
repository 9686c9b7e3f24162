package diagnose_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func predict(t *testing.T, snap *latency.Snapshot, cfg diagnose.Config, c diagnose.Change) diagnose.Prediction {
	t.Helper()
	predictions, err := diagnose.WhatIf(snap, cfg, c)
	require.NoError(t, err)
	return predictions[0]
}

func faster(speedup float64, stages ...string) diagnose.Change {
	return diagnose.Change{Stages: stages, Speedup: speedup}
}

// with returns the service with the change made.
func (s service) with(c diagnose.Change) service {
	for stage, d := range map[string]*time.Duration{span.Preprocess: &s.Preprocess, span.Prefill: &s.Prefill, span.Decode: &s.Gap} {
		if slices.Contains(c.Stages, stage) {
			*d = time.Duration(float64(*d) / c.Speedup)
		}
	}
	return s
}

// loaded is a service with four slots that are in use for a share of the time.
func loaded(utilization float64, requests int) service {
	return service{
		Simulation: latencytest.Simulation{Slots: 4, Prefill: 20 * time.Microsecond, Gap: 5 * ms}, shape: brief, seed: 1,
		requests: requests, qps: utilization * 4 / 0.1184, objectives: objective(slo.Total, 200*ms),
	}
}

// measured returns the figures of a run, as an Outlook has them.
func measured(snap *latency.Snapshot) (o diagnose.Outlook) {
	of := func(s *quantile.Sketch) diagnose.Percentiles {
		p50, _ := s.Quantile(0.5)
		p99, _ := s.Quantile(0.99)
		return diagnose.Percentiles{P50: p50, P99: p99, Mean: s.Mean()}
	}
	o.Total, o.TTFT = of(snap.Select("", "").Total), of(snap.Select("", "").TTFT)
	for _, s := range snap.Objectives {
		a := diagnose.Attainment{Objective: s.Objective.Name}
		a.EndToEnd, _ = s.EndToEnd.Attainment()
		a.QueueExcluded, _ = s.QueueExcluded.Attainment()
		o.Objectives = append(o.Objectives, a)
	}
	return o
}

// errorsOf returns the relative error of each figure.
func errorsOf(got, want diagnose.Outlook) map[string]float64 {
	errs := map[string]float64{}
	add := func(name string, got, want float64) { errs[name] = (got - want) / max(want, 1e-9) }
	for name, p := range map[string][2]diagnose.Percentiles{"total": {got.Total, want.Total}, "TTFT": {got.TTFT, want.TTFT}} {
		add(name+" p50", float64(p[0].P50), float64(p[1].P50))
		add(name+" p99", float64(p[0].P99), float64(p[1].P99))
	}
	for i, a := range want.Objectives {
		add(a.Objective+" end to end", got.Objectives[i].EndToEnd, a.EndToEnd)
		add(a.Objective+" queue-excluded", got.Objectives[i].QueueExcluded, a.QueueExcluded)
	}
	return errs
}

func largest(errs map[string]float64) (worst float64) {
	for _, e := range errs {
		worst = max(worst, math.Abs(e))
	}
	return worst
}

func assertClose(t *testing.T, errs map[string]float64, tolerance float64, what string) {
	t.Helper()
	t.Logf("%s: off by at most %.1f%%", what, 100*largest(errs))
	for figure, e := range errs {
		assert.LessOrEqual(t, math.Abs(e), tolerance, "%s: %s", what, figure)
	}
}

// Up to 512 requests are all in the sample, so nothing is left to chance.
func TestWhatIfReplaysAShortRun(t *testing.T) {
	slow.Test(t)
	for _, utilization := range []float64{0.4, 0.8, 1.3} {
		s := loaded(utilization, 500)
		s.Preprocess = 40 * ms
		s.objectives = []slo.Objective{
			{Name: "total", Measure: slo.Total, Budget: slo.Budget{Base: 90 * ms, PerOutputToken: 4 * ms}, Target: 0.9},
			{Name: "TTFT", Budget: slo.Budget{Base: 45 * ms, Per1kInput: 8 * ms}, Target: 0.9, ExcludeQueue: true},
			{Name: "TPOT", Measure: slo.TPOT, Budget: slo.Budget{Base: 3 * ms}, Target: 0.9},
			{Name: "gap", Measure: slo.LongestGap, Budget: slo.Budget{Base: 3 * ms}, Target: 0.9},
			{Name: "prefill", Measure: slo.StageTime, Stage: span.Prefill, Budget: slo.Budget{Base: 15 * ms}, Target: 0.9},
			{Name: "queue", Measure: slo.StageTime, Stage: span.Queue, Budget: slo.Budget{Base: 15 * ms}, Target: 0.9},
			{Name: "up", Measure: slo.Availability, Target: 0.9},
		}
		s.ErrorRate = 0.02
		snap := s.run(t)
		for _, c := range []diagnose.Change{
			faster(2, span.Decode), faster(4, span.Prefill), faster(1.25, span.Prefill, span.Decode), faster(0.9, span.Decode), faster(2, span.Preprocess),
		} {
			p := predict(t, snap, diagnose.Config{Slots: 4, OutsideSlot: []string{span.Preprocess}}, c)
			assert.Equal(t, measured(snap), p.Before)
			assertClose(t, errorsOf(p.After, measured(s.with(c).run(t))), 0.03, fmt.Sprint(utilization, c))
		}
	}
}

var samples = flag.Int("samples", 5, "how many samples TestWhatIfIsWithinATenthOfARerun predicts from")

// Each Snapshot has another sample, drawn by chance. The worst of 500 comes close to a tenth, so it is
// the median that is held, and the worst only to twice that.
func TestWhatIfIsWithinATenthOfARerun(t *testing.T) {
	slow.Test(t)
	changes := []diagnose.Change{faster(1.5, span.Prefill, span.Decode), faster(2, span.Decode)}
	for _, utilization := range []float64{0.4, 0.8} {
		s := loaded(utilization, 5000)
		records := s.records(t)
		var snap *latency.Snapshot
		var predictions []diagnose.Prediction
		for range *samples {
			snap = snapshotOf(t, s.objectives, records)
			more, err := diagnose.WhatIf(snap, diagnose.Config{Slots: s.Slots}, changes...)
			require.NoError(t, err)
			predictions = append(predictions, more...)
		}
		for _, c := range changes {
			want := measured(s.with(c).run(t))
			var errs []float64 // the largest of each prediction
			for _, p := range predictions {
				assert.Empty(t, p.Warnings)
				if p.Change.Speedup == c.Speedup {
					errs = append(errs, largest(errorsOf(p.After, want)))
				}
			}
			median, worst := stats.Median(errs), slices.Max(errs)
			t.Logf("at %v, %q %v times as fast: median error %.1f%%, worst %.1f%%", utilization, c.Stages, c.Speedup, 100*median, 100*worst)
			assert.LessOrEqual(t, median, 0.1)
			assert.LessOrEqual(t, worst, 0.2)

			if utilization == 0.8 {
				naive := errorsOf(predict(t, snap, diagnose.Config{}, c).After, want)
				t.Logf("without Slots the p50 is off by %.0f%% and the p99 by %.0f%%", 100*naive["total p50"], 100*naive["total p99"])
				assert.Greater(t, naive["total p99"], 0.3, "the queue must be worked out anew")
			}
		}
	}
}

// One request in 70 is slow. The sample may have 2 of them or 15, but the sketches know.
func TestWhatIfWeighsARareSlowStage(t *testing.T) {
	slow.Test(t)
	s := loaded(0.1, 5000)
	s.shape, s.Gap = unstreamed, 500*time.Microsecond
	want := measured(s.run(t))
	s.serve = after("retrieval", 3*time.Second, 70)
	records := s.records(t)
	for range 2 {
		p := predict(t, snapshotOf(t, s.objectives, records), diagnose.Config{}, faster(math.Inf(1), "retrieval"))
		assert.Greater(t, p.Before.Total.P99, 3*time.Second)
		assert.InEpsilon(t, want.Total.P99, p.After.Total.P99, 0.25)
		assert.InEpsilon(t, 3*time.Second/70, p.Saved, 0.1)
	}
}

func TestNoSpeedupPredictsWhatWasMeasured(t *testing.T) {
	slow.Test(t)
	snap := loaded(0.8, 2000).run(t)
	for _, slots := range []int{0, 1, 4, 1000} {
		p := predict(t, snap, diagnose.Config{Slots: slots}, faster(1, span.Decode))
		assertClose(t, errorsOf(p.After, measured(snap)), 1e-6, fmt.Sprint(slots, " slots"))
		assert.Equal(t, slots == 1 || slots == 1000, len(p.Warnings) > 0, "%d slots: %q", slots, p.Warnings)
	}
	cfg, c := diagnose.Config{Slots: 4}, faster(2, span.Decode)
	assert.Equal(t, predict(t, snap, cfg, c), predict(t, snap, cfg, c), "the same Snapshot gives the same result")
}

// laidOut returns a Snapshot of one request of 200 ms. Each stage is inside the one with the index parent.
func laidOut(t *testing.T, objectives []slo.Objective, stages ...span.StageRun) *latency.Snapshot {
	rec := newRecorder(t, objectives)
	ctx, req := rec.StartAt(t.Context(), "op", epoch)
	inside := []context.Context{ctx}
	for _, s := range stages {
		inside = append(inside, span.Add(inside[s.Parent+1], s.Name, epoch.Add(s.Start), s.End-s.Start))
	}
	req.EndAt(epoch.Add(200 * ms))
	return rec.Snapshot()
}

func in(name string, parent int, from, to time.Duration) span.StageRun {
	return span.StageRun{Name: name, Parent: parent, Start: from * ms, End: to * ms}
}

func TestWhatIsSaved(t *testing.T) {
	snap := laidOut(t, nil,
		in("a", -1, 0, 60), in("b", -1, 0, 40),
		in("upstream", -1, 60, 180), in(span.Network, 2, 60, 70), in(span.Queue, 2, 70, 100), in(span.Decode, 2, 100, 180))
	for _, c := range []struct {
		stages []string
		saved  time.Duration
	}{
		{[]string{"b"}, 0}, {[]string{"a"}, 10 * ms}, {[]string{"a", "b"}, 30 * ms},
		{[]string{"upstream"}, 45 * ms}, {[]string{"upstream", span.Decode}, 45 * ms}, {[]string{span.Decode}, 40 * ms},
		{[]string{span.Network}, 5 * ms}, {[]string{span.Queue}, 15 * ms}, {[]string{span.Other}, 10 * ms},
	} {
		assert.Equal(t, c.saved, predict(t, snap, diagnose.Config{}, faster(2, c.stages...)).Saved, "%q", c.stages)
	}
}

func TestExcludedNetworkTimeGainsNothing(t *testing.T) {
	o := slo.Objective{Name: "o", Budget: slo.Budget{Base: 90 * ms}, Target: 0.9, ExcludeQueue: true, ExcludeNetwork: true}
	snap := laidOut(t, []slo.Objective{o}, in(span.Network, -1, 0, 100), in(span.Inference, -1, 100, 200))
	assert.Equal(t, []diagnose.Attainment{{"o", 0, 0}}, predict(t, snap, diagnose.Config{}, faster(100, span.Network)).After.Objectives)
	assert.Equal(t, []diagnose.Attainment{{"o", 0, 1}}, predict(t, snap, diagnose.Config{}, faster(2, span.Inference)).After.Objectives)
}

func TestChangesAreRankedBySavingPerCost(t *testing.T) {
	snap := laidOut(t, nil, in("small", -1, 0, 40), in("large", -1, 40, 200))
	predictions, err := diagnose.WhatIf(snap, diagnose.Config{},
		diagnose.Change{Name: "worse", Stages: []string{"large"}, Speedup: 0.5},
		diagnose.Change{Name: "dear", Stages: []string{"large"}, Speedup: 2, Cost: 10},
		diagnose.Change{Name: "cheap", Stages: []string{"small"}, Speedup: 2},
	)
	require.NoError(t, err)
	var got []string
	for _, p := range predictions {
		got = append(got, fmt.Sprint(p.Change.Name, " ", p.Saved))
	}
	assert.Equal(t, []string{"cheap 20ms", "dear 80ms", "worse -160ms"}, got)
	assert.Regexp(t, `^worse.* adds 160ms`, predictions[2].String())
	assert.Regexp(t, `warning.* 1 sampled`, predictions[2].String())
}

// The other model's requests fill the slots too, so speeding them up shortens this one's wait.
func TestOtherSeriesShareTheSlots(t *testing.T) {
	s := loaded(0.8, 500)
	s.serve = func(ctx context.Context, s *latencytest.Model, req latencytest.Request) error {
		if req.OutputTokens < 8 {
			span.FromContext(ctx).SetOp("short")
		}
		return s.Serve(ctx, req)
	}
	c := faster(2, span.Decode)
	want, err := s.with(c).run(t).Select("short", "").Total.Quantile(0.99)
	require.NoError(t, err)
	assert.InEpsilon(t, want, predict(t, s.run(t), diagnose.Config{Op: "short", Slots: 4}, c).After.Total.P99, 0.03)
}

func TestWhatIfWarnsOfOverload(t *testing.T) {
	s, cfg, c := loaded(1.5, 600), diagnose.Config{Slots: 4}, faster(2, span.Decode)
	assert.Contains(t, predict(t, s.run(t), cfg, c).String(), "growing")
	s.serve = gated(t, admit.Config{Slots: 4})
	assert.Contains(t, predict(t, s.run(t), cfg, c).String(), "rejected")
}

func TestWhatIfRefusesBadInput(t *testing.T) {
	snap := laidOut(t, nil, in(span.Queue, -1, 0, 10), in(span.Decode, -1, 10, 200))
	fine := faster(2, span.Decode)
	for want, c := range map[string]struct {
		cfg    diagnose.Config
		change diagnose.Change
	}{
		"Slots.* -1":                           {diagnose.Config{Slots: -1}, fine},
		`speedup.* 0,`:                         {change: faster(0, span.Decode)},
		"speedup.* NaN":                        {change: faster(math.NaN(), span.Decode)},
		"cost.* -1":                            {change: diagnose.Change{Stages: fine.Stages, Speedup: 2, Cost: -1}},
		"cost.*Inf":                            {change: diagnose.Change{Stages: fine.Stages, Speedup: 2, Cost: math.Inf(1)}},
		"no stage":                             {change: faster(2)},
		`"decoding".*"other" "queue" "decode"`: {change: faster(2, "decoding")},
		`OutsideSlot.*"pre"`:                   {diagnose.Config{OutsideSlot: []string{"pre"}}, fine},
		"queue.*Slots":                         {diagnose.Config{Slots: 1}, faster(2, span.Queue)},
		`op "embed"`:                           {diagnose.Config{Op: "embed"}, fine},
	} {
		_, err := diagnose.WhatIf(snap, c.cfg, c.change)
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
	_, err := diagnose.WhatIf(snap, diagnose.Config{})
	assert.ErrorContains(t, err, "no changes")
	_, err = diagnose.WhatIf(nil, diagnose.Config{}, fine)
	assert.ErrorIs(t, err, quantile.ErrEmpty)
}
