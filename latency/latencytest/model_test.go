package latencytest_test

import (
	"context"
	"io"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

func consume(ctx context.Context, model *latencytest.Model) {
	req := span.FromContext(ctx)
	for _, err := range model.Stream(ctx, "a prompt of 7 tokens or so") {
		req.Fail(err)
		if err == nil {
			req.Chunk()
		}
	}
}

func value(d time.Duration, _ bool) time.Duration { return d }

func TestScripts(t *testing.T) {
	type want struct {
		ttft, gap, total time.Duration
		chunks           int
		outcome          span.Outcome
	}
	for name, c := range map[string]struct {
		edit func(*latencytest.Script)
		want
	}{
		"as it is":         {func(*latencytest.Script) {}, want{130 * ms, 10 * ms, 170 * ms, 5, span.OK}},
		"one token":        {func(s *latencytest.Script) { s.OutputTokens = 1 }, want{130 * ms, 0, 130 * ms, 1, span.OK}},
		"negative":         {func(s *latencytest.Script) { s.Queue, s.Prefill, s.Gap, s.OutputTokens = -1, -1, -1, -1 }, want{0, 0, 0, 16, span.OK}},
		"stall at first":   {func(s *latencytest.Script) { s.Stall = 500 * ms }, want{630 * ms, 10 * ms, 670 * ms, 5, span.OK}},
		"stall later":      {func(s *latencytest.Script) { s.Stall, s.StallAfter = 500*ms, 2 }, want{130 * ms, 510 * ms, 670 * ms, 5, span.OK}},
		"error at first":   {func(s *latencytest.Script) { s.Err = errBoom }, want{0, 0, 130 * ms, 0, span.Error}},
		"error later":      {func(s *latencytest.Script) { s.Err, s.ErrAfter = errBoom, 2 }, want{130 * ms, 10 * ms, 150 * ms, 2, span.Error}},
		"error at the end": {func(s *latencytest.Script) { s.Err, s.ErrAfter = errBoom, 99 }, want{130 * ms, 10 * ms, 170 * ms, 5, span.Error}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				script := latencytest.Script{InputTokens: 1000, OutputTokens: 5, Queue: 30 * ms, Prefill: 100 * time.Microsecond, Gap: 10 * ms}
				c.edit(&script)
				model := latencytest.NewModel(1, script)
				for _, rec := range []*span.Record{
					latencytest.Run(func(ctx context.Context) { consume(ctx, model) }),
					latencytest.NewServer(t, model).Post("/", "{}").Record,
				} {
					assert.Equal(t, c.want, want{value(rec.TTFT()), value(rec.LongestGap()), rec.Total, rec.Chunks, rec.Outcome})
					assert.Equal(t, 1000, rec.InputTokens)
					assert.Equal(t, c.chunks, rec.OutputTokens)
					assert.Zero(t, rec.Unattributed())
				}
			})
		})
	}
}

func TestModelTakesScriptsInTurnAndQueuesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := latencytest.NewModel(1, latencytest.Script{Prefill: 10 * ms}, latencytest.Script{Prefill: 20 * ms})
		var log latencytest.Log
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { log.Observe(latencytest.Run(func(ctx context.Context) { consume(ctx, model) })) })
			time.Sleep(ms)
		}
		wg.Wait()
		var waits []time.Duration
		for _, rec := range log.Records() {
			waits = append(waits, value(rec.StageTime(span.Queue)))
		}
		assert.Equal(t, []time.Duration{0, 69 * ms, 208 * ms, 277 * ms}, waits)
	})
}

func TestModelFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := latencytest.NewModel(1, latencytest.Script{Gap: time.Second})
		within := func(d time.Duration) *span.Record {
			return latencytest.Run(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, d)
				defer cancel()
				consume(ctx, model)
			})
		}
		for _, err := range model.Stream(t.Context(), "") {
			assert.NoError(t, err)
			assert.Equal(t, ms, value(within(ms).StageTime(span.Queue)), "it gives up in the queue")
			break
		}
		rec := within(1500 * ms)
		assert.Equal(t, span.Timeout, rec.Outcome)
		assert.Equal(t, 2, rec.Chunks)
		latencytest.StageWithin(t, span.Queue, 0, within(time.Hour))
	})
}

func TestModelAsAnUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		whole := latencytest.Script{InputTokens: 100, Queue: 30 * ms, Prefill: ms, Gap: 10 * ms}
		cut := whole
		cut.Err, cut.ErrAfter = io.ErrUnexpectedEOF, 3
		upstream := latencytest.NewServer(t, latencytest.NewModel(0, whole, cut))

		calls, err := latency.New(latency.Config{})
		assert.NoError(t, err)
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: "model.test"})
		proxy.Transport = latencyhttp.Transport(calls, upstream.Client().Transport)
		gateway := latencytest.NewServer(t, proxy)

		rec := gateway.Post("/v1/chat/completions", "{}").Record
		assert.Equal(t, span.OK, rec.Outcome)
		assert.Equal(t, "scripted", rec.Model)
		assert.Equal(t, 130*ms, value(rec.TTFT()))
		assert.Equal(t, 10*ms, value(rec.TPOT()))
		assert.Equal(t, 30*ms, value(rec.StageTime(span.Queue)))
		assert.Equal(t, 100*ms, value(rec.StageTime(span.Prefill)))
		assert.Equal(t, span.Truncated, gateway.Post("/v1/chat/completions", "{}").Record.Outcome)
	})
}
