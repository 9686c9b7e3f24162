package diagnose_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// manySeries returns chat traffic over some series, in which a stage of that name takes 300 ms.
func manySeries(tb testing.TB, series, requests int, name string) *latency.Snapshot {
	rec, workload := newRecorder(tb, nil), latencytest.Conversation(1)
	for i := range requests {
		size, at := workload.Next(), epoch.Add(time.Duration(i)*10*ms)
		ctx, req := rec.StartAt(tb.Context(), fmt.Sprint(name, i%series), at)
		req.SetInputTokens(size.InputTokens)
		for _, s := range []span.StageTotal{
			{Name: span.Queue, Time: time.Duration(i%7) * ms}, {Name: name, Time: 300 * ms},
			{Name: span.Prefill, Time: time.Duration(size.InputTokens) * 20 * time.Microsecond},
		} {
			span.Add(ctx, s.Name, at, s.Time)
			at = at.Add(s.Time)
		}
		decode := time.Duration(size.OutputTokens) * ms
		span.Add(ctx, span.Decode, at, decode)
		req.ChunkRange(at, at.Add(decode), size.OutputTokens)
		req.EndAt(at.Add(decode))
	}
	return rec.Snapshot()
}

func TestReportPutsFindingsOnTop(t *testing.T) {
	snap := manySeries(t, 12, 600, "\x1b[2J\n"+strings.Repeat("é", 55)+strings.Repeat("\x00", 10))
	report := diagnose.NewReport(snap)
	require.Len(t, report.Findings, 12)
	head, found := strings.CutSuffix(report.String(), snap.String())
	require.True(t, found)
	assert.True(t, strings.HasPrefix(head, "Finding 1. "))
	assert.Equal(t, 10, strings.Count(head, "Remedy"))
	assert.Regexp(t, `\b2 [a-z ]*findings\W*$`, head, "the rest are counted")
	for line := range strings.Lines(head) {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 101, line)
	}
	f := report.Findings[0]
	assert.False(t, strings.ContainsAny(head, "\x1b\x00") || strings.ContainsAny(f.Statement+f.Evidence, "\x1b\x00\n"))

	healthy := usual(nil).run(t)
	assert.Equal(t, healthy.String(), diagnose.NewReport(healthy).String())
	assert.Equal(t, new(latency.Snapshot).String(), diagnose.Report{}.String())
}

func TestReportAsJSON(t *testing.T) {
	members := func(v json.Marshaler) (m map[string]json.RawMessage) {
		data, err := json.Marshal(v)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &m))
		return m
	}
	snap := manySeries(t, 1, 100, "search")
	report := members(diagnose.NewReport(snap))
	var findings []diagnose.Finding
	require.NoError(t, json.Unmarshal(report["findings"], &findings))
	assert.Equal(t, diagnose.Findings(snap), findings)
	assert.Contains(t, string(report["findings"]), `{"rule":"slow_stage","op":"search0","stage":"search","statement":`)
	delete(report, "findings")
	assert.Equal(t, members(snap), report)
	assert.Equal(t, "[]", string(members(diagnose.Report{})["findings"]))
}

// Stages that overlap anyhow, every outcome, and times from none to a century give no panic and no NaN.
func TestOddRequests(t *testing.T) {
	slow.Test(t)
	names := []string{span.Queue, span.Network, span.Prefill, span.Decode, span.Preprocess, span.Other, "upstream", "hold", "client", "connect", "load", "x"}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		longest := []time.Duration{1, ms, 10 * time.Second, math.MaxInt64 / 3}[seed%4]
		within := func() time.Duration { return time.Duration(rng.Int64N(int64(longest))) }
		objectives := append(slo.DefaultObjectives(), objective(slo.Measure(seed%5), ms)...)
		rec, err := latency.New(latency.Config{Objectives: objectives, MaxSeries: 1 + int(seed%3)})
		require.NoError(t, err)
		for i := range []int{1, 30, 200, 30, 600}[seed%5] {
			start := epoch.Add(within() / 100)
			ctx, req := rec.StartAt(t.Context(), names[rng.IntN(2)], start)
			span.Add(ctx, span.Decode, start, within())
			for range rng.IntN(5) {
				inner := span.Add(ctx, names[rng.IntN(len(names))], start.Add(within()), within())
				if rng.IntN(2) == 0 {
					ctx = inner
				}
			}
			req.ChunkRange(start.Add(within()), start.Add(within()), rng.IntN(4))
			req.SetInputTokens(rng.IntN(3) * 1e9)
			req.SetOutcome(span.Outcome(max(rng.IntN(14)-7, 0) * min(i, 1)))
			req.EndAt(start.Add(within()))
		}
		snap := rec.Snapshot()
		words := diagnose.NewReport(snap).Findings
		p := predict(t, snap, diagnose.Config{Slots: int(seed % 3)}, faster([]float64{0.001, 2, math.MaxFloat64}[rng.IntN(3)], span.Decode))
		assert.NotRegexp(t, `NaN|Inf`, fmt.Sprint(words, p), "seed %d", seed)
		assert.GreaterOrEqual(t, min(p.After.Total.P50, p.After.Total.P99, p.After.Total.Mean, p.After.TTFT.P50), time.Duration(0))
		_, err = json.Marshal(p)
		assert.NoError(t, err, "seed %d", seed)
	}
}

func BenchmarkFindings(b *testing.B) {
	for _, series := range []int{1, 128} {
		b.Run(fmt.Sprint(series, " series"), func(b *testing.B) {
			snap := manySeries(b, series, 50_000, "search")
			for b.Loop() {
				diagnose.Findings(snap)
			}
		})
	}
}

func BenchmarkWhatIf(b *testing.B) {
	snap := manySeries(b, 1, 50_000, "search")
	for b.Loop() {
		_, err := diagnose.WhatIf(snap, diagnose.Config{Slots: 64}, faster(2, span.Decode))
		require.NoError(b, err)
	}
}
