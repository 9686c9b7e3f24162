// Package loadtest runs the loadtest command against a real llama-server. With -v, its tests log
// the tables of docs/loadtest.md.
package loadtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

const slots = 2

type report struct {
	Verdict string
	Notes   []string
	Limit   *capacity.Step
	Runs    []struct {
		Load, QPS  float64
		TTFT       float64 `json:"ttft_p99_ms"`
		Met        bool    `json:"objectives_met"`
		Overloaded bool
	}
}

// A fixture is the built commands and a server to aim them at.
type fixture struct{ command, analyze, url string }

func newFixture(t *testing.T) fixture {
	url := rig.Llama(t, slots)
	b := fixture{rig.Example(t, "loadtest"), rig.Example(t, "analyze"), url}
	b.run(t, "-concurrency", slots, "-requests", 6) // the first requests are slow
	return b
}

func (b fixture) run(t *testing.T, args ...any) (r report) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), b.command, "--url", b.url, "--api-key-env=",
		"--token-range", "2-8", "--output-range", "4-24", "--report-format", "json")
	for _, arg := range args {
		cmd.Args = append(cmd.Args, fmt.Sprint(arg))
	}
	out, err := cmd.Output()
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		require.Equal(t, 1, exit.ExitCode(), "%s", exit.Stderr)
	} else {
		require.NoError(t, err)
	}
	require.NoError(t, json.Unmarshal(out, &r))
	require.Equal(t, r.Verdict == "passed", exit == nil, "the exit status is the verdict")
	return r
}

// throughput returns the QPS with every slot always busy.
func (b fixture) throughput(t *testing.T) float64 {
	r := b.run(t, "--concurrency", 2*slots, "--requests", 80)
	require.Positive(t, r.Runs[0].QPS)
	assert.Regexp(t, "no queue time.* execution_only", fmt.Sprint(r.Notes))
	return r.Runs[0].QPS
}

func TestASweepFindsTheLimit(t *testing.T) {
	b := newFixture(t)
	saturation := b.throughput(t)
	// The budget is three times as long as a request holds a slot, whatever this machine's speed.
	budget := nanos.FromSeconds(3 * slots / saturation).Round(time.Millisecond)
	r := b.run(t, "--sweep", "--rate", saturation/2, "--requests", 100, "--budget", budget)

	var table strings.Builder
	for i, run := range r.Runs {
		passed := "no"
		if run.Met && !run.Overloaded {
			passed = "yes"
		}
		fmt.Fprintf(&table, "\n| %d | %.1f | %.1f | %.0f ms | %s |", i+1, run.Load, run.QPS, run.TTFT, passed)
	}
	t.Logf("%.1f QPS with every slot busy; the budget is %v\n| Run | Planned rate | QPS | TTFT p99 | Passed |%s", saturation, budget, &table)
	require.NotNil(t, r.Limit)
	t.Logf("the limit is %.1f requests a second, %s of that", r.Limit.Load, text.Percent(r.Limit.Load/saturation))

	var missedJustAbove bool
	for _, run := range r.Runs {
		missedJustAbove = missedJustAbove || run.Load > r.Limit.Load && run.Load <= 1.05*r.Limit.Load && (!run.Met || run.Overloaded)
	}
	assert.True(t, missedJustAbove, "the limit is bracketed to within 5%")
	assert.Less(t, r.Limit.Load, 1.5*max(saturation, b.throughput(t)))
}

// measured is one request. llama-server reports its prefill and decode, but not the wait before them.
type measured struct {
	capacity.Arrival
	wait   time.Duration
	tokens int
}

// record is what these tests need of a line that -records writes.
type record struct {
	Outcome      string
	Start        time.Time
	TTFT         float64 `json:"ttft_ms"`
	OutputTokens int     `json:"output_tokens"`
	Stages       []struct {
		Name  string
		Start float64 `json:"start_ms"`
		End   float64 `json:"end_ms"`
	}
}

// measure runs a load and returns its requests, after checking that analyze reads them all.
func (b fixture) measure(t *testing.T, args ...any) (all []measured) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "records.jsonl")
	b.run(t, append(args, "--records", path)...)
	log, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range bytes.Lines(log) {
		var r record
		require.NoError(t, json.Unmarshal(line, &r))
		require.Equal(t, span.OK.String(), r.Outcome)
		spent := map[string]time.Duration{}
		for _, stage := range r.Stages {
			spent[stage.Name] += nanos.FromSeconds((stage.End - stage.Start) / 1e3)
		}
		require.Positive(t, spent[span.Prefill])
		arrival := capacity.Arrival{At: r.Start.Sub(time.Unix(0, 0)), Service: spent[span.Prefill] + spent[span.Decode]}
		all = append(all, measured{arrival, nanos.FromSeconds(r.TTFT/1e3) - spent[span.Prefill], r.OutputTokens})
	}

	out, err := exec.CommandContext(t.Context(), b.analyze, "-report-format", "json", path).Output()
	require.NoError(t, err)
	var analysis struct{ Sources []struct{ Requests int } }
	require.NoError(t, json.Unmarshal(out, &analysis))
	require.Equal(t, len(all), analysis.Sources[0].Requests)
	return all
}

// waits are the mean, p90 and p99.
type waits [3]time.Duration

func (w waits) String() string {
	return fmt.Sprintf("%.0f / %.0f / %.0f", w[0].Seconds()*1e3, w[1].Seconds()*1e3, w[2].Seconds()*1e3)
}

func observed(run []measured) waits {
	var s quantile.Sketch
	for _, m := range run {
		s.Add(m.wait)
	}
	p90, _ := s.Quantile(0.9)
	p99, _ := s.Quantile(0.99)
	return waits{s.Mean(), p90, p99}
}

func replayed(t *testing.T, run []measured, service func(measured) time.Duration) waits {
	var arrivals []capacity.Arrival
	for _, m := range run {
		arrivals = append(arrivals, capacity.Arrival{At: m.At, Service: service(m)})
	}
	trace, err := capacity.NewTrace(arrivals)
	require.NoError(t, err)
	w, err := trace.Waits(slots)
	require.NoError(t, err)
	p90, _ := w.Quantile(0.9)
	p99, _ := w.Quantile(0.99)
	return waits{w.Mean, p90, p99}
}

func TestReplayPredictsTheWait(t *testing.T) {
	b := newFixture(t)
	alone := b.measure(t, "--concurrency", 1, "--requests", 40)
	var busy time.Duration
	var tokens int
	for _, m := range alone {
		busy += m.Service
		tokens += m.tokens
	}
	perToken := busy / time.Duration(tokens)
	saturation := b.throughput(t)

	var table strings.Builder
	for _, share := range []float64{0.5, 0.8, 0.95} {
		run := b.measure(t, "--rate", share*saturation, "--requests", 300)
		got, own := observed(run), replayed(t, run, func(m measured) time.Duration { return m.Service })
		unbatched := replayed(t, run, func(m measured) time.Duration { return perToken * time.Duration(m.tokens) })
		fmt.Fprintf(&table, "\n| %s, %.1f QPS | %v | %v | %v |", text.Percent(share), share*saturation, got, own, unbatched)

		// Replay leaves out the HTTP work around each request, which near saturation adds up.
		slack := nanos.FromSeconds(slots / saturation)
		assert.Less(t, own[1], 2*got[1]+slack, "p90 at %v", share)
		assert.Greater(t, 4*own[1]+slack, got[1], "p90 at %v", share)
	}
	t.Logf("%.1f QPS with every slot busy. One request alone waits %v ms. Mean / p90 / p99, in ms:\n"+
		"| Load | Measured | Replay, with times from the same run | Replay, with times of a request alone |%s",
		saturation, observed(alone), &table)
}
