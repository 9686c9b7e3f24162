package table

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/inferlat/inferlat/internal/text"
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
	return buffered(&lineEnds{in: text.UTF8(in)}), nil
}

const byteOrderMark = "\ufeff"

func startsWith(in *bufio.Reader, prefix string) bool {
	head, _ := in.Peek(len(prefix)) // an error comes again with the next read
	return string(head) == prefix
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
