// Package table reads rows of named values from CSV, JSON Lines, a JSON array or a program's own
// lines, as programs, people and spreadsheets write them. It holds one row at a time.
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

	// Lines are the other formats that the file may have, in which each line is a row.
	Lines []LineFormat

	// Documents names the JSON lists that hold a whole run. An object that has one may be larger
	// than any other row.
	Documents []string

	// Converters turn binary formats into text. Each returns nil for a file that is not its own.
	Converters []func(*bufio.Reader) io.Reader
}

// A Row is one line or one JSON object. It is valid until the next is read.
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

	// Others is the number of lines so far that were passed over for not being in the file's
	// [LineFormat], and FirstOther is the first of them.
	Others, FirstOther int

	next func() error
	row  Row
}

// Open tells a file's format from its first headSize bytes, and looks for a header in the first headLines.
const (
	headSize  = 64 << 10
	headLines = 50
)

// Open looks at the start of src to tell its format. It undoes gzip and UTF-16.
func Open(src io.Reader, cfg Config) (*Reader, error) {
	in, err := plainText(src, cfg.Converters)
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

	r := new(Reader)
	first, separator := findStart(lines[:min(len(lines), headLines)], cfg)
	if first < 0 {
		for _, line := range lines {
			if format := formatOf(line, cfg.Lines); format != nil {
				r.next = newLineRows(r, in, format).read
				return r, nil
			}
		}
		return nil, unrecognized(head, lines)
	}
	for _, line := range lines[:first] {
		if isText(line) {
			r.Above++
		}
		if _, err := in.Discard(len(line) + 1); err != nil {
			return nil, err
		}
	}
	if separator == 0 {
		r.next = (&jsonRows{Reader: r, in: in, line: first + 1, cfg: cfg}).read
		return r, nil
	}
	rows, err := newCSVRows(r, in, cfg, separator, first, lines[first:])
	if err != nil {
		return nil, err
	}
	r.next = rows.read
	return r, nil
}

const separators = ",;\t|"

// findStart returns the index of the CSV header and its separator, or that of the first line of
// JSON and no separator. The index is -1 if there is neither.
func findStart(lines []string, cfg Config) (first int, separator rune) {
	first, most := -1, 0
	for i, line := range lines {
		if most == 0 && startsJSON(line) {
			return i, 0
		}
		if formatOf(line, cfg.Lines) != nil {
			continue
		}
		for _, sep := range separators {
			if n := knownColumns(line, sep, cfg.Known); n > most {
				first, separator, most = i, sep, n
			}
		}
	}
	return first, separator
}

// Next returns the next row, or io.EOF. Nothing more can be read after an error.
func (r *Reader) Next() (*Row, error) {
	r.row = Row{Cells: r.row.Cells[:0]}
	return &r.row, r.next()
}

// A NoHeaderError is returned for text that is in no known format, and has no known column.
type NoHeaderError struct {
	Start string // the first line

	// Cells is the first row under what looks like a header, if anything does.
	Cells []Cell
}

func (e *NoHeaderError) Error() string {
	return fmt.Sprintf("found neither JSON nor a header with known columns; it starts with \"%s\"", text.Fit(e.Start, 60))
}

// unrecognized returns the error for a file in no known format.
func unrecognized(head []byte, lines []string) error {
	first, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	switch {
	case len(first) == 0:
		return errors.New("the file is empty")
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return errors.New("this is a workbook or an archive; save the sheet as CSV")
	case bytes.IndexByte(head, 0) >= 0:
		return errors.New("this is not UTF-8 text, nor UTF-16 with a byte order mark")
	}
	return &NoHeaderError{Start: string(first), Cells: likelyFirstRow(lines[:min(len(lines), headLines)])}
}

// likelyFirstRow takes for the header the first line that has the most fields, as many as the line below it.
func likelyFirstRow(lines []string) (cells []Cell) {
	for i := 1; i < len(lines); i++ {
		for _, sep := range separators {
			names, values := split(lines[i-1], sep), split(lines[i], sep)
			if len(names) != len(values) || len(names) <= len(cells) {
				continue
			}
			cells = cells[:0]
			for j, name := range names {
				cells = append(cells, NewCell(trim(name), trim(values[j])))
			}
		}
	}
	return cells
}

// isText reports whether a line says something: it is not blank, a rule or a remark.
func isText(line string) bool { return strings.ContainsFunc(line, isAlphanumeric) && !isRemark(line) }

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
	if !strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' }) && !strings.Contains(name, "__") {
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
