package latencyhttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

func TestAHandlerBehindAWriterThatHidesTheOuterOneIsCountedOnce(t *testing.T) {
	type opaque struct{ http.ResponseWriter }
	for name, between := range map[string]func(http.Handler) http.Handler{
		"TimeoutHandler": func(h http.Handler) http.Handler { return http.TimeoutHandler(h, time.Minute, "") },
		"no Unwrap": func(h http.Handler) http.Handler {
			return http.StripPrefix("/v1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(opaque{w}, r) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				tr := newTestRecorder(t)
				inner := latencyhttp.Handler(tr.Recorder, play("application/json", send{0, document}), latencyhttp.WithOp(func(*http.Request) string { return "chat" }))
				fetch(t.Context(), listen(t, http2, latencyhttp.Handler(tr.Recorder, between(inner))))
				time.Sleep(time.Second)
				assert.Equal(t, "chat", tr.only(t, span.Served).Op)
			})
		})
	}
}

func TestARequestThatAHandlerServesToItselfIsItsOwn(t *testing.T) {
	tr := newTestRecorder(t)
	inner := latencyhttp.Handler(tr.Recorder, http.HandlerFunc(empty))
	latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		inner.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(r.Context(), http.MethodPost, "/part", nil))
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/batch", nil))
	assert.Len(t, tr.all(span.Served), 2)
}

func TestWriteTimeout(t *testing.T) {
	answerAfter := func(d time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(d)
			_, _ = io.WriteString(w, document)
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    span.Outcome
	}{
		"in time":      {answerAfter(50 * ms), span.OK},
		"too late":     {answerAfter(300 * ms), span.Timeout},
		"says nothing": {func(http.ResponseWriter, *http.Request) { time.Sleep(300 * ms) }, span.Timeout},
		"written in time, sent too late": {func(w http.ResponseWriter, r *http.Request) {
			answerAfter(50*ms)(w, r)
			time.Sleep(300 * ms)
		}, span.Timeout},
		"a stream that lasts too long": {play(events, send{10 * ms, word}, send{300 * ms, finish}), span.Timeout},
		"the handler extends it": {func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)))
			answerAfter(300*ms)(w, r)
		}, span.OK},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				tr := newTestRecorder(t)
				via := listenWith(t, http2, &http.Server{Handler: latencyhttp.Handler(tr.Recorder, c.handler), WriteTimeout: 100 * ms})
				body, _ := fetch(t.Context(), via)
				assert.Equal(t, c.want, tr.only(t, span.Served).Outcome)
				assert.Equal(t, c.want == span.OK, body == document, "what the client saw")
			})
		})
	}
}

func TestAServerThatCancelsItsBaseContextHasFailed(t *testing.T) {
	for name, want := range map[string]span.Outcome{"server": span.Error, "client": span.Canceled} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				tr := newTestRecorder(t)
				base, shutDown := context.WithCancel(t.Context())
				ctx, leave := context.WithCancel(t.Context())
				time.AfterFunc(time.Second, map[string]func(){"server": shutDown, "client": leave}[name])
				_, resp := fetch(ctx, listenWith(t, http2, &http.Server{
					BaseContext: func(net.Listener) context.Context { return base },
					Handler: latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						<-r.Context().Done()
						w.WriteHeader(http.StatusServiceUnavailable)
					})),
				}))
				require.Equal(t, name == "server", resp != nil)
				assert.Equal(t, want, tr.only(t, span.Served).Outcome)
			})
		})
	}
}

func TestAClientThatLeavesBetweenTwoModelCallsHasCanceled(t *testing.T) {
	tr := newTestRecorder(t)
	ctx, leave := context.WithCancel(t.Context())
	latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", events)
		for range 2 {
			_, _ = io.WriteString(w, word+finish)
			w.(http.Flusher).Flush()
			leave()
		}
	})).ServeHTTP(httptest.NewRecorder(), post(ctx))
	assert.Equal(t, span.Canceled, tr.only(t, span.Served).Outcome)
}

func TestAnUnknownAnswerOnAModelsRouteIsUnread(t *testing.T) {
	for name, c := range map[string]struct {
		path            string
		ownChunk, wants bool
	}{
		"a model's route":            {"/v1/chat/completions", false, true},
		"Gemini's":                   {"/v1beta/models/m:streamGenerateContent", false, true},
		"another route":              {"/inbox/messages", false, false},
		"a handler that reports all": {"/v1/chat/completions", true, false},
	} {
		tr := newTestRecorder(t)
		latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.ownChunk {
				span.FromContext(r.Context()).Chunk()
			}
			play(events, send{0, "data: Hello\n\n"})(w, r)
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, c.path, nil))
		assert.Equal(t, c.wants, tr.only(t, span.Served).Unread, name)
	}
}

func TestLabels(t *testing.T) {
	tr := newTestRecorder(t)
	tenant := latencyhttp.WithHeaderLabel("tenant", "x-tenant")
	method := latencyhttp.WithLabel("method", func(r *http.Request) string { return r.Method })
	r := post(t.Context())
	r.Header.Set("X-Tenant", "acme")
	upstream := latencyhttp.Transport(tr.Recorder, canned(http.Header{}, http.NoBody), tenant)
	latencyhttp.Handler(tr.Recorder, proxy(upstream), tenant, method, latencyhttp.WithHeaderLabel("absent", "X-Absent")).ServeHTTP(httptest.NewRecorder(), r)
	assert.ElementsMatch(t, []span.Label{{Key: "tenant", Value: "acme"}, {Key: "method", Value: "POST"}}, tr.only(t, span.Served).Labels)
	assert.Equal(t, "acme", tr.only(t, span.Called).Label("tenant"))
}
