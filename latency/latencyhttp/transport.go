package latencyhttp

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// Transport records each call that base makes, until its body ends, is closed, or its context
// ends. A chunk's time is when the caller reads it. Inside a request each call, and so each retry,
// is also an "upstream" stage of that request.
//
// Under that stage go the wait for a connection, DNS, connect and TLS, and whatever the server
// says of its own time, in Server-Timing or as vLLM, Groq, Cerebras, TGI, llama.cpp and Ollama do.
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
		*t = *inner // wrapped twice, counted once
	}
	for _, opt := range opts {
		if opt != nil {
			opt.applyToTransport(&t.options)
		}
	}
	return t
}

type transport struct {
	options
	rec  *latency.Recorder
	base http.RoundTripper
}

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
	c := &call{ctx: r.Context()}
	var ctx context.Context
	ctx, c.hop = hop.StartCall(c.ctx, t.rec, t.opOf(r))
	c.conn.call, c.conn.tcpInfo = c.hop, t.tcpInfo

	out := r.WithContext(httptrace.WithClientTrace(ctx, c.conn.trace()))
	if trace.SpanContextFromContext(ctx).IsValid() && r.Header != nil {
		out.Header = r.Header.Clone()
		out.Header.Del("Tracestate") // it belongs to the parent that is replaced
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(out.Header))
	}

	failure := errPanic
	defer func() {
		if failure != nil {
			c.conn.finish()
			c.end(c.verdictOn(failure))
		}
	}()
	resp, err = t.base.RoundTrip(out)
	if err != nil || resp == nil {
		failure = cmp.Or(err, errNoResponse)
		return resp, err
	}
	failure = nil
	if resp.Request == out {
		resp.Request = r
	}
	c.watch(r.Method, resp)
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
	ctx  context.Context // the caller's
	conn connection
	resp *http.Response
	src  io.ReadCloser

	mu sync.Mutex // never held during I/O
	response
	hop     *hop.Call // nil once ended
	figures headerFigures
	report  hop.Report
	stop    func() bool // stops waiting for ctx
}

func (c *call) watch(method string, resp *http.Response) {
	c.conn.finish()
	c.hop.Answered = c.hop.Request.Now()
	c.begin(method, cmp.Or(resp.StatusCode, http.StatusOK), resp.Header)
	c.figures, c.report = readHeaderFigures(resp.Header), hop.ParseTiming(resp.Header[serverTiming])
	if c.length == 0 || resp.Body == nil || resp.Body == http.NoBody {
		c.end(verdict{}) // after a 101 the body is the connection, and must stay as it is
		return
	}
	if _, due := resp.Trailer[serverTiming]; due {
		c.report.HasTotal = false // the headers may have waited in a buffer
	} else if c.length > 0 && c.report.HasTotal && !c.streaming() {
		c.hop.Explain(c.hop.Answered, c.report) // now, so that a gateway's own header has it
	}
	c.resp, c.src, resp.Body = resp, resp.Body, c
	if c.ctx.Done() != nil { // for a caller that cancels and never closes
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stop = context.AfterFunc(c.ctx, func() { c.end(c.verdictOn(c.ctx.Err())) })
	}
}

func (c *call) Read(p []byte) (int, error) {
	n, err := c.src.Read(p)
	c.mu.Lock()
	if c.hop == nil {
		c.mu.Unlock()
		return n, err
	}
	c.feed(p[:max(n, 0)])
	c.recordChunks()
	if err == io.EOF {
		if report := hop.ParseTiming(c.resp.Trailer[serverTiming]); report.HasTotal || len(report.Stages) > 0 {
			c.report, c.report.Final = report, true
		}
	}
	c.mu.Unlock()

	switch {
	case err == io.EOF:
		c.end(verdict{})
	case err != nil:
		c.end(c.verdictOn(err))
	}
	return n, err
}

func (c *call) Close() error {
	c.end(c.verdictOn(errClosed)) // first, since closing fails a Read that is under way
	return c.src.Close()
}

func (c *call) recordChunks() {
	chunks := c.take()
	if chunks.Reasoning+chunks.Answer == 0 {
		return
	}
	now := c.hop.Request.Now()
	for i := range chunks.Reasoning + chunks.Answer {
		c.hop.Chunk(now, i >= chunks.Reasoning)
	}
}

// verdictOn blames the context for err if it has ended: a transport words that in many ways.
// An [http.Client]'s timeout can strike an instant before the context's own.
func (c *call) verdictOn(err error) verdict {
	if deadline, ok := c.ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return verdictOf(cmp.Or(c.ctx.Err(), context.DeadlineExceeded))
	}
	return verdictOf(cmp.Or(c.ctx.Err(), err))
}

// end ends the call, once. cut is what stopped the response before its end, if anything did.
func (c *call) end(cut verdict) {
	c.mu.Lock()
	call := c.hop
	if call == nil {
		c.mu.Unlock()
		return
	}
	if c.stop != nil {
		c.stop()
	}
	c.close(call.Request, cut.err != nil)
	c.recordChunks()
	c.hop = nil
	c.mu.Unlock()

	v := c.judge(cut)
	in := span.Inferred{Outcome: v.outcome, Err: v.err}
	c.describe(&in)
	in.Model = cmp.Or(in.Model, c.figures.model)
	in.InputTokens, in.OutputTokens = cmp.Or(in.InputTokens, c.figures.input), cmp.Or(in.OutputTokens, c.figures.output)
	in.RTT, in.Retransmits = c.conn.health()
	call.Request.Infer(in)

	if c.streaming() && !c.report.Final {
		c.report.HasTotal = false // a stream's headers may have waited for its first chunk
	}
	call.End(call.Request.Now(), c.report, c.figures.withBody(c.summary().Timing))
}

func (c *call) judge(cut verdict) verdict {
	if c.status == 0 {
		return cut
	}
	switch v := c.failure(); {
	case v.outcome != span.OK:
		return v
	case cut.err == nil && c.truncated():
		return verdict{span.Truncated, errTruncated}
	case cut.err == nil || c.complete():
		return verdict{}
	case cut.err == errClosed: //nolint:errorlint // never wrapped
		// A caller need not read a document, and a stream that could not be read may have been whole.
		if !c.streaming() || c.summary().Unread && !c.truncated() {
			return verdict{}
		}
		return verdict{span.Canceled, errClosed}
	case cut.outcome == span.Error:
		return c.broken(cut.err)
	}
	return cut
}
