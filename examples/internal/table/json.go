package table

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const maxObject = 256 << 20

// jsonRows finds objects, one after another or in a list, and leaves their syntax to encoding/json.
// That package alone would give no line numbers, and refuse the NaN and Infinity that Python writes.
type jsonRows struct {
	*Reader
	in      *bufio.Reader
	line    int
	decimal byte
	inList  bool

	object []byte
	marks  []int // offsets of the braces, colons and commas of the object's own level
}

func (j *jsonRows) read() error {
	for {
		c, err := j.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && j.inList:
			return fmt.Errorf("line %d: the file ends before the list's closing ]", j.line)
		case err != nil:
			return err
		case c == '\n':
			j.line++
		case c == '[' && !j.inList, c == ']' && j.inList:
			j.inList = !j.inList
		case c == '{':
			return j.readObject()
		case c != ' ' && c != '\t' && c != ',':
			_ = j.in.UnreadByte() // it was just read
			if skip(j.in, byteOrderMark) {
				continue // two files were joined
			}
			if rest := j.restOfLine(); !isRemark(rest) {
				j.row.Line, j.row.Err = j.line, fmt.Errorf("found %s, want a JSON object", quote(rest))
				return nil
			}
		}
	}
}

// restOfLine reads up to the line's end, and returns the start of what it passed.
func (j *jsonRows) restOfLine() string {
	var start []byte
	for c, err := j.in.ReadByte(); err == nil; c, err = j.in.ReadByte() {
		if c == '\n' {
			_ = j.in.UnreadByte()
			break
		}
		if len(start) < 200 {
			start = append(start, c)
		}
	}
	return string(start)
}

func (j *jsonRows) readObject() error {
	j.row.Line = j.line
	if err := j.scan(); err != nil || j.row.Err != nil {
		return err
	}
	if !json.Valid(j.object) {
		var syntax *json.SyntaxError
		if j.row.Err = json.Unmarshal(j.object, new(struct{})); errors.As(j.row.Err, &syntax) {
			j.row.Line += strings.Count(string(j.object[:max(syntax.Offset-1, 0)]), "\n")
		}
		return nil
	}
	object := string(j.object)
	for m := j.marks; len(m) >= 3; m = m[2:] {
		name := unquote(object[m[0]+1 : m[1]])
		j.row.Cells = append(j.row.Cells, Cell{
			Name: name, Key: Key(name), Text: unquote(object[m[1]+1 : m[2]]),
			style: numberStyle{decimal: j.decimal, plain: true},
		})
	}
	return nil
}

// scan collects an object whose opening brace has been read.
func (j *jsonRows) scan() error {
	j.object, j.marks = append(j.object[:0], '{'), append(j.marks[:0], 0)
	var quoted, escaped bool
	for depth := 1; depth > 0; {
		c, err := j.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			j.row.Err = errors.New("the file ends inside this object")
			return nil
		case err != nil:
			return err
		case len(j.object) >= maxObject:
			return fmt.Errorf("line %d: the object is over %d MiB", j.row.Line, maxObject>>20)
		case c == '\n':
			// In JSON Lines, the next object shows that this one was cut short.
			if j.line++; quoted || startsWith(j.in, `{"`) && j.line == j.row.Line+1 && !j.inList {
				j.row.Line, j.row.Err = j.line-1, errors.New("the line ends inside an object or a string")
				return nil
			}
		case quoted:
			quoted, escaped = escaped || c != '"', !escaped && c == '\\'
		case c == '"':
			quoted = true
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == 'N' && skip(j.in, "aN"):
			j.object = append(j.object, "null"...)
			continue
		case c == 'I' && skip(j.in, "nfinity"):
			unsigned := bytes.TrimSuffix(j.object, []byte("-"))
			j.object = fmt.Appendf(unsigned, `"%sInfinity"`, string(j.object[len(unsigned):]))
			continue
		}
		if depth == 0 || depth == 1 && !quoted && (c == ':' || c == ',') {
			j.marks = append(j.marks, len(j.object))
		}
		j.object = append(j.object, c)
	}
	return nil
}

// unquote returns the text of a valid JSON string, nothing for null, and any other value as it is.
func unquote(value string) string {
	switch value = strings.TrimSpace(value); {
	case value == "null":
		return ""
	case value[0] != '"':
		return value
	case !strings.Contains(value, `\`):
		return trim(value[1 : len(value)-1])
	}
	var s string
	_ = json.Unmarshal([]byte(value), &s) // it is valid
	return trim(s)
}
