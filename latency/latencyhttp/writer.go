package latencyhttp

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/inferlat/inferlat/latency"
)

// abilities are the optional methods that handlers test for to decide what to do, so that a
// wrapper must have them only if the writer behind it does.
type abilities struct{ flush, hijack, push bool }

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

// inspect looks through w and the writers that it wraps. It returns the exchange of a Handler
// with the same Recorder, if it meets one.
func inspect(w http.ResponseWriter, rec *latency.Recorder) (can abilities, outer *exchange) {
	switch w.(type) { // one look-up settles the server's own writers
	case unwrapper:
	case flushHijacker:
		return abilities{flush: true, hijack: true}, nil
	case flushPusher:
		return abilities{flush: true, push: true}, nil
	case http.Flusher:
		return abilities{flush: true}, nil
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

func (x *exchange) writer(can abilities) http.ResponseWriter {
	switch w := (writer{x}); {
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
		w.x.setStatus(status)
	}
	w.x.w.WriteHeader(status)
}

func (w writer) Write(p []byte) (int, error) {
	s := w.x.before(len(p), false)
	n, err := w.x.w.Write(p)
	w.x.after(s, p, err)
	return n, err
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

func (w flushWriter) Flush() { _ = w.FlushError() }

func (w flushWriter) FlushError() error {
	s := w.x.before(0, true)
	err := http.NewResponseController(w.x.w).Flush()
	w.x.after(s, nil, err)
	return err
}

func (w hijackWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.x.hijack() }
func (w http1Writer) Hijack() (net.Conn, *bufio.ReadWriter, error)  { return w.x.hijack() }

func (w http2Writer) Push(target string, opts *http.PushOptions) error {
	return w.x.w.(http.Pusher).Push(target, opts)
}

// hijack ends the request: how long a WebSocket stays open is not latency.
func (x *exchange) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(x.w).Hijack()
	if err == nil {
		x.mu.Lock()
		if x.status == 0 && x.r.Header.Get("Upgrade") != "" {
			x.status = http.StatusSwitchingProtocols
		}
		x.mu.Unlock()
		x.end(hijacked)
	}
	return conn, rw, err
}

// sniffLen is how much net/http copies to a plain connection before it flushes and tries sendfile.
const sniffLen = 512

// ReadFrom leaves the copying to the writer behind, and watches the source for as long as the body
// is worth reading. The rest is passed on as it is, so that sendfile still works.
func (w writer) ReadFrom(src io.Reader) (n int64, err error) {
	x := w.x
	dst, ok := x.w.(io.ReaderFrom)
	if !ok {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	x.mu.Lock()
	t := &tap{x: x, src: src, done: x.status != 0 && x.unwatched()}
	if x.passed == 0 && x.r.TLS == nil && x.spills() {
		t.untilFlush = sniffLen
	}
	x.mu.Unlock()

	if !t.done {
		if n, err = dst.ReadFrom(t); t.err == nil || errors.Is(t.err, io.EOF) {
			t.settle(err)
		}
		if t.settle(nil); err != nil || t.err != nil || !t.done {
			return n, err
		}
	}
	rest, err := dst.ReadFrom(src)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.passed += rest
	x.delivered = x.delivered || err == nil && !x.gone && x.complete()
	return n + rest, err
}

// A tap watches a copy from its source. What one Read returns has been written by the next.
type tap struct {
	x          *exchange
	src        io.Reader
	err        error // the source's
	step       step
	untilFlush int
	done       bool // the rest needs no watching
}

func (t *tap) Read(p []byte) (n int, err error) {
	if t.settle(nil); t.done {
		return 0, io.EOF
	}
	if n, t.err = t.src.Read(p); n > 0 {
		t.step = t.x.before(n, t.untilFlush > 0 && n >= t.untilFlush)
		t.untilFlush = max(t.untilFlush-n, 0)
		t.x.mu.Lock()
		defer t.x.mu.Unlock()
		t.x.feed(p[:n])
		t.done = t.x.passed >= sniffLen && t.x.unwatched()
	}
	return n, t.err
}

func (t *tap) settle(err error) {
	if t.step.size > 0 {
		t.x.after(t.step, nil, err)
		t.step = step{}
	}
}
