package latencystream_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

const (
	ms = time.Millisecond

	word   = `data: {"model":"m","choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	finish = `data: {"model":"m","choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	usage  = `data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":20}}}` + "\n\n"
)

func typed(contentType string) http.Header { return http.Header{"Content-Type": {contentType}} }

func events() http.Header { return typed("text/event-stream") }

// A tape is a Recorder that keeps its Records.
type tape struct {
	*latency.Recorder
	mu      sync.Mutex
	records []*span.Record
}

func newTape(tb testing.TB) *tape {
	tp := new(tape)
	var err error
	tp.Recorder, err = latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		tp.mu.Lock()
		defer tp.mu.Unlock()
		tp.records = append(tp.records, r.Clone())
	})}})
	require.NoError(tb, err)
	return tp
}

// take returns the one Record that has come since it was last called.
func (tp *tape) take(tb testing.TB) *span.Record {
	tb.Helper()
	tp.mu.Lock()
	defer tp.mu.Unlock()
	require.Len(tb, tp.records, 1)
	rec := tp.records[0]
	tp.records = nil
	return rec
}

// A response is sent in pieces, with a pause before each.
type response struct {
	status int
	header http.Header
	pieces [][]byte
	pause  time.Duration
}

func (r response) body() io.Reader { return &pausingReader{slices.Clone(r.pieces), r.pause} }

type pausingReader struct {
	pieces [][]byte
	pause  time.Duration
}

func (p *pausingReader) Read(b []byte) (int, error) {
	if len(p.pieces) == 0 {
		return 0, io.EOF
	}
	time.Sleep(p.pause)
	n := copy(b, p.pieces[0])
	p.pieces[0] = p.pieces[0][n:]
	if len(p.pieces[0]) == 0 {
		p.pieces = p.pieces[1:]
	}
	return n, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A route takes a response past the instrumentation, and returns the bytes that came out.
type route func(t *testing.T, rec *latency.Recorder, cfg latencystream.Config, r response) []byte

func routes() map[string]route {
	return map[string]route{"Handler": throughHandler, "Transport": throughTransport, "Watcher": throughWatcher, "Reader": throughReader}
}

func throughHandler(t *testing.T, rec *latency.Recorder, cfg latencystream.Config, r response) []byte {
	w := httptest.NewRecorder()
	latencyhttp.Handler(rec, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), r.header)
		w.WriteHeader(r.status)
		for _, piece := range r.pieces {
			time.Sleep(r.pause)
			_, _ = w.Write(piece)
			require.NoError(t, http.NewResponseController(w).Flush())
		}
	}), latencyhttp.WithReading(cfg)).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/model", nil))
	return w.Body.Bytes()
}

func throughTransport(t *testing.T, rec *latency.Recorder, cfg latencystream.Config, r response) []byte {
	server := roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: r.status, Header: r.header, Body: io.NopCloser(r.body())}, nil
	})
	resp, err := latencyhttp.Transport(rec, server, latencyhttp.WithReading(cfg)).
		RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/model", nil))
	require.NoError(t, err)
	return drain(t, resp.Body)
}

func throughWatcher(t *testing.T, rec *latency.Recorder, cfg latencystream.Config, r response) []byte {
	_, w := latencystream.New(rec, cfg).Start(t.Context(), "model")
	defer w.End(nil)
	w.Begin(r.status, r.header)
	for _, piece := range r.pieces {
		time.Sleep(r.pause)
		_, _ = w.Write(piece)
		w.Flush()
	}
	return bytes.Join(r.pieces, nil)
}

func throughReader(t *testing.T, rec *latency.Recorder, cfg latencystream.Config, r response) []byte {
	_, w := latencystream.New(rec, cfg).StartCall(t.Context(), "model")
	w.Begin(r.status, r.header)
	return drain(t, w.Reader(r.body()))
}

func drain(t *testing.T, body io.ReadCloser) []byte {
	var out bytes.Buffer
	_, err := io.Copy(struct{ io.Writer }{&out}, body)
	require.NoError(t, err)
	require.NoError(t, body.Close())
	return out.Bytes()
}

func piecesOf(texts ...string) (pieces [][]byte) {
	for _, text := range texts {
		pieces = append(pieces, []byte(text))
	}
	return pieces
}

// orAbsent returns -1 for a measure that is absent.
func orAbsent(d time.Duration, ok bool) time.Duration {
	if !ok {
		return -1
	}
	return d
}
