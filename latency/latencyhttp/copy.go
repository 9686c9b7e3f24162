package latencyhttp

import (
	"errors"
	"io"
	"time"
)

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
	passed, unwatched := x.watcher.Progress()
	t := &tap{x: x, src: src, done: unwatched}
	if passed == 0 && x.r.TLS == nil && x.spills() {
		t.untilFlush = sniffLen
	}

	if !t.done {
		n, err = dst.ReadFrom(t)
		if t.err == nil || errors.Is(t.err, io.EOF) { // so any error is the writer's
			t.settle(err)
		} else {
			t.settle(nil)
		}
		if err != nil || t.err != nil || !t.done {
			return n, err
		}
	}
	rest, err := dst.ReadFrom(src)
	x.watcher.Skip(rest)
	return n + rest, err
}

// A tap watches a copy from its source. What one Read returns has been written by the next.
type tap struct {
	x          *exchange
	src        io.Reader
	err        error // the source's
	untilFlush int
	done       bool // the rest needs no watching

	// These describe the piece that is being written.
	piece   []byte
	began   time.Duration
	flushes bool
}

func (t *tap) Read(p []byte) (n int, err error) {
	t.settle(nil)
	if t.done {
		return 0, io.EOF
	}
	n, t.err = t.src.Read(p)
	if n > 0 {
		t.flushes = t.untilFlush > 0 && n >= t.untilFlush
		t.untilFlush = max(t.untilFlush-n, 0)
		t.began = t.x.before(n)
		if t.flushes {
			t.began = t.x.watcher.Elapsed()
		}
		t.piece = append(t.piece, p[:n]...) // p is the copier's, and may be reused before the next Read
	}
	return n, t.err
}

// settle ends the writing of the last piece.
func (t *tap) settle(err error) {
	if len(t.piece) == 0 {
		return
	}
	now := t.x.after(t.began, err)
	if err == nil {
		t.x.wrote(t.piece, t.began, now)
	}
	if err == nil && t.flushes {
		t.x.flushed(t.began, now)
	}
	t.piece = t.piece[:0]
	passed, unwatched := t.x.watcher.Progress()
	t.done = unwatched && passed >= sniffLen
}
