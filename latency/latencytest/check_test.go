package latencytest_test

import (
	"context"
	"crypto/sha256"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func TestCheckExplainsAMiss(t *testing.T) {
	requests := slices.Concat(times(1939, streamed(0, 10*ms)), times(60, streamed(312*ms, 10*ms)), times(1, streamed(803*ms, 97*ms)))
	o := slo.Objective{Name: "chat", Measure: slo.TTFT, Budget: slo.DefaultBudget(), Target: 0.99}
	assert.EqualError(t, latencytest.Check(o, requests...), `SLO "chat" missed end-to-end: 61 of 2000 requests over budget, 20 allowed
TTFT p99 412ms, budget 200ms + 15ms per 1k input tokens
the late requests spent 76% of that time in queue
worst: 903ms against 231ms (2048 input tokens)
    queue      |===================     | 803ms
    inference  |                   =====| 197ms
      prefill  |                   ===  | 100ms
      decode   |                      ==| 97ms
    (stream)   |                      ::| 2 chunks, longest gap 97ms`)

	o.ExcludeQueue = true
	assert.True(t, latencytest.Meets(t, o, requests...))
	o.Budget = slo.Budget{Base: 99 * ms}
	assert.ErrorContains(t, latencytest.Check(o, requests...), "spent 100% of that time in prefill", "what is excluded is not blamed")
}

func TestCheck(t *testing.T) {
	second := slo.Budget{Base: time.Second}
	quick, slow := &span.Record{Op: "chat", Total: ms}, &span.Record{Total: time.Minute}
	for name, c := range map[string]struct {
		o        slo.Objective
		requests []*span.Record
		want     string
	}{
		"no requests":    {slo.DefaultObjectives()[1], nil, "no data for availability in 0 requests"},
		"bad objective":  {slo.Objective{Budget: second, Target: 99}, nil, `latencytest: slo: objective "response time": target is 99, want a fraction above 0 and below 1, such as 0.99`},
		"wrong op":       {slo.Objective{Name: "c", Op: "Chat", Budget: second}, times(2, quick), "SLO \"c\" has no data for response time in 2 requests\nthey had op \"chat\" model \"\""},
		"wrong stage":    {slo.Objective{Measure: slo.StageTime, Stage: "prefil", Budget: second}, times(1, streamed(0)), "no data for prefil in 1 request\ntheir stages: decode, inference, prefill, queue\nleft out: 1 without the measure"},
		"no stream":      {slo.Objective{Measure: slo.TTFT, Budget: second}, times(1, quick), "no data for TTFT in 1 request\nnone had a chunk: send a model's stream, or call Request.Chunk\nleft out: 1 without the measure"},
		"empty stream":   {slo.Objective{Measure: slo.TTFT, Budget: second}, times(1, &span.Record{Streamed: true}), "TTFT: the request failed\nempty stream after 0s"},
		"only calls":     {slo.Objective{Budget: second}, times(1, &span.Record{Kind: span.Called, Nested: true}), "no data for response time in 1 request\nall were calls inside other requests, which only an objective with Calls picks"},
		"all invalid":    {slo.Objective{Budget: second, Target: 0.5}, times(3, &span.Record{Outcome: span.Invalid}), "no data for response time in 3 requests\nleft out: 3 invalid"},
		"another's 400":  {slo.Objective{Op: "chat", Budget: second}, []*span.Record{quick, {Op: "embed", Outcome: span.Invalid}}, ""},
		"available":      {slo.DefaultObjectives()[1], times(1, &span.Record{}), ""},
		"an idle queue":  {slo.Objective{Measure: slo.StageTime, Stage: span.Queue, Budget: second, Target: 0.99}, times(5, streamed(0)), ""},
		"enough to tell": {slo.Objective{Budget: second, Target: 0.99, Confidence: 0.95}, times(299, quick), ""},
		"too few to tell": {slo.Objective{Name: "c", Budget: second, Target: 0.99, Confidence: 0.95}, times(298, quick),
			"SLO \"c\" inconclusive end-to-end: 0 of 298 requests over budget, 2 allowed; 95% confidence takes 1 more good one\nresponse time p99 1ms, budget 1s"},
		"unavailable": {slo.DefaultObjectives()[1], []*span.Record{quick, {Outcome: span.Error, Err: errBoom}, {Outcome: span.Rejected}},
			"SLO \"availability\" missed end-to-end: 2 of 3 requests failed, 0 allowed\nfailed: 1 error, 1 rejected; the first: error after 0s: boom"},
		"exclusions are shown": {
			slo.Objective{Name: "c", Budget: second, Target: 0.99, ExcludeQueue: true, CutOff: 10 * time.Second},
			[]*span.Record{slow, {Total: 2 * time.Second}, {Outcome: span.Rejected}},
			`SLO "c" missed queue-excluded: 1 of 1 request over budget, 0 allowed
response time p99 2s, budget 1s
left out: 1 rejected (queue-excluded only), 1 past the cut-off
unfiltered: 2 of 2 bad
end-to-end: 2 of 2 bad
worst: 2s against 1s`},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, message(t, func(s latencytest.TestingT) bool { return latencytest.Meets(s, c.o, c.requests...) }))
		})
	}
}

func hash(context.Context) { sha256.Sum256(make([]byte, 1<<20)) }

func TestCPUWorkNeedsRealTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := latencytest.Repeat(0, 3, hash)
		for _, q := range []float64{0.5, 1} {
			assert.Contains(t, message(t, func(s latencytest.TestingT) bool {
				return latencytest.PercentileWithin(s, slo.Total, q, time.Hour, requests...)
			}), "proves nothing: total is zero for each of 3 requests\nfake time does not see CPU work")
		}
		assert.ErrorContains(t, latencytest.Check(slo.DefaultObjectives()[0], requests...), "proves nothing")
	})

	requests := latencytest.Repeat(2, 20, hash)
	latencytest.PercentileWithin(t, slo.Total, 0.5, time.Hour, requests...)
	assert.ErrorContains(t, latencytest.Check(slo.Objective{Budget: slo.Budget{Base: 1}}, requests...), "over budget")
}

func TestRepeatLeavesOutTheWarmup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls time.Duration
		requests := latencytest.Repeat(2, 3, func(context.Context) { calls++; time.Sleep(calls * ms) })
		require.Len(t, requests, 3)
		for i, want := range []time.Duration{3 * ms, 4 * ms, 5 * ms} {
			assert.Equal(t, want, requests[i].Total)
		}
		assert.Empty(t, latencytest.Repeat(-1, -1, hash))
	})
}

func BenchmarkHash(b *testing.B) {
	latencytest.Benchmark(b, hash)
}

func BenchmarkStream(b *testing.B) {
	model := latencytest.NewModel(1, latencytest.Script{Gap: 10 * time.Microsecond, OutputTokens: 4})
	latencytest.Benchmark(b, func(ctx context.Context) { consume(ctx, model) })
}

func TestBenchmarkReportsPercentiles(t *testing.T) {
	out, err := rerun(t, "LATENCYTEST_BENCHMARK", "-test.run=^$", "-test.bench=^Benchmark(Hash|Stream)$", "-test.benchtime=20x")
	require.NoError(t, err, out)
	const n = `\s+[\d.]+ `
	assert.Regexp(t, `BenchmarkHash\S*\s+20`+n+`ns/op`+n+`p50-ns`+n+`p99-ns\n`, out)
	assert.Regexp(t, `BenchmarkStream\S*\s+20`+n+`ns/op`+n+`p50-ns`+n+`p99-ns`+n+`ttft-p50-ns`+n+`ttft-p99-ns\n`, out)
}

func TestBenchmarkFailsWithARequest(t *testing.T) {
	calls := 0
	result := testing.Benchmark(func(b *testing.B) {
		latencytest.Benchmark(b, func(ctx context.Context) { calls++; span.FromContext(ctx).Fail(errBoom) })
	})
	assert.Zero(t, result.N)
	assert.Equal(t, 2, calls)
}

func BenchmarkCheck(b *testing.B) {
	requests := append(times(1900, streamed(0, 10*ms)), times(100, streamed(time.Second, 10*ms))...)
	o := slo.Objective{Budget: slo.DefaultBudget(), Target: 0.99}
	for b.Loop() {
		require.Error(b, latencytest.Check(o, requests...))
	}
}
