package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// A LineFormat is a way in which a program writes a row on each line, with no header.
type LineFormat struct {
	// Starts reports whether a line is meant to be in this format. Other lines are passed over, as
	// a program often writes messages among its rows.
	Starts func(line string) bool

	// Split appends the values of such a line to cells.
	Split func(cells []Cell, line string) ([]Cell, error)
}

func formatOf(line string, formats []LineFormat) *LineFormat {
	for i := range formats {
		if formats[i].Starts(trim(line)) {
			return &formats[i]
		}
	}
	return nil
}

// lineRows reads the rows of a file in a [LineFormat].
type lineRows struct {
	*Reader
	in     *bufio.Scanner
	format *LineFormat
	line   int
}

func newLineRows(r *Reader, in io.Reader, format *LineFormat) *lineRows {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, headSize), maxLine)
	return &lineRows{Reader: r, in: scanner, format: format}
}

func (l *lineRows) read() error {
	for l.in.Scan() {
		l.line++
		line := trim(l.in.Text())
		if l.format.Starts(line) {
			l.row.Line = l.line
			l.row.Cells, l.row.Err = l.format.Split(l.row.Cells, line)
			return nil
		}
		if isText(line) {
			l.Others++
			if l.Others == 1 {
				l.FirstOther = l.line
			}
		}
	}
	err := l.in.Err()
	switch {
	case err == nil:
		return io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: the row is over %d MiB", l.line+1, maxLine>>20)
	}
	return err
}
