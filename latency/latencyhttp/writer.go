package latencyhttp

import (
	"bufio"
	"net"
	"net/http"
	"time"

	"github.com/inferlat/inferlat/latency"
)

// capabilities are the optional methods that handlers test for to decide what to do, so that a
// wrapper must have them only if the writer behind it does.
type capabilities struct{ flush, hijack, push bool }

type (
	unwrapper     interface{ Unwrap() http.ResponseWriter }
	flushHijacker interface {
		http.Flusher
		http.Hijacker
	}
	flushPusher interface {
		http.Flusher
		http.Pusher
	}
)

// inspectWriter looks through w and the writers that it wraps. It returns the exchange of a Handler
// with the same Recorder, if it meets one.
func inspectWriter(w http.ResponseWriter, rec *latency.Recorder) (can capabilities, outer *exchange) {
	switch w.(type) { // The server's own writers wrap nothing, so one type switch settles them, which saves 3% of a request.
	case unwrapper:
	case flushHijacker:
		return capabilities{flush: true, hijack: true}, nil
	case flushPusher:
		return capabilities{flush: true, push: true}, nil
	case http.Flusher:
		return capabilities{flush: true}, nil
	}
	_, can.push = w.(http.Pusher)
	for w != nil {
		if ours, ok := w.(interface{ watching() *exchange }); ok && ours.watching().handler.rec == rec {
			return can, ours.watching()
		}
		switch w.(type) {
		case http.Flusher, interface{ FlushError() error }:
			can.flush = true
		}
		if _, ok := w.(http.Hijacker); ok {
			can.hijack = true
		}
		w = unwrap(w)
	}
	return can, nil
}

func unwrap(w http.ResponseWriter) http.ResponseWriter {
	if u, ok := w.(unwrapper); ok {
		return u.Unwrap()
	}
	return nil
}

// Each of these is one pointer, so it becomes an interface without an allocation.
type (
	writer       struct{ x *exchange }
	flushWriter  struct{ writer }
	hijackWriter struct{ writer }
	http1Writer  struct{ flushWriter }
	http2Writer  struct{ flushWriter }
)

func (x *exchange) writer(can capabilities) http.ResponseWriter {
	w := writer{x}
	switch {
	case can.flush && can.hijack:
		return http1Writer{flushWriter{w}}
	case can.flush && can.push:
		return http2Writer{flushWriter{w}}
	case can.flush:
		return flushWriter{w}
	case can.hijack:
		return hijackWriter{w}
	default:
		return w
	}
}

func (w writer) watching() *exchange         { return w.x }
func (w writer) Unwrap() http.ResponseWriter { return w.x.w }
func (w writer) Header() http.Header         { return w.x.w.Header() }

func (w writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols { // other 1xx precede the real one
		w.x.checkContext()
		w.x.commit(status)
	}
	w.x.w.WriteHeader(status)
}

func (w writer) Write(p []byte) (int, error) {
	x := w.x
	if x.streaming && int(x.unflushed)+len(p) <= serverBuffer {
		// This is the usual event, which only goes into the buffer. The shortcut saves 7% of a stream.
		x.checkContext()
		n, err := x.w.Write(p)
		if err != nil {
			x.writeFailed(err)
			return n, err
		}
		x.unflushed += uint16(len(p))
		x.watcher.Write(p)
		return n, nil
	}
	began := x.beginWrite(len(p))
	n, err := x.w.Write(p)
	now := x.endWrite(began, err)
	if err == nil {
		x.wrote(p, began, now)
	}
	return n, err
}

// SetWriteDeadline is what an [http.ResponseController] calls. It replaces the server's WriteTimeout.
func (w writer) SetWriteDeadline(t time.Time) error {
	err := http.NewResponseController(w.x.w).SetWriteDeadline(t)
	if err == nil {
		w.x.setWriteDeadline(t)
	}
	return err
}

// CloseNotify is for frameworks that assume every writer has it.
func (w writer) CloseNotify() <-chan bool {
	for inner := w.x.w; inner != nil; inner = unwrap(inner) {
		if n, ok := inner.(interface{ CloseNotify() <-chan bool }); ok {
			return n.CloseNotify()
		}
	}
	return nil
}

func (w flushWriter) Flush()            { _ = w.x.flush() }
func (w flushWriter) FlushError() error { return w.x.flush() }

func (w hijackWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.x.hijack() }
func (w http1Writer) Hijack() (net.Conn, *bufio.ReadWriter, error)  { return w.x.hijack() }

func (w http2Writer) Push(target string, opts *http.PushOptions) error {
	return w.x.w.(http.Pusher).Push(target, opts)
}

// hijack ends the request: how long a WebSocket stays open is not latency.
func (x *exchange) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(x.w).Hijack()
	if err == nil {
		x.setWriteDeadline(time.Time{})
		if !x.begun && x.r.Header.Get("Upgrade") != "" {
			x.watcher.Begin(http.StatusSwitchingProtocols, nil)
		}
		x.watcher.Hijacked()
		x.end(nil)
	}
	return conn, rw, err
}
