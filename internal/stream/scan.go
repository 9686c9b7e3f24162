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
	for uint(s.i) < uint(len(s.b)) {
		if c := s.b[s.i]; c > ' ' {
			return c
		}
		s.i++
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
	if s.eat('{') && !s.eat('}') {
		s.members(yield)
	}
}

// members is fields from the start of any key on.
func (s *scanner) members(yield func(key []byte) bool) {
	for b := s.b; s.peek() == '"'; {
		keyStart := s.i + 1
		keyEnd := stringEnd(b, keyStart)
		if s.i = keyEnd + 1; keyEnd < 0 || !s.eat(':') {
			break
		}
		next, start := s.peek(), s.i
		if !yield(b[keyStart:keyEnd]) {
			return
		}
		if s.i == start && next == '"' { // the usual field: a string that nobody wants, and more to come
			if end := stringEnd(b, start+1); end >= 0 && end+1 < len(b) && b[end+1] == ',' {
				s.i = end + 2
				continue
			}
		}
		if !s.advance(start, '}') {
			return
		}
	}
	s.fail()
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
	if s.peek() != '"' {
		return nil, false
	}
	start := s.i + 1
	end := stringEnd(s.b, start)
	if end < 0 {
		s.fail()
		return nil, false
	}
	s.i = end + 1
	return s.b[start:end], true
}

// stringEnd returns the index of the quote that closes the string at b[i:], or -1. Strings are
// short, so eight bytes at a time in place is quicker than a call to IndexByte.
func stringEnd(b []byte, i int) int {
	for ; i < len(b); i++ {
		for i+8 < len(b) {
			if found := quotesAndSlashes(binary.LittleEndian.Uint64(b[i : i+8])); found != 0 {
				i += bits.TrailingZeros64(found) >> 3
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
