package latencyhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/nested"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/watch"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// Transport records each call that base makes, until its body ends, is closed, or its context
// ends. A chunk's time is when the caller reads it. Inside a request each call, and so each retry,
// is also an "upstream" stage of that request.
//
// Under that stage go the wait for a connection, DNS, connect and TLS, and whatever the server
// says of its own time, in Server-Timing or as vLLM, Dynamo, Groq, Cerebras, TGI, llama.cpp and Ollama do.
//
// The op is the method and host, such as "POST api.openai.com". A nil base is
// [http.DefaultTransport]. With a nil rec it returns base.
func Transport(rec *latency.Recorder, base http.RoundTripper, opts ...TransportOption) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	if rec == nil {
		return base
	}
	t := &transport{rec: rec, base: base}
	if inner, ok := base.(*transport); ok && inner.rec == rec {
		*t = *inner // A transport that is wrapped twice still counts each call once.
	}
	for _, opt := range opts {
		if opt != nil {
			opt.applyToTransport(&t.options)
		}
	}
	t.monitor = t.newMonitor(rec)
	return t
}

type transport struct {
	options
	rec     *latency.Recorder
	monitor *watch.Monitor
	base    http.RoundTripper
}

var errNoResponse = errors.New("latencyhttp: the transport returned neither a response nor an error")

// CloseIdleConnections keeps [http.Client.CloseIdleConnections] working.
func (t *transport) CloseIdleConnections() {
	if c, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		c.CloseIdleConnections()
	}
}

func (t *transport) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	if r.URL == nil || t.skip != nil && t.skip(r) {
		return t.base.RoundTrip(r)
	}
	ctx := r.Context()
	if t.nested {
		ctx = nested.With(ctx)
	}
	c := &call{path: r.URL.Path}
	ctx = c.watcher.Call(ctx, t.monitor, t.opOf(r))
	c.watcher.Expect(r.Method)
	c.conn.call, c.conn.tcpInfo = c.watcher.Hop(), t.tcpInfo
	if t.rollUp {
		c.watcher.RollUp()
	}

	out := r.WithContext(httptrace.WithClientTrace(ctx, c.conn.trace()))
	if t.estimate {
		watchRequestBody(out, &c.watcher)
	}
	if trace.SpanContextFromContext(ctx).IsValid() && r.Header != nil {
		out.Header = r.Header.Clone()
		out.Header.Del("Tracestate") // it belongs to the parent that is replaced
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(out.Header))
	}

	failure := outcome.ErrPanic
	defer func() {
		if failure != nil {
			c.conn.finish()
			c.end(c.watcher.Blame(failure))
		}
	}()
	t.label(c.watcher.Request(), r)
	resp, err = t.base.RoundTrip(out)
	if err != nil || resp == nil {
		failure = cmp.Or(err, errNoResponse)
		return resp, err
	}
	failure = nil
	if resp.Request == out {
		resp.Request = r
	}
	c.watch(ctx, resp)
	return resp, nil
}

func (t *transport) opOf(r *http.Request) string {
	if t.op != nil {
		if op := t.op(r); op != "" {
			return op
		}
	}
	return cmp.Or(r.Method, http.MethodGet) + " " + r.URL.Host
}

// A call is a request to another server, and the body of its response.
type call struct {
	watcher watch.Watcher
	conn    connection
	path    string
	resp    *http.Response
	src     io.ReadCloser
	stop    atomic.Pointer[func() bool] // stops waiting for the context
	ended   sync.Once
}

func (c *call) watch(ctx context.Context, resp *http.Response) {
	c.conn.finish()
	if _, due := resp.Trailer[serverTiming]; due {
		c.watcher.ExpectTimingTrailer()
	}
	c.watcher.Begin(resp.StatusCode, stream.Header(resp.Header))
	if c.watcher.Length() == 0 || resp.Body == nil || resp.Body == http.NoBody {
		c.end(nil) // after a 101 the body is the connection, and must stay as it is
		return
	}
	c.resp, c.src, resp.Body = resp, resp.Body, c
	if ctx.Done() != nil { // for a caller that cancels and never closes
		c.stop.Store(new(context.AfterFunc(ctx, func() { c.end(c.watcher.Blame(ctx.Err())) })))
	}
}

func (c *call) Read(p []byte) (int, error) {
	n, err := c.src.Read(p)
	c.watcher.Pass(p[:max(n, 0)])
	switch {
	case err == io.EOF:
		c.end(nil)
	case err != nil:
		c.end(c.watcher.Blame(err))
	}
	return n, err
}

func (c *call) Close() error {
	c.end(c.watcher.Blame(outcome.ErrClosed)) // first, since closing fails a Read that is under way
	return c.src.Close()
}

// end ends the call, once. err is what stopped the response before its end, if anything did.
// If the context's goroutine is ending the call already, end waits for it, so that the call has
// reached the sinks when Read fails or Close returns.
func (c *call) end(err error) {
	c.ended.Do(func() {
		c.watcher.Settle(err, "", c)
		if stop := c.stop.Load(); stop != nil {
			(*stop)()
		}
		rtt, retransmits := c.conn.health()
		c.watcher.Request().Infer(span.Inferred{RTT: rtt, Retransmits: retransmits})
		c.watcher.Finish()
	})
}

// Path and Trailer implement [watch.Exchange].
func (c *call) Path() string { return c.path }

func (c *call) Trailer() stream.Header {
	if c.resp == nil {
		return nil
	}
	return stream.Header(c.resp.Trailer)
}
