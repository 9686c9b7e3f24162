package latencystream

import (
	"io"
	"net/http"

	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/watch"
)

// A Watcher follows one response, and fills in its request. Whatever the handler sets on that
// request wins over what is read. Any number of goroutines may use a Watcher, and after End nothing
// has any effect. Get one from a [Monitor].
type Watcher watch.Watcher

func (w *Watcher) core() *watch.Watcher { return (*watch.Watcher)(w) }

// RequestBody takes a piece of the request's JSON body, and is optional. When the body is whole, the
// request has an estimate of its input tokens, which the server's own count replaces. If the response
// names no model, the request gets the one that the client asked for, provided that the server has
// answered with that name before.
func (w *Watcher) RequestBody(p []byte) { w.core().RequestBody(p) }

// Begin takes the response's HTTP status and its headers, of which Content-Type matters most. Their
// names must be in canonical form, as [http.Header.Add] leaves them. Without Begin the status is 200,
// so a WebSocket's answer needs none.
func (w *Watcher) Begin(status int, header http.Header) {
	w.core().CheckContext()
	w.core().Begin(status, stream.Header(header))
}

// Write takes the next bytes of the body, which may be cut anywhere and may be compressed with gzip
// or deflate. The chunks in them count at the next [Watcher.Flush]. The error is always nil.
func (w *Watcher) Write(p []byte) (int, error) {
	w.core().Write(p)
	return len(p), nil
}

// Flush says that all that was written has now been sent, or for a call, received.
func (w *Watcher) Flush() {
	now := w.core().Elapsed()
	w.core().Flush(now, now)
}

// Message takes one whole event that has just been sent or received, such as a WebSocket's message.
// It needs no Flush.
func (w *Watcher) Message(p []byte) { w.core().Message(p) }

// Reader returns body with all that is read from it written to w and flushed. The end of body, an
// error from it, or closing the result ends w; closing it early means that the reader left. Close
// also closes body, if that is an [io.Closer].
func (w *Watcher) Reader(body io.Reader) io.ReadCloser { return w.core().Reader(body) }

// End ends the response and its request. err is what stopped the response before its end, or nil.
// Pass [context.Canceled] if the client left, unless the request's context says so already.
//
// Only the first call counts. So write "defer w.End(nil)", and call End(err) where something fails. A
// deferred End also records a panic as an error, and passes it on.
//
// Call End before you cancel the request's context yourself, or that counts as the client leaving.
func (w *Watcher) End(err error) {
	if panicked := recover(); panicked != nil {
		w.core().End(outcome.ErrPanic)
		panic(panicked)
	}
	w.core().CheckContext()
	w.core().End(err)
}
