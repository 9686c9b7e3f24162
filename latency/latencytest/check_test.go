package latencytest_test

import (
	"context"
	"crypto/sha256"
	"fmt"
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
	assertSays(t, `chat missed end-to-end 61 2000 20
		TTFT p99 412ms 200ms 15ms
		76% queue
		903ms 231ms 2048
		queue 803ms
		inference 197ms
		prefill 100ms
		decode 97ms
		stream 2 97ms`, fmt.Sprint(latencytest.Check(o, requests...)))

	o.ExcludeQueue = true
	assert.True(t, latencytest.Meets(t, o, requests...))
	o.Budget = slo.Budget{Base: 99 * ms}
	assert.Regexp(t, "100% .* prefill", latencytest.Check(o, requests...), "what is excluded is not blamed")
}

func TestCheck(t *testing.T) {
	second := slo.Budget{Base: time.Second}
	quick, slow := &span.Record{Op: "chat", Total: ms}, &span.Record{Total: time.Minute}
	for name, c := range map[string]struct {
		o        slo.Objective
		requests []*span.Record
		want     string
	}{
		"no requests":         {slo.DefaultObjectives()[1], nil, "no data availability 0"},
		"bad objective":       {slo.Objective{Budget: second, Target: 99}, nil, "response time target 99 fraction"},
		"wrong op":            {slo.Objective{Name: "c", Op: "Chat", Budget: second}, times(2, quick), "c no data response time 2\nop chat"},
		"wrong op, no stream": {slo.Objective{Op: "Chat", Measure: slo.TTFT, Budget: second}, times(1, quick), "no data TTFT 1\nop chat"},
		"wrong op, no stage":  {slo.Objective{Op: "Chat", Measure: slo.StageTime, Stage: "rerank", Budget: second}, times(1, quick), "no data rerank 1\nop chat"},
		"wrong class":         {slo.Objective{Class: "Batch", Budget: second}, times(1, &span.Record{Class: "batch"}), "no data response time 1\nclass batch"},
		"wrong stage":         {slo.Objective{Measure: slo.StageTime, Stage: "prefil", Budget: second}, times(1, streamed(0)), "no data prefil 1\ndecode inference prefill queue\nleft out 1 measure"},
		"no stream":           {slo.Objective{Measure: slo.TTFT, Budget: second}, times(1, quick), "no data TTFT 1\nRequest.Chunk\nleft out 1 measure"},
		"empty stream":        {slo.Objective{Measure: slo.TTFT, Budget: second}, times(1, &span.Record{Streamed: true}), "TTFT failed\nempty stream 0s"},
		"only calls":          {slo.Objective{Budget: second}, times(1, &span.Record{Kind: span.Called, Nested: true}), "no data response time 1\nCalls"},
		"all invalid":         {slo.Objective{Budget: second, Target: 0.5}, times(3, &span.Record{Outcome: span.Invalid}), "no data response time 3\nleft out 3 invalid"},
		"another's 400":       {slo.Objective{Op: "chat", Budget: second}, []*span.Record{quick, {Op: "embed", Outcome: span.Invalid}}, ""},
		"available":           {slo.DefaultObjectives()[1], times(1, &span.Record{}), ""},
		"an idle queue":       {slo.Objective{Measure: slo.StageTime, Stage: span.Queue, Budget: second, Target: 0.99}, times(5, streamed(0)), ""},
		"enough to tell":      {slo.Objective{Budget: second, Target: 0.99, Confidence: 0.95}, times(299, quick), ""},
		"too few to tell": {slo.Objective{Name: "c", Budget: second, Target: 0.99, Confidence: 0.95}, times(298, quick),
			"c inconclusive end-to-end 0 298 2 95% 1\np99 1ms 1s"},
		"unavailable": {slo.DefaultObjectives()[1], []*span.Record{quick, {Outcome: span.Error, Err: errBoom}, {Outcome: span.Rejected}},
			"availability missed end-to-end 2 3 failed 0\n1 error 1 rejected error 0s boom"},
		"exclusions are shown": {
			slo.Objective{Name: "c", Budget: second, Target: 0.99, ExcludeQueue: true, CutOff: 10 * time.Second},
			[]*span.Record{slow, {Total: 2 * time.Second}, {Outcome: span.Rejected}},
			"c missed queue-excluded 1 1 0\np99 2s 1s\nleft out 1 rejected 1 cut-off\nunfiltered 2 2\nend-to-end 2 2\nworst 2s 1s"},
	} {
		t.Run(name, func(t *testing.T) {
			assertSays(t, c.want, message(t, func(s latencytest.TestingT) bool { return latencytest.Meets(s, c.o, c.requests...) }))
		})
	}
}

func hash(context.Context) { sha256.Sum256(make([]byte, 1<<20)) }

func TestCPUWorkNeedsRealTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := latencytest.Repeat(0, 3, hash)
		for _, q := range []float64{0.5, 1} {
			assertSays(t, "proves nothing total zero 3\nfake time CPU", message(t, func(s latencytest.TestingT) bool {
				return latencytest.PercentileWithin(s, slo.Total, q, time.Hour, requests...)
			}))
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
