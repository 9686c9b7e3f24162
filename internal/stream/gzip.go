package stream

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
)

const (
	gzipMagic   = "\x1f\x8b\x08"     // with the only method, deflate
	flushMark   = "\x00\x00\xff\xff" // the empty block with which a compressor ends a flush
	window      = 32 << 10           // how far back deflate can refer
	gzipTrailer = 8
	maxInflated = 16 * Limit // from one segment; bounds the work that a small body can cause
)

// An inflater decompresses gzip that is pushed to it. The standard decompressor pulls its input
// and cannot resume once that runs dry, which would take a goroutine for each body. But a flush
// ends on a byte boundary between blocks, so a new decompressor can start there from the last
// 32 KiB of output. A segment is the input since the last flush.
type inflater struct {
	emit     func([]byte) bool // takes output, and reports whether it wants more
	segment  []byte
	history  []byte // the output before the segment
	previews int    // the segment's length when preview last ran
	emitted  int    // how much of its output preview has emitted
	inMember bool
	skip     int // bytes of a member's trailer still to come
	src      bytes.Reader
	flate    io.ReadCloser
	out      [4096]byte
}

// feed emits the output up to the last flush in p. It reports false for corrupt or oversize input.
func (z *inflater) feed(p []byte) bool {
	for len(p) > 0 {
		n := bytes.IndexByte(p, 0xff) + 1
		if n == 0 {
			n = len(p)
		}
		if len(z.segment)+n > Limit {
			return false
		}
		z.segment, p = appendWithin(z.segment, p[:n]), p[n:]
		if bytes.HasSuffix(z.segment, []byte(flushMark)) {
			if !z.inflate(true) {
				return false
			}
			if !z.emit(nil) {
				break
			}
		}
	}
	return true
}

// preview emits what a client could already read of a segment that was not flushed. Each run
// starts from the beginning, so it waits for the segment to grow by a quarter: the work stays linear.
func (z *inflater) preview() bool {
	if len(z.segment) <= z.previews+z.previews/4 {
		return true
	}
	ok := z.inflate(false)
	z.previews = len(z.segment)
	return ok
}

// inflate decompresses the segment, and starts the next if it is whole. Running out of input is no error.
func (z *inflater) inflate(whole bool) bool {
	rest := z.segment
	defer func() {
		z.previews = 0
		if len(rest) < len(z.segment) {
			z.segment = append(z.segment[:0], rest...)
		}
	}()
	for {
		// The checksum is left to the body's real reader. A member can end in what looks like a
		// flush, so it may be yet to come.
		n := min(z.skip, len(rest))
		rest, z.skip = rest[n:], z.skip-n
		if !z.inMember {
			n, ok := gzipHeader(rest)
			if n == 0 {
				return ok
			}
			rest, z.inMember, z.history = rest[n:], true, z.history[:0]
		}
		switch err := z.blocks(rest, whole); {
		case err == nil:
			return true
		case errors.Is(err, io.EOF):
			rest, z.inMember, z.skip, z.emitted = rest[len(rest)-z.src.Len():], false, gzipTrailer, 0
		case errors.Is(err, io.ErrUnexpectedEOF):
			if whole {
				rest, z.emitted = nil, 0
			}
			return true
		default:
			return false
		}
	}
}

// blocks emits the new output of some deflate blocks. It returns io.EOF after a member's last
// block, and nil if no more output is wanted.
func (z *inflater) blocks(in []byte, remember bool) error {
	z.src.Reset(in)
	if r, ok := z.flate.(flate.Resetter); !ok || r.Reset(&z.src, z.history) != nil {
		z.flate = flate.NewReaderDict(&z.src, z.history)
	}
	for total := 0; total <= maxInflated; {
		n, err := z.flate.Read(z.out[:])
		if remember {
			z.remember(z.out[:n])
		}
		if total += n; total > z.emitted {
			fresh := z.out[n-(total-z.emitted) : n]
			if z.emitted = total; !z.emit(fresh) {
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
	return io.ErrShortBuffer
}

func (z *inflater) remember(p []byte) {
	if len(z.history) > window+window/2 {
		z.history = append(z.history[:0], z.history[len(z.history)-window:]...)
	}
	z.history = append(z.history, p...)
}

// gzipHeader returns the length of the RFC 1952 header that starts b, or 0 if more is to come.
// It reports false if b is not gzip.
func gzipHeader(b []byte) (n int, ok bool) {
	const fixed, checksum, extra, name, comment = 10, 2, 4, 8, 16
	if known := min(len(b), len(gzipMagic)); string(b[:known]) != gzipMagic[:known] {
		return 0, false
	}
	if len(b) < fixed+2 { // the shortest member is longer
		return 0, true
	}
	flags, n := b[3], fixed
	if flags&extra != 0 {
		n += 2 + int(b[n]) + int(b[n+1])<<8
	}
	for _, text := range []byte{name, comment} {
		if flags&text != 0 {
			// A text is short. Ending the search keeps an endless one from being read again and again.
			tail := b[min(n, len(b)):min(n+1024, len(b))]
			end := bytes.IndexByte(tail, 0)
			if end < 0 {
				return 0, len(tail) < 1024
			}
			n += end + 1
		}
	}
	if n += int(flags & checksum); n > len(b) {
		return 0, true
	}
	return n, true
}
