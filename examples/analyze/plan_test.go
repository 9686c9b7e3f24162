package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

// batchingLog writes the records of ten minutes at 3 QPS, through a gate of so many slots, on a
// server that runs 128 sequences, has a TTFT of 300 ms, and takes 14 ms + 0.25 ms x batch for each
// of about 550 tokens.
func batchingLog(t *testing.T, slots int) string {
	var log latencytest.Log
	synctest.Test(t, func(t *testing.T) {
		model := latencytest.Simulate(latencytest.Simulation{
			Slots: 128, Preprocess: 300 * time.Millisecond,
			Step: func(decoding, _, _ int) time.Duration {
				return 14*time.Millisecond + time.Duration(decoding)*250*time.Microsecond
			},
		})
		gate, err := admit.New(admit.Config{Slots: slots})
		require.NoError(t, err)
		cfg := load.Config{Schedule: load.Poisson(3, 1), Duration: 10 * time.Minute, Sinks: []span.Sink{&log}}
		_, err = load.Run(t.Context(), cfg, func(ctx context.Context) error {
			rng := rand.New(rand.NewPCG(1, uint64(load.Index(ctx))))
			req := latencytest.Request{InputTokens: 600 + rng.IntN(1400), OutputTokens: 250 + rng.IntN(600), Stream: true}
			return gate.Enter(ctx, "").Do(admit.Work{Run: func(ctx context.Context) error { return model.Serve(ctx, req) }})
		})
		require.NoError(t, err)
	})
	var lines strings.Builder
	for _, rec := range log.Records() {
		require.NoError(t, json.NewEncoder(&lines).Encode(rec))
	}
	return write(t, lines.String())
}

func TestAPlanReplaysWhatWasShed(t *testing.T) {
	plan := asJSON(t, batchingLog(t, 16), "-plan").Plan
	assert.InDelta(t, 40, plan.Slots, 3)
	assert.Contains(t, fmt.Sprint(plan.Warnings), "were shed")
}

func TestPlansOfABatchingServer(t *testing.T) {
	slow.Test(t)
	log, page := batchingLog(t, 1000), filepath.Join(t.TempDir(), "page")
	objectives := write(t, `[{"name": "ttft", "measure": "ttft", "budget": "1s", "target": 0.99}]`)
	r := asJSON(t, log, "-growth", "3", "-instance-qps", "4", "-max-sequences", "128", "-objectives", objectives, "-html", page)
	assert.Equal(t, 4, r.Plan.Instances)
	assert.GreaterOrEqual(t, r.Plan.InstancesAtPeak, 8)
	assert.Contains(t, fmt.Sprint(r.Plan.Warnings), "rises with the load")

	// With 128 running, it serves 128 / (550 x 46 ms) = 5.06 QPS, so the objective ends a little below that.
	require.NotNil(t, r.Headroom, r.Notes)
	assert.InDelta(t, 4.5, r.Headroom.MaxQPS.Likely, 0.4)
	assert.Equal(t, 128, r.Headroom.Model.Limits.Sequences)
	assert.InDelta(t, 2.5, r.Headroom.Instances.Likely, 0.5)
	assert.Contains(t, read(t, page), "Headroom")

	// A saved snapshot keeps no arrivals, and comes to the same.
	saved := filepath.Join(t.TempDir(), "snapshot")
	asText(t, log, "-save", saved)
	plan := asJSON(t, saved, "-growth", "3", "-instance-qps", "4").Plan
	assert.InDelta(t, 4, plan.Instances, 1)
	assert.GreaterOrEqual(t, plan.InstancesAtPeak, 8)
	assert.Contains(t, fmt.Sprint(plan.Warnings), "rises with the load")
}

func TestAPlanSaysWhyItHasNoEngineModel(t *testing.T) {
	few := asJSON(t, write(t, "start_s,total_s,ttft_s,input_tokens,output_tokens\n0,2,1,10,20\n1,2,1,10,20\n"), "-plan")
	assert.Nil(t, few.Headroom)
	assert.Contains(t, fmt.Sprint(few.Notes), "too little")

	totalsOnly := write(t, "start_s,total_s\n0,2\n1,2\n")
	assert.Contains(t, fmt.Sprint(asJSON(t, totalsOnly, "-kv-tokens", "1000").Notes), "limits were not used")
	status, _, stderr := command("", totalsOnly, "-kv-tokens", "-1")
	assert.NotZero(t, status)
	assert.Contains(t, stderr, "-kv-tokens")
}

func TestAPlanTakesNoRetryForNewDemand(t *testing.T) {
	var lines strings.Builder
	for _, class := range []string{"P1", "P1/degraded", "P1/retry", "P1/retry/degraded"} {
		rec := span.Record{Op: "chat", Class: class, Start: time.Unix(1_800_000_000, 0), Total: time.Millisecond}
		if class == "P1" {
			rec.Total = 10 * time.Second
		}
		require.NoError(t, json.NewEncoder(&lines).Encode(rec))
	}
	r := asJSON(t, write(t, lines.String()), "-plan")
	assert.Equal(t, 2, r.Plan.Slots, "the first try that was degraded would have taken 10 s too")
	assert.Equal(t, 2.0, r.Plan.TargetQPS)
}

func TestThePlanOfABurstyTraceNamesItsContradiction(t *testing.T) {
	plan := asJSON(t, dataset.Path(t, "data/arrivals/AzureLLMInferenceTrace_code.csv"), "-growth", "3", "-instance-qps", "3").Plan
	assert.Equal(t, []int{88, 81}, []int{plan.Instances, plan.Slots})
	assert.Regexp(t, "88 instances.* 81 slots", fmt.Sprint(plan.Warnings))
}
