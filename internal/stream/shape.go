package stream

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const maxShape = 2048

// A shape is a recent event, kept so that the next ones need not be parsed. Consecutive events of a
// stream differ only in a few strings and numbers. A format's answer depends only on what it has
// looked at, and [value] notes that. So an event that differs from the shape in nothing that was
// looked at says the same, whatever its format is.
type shape struct {
	valid  bool
	values int    // how many the event has
	text   []byte // the event, after its lead and before its end
	lead   int    // the length of what frames the event in front, or 0 if that is not known
	end    int    // and of what frames it behind
	holes  []hole // every place in which events may differ
	open   []hole // the ones in which they have differed, or are sure to
}

// A hole is a string, a number or a run of spaces.
type hole struct {
	start, end int32 // in the event
	kind       kind  // absent for spaces
	use        use
	varies     bool
}

func (s *shape) event() []byte { return s.text[s.lead : len(s.text)-s.end] }

// remember makes a shape of a document that a format has read. It blanks the generated text, so
// that none is kept.
func (s *shape) remember(d *document) {
	if s.holes == nil {
		both := make([]hole, 16)
		s.holes, s.open, s.text = both[:0:12], both[12:12], make([]byte, 0, len(d.text)+64)
	}
	earlier, earlierText := s.holes, s.event() // each hole is read before its place is taken
	if len(d.nodes) != s.values {              // the earlier event was of another kind, so its differences mean nothing
		earlier = nil
	}
	s.holes, s.open = s.holes[:0], s.open[:0]
	add := func(h hole) {
		h.varies = h.use == usedEmptiness
		if i := len(s.holes); i < len(earlier) {
			was := earlier[i]
			h.varies = h.varies || was.varies || !bytes.Equal(earlierText[was.start:was.end], d.text[h.start:h.end])
		}
		s.holes = append(s.holes, h)
		if h.varies {
			s.open = append(s.open, h)
		}
	}
	for i := range d.nodes {
		if n := &d.nodes[i]; n.use != usedContent && (n.kind == kindString || n.kind == kindNumber) {
			add(hole{start: n.start, end: n.end, kind: n.kind, use: n.use})
		}
	}
	inside := d.text[:len(d.text)-1] // Anthropic pads an event with spaces before its last brace
	add(hole{start: int32(len(bytes.TrimRight(inside, " "))), end: int32(len(inside))})

	s.valid, s.values, s.text, s.lead, s.end = true, len(d.nodes), append(s.text[:0], d.text...), 0, 0
	for _, h := range s.open {
		clear(s.text[h.start:h.end])
	}
}

// frame puts the event between two texts, so that [shape.matchFramed] compares those along with it.
func (s *shape) frame(lead []byte, end string) {
	s.text = append(slices.Replace(s.text[:len(s.text)-s.end], 0, s.lead, lead...), end...)
	s.lead, s.end = len(lead), len(end)
}

// match returns the length of the event that starts p if it has this shape, and otherwise 0.
// An event with a line break in a hole does not match.
func (s *shape) match(p []byte) int { return s.matchText(p, s.event(), 0) }

// matchFramed is match for an event with its frame.
func (s *shape) matchFramed(p []byte) int { return s.matchText(p, s.text, s.lead) }

// matchText compares p with text, in which the event starts at an offset.
func (s *shape) matchText(p, text []byte, offset int) int {
	inP, inText := 0, 0
	for i := range s.open {
		h := &s.open[i]
		fixed := text[inText : offset+int(h.start)]
		if !hasPrefix(p[inP:], fixed) {
			return 0
		}
		start := inP + len(fixed)
		switch h.kind {
		case kindString:
			inP = endOfString(p, start)
			if h.use == usedEmptiness && (inP == start) != (h.start == h.end) {
				return 0
			}
		case kindNumber:
			inP = endOfNumber(p, start)
		default:
			inP = endOfSpaces(p, start)
		}
		if inP < 0 {
			return 0
		}
		inText = offset + int(h.end)
	}
	if !hasPrefix(p[inP:], text[inText:]) {
		return 0
	}
	return inP + len(text) - inText
}

// hasPrefix is [bytes.HasPrefix] without a call for the few bytes that lie between most holes.
func hasPrefix(p, prefix []byte) bool {
	n := len(prefix)
	if n > len(p) {
		return false
	}
	if n >= 2 && n <= 4 {
		return [2]byte(p) == [2]byte(prefix) && [2]byte(p[n-2:]) == [2]byte(prefix[n-2:])
	}
	return string(p[:n]) == string(prefix)
}

// The lengths of tokens and of padding are random, so a loop over their bytes would be mispredicted
// in every event. The next functions instead check the 16 bytes before the likely end at once.

// lastWords returns the 16 bytes before p[end] as two words.
func lastWords(p []byte, end int) (first, second uint64) {
	b := (*[16]byte)(p[end-16:])
	return binary.LittleEndian.Uint64(b[:8]), binary.LittleEndian.Uint64(b[8:])
}

// endOfString returns the index of the quote that closes the string at p[start:], or -1 if there is
// none before a control character.
func endOfString(p []byte, start int) int {
	end := start + bytes.IndexByte(p[start:], '"')
	if end >= max(start, 16) && end-start <= 16 && p[end-1] != '\\' {
		a, b := lastWords(p, end)
		if ((a-ones*' ')&^a|(b-ones*' ')&^b)&tops == 0 {
			return end
		}
	}
	end = stringEnd(p, start)
	if end < 0 || slices.ContainsFunc(p[start:end], func(c byte) bool { return c < ' ' }) {
		return -1
	}
	return end
}

// endOfSpaces returns the index after the spaces at p[start:], which a brace follows in an event that matches.
func endOfSpaces(p []byte, start int) int {
	end := start + bytes.IndexByte(p[start:], '}')
	if n := end - start; end >= max(start, 16) && n <= 16 {
		a, b := lastWords(p, end)
		if (a^ones*' ')>>uint(128-8*max(n, 8))|(b^ones*' ')>>uint(64-8*min(n, 8)) == 0 {
			return end
		}
	}
	return len(p) - len(bytes.TrimLeft(p[start:], " "))
}

// endOfNumber returns the index after the number at p[start:], or -1 if there is none.
func endOfNumber(p []byte, start int) int {
	end := start
	for end < len(p) && ('0' <= p[end] && p[end] <= '9' || p[end] == '.' || p[end] == '-' || p[end] == 'e') {
		end++
	}
	if end == start {
		return -1
	}
	return end
}
