package latencytest_test

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// chatOn returns a minute of chat traffic on a saved engine.
func chatOn(t *testing.T, saved []byte, qps float64) []*span.Record {
	var production engine.Model
	require.NoError(t, json.Unmarshal(saved, &production))
	model := latencytest.Simulate(latencytest.Simulation{Engine: &production})

	var log latencytest.Log
	sizes := latencytest.Conversation(1)
	cfg := load.Config{Schedule: load.Poisson(qps, 1), Duration: time.Minute, Sinks: []span.Sink{&log}}
	_, err := load.Run(t.Context(), cfg, func(ctx context.Context) error { return model.Serve(ctx, sizes.Next()) })
	require.NoError(t, err)
	return log.Records()
}

func TestABudgetOnProductionsEngine(t *testing.T) {
	saved, err := json.Marshal(engine.Model{
		Step:   engine.StepTime{Base: 10 * ms, Per1kTokens: 40 * ms, Per1kContext: 100 * time.Microsecond},
		Limits: engine.Limits{Sequences: 256, StepTokens: 2048},
	})
	require.NoError(t, err)
	pace := slo.Objective{Name: "pace", Measure: slo.TPOT, Budget: slo.Budget{Base: 30 * ms}, Target: 0.99}
	synctest.Test(t, func(t *testing.T) {
		latencytest.Meets(t, pace, chatOn(t, saved, 3)...)
		require.Error(t, latencytest.Check(pace, chatOn(t, saved, 9)...), "a fuller batch is slower")
	})
}
