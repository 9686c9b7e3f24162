// Package table reads rows of named values from CSV, JSON Lines or a JSON array, as programs,
// people and spreadsheets write them. It holds one row at a time.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/inferlat/inferlat/internal/text"
)

// Config says how to read a file.
type Config struct {
	// Known reports whether the caller reads the column with this [Key]. In CSV, the header is the
	// line near the top that has the most known columns.
	Known func(key string) bool

	// Decimal is the decimal mark, '.' or ','. By default the file's own numbers tell.
	Decimal byte
}

// A Row is one line of CSV or one JSON object. It is valid until the next is read.
type Row struct {
	Line  int
	Cells []Cell

	// Err is set if the row is malformed, but those after it can still be read.
	Err error
}

// A Reader reads the rows of one file. It is for one goroutine.
type Reader struct {
	// Above is the number of lines of text before the header or the first object, and Totals the
	// number of rows labeled as a spreadsheet's totals so far. Both are passed over.
	Above, Totals int

	next func() error
	row  Row
}

const (
	headSize  = 64 << 10
	headLines = 50
)

// Open looks at the start of src to tell its format. It undoes gzip and UTF-16.
func Open(src io.Reader, cfg Config) (*Reader, error) {
	in, err := plainText(src)
	if err != nil {
		return nil, err
	}
	head, err := in.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	lines := strings.Split(string(head), "\n")
	if err == nil && len(lines) > 1 && !startsJSON(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1] // it is cut short
	}

	first, separator, most := -1, rune(0), 0
	for i, line := range lines[:min(len(lines), headLines)] {
		if most == 0 && startsJSON(line) {
			first = i
			break
		}
		for _, sep := range ",;\t|" {
			if n := knownColumns(line, sep, cfg.Known); n > most {
				first, separator, most = i, sep, n
			}
		}
	}
	if first < 0 {
		return nil, unrecognized(head)
	}

	r := new(Reader)
	for _, line := range lines[:first] {
		if strings.ContainsFunc(line, isAlphanumeric) && !isRemark(line) {
			r.Above++
		}
		if _, err := in.Discard(len(line) + 1); err != nil {
			return nil, err
		}
	}
	if separator == 0 {
		r.next = (&jsonRows{Reader: r, in: in, line: first + 1, decimal: cfg.Decimal}).read
		return r, nil
	}
	rows, err := newCSVRows(r, in, cfg, separator, first, lines[first:])
	if err != nil {
		return nil, err
	}
	r.next = rows.read
	return r, nil
}

// Next returns the next row, or io.EOF. Nothing more can be read after an error.
func (r *Reader) Next() (*Row, error) {
	r.row = Row{Cells: r.row.Cells[:0]}
	return &r.row, r.next()
}

// ErrNoHeader is returned for text that is neither JSON nor CSV with a known column.
var ErrNoHeader = errors.New("found neither JSON nor a header with known columns")

func unrecognized(head []byte) error {
	first, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	switch {
	case len(first) == 0:
		return errors.New("the file is empty")
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return errors.New("this is a workbook or an archive; save the sheet as CSV")
	case bytes.IndexByte(head, 0) >= 0:
		return errors.New("this is not UTF-8 text, nor UTF-16 with a byte order mark")
	}
	return fmt.Errorf("%w; it starts with \"%s\"", ErrNoHeader, text.Fit(string(first), 60))
}

func startsJSON(line string) bool {
	rest, list := strings.CutPrefix(strings.TrimSpace(line), "[")
	rest = strings.TrimSpace(rest)
	return strings.HasPrefix(rest, "{") || list && (rest == "" || rest == "]")
}

// isRemark reports whether a line is a comment, a Markdown fence, or Excel's hint at the separator.
func isRemark(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "```") ||
		strings.HasPrefix(line, "sep=")
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// Key returns the form in which names are compared: lower case, with _ between words.
// "Total (ms)", "totalMs" and "TOTAL_MS" all give "total_ms".
func Key(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && r != '_' }) {
		return strings.Trim(name, "_")
	}
	var b strings.Builder
	var last rune
	for _, r := range name {
		if isAlphanumeric(r) {
			if b.Len() > 0 && (!isAlphanumeric(last) || unicode.IsLower(last) && unicode.IsUpper(r)) {
				b.WriteByte('_')
			}
			b.WriteRune(unicode.ToLower(r))
		}
		last = r
	}
	return b.String()
}

func buffered(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, headSize) }
