package table

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
)

// The most bytes in a JSON object: in any, and in one that has a list named in [Config.Documents].
const (
	maxObject   = 32 << 20
	maxDocument = 256 << 20
)

// blockSize is the size of the pieces in which a large object is collected. One growing slice would
// take four times the object's size.
const blockSize = 1 << 20

// jsonRows finds objects, one after another or in a list, and leaves their syntax to encoding/json.
// That package alone would give no line numbers, and refuse the NaN and Infinity that Python writes.
type jsonRows struct {
	*Reader
	in     *bufio.Reader
	cfg    Config
	line   int
	inList bool

	blocks [][]byte // the start of a large object
	object []byte   // the rest of that object, or the whole of a small one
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
			if text.Skip(j.in, byteOrderMark) {
				continue // two files were joined
			}
			rest := j.restOfLine()
			if !isRemark(rest) {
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
	err := j.scan()
	if err != nil || j.row.Err != nil {
		return err
	}
	object := j.object
	if len(j.blocks) > 0 {
		object, j.blocks = bytes.Join(append(j.blocks, j.object), nil), nil
	}
	if !json.Valid(object) {
		j.row.Err = json.Unmarshal(object, new(struct{}))
		if syntax, ok := errors.AsType[*json.SyntaxError](j.row.Err); ok {
			j.row.Line += bytes.Count(object[:max(syntax.Offset-1, 0)], []byte{'\n'})
		}
		return nil
	}
	whole := Cell{Text: string(object), style: numberStyle{decimal: j.cfg.Decimal, plain: true}, valid: true}
	j.row.Cells = slices.AppendSeq(j.row.Cells, whole.Members())
	return nil
}

// scan collects an object whose opening brace has been read.
func (j *jsonRows) scan() error {
	j.blocks, j.object = nil, append(j.object[:0], '{')
	var quoted, escaped bool
	for depth := 1; depth > 0; {
		if len(j.object) >= blockSize {
			if err := j.setBlockAside(); err != nil {
				return err
			}
		}
		c, err := j.in.ReadByte()
		if errors.Is(err, io.EOF) {
			j.row.Err = errors.New("the file ends inside this object")
			return nil
		}
		switch {
		case err != nil:
			return err
		case c == '\n':
			j.line++
			// In JSON Lines, the next object shows that this one was cut short.
			if quoted || startsWith(j.in, `{"`) && j.line == j.row.Line+1 && !j.inList {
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
		case c == 'N' || c == 'I' || c == '-':
			value := j.readNonFinite(c)
			if value != "" {
				j.object = append(j.object, value...)
				continue
			}
		}
		j.object = append(j.object, c)
	}
	return nil
}

// readNonFinite reads the rest of Python's NaN, Infinity or -Infinity after its first byte, and returns
// valid JSON to stand for it. If none of them follows, it reads nothing and returns "".
func (j *jsonRows) readNonFinite(first byte) string {
	var rest, value string
	switch first {
	case 'N':
		rest, value = "aN", "null"
	case 'I':
		rest, value = "nfinity", `"Infinity"`
	default:
		rest, value = "Infinity", `"-Infinity"`
	}
	if !text.Skip(j.in, rest) {
		return ""
	}
	return value
}

// setBlockAside starts the next block of a large object, unless the object is too large.
func (j *jsonRows) setBlockAside() error {
	j.blocks = append(j.blocks, j.object)
	j.object = make([]byte, 0, blockSize+len(`"-Infinity"`))
	size := len(j.blocks) * blockSize
	if size == maxDocument || size == maxObject && !j.isDocument() {
		return fmt.Errorf("line %d: the object is over %d MiB", j.row.Line, size>>20)
	}
	return nil
}

// isDocument reports whether the blocks so far have a list that [Config.Documents] names.
func (j *jsonRows) isDocument() bool {
	for _, block := range j.blocks {
		for _, name := range j.cfg.Documents {
			_, value, found := bytes.Cut(block, []byte(`"`+name+`":`))
			if found && bytes.HasPrefix(bytes.TrimSpace(value), []byte("[")) {
				return true
			}
		}
	}
	return false
}
