package latencytest_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

// step takes 10 ms, 1 ms for each decoding sequence, and 0.1 ms for each prompt token.
func step(decoding, prefill, _ int) time.Duration {
	return 10*ms + time.Duration(decoding)*ms + time.Duration(prefill)*ms/10
}

// serveAll starts so many requests a millisecond apart, and returns their Records in that order.
func serveAll(ctx context.Context, model *latencytest.Model, n int, req latencytest.Request) []*span.Record {
	records := make([]*span.Record, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { records[i] = serveOne(ctx, model, req) })
		time.Sleep(ms)
	}
	wg.Wait()
	return records
}

func TestBatchingTimes(t *testing.T) {
	for name, c := range map[string]struct {
		limits             latencytest.Simulation
		queue, ttft, total time.Duration // of the second of two requests
	}{
		// Its prefill shares a step of 21 ms with the first one's decoding, and then 8 steps have both.
		"together":           {latencytest.Simulation{}, 19 * ms, 40 * ms, (40 + 8*12 + 11) * ms},
		"one slot":           {latencytest.Simulation{Slots: 1}, 118 * ms, 138 * ms, (138 + 9*11) * ms},
		"a KV cache for one": {latencytest.Simulation{KVTokens: 150}, 118 * ms, 138 * ms, (138 + 9*11) * ms},
		// The steps hold 80, 20 + 60, and 1 + 40 tokens.
		"chunked prefill": {latencytest.Simulation{StepTokens: 80}, 17 * ms, 50 * ms, (50 + 8*12 + 11) * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.limits.Step = step
				model := latencytest.Simulate(c.limits)
				rec := serveAll(t.Context(), model, 2, streamedRequest)[1]
				assert.Equal(t, []time.Duration{c.queue, c.ttft, c.total},
					[]time.Duration{value(rec.StageTime(span.Queue)), value(rec.TTFT()), rec.Total})
				assert.Equal(t, []int{10, 10}, []int{rec.Chunks, rec.OutputTokens})
				assert.Equal(t, c.total, serveAll(t.Context(), model, 2, wholeRequest)[1].Total)
			})
		})
	}
}

func TestBatchingOverHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := latencytest.NewServer(t, latencytest.Simulate(latencytest.Simulation{Step: step}))
		rec := server.Post(latencytest.ChatPath, string(streamedRequest.Body(""))).Record
		assert.Equal(t, span.OK, rec.Outcome)
		assert.Equal(t, []time.Duration{20 * ms, 11 * ms}, []time.Duration{value(rec.TTFT()), value(rec.TPOT())})
	})
}

func TestAFullKVCachePreemptsAndLosesNoToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := latencytest.Simulate(latencytest.Simulation{Step: step, KVTokens: 320})
		records := serveAll(t.Context(), model, 3, latencytest.Request{InputTokens: 100, OutputTokens: 100, Stream: true})
		for _, rec := range records {
			assert.Equal(t, 100, rec.Chunks)
		}
		assert.Less(t, value(records[0].LongestGap()), 50*ms)
		assert.Greater(t, value(records[2].LongestGap()), 500*ms, "the newest gives way")
	})
}

func TestACanceledRequestLeavesTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := latencytest.Simulate(latencytest.Simulation{Step: step, Slots: 1})
		ctx, cancel := context.WithTimeout(t.Context(), 45*ms)
		defer cancel()
		records := serveAll(ctx, model, 2, streamedRequest)
		assert.Equal(t, []int{3, 0}, []int{records[0].OutputTokens, records[1].OutputTokens})
		assert.Equal(t, span.Timeout, records[1].Outcome)
		assert.Equal(t, (20+9*11)*ms, serveOne(t.Context(), model, streamedRequest).Total)
	})
}

func BenchmarkBatching(b *testing.B) {
	model := latencytest.Simulate(latencytest.Simulation{Step: func(int, int, int) time.Duration { return 0 }})
	traffic := latencytest.Conversation(1)
	for b.Loop() {
		serveOne(b.Context(), model, traffic.Next())
	}
}

// The live model and the engine's own replay must tell the same story, request by request.
func TestAFittedEngineRunsAsItReplays(t *testing.T) {
	for _, lookahead := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			fitted := &engine.Model{
				Step:     engine.StepTime{Base: 8 * ms, Per1kTokens: 30 * ms, Per1kPrefill: 60 * ms, Per1kContext: 100 * time.Microsecond},
				Limits:   engine.Limits{Sequences: 12, KVTokens: 14_000, StepTokens: 1024},
				Overhead: 7 * ms, Lookahead: lookahead,
			}
			model := latencytest.Simulate(latencytest.Simulation{Engine: fitted})
			traffic, rng, start := latencytest.Conversation(1), rand.New(rand.NewPCG(1, 2)), time.Now()
			requests, records := make([]engine.Request, 200), make([]*span.Record, 200)
			var wg sync.WaitGroup
			for i := range requests {
				time.Sleep(time.Duration(rng.ExpFloat64() * float64(300*ms)))
				req := traffic.Next()
				req.CachedTokens = req.InputTokens / 2 * (i % 2)
				requests[i] = engine.Request{
					Start: time.Since(start), InputTokens: req.InputTokens, CachedTokens: req.CachedTokens, OutputTokens: req.OutputTokens,
				}
				wg.Go(func() { records[i] = serveOne(t.Context(), model, req) })
			}
			wg.Wait()
			replayed, err := fitted.Replay(requests)
			require.NoError(t, err)
			for i, want := range replayed {
				require.InDelta(t, want.FirstToken-want.Start, value(records[i].TTFT()), float64(ms), "request %d", i)
				require.InDelta(t, want.LastToken-want.Start, records[i].Total, float64(ms), "request %d", i)
			}
		})
	}
}
