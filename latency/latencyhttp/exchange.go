package latencyhttp

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// net/http takes this much without touching the connection, and sends by itself from twice as much.
const serverBuffer = 2048

// An exchange is a served request and the watch on its response. Each request allocates one, so
// its size is much of the middleware's cost.
type exchange struct {
	handler *handler
	w       http.ResponseWriter
	r       http.Request // the copy that next gets
	request *span.Request
	relay   hop.Relay

	mu sync.Mutex // never held during I/O
	response
	pending   stream.Chunks // written, and not yet flushed
	unflushed int
	cut       *verdict // how things stood when the client left or the deadline passed
	timings   uint16   // how many Server-Timing values went in the header, if a trailer is due
	routed    bool     // a Handler inside this one has named the op
	gone      bool     // nothing reaches the client any more
	delivered bool     // the client was sent all that matters
	described bool
	ended     bool
}

// A step is a write or flush under way.
type step struct {
	began time.Time // zero if it cannot block
	size  int
	flush bool
}

func (x *exchange) route(op string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.routed = x.routed || op != ""
	x.request.Infer(span.Inferred{Op: op})
}

func (x *exchange) setStatus(status int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.commit(status)
}

// commit notes the final status, before the headers go out. The caller holds the lock.
func (x *exchange) commit(status int) {
	if x.status != 0 || x.ended {
		return
	}
	x.checkContext()
	x.begin(x.r.Method, status, x.w.Header())
	if x.handler.serverTiming {
		x.sendTimingHeader(x.length < 0)
	}
}

func (x *exchange) checkContext() {
	if err := x.relay.Err(); err != nil {
		x.interrupt(verdictOf(err))
		x.gone = x.gone || errors.Is(err, context.Canceled)
	}
}

// interrupt settles the outcome by what had been sent when the request was cut off. What a handler
// writes after that, such as a proxy's 502, is an effect and not the cause.
func (x *exchange) interrupt(v verdict) {
	if x.cut != nil {
		return
	}
	if x.cut = new(x.failure()); x.cut.outcome == span.OK && !x.delivered {
		*x.cut = v
	}
}

// before begins a step.
func (x *exchange) before(size int, flush bool) step {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.status == 0 {
		x.commit(http.StatusOK)
	} else {
		x.checkContext() // now, since a client may leave as soon as it has read this step
	}
	s := step{size: size, flush: flush}
	if flush || x.unflushed+size > serverBuffer || x.streaming() {
		s.began = x.request.Now()
	}
	return s
}

// after ends a step that wrote p.
func (x *exchange) after(s step, p []byte, err error) {
	var now time.Time
	if !s.began.IsZero() {
		now = x.request.Now()
		x.relay.Blocked(s.began, now)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	if err != nil {
		x.writeFailed(err)
		return
	}
	x.feed(p)
	x.unflushed += s.size
	if !x.streaming() {
		x.delivered = x.delivered || !x.gone && x.complete()
		return
	}

	if x.unflushed > 2*serverBuffer && !now.IsZero() && x.spills() {
		x.deliver(s.began, now) // what was written before; the end of this write may still be in the buffer
		x.unflushed, s.flush = 0, s.flush || s.size > 4*serverBuffer
	}
	x.collect()
	if s.flush {
		x.deliver(s.began, now)
		x.unflushed, x.delivered = 0, x.delivered || !x.gone && x.complete()
	}
}

// spills reports whether a full buffer goes out unasked, as on net/http's own server.
func (x *exchange) spills() bool {
	return !x.encoded && x.relay.Value(http.ServerContextKey) != nil
}

func (x *exchange) writeFailed(err error) {
	switch {
	case errors.Is(err, http.ErrBodyNotAllowed), errors.Is(err, http.ErrNotSupported):
		return
	case errors.Is(err, http.ErrContentLength):
		x.interrupt(verdict{span.Error, err})
	case errors.Is(err, http.ErrHandlerTimeout), span.OutcomeOf(err) == span.Timeout:
		x.interrupt(verdict{span.Timeout, err})
	default:
		x.interrupt(verdict{span.Canceled, err})
	}
	x.gone = true
}

func (x *exchange) collect() {
	c := x.take()
	x.pending.Reasoning += c.Reasoning
	x.pending.Answer += c.Answer
}

// deliver records the pending chunks, which were sent between two times.
func (x *exchange) deliver(began, now time.Time) {
	c := x.pending
	if x.pending = (stream.Chunks{}); x.gone || c == x.pending {
		return
	}
	x.relay.Released(began)
	for i := range c.Reasoning + c.Answer {
		x.request.InferChunk(now, i >= c.Reasoning)
	}
	if !x.described { // for the list of requests in flight
		x.described = true
		x.request.Infer(span.Inferred{Op: x.pattern(), Model: x.summary().Model})
	}
}

// pattern returns the route, unless the user or an inner Handler names the op.
func (x *exchange) pattern() string {
	if x.routed || x.handler.op != nil {
		return ""
	}
	return x.handler.opOf(&x.r)
}

// An exit is the way in which a request left its handler.
type exit uint8

const (
	returned exit = iota
	hijacked
	aborted // with http.ErrAbortHandler
	panicked
)

func (x *exchange) end(how exit) {
	defer x.request.End() // even if the user's op function panics
	op := x.handler.opOf(&x.r)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	x.ended = true
	x.checkContext()
	x.close(x.request, x.cut != nil || how != returned)
	v := x.judge(how)

	if x.body != nil || v.outcome != span.OK && x.streaming() {
		now := x.request.Now()
		if x.collect(); how == returned {
			x.deliver(now, now) // the server flushes next
		}
		if v.outcome != span.OK && x.streaming() {
			x.relay.Released(now) // what is still held was held to the end
		}
	}
	x.relay.AddStages(x.r.Context())
	if x.handler.serverTiming && how == returned {
		x.sendFinalTiming()
	}

	if x.status == 0 && how == returned && v.outcome == span.OK {
		x.status = http.StatusOK
	}
	if x.routed {
		op = ""
	}
	in := span.Inferred{Op: op, Outcome: v.outcome, Err: v.err}
	x.describe(&in)
	x.request.Infer(in)
}

func (x *exchange) judge(how exit) verdict {
	v := x.failure()
	switch {
	case how == panicked:
		return verdict{span.Error, errPanic}
	case v.outcome != span.OK || how == hijacked:
	case how == aborted && (!x.delivered || !x.streaming()):
		v = x.broken(http.ErrAbortHandler)
	case x.truncated(), x.status != 0 && x.passed < x.length && !x.encoded:
		v = verdict{span.Truncated, errTruncated}
	}
	// A deadline that passed harms only a response that it kept from being whole.
	if x.cut != nil && (x.gone || x.status == 0 || v.outcome != span.OK) {
		return *x.cut
	}
	return v
}
