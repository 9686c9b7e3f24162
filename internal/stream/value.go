package stream

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
)

// A value is a JSON value as a format sees it. The zero value is one that is absent, and every
// method accepts it and values of the wrong type, so look-ups can be chained without checks.
type value struct {
	doc   *document
	index int32
}

func (d *document) root() value {
	if len(d.nodes) == 0 {
		return value{}
	}
	return value{doc: d}
}

func (v value) kind() kind {
	if v.doc == nil {
		return absent
	}
	return v.doc.nodes[v.index].kind
}

func (v value) exists() bool   { return v.doc != nil }
func (v value) isObject() bool { return v.kind() == kindObject }
func (v value) isArray() bool  { return v.kind() == kindArray }
func (v value) isString() bool { return v.kind() == kindString }
func (v value) isNumber() bool { return v.kind() == kindNumber }
func (v value) isTrue() bool   { return v.kind() == kindTrue }
func (v value) isBool() bool   { return v.kind() == kindTrue || v.kind() == kindFalse }

// get returns the member of an object that has the key.
func (v value) get(key string) value {
	if !v.isObject() {
		return value{}
	}
	nodes, text := v.doc.nodes, v.doc.text
	for i := v.index + 1; i < nodes[v.index].next; i = nodes[i].next {
		n := &nodes[i]
		if int(n.keyEnd-n.keyStart) == len(key) && string(text[n.keyStart:n.keyEnd]) == key {
			return value{v.doc, i}
		}
	}
	return value{}
}

// or returns v, or other if v is absent or null.
func (v value) or(other value) value {
	if !v.exists() || v.kind() == kindNull {
		return other
	}
	return v
}

// each yields the items of an array, or the members of an object.
func (v value) each(yield func(value) bool) {
	if v.doc == nil {
		return
	}
	nodes := v.doc.nodes
	for i := v.index + 1; i < nodes[v.index].next; i = nodes[i].next {
		if !yield(value{v.doc, i}) {
			return
		}
	}
}

// first returns the first item of an array, or the first member of an object.
func (v value) first() value {
	if v.doc == nil || v.doc.nodes[v.index].next == v.index+1 {
		return value{}
	}
	return value{v.doc, v.index + 1}
}

// key returns the key that v has in its object.
func (v value) key() []byte {
	if v.doc == nil {
		return nil
	}
	n := &v.doc.nodes[v.index]
	return v.doc.text[n.keyStart:n.keyEnd]
}

// content returns the bytes of a value of the wanted kind, and notes how they are used.
func (v value) content(want kind, how use) []byte {
	if v.kind() != want {
		return nil
	}
	n := &v.doc.nodes[v.index]
	n.use = max(n.use, how)
	return v.doc.text[n.start:n.end]
}

// text returns the inside of a string, with its escapes as they are.
func (v value) text() []byte { return v.content(kindString, usedContent) }

// is reports whether v is that string.
func (v value) is(s string) bool { return string(v.text()) == s }

// nonEmpty reports whether v is a string with something in it. Use it, and not text, for generated output:
// an event whose text was read matches a [shape] only if that text is the same.
func (v value) nonEmpty() bool { return len(v.content(kindString, usedEmptiness)) > 0 }

// number returns v if it is a number from 0 to limit, and otherwise 0.
func (v value) number(limit float64) float64 {
	digits := v.content(kindNumber, usedContent)
	if len(digits) == 0 || len(digits) > 32 || digits[0] < '0' || digits[0] > '9' {
		return 0
	}
	n, err := strconv.ParseFloat(string(digits), 64)
	if err != nil || n > limit {
		return 0
	}
	return n
}

// maxCount keeps the sum of three token counts within a 32-bit int.
const maxCount = 1 << 29

// count returns v if it is a number from 0 to maxCount, and otherwise 0.
func (v value) count() int { return int(v.number(maxCount)) }

// addCounts adds two counts, up to maxCount.
func addCounts(a, b int) int { return min(a+b, maxCount) }

// duration reads v as a number of units. It returns 0 for more than a day.
func (v value) duration(unit time.Duration) time.Duration {
	return nanos.Round(v.number(float64(24*time.Hour/unit)) * float64(unit))
}

// decodeName decodes the inside of a JSON string. It returns "" for one that is too long to be a name.
func decodeName(raw []byte) string {
	if len(raw) == 0 || len(raw) > 1024 {
		return ""
	}
	s := string(raw)
	if !strings.Contains(s, `\`) {
		return s
	}
	var decoded string
	if err := json.Unmarshal([]byte(`"`+s+`"`), &decoded); err != nil {
		return s
	}
	return decoded
}
