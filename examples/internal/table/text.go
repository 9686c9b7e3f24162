package table

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns src as the tables are read: unzipped, in UTF-8, and with no byte order mark.
func Text(src io.Reader) (io.Reader, error) { return plainText(src, nil) }

// plainText returns src as UTF-8 with no byte order mark, and with \n for every kind of line end.
func plainText(src io.Reader, converters []func(*bufio.Reader) io.Reader) (*bufio.Reader, error) {
	in := buffered(src)
	if startsWith(in, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("reading gzip: %w", err)
		}
		in = buffered(unzipped)
	}
	for _, convert := range converters {
		if converted := convert(in); converted != nil {
			return buffered(converted), nil
		}
	}
	var text io.Reader = in
	switch {
	case skip(in, "\xff\xfe"):
		text = &fromUTF16{in: in, order: binary.LittleEndian}
	case skip(in, "\xfe\xff"):
		text = &fromUTF16{in: in, order: binary.BigEndian}
	default:
		skip(in, byteOrderMark)
	}
	return buffered(&lineEnds{in: text}), nil
}

const byteOrderMark = "\ufeff"

func startsWith(in *bufio.Reader, prefix string) bool {
	head, _ := in.Peek(len(prefix)) // an error comes again with the next read
	return string(head) == prefix
}

// skip reads past prefix, if in starts with it.
func skip(in *bufio.Reader, prefix string) bool {
	found := startsWith(in, prefix)
	if found {
		_, _ = in.Discard(len(prefix)) // it is in the buffer
	}
	return found
}

// lineEnds turns CRLF and CR into LF.
type lineEnds struct {
	in      io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.in.Read(p)
	out := p[:0]
	for rest := p[:n]; len(rest) > 0; {
		if l.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var line []byte
		line, rest, l.afterCR = bytes.Cut(rest, []byte{'\r'})
		out = append(out, line...)
		if l.afterCR {
			out = append(out, '\n')
		}
	}
	return len(out), err
}

type fromUTF16 struct {
	in      *bufio.Reader
	order   binary.ByteOrder
	unit    [2]byte
	pending []byte
}

func (u *fromUTF16) Read(p []byte) (n int, err error) {
	for len(u.pending) < len(p) && err == nil {
		var r, low rune
		r, err = u.next()
		if utf16.IsSurrogate(r) {
			low, err = u.next()
			r = utf16.DecodeRune(r, low)
		}
		if err == nil {
			u.pending = utf8.AppendRune(u.pending, r)
		}
	}
	n = copy(p, u.pending)
	u.pending = u.pending[:copy(u.pending, u.pending[n:])]
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends inside a UTF-16 character")
	}
	return n, err
}

func (u *fromUTF16) next() (rune, error) {
	if _, err := io.ReadFull(u.in, u.unit[:]); err != nil {
		return 0, err
	}
	return rune(u.order.Uint16(u.unit[:])), nil
}
