package admit_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func within(m slo.Measure, budget time.Duration) []slo.Objective {
	return []slo.Objective{{Name: "budget", Measure: m, Budget: slo.Budget{Base: budget}, Target: 0.99}}
}

// eightSlots is a server that ends 8 streams a second, each a second long with a TTFT of 100 ms.
func eightSlots() *latencytest.Model {
	return latencytest.Simulate(latencytest.Simulation{Slots: 8, Prefill: ms, Gap: 225 * ms, Jitter: 0.2})
}

var fiveTokens = latencytest.Request{InputTokens: 100, OutputTokens: 5, Stream: true}

// offer sends Poisson traffic through a gate. It returns the shares of the requests that were
// rejected, and the good requests a second by the objectives.
func offer(t *testing.T, gate *admit.Gate, objectives []slo.Objective, qps float64, length time.Duration, work func(context.Context) error) (rejected, goodput float64) {
	var log latencytest.Log
	cfg := load.Config{Schedule: load.Poisson(qps, 1), Duration: length, Sinks: []span.Sink{&log}}
	_, err := load.Run(t.Context(), cfg, func(ctx context.Context) error { return gate.Enter(ctx, "").Do(admit.Work{Run: work}) })
	require.NoError(t, err)
	records := log.Records()
	for _, rec := range records {
		if rec.Outcome == span.Rejected {
			rejected += 1 / float64(len(records))
		} else if objectives[0].Judge(rec).Verdict == slo.Met {
			goodput += 1 / length.Seconds()
		}
	}
	return rejected, goodput
}

func serving(model *latencytest.Model) func(context.Context) error {
	return func(ctx context.Context) error { return model.Serve(ctx, fiveTokens) }
}

func TestTheLimitFollowsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives, model := within(slo.TTFT, time.Second), eightSlots()
		gate := newGate(t, admit.Config{Objectives: objectives})
		rejected, _ := offer(t, gate, objectives, 4, time.Minute, serving(model))
		assert.Zero(t, rejected)
		assert.Equal(t, 1000, gauges(gate)["slots"])

		_, goodput := offer(t, gate, objectives, 16, 2*time.Minute, serving(model))
		assert.Greater(t, goodput, 0.85*8)
		assert.InDelta(t, 11, gauges(gate)["slots"], 4)

		model.Change(func(s *latencytest.Simulation) { s.Gap *= 4 })
		_, goodput = offer(t, gate, objectives, 16, 4*time.Minute, serving(model))
		assert.Greater(t, goodput, 0.75*8/3.7)

		model.Change(func(s *latencytest.Simulation) { s.Gap /= 4 })
		offer(t, gate, objectives, 4, time.Minute, serving(model))
		rejected, _ = offer(t, gate, objectives, 4, 5*time.Minute, serving(model))
		assert.Zero(t, rejected)
	})
}

// Usage comes at the end of a stream, and the default objective leaves out the server's own queue.
func TestAnAdaptiveGateInsideTheMiddleware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives := slo.DefaultObjectives()
		objectives[0].Budget = slo.Budget{Base: 100 * ms, Per1kInput: 7 * time.Second} // 800 ms for these prompts
		gate := newGate(t, admit.Config{Objectives: objectives})
		client := latencytest.NewServer(t, gate.Handler(eightSlots())).Client()
		res, err := load.Run(t.Context(), load.Config{Schedule: load.Poisson(16, 1), Duration: 40 * time.Second}, func(context.Context) error {
			resp, err := client.Post("http://model"+latencytest.ChatPath, "application/json", strings.NewReader(string(fiveTokens.Body(""))))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = io.Copy(io.Discard, resp.Body)
			if resp.StatusCode != http.StatusOK {
				return errors.New(resp.Status)
			}
			return err
		})
		require.NoError(t, err)
		assert.InDelta(t, 11, gauges(gate)["slots"], 3)
		assert.Greater(t, res.QPS, 7.0)
	})
}

func TestABudgetThatNoLoadMeetsDoesNotCloseTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives := within(slo.Total, 100*ms)
		gate := newGate(t, admit.Config{Objectives: objectives})
		offer(t, gate, objectives, 30, time.Minute, sleeps(time.Second))
		rejected, _ := offer(t, gate, objectives, 30, time.Minute, sleeps(time.Second))
		assert.Zero(t, rejected)
	})
}

func TestAFewSlowRequestsDoNotCutTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives := within(slo.ResponseTime, time.Second)
		gate := newGate(t, admit.Config{Objectives: objectives})
		rejected, _ := offer(t, gate, objectives, 20, time.Minute, func(ctx context.Context) error {
			if load.Index(ctx)%5 == 0 {
				return sleeps(5 * time.Second)(ctx)
			}
			return sleeps(200 * ms)(ctx)
		})
		assert.Zero(t, rejected)
		assert.Equal(t, 1000, gauges(gate)["slots"])
	})
}

// cutGate returns a gate that an overload has cut to about 11 slots.
func cutGate(t *testing.T, objectives []slo.Objective) *admit.Gate {
	gate := newGate(t, admit.Config{Objectives: objectives, Slots: 100})
	offer(t, gate, objectives, 16, 30*time.Second, serving(eightSlots()))
	require.Less(t, gauges(gate)["slots"], 16)
	return gate
}

func TestQuickFailuresAreNoSignOfRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives := within(slo.Total, 2*time.Second)
		gate := cutGate(t, objectives)
		before := gauges(gate)["slots"]
		offer(t, gate, objectives, 100, 20*time.Second, func(context.Context) error {
			time.Sleep(200 * ms)
			return errors.New("out of memory")
		})
		assert.Equal(t, before, gauges(gate)["slots"])
	})
}

func TestALimitLapsesWhenItsRequestsStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives := within(slo.TTFT, time.Second)
		gate := cutGate(t, objectives)
		offer(t, gate, objectives, 1, 5*time.Minute, sleeps(3*time.Second)) // unstreamed, so with no TTFT
		assert.Equal(t, 100, gauges(gate)["slots"])

		require.NoError(t, gate.Resize(5))
		assert.Equal(t, 5, gauges(gate)["slots"])
	})
}

func TestAnAdaptiveGateWorksWithNoRequestInTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, model := newGate(t, admit.Config{Objectives: within(slo.Total, 2*time.Second)}), eightSlots()
		_, err := load.Run(t.Context(), load.Config{Schedule: load.Poisson(16, 1), Duration: time.Minute}, func(context.Context) error {
			return gate.Enter(t.Context(), "").Do(admit.Work{Run: serving(model)})
		})
		require.NoError(t, err)
		assert.InDelta(t, 12, gauges(gate)["slots"], 4)
	})
}

func TestWaits(t *testing.T) {
	excluded := within(slo.TTFT, 400*ms)
	excluded[0].ExcludeQueue = true
	for name, c := range map[string]struct {
		cfg  admit.Config
		want time.Duration
	}{
		"the tier's own":                      {admit.Config{}, 500 * ms},
		"scaled by a hold of 1.5 s":           {admit.Config{ScaleWaits: true}, 750 * ms},
		"a quarter of a budget":               {admit.Config{ScaleWaits: true, Objectives: within(slo.TTFT, 400*ms)}, 100 * ms},
		"a budget that leaves out the queue":  {admit.Config{Objectives: excluded}, 500 * ms},
		"a budget that no wait counts toward": {admit.Config{Objectives: within(slo.TPOT, 40*ms)}, 500 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate, _ := busyGate(t, c.cfg)
			start := time.Now()
			assert.ErrorIs(t, gate.Enter(t.Context(), admit.P2).Wait(), admit.ErrExpired, name)
			assert.Equal(t, c.want, time.Since(start), name)
		})
	}
}

func TestObjectivesAreChecked(t *testing.T) {
	_, err := admit.New(admit.Config{Objectives: slo.DefaultObjectives()[1:]})
	assert.ErrorContains(t, err, "availability")
	_, err = admit.New(admit.Config{Objectives: within(slo.TTFT, 0)})
	assert.ErrorContains(t, err, "budget")
}

func BenchmarkAdaptiveGate(b *testing.B) {
	tracer := span.NewTracer(span.Config{})
	for name, cfg := range map[string]admit.Config{"fixed": {Slots: 16}, "adaptive": {Objectives: slo.DefaultObjectives()}} {
		b.Run(name, func(b *testing.B) {
			gate := newGate(b, cfg)
			b.ReportAllocs()
			for b.Loop() {
				ctx, req := tracer.Start(b.Context(), "chat")
				req.Fail(gate.Enter(ctx, admit.P0).Do(admit.Work{Run: func(context.Context) error {
					for range 130 {
						req.Chunk()
					}
					return nil
				}}))
				req.End()
			}
		})
	}
}
