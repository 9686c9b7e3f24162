package latencyhttp_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

const (
	ms     = time.Millisecond
	events = "text/event-stream"

	// These are the events of an OpenAI chat stream, and an answer that is not streamed.
	role     = `data: {"model":"m","choices":[{"delta":{"role":"assistant","content":""}}]}` + "\n\n"
	word     = `data: {"model":"m","choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	thought  = `data: {"model":"m","choices":[{"delta":{"reasoning_content":"a"}}]}` + "\n\n"
	finish   = `data: {"model":"m","choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	done     = "data: [DONE]\n\n"
	document = `{"model":"m","choices":[{"message":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`
)

var quiet = log.New(io.Discard, "", 0)

// A testRecorder is a Recorder that keeps its Records.
type testRecorder struct {
	*latency.Recorder
	mu      sync.Mutex
	records []*span.Record
}

func newTestRecorder(tb testing.TB) *testRecorder { return newTracedRecorder(tb, nil) }

func newTracedRecorder(tb testing.TB, provider trace.TracerProvider) *testRecorder {
	tr := new(testRecorder)
	var err error
	tr.Recorder, err = latency.New(latency.Config{TracerProvider: provider, Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.records = append(tr.records, r.Clone())
	})}})
	require.NoError(tb, err)
	return tr
}

func (tr *testRecorder) all(kind span.Kind) []*span.Record {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(tr.records), func(r *span.Record) bool { return r.Kind != kind })
}

// only waits for a Record of the kind, and requires that there is no other.
func (tr *testRecorder) only(t *testing.T, kind span.Kind) *span.Record {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(tr.all(kind)) == 0 && time.Now().Before(deadline); {
		time.Sleep(ms)
	}
	require.Len(t, tr.all(kind), 1, kind)
	return tr.all(kind)[0]
}

func (tr *testRecorder) anomalies(kind span.Anomaly) uint64 { return tr.Snapshot().Anomalies[kind] }

// serve runs h once with no server.
func (tr *testRecorder) serve(t *testing.T, h http.HandlerFunc, opts ...latencyhttp.HandlerOption) *span.Record {
	t.Helper()
	latencyhttp.Handler(tr.Recorder, h, opts...).ServeHTTP(httptest.NewRecorder(), post(t.Context()))
	return tr.only(t, span.Served)
}

func post(ctx context.Context) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://model.test/v1/chat", nil)
	return r
}

// A send is some data that a server sends, and how long after the start of the request.
type send struct {
	at   time.Duration
	data string
}

// abort, as the data of a send, makes the server break the connection.
const abort = "abort"

// play returns a handler that writes and flushes each send at its time, until the client leaves.
func play(contentType string, sends ...send) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		w.Header().Set("Content-Type", contentType)
		for _, b := range sends {
			select {
			case <-time.After(b.at - time.Since(start)):
			case <-r.Context().Done():
				return
			}
			if b.data == abort {
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, b.data)
			http.NewResponseController(w).Flush()
		}
	}
}

// pipes is a network in memory, on which a synctest bubble's clock can run.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}
func (p pipes) Close() error   { close(p.closed); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipes"} }

// listen serves h with net/http's own server, and returns a transport that reaches only it.
func listen(t *testing.T, http2 bool, h http.Handler) *http.Transport {
	return listenWith(t, http2, &http.Server{Handler: h})
}

func listenWith(t *testing.T, http2 bool, server *http.Server) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	l := pipes{make(chan net.Conn, 1), make(chan struct{})}
	server.Protocols, server.ErrorLog = &protocols, quiet
	go server.Serve(l) //nolint:errcheck // returns when it is closed
	transport := &http.Transport{Protocols: &protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		l.conns <- far
		return near, nil
	}}
	t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
		time.Sleep(time.Minute) // for the server's lingering closes
	})
	return transport
}

func onBothProtocols(t *testing.T, f func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f(t, false) }) })
	t.Run("HTTP2", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f(t, true) }) })
}

func proxy(upstream http.RoundTripper) *httputil.ReverseProxy {
	target := &url.URL{Scheme: "http", Host: "model.test"}
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: upstream, ErrorLog: quiet}
}

// gateway puts a measured reverse proxy in front of upstream.
func (tr *testRecorder) gateway(t *testing.T, http2 bool, upstream http.Handler, opts ...latencyhttp.HandlerOption) *http.Transport {
	return listen(t, http2, latencyhttp.Handler(tr.Recorder, proxy(latencyhttp.Transport(tr.Recorder, listen(t, http2, upstream))), opts...))
}

// fetch returns as much of the body as came.
func fetch(ctx context.Context, via http.RoundTripper) (string, *http.Response) {
	resp, err := via.RoundTrip(post(ctx))
	if err != nil {
		return "", nil
	}
	defer resp.Body.Close()
	var body strings.Builder
	_, _ = io.Copy(&body, resp.Body)
	return body.String(), resp
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// canned returns a transport that answers with status 200 and the given header and body.
func canned(header http.Header, body io.Reader) roundTripper {
	return func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(body), Request: r}, nil
	}
}

// orAbsent returns a measure, or -1 if it is absent.
func orAbsent(d time.Duration, ok bool) time.Duration {
	if !ok {
		return -1
	}
	return d
}

// attributed returns the attributed time of each stage that has any.
func attributed(r *span.Record) map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, s := range r.StageTotals() {
		if s.Attributed > 0 {
			times[s.Name] = s.Attributed
		}
	}
	return times
}
