package quantile

import (
	"fmt"
	"math/bits"

	"github.com/inferlat/inferlat/internal/wire"
)

// maxCount is the most values that a decoded sketch may have. JSON readers and sketches-go count in
// float64, which is exact up to here.
const maxCount = 1 << 53

func format() wire.Format { return wire.Format{Name: "sketch", Magic: "ILsk", Version: 1} }

// MarshalBinary encodes s with a version and a checksum, in about a byte a bucket.
func (s *Sketch) MarshalBinary() ([]byte, error) { return s.AppendBinary(nil) }

// AppendBinary appends what [Sketch.MarshalBinary] returns to b. The error is always nil.
func (s *Sketch) AppendBinary(b []byte) ([]byte, error) {
	return format().Append(b, s.orEmpty().appendBody), nil
}

// UnmarshalBinary replaces s with an encoded sketch. If b is damaged, cut short or from a newer
// release, it returns an error and leaves s unchanged. If s is empty, as after [Sketch.Reset], its
// memory is used again.
func (s *Sketch) UnmarshalBinary(b []byte) error {
	var decoded Sketch
	if s.Count() == 0 {
		decoded.buckets = s.buckets.emptied() // s has no counts in that memory, so an error does it no harm.
	}
	if err := format().Read(b, decoded.readBody); err != nil {
		return fmt.Errorf("quantile: %w", err)
	}
	*s = decoded
	return nil
}

// appendBody writes the totals, then the counts from the lowest bucket to the highest.
func (s *Sketch) appendBody(b []byte) []byte {
	b = wire.AppendInt(b, s.Scale())
	b = wire.AppendUint(wire.AppendUint(b, s.zeros), s.negatives)
	b = wire.AppendInt(b, s.high)
	if s.high == 0 {
		return b
	}
	b = wire.AppendInt(b, s.low)
	b = wire.AppendUint(wire.AppendUint(b, s.sumHi), s.sumLo)
	next := s.bucket(s.low)
	b = wire.AppendInt(wire.AppendInt(b, next), s.bucket(s.high))
	for bucket := range s.Buckets() {
		b, next = appendCount(b, bucket.Index-next, bucket.Count), bucket.Index+1
	}
	return b
}

// appendCount writes a count that follows some empty buckets. A run of those is a 0 and its length.
func appendCount(b []byte, empty int, n uint64) []byte {
	if empty > 0 {
		b = wire.AppendInt(append(b, 0), empty)
	}
	return wire.AppendUint(b, n)
}

// readBody fills s, which is empty.
func (s *Sketch) readBody(r *wire.Reader) {
	s.coarser = atScale(r.Int(minScale, maxScale)).coarser
	s.zeros, s.negatives = r.Uint(), r.Uint()
	r.Require(s.negatives <= s.zeros && s.zeros <= maxCount, "impossible counts of zero and negative values")
	high := r.Duration()
	if high == 0 {
		return
	}
	low := r.Duration()
	s.sumHi, s.sumLo = r.Uint(), r.Uint()
	r.Require(low > 0 && low <= high, "the minimum is not between zero and the maximum")
	if !r.OK() {
		return
	}
	s.widen(low, high)
	first, last := s.bucket(low), s.bucket(high)
	r.Int(first, first)
	r.Int(last, last)

	for i := first; i <= last && r.OK(); i++ {
		n := r.Uint()
		if n == 0 && i > first {
			i += r.Int(1, last-i)
			n = r.Uint()
		}
		r.Require(n > 0 && n <= maxCount-s.Count(), "an impossible count")
		if r.OK() {
			s.buckets.add(i, n)
		}
	}
	r.Require(s.sumFits(s.buckets.total), "the sum does not fit the count, minimum and maximum")
}

// sumFits reports whether n values from low to high can add up to the sum.
func (s *Sketch) sumFits(n uint64) bool {
	if s.sumHi >= n || n == 1 && s.low != s.high {
		return false
	}
	mean, _ := bits.Div64(s.sumHi, s.sumLo, n)
	return uint64(s.low) <= mean && mean <= uint64(s.high)
}
