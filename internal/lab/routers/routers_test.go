// Package routers_test checks the HTTP middleware beside other people's routers and middleware.
package routers_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

const (
	route = "/v1/{tenant}/chat"
	body  = `data: {"model":"m","choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}` + "\n\n"
)

// ask serves one stream through the handler that build returns, and returns the one served Record.
// The stream does not end until the client has its first chunk, so every layer must pass a flush on.
func ask(t *testing.T, client *http.Client, build func(rec *latency.Recorder, chat http.HandlerFunc) http.Handler) *span.Record {
	t.Helper()
	records, received := make(chan *span.Record, 2), make(chan struct{})
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { records <- r.Clone() })}})
	require.NoError(t, err)
	server := httptest.NewServer(build(rec, func(w http.ResponseWriter, r *http.Request) {
		defer span.Time(r.Context(), span.Decode).End()
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, body)
		w.(http.Flusher).Flush()
		<-received
	}))
	defer server.Close()

	resp, err := client.Post(server.URL+"/v1/acme/chat", "", nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	got := make([]byte, len(body))
	_, err = io.ReadFull(resp.Body, got)
	close(received)
	require.NoError(t, err)
	_, _ = io.Copy(io.Discard, resp.Body)
	server.Close()

	require.Len(t, records, 1)
	r := <-records
	assert.Equal(t, []any{body, span.OK, 1, "m"}, []any{string(got), r.Outcome, r.Chunks, r.Model})
	return r
}

func TestChi(t *testing.T) {
	chiPattern := latencyhttp.WithOp(func(r *http.Request) string {
		return chi.RouteContext(r.Context()).RoutePattern()
	})
	type layers = []func(http.Handler) http.Handler
	compress := middleware.Compress(5, "text/event-stream")
	for name, use := range map[string]func(*latency.Recorder) layers{
		"alone": func(rec *latency.Recorder) layers { return layers{latencyhttp.Middleware(rec)} },
		"last": func(rec *latency.Recorder) layers {
			return layers{middleware.RequestID, middleware.Recoverer, compress, latencyhttp.Middleware(rec)}
		},
		"first, before middleware that copies the request": func(rec *latency.Recorder) layers {
			return layers{latencyhttp.Middleware(rec, chiPattern), middleware.RequestID, compress}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := ask(t, http.DefaultClient, func(rec *latency.Recorder, chat http.HandlerFunc) http.Handler {
				router := chi.NewRouter()
				router.Use(use(rec)...)
				router.Route("/v1", func(v1 chi.Router) { v1.Post("/{tenant}/chat", chat) })
				return router
			})
			assert.Equal(t, route, r.Op)
		})
	}
}

func TestOtelhttp(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	options := []otelhttp.Option{
		otelhttp.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
		otelhttp.WithPropagators(propagation.TraceContext{}),
	}
	client := &http.Client{Transport: otelhttp.NewTransport(nil, options...)}
	r := ask(t, client, func(rec *latency.Recorder, chat http.HandlerFunc) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("POST "+route, chat)
		return otelhttp.NewHandler(latencyhttp.Handler(rec, mux), "server", options...)
	})
	assert.Equal(t, "POST "+route, r.Op)

	byKind := map[trace.SpanKind]sdktrace.ReadOnlySpan{}
	for _, s := range spans.Ended() {
		byKind[s.SpanKind()] = s
	}
	require.Len(t, spans.Ended(), 3, "the client's, the server's and the stage's")
	server, stage := byKind[trace.SpanKindServer], byKind[trace.SpanKindInternal]
	assert.Equal(t, "POST "+route, server.Name())
	assert.Equal(t, byKind[trace.SpanKindClient].SpanContext().SpanID(), server.Parent().SpanID())
	assert.Equal(t, server.SpanContext().SpanID(), stage.Parent().SpanID())
	assert.Equal(t, server.SpanContext().SpanID(), r.SpanID)
}

func TestOtelhttpInside(t *testing.T) {
	r := ask(t, http.DefaultClient, func(rec *latency.Recorder, chat http.HandlerFunc) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("POST "+route, otelhttp.NewHandler(chat, "chat"))
		return latencyhttp.Handler(rec, mux)
	})
	assert.Equal(t, "POST "+route, r.Op)
}
