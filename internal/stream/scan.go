package stream

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"time"
)

// A scanner walks one JSON text once, without allocating. Its readers consume a value only if it
// has the type they want; fields and items skip whatever the loop's body left. Skipped values are
// checked for balance only.
type scanner struct {
	b   []byte
	i   int
	bad bool
}

func (s *scanner) fail() { s.bad, s.i = true, len(s.b) }

// peek returns the next byte that is not white space, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.i < len(s.b); s.i++ {
		if c := s.b[s.i]; c > ' ' {
			return c
		}
	}
	return 0
}

func (s *scanner) eat(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.i++
	return true
}

// fields yields an object's keys, with the scanner at each one's value.
func (s *scanner) fields(yield func(key []byte) bool) {
	if !s.eat('{') || s.eat('}') {
		return
	}
	for {
		key, ok := s.text()
		if !ok || !s.eat(':') {
			s.fail()
			return
		}
		s.peek()
		start := s.i
		if !yield(key) || !s.advance(start, '}') {
			return
		}
	}
}

// items yields once for each of an array's values.
func (s *scanner) items(yield func() bool) {
	if !s.eat('[') || s.eat(']') {
		return
	}
	for {
		s.peek()
		start := s.i
		if !yield() || !s.advance(start, ']') {
			return
		}
	}
}

// advance moves past the value at start and reports whether another follows.
func (s *scanner) advance(start int, closer byte) bool {
	if s.i == start {
		s.skip()
	}
	if s.eat(',') {
		return true
	}
	if !s.eat(closer) {
		s.fail()
	}
	return false
}

func (s *scanner) skip() {
	switch s.peek() {
	case '"':
		s.text()
	case '{', '[':
		s.skipNested()
	default:
		if len(s.literal()) == 0 {
			s.fail()
		}
	}
}

func (s *scanner) skipNested() {
	for depth := 0; s.i < len(s.b); {
		switch s.b[s.i] {
		case '"':
			s.text()
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		s.i++
		if depth == 0 {
			return
		}
	}
	s.fail()
}

func (s *scanner) literal() []byte {
	b, end := s.b, s.i
	for end < len(b) && b[end] > ' ' && b[end] != ',' && b[end]|0x20 != '}' { // ']' differs in that bit
		end++
	}
	v := b[s.i:end]
	s.i = end
	return v
}

// text reads a string and returns it with its escapes as they are.
func (s *scanner) text() ([]byte, bool) {
	if !s.eat('"') {
		return nil, false
	}
	b, start := s.b, s.i
	for i := start; i < len(b); i++ {
		// Strings are short, so eight bytes at a time in place is quicker than a call to IndexByte.
		if len(b)-i >= 8 {
			found := quotesAndSlashes(binary.LittleEndian.Uint64(b[i:]))
			if found == 0 {
				i += 7
				continue
			}
			i += bits.TrailingZeros64(found) / 8
		}
		switch b[i] {
		case '"':
			s.i = i + 1
			return b[start:i], true
		case '\\':
			i++
		}
	}
	s.fail()
	return nil, false
}

// quotesAndSlashes returns a word whose lowest set bit is in the first byte of w that is either.
func quotesAndSlashes(w uint64) uint64 {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	q, s := w^(ones*'"'), w^(ones*'\\')
	return ((q-ones)&^q | (s-ones)&^s) & tops
}

// str is text for callers to whom a missing string is an empty one.
func (s *scanner) str() []byte {
	v, _ := s.text()
	return v
}

// filled reports whether the value is a string with something in it.
func (s *scanner) filled() bool { return len(s.str()) > 0 }

func (s *scanner) boolean() (v, ok bool) {
	c := s.peek()
	return c == 't', c == 't' || c == 'f'
}

// number returns 0 for anything but a number from 0 to limit.
func (s *scanner) number(limit float64) float64 {
	if c := s.peek(); c < '0' || c > '9' {
		return 0
	}
	digits := s.literal()
	if len(digits) == 1 { // as a choice's index is
		return float64(digits[0] - '0')
	}
	v, err := strconv.ParseFloat(string(digits), 64)
	if err != nil || v > limit {
		return 0
	}
	return v
}

// maxCount keeps the sum of three token counts within a 32-bit int.
const maxCount = 1 << 29

func (s *scanner) count() int { return int(s.number(maxCount)) }

// duration reads a number of units that come to a day at most.
func (s *scanner) duration(unit time.Duration) time.Duration {
	return time.Duration(math.Round(s.number(float64(24*time.Hour/unit)) * float64(unit)))
}
