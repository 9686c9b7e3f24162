package span_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

func gaps(r *span.Record) *quantile.Sketch {
	var s quantile.Sketch
	r.AddGapsTo(&s)
	return &s
}

func chunksAt(millis ...time.Duration) func(context.Context, *span.Request) {
	return func(_ context.Context, req *span.Request) {
		for _, m := range millis {
			req.ChunkAt(at(m))
		}
	}
}

func TestTPOT(t *testing.T) {
	for name, c := range map[string]struct {
		chunks         []time.Duration
		tokens, hidden int
		want           time.Duration
	}{
		"several tokens in a chunk":  {[]time.Duration{100, 140}, 5, 0, 10 * ms},
		"no count":                   {[]time.Duration{100, 120, 140}, 0, 0, 20 * ms},
		"reasoning never streamed":   {[]time.Duration{100, 140}, 105, 100, 10 * ms},
		"a count that cannot be":     {[]time.Duration{100, 140}, 1, 0, 40 * ms},
		"one chunk with many tokens": {[]time.Duration{100}, 50, 0, -1},
	} {
		r := replayed(200, func(ctx context.Context, req *span.Request) {
			chunksAt(c.chunks...)(ctx, req)
			req.Infer(span.Inferred{OutputTokens: c.tokens, HiddenTokens: c.hidden})
		})
		assert.Equal(t, c.want, orAbsent(r.TPOT()), name)
		assert.EqualValues(t, len(c.chunks)-1, gaps(r).Count(), name)
	}
}

func TestReasoningIsAFirstTokenButNoAnswer(t *testing.T) {
	r := live(t, func(_ context.Context, req *span.Request) {
		sleepUntil(100)
		req.ReasoningChunk()
		sleepUntil(900)
		req.Chunk()
	})
	assert.Equal(t, 100*ms, orAbsent(r.TTFT()))
	assert.Equal(t, 900*ms, orAbsent(r.FirstAnswer()))
}

func TestResponseTime(t *testing.T) {
	assert.Equal(t, 200*ms, orAbsent(replayed(200, chunksAt()).ResponseTime()))
	assert.Equal(t, 0*ms, orAbsent(replayed(200, chunksAt(0)).ResponseTime()))
	empty := replayed(200, func(_ context.Context, req *span.Request) { req.MarkStreamed() })
	assert.EqualValues(t, -1, orAbsent(empty.ResponseTime()))
}

func TestLongStreamKeepsEveryGapInBoundedMemory(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	for _, n := range []time.Duration{100_000, 3} { // the second gets the first's recycled memory
		_, req := tracer.StartAt(t.Context(), "chat", epoch)
		for i := range n {
			req.ChunkAt(at(10 * i))
		}
		req.ChunkAt(at(10*n + 490))
		req.EndAt(at(10*n + 500))
		r := tracer.records[len(tracer.records)-1]
		assert.EqualValues(t, n, gaps(r).Count())
		assert.Equal(t, 500*ms, orAbsent(r.LongestGap()))
	}

	_, req := tracer.Start(t.Context(), "chat")
	next := time.Now()
	assert.Zero(t, testing.AllocsPerRun(5, func() {
		for range 10_000 {
			next = next.Add(ms)
			req.ChunkAt(next)
		}
	}))
}

func TestChunkRangeInventsNoGaps(t *testing.T) {
	r := replayed(600, func(_ context.Context, req *span.Request) { req.ChunkRange(at(100), at(590), 50) })
	assert.Equal(t, 50, r.Chunks)
	assert.Equal(t, 10*ms, orAbsent(r.TPOT()))
	assert.Zero(t, gaps(r).Count())
	assert.EqualValues(t, -1, orAbsent(r.LongestGap()))
}

func TestChunksStayInOrderAndInsideTheRequest(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	ctx, req := tracer.StartAt(t.Context(), "chat", epoch)
	chunksAt(-5, 50, 40, 300)(ctx, req)
	req.EndAt(at(200))
	assert.Equal(t, 0*ms, orAbsent(tracer.records[0].TTFT()))
	assert.Equal(t, 200*ms, orAbsent(tracer.records[0].LastChunk()))
	assert.Zero(t, gaps(tracer.records[0]).Negatives())
	assert.Equal(t, map[span.Anomaly]uint64{span.BadTime: 3}, tracer.Anomalies())
}

func TestLongestGapWithoutQueueTimeNeverUnderstates(t *testing.T) {
	r := replayed(1000, func(ctx context.Context, req *span.Request) {
		chunksAt(0, 100, 200, 300, 400, 460, 470)(ctx, req)
		addStage(ctx, span.Queue, 0, 400)
	})
	assert.GreaterOrEqual(t, orAbsent(r.Excluding(span.QueueTime).LongestGap()), 60*ms)
}

func TestBursts(t *testing.T) {
	for size, want := range map[int]int{1: 0, 5: 0, 7: 0, 8: 80, 30: 300} {
		r := replayed(1000, func(_ context.Context, req *span.Request) {
			for i := range 10 * size {
				req.ChunkAt(at(time.Duration(i / size * 50)).Add(time.Duration(i%size) * 20 * time.Microsecond))
			}
		})
		assert.Equal(t, want, r.BurstChunks(), size)
	}
}
