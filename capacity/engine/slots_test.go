package engine_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// onFourSlots returns Poisson traffic on a server with 4 slots, where a request takes 100 ms to its first
// token and 280 ms in all at any load. That is at most 14.3 requests a second. The wait for a slot is
// reported as Held if gated is set.
func onFourSlots(n int, qps float64, gated bool) []engine.Request {
	requests := chat(1, n, qps)
	free := make([]time.Duration, 4)
	for i := range requests {
		r := &requests[i]
		slices.Sort(free)
		began := max(r.Start, free[0])
		r.FirstToken, r.LastToken, r.OutputTokens = began+100*ms, began+280*ms, 10
		free[0] = r.LastToken
		if gated {
			r.Held = began - r.Start
		}
	}
	return requests
}

func TestTheHighestRateIsUnderTheCeilingOfTheSlots(t *testing.T) {
	q := ask(objective("ttft", slo.TTFT, 500*ms))
	trueP99 := func(qps float64) float64 { return summarize(onFourSlots(20_000, qps, false))[0][3] }
	for name, c := range map[string]struct {
		traffic []engine.Request
		limits  engine.Limits
	}{
		"the wait is a queue stage": {onFourSlots(700, 4, true), engine.Limits{Sequences: 4}},
		"the wait is in the TTFT":   {onFourSlots(700, 4, false), engine.Limits{Sequences: 4}},
		"the limit is detected":     {onFourSlots(700, 10, false), engine.Limits{}},
	} {
		t.Run(name, func(t *testing.T) {
			model := throughJSON(t, fit(t, c.traffic, c.limits))
			h := headroom(t, model, c.traffic, q)
			assert.Less(t, trueP99(0.85*h.MaxQPS.Likely), 0.5, h)
			assert.Greater(t, trueP99(1.15*h.MaxQPS.Likely), 0.5, h)
			assert.Less(t, trueP99(h.MaxQPS.Low), 0.5, h)
			assert.Equal(t, 4, h.Slots.Likely)
			assert.Contains(t, h.String(), "hold its slot")

			saturated := headroom(t, model, c.traffic, engine.Question{Objectives: []slo.Objective{}})
			assert.InEpsilon(t, 4/0.28, saturated.MaxQPS.Likely, 0.05)
		})
	}
}

func TestTheOverheadHoldsRoomInTheKVCacheToo(t *testing.T) {
	traffic := onFourSlots(700, 4, true)
	for i := range traffic {
		traffic[i].InputTokens = 1000
	}
	model := fit(t, traffic, engine.Limits{KVTokens: 4500})
	assert.InEpsilon(t, 4/0.28, headroom(t, model, traffic, engine.Question{Objectives: []slo.Objective{}}).MaxQPS.Likely, 0.05)
}

func TestWaitsCanShowThatTheOverheadHoldsNoSlot(t *testing.T) {
	remote := gpu()
	remote.Limits.Sequences, remote.Overhead = 8, 500*ms
	model := fit(t, served(t, remote, chat(1, 1000, 2.3)), remote.Limits)
	assert.Empty(t, model.Doubts)
	assertPredicts(t, remote, model, chat(2, 1000, 2.6), 0.1)
}

func TestNoLimitAndNoSlowdownGiveNoNumber(t *testing.T) {
	traffic := onFourSlots(700, 4, true)
	for _, limits := range []engine.Limits{{}, {KVTokens: 400_000, StepTokens: 2048}} {
		model := throughJSON(t, fit(t, traffic, limits))
		assert.Contains(t, doubts(model), "no_slowdown")
		_, err := model.Headroom(traffic, engine.Question{})
		require.ErrorIs(t, err, engine.ErrTooLittle)
		require.ErrorContains(t, err, "limit on sequences")
		_, err = model.Forecast(traffic, engine.Question{Growth: 5})
		require.ErrorIs(t, err, engine.ErrTooLittle)
		assert.InEpsilon(t, 20*ms, forecast(t, model, traffic, engine.Question{Growth: 0.5}).TPOT.P50.Likely, 0.02)
	}
}

func TestAQueueThatTheFiguresLeaveOutIsFlagged(t *testing.T) {
	traffic := onFourSlots(700, 6, true)
	for _, limits := range []engine.Limits{{}, {Sequences: 5}, gpu().Limits} {
		notes := fit(t, traffic, limits).String()
		for _, want := range []string{"queue removed", "about 4 ", "Limits.Sequences"} {
			assert.Contains(t, notes, want, limits)
		}
	}
	assert.NotContains(t, fit(t, traffic, engine.Limits{Sequences: 4}).String(), "queue")
}

func TestTooLittleSaysWhyRequestsWereOfNoUse(t *testing.T) {
	stream := func(req *span.Request, start time.Time, chunks int) {
		req.SetInputTokens(100)
		req.ChunkRange(start.Add(100*ms), start.Add(900*ms), chunks)
	}
	for name, c := range map[string]struct {
		serve func(req *span.Request, start time.Time)
		want  string
	}{
		"nothing reported": {func(*span.Request, time.Time) {}, "Request.Chunk"},
		"no chunks":        {func(req *span.Request, _ time.Time) { req.SetOutputTokens(50) }, "Request.Chunk"},
		"short answers":    {func(req *span.Request, start time.Time) { stream(req, start, 5) }, "few tokens"},
		"one chunk":        {func(req *span.Request, start time.Time) { req.SetOutputTokens(50); stream(req, start, 1) }, "single chunk"},
		"rejected":         {func(req *span.Request, _ time.Time) { req.SetOutcome(span.Rejected) }, "no first token"},
		"invalid":          {func(req *span.Request, _ time.Time) { req.SetOutcome(span.Invalid) }, "invalid"},
		"not picked":       {func(req *span.Request, _ time.Time) { req.SetOp("other") }, "Pick"},
	} {
		// With 12 usable requests there is a Model, and the reason comes from its doubt.
		for _, usable := range []int{0, 12} {
			sink := engine.NewSink(engine.SinkConfig{Pick: func(rec *span.Record) bool { return rec.Op == "chat" }})
			tracer := span.NewTracer(span.Config{Sinks: []span.Sink{sink}})
			origin := time.Now().Add(-time.Hour)
			for i := range 47 + usable {
				start := origin.Add(time.Duration(i) * 2 * time.Second)
				_, req := tracer.StartAt(context.Background(), "chat", start)
				if i < usable {
					stream(req, start, 50)
				} else {
					c.serve(req, start)
				}
				req.EndAt(start.Add(time.Second))
			}
			_, err := sink.Headroom(engine.Question{})
			require.ErrorIs(t, err, engine.ErrTooLittle, name)
			assert.Regexp(t, `47 requests [^.]*(SinkConfig\.)?`+c.want, err.Error(), name)
		}
	}
}
