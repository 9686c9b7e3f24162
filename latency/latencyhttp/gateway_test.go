package latencyhttp_test

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/bubble"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

type times = map[string]time.Duration

func withHeaders(next http.Handler, pairs ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(pairs); i += 2 {
			w.Header().Set(pairs[i], pairs[i+1])
		}
		next.ServeHTTP(w, r)
	}
}

func TestAnEnginesOwnTimes(t *testing.T) {
	streamed := func(last string) http.Handler {
		return play(events, send{500 * ms, word}, send{600 * ms, word + finish + "data: " + last + "\n\n"})
	}
	explained := times{"upstream": 150 * ms, "queue": 300 * ms, "prefill": 50 * ms, "decode": 100 * ms}
	for name, c := range map[string]struct {
		server http.Handler
		want   times
	}{
		"vLLM":      {streamed(`{"metrics":{"queue_time_ms":300,"time_to_first_token_ms":50,"generation_time_ms":100}}`), explained},
		"Groq":      {streamed(`{"x_groq":{"usage":{"queue_time":0.3,"prompt_time":0.05,"completion_time":0.1}}}`), explained},
		"Cerebras":  {streamed(`{"time_info":{"queue_time":0.3,"prompt_time":0.05,"completion_time":0.1}}`), explained},
		"llama.cpp": {streamed(`{"timings":{"prompt_ms":50,"predicted_ms":100}}`), times{"upstream": 450 * ms, "prefill": 50 * ms, "decode": 100 * ms}},
		"Ollama": {play("application/json", send{600 * ms, `{"response":"a","done":true,"load_duration":4e8,"prompt_eval_duration":5e7,"eval_duration":1e8}`}),
			times{"upstream": 50 * ms, "load": 400 * ms, "prefill": 50 * ms, "decode": 100 * ms}},
		"TGI": {withHeaders(play("application/json", send{600 * ms, `{"generated_text":"a"}`}), "x-validation-time", "5", "x-queue-time", "300", "x-inference-time", "200"),
			times{"upstream": 95 * ms, "preprocess": 5 * ms, "queue": 300 * ms, "inference": 200 * ms}},
		"more than was seen": {streamed(`{"metrics":{"queue_time_ms":9000,"time_to_first_token_ms":50}}`), times{"queue": 450 * ms, "prefill": 50 * ms, "upstream": 100 * ms}},
		"nothing":            {streamed("[DONE]"), times{"upstream": 600 * ms}},
		"another's Server-Timing": {withHeaders(play("text/html", send{600 * ms, "x"}), "Server-Timing", "queue;dur=300, db;dur=100, total;dur=580"),
			times{"network": 20 * ms, "queue": 300 * ms, "db": 100 * ms, "upstream": 180 * ms}},
		"the same queue, told twice": {withHeaders(streamed(`{"metrics":{"queue_time_ms":300,"time_to_first_token_ms":50,"generation_time_ms":100}}`),
			"Server-Timing", "queue;dur=300, total;dur=300"), explained},
	} {
		synctest.Test(t, func(t *testing.T) {
			tr := newTestRecorder(t)
			fetch(t.Context(), tr.gateway(t, false, c.server))
			for _, r := range []*span.Record{tr.only(t, span.Served), tr.only(t, span.Called)} {
				assert.Equal(t, c.want, attributed(r), name)
				assert.Equal(t, orAbsent(r.ResponseTime())-c.want["queue"], orAbsent(r.Excluding(span.QueueTime).ResponseTime()), name)
			}
		})
	}
}

func TestTGIsHeadersGiveACallItsTokens(t *testing.T) {
	tr := newTestRecorder(t)
	header := http.Header{"X-Queue-Time": {"0"}, "X-Prompt-Tokens": {"9"}, "X-Generated-Tokens": {"4"}, "X-Model-Id": {"m"}}
	fetch(t.Context(), latencyhttp.Transport(tr.Recorder, canned(header, strings.NewReader(`[{"generated_text":"a"}]`))))
	r := tr.only(t, span.Called)
	assert.Equal(t, []any{"m", 9, 4}, []any{r.Model, r.InputTokens, r.OutputTokens})
}

// handle serves f behind a Handler, with a measured transport to upstream.
func (tr *testRecorder) handle(t *testing.T, upstream http.Handler, f func(http.ResponseWriter, *http.Request, http.RoundTripper)) *span.Record {
	via := latencyhttp.Transport(tr.Recorder, listen(t, false, upstream))
	return tr.serve(t, func(w http.ResponseWriter, r *http.Request) { f(w, r, via) })
}

func TestHoldBackIsBlamed(t *testing.T) {
	for _, upstreamEnd := range []time.Duration{300 * ms, 8000 * ms} {
		synctest.Test(t, func(t *testing.T) {
			tr := newTestRecorder(t)
			upstream := play(events, send{200 * ms, word}, send{upstreamEnd, finish + `data: {"timings":{"predicted_ms":100}}` + "\n\n"})
			served := tr.handle(t, upstream, func(w http.ResponseWriter, r *http.Request, via http.RoundTripper) {
				body, _ := fetch(r.Context(), via)
				play(events, send{0, ": keep-alive\n\n"}, send{8000*ms - upstreamEnd, body})(w, r)
			})
			assert.Equal(t, 8000*ms, orAbsent(served.TTFT()))
			assert.Equal(t, 200*ms, orAbsent(tr.only(t, span.Called).TTFT()))
			assert.Equal(t, times{"upstream": 200 * ms, "hold": 7800 * ms}, attributed(served))
		})
	}
}

func TestEachCallIsAStageAndOnlyTheLastIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTestRecorder(t)
		served := tr.handle(t, play(events, send{100 * ms, word}, send{150 * ms, word + finish}), func(w http.ResponseWriter, r *http.Request, via http.RoundTripper) {
			fetch(r.Context(), via)
			fetch(r.Context(), via)
			proxy(via).ServeHTTP(w, r)
		})
		assert.Len(t, served.Stages(), 3)
		assert.Equal(t, times{"upstream": 450 * ms}, attributed(served))
		assert.Equal(t, measures{"ok", 400 * ms, 400 * ms, 50 * ms, 2, 0, 0}, measure(served))
		require.Len(t, tr.all(span.Called), 3)
		assert.True(t, tr.all(span.Called)[0].Nested)
	})
}

func TestASlowClientIsBlamedWithinTheStageLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chunks = 3000
		sends := append([]send{{0, ""}}, slices.Repeat([]send{{100 * ms, word}}, chunks)...)
		tr := newTestRecorder(t)
		front := tr.gateway(t, false, play(events, append(sends, send{0, finish})...))
		front.ReadBufferSize = 16 // so that each chunk waits for the client
		resp, err := front.RoundTrip(post(t.Context()))
		require.NoError(t, err)
		defer resp.Body.Close()
		for buf := make([]byte, len(word)); err == nil; time.Sleep(5 * ms) {
			_, err = io.ReadFull(resp.Body, buf)
		}
		r := tr.only(t, span.Served)
		assert.Equal(t, chunks, r.Chunks)
		assert.InEpsilon(t, chunks*5*ms, attributed(r)["client"], 0.01)
		assert.Equal(t, 100*ms, attributed(r)["upstream"])
		assert.Zero(t, attributed(r)["hold"])
		assert.Less(t, len(r.Stages()), 200)
	})
}

func TestServerTimingLeavesTheNetwork(t *testing.T) {
	work := func(ctx context.Context, stage string, d time.Duration) {
		defer span.Time(ctx, stage).End()
		time.Sleep(d)
	}
	wait := func(r *http.Request) {
		ctx, queue := span.Start(r.Context(), span.Queue)
		work(ctx, "the lock", 30*ms)
		time.Sleep(70 * ms)
		queue.End()
	}
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		decode   time.Duration
		response time.Duration
	}{
		"a stream": {func(w http.ResponseWriter, r *http.Request) {
			wait(r)
			play(events, send{5 * ms, word})(w, r)
			work(r.Context(), span.Decode, 200*ms)
			_, _ = io.WriteString(w, finish)
		}, 200 * ms, 5 * ms},
		"a declared length": {func(w http.ResponseWriter, r *http.Request) {
			wait(r)
			work(r.Context(), span.Decode, 200*ms)
			w.Header().Set("Content-Length", "1")
			play("text/html", send{5 * ms, "x"})(w, r)
		}, 200 * ms, 205 * ms},
		"a status that waits in the buffer": {func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusOK)
			wait(r)
			work(r.Context(), span.Decode, 200*ms)
			time.Sleep(5 * ms)
			_, _ = io.WriteString(w, document)
		}, 200 * ms, 205 * ms},
		"nothing written": {func(_ http.ResponseWriter, r *http.Request) {
			wait(r)
			work(r.Context(), span.Decode, 200*ms)
			time.Sleep(5 * ms)
		}, 200 * ms, 205 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				far := func(h http.Handler) http.HandlerFunc {
					return func(w http.ResponseWriter, r *http.Request) { time.Sleep(20 * ms); h.ServeHTTP(w, r) }
				}
				gateway, client := newTestRecorder(t), newTestRecorder(t)
				model := far(latencyhttp.Handler(newTestRecorder(t).Recorder, c.handler, latencyhttp.WithServerTiming()))
				front := far(latencyhttp.Handler(gateway.Recorder, proxy(latencyhttp.Transport(gateway.Recorder, listen(t, http2, model))), latencyhttp.WithServerTiming()))
				fetch(t.Context(), latencyhttp.Transport(client.Recorder, listen(t, http2, front)))

				for hops, r := range []*span.Record{gateway.only(t, span.Served), client.only(t, span.Called)} {
					assert.Equal(t, times{"network": time.Duration(hops+1) * 20 * ms, "the lock": 30 * ms, "queue": 70 * ms, "decode": c.decode, "upstream": 5 * ms}, attributed(r))
					assert.Equal(t, c.response, orAbsent(r.Excluding(span.QueueTime|span.NetworkTime).ResponseTime()))
				}
			})
		})
	}
}

func TestTraceContextGoesInAndOut(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	for _, traced := range []bool{false, true} {
		var provider trace.TracerProvider
		spans := tracetest.NewSpanRecorder()
		if traced {
			provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		}
		tr := newTracedRecorder(t, provider)
		var sent http.Header
		via := latencyhttp.Transport(tr.Recorder, roundTripper(func(r *http.Request) (*http.Response, error) {
			sent = r.Header
			return canned(nil, strings.NewReader(""))(r)
		}))
		in := post(t.Context())
		in.Header = http.Header{"Traceparent": {parent}, "Tracestate": {"a=b"}}
		latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			out := post(r.Context())
			resp, err := via.RoundTrip(out)
			require.NoError(t, err)
			resp.Body.Close()
			assert.Empty(t, out.Header, "the caller's request is left alone")
			assert.Same(t, out, resp.Request)
		})).ServeHTTP(discard{}, in)

		call := tr.only(t, span.Called)
		assert.Equal(t, parent[3:35], tr.only(t, span.Served).TraceID.String())
		assert.Equal(t, http.Header{"Traceparent": {parent[:36] + call.SpanID.String() + "-01"}, "Tracestate": {"a=b"}}, sent)
		assert.Equal(t, traced, sent.Get("Traceparent") != parent)
	}
}

// parentKeeper is a span processor that keeps the context of the first span that starts.
type parentKeeper struct {
	*tracetest.SpanRecorder
	parent context.Context
}

func (k *parentKeeper) OnStart(parent context.Context, _ sdktrace.ReadWriteSpan) {
	k.parent = cmp.Or(k.parent, parent)
}

// The middleware's own context holds the memory of its Request, which must not be used twice.
func TestARequestStartedFromTheMiddlewaresContextIsAnother(t *testing.T) {
	keeper := &parentKeeper{SpanRecorder: tracetest.NewSpanRecorder()}
	tr := newTracedRecorder(t, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(keeper)))
	latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, second := tr.Start(keeper.parent, "second")
		assert.NotSame(t, span.FromContext(r.Context()), second)
		second.End()
	})).ServeHTTP(discard{}, post(t.Context()))
	assert.Len(t, tr.all(span.Served), 2)
}

// The bubble fails the test if any goroutine is left.
func TestManyTroubledStreamsEachGetOneOutcome(t *testing.T) {
	bubble.OneThread(t)
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		troubles := []struct {
			server  http.Handler
			outcome span.Outcome
		}{
			{play(events, send{ms, word}, send{9 * ms, word + finish + done}), span.OK},
			{play(events, send{ms, word}, send{9 * ms, abort}), span.Truncated},
			{play(events, send{ms, word}, send{time.Hour, finish}), span.Canceled},
			{play(events, send{ms, word}, send{9 * ms, "event: error\ndata: x\n\n"}), span.Error},
		}
		tr := newTestRecorder(t)
		front := tr.gateway(t, http2, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			troubles[len(r.Header.Get("Trouble"))].server.ServeHTTP(w, r)
		}))
		random, want := rand.New(rand.NewPCG(1, 2)), map[span.Outcome]int{}
		var wg sync.WaitGroup
		for range 200 {
			i, delay := random.IntN(len(troubles)), time.Duration(random.Int64N(int64(10*ms)))
			want[troubles[i].outcome]++
			wg.Go(func() {
				time.Sleep(delay)
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				body, _ := fetch(ctx, roundTripper(func(r *http.Request) (*http.Response, error) {
					r.Header.Set("Trouble", strings.Repeat("x", i))
					return front.RoundTrip(r)
				}))
				assert.True(t, strings.HasPrefix(body, word))
			})
		}
		wg.Wait()
		synctest.Wait()
		for _, kind := range []span.Kind{span.Served, span.Called} {
			got := map[span.Outcome]int{}
			for _, r := range tr.all(kind) {
				got[r.Outcome]++
			}
			assert.Equal(t, want, got, kind)
		}
		assert.Empty(t, tr.InFlight(1))
	})
}
