package watch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/inferlat/inferlat/internal/outcome"
)

// Reader returns src with what is read from it passed to w. Its end, an error and Close each end w.
func (w *Watcher) Reader(src io.Reader) io.ReadCloser { return &reader{w, src} }

type reader struct {
	w   *Watcher
	src io.Reader
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	r.w.Pass(p[:max(n, 0)])
	switch {
	case errors.Is(err, io.EOF):
		r.w.End(nil)
	case err != nil:
		r.w.End(r.w.Blame(err))
	}
	return n, err
}

func (r *reader) Close() error {
	r.w.closed() // first, since closing fails a Read that is under way
	if closer, ok := r.src.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// closed ends a response whose reader has stopped. One that knew the length need not have read on to the end.
func (w *Watcher) closed() {
	w.mu.Lock()
	whole := w.status != 0 && w.passed == w.length
	w.mu.Unlock()
	if whole {
		w.End(nil)
	} else {
		w.End(w.Blame(outcome.ErrClosed))
	}
}

// Blame returns the cause of a failed read. If the request's context has ended, that is the context's
// error, which a transport may have worded in many ways. Otherwise it is err. A deadline that has passed
// counts as an end, since an http.Client's timeout can strike an instant before the context's own.
func (w *Watcher) Blame(err error) error {
	if deadline, ok := w.ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return cmp.Or(w.ctx.Err(), context.DeadlineExceeded)
	}
	return cmp.Or(w.ctx.Err(), err)
}
