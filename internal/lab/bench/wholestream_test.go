package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/inferlat/inferlat/latency/latencyhttp"
)

const eventsInStream = 300

// A streamFormat writes a stream as its provider does. event has a place for the number of the
// event, its text and its padding.
type streamFormat struct {
	head, event, tail string
	textPath          string // where gjson finds the text
}

func BenchmarkChatStream(b *testing.B) {
	const start = `data: {"id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":1767225600,` +
		`"model":"gpt-4o-mini-2024-07-18","service_tier":"default","system_fingerprint":"fp_0123456789","choices":[`
	benchmarkStream(b, streamFormat{
		head:  start + `{"index":0,"delta":{"role":"assistant","content":"","refusal":null},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"a"}` + "\n\n",
		event: start + `{"index":0,"delta":{"content":"%[2]s"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"%[3]s"}` + "\n\n",
		tail: start + `{"index":0,"delta":{},"logprobs":null,"finish_reason":"stop"}],"usage":null,"obfuscation":"ab"}` + "\n\n" +
			start + `],"usage":{"prompt_tokens":1000,"completion_tokens":300,"total_tokens":1300},"obfuscation":"abc"}` + "\n\ndata: [DONE]\n\n",
		textPath: "choices.0.delta.content",
	})
}

func BenchmarkResponsesStream(b *testing.B) {
	const response = `"response":{"id":"resp_0123456789abcdef0123456789abcdef0123456789abcdef","object":"response","created_at":1767225600,` +
		`"error":null,"model":"gpt-4o-mini-2024-07-18",`
	benchmarkStream(b, streamFormat{
		head: "event: response.created\n" + `data: {"type":"response.created","sequence_number":0,` + response + `"status":"in_progress","usage":null}}` + "\n\n",
		event: "event: response.output_text.delta\n" + `data: {"type":"response.output_text.delta","sequence_number":%[1]d,` +
			`"item_id":"msg_0123456789abcdef0123456789abcdef0123456789abcdef","output_index":0,"content_index":0,"delta":"%[2]s","logprobs":[],"obfuscation":"%[3]s"}` + "\n\n",
		tail: "event: response.completed\n" + `data: {"type":"response.completed","sequence_number":301,` + response +
			`"status":"completed","usage":{"input_tokens":1000,"output_tokens":300,"total_tokens":1300}}}` + "\n\n",
		textPath: "delta",
	})
}

func BenchmarkAnthropicStream(b *testing.B) {
	benchmarkStream(b, streamFormat{
		head: "event: message_start\n" + `data: {"type":"message_start","message":{"id":"msg_0123456789abcdefghijklmn","type":"message","role":"assistant",` +
			`"model":"claude-sonnet-4-5","content":[],"stop_reason":null,"usage":{"input_tokens":1000,"output_tokens":1}}}` + "\n\n" +
			"event: content_block_start\n" + `data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}` + "\n\n",
		event: "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"%[2]s"}%[4]s}` + "\n\n",
		tail: "event: content_block_stop\n" + `data: {"type":"content_block_stop","index":0}` + "\n\n" +
			"event: message_delta\n" + `data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":300}}` + "\n\n" +
			"event: message_stop\n" + `data: {"type":"message_stop"}` + "\n\n",
		textPath: "delta.text",
	})
}

// events gives each event other text and other padding. Anthropic pads with spaces before the last brace.
func (f streamFormat) events() (events [][]byte) {
	rng := rand.New(rand.NewPCG(1, 2))
	letters := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte('a' + rng.IntN(26))
		}
		return b
	}
	whole := []byte(f.head)
	for i := range eventsInStream {
		text := append([]byte(" "), letters(1+rng.IntN(8))...)
		whole = fmt.Appendf(whole, f.event, i+1, text, letters(rng.IntN(16)), bytes.Repeat([]byte(" "), rng.IntN(16)))
	}
	events = bytes.SplitAfter(append(whole, f.tail...), []byte("\n\n"))
	return events[:len(events)-1]
}

// benchmarkStream serves one whole stream, with each event written and flushed to a writer that costs nothing.
// The peers read only the monotonic clock, as inferlat does, which takes half the time of time.Now.
func benchmarkStream(b *testing.B, f streamFormat) {
	events, contentType := f.events(), []string{"text/event-stream"}
	model := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = contentType
		flusher := w.(http.Flusher)
		for _, event := range events {
			_, _ = w.Write(event)
			flusher.Flush()
		}
	})
	run := func(b *testing.B, h http.Handler) {
		w, r := http.ResponseWriter(nullWriter{http.Header{}}), httptest.NewRequest(http.MethodPost, "/v1/stream", nil)
		b.ReportAllocs()
		for b.Loop() {
			h.ServeHTTP(w, r)
		}
	}

	b.Run("inferlat", func(b *testing.B) {
		rec := newRecorder(b)
		run(b, latencyhttp.Handler(rec, model))
		series := rec.Snapshot().Select("", "")
		require.EqualValues(b, b.N, series.Total.Count())
		require.EqualValues(b, b.N*eventsInStream, series.Chunks)
		require.EqualValues(b, b.N*eventsInStream, series.OutputTokens)
	})

	// It knows the format beforehand and relies on whole events. It finds no tokens, no error and no end.
	b.Run("gjson-wrapper", func(b *testing.B) {
		gaps := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "gap_seconds", NativeHistogramBucketFactor: 1.011}) // as accurate as inferlat
		chunks := 0
		run(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start, last := time.Now(), time.Duration(0)
			model(&hookedWriter{w.(nullWriter), func(event []byte) {
				if gjson.GetBytes(event[max(bytes.IndexByte(event, '{'), 0):], f.textPath).Str != "" {
					now := time.Since(start)
					gaps.Observe((now - last).Seconds())
					last = now
					chunks++
				}
			}}, r)
		}))
		require.Equal(b, b.N*eventsInStream, chunks)
	})

	// This is the least that any watcher could do.
	b.Run("copy-and-clock", func(b *testing.B) {
		buffer, start, last := make([]byte, 1024), time.Now(), time.Duration(0)
		run(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			model(&hookedWriter{w.(nullWriter), func(event []byte) {
				copy(buffer, event)
				last = time.Since(start)
			}}, r)
		}))
		require.NotZero(b, last)
	})
}

type hookedWriter struct {
	nullWriter
	hook func(event []byte)
}

func (w *hookedWriter) Write(p []byte) (int, error) {
	w.hook(p)
	return w.nullWriter.Write(p)
}
