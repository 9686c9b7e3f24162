package slo_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// measuredPrompts returns first-token times whose spread grows with the prompt. Lengths are
// log-uniform from 128 to 32,768 tokens.
func measuredPrompts(seed uint64, n int) []slo.Sample {
	rng := rand.New(rand.NewPCG(seed, 7))
	samples := make([]slo.Sample, n)
	for i := range samples {
		tokens := math.Floor(128 * math.Exp2(8*rng.Float64()))
		millis := (60 + 8*tokens/1000) * math.Exp(0.25*rng.NormFloat64())
		samples[i] = slo.Sample{Measured: nanos.Round(millis * 1e6), InputTokens: int(tokens)}
	}
	return samples
}

// shareOver returns the share of the samples of lo to hi input tokens that are over b.
func shareOver(b slo.Budget, samples []slo.Sample, lo, hi int) float64 {
	var over, all float64
	for _, s := range samples {
		if s.InputTokens >= lo && s.InputTokens <= hi {
			all++
			if s.Measured > b.For(s.InputTokens, s.OutputTokens) {
				over++
			}
		}
	}
	return over / all
}

func ExampleFitBudget() {
	samples := measuredPrompts(1, 10_000)
	samples = append(samples, slo.Sample{Measured: 3 * time.Second, InputTokens: 1000, Cold: true})

	fit, err := slo.FitBudget(samples, 0.99)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fit)
	// Output:
	// 108ms + 14.2ms per 1k input tokens; 2.88s more for a cold start
}

func TestFitCoversShortAndLongPrompts(t *testing.T) {
	fresh := measuredPrompts(0, 200_000)
	for _, c := range []struct {
		name   string
		lo, hi int
	}{{"short", 0, 1024}, {"long", 8192, 32768}} {
		least, most := 1.0, 0.0
		for seed := range uint64(20) {
			fit, err := slo.FitBudget(measuredPrompts(1+seed, 10_000), 0.99)
			require.NoError(t, err)
			over := shareOver(fit.Budget, fresh, c.lo, c.hi)
			least, most = min(least, over), max(most, over)
		}
		t.Logf("%s prompts: %.2f%% to %.2f%% over", c.name, 100*least, 100*most)
		assert.GreaterOrEqual(t, least, 0.005, c.name)
		assert.LessOrEqual(t, most, 0.02, c.name)
	}
}

func TestFitRecoversExactCosts(t *testing.T) {
	const ms = time.Millisecond
	for _, want := range []slo.Budget{
		slo.DefaultBudget(), {Base: 80 * ms}, {Per1kInput: 9 * ms}, {Base: 50 * ms, Per1kInput: 100 * ms, PerOutputToken: 25 * ms},
	} {
		var samples []slo.Sample
		for i := range 3000 {
			in, out := 1+i*37%8000, 1+i*11%500
			samples = append(samples, slo.Sample{Measured: want.For(in, out), InputTokens: in, OutputTokens: out})
		}
		samples[5].Measured = time.Hour // an outlier moves nothing
		samples = append(samples, slo.Sample{Measured: want.For(9000, 1) + 4*time.Second, InputTokens: 9000, OutputTokens: 1, Cold: true})
		fit, err := slo.FitBudget(samples, 0.99)
		require.NoError(t, err)
		assert.Equal(t, slo.Fit{Budget: want, ColdPenalty: 4 * time.Second, Warm: 3000, Cold: 1}, fit)
	}
}

func TestFitInventsNoTokenCost(t *testing.T) {
	var oneLength, fasterWhenLong []slo.Sample
	for i := 1; i <= 200; i++ {
		measured := time.Duration(i) * time.Millisecond
		oneLength = append(oneLength, slo.Sample{Measured: measured, InputTokens: 2048, OutputTokens: 64})
		fasterWhenLong = append(fasterWhenLong, slo.Sample{Measured: measured, InputTokens: 1000 - i})
	}
	for _, samples := range [][]slo.Sample{oneLength, fasterWhenLong} {
		fit, err := slo.FitBudget(samples, 0.99)
		require.NoError(t, err)
		assert.Equal(t, "198ms", fit.String())
	}
}

func TestFitMeetsItsTargetOnAnySamples(t *testing.T) {
	sample := rapid.Custom(func(t *rapid.T) slo.Sample {
		return slo.Sample{
			Measured:     time.Duration(rapid.Int64Min(0).Draw(t, "measured")),
			InputTokens:  rapid.IntMin(0).Draw(t, "input"),
			OutputTokens: rapid.IntRange(0, 3).Draw(t, "output"),
		}
	})
	seeded.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(sample, 30, 60).Draw(t, "samples")
		fit, err := slo.FitBudget(samples, 0.9)
		require.NoError(t, err)
		require.GreaterOrEqual(t, min(fit.Budget.Base, fit.Budget.Per1kInput, fit.Budget.PerOutputToken), time.Duration(0))
		require.LessOrEqual(t, shareOver(fit.Budget, samples, 0, math.MaxInt), 0.1)
	})
}

func TestFitRefusesBadInput(t *testing.T) {
	for want, c := range map[string]struct {
		samples []slo.Sample
		target  float64
	}{
		"target is 99":      {measuredPrompts(1, 500), 99},
		"target is NaN":     {measuredPrompts(1, 500), math.NaN()},
		"0 samples":         {nil, 0.5},
		"want at least 200": {measuredPrompts(1, 199), 0.99},
		"sample 1 is":       {[]slo.Sample{{}, {InputTokens: -1}}, 0.5},
	} {
		_, err := slo.FitBudget(c.samples, c.target)
		assert.ErrorContains(t, err, want)
	}
}

func TestFitSampleIsWhatTheObjectiveMeasures(t *testing.T) {
	const ms = time.Millisecond
	var rec *span.Record
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { rec = r.Clone() })}})
	start := time.Unix(1000, 0)
	ctx, req := tracer.StartAt(context.Background(), "chat", start)
	span.Add(ctx, span.Queue, start, 70*ms)
	req.SetInputTokens(2000)
	req.SetOutputTokens(50)
	req.MarkColdStart()
	req.ChunkAt(start.Add(100 * ms))
	req.EndAt(start.Add(900 * ms))

	for o, want := range map[slo.Objective]slo.Sample{
		slo.DefaultObjectives()[0]:                    {Measured: 30 * ms, InputTokens: 2000, Cold: true},
		{Measure: slo.Total, ExcludeColdStarts: true}: {Measured: 900 * ms, InputTokens: 2000, OutputTokens: 50, Cold: true},
		{Op: "embed"}:               {},
		{Measure: slo.TPOT}:         {},
		{Measure: slo.Availability}: {},
	} {
		got, ok := o.Sample(rec)
		assert.Equal(t, want, got, "%v", o)
		assert.Equal(t, want != slo.Sample{}, ok, "%v", o)
	}
	for _, rec := range []*span.Record{nil, {Outcome: span.Error}, {Outcome: span.Canceled}, {Streamed: true}} {
		_, ok := slo.Objective{}.Sample(rec)
		assert.False(t, ok)
	}
}

func BenchmarkFitBudget(b *testing.B) {
	samples := measuredPrompts(1, 100_000)
	for b.Loop() {
		if _, err := slo.FitBudget(samples, 0.99); err != nil {
			b.Fatal(err)
		}
	}
}
