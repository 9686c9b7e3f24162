package latencyhttp

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/watch"
	"github.com/inferlat/inferlat/span"
)

// net/http takes this much without touching the connection, and sends by itself from twice as much.
const serverBuffer = 2048

// An exchange is a served request, and tells its Watcher what net/http does with the response.
// Each request allocates one, so its size is much of the middleware's cost.
type exchange struct {
	handler *handler
	w       http.ResponseWriter
	r       http.Request // the copy that next gets
	scope   scope
	watcher watch.Watcher

	// writeDeadline is when the server stops sending, or nil if it never does.
	writeDeadline atomic.Pointer[time.Time]
	routed        atomic.Bool // a Handler inside this one has named the op

	// Only the writer uses these, and a ResponseWriter is for one goroutine at a time.
	unflushed int32
	timings   uint16 // how many Server-Timing values went in the header, if a trailer is due
	begun     bool
	streaming bool
	encoded   bool
	named     bool // the op has been brought up to date for the list of requests in flight
}

func (x *exchange) request() *span.Request { return x.scope.Request }

func (x *exchange) route(op string) {
	if op != "" {
		x.routed.Store(true)
		x.request().Infer(span.Inferred{Op: op})
	}
}

// commit notes the final status, before the headers go out.
func (x *exchange) commit(status int) {
	if x.begun {
		return
	}
	x.begun = true
	x.checkContext()
	h := x.w.Header()
	if !x.watcher.Begin(status, stream.Header(h)) {
		return
	}
	x.encoded = stream.EncodingOf(stream.Header(h).First("Content-Encoding")) != stream.Plain
	if x.handler.serverTiming {
		x.sendTimingHeader(!x.watcher.HasLength())
	}
}

// checkContext interrupts a request whose context has ended.
func (x *exchange) checkContext() {
	switch err := x.scope.Err(); {
	case err == nil:
	case !errors.Is(err, context.Canceled):
		x.watcher.Interrupt(outcome.Of(err), false)
	case baseContextEnded(x.scope.Context):
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Error, Err: errShutdown}, false)
	case x.r.ProtoMajor >= 2 && x.pastWriteDeadline(deadlineSlack): // HTTP/2 resets the stream at its deadline
		x.watcher.Undeliver()
		x.watcher.Interrupt(outcome.Of(errWriteDeadline), true)
	default:
		x.watcher.Interrupt(outcome.Of(err), true)
	}
}

// before begins a write or a flush. It returns the time if the step can block, and otherwise the zero Time.
func (x *exchange) before(size int, flush bool) (began time.Time) {
	if x.begun {
		x.checkContext() // now, since a client may leave as soon as it has read this step
	} else {
		x.commit(http.StatusOK)
	}
	if flush || int(x.unflushed)+size > serverBuffer {
		return x.request().Now()
	}
	return time.Time{}
}

// after ends the step that before began, and returns the time if that one did.
func (x *exchange) after(began time.Time, err error) (now time.Time) {
	if !began.IsZero() {
		now = x.request().Now()
		x.scope.Blocked(began, now)
	}
	if err != nil {
		x.writeFailed(err)
	}
	return now
}

// wrote takes bytes that the server has accepted. If they fill its buffer, it sends by itself what
// was written before, while the end of these may still wait.
func (x *exchange) wrote(p []byte, began, now time.Time) {
	waiting := int(x.unflushed) + len(p)
	spills := waiting > 2*serverBuffer && x.spills()
	if spills {
		waiting = 0
		if x.streaming {
			x.flushed(began, now)
		}
	}
	x.unflushed = int32(min(waiting, 4*serverBuffer))
	x.streaming = x.watcher.Write(p)
	if spills && x.streaming && len(p) > 4*serverBuffer {
		x.flushed(began, now)
	}
}

func (x *exchange) flushed(began, now time.Time) {
	x.unflushed = 0
	x.watcher.Flush(began, now)
	if !x.named {
		x.named = true
		if !x.routed.Load() && x.handler.op == nil {
			x.request().Infer(span.Inferred{Op: x.handler.opOf(&x.r)})
		}
	}
}

// spills reports whether a full buffer goes out unasked, as on net/http's own server.
func (x *exchange) spills() bool {
	return !x.encoded && x.scope.Value(http.ServerContextKey) != nil
}

func (x *exchange) writeFailed(err error) {
	switch {
	case errors.Is(err, http.ErrBodyNotAllowed), errors.Is(err, http.ErrNotSupported):
	case errors.Is(err, http.ErrContentLength):
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Error, Err: err}, true)
	case errors.Is(err, http.ErrHandlerTimeout), span.OutcomeOf(err) == span.Timeout:
		x.watcher.Undeliver()
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Timeout, Err: err}, true)
	default:
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Canceled, Err: err}, true)
	}
}

// end ends the request. err is what stopped the handler, or nil if it returned.
func (x *exchange) end(err error) {
	var op string
	defer func() { x.finish(op, err) }() // even if the user's op function panics
	op = x.handler.opOf(&x.r)
}

func (x *exchange) finish(op string, err error) {
	x.checkContext()
	if x.pastWriteDeadline(0) { // the server is about to send what waits in its buffer, and will fail
		x.watcher.Undeliver()
		x.watcher.Interrupt(outcome.Of(errWriteDeadline), true)
	}
	if !x.watcher.Settle(err, x.trailers) {
		return
	}
	if op != "" && !x.routed.Load() {
		x.request().Infer(span.Inferred{Op: op})
	}
	if x.handler.serverTiming && err == nil {
		x.sendFinalTiming()
	}
	x.watcher.Finish()
}

func (x *exchange) trailers() stream.Header { return stream.Header(x.w.Header()) }

// A scope is the context that a served request starts from. Through it, a Handler finds one further
// out, and a call finds the Relay.
type scope struct {
	hop.Relay
	exchange *exchange
}

type scopeKey struct{}

// Value implements [context.Context].
func (s *scope) Value(key any) any {
	if _, ok := key.(scopeKey); ok {
		return s.exchange
	}
	return s.Relay.Value(key)
}
