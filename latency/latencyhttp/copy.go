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
	source := &watchedSource{x: x, src: src, done: unwatched}
	if passed == 0 && x.r.TLS == nil && x.sendsWhenFull() {
		source.untilFlush = sniffLen
	}

	if !source.done {
		n, err = dst.ReadFrom(source)
		if source.err == nil || errors.Is(source.err, io.EOF) { // The source has not failed, so any error is the writer's.
			source.finishPiece(err)
		} else {
			source.finishPiece(nil)
		}
		if err != nil || source.err != nil || !source.done {
			return n, err
		}
	}
	rest, err := dst.ReadFrom(src)
	x.watcher.Skip(rest)
	return n + rest, err
}

// A watchedSource stands in for the source of a copy to the response. It cannot see the writes, but by the
// time of each Read, the copier has written what the last one returned.
type watchedSource struct {
	x          *exchange
	src        io.Reader
	err        error // the source's
	untilFlush int   // the bytes that net/http will take before it flushes by itself, or 0
	done       bool  // the rest needs no watching

	// These describe the piece that is being written.
	piece   []byte
	began   time.Duration
	flushes bool
}

func (s *watchedSource) Read(p []byte) (n int, err error) {
	s.finishPiece(nil)
	if s.done {
		return 0, io.EOF
	}
	n, s.err = s.src.Read(p)
	if n > 0 {
		s.flushes = s.untilFlush > 0 && n >= s.untilFlush
		s.untilFlush = max(s.untilFlush-n, 0)
		s.began = s.x.beginWrite(n)
		if s.flushes {
			s.began = s.x.watcher.Elapsed()
		}
		s.piece = append(s.piece, p[:n]...) // p is the copier's, and may be reused before the next Read
	}
	return n, s.err
}

// finishPiece notes that the last piece has been written, or that writing it failed with err.
func (s *watchedSource) finishPiece(err error) {
	if len(s.piece) == 0 {
		return
	}
	now := s.x.endWrite(s.began, err)
	if err == nil {
		s.x.wrote(s.piece, s.began, now)
	}
	if err == nil && s.flushes {
		s.x.flushed(s.began, now)
	}
	s.piece = s.piece[:0]
	passed, unwatched := s.x.watcher.Progress()
	s.done = unwatched && passed >= sniffLen
}
