package stream

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const maxShape = 2048

// A shape is a recent event, kept so that the next ones need not be parsed. Consecutive events of a
// stream differ only in a few strings and numbers. A format's answer depends only on what it has
// looked at, and [value] notes that. So an event that differs from the shape in nothing that was
// looked at says the same, whatever its format is.
type shape struct {
	text  []byte // empty if there is no shape
	holes []hole
}

// A hole is a string, a number or a run of spaces in which events may differ.
type hole struct {
	start, end int32 // in the shape's text
	kind       kind  // absent for spaces
	use        use
	filled     bool
}

func (s *shape) forget() { s.text = s.text[:0] }

// remember makes a shape of a document that a format has read. It blanks the generated text, so
// that none is kept.
func (s *shape) remember(d *document) {
	s.text, s.holes = append(s.text[:0], d.text...), s.holes[:0]
	for i := range d.nodes {
		n := &d.nodes[i]
		if n.use == usedContent || n.kind != kindString && n.kind != kindNumber {
			continue
		}
		s.holes = append(s.holes, hole{n.start, n.end, n.kind, n.use, n.end > n.start})
		if n.use == usedEmptiness {
			clear(s.text[n.start:n.end])
		}
	}
	// Anthropic pads an event with spaces before its last brace.
	inside := s.text[:len(s.text)-1]
	s.holes = append(s.holes, hole{start: int32(len(bytes.TrimRight(inside, " "))), end: int32(len(inside))})
}

// match returns the length of the event that starts p if it has this shape, and otherwise 0.
// An event with a line break in a hole does not match.
func (s *shape) match(p []byte) int {
	text, holes := s.text, s.holes
	if len(text) == 0 {
		return 0
	}
	for inText, inP := 0, 0; ; {
		same := commonPrefix(text[inText:], p[inP:])
		inText, inP = inText+same, inP+same
		if inText == len(text) {
			return inP
		}
		for len(holes) > 0 && int(holes[0].end) < inText {
			holes = holes[1:]
		}
		if len(holes) == 0 || int(holes[0].start) > inText {
			return 0
		}
		h := &holes[0]
		inP = h.skip(p, inP-(inText-int(h.start)))
		if inP < 0 {
			return 0
		}
		inText, holes = int(h.end), holes[1:]
	}
}

// skip returns where the value at p[start:] ends, or -1 if it does not fit the hole.
func (h *hole) skip(p []byte, start int) int {
	end := start
	switch h.kind {
	case absent:
		for end < len(p) && p[end] == ' ' {
			end++
		}
		return end
	case kindNumber:
		for end < len(p) && ('0' <= p[end] && p[end] <= '9' || p[end] == '.' || p[end] == '-' || p[end] == 'e') {
			end++
		}
		if end == start {
			return -1
		}
		return end
	}
	for ; end < len(p) && p[end] != '"'; end++ {
		if p[end] == '\\' {
			end++
		}
		if end < len(p) && p[end] < ' ' {
			return -1
		}
	}
	if end >= len(p) || h.use == usedEmptiness && h.filled != (end > start) {
		return -1
	}
	return end
}

// commonPrefix returns how many bytes at the start of a and b are the same.
func commonPrefix(a, b []byte) int {
	n := min(len(a), len(b))
	a, b = a[:n], b[:n]
	i := 0
	for ; i+16 <= n; i += 16 {
		x, y := (*[16]byte)(a[i:]), (*[16]byte)(b[i:])
		if diff := binary.LittleEndian.Uint64(x[:8]) ^ binary.LittleEndian.Uint64(y[:8]); diff != 0 {
			return i + bits.TrailingZeros64(diff)/8
		}
		if diff := binary.LittleEndian.Uint64(x[8:]) ^ binary.LittleEndian.Uint64(y[8:]); diff != 0 {
			return i + 8 + bits.TrailingZeros64(diff)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}
