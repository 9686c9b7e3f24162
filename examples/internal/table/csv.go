package table

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// maxLine is the most bytes in a row of CSV or of a [LineFormat].
const maxLine = 16 << 20

// csvRows reads the rows under a CSV header.
type csvRows struct {
	*Reader
	in      *csv.Reader
	buffer  *bufio.Reader     // the input, which both in and plainLine read
	limited *io.LimitedReader // bounds the size of a row
	above   int               // the number of lines that in has not seen: those before the header, and those that plainLine read
	line    int               // the number of the last line that was read
	plain   []string          // the memory for plainLine's result
	columns []Cell            // with the values of the latest row
}

func newCSVReader(in io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(in)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = separator, -1, true
	r.TrimLeadingSpace = separator != '\t' // it would swallow empty cells
	return r
}

// split returns the fields of a line, or nil if it is not a whole row.
func split(line string, separator rune) []string {
	fields, err := newCSVReader(strings.NewReader(line), separator).Read()
	if err != nil {
		return nil
	}
	return fields
}

// knownColumns returns how many different known columns a line would name if it were the header.
func knownColumns(line string, separator rune, known func(string) bool) int {
	keys := map[string]bool{}
	for _, name := range split(line, separator) {
		if key := Key(name); known(key) {
			keys[key] = true
		}
	}
	return len(keys)
}

// newCSVRows reads the header. head is a copy of the first lines, from the header on.
func newCSVRows(r *Reader, in io.Reader, cfg Config, separator rune, above int, head []string) (*csvRows, error) {
	c := &csvRows{Reader: r, limited: &io.LimitedReader{R: in}, above: above, line: above}
	c.buffer = buffered(c.limited)
	c.in = newCSVReader(c.buffer, separator)
	names, _, err := c.fields()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		c.columns = append(c.columns, Cell{Name: name, Key: Key(name)})
	}

	// The numbers in the first rows show which decimal mark the file uses.
	var points, commas bool
	known := make([]bool, len(c.columns))
	for i := range c.columns {
		known[i] = cfg.Known(c.columns[i].Key)
	}
	for _, line := range head[1:] {
		for i, field := range split(line, separator) {
			if i < len(known) && known[i] {
				mark := evidentMark(field)
				points, commas = points || mark == '.', commas || mark == ','
			}
		}
	}
	style := numberStyle{decimal: cfg.Decimal, plain: separator != ';' && !commas}
	if points && !commas {
		style.decimal = cmp.Or(style.decimal, '.')
	} else if commas && !points {
		style.decimal = cmp.Or(style.decimal, ',')
	}
	for i := range c.columns {
		c.columns[i].style = style
	}
	return c, nil
}

// plainLine splits the next line itself, if that is in the buffer and has no quotes. That saves a tenth
// of analyze's work over encoding/csv, which still reads every other line.
// It returns nil if it has read nothing.
func (c *csvRows) plainLine() []string {
	waiting, _ := c.buffer.Peek(c.buffer.Buffered())
	end := bytes.IndexByte(waiting, '\n')
	if end < 0 || bytes.IndexByte(waiting[:end], '"') >= 0 {
		return nil
	}
	line := string(waiting[:end])
	separator := byte(c.in.Comma)
	start := 0
	fields := c.plain[:0]
	for i := range len(line) {
		if line[i] == separator {
			fields = append(fields, trim(line[start:i]))
			start = i + 1
		}
	}
	fields = append(fields, trim(line[start:]))
	c.plain = fields
	_, _ = c.buffer.Discard(end + 1) // This cannot fail, since the line is in the buffer.
	c.above++
	c.line++
	return c.plain
}

// fields reads a record, and trims each of its fields.
func (c *csvRows) fields() (fields []string, line int, err error) {
	if fields := c.plainLine(); fields != nil {
		return fields, c.line, nil
	}
	c.limited.N = maxLine
	fields, err = c.in.Read()
	if err != nil {
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			err = fmt.Errorf("line %d: %w", c.above+malformed.StartLine, malformed.Err)
		}
		return nil, 0, err
	}
	line, _ = c.in.FieldPos(0)
	line += c.above
	if c.limited.N == 0 {
		return nil, 0, fmt.Errorf("line %d: the row is over %d MiB", line, maxLine>>20)
	}
	lastField := len(fields) - 1
	c.line, _ = c.in.FieldPos(lastField)
	c.line += c.above + strings.Count(fields[lastField], "\n")
	for i, f := range fields {
		fields[i] = trim(f)
	}
	return fields, line, nil
}

func (c *csvRows) read() error {
	for {
		fields, line, err := c.fields()
		if err != nil {
			return err
		}
		if c.passOver(fields) {
			continue
		}
		c.row.Line = line
		n := len(c.columns)
		for n > len(fields) && c.columns[n-1].Name == "" {
			n--
		}
		if len(fields) < n || slices.ContainsFunc(fields[n:], filled) {
			c.row.Err = fmt.Errorf("the row has %d fields and the header %d; a value that holds %q needs quotes",
				len(fields), n, c.in.Comma)
			return nil
		}
		for i := range n {
			c.columns[i].Text = fields[i]
		}
		c.row.Cells = c.columns[:n]
		return nil
	}
}

func filled(field string) bool { return field != "" }

// isErrorValue reports whether a field is a spreadsheet's mark for a failed formula, such as #DIV/0!
// or #N/A. Alone on its line, it would pass for a comment.
func isErrorValue(field string) bool {
	return len(field) > 1 && field[0] == '#' && strings.ContainsFunc(field, unicode.IsUpper) &&
		!strings.ContainsFunc(field, func(r rune) bool { return unicode.IsLower(r) || unicode.IsSpace(r) })
}

// passOver reports whether a row holds no data: it is blank, a remark, a rule, the header again,
// or a spreadsheet's totals.
func (c *csvRows) passOver(fields []string) bool {
	i := slices.IndexFunc(fields, filled)
	switch {
	case i < 0, len(fields) == 1 && isRemark(fields[0]) && !isErrorValue(fields[0]):
		return true
	case isDigit(fields[i][0]) && (i >= len(c.columns) || fields[i] != c.columns[i].Name):
		return false
	case !slices.ContainsFunc(fields, func(f string) bool { return strings.Trim(f, "-:") != "" }):
		return true
	case slices.EqualFunc(fields, c.columns, func(f string, column Cell) bool { return f == column.Name }):
		return true
	}
	first := strings.TrimSuffix(fields[i], ":")
	for _, label := range []string{"total", "totals", "grand total", "subtotal", "sum", "average", "mean"} {
		if len(first) == len(label) && strings.EqualFold(first, label) {
			c.Totals++
			return true
		}
	}
	return false
}
