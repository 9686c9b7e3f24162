package stream

import (
	"bytes"
	"slices"
)

// maxShape is the size of the largest event that is kept as a shape, in bytes.
const maxShape = 2048

// A shape is a template made from a recent event, so that the next events need not be parsed.
// Consecutive events of a stream differ only in a few strings and numbers. A format's answer depends
// only on the values that it has looked at, and [value] notes which those are. So an event that differs
// from the shape only in other values says the same, whatever its format is.
type shape struct {
	valid  bool
	out    output // what the event holds, and so what each matching event does
	values int    // how many JSON values the event has

	// text is the event with its framing, such as "data: " before it and an empty line after it.
	// prefix and suffix are the lengths of that framing, and are 0 if text has none.
	text           []byte
	prefix, suffix int

	holes []hole // every place in which a matching event may differ
	steps []step // text, cut at the holes that vary
}

// A hole is a place in an event whose content no format has read: a string, a number or a run of spaces.
type hole struct {
	start, end int32 // offsets in the event, without its framing
	kind       kind  // absent for spaces
	use        use

	// varies says that the hole has differed between events, or is generated text. The other holes
	// are compared as fixed text, which is quicker than finding where each ends.
	varies bool
}

// A step is some text that every matching event has, and the hole that follows it.
type step struct {
	fixed []byte
	hole
	last bool // no hole follows
}

// remember makes a shape of a document in which a format has found out. It blanks the generated text,
// so that none is kept.
func (s *shape) remember(d *document, out output) {
	if s.holes == nil {
		s.holes = make([]hole, 0, 8)
		s.steps = make([]step, 0, 4)
		s.text = make([]byte, 0, len(d.text)+64)
	}
	// The new holes overwrite the earlier ones in place, each after it has been read.
	earlier, earlierText := s.holes, s.text[s.prefix:]
	if len(d.nodes) != s.values || out != s.out { // the earlier event was of another kind, so its differences mean nothing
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
		n := &d.nodes[i]
		if n.use != usedContent && (n.kind == kindString || n.kind == kindNumber) {
			add(hole{start: n.start, end: n.end, kind: n.kind, use: n.use})
		}
	}
	inside := d.text[:len(d.text)-1] // Anthropic pads an event with spaces before its last brace
	add(hole{start: int32(len(bytes.TrimRight(inside, " "))), end: int32(len(inside))})

	s.valid = true
	s.out, s.values = out, len(d.nodes)
	s.text = append(s.text[:0], d.text...)
	s.prefix, s.suffix = 0, 0
	s.makeSteps()
}

// setFraming replaces the text before and after the event, which [shape.match] compares along with it.
func (s *shape) setFraming(prefix []byte, suffix string) {
	s.text = slices.Replace(s.text[:len(s.text)-s.suffix], 0, s.prefix, prefix...)
	s.text = append(s.text, suffix...)
	s.prefix, s.suffix = len(prefix), len(suffix)
	s.makeSteps()
}

// makeSteps cuts the text at the holes that vary, and blanks those.
func (s *shape) makeSteps() {
	s.steps = s.steps[:0]
	from := 0
	for _, h := range s.holes {
		if h.varies {
			start, end := s.prefix+int(h.start), s.prefix+int(h.end)
			s.steps = append(s.steps, step{fixed: s.text[from:start], hole: h})
			clear(s.text[start:end])
			from = end
		}
	}
	s.steps = append(s.steps, step{fixed: s.text[from:], last: true})
}

// match returns the length of the event that starts p if it has this shape, and otherwise 0.
// An event with a line break in a hole does not match, and nor does one with over 16 spaces of padding.
func (s *shape) match(p []byte) int {
	if len(p) < blockSize {
		return 0
	}
	at, steps := 0, s.steps
	for i := range steps {
		st := &steps[i]
		start := at + len(st.fixed)
		if start > len(p) || string(p[at:start]) != string(st.fixed) {
			return 0
		}
		switch {
		case st.last:
			return start
		case st.kind == kindString:
			low, high, skip := blockAt(p, start)
			at = start + firstMarked(markQuotesAndControls(low), markQuotesAndControls(high), skip)
			if at >= len(p) || p[at] != '"' || p[at-1] == '\\' {
				at = stringEndInLine(p, start)
			}
			if at < 0 || st.use == usedEmptiness && (at == start) != (st.start == st.end) {
				return 0
			}
		case st.kind == kindNumber:
			at = numberEnd(p, start)
			if at == start {
				return 0
			}
		default:
			low, high, skip := blockAt(p, start)
			at = start + firstMarked(markNonSpaces(low), markNonSpaces(high), skip)
		}
	}
	return 0
}

// stringEndInLine is [stringEnd], but returns -1 for a string with a control character such as a line break.
func stringEndInLine(p []byte, start int) int {
	end := stringEnd(p, start)
	if end < 0 || slices.ContainsFunc(p[start:end], func(c byte) bool { return c < ' ' }) {
		return -1
	}
	return end
}

// numberEnd returns the index after the number at p[start:], which is start if there is none.
func numberEnd(p []byte, start int) int {
	end := start
	for end < len(p) && ('0' <= p[end] && p[end] <= '9' || p[end] == '.' || p[end] == '-' || p[end] == 'e') {
		end++
	}
	return end
}
