package latencyhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

func empty(http.ResponseWriter, *http.Request) {}

func TestStatusIsTheOneThatWasSent(t *testing.T) {
	status := func(codes ...int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for _, code := range codes {
				if code == 0 {
					w.(http.Flusher).Flush()
				} else {
					w.WriteHeader(code)
				}
			}
			_, _ = io.WriteString(w, "x")
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		code    int
		outcome span.Outcome
	}{
		"nothing written": {empty, 200, span.OK},
		"early hints":     {status(103, 200), 200, span.OK},
		"hints, then 503": {status(103, 503), 503, span.Error},
		"after a flush":   {status(0, 500), 200, span.OK},
		"twice":           {status(404, 200), 404, span.Invalid},
		"no content":      {status(204), 204, span.OK},
		"redirect":        {status(302), 302, span.OK},
		"too many":        {status(429), 429, span.Rejected},
		"gateway timeout": {status(504), 504, span.Error},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				tr := newTestRecorder(t)
				_, resp := fetch(t.Context(), latencyhttp.Transport(tr.Recorder, listen(t, http2, latencyhttp.Handler(tr.Recorder, c.handler))))
				assert.Equal(t, c.code, resp.StatusCode)
				for _, r := range []*span.Record{tr.only(t, span.Served), tr.only(t, span.Called)} {
					assert.Equal(t, c.code, r.Code, r.Kind)
					assert.Equal(t, c.outcome, r.Outcome, r.Kind)
				}
			})
		})
	}
}

func TestAChunkCountsWhenItIsFlushed(t *testing.T) {
	for name, c := range map[string]struct {
		at184 func(http.ResponseWriter)
		want  time.Duration
	}{
		"by Flush":                {func(w http.ResponseWriter) { w.(http.Flusher).Flush() }, 184 * ms},
		"by a ResponseController": {func(w http.ResponseWriter) { http.NewResponseController(w).Flush() }, 184 * ms},
		"by a full buffer":        {func(w http.ResponseWriter) { _, _ = io.WriteString(w, strings.Repeat(word, 200)) }, 184 * ms},
		"at the end":              {func(http.ResponseWriter) {}, 300 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				tr := newTestRecorder(t)
				fetch(t.Context(), latencyhttp.Transport(tr.Recorder, listen(t, http2, latencyhttp.Handler(tr.Recorder,
					http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
						time.Sleep(100 * ms)
						_, _ = io.WriteString(w, word) // with no Content-Type
						time.Sleep(84 * ms)
						c.at184(w)
						time.Sleep(116 * ms)
						_, _ = io.WriteString(w, finish)
					})))))
				served, called := tr.only(t, span.Served), tr.only(t, span.Called)
				assert.Equal(t, c.want, orAbsent(served.TTFT()))
				assert.Equal(t, c.want, orAbsent(called.TTFT()), "as the client saw it")
				assert.Equal(t, called.Chunks, served.Chunks)
			})
		})
	}
}

func TestWhatTheHandlerSetsWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestRecorder(t).serve(t, func(w http.ResponseWriter, r *http.Request) {
			request := span.FromContext(r.Context())
			request.SetOp("chat")
			request.SetModel("mine")
			request.SetOutputTokens(7)
			request.SetOutcome(span.Rejected)
			play(events, send{10 * ms, word})(w, r)
			time.Sleep(10 * ms)
			request.Chunk()
			play(events, send{10 * ms, word + `data: {"usage":{"prompt_tokens":3,"completion_tokens":2}}` + "\n\n"})(w, r)
		})
		assert.Equal(t, measures{"rejected", 20 * ms, 20 * ms, -1, 1, 3, 7}, measure(r))
		assert.Equal(t, "chat mine", r.Op+" "+r.Model)
	})
}

func TestAPanicIsRecordedAndPassedOn(t *testing.T) {
	for name, c := range map[string]struct {
		value   any
		written string
		left    bool
		want    span.Outcome
	}{
		"panic":                   {"boom", "", false, span.Error},
		"panic that is a slice":   {[]int{1}, word + finish, false, span.Error},
		"panic with no client":    {"boom", word, true, span.Error},
		"abort before the status": {http.ErrAbortHandler, "", false, span.Error},
		"abort in a stream":       {http.ErrAbortHandler, word, false, span.Truncated},
		"abort with no client":    {http.ErrAbortHandler, word, true, span.Canceled},
	} {
		tr := newTestRecorder(t)
		ctx, cancel := context.WithCancel(t.Context())
		func() {
			defer func() { assert.Equal(t, c.value, recover(), name) }()
			latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if c.written != "" {
					play(events, send{0, c.written})(w, r)
				}
				if c.left {
					cancel()
				}
				panic(c.value)
			})).ServeHTTP(httptest.NewRecorder(), post(ctx))
		}()
		cancel()
		assert.Equal(t, c.want, tr.only(t, span.Served).Outcome, name)
	}

	tr := newTestRecorder(t)
	exit := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { runtime.Goexit() })
	go latencyhttp.Handler(tr.Recorder, exit).ServeHTTP(httptest.NewRecorder(), post(t.Context()))
	assert.Equal(t, span.Error, tr.only(t, span.Served).Outcome)
}

func TestDeadlines(t *testing.T) {
	withDeadline := func(h http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), 50*ms)
			defer cancel()
			h.ServeHTTP(w, r.WithContext(ctx))
		})
	}
	late := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(60 * ms)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "x")
		}
	}
	for name, c := range map[string]struct {
		outer   func(http.Handler) http.Handler
		handler http.Handler
		want    span.Outcome
	}{
		"nothing sent":      {withDeadline, play(events, send{60 * ms, word}), span.Timeout},
		"in a stream":       {withDeadline, play(events, send{0, word}, send{60 * ms, finish}), span.Timeout},
		"answered with 502": {withDeadline, late(502), span.Timeout},
		"answered in full":  {withDeadline, late(200), span.OK},
		"in TimeoutHandler": {func(h http.Handler) http.Handler { return http.TimeoutHandler(h, 50*ms, "") }, late(200), span.Timeout},
		"the write deadline": {func(h http.Handler) http.Handler { return h }, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(50*ms)))
			play(events, send{0, word}, send{60 * ms, word + finish})(w, r)
		}), span.Timeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			tr := newTestRecorder(t)
			fetch(t.Context(), listen(t, false, c.outer(latencyhttp.Handler(tr.Recorder, c.handler))))
			assert.Equal(t, c.want, tr.only(t, span.Served).Outcome, name)
		})
	}
}

func TestAHandlerThatIgnoresItsClientLeaving(t *testing.T) {
	tr := newTestRecorder(t)
	ctx, cancel := context.WithCancel(t.Context())
	latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(context.WithoutCancel(r.Context()))
		play(events, send{0, word})(w, r)
		cancel()
		play(events, send{0, word + `data: {"error":"canceled"}` + "\n\n" + done})(w, r)
	})).ServeHTTP(httptest.NewRecorder(), post(ctx))
	r := tr.only(t, span.Served)
	assert.Equal(t, span.Canceled, r.Outcome)
	assert.Equal(t, 1, r.Chunks)
}

func TestADeclaredLength(t *testing.T) {
	for body, want := range map[string]span.Outcome{"12345": span.OK, "123": span.Truncated, "1234567": span.Error} {
		synctest.Test(t, func(t *testing.T) {
			tr := newTestRecorder(t)
			fetch(t.Context(), listen(t, false, latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", "5")
				_, _ = io.WriteString(w, body)
			}))))
			assert.Equal(t, want, tr.only(t, span.Served).Outcome, body)
		})
	}
}

func TestAnErrorKeepsItsKindAndNotItsMessage(t *testing.T) {
	r := newTestRecorder(t).serve(t, play(events, send{0, "event: error\n" + `data: {"type":"error","error":{"type":"overloaded\u001b","message":"secret"}}` + "\n\n"}))
	require.ErrorContains(t, r.Err, `overloaded\x1b`)
	assert.NotContains(t, r.Err.Error(), "secret")
}

func TestOp(t *testing.T) {
	type key struct{}
	tenant := latencyhttp.WithOp(func(r *http.Request) string { return r.Header.Get("Op") })
	for name, c := range map[string]struct {
		method, target, header string
		wrap                   func(tr *testRecorder, mux *http.ServeMux) http.Handler
		want                   string
	}{
		"the pattern": {"GET", "/users/7/", "", nil, "/users/{id}/"},
		"no route":    {"GET", "/secret/7", "", nil, ""},
		"a redirect":  {"GET", "/users/7", "", nil, "/users/{id}/"},
		"CONNECT":     {"CONNECT", "/users/7", "", nil, ""},
		"an option":   {"GET", "/users/7/", "mine", nil, "mine"},
		"wrapped twice, around a copy of the request": {"GET", "/users/7/", "", func(tr *testRecorder, mux *http.ServeMux) http.Handler {
			return latencyhttp.Middleware(tr.Recorder)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				latencyhttp.Handler(tr.Recorder, mux).ServeHTTP(onlyUnwrap{w}, r.WithContext(context.WithValue(r.Context(), key{}, 1)))
			}))
		}, "/users/{id}/"},
	} {
		tr, mux := newTestRecorder(t), http.NewServeMux()
		mux.HandleFunc("/users/{id}/", func(_ http.ResponseWriter, r *http.Request) { assert.Equal(t, "7", r.PathValue("id")) })
		h := latencyhttp.Handler(tr.Recorder, mux, tenant)
		if c.wrap != nil {
			h = c.wrap(tr, mux)
		}
		r := httptest.NewRequest(c.method, c.target, nil)
		r.Header.Set("Op", c.header)
		h.ServeHTTP(httptest.NewRecorder(), r)
		assert.Equal(t, c.want, tr.only(t, span.Served).Op, name)
	}
}

func TestARequestInFlightHasItsOp(t *testing.T) {
	tr, mux := newTestRecorder(t), http.NewServeMux()
	mux.HandleFunc("POST /v1/chat", func(http.ResponseWriter, *http.Request) {
		assert.Equal(t, "POST /v1/chat", tr.InFlight(1)[0].Op)
	})
	r := post(t.Context())
	latencyhttp.Handler(tr.Recorder, mux).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "POST /v1/chat", r.Pattern, "outer middleware reads it")
}

func TestSkip(t *testing.T) {
	recorded := func(path string, opts ...latencyhttp.HandlerOption) bool {
		tr, w := newTestRecorder(t), httptest.NewRecorder()
		latencyhttp.Handler(tr.Recorder, http.NotFoundHandler(), opts...).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		require.Equal(t, http.StatusNotFound, w.Code)
		return len(tr.all(span.Served)) == 1
	}
	for path := range strings.FieldsSeq("/metrics /health /healthz/ /readyz /livez /ping /debug/pprof/heap /v2/health/ready") {
		assert.False(t, recorded(path), path)
		assert.True(t, recorded(path, latencyhttp.WithSkip(nil)), path)
	}
	for path := range strings.FieldsSeq("/ /healthcare /v1/chat /v1/healthy /live/audio /debug/../v1/chat /api/metrics-bot") {
		assert.True(t, recorded(path), path)
		assert.False(t, recorded(path, latencyhttp.WithSkip(func(*http.Request) bool { return true })), path)
	}
}

func TestNilArgumentsAreHarmless(t *testing.T) {
	mux := http.NewServeMux()
	assert.Same(t, mux, latencyhttp.Handler(nil, mux))
	assert.Same(t, http.DefaultTransport, latencyhttp.Transport(nil, nil))
	assert.Equal(t, span.OK, newTestRecorder(t).serve(t, empty, nil, latencyhttp.WithOp(nil)).Outcome)
}

func TestRequestStart(t *testing.T) {
	seconds := func(t time.Time) string { return fmt.Sprintf("t=%d.%03d", t.Unix(), t.Nanosecond()/1e6) }
	millis := func(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
	micros := func(t time.Time) string { return "t=" + strconv.FormatInt(t.UnixMicro(), 10) }
	for name, c := range map[string]struct {
		header  string
		format  func(time.Time) string
		ago     time.Duration
		trusted bool
		wait    time.Duration
		dropped uint64
	}{
		"seconds":      {"X-Request-Start", seconds, 250 * ms, true, 250 * ms, 0},
		"milliseconds": {"X-Queue-Start", millis, 250 * ms, true, 250 * ms, 0},
		"microseconds": {"X-Request-Start", micros, time.Second, true, time.Second, 0},
		"too long ago": {"X-Request-Start", micros, time.Second + ms, true, 0, 1},
		"the future":   {"X-Request-Start", millis, -5 * ms, true, 0, 1},
		"malformed":    {"X-Request-Start", time.Time.String, 0, true, 0, 1},
		"absent":       {"X-Other", millis, 250 * ms, true, 0, 0},
		"by default":   {"X-Request-Start", millis, 250 * ms, false, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			tr, r := newTestRecorder(t), post(t.Context())
			r.Header.Set(c.header, c.format(time.Now().Add(-c.ago)))
			var option latencyhttp.HandlerOption
			if c.trusted {
				option = latencyhttp.WithRequestStart(time.Second)
			}
			latencyhttp.Handler(tr.Recorder, play(events, send{10 * ms, word + finish}), option).ServeHTTP(httptest.NewRecorder(), r)
			got := tr.only(t, span.Served)
			assert.Equal(t, c.wait+10*ms, orAbsent(got.TTFT()), name)
			assert.Equal(t, 10*ms, orAbsent(got.Excluding(span.QueueTime).TTFT()), name)
			assert.Equal(t, c.dropped, tr.anomalies("bad_request_start"), name)
		})
	}
}

type brokenWriter struct{ http.ResponseWriter }

func (brokenWriter) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func TestAFailedWriteMeansThatTheClientLeft(t *testing.T) {
	tr := newTestRecorder(t)
	latencyhttp.Handler(tr.Recorder, play(events, send{0, word + finish})).ServeHTTP(brokenWriter{httptest.NewRecorder()}, post(t.Context()))
	assert.Equal(t, noChunk("canceled"), measure(tr.only(t, span.Served)))
}

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
func (discard) Flush()                      {}
