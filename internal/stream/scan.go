package stream

import (
	"encoding/binary"
	"math/bits"
)

// A kind is the type of a JSON value.
type kind uint8

const (
	absent kind = iota
	kindObject
	kindArray
	kindString
	kindNumber
	kindTrue
	kindFalse
	kindNull
)

// A use says how much of a string or number a format has looked at. See [shape] for why it is kept.
type use uint8

const (
	unused        use = iota
	usedEmptiness     // only whether the string is empty
	usedContent
)

// A node is one value of a document. Its offsets leave out the quotes of a key or a string.
type node struct {
	keyStart, keyEnd int32
	start, end       int32
	next             int32 // the index of the first node that is not inside this one
	kind             kind
	use              use
}

// maxDepth is how deep values are listed. No format looks further, so the rest is only checked for balance.
const maxDepth = 10

// A document is a JSON text and a list of its values, in the order in which they start. The list is
// made in one pass and is reused, so formats can look up keys in any order without allocating.
type document struct {
	text  []byte
	nodes []node
	at    int // where the scan has got to
}

// scan lists the values of text, and reports whether it is one well-formed value.
// If it is not, the list has the values that came before the fault.
func (d *document) scan(text []byte) bool {
	if d.nodes == nil {
		d.nodes = make([]node, 0, 24)
	}
	d.text, d.nodes, d.at = text, d.nodes[:0], 0
	return d.scanValue(0, 0, 0) && d.peek() == 0
}

// peek returns the next byte that is not white space, or 0 at the end.
func (d *document) peek() byte {
	for uint(d.at) < uint(len(d.text)) {
		if c := d.text[d.at]; c > ' ' {
			return c
		}
		d.at++
	}
	return 0
}

// accept passes the next byte that is not white space if it is c, and reports whether it was.
func (d *document) accept(c byte) bool {
	if d.peek() != c {
		return false
	}
	d.at++
	return true
}

// scanValue lists the next value and all that is inside it. Like the other scan methods, it reports
// whether what it passed was well formed.
func (d *document) scanValue(keyStart, keyEnd, depth int) bool {
	first := d.peek()
	n := node{keyStart: int32(keyStart), keyEnd: int32(keyEnd), start: int32(d.at), next: int32(len(d.nodes) + 1)}
	switch first {
	case '{', '[':
		return d.scanContainer(n, first, depth)
	case '"':
		end := stringEnd(d.text, d.at+1)
		if end < 0 {
			return false
		}
		n.kind, n.start, n.end = kindString, n.start+1, int32(end)
		d.at = end + 1
	default:
		end := literalEnd(d.text, d.at)
		if end == d.at {
			return false
		}
		n.kind, n.end = kindOfLiteral(first), int32(end)
		d.at = end
	}
	d.nodes = append(d.nodes, n)
	return true
}

// kindOfLiteral tells the kind of an unquoted value by its first byte. It takes anything odd for a
// number, since Python's servers write NaN and Infinity.
func kindOfLiteral(first byte) kind {
	switch first {
	case 't':
		return kindTrue
	case 'f':
		return kindFalse
	case 'n':
		return kindNull
	}
	return kindNumber
}

func (d *document) scanContainer(n node, opener byte, depth int) (ok bool) {
	n.kind = kindArray
	if opener == '{' {
		n.kind = kindObject
	}
	index := len(d.nodes)
	d.nodes = append(d.nodes, n)
	switch {
	case depth == maxDepth:
		ok = d.skipContainer()
	case n.kind == kindObject:
		ok = d.scanMembers(depth + 1)
	default:
		ok = d.scanItems(depth + 1)
	}
	d.nodes[index].next = int32(len(d.nodes))
	return ok
}

func (d *document) scanMembers(depth int) bool {
	d.at++
	if d.accept('}') {
		return true
	}
	for d.peek() == '"' {
		keyStart := d.at + 1
		keyEnd := stringEnd(d.text, keyStart)
		if keyEnd < 0 {
			return false
		}
		d.at = keyEnd + 1
		if !d.accept(':') || !d.scanValue(keyStart, keyEnd, depth) {
			return false
		}
		if !d.accept(',') {
			return d.accept('}')
		}
	}
	return false
}

// scanItems lists no number but an array's first, since an embedding has thousands.
func (d *document) scanItems(depth int) bool {
	d.at++
	if d.accept(']') {
		return true
	}
	for first := true; ; first = false {
		index := len(d.nodes)
		if !d.scanValue(0, 0, depth) {
			return false
		}
		if !first && d.nodes[index].kind == kindNumber {
			d.nodes = d.nodes[:index]
		}
		if !d.accept(',') {
			return d.accept(']')
		}
	}
}

// skipContainer passes an object or an array without listing what is in it.
func (d *document) skipContainer() bool {
	for depth := 0; d.at < len(d.text); {
		switch d.text[d.at] {
		case '"':
			end := stringEnd(d.text, d.at+1)
			if end < 0 {
				return false
			}
			d.at = end
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		d.at++
		if depth == 0 {
			return true
		}
	}
	return false
}

// literalEnd returns the index after the number or word at b[i:].
func literalEnd(b []byte, i int) int {
	for i < len(b) && b[i] > ' ' && b[i] != ',' && b[i] != '}' && b[i] != ']' {
		i++
	}
	return i
}

// stringEnd returns the index of the quote that closes the string at b[i:], or -1. Strings are
// short, so eight bytes at a time in place is quicker than a call to IndexByte. Going byte by byte would
// add 14% to the instructions of reading a stream whose every event is scanned, as Gemini's are.
func stringEnd(b []byte, i int) int {
	for ; i < len(b); i++ {
		for i+8 < len(b) {
			marks := markQuoteOrBackslash(binary.LittleEndian.Uint64(b[i : i+8]))
			if marks != 0 {
				i += bits.TrailingZeros64(marks) >> 3
				break
			}
			i += 8
		}
		switch b[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return -1
}
