package text

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// UTF8 returns the text of in without its byte order mark. If the mark is that of UTF-16, as in files
// that Windows tools save, the text is converted as it is read.
func UTF8(in *bufio.Reader) io.Reader {
	switch {
	case Skip(in, "\xff\xfe"):
		return &fromUTF16{in: in, order: binary.LittleEndian}
	case Skip(in, "\xfe\xff"):
		return &fromUTF16{in: in, order: binary.BigEndian}
	}
	Skip(in, "\ufeff")
	return in
}

// Skip reads past prefix if in starts with it, and reports whether it did.
func Skip(in *bufio.Reader, prefix string) bool {
	head, _ := in.Peek(len(prefix)) // An error comes again with the next read.
	if string(head) != prefix {
		return false
	}
	_, _ = in.Discard(len(prefix)) // This cannot fail, since the bytes are in the buffer.
	return true
}

// fromUTF16 reads UTF-16 and yields UTF-8.
type fromUTF16 struct {
	in      *bufio.Reader
	order   binary.ByteOrder
	unit    [2]byte
	pending []byte // converted bytes that did not fit in the last read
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
