package diagnose_test

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

var epoch = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// afterEpoch returns the time so many seconds after the epoch.
func afterEpoch(seconds float64) time.Time { return epoch.Add(nanos.FromSeconds(seconds)) }

// vLLMRun replays a run from LLMServingSim (Cho et al., ISPASS 2026; MIT).
func vLLMRun(t *testing.T, name string) *latency.Snapshot {
	rec := newRecorder(t, nil)
	for line := range bytes.Lines(dataset.Read(t, "data/vllm-requests/"+name+".jsonl")) {
		var r struct {
			Input     int     `json:"input_toks"`
			Output    int     `json:"output_toks"`
			Queued    float64 `json:"queued_ts"`
			Scheduled float64 `json:"scheduled_ts"`
			First     float64 `json:"first_token_ts"`
			Last      float64 `json:"last_token_ts"`
		}
		require.NoError(t, json.Unmarshal(line, &r))
		at := []time.Time{afterEpoch(r.Queued), afterEpoch(r.Scheduled), afterEpoch(r.First), afterEpoch(r.Last)}
		ctx, req := rec.StartAt(context.Background(), "chat", at[0])
		for i, stage := range []string{span.Queue, span.Prefill, span.Decode} {
			span.Add(ctx, stage, at[i], at[i+1].Sub(at[i]))
		}
		req.SetInputTokens(r.Input)
		req.ChunkRange(at[2], at[3], r.Output)
		req.EndAt(at[3])
	}
	return rec.Snapshot()
}

// Both runs were offered more than their slots hold, and are over the default budget even without the queue.
func TestFindingsOfRealVLLMRuns(t *testing.T) {
	for _, name := range []string{"llama-8b", "qwen3-30b"} {
		assert.Equal(t, []diagnose.Rule{diagnose.QueueGrowing, diagnose.LongPrompts}, rules(diagnose.Findings(vLLMRun(t, name))), name)
	}
}

func TestSlotsExplainTheQueueOfRealVLLMRuns(t *testing.T) {
	faster := diagnose.Change{Stages: []string{span.Decode}, Speedup: 2}
	for name, slots := range map[string]int{"llama-8b": 128, "qwen3-30b": 256} {
		snap := vLLMRun(t, name)
		p := predict(t, snap, diagnose.Config{Slots: slots}, faster)
		assert.NotContains(t, p.String(), "Slots")
		assert.Less(t, p.After.TTFT.P99, p.Before.TTFT.P99/4)
		for _, wrong := range []int{slots / 4, slots * 4} {
			p := predict(t, snap, diagnose.Config{Slots: wrong}, faster)
			assert.Contains(t, p.String(), "Slots")
			assert.LessOrEqual(t, p.After.TTFT.P99, p.Before.TTFT.P99)
		}
	}
}

// vLLM sends a chunk a step, so its real gaps (dstackai/benchmarks; Apache-2.0) are neither bursts nor stalls.
func TestRealGapsHaveNoFindings(t *testing.T) {
	run := dataset.JSON[struct {
		TTFTs []float64
		ITLs  [][]float64
	}](t, "data/vllm-gaps/h100_16qps.json")
	rec := newRecorder(t, nil)
	for i, at := range run.TTFTs {
		if at == 0 {
			continue
		}
		_, req := rec.StartAt(context.Background(), "chat", epoch)
		req.ChunkAt(afterEpoch(at))
		for _, gap := range run.ITLs[i] {
			at += gap
			req.ChunkAt(afterEpoch(at))
		}
		req.EndAt(afterEpoch(at))
	}
	require.EqualValues(t, 621, rec.Snapshot().Rates.OK)
	assert.Empty(t, diagnose.Findings(rec.Snapshot()))
}
