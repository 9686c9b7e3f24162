// Package engine checks the engine model against a real llama-server. Its test takes minutes and
// needs a quiet machine, so it runs only if INFERLAT_STUDY is set, to the seed of its traffic.
package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

const slots = 4

// A driver is the loadtest command, aimed at a server.
type driver struct{ command, url, seed string }

type report struct {
	Limit *capacity.Step
	Runs  []struct {
		Load, QPS  float64
		Met        bool `json:"objectives_met"`
		Overloaded bool
	}
}

// run keeps every prompt above 32 tokens. llama.cpp on a CPU reads a shorter one with another routine,
// which takes five times as long for each token, and Headroom refuses traffic that mixes the two.
func (d driver) run(t *testing.T, args ...any) report {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), d.command, "-url", d.url, "-api-key-env=", "-seed", d.seed,
		"-token-range", "24-72", "-output-range", "9-18", "-report-format", "json")
	for _, arg := range args {
		cmd.Args = append(cmd.Args, fmt.Sprint(arg))
	}
	out, err := cmd.Output()
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		require.Equal(t, 1, exit.ExitCode(), "%s", exit.Stderr) // a missed objective
	} else {
		require.NoError(t, err)
	}
	var r report
	require.NoError(t, json.Unmarshal(out, &r))
	return r
}

// record sends Poisson traffic at a rate, and returns its requests.
func (d driver) record(t *testing.T, qps float64, n int) []engine.Request {
	path := filepath.Join(t.TempDir(), "records.jsonl")
	d.run(t, "-rate", qps, "-requests", n, "-records", path)
	log, err := os.ReadFile(path)
	require.NoError(t, err)

	var requests []engine.Request
	for line := range bytes.Lines(log) {
		var row struct {
			Start  time.Time
			First  float64 `json:"ttft_ms"`
			Last   float64 `json:"last_chunk_ms"`
			Input  int     `json:"input_tokens"`
			Cached int     `json:"cached_tokens"`
			Output int     `json:"output_tokens"`
		}
		require.NoError(t, json.Unmarshal(line, &row))
		start := time.Duration(row.Start.UnixNano())
		requests = append(requests, engine.Request{
			Start: start, FirstToken: start + nanos.Round(row.First*1e6), LastToken: start + nanos.Round(row.Last*1e6),
			InputTokens: row.Input, CachedTokens: row.Cached, OutputTokens: row.Output,
		})
	}
	return requests
}

func TestAFitAtLightLoadPredictsTheLimitOfASweep(t *testing.T) {
	seed := os.Getenv("INFERLAT_STUDY")
	if seed == "" {
		t.Skip("takes about 5 minutes and needs a quiet machine; set INFERLAT_STUDY=1 to run it")
	}
	d := driver{rig.Example(t, "loadtest"), rig.Llama(t, slots), seed}
	d.run(t, "-concurrency", slots, "-requests", 2*slots) // the first requests are slow

	// Full throughput only scales the rates and the budget to this machine. The fit never sees it.
	most := d.run(t, "-concurrency", 2*slots, "-requests", 60).Runs[0].QPS
	require.Positive(t, most)

	// A run of 150 requests cannot measure a p99, so the objective is a p90. Its budget is
	// the time for which a request holds a slot at full throughput.
	budget := nanos.FromSeconds(slots / most).Round(time.Millisecond)
	objectives := []slo.Objective{{Name: "ttft", Measure: slo.TTFT, Budget: slo.Budget{Base: budget}, Target: 0.9}}
	encoded, err := json.Marshal(objectives)
	require.NoError(t, err)
	objectivesFile := filepath.Join(t.TempDir(), "objectives.json")
	require.NoError(t, os.WriteFile(objectivesFile, encoded, 0o600))

	light := d.record(t, 0.25*most, 150)
	model, err := engine.Fit(light, engine.Limits{Sequences: slots, KVTokens: 2048 * slots, StepTokens: 2048})
	require.NoError(t, err)
	t.Log(model)
	headroom, err := model.Headroom(light, engine.Question{Objectives: objectives})
	require.NoError(t, err)
	t.Log(headroom)

	// The sweep has the same seed and length, and so the same bursts, as the recording.
	sweep := d.run(t, "-sweep", "-rate", 0.55*most, "-requests", len(light), "-objectives", objectivesFile)
	for _, run := range sweep.Runs {
		t.Logf("planned %.1f QPS, measured %.1f, passed %v", run.Load, run.QPS, run.Met && !run.Overloaded)
	}
	require.NotNil(t, sweep.Limit)

	// A sweep gives its limit as a planned rate, which a seed's arrivals miss by a few percent.
	measured := sweep.Limit.Load * headroom.QPS / (0.25 * most)
	predicted := headroom.MaxQPS
	t.Logf("RESULT: fitted at %.1f QPS, %s of the limit; predicted %.1f QPS (%.1f to %.1f); measured %.1f; off by %+.0f%%",
		headroom.QPS, text.Percent(headroom.QPS/measured), predicted.Likely, predicted.Low, predicted.High, measured,
		100*(predicted.Likely/measured-1))
	assert.LessOrEqual(t, headroom.QPS/measured, 0.4, "the fit was at light load")
	assert.InEpsilon(t, measured, predicted.Likely, 0.2)
}
