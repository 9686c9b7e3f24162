package latencyhttp

import (
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/watch"
	"github.com/inferlat/inferlat/span"
)

// serverBuffer is how many bytes net/http takes from a handler without touching the connection. Once it
// has twice as many, it sends them without waiting for a flush.
const serverBuffer = 2048

// An exchange is a served request, and tells its Watcher what net/http does with the response.
// It is also the context that the request starts from, through which a Handler further in finds it.
// It is the request's one allocation, so its size is much of the middleware's cost.
type exchange struct {
	hop.Relay
	handler *handler
	w       http.ResponseWriter
	r       http.Request // the copy that next gets
	watcher watch.Watcher

	// writeDeadline is when the server stops sending, or nil if it never does.
	writeDeadline atomic.Pointer[time.Time]
	routed        atomic.Bool // a Handler inside this one has named the op

	// Only the writer uses the rest, and a ResponseWriter is for one goroutine at a time.
	unflushed   uint16 // the bytes that wait in the server's buffer, up to inTransit
	room        uint16 // how many more bytes can be sent before a flush may block
	timings     uint16 // how many Server-Timing values went in the header, if a trailer is due
	begun       bool   // the status has been set
	streaming   bool   // the body comes piece by piece
	encoded     bool   // the body is compressed
	flushedOnce bool
}

type exchangeKey struct{}

// Value implements [context.Context].
func (x *exchange) Value(key any) any {
	if _, ok := key.(exchangeKey); ok {
		return x
	}
	return x.Relay.Value(key)
}

// route sets the op for a Handler further in, which has seen the router's match.
func (x *exchange) route(op string) {
	if op != "" {
		x.routed.Store(true)
		x.watcher.Request().Infer(span.Inferred{Op: op})
	}
}

// commit notes the final status, before the headers go out.
func (x *exchange) commit(status int) {
	if x.begun {
		return
	}
	x.begun = true
	h := x.w.Header()
	if !x.watcher.Begin(status, stream.Header(h)) {
		return
	}
	x.encoded = stream.EncodingOf(stream.Header(h).First("Content-Encoding")) != stream.Plain
	if x.handler.serverTiming {
		x.sendTimingHeader(x.watcher.Length() < 0)
	}
}

// checkContext interrupts a request whose context has ended.
func (x *exchange) checkContext() {
	if err := x.Err(); err != nil {
		x.contextEnded(err)
	}
}

// contextEnded works out who ended the context: a deadline, the server or the client.
func (x *exchange) contextEnded(err error) {
	switch {
	case !errors.Is(err, context.Canceled):
		x.watcher.Interrupt(outcome.Of(err), false)
	case baseContextEnded(x.Context):
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Error, Err: errShutdown}, false)
	case x.r.ProtoMajor >= 2 && x.pastWriteDeadline(deadlineSlack): // HTTP/2 resets the stream at its deadline
		x.writeTimedOut(errWriteDeadline)
	default:
		x.watcher.Interrupt(outcome.Of(err), true)
	}
}

// untimed stands for the time of a step that cannot block, for which the clock is not read.
const untimed = time.Duration(math.MinInt64)

// inTransit is less than the buffers of a TCP connection and the window of an HTTP/2 stream hold.
// Until that much has been sent, a flush returns at once however slow the client is.
const inTransit = 60 << 10

// beginWrite is called before a write of size bytes. It returns the time if the write can block, and
// otherwise untimed.
func (x *exchange) beginWrite(size int) (began time.Duration) {
	x.checkContext() // This must come first, since a client may leave as soon as it has read these bytes.
	x.commit(http.StatusOK)
	if int(x.unflushed)+size > serverBuffer {
		return x.watcher.Elapsed()
	}
	return untimed
}

// flush flushes the response. Finding out how long a flush blocks takes a second reading of the clock, so
// that is done only where it may block: for the first flush, which shows a writer that is slow in itself,
// once the connection may be full, after any flush has waited, and in a gateway.
func (x *exchange) flush() error {
	x.checkContext()
	began := untimed
	if x.unflushed >= x.room || x.Waits() {
		x.commit(http.StatusOK)
		began = x.watcher.Elapsed()
	}
	err := http.NewResponseController(x.w).Flush()
	now := x.watcher.Elapsed()
	if began == untimed {
		began = now
	}
	x.watcher.Blocked(began, now)
	if err != nil {
		x.writeFailed(err)
		return err
	}
	x.flushed(began, now)
	return nil
}

// endWrite is called after a write, with what beginWrite returned. It returns the time, or 0 if the write
// was untimed.
func (x *exchange) endWrite(began time.Duration, err error) (now time.Duration) {
	if began != untimed {
		now = x.watcher.Elapsed()
		x.watcher.Blocked(began, now)
	}
	if err != nil {
		x.writeFailed(err)
	}
	return now
}

// wrote takes bytes that the server has accepted. If they overflow its buffer, the server sends what
// was written earlier without a flush, while the end of p may still wait in the buffer.
func (x *exchange) wrote(p []byte, began, now time.Duration) {
	waiting := int(x.unflushed) + len(p)
	overflows := waiting > 2*serverBuffer && x.sendsWhenFull()
	if overflows {
		waiting, x.room = 0, 0
		if x.streaming {
			x.flushed(began, now)
		}
	}
	x.unflushed = uint16(min(waiting, inTransit))
	x.streaming = x.watcher.Write(p)
	if overflows && x.streaming && len(p) > 4*serverBuffer {
		x.flushed(began, now)
	}
}

// flushed notes that all that had been written was sent, by a write or flush between the two times.
func (x *exchange) flushed(began, now time.Duration) {
	x.room -= min(x.unflushed, x.room)
	x.unflushed = 0
	x.watcher.Flush(began, now)
	if !x.flushedOnce {
		x.firstFlush()
	}
	if deadline := x.writeDeadline.Load(); deadline != nil {
		x.sentAt(began, *deadline)
	}
}

// firstFlush names the op, which the router knows by now, and works out how much the connection can hold.
func (x *exchange) firstFlush() {
	x.flushedOnce = true
	if !x.routed.Load() && x.handler.op == nil {
		x.watcher.Request().Infer(span.Inferred{Op: x.handler.opOf(&x.r)})
	}
	switch x.Value(http.LocalAddrContextKey).(type) {
	case *net.TCPAddr, nil: // Other connections, such as a pipe in memory, may hold nothing.
		passed, _ := x.watcher.Progress()
		x.room = uint16(max(inTransit-passed, 0))
	}
}

// sendsWhenFull reports whether a full buffer is sent without a flush, as it is by net/http's own server.
func (x *exchange) sendsWhenFull() bool {
	return !x.encoded && x.Value(http.ServerContextKey) != nil
}

func (x *exchange) writeFailed(err error) {
	switch {
	case errors.Is(err, http.ErrBodyNotAllowed), errors.Is(err, http.ErrNotSupported):
	case errors.Is(err, http.ErrContentLength):
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Error, Err: err}, true)
	case errors.Is(err, http.ErrHandlerTimeout), span.OutcomeOf(err) == span.Timeout:
		x.writeTimedOut(err)
	default:
		x.watcher.Interrupt(outcome.Verdict{Outcome: span.Canceled, Err: err}, true)
	}
}

// writeTimedOut interrupts a request whose server has stopped sending, so that what waits in its buffer is lost.
func (x *exchange) writeTimedOut(err error) {
	x.watcher.Undeliver()
	x.watcher.Interrupt(outcome.Verdict{Outcome: span.Timeout, Err: err}, true)
}

// end ends the request. err is what stopped the handler, or nil if it returned.
func (x *exchange) end(err error) {
	var op string
	defer func() { x.finish(op, err) }() // The request ends even if the user's op function panics.
	op = x.handler.opOf(&x.r)
}

func (x *exchange) finish(op string, err error) {
	x.checkContext()
	if x.pastWriteDeadline(0) { // the server is about to send what waits in its buffer, and will fail
		x.writeTimedOut(errWriteDeadline)
	}
	if x.routed.Load() {
		op = ""
	}
	if !x.watcher.Settle(err, op, x) {
		return
	}
	if x.handler.serverTiming && err == nil {
		x.sendFinalTiming()
	}
	x.watcher.Finish()
}

// Path and Trailer implement [watch.Exchange].
func (x *exchange) Path() string           { return pathOf(&x.r) }
func (x *exchange) Trailer() stream.Header { return stream.Header(x.w.Header()) }
