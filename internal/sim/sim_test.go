package sim_test

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/sim"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// Each takes 100 ms on a slow server: 10 ms of prefill, and 9 gaps of 10 ms.
var (
	slow     = sim.Config{Slots: 1, Prefill: 100 * time.Microsecond, Decode: 10 * ms}
	streamed = sim.Request{InputTokens: 100, OutputTokens: 10, Stream: true}
	whole    = sim.Request{InputTokens: 100, OutputTokens: 10}
)

func serve(ctx context.Context, s *sim.Server, req sim.Request) (rec *span.Record) {
	keep := span.SinkFunc(func(r *span.Record) { rec = r.Clone() })
	ctx, r := span.NewTracer(span.Config{Sinks: []span.Sink{keep}}).Start(ctx, "chat")
	r.Fail(s.Serve(ctx, req))
	r.End()
	return rec
}

func TestTimes(t *testing.T) {
	for name, tc := range map[string]struct {
		change           func(*sim.Config)
		ttft, gap, total time.Duration
	}{
		"healthy":     {func(*sim.Config) {}, 10 * ms, 10 * ms, 100 * ms},
		"preprocess":  {func(c *sim.Config) { c.Preprocess = 7 * ms }, 17 * ms, 10 * ms, 107 * ms},
		"postprocess": {func(c *sim.Config) { c.Postprocess = 7 * ms }, 10 * ms, 10 * ms, 107 * ms},
		"cold start":  {func(c *sim.Config) { c.ColdStart = 500 * ms }, 510 * ms, 10 * ms, 600 * ms},
		"stall":       {func(c *sim.Config) { c.Stall = 300 * ms }, 10 * ms, 310 * ms, 400 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				run := func(req sim.Request) *span.Record {
					s := sim.New(slow)
					s.Change(tc.change)
					return serve(t.Context(), s, req)
				}
				rec := run(streamed)
				ttft, _ := rec.TTFT()
				gap, _ := rec.LongestGap()
				assert.Equal(t, []time.Duration{tc.ttft, tc.gap, tc.total}, []time.Duration{ttft, gap, rec.Total})
				assert.Equal(t, []int{100, 10, 10}, []int{rec.InputTokens, rec.OutputTokens, rec.Chunks})
				assert.Equal(t, name == "cold start", rec.Cold)

				rec = run(whole)
				assert.Equal(t, tc.total, rec.Total)
				assert.Equal(t, []int{10, 0}, []int{rec.OutputTokens, rec.Chunks})
			})
		})
	}
}

func TestQueueIsFirstComeFirstServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(slow)
		var wg sync.WaitGroup
		for i := range 5 {
			wg.Go(func() {
				queued, _ := serve(t.Context(), s, streamed).StageTime(span.Queue)
				assert.Equal(t, time.Duration(i)*99*ms, queued)
			})
			time.Sleep(ms)
		}
		wg.Wait()
	})
}

func TestBatchingSlowsTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Config{Slots: 2, Prefill: slow.Prefill, Decode: slow.Decode, Batching: 0.5})
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { assert.Equal(t, 10*ms+9*15*ms, serve(t.Context(), s, whole).Total) })
		}
		wg.Wait()
	})
}

func TestCancelFreesTheSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(slow)
		for _, after := range []time.Duration{0, 5 * ms, 55 * ms} {
			for _, req := range []sim.Request{streamed, whole} {
				ctx, cancel := context.WithTimeout(t.Context(), after)
				rec := serve(ctx, s, req)
				cancel()
				assert.Equal(t, span.Timeout, rec.Outcome)
				assert.Equal(t, after, rec.Total)
				assert.Equal(t, rec.Chunks, rec.OutputTokens)
				assert.Zero(t, s.Running())
			}
		}
	})
}

func TestErrorRateAndJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := slow
		cfg.ErrorRate, cfg.Jitter = 0.2, 0.1
		s := sim.New(cfg)
		var ok quantile.Sketch
		for range 1000 {
			if rec := serve(t.Context(), s, whole); rec.Outcome == span.OK {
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
	traffic := sim.Conversation(1)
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

func call(s *sim.Server, method, path string, body []byte) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(method, path, bytes.NewReader(body)))
	return w
}

func TestHTTP(t *testing.T) {
	const totals = `"usage":{"prompt_tokens":100,"completion_tokens":10,"total_tokens":110},` +
		`"metrics":{"time_to_first_token_ms":10.000,"generation_time_ms":90.000,"queue_time_ms":0.000}}`
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(slow)
		w := call(s, http.MethodPost, sim.Path, streamed.Body("m"))
		assert.Equal(t, "text/event-stream", w.Header().Get("Content-Type"))
		assert.Equal(t, 10, strings.Count(w.Body.String(), `"content":"the "`))
		assert.True(t, strings.HasSuffix(w.Body.String(), totals+"\n\ndata: [DONE]\n\n"), w.Body)

		w = call(s, http.MethodPost, sim.Path, whole.Body(""))
		assert.Equal(t, "application/json", w.Header().Get("Content-Type"))
		assert.True(t, strings.HasSuffix(w.Body.String(), totals), w.Body)

		w = call(s, http.MethodPost, sim.Path, []byte(`{"messages":[{"content":[{"text":"1234"},{"text":"5"}]},{"content":null}]}`))
		assert.Contains(t, w.Body.String(), `"prompt_tokens":2,"completion_tokens":64`)

		assert.Equal(t, http.StatusOK, call(s, http.MethodGet, "/health", nil).Code)
		assert.Equal(t, http.StatusNotFound, call(s, http.MethodPost, "/v2", nil).Code)
		assert.Equal(t, http.StatusMethodNotAllowed, call(s, http.MethodGet, sim.Path, nil).Code)
		assert.Equal(t, http.StatusBadRequest, call(s, http.MethodPost, sim.Path, []byte(`{"max_tokens":-1}`)).Code)
		s.Change(func(c *sim.Config) { c.ErrorRate = 1 })
		assert.Equal(t, http.StatusInternalServerError, call(s, http.MethodPost, sim.Path, streamed.Body("")).Code)
	})
}

func FuzzRequestBody(f *testing.F) {
	f.Add(streamed.Body("m"))
	f.Add([]byte(`{"messages":[{"content":[{"text":"a"}]}],"max_completion_tokens":3}`))
	f.Add([]byte(`{"messages":[{"content":7}],"max_tokens":1e9}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		synctest.Test(t, func(t *testing.T) {
			w := call(sim.New(slow), http.MethodPost, sim.Path, body)
			assert.Contains(t, []int{http.StatusOK, http.StatusBadRequest}, w.Code)
		})
	})
}

func BenchmarkServe(b *testing.B) {
	s, traffic := sim.New(sim.Config{Prefill: 1, Decode: 1}), sim.Conversation(1)
	for b.Loop() {
		serve(b.Context(), s, traffic.Next())
	}
}
