package engine_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func TestWhatTheSinkMakesOfEachKindOfRequest(t *testing.T) {
	const s = time.Second
	var start time.Time
	stream := func(req *span.Request) { req.ChunkRange(start.Add(2*s), start.Add(4*s), 20) }
	usage := func(req *span.Request) {
		req.Infer(span.Inferred{InputTokens: 100, CachedTokens: 30, OutputTokens: 25})
	}
	streamed := engine.Request{FirstToken: 2 * s, LastToken: 4 * s, InputTokens: 100, CachedTokens: 30, OutputTokens: 25}
	held := streamed
	held.Held = s / 2
	degraded := engine.Request{Shed: true}
	degraded.SetClass("P1/degraded")

	for name, c := range map[string]struct {
		serve func(ctx context.Context, req *span.Request)
		want  []engine.Request
	}{
		"a stream": {func(_ context.Context, req *span.Request) {
			stream(req)
			usage(req)
		}, []engine.Request{streamed}},
		"behind a gate, and then in the engine's own queue": {func(ctx context.Context, req *span.Request) {
			span.Add(ctx, span.Queue, start, s/2)
			span.Add(ctx, span.Queue, start.Add(s/2), s)
			span.Add(ctx, span.Prefill, start.Add(3*s/2), s/2)
			stream(req)
			usage(req)
		}, []engine.Request{held}},
		"canceled in mid-stream, before its usage": {func(_ context.Context, req *span.Request) {
			stream(req)
			req.Fail(context.Canceled)
		}, []engine.Request{{FirstToken: 2 * s, LastToken: 4 * s, OutputTokens: 20}}},
		"unstreamed": {func(_ context.Context, req *span.Request) { usage(req) },
			[]engine.Request{{FirstToken: 5 * s, LastToken: 5 * s, InputTokens: 100, CachedTokens: 30, OutputTokens: 25, Unstreamed: true}}},
		"an embedding": {func(_ context.Context, req *span.Request) { req.SetInputTokens(100) },
			[]engine.Request{{FirstToken: 5 * s, LastToken: 5 * s, InputTokens: 100, OutputTokens: 1, Unstreamed: true}}},
		"an answer that could not be read": {func(_ context.Context, req *span.Request) { req.Infer(span.Inferred{Unread: true}) },
			[]engine.Request{{FirstToken: 5 * s, LastToken: 5 * s, Unstreamed: true}}},
		"rejected": {func(_ context.Context, req *span.Request) {
			req.SetInputTokens(100)
			req.SetOutcome(span.Rejected)
		}, []engine.Request{{InputTokens: 100, Shed: true}}},
		"failed before its first token": {func(_ context.Context, req *span.Request) { req.Fail(errors.New("down")) },
			[]engine.Request{{Shed: true}}},
		"answered by a fallback": {func(_ context.Context, req *span.Request) {
			req.SetClass("P1/degraded")
			stream(req)
			usage(req)
		}, []engine.Request{degraded}},
		"a health check": {func(context.Context, *span.Request) {}, nil},
		"malformed":      {func(_ context.Context, req *span.Request) { req.SetOutcome(span.Invalid) }, nil},
		"accepted for later, with an estimate of its input": {func(_ context.Context, req *span.Request) {
			req.Infer(span.Inferred{InputTokens: 100, InputEstimated: true})
		}, nil},
		"one whose call is not counted a second time": {func(ctx context.Context, req *span.Request) {
			_, call := span.StartCall(ctx, "chat")
			usage(call)
			call.End()
			stream(req)
			usage(req)
		}, []engine.Request{streamed}},
	} {
		synctest.Test(t, func(t *testing.T) {
			sink := engine.NewSink(engine.SinkConfig{})
			start = time.Now()
			ctx, req := span.NewTracer(span.Config{Sinks: []span.Sink{sink}}).Start(t.Context(), "chat")
			time.Sleep(5 * s)
			c.serve(ctx, req)
			req.End()
			for i := range c.want {
				c.want[i].SetOp("chat")
			}
			assert.Equal(t, c.want, sink.Recent(), name)
		})
	}
}

func TestStreamsThatHideTheEnginesPaceAreNotFitted(t *testing.T) {
	requests := served(t, gpu(), chat(1, 600, 3))
	sink := engine.NewSink(engine.SinkConfig{Limits: gpu().Limits})
	thinking := span.SinkFunc(func(rec *span.Record) {
		if rec.OutputTokens%4 == 0 {
			rec.HiddenTokens = rec.OutputTokens / 2
		}
		sink.Observe(rec)
	})
	for i := range requests {
		r := &requests[i]
		if r.OutputTokens%4 == 0 {
			r.FirstToken += (r.LastToken - r.FirstToken) / 2
		}
	}
	record(thinking, time.Now(), requests)
	model, err := sink.Fit()
	require.NoError(t, err)
	assert.InDelta(t, 450, model.Seen().Requests, 30)
	assertPredicts(t, gpu(), model, chat(2, 1000, 8), 0.1)
}

// after returns the requests moved later.
func after(d time.Duration, requests []engine.Request) []engine.Request {
	for i := range requests {
		requests[i].Start += d
	}
	return requests
}

func rateOf(requests []engine.Request) float64 {
	return float64(len(requests)) / (requests[len(requests)-1].Start - requests[0].Start).Seconds()
}

func TestTheSinkKeepsItsBusiestStretchesThroughQuietHours(t *testing.T) {
	slow.Test(t)
	day := served(t, gpu(), slices.Concat(chat(1, 9000, 10), after(time.Hour, chat(2, 30_000, 0.5))))
	origin := time.Now().Add(-48 * time.Hour)
	sink := engine.NewSink(engine.SinkConfig{Limits: gpu().Limits})
	forgetful := engine.NewSink(engine.SinkConfig{MaxAge: 5 * time.Hour})
	record(span.NewTracer(span.Config{Sinks: []span.Sink{sink, forgetful}}), origin, day)
	for _, year := range []int{1701, 1970, 2250} {
		sink.Observe(&span.Record{Start: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC), Total: time.Second, InputTokens: 1, OutputTokens: 1})
	}

	assert.InEpsilon(t, 0.5, rateOf(sink.Recent()), 0.1)
	assert.Len(t, sink.Recent(), 1000)
	assert.InEpsilon(t, 10, rateOf(sink.Busiest()), 0.1)
	assert.InEpsilon(t, 0.5, rateOf(forgetful.Busiest()), 0.1)

	h, err := sink.Headroom(ask(objective("tpot", slo.TPOT, 35*ms)))
	require.NoError(t, err)
	assert.Less(t, h.Beyond, 1.1)
	assert.Greater(t, h.Model.Seen().Sequences, 60)
	assert.Empty(t, h.Doubts)
	assertPredicts(t, gpu(), h.Model, chat(3, 1000, 10), 0.08)
}

func TestRequestsInFlightDoNotBiasTheFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A surge is under way, and most of its requests have yet to end.
		const now = 66 * time.Second
		requests := served(t, gpu(), slices.Concat(chat(1, 180, 3), after(time.Minute, chat(2, 120, 20))))
		sink := engine.NewSink(engine.SinkConfig{Limits: gpu().Limits})
		origin := time.Now()
		time.Sleep(now)
		ended := slices.DeleteFunc(slices.Clone(requests), func(r engine.Request) bool { return r.LastToken > now })
		record(sink, origin, ended)
		for range len(requests) - len(ended) {
			sink.Started(&span.Record{})
		}
		model, err := sink.Fit()
		require.NoError(t, err)
		assert.Empty(t, model.Doubts)
		assertPredicts(t, gpu(), model, chat(3, 1000, 8), 0.1)
	})
}

func TestTheSinkHoldsAboutAMebibyte(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	sink := engine.NewSink(engine.SinkConfig{})
	start := time.Now()
	for i := range 15 * 4096 {
		sink.Observe(&span.Record{Model: strconv.Itoa(i), Start: start.Add(time.Duration(i) * ms), Total: ms, InputTokens: 9, OutputTokens: 9})
	}
	assert.InDelta(t, 1<<20, heap()-before, 200<<10)
	runtime.KeepAlive(sink)
}

// offer starts requests at an even rate for two minutes, and gives each to serve.
func offer(t *testing.T, sink *engine.Sink, qps float64, serve func(i int, req *span.Request)) {
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{sink}})
	for i := range int(120 * qps) {
		_, req := tracer.Start(t.Context(), "chat")
		serve(i, req)
		time.Sleep(nanos.FromSeconds(1 / qps))
	}
}

func TestLoad(t *testing.T) {
	model, traffic := learned()
	h := throughJSON(t, headroom(t, model, traffic, ask(objective("tpot", slo.TPOT, 35*ms))))
	most := h.MaxQPS.Likely
	usual := func(i int, req *span.Request) {
		req.SetInputTokens(traffic[i%len(traffic)].InputTokens)
		req.SetOutputTokens(traffic[i%len(traffic)].OutputTokens)
		req.End()
	}
	for name, c := range map[string]struct {
		qps   float64
		serve func(i int, req *span.Request)
		want  float64
	}{
		"half the highest rate": {most / 2, usual, 0.5},
		"twice it, with half shed": {2 * most, func(i int, req *span.Request) {
			if i%2 == 0 {
				usual(i/2, req)
			}
			req.SetOutcome(span.Rejected)
			req.End()
		}, 2},
		"requests that hang": {most, func(i int, req *span.Request) {
			if i < 300 {
				usual(i, req)
			}
		}, 1},
		"health checks in between": {most, func(i int, req *span.Request) {
			if i%2 == 0 {
				usual(i/2, req)
			}
			req.End()
		}, 0.5},
		"prompts three times as long": {most / 4, func(i int, req *span.Request) {
			req.SetInputTokens(3 * traffic[i].InputTokens)
			req.SetOutputTokens(traffic[i].OutputTokens)
			req.End()
		}, 0.7},
	} {
		synctest.Test(t, func(t *testing.T) {
			sink := engine.NewSink(engine.SinkConfig{})
			offer(t, sink, c.qps, c.serve)
			load, known := sink.Load(h)
			assert.True(t, known, name)
			assert.InEpsilon(t, c.want, load, 0.1, name)

			time.Sleep(70 * time.Second)
			load, known = sink.Load(h)
			assert.Zero(t, load, name)
			assert.Equal(t, name != "requests that hang", known, "%s, a minute later", name)
		})
	}

	synctest.Test(t, func(t *testing.T) {
		sink := engine.NewSink(engine.SinkConfig{})
		for _, useless := range []*engine.Headroom{nil, {}} {
			_, known := sink.Load(useless)
			assert.False(t, known)
		}
		offer(t, sink, 1, func(int, *span.Request) {})
		_, known := sink.Load(h)
		assert.False(t, known, "nothing has ended")
	})
}

func TestTheSinkMayBeReadWhileItIsWritten(t *testing.T) {
	sink := engine.NewSink(engine.SinkConfig{Limits: gpu().Limits})
	requests := served(t, gpu(), chat(1, 9000, 4))
	origin := time.Now().Add(-time.Hour)
	var wg sync.WaitGroup
	for half := range slices.Chunk(requests, 4500) {
		wg.Go(func() { record(sink, origin, half) })
	}
	for range 20 {
		assert.LessOrEqual(t, len(sink.Busiest()), len(requests))
	}
	wg.Wait()
	sink.Observe(nil)
	assert.Len(t, sink.Busiest(), len(requests))
}

func TestAFrozenEngineHasNoHeadroom(t *testing.T) {
	slow.Test(t)
	_, traffic := learned()
	synctest.Test(t, func(t *testing.T) {
		sink := engine.NewSink(engine.SinkConfig{Limits: gpu().Limits})
		record(sink, time.Now().Add(-time.Hour), traffic[:400])
		tracer := span.NewTracer(span.Config{Sinks: []span.Sink{sink}})
		refusal := func() error {
			_, err := sink.Headroom(engine.Question{})
			return err
		}

		time.Sleep(time.Hour)
		_, hung := tracer.Start(t.Context(), "chat")
		time.Sleep(time.Second)
		require.NoError(t, refusal(), "the first request after a quiet hour is no hang")

		time.Sleep(5 * time.Minute)
		for _, outcome := range []span.Outcome{span.OK, span.Rejected} {
			_, req := tracer.Start(t.Context(), "chat")
			req.SetOutcome(outcome)
			req.End()
		}
		require.ErrorIs(t, refusal(), engine.ErrTooLittle, "a health check and a rejection are no answers")
		require.ErrorContains(t, refusal(), "in flight")

		hung.End()
		require.NoError(t, refusal())
	})
}

// The package comment offers this as the way to try the package.
func TestASimulatedServerGivesAFigure(t *testing.T) {
	slow.Test(t)
	synctest.Test(t, func(t *testing.T) {
		objectives := []slo.Objective{objective("ttft", slo.TTFT, time.Second), objective("tpot", slo.TPOT, 40*ms)}
		sink := engine.NewSink(engine.SinkConfig{Limits: gpu().Limits})
		rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
		require.NoError(t, err)

		step := engine.StepTime{Base: 10 * time.Millisecond, Per1kTokens: 40 * time.Millisecond}
		server := latencytest.Simulate(latencytest.Simulation{Step: step.For, Slots: 128})
		chats := latencytest.Conversation(1)
		cfg := load.Config{Schedule: load.Poisson(2, 1), Duration: 5 * time.Minute, Sinks: []span.Sink{rec}}
		_, err = load.Run(t.Context(), cfg, func(ctx context.Context) error {
			return server.Serve(ctx, chats.Next())
		})
		require.NoError(t, err)

		h, err := sink.Headroom(ask(objectives...))
		require.NoError(t, err)
		assert.InEpsilon(t, 2, h.QPS, 0.1)
		assert.InEpsilon(t, step.Base, h.Model.Step.Base, 0.05)
		assert.Greater(t, h.MaxQPS.Low, h.QPS)
	})
}
