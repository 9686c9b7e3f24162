package span_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/span"
)

func TestMissingChunkTimeIsNoFirstToken(t *testing.T) {
	var never time.Time
	for name, chunk := range map[string]func(*span.Request){
		"ChunkAt":          func(r *span.Request) { r.ChunkAt(never) },
		"ReasoningChunkAt": func(r *span.Request) { r.ReasoningChunkAt(never) },
		"ChunkRange":       func(r *span.Request) { r.ChunkRange(never, never, 50) },
		"InferChunk":       func(r *span.Request) { r.InferChunk(never, true) },
	} {
		r := replayed(5000, func(_ context.Context, req *span.Request) { chunk(req) })
		_, responded := r.ResponseTime()
		assert.False(t, responded, name)
		assert.Zero(t, r.Chunks, name)
	}

	r := replayed(5000, func(_ context.Context, req *span.Request) { req.ChunkRange(at(100), never, 50) })
	_, paced := r.TPOT()
	assert.False(t, paced, "without the last chunk's time")
}

func TestMissingStageAndEndTimesAreNow(t *testing.T) {
	var never time.Time
	r := live(t, func(ctx context.Context, req *span.Request) {
		sleepUntil(100)
		span.Add(ctx, span.Network, never, time.Second)
		_, queue := span.StartAt(ctx, span.Queue, never)
		sleepUntil(130)
		queue.EndAt(never)
		sleepUntil(500)
		req.EndAt(never)
	})
	assert.Equal(t, map[string]time.Duration{span.Queue: 30 * ms, span.Other: 470 * ms}, attributed(r))
	assert.Equal(t, 30*ms, r.Waited(span.QueueTime|span.NetworkTime))
}

func TestFutureTimesAreMovedOnlyAmidLiveRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracer, later := newRecordingTracer(span.Config{}), epoch.Add(8*time.Hour)
		replay := func() {
			tracer.Observe(&span.Record{Start: later, Total: time.Second})
			ctx, req := tracer.StartCallAt(t.Context(), "chat", later)
			span.Add(ctx, span.Queue, later, 300*ms)
			req.EndAt(later.Add(time.Second))
		}
		replay()
		assert.Empty(t, tracer.Anomalies())

		_, req := tracer.Start(t.Context(), "chat")
		req.EndAt(later)
		replay()
		var ends []time.Duration
		for _, r := range tracer.records {
			ends = append(ends, r.EndTime().Sub(epoch))
		}
		assert.Equal(t, []time.Duration{8*time.Hour + time.Second, 8*time.Hour + time.Second, 0, 0, time.Second}, ends)
		assert.Equal(t, 300*ms, tracer.records[4].Waited(span.QueueTime))
		assert.Equal(t, span.Called, tracer.records[4].Kind)
		assert.EqualValues(t, 3, tracer.Anomalies()[span.BadTime])
	})
}

func TestReplayOfHiddenAndStreamedReasoning(t *testing.T) {
	r := replayed(1000, func(_ context.Context, req *span.Request) {
		req.SetHiddenTokens(96)
		req.SetOutputTokens(101)
		req.ReasoningChunkAt(at(100))
		req.ChunkAt(at(140))
	})
	first, _ := r.TTFT()
	answer, _ := r.FirstAnswer()
	tpot, _ := r.TPOT()
	assert.Equal(t, []time.Duration{100 * ms, 140 * ms, 10 * ms}, []time.Duration{first, answer, tpot})
}
