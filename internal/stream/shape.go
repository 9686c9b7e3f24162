package stream

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

const maxShape = 2048

// A shape is a recent event, kept so that the next ones need not be parsed. Consecutive events of a
// stream differ only in a few strings and numbers. A format's answer depends only on what it has
// looked at, and [value] notes that. So an event that differs from the shape in nothing that was
// looked at says the same, whatever its format is.
type shape struct {
	valid  bool
	says   output
	values int    // how many the event has
	text   []byte // the event, between its frame's lead and end
	lead   int    // the length of what frames the event in front, or 0 if it has no frame
	end    int    // and of what frames it behind
	holes  []hole // every place in which events may differ
	steps  []step // text, cut at the holes in which events have differed or are sure to
}

// A hole is a string, a number or a run of spaces.
type hole struct {
	start, end int32 // in the event
	kind       kind  // absent for spaces
	use        use
	varies     bool
}

// A step is some text that every event has, and the hole that follows it.
type step struct {
	fixed []byte
	word  uint64 // the same bytes, if there are at most eight, which are compared without a call
	hole
	last bool // no hole follows
}

// remember makes a shape of a document that a format has read. It blanks the generated text, so
// that none is kept.
func (s *shape) remember(d *document, says output) {
	if s.holes == nil {
		s.holes, s.steps, s.text = make([]hole, 0, 8), make([]step, 0, 4), make([]byte, 0, len(d.text)+64)
	}
	earlier, earlierText := s.holes, s.text[s.lead:] // each hole is read before its place is taken
	if len(d.nodes) != s.values || says != s.says {  // the earlier event was of another kind, so its differences mean nothing
		earlier = nil
	}
	s.holes = s.holes[:0]
	add := func(h hole) {
		h.varies = h.use == usedEmptiness
		if i := len(s.holes); i < len(earlier) {
			was := earlier[i]
			h.varies = h.varies || was.varies || !bytes.Equal(earlierText[was.start:was.end], d.text[h.start:h.end])
		}
		s.holes = append(s.holes, h)
	}
	for i := range d.nodes {
		if n := &d.nodes[i]; n.use != usedContent && (n.kind == kindString || n.kind == kindNumber) {
			add(hole{start: n.start, end: n.end, kind: n.kind, use: n.use})
		}
	}
	inside := d.text[:len(d.text)-1] // Anthropic pads an event with spaces before its last brace
	add(hole{start: int32(len(bytes.TrimRight(inside, " "))), end: int32(len(inside))})

	s.valid, s.says, s.values = true, says, len(d.nodes)
	s.text, s.lead, s.end = append(s.text[:0], d.text...), 0, 0
	s.cut()
}

// frame puts the event between two texts, which [shape.match] then compares along with it.
func (s *shape) frame(lead []byte, end string) {
	s.text = append(slices.Replace(s.text[:len(s.text)-s.end], 0, s.lead, lead...), end...)
	s.lead, s.end = len(lead), len(end)
	s.cut()
}

// cut makes the steps, and blanks the holes between them.
func (s *shape) cut() {
	s.steps = s.steps[:0]
	from := 0
	add := func(to int, h hole, last bool) {
		var word [8]byte
		copy(word[:], s.text[from:to])
		s.steps = append(s.steps, step{s.text[from:to], binary.LittleEndian.Uint64(word[:]), h, last})
	}
	for _, h := range s.holes {
		if h.varies {
			add(s.lead+int(h.start), h, false)
			from = s.lead + int(h.end)
			clear(s.text[s.lead+int(h.start) : from])
		}
	}
	add(len(s.text), hole{}, true)
}

// match returns the length of the event that starts p if it has this shape, and otherwise 0.
// An event with a line break in a hole does not match.
func (s *shape) match(p []byte) int {
	if len(p) < 8 {
		return 0
	}
	at := 0
	for i := range s.steps {
		st := &s.steps[i]
		start := at + len(st.fixed)
		switch {
		case start > len(p):
			return 0
		case len(st.fixed) <= 8:
			if (wordAt(p, at)^st.word)<<uint(64-8*len(st.fixed)) != 0 {
				return 0
			}
		case string(p[at:start]) != string(st.fixed):
			return 0
		}
		switch {
		case st.last:
			return start
		case st.kind == kindString:
			at = endOfString(p, start)
			if at < 0 || st.use == usedEmptiness && (at == start) != (st.start == st.end) {
				return 0
			}
		case st.kind == kindNumber:
			at = endOfNumber(p, start)
			if at == start {
				return 0
			}
		default: // longer padding is left to the parser
			at = start + firstSetByte(wordAt(p, start)^(ones*' '), wordAt(p, start+8)^(ones*' '))
		}
	}
	return 0
}

// wordAt returns the eight bytes from p[i] on, with zeros for those past the end. p must have eight.
func wordAt(p []byte, i int) uint64 {
	from := min(i, len(p)-8)
	return binary.LittleEndian.Uint64(p[from:from+8]) >> uint(8*(i-from))
}

// firstSetByte returns the index of the first of the 16 bytes of two words that is not zero, or 16.
// The lengths of tokens and of padding are random, so a loop over their bytes would be mispredicted
// in every event.
func firstSetByte(first, second uint64) int {
	n := bits.TrailingZeros64(first)
	return (n + bits.TrailingZeros64(second)&-(n>>6)) >> 3
}

// quotesAndControls returns a word whose lowest set bit is in the first byte of w that is either.
// With its second bit flipped, a quote is the first character after the controls.
func quotesAndControls(w uint64) uint64 {
	w ^= ones * 2
	return (w - ones*0x21) &^ w & tops
}

// endOfString returns the index of the quote that closes the string at p[start:], or -1 if there is
// none before a control character.
func endOfString(p []byte, start int) int {
	end := start + firstSetByte(quotesAndControls(wordAt(p, start)), quotesAndControls(wordAt(p, start+8)))
	if end < len(p) && p[end] == '"' && p[end-1] != '\\' {
		return end
	}
	end = stringEnd(p, start)
	if end < 0 || slices.ContainsFunc(p[start:end], func(c byte) bool { return c < ' ' }) {
		return -1
	}
	return end
}

// endOfNumber returns the index after the number at p[start:], which is start if there is none.
func endOfNumber(p []byte, start int) int {
	end := start
	for end < len(p) && ('0' <= p[end] && p[end] <= '9' || p[end] == '.' || p[end] == '-' || p[end] == 'e') {
		end++
	}
	return end
}
