package latencytest_test

import (
	"bytes"
	"context"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// Each takes 100 ms on a slow server: 10 ms of prefill, and 9 gaps of 10 ms.
var (
	slow            = latencytest.Simulation{Slots: 1, Prefill: 100 * time.Microsecond, Gap: 10 * ms}
	streamedRequest = latencytest.Request{InputTokens: 100, OutputTokens: 10, Stream: true}
	wholeRequest    = latencytest.Request{InputTokens: 100, OutputTokens: 10}
)

func serveOne(ctx context.Context, s *latencytest.Model, req latencytest.Request) (rec *span.Record) {
	keep := span.SinkFunc(func(r *span.Record) { rec = r.Clone() })
	ctx, r := span.NewTracer(span.Config{Sinks: []span.Sink{keep}}).Start(ctx, "chat")
	r.Fail(s.Serve(ctx, req))
	r.End()
	return rec
}

func TestSimulatedTimes(t *testing.T) {
	for name, tc := range map[string]struct {
		change           func(*latencytest.Simulation)
		ttft, gap, total time.Duration
	}{
		"healthy":     {func(*latencytest.Simulation) {}, 10 * ms, 10 * ms, 100 * ms},
		"preprocess":  {func(c *latencytest.Simulation) { c.Preprocess = 7 * ms }, 17 * ms, 10 * ms, 107 * ms},
		"postprocess": {func(c *latencytest.Simulation) { c.Postprocess = 7 * ms }, 10 * ms, 10 * ms, 107 * ms},
		"cold start":  {func(c *latencytest.Simulation) { c.ColdStart = 500 * ms }, 510 * ms, 10 * ms, 600 * ms},
		"stall":       {func(c *latencytest.Simulation) { c.Stall = 300 * ms }, 10 * ms, 310 * ms, 400 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				run := func(req latencytest.Request) *span.Record {
					s := latencytest.Simulate(slow)
					s.Change(tc.change)
					return serveOne(t.Context(), s, req)
				}
				rec := run(streamedRequest)
				ttft, _ := rec.TTFT()
				gap, _ := rec.LongestGap()
				assert.Equal(t, []time.Duration{tc.ttft, tc.gap, tc.total}, []time.Duration{ttft, gap, rec.Total})
				assert.Equal(t, []int{100, 10, 10}, []int{rec.InputTokens, rec.OutputTokens, rec.Chunks})
				assert.Equal(t, name == "cold start", rec.Cold)

				rec = run(wholeRequest)
				assert.Equal(t, tc.total, rec.Total)
				assert.Equal(t, []int{10, 0}, []int{rec.OutputTokens, rec.Chunks})
			})
		})
	}
}

func TestQueueIsFirstComeFirstServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := latencytest.Simulate(slow)
		var wg sync.WaitGroup
		for i := range 5 {
			wg.Go(func() {
				queued, _ := serveOne(t.Context(), s, streamedRequest).StageTime(span.Queue)
				assert.Equal(t, time.Duration(i)*99*ms, queued)
			})
			time.Sleep(ms)
		}
		wg.Wait()
	})
}

func TestCancelFreesTheSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := latencytest.Simulate(slow)
		for _, after := range []time.Duration{0, 5 * ms, 55 * ms} {
			for _, req := range []latencytest.Request{streamedRequest, wholeRequest} {
				ctx, cancel := context.WithTimeout(t.Context(), after)
				rec := serveOne(ctx, s, req)
				cancel()
				assert.Equal(t, span.Timeout, rec.Outcome)
				assert.Equal(t, after, rec.Total)
				assert.Equal(t, rec.Chunks, rec.OutputTokens)
				queued, _ := serveOne(t.Context(), s, req).StageTime(span.Queue)
				assert.Zero(t, queued)
			}
		}
	})
}

// The longest Duration is how a test says "never", so no product of it may wrap around to no wait at all.
func TestTheLongestTimesHang(t *testing.T) {
	const never = time.Duration(math.MaxInt64)
	synctest.Test(t, func(t *testing.T) {
		for name, model := range map[string]*latencytest.Model{
			"scripted prefill": latencytest.NewModel(0, latencytest.Script{Prefill: never}),
			"scripted gap":     latencytest.NewModel(0, latencytest.Script{Gap: never, OutputTokens: 3}),
			"prefill":          latencytest.Simulate(latencytest.Simulation{Prefill: never}),
			"gap":              latencytest.Simulate(latencytest.Simulation{Gap: never}),
			"preprocess":       latencytest.Simulate(latencytest.Simulation{Preprocess: never}),
			"step":             latencytest.Simulate(latencytest.Simulation{Step: func(int, int, int) time.Duration { return never }}),
		} {
			for _, req := range []latencytest.Request{streamedRequest, wholeRequest} {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				assert.Equal(t, span.Timeout, serveOne(ctx, model, req).Outcome, "%s, %+v", name, req)
				cancel()
			}
		}
	})
}

func TestErrorRateAndJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := slow
		cfg.ErrorRate, cfg.Jitter = 0.2, 0.1
		s := latencytest.Simulate(cfg)
		var ok quantile.Sketch
		for range 1000 {
			if rec := serveOne(t.Context(), s, wholeRequest); rec.Outcome == span.OK {
				ok.Add(rec.Total)
			}
		}
		assert.InDelta(t, 800, ok.Count(), 40)
		assert.InDelta(t, 90*ms, ok.Min(), float64(ms))
		assert.InDelta(t, 110*ms, ok.Max(), float64(ms))
	})
}

func TestConversationHasThePublishedPercentiles(t *testing.T) {
	var in, out []int
	traffic := latencytest.Conversation(1)
	for range 50_000 {
		req := traffic.Next()
		in, out = append(in, req.InputTokens), append(out, req.OutputTokens)
	}
	for q, want := range map[float64][2]int{0.1: {207, 54}, 0.5: {1020, 129}, 0.9: {2735, 424}, 0.99: {4142, 601}} {
		for i, tokens := range [][]int{in, out} {
			got, err := quantile.Exact(tokens, q)
			require.NoError(t, err)
			assert.InEpsilon(t, want[i], got, 0.05, "q %v", q)
		}
	}
}

func call(s *latencytest.Model, method, path string, body []byte) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(method, path, bytes.NewReader(body)))
	return w
}

func TestSimulatedHTTP(t *testing.T) {
	const totals = `"usage":{"prompt_tokens":100,"completion_tokens":10,"total_tokens":110},` +
		`"metrics":{"queue_time_ms":0.000000,"time_to_first_token_ms":10.000000,"generation_time_ms":90.000000}}`
	synctest.Test(t, func(t *testing.T) {
		s := latencytest.Simulate(slow)
		w := call(s, http.MethodPost, latencytest.ChatPath, streamedRequest.Body("m"))
		assert.Equal(t, "text/event-stream", w.Header().Get("Content-Type"))
		assert.Equal(t, 10, strings.Count(w.Body.String(), `"content":"the "`))
		assert.True(t, strings.HasSuffix(w.Body.String(), totals+"\n\ndata: [DONE]\n\n"), w.Body)

		w = call(s, http.MethodPost, latencytest.ChatPath, wholeRequest.Body(""))
		assert.Equal(t, "application/json", w.Header().Get("Content-Type"))
		assert.True(t, strings.HasSuffix(w.Body.String(), totals), w.Body)

		w = call(s, http.MethodPost, latencytest.ChatPath, []byte(`{"messages":[{"content":[{"text":"1234"},{"text":"5"}]},{"content":null}]}`))
		assert.Contains(t, w.Body.String(), `"prompt_tokens":2,"completion_tokens":64`)

		assert.Equal(t, http.StatusOK, call(s, http.MethodGet, "/health", nil).Code)
		assert.Equal(t, http.StatusNotFound, call(s, http.MethodPost, "/v2", nil).Code)
		assert.Equal(t, http.StatusMethodNotAllowed, call(s, http.MethodGet, latencytest.ChatPath, nil).Code)
		assert.Equal(t, http.StatusBadRequest, call(s, http.MethodPost, latencytest.ChatPath, []byte(`{"max_tokens":-1}`)).Code)
		s.Change(func(c *latencytest.Simulation) { c.ErrorRate = 1 })
		assert.Equal(t, http.StatusInternalServerError, call(s, http.MethodPost, latencytest.ChatPath, streamedRequest.Body("")).Code)
	})
}

func FuzzRequestBody(f *testing.F) {
	f.Add(streamedRequest.Body("m"))
	f.Add([]byte(`{"messages":[{"content":[{"text":"a"}]}],"max_completion_tokens":3}`))
	f.Add([]byte(`{"messages":[{"content":7}],"max_tokens":1e9}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		synctest.Test(t, func(t *testing.T) {
			w := call(latencytest.Simulate(slow), http.MethodPost, latencytest.ChatPath, body)
			assert.Contains(t, []int{http.StatusOK, http.StatusBadRequest}, w.Code)
		})
	})
}

func BenchmarkServe(b *testing.B) {
	s, traffic := latencytest.Simulate(latencytest.Simulation{Prefill: 1, Gap: 1}), latencytest.Conversation(1)
	for b.Loop() {
		serveOne(b.Context(), s, traffic.Next())
	}
}
