package latency_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// replayRamp records a minute at each rate. A request waits 50 ms, then works for 100 or 300 ms in turn.
func replayRamp(cfg latency.Config, rates ...int) *latency.Recorder {
	rec, err := latency.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	for minute, qps := range rates {
		for i := range time.Duration(60 * qps) {
			start := time.Unix(int64(1_800_000_000+60*minute), 0).Add(i * time.Second / time.Duration(qps))
			ctx, req := rec.StartAt(context.Background(), "chat", start)
			span.Add(ctx, span.Queue, start, 50*time.Millisecond)
			req.EndAt(start.Add((150 + i%2*200) * time.Millisecond))
		}
	}
	return rec
}

func ExampleSnapshot_Plan() {
	snap := replayRamp(latency.Config{}, 20, 40, 30).Snapshot()

	plan, err := snap.Plan(capacity.PlanConfig{Growth: 2, InstanceQPS: 25, Spares: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan)
	// Output:
	// Capacity plan for 80 QPS (peak 40 x growth 2)
	//   6 instances: 80 QPS / 25 QPS each x margin 1.3, rounded up, + 1 spare
	//   27 slots in all, by peak x p99, for a p99 wait within 500ms
	//     method         slots  from
	//     peak x p99        27  80 QPS x 299ms x 1.1, a rule of thumb
	//     Erlang C          18  a smooth 80 QPS, mean service 200ms
	//     Allen-Cunneen     18  Erlang C with variability 0.62
	//   The methods disagree, from 18 to 27 slots. Replay a trace to settle it.
}

func ExampleSnapshot_Usage() {
	snap := replayRamp(latency.Config{}, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29).Snapshot()

	usage, err := snap.Usage(50) // the limit that a load test found
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(usage)
	// Output:
	// load:      24.5 of 50 QPS (49%), headroom 25.5 QPS
	// in flight: 6.12 measured, 6.12 by Little's law
	// trend:     up 59.8 QPS an hour over 9m52s; at that pace, full in 20m42s
}

func ExampleSnapshot_CheckRun() {
	snap := replayRamp(latency.Config{}, 20, 20).Snapshot()

	req := check.Requirement{Total: check.Limits{0.99: 400 * time.Millisecond}, QPS: 20}
	report, err := check.Accept(req, snap.CheckRun("chat", ""))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// acceptance check: met
	//   met  total p99  350ms, limit 400ms
	//   met  QPS        20, want 20
	//   met  errors     0% (0 of 2400), limit 0%
}

func TestPlanTakesWhatTheConfigLeavesOut(t *testing.T) {
	snap := replayRamp(latency.Config{}, 20, 40).Snapshot()
	trace, err := capacity.NewTrace([]capacity.Arrival{{Service: time.Second}})
	require.NoError(t, err)
	given := capacity.PlanConfig{PeakQPS: 7, MeanService: time.Second, P99Service: time.Minute, Variability: 3}
	for cfg, full := range map[capacity.PlanConfig]capacity.PlanConfig{
		{}:             {PeakQPS: 40, MeanService: 200 * time.Millisecond, P99Service: 300 * time.Millisecond, Variability: 0.625},
		given:          given,
		{Trace: trace}: {Trace: trace},
	} {
		want, err := capacity.NewPlan(full)
		require.NoError(t, err)
		got, err := snap.Plan(cfg)
		require.NoError(t, err)
		assert.Equal(t, want.TargetQPS, got.TargetQPS)
		require.Len(t, got.Estimates, len(want.Estimates))
		for i, e := range want.Estimates {
			assert.Equal(t, e.Slots, got.Estimates[i].Slots, e.Method)
		}
	}
}

func TestPlanOfMergedInstancesUsesTheirMeanRate(t *testing.T) {
	snap := replayRamp(latency.Config{}, 20).Snapshot()
	require.NoError(t, snap.Merge(replayRamp(latency.Config{}, 10).Snapshot()))
	plan, err := snap.Plan(capacity.PlanConfig{})
	require.NoError(t, err)
	assert.InEpsilon(t, 30, plan.TargetQPS, 0.01)
}

func TestPlanCountsShedRequestsAsDemand(t *testing.T) {
	rec := replayRamp(latency.Config{}, 20)
	for range 30 {
		rec.Observe(&span.Record{Op: "chat", Outcome: span.Rejected, Start: time.Unix(1_800_000_030, 5e8)})
	}
	plan, err := rec.Snapshot().Plan(capacity.PlanConfig{})
	require.NoError(t, err)
	assert.Equal(t, 50.0, plan.TargetQPS)
}

func TestCapacityOfAnEmptySnapshot(t *testing.T) {
	var snap latency.Snapshot
	_, err := snap.Plan(capacity.PlanConfig{InstanceQPS: 10})
	assert.ErrorContains(t, err, "no arrivals")

	usage, err := snap.Usage(10)
	require.NoError(t, err)
	assert.Equal(t, 10.0, usage.Headroom)
	_, err = snap.Usage(0)
	assert.ErrorContains(t, err, "capacity is 0")

	report, err := check.Accept(check.Requirement{}, snap.CheckRun("", ""))
	require.NoError(t, err)
	assert.Equal(t, slo.NoData, report.Verdict)
}

func TestUsageOfSteadyTraffic(t *testing.T) {
	usage, err := replayRamp(latency.Config{}, 20, 20, 20).Snapshot().Usage(25)
	require.NoError(t, err)
	assert.InDelta(t, 0.8, usage.Utilization, 0.01)
	assert.Equal(t, 250*time.Millisecond, usage.MeanLatency.Round(time.Microsecond))
	assert.NotEmpty(t, usage.History)
	assert.Zero(t, usage.Trend)
	gap, ok := usage.LittleGap()
	assert.True(t, ok)
	assert.InDelta(t, 0, gap, 0.01)
}

func TestUsageShowsRequestsThatNeverEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, err := latency.New(latency.Config{})
		require.NoError(t, err)
		for i := range 600 {
			_, req := rec.Start(context.Background(), "chat")
			time.Sleep(100 * time.Millisecond)
			if i%100 != 0 {
				req.End()
			}
		}
		usage, err := rec.Recent().Usage(20)
		require.NoError(t, err)
		gap, _ := usage.LittleGap()
		assert.Greater(t, gap, 2.0, "%v", usage)
	})
}

func TestCheckRunAgreesWithACollector(t *testing.T) {
	var c check.Collector
	rec := replayRamp(latency.Config{Sinks: []span.Sink{&c}}, 20)
	for outcome := range span.Invalid + 1 {
		for _, cold := range []bool{false, true} {
			rec.Observe(&span.Record{
				Op: "chat", Outcome: outcome, Cold: cold, Start: time.Unix(1_800_000_030, 0), Total: time.Duration(2+outcome) * time.Second,
			})
		}
	}
	rec.RegisterGauge("cpu", func() float64 { return 0.7 })
	c.AddReading("cpu", 0.7)

	req := check.Requirement{
		Total: check.Limits{0.5: time.Second, 1: time.Second}, Concurrency: 5, QPS: 20, For: time.Minute,
		Gauges: map[string]float64{"cpu": 0.8}, ColdStart: time.Minute,
	}
	want, err := check.Accept(req, c.Run())
	require.NoError(t, err)
	got, err := check.Accept(req, rec.Snapshot().CheckRun("chat", ""))
	require.NoError(t, err)
	assert.Equal(t, want.String(), got.String())
}

func BenchmarkSnapshotPlan(b *testing.B) {
	snap := replayRamp(latency.Config{}, 20, 40).Snapshot()
	for b.Loop() {
		if _, err := snap.Plan(capacity.PlanConfig{InstanceQPS: 25}); err != nil {
			b.Fatal(err)
		}
	}
}
