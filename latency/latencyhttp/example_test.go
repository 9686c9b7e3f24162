package latencyhttp_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

// chat stands in for a model: it streams two chunks in OpenAI's format.
func chat(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range []string{
		`{"model":"tiny","choices":[{"delta":{"content":"Hello"}}]}`,
		`{"model":"tiny","choices":[{"delta":{"content":" there"},"finish_reason":"stop"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":12,"completion_tokens":2}}`,
	} {
		fmt.Fprintf(w, "data: %s\n\n", event)
		http.NewResponseController(w).Flush()
	}
}

// printing returns a Recorder that prints each Record.
func printing() *latency.Recorder {
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		fmt.Printf("%v %q, model %s: %v, %d tokens in, %d out\n", r.Kind, r.Op, r.Model, r.Outcome, r.InputTokens, r.OutputTokens)
	})}})
	if err != nil {
		log.Fatal(err)
	}
	return rec
}

func ExampleHandler() {
	rec := printing()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", chat)
	handler := latencyhttp.Handler(rec, mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil))
	// Output: served "POST /v1/chat/completions", model tiny: ok, 12 tokens in, 2 out
}

// generate stands in for a model: it repeats the prompt.
func generate(ctx context.Context, prompt []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, token := range prompt {
			if !yield(token, ctx.Err()) {
				return
			}
		}
	}
}

func streamAnswer(ctx context.Context, w http.ResponseWriter, prompt []string) {
	req := span.FromContext(ctx) // under gin, ctx is c and w is c.Writer
	req.SetInputTokens(len(prompt))
	w.Header().Set("Content-Type", "text/event-stream")
	sent := 0
	for token, err := range generate(ctx, prompt) {
		if err != nil {
			req.Fail(err) // the status may already have gone out as 200
			break
		}
		fmt.Fprintf(w, "data: %s\n\n", token)
		http.NewResponseController(w).Flush()
		req.Chunk()
		sent++
	}
	req.SetOutputTokens(sent)
}

// A handler that streams in a format of its own reports its chunks and tokens itself.
func ExampleHandler_ownFormat() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ask", func(w http.ResponseWriter, r *http.Request) {
		streamAnswer(r.Context(), w, strings.Fields(r.FormValue("q")))
	})
	handler := latencyhttp.Handler(rec, mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/ask?q=how+slow+is+it", nil))
	ask := rec.Snapshot().Select("GET /ask", "")
	fmt.Println(ask.TTFT.Count(), "stream,", ask.Chunks, "chunks,", ask.OutputTokens, "output tokens")
	// Output: 1 stream, 4 chunks, 4 output tokens
}

func ExampleTransport() {
	server := httptest.NewServer(http.HandlerFunc(chat))
	defer server.Close()

	rec := printing()
	named := latencyhttp.WithOp(func(*http.Request) string { return "chat" })
	client := &http.Client{Transport: latencyhttp.Transport(rec, nil, named)}

	resp, err := client.Post(server.URL, "application/json", nil)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	// Output: called "chat", model tiny: ok, 12 tokens in, 2 out
}

// A gateway sees each token as received and as delivered.
func Example_gateway() {
	model := httptest.NewServer(http.HandlerFunc(chat))
	defer model.Close()
	upstream := &url.URL{Scheme: "http", Host: model.Listener.Addr().String()}

	rec := printing()
	named := latencyhttp.WithOp(func(*http.Request) string { return "chat" })
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = latencyhttp.Transport(rec, nil, named, latencyhttp.WithTCPInfo())
	gateway := latencyhttp.Handler(rec, proxy, named, latencyhttp.WithServerTiming(), latencyhttp.WithRequestStart(time.Minute))

	gateway.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil))
	// Output:
	// called "chat", model tiny: ok, 12 tokens in, 2 out
	// served "chat", model tiny: ok, 12 tokens in, 2 out
}

// Skip a route on top of the defaults.
func ExampleWithSkip() {
	rec := printing()
	skip := latencyhttp.WithSkip(func(r *http.Request) bool {
		return latencyhttp.IsProbe(r) || r.URL.Path == "/v1/models"
	})
	handler := latencyhttp.Handler(rec, http.HandlerFunc(chat), skip)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/models", nil))
	fmt.Println(len(rec.Snapshot().Series), "series")
	// Output: 0 series
}
