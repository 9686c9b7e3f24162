package quantile

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/text"
)

// ErrEmpty is the error for a quantile of no values.
var ErrEmpty = errors.New("quantile: no values")

// A Sketch summarizes durations as a DDSketch: counts in buckets that grow by a fixed ratio.
// It has no floor or ceiling. Its count, mean, minimum and maximum are exact, and a quantile is
// within [Sketch.RelativeError] of the true one, give or take the rounding to a nanosecond.
//
// The zero value is ready to use, with an error of 0.55%. Any number of goroutines may read
// a Sketch that none is changing; see [Shared] for concurrent writers. Copy one with [Sketch.Clone].
// A nil Sketch reads as an empty one.
type Sketch struct {
	buckets      bucketCounts  // the positive values
	low, high    time.Duration // the range of the positive values, or 0 and 0
	sumLo, sumHi uint64        // nanoseconds; 64 bits alone would fill in hours on a busy service
	zeros        uint64
	negatives    uint64
	coarser      int8 // how far the scale is below defaultScale, so that the zero value has the default
}

// New returns the smallest empty Sketch whose quantiles are within relativeError of the truth.
// The choices are 0.0014, 0.0028, 0.0055 (the default), 0.011 and so on up to 0.34, each with half
// the buckets of the last, so that any two sketches merge.
func New(relativeError float64) (*Sketch, error) {
	for scale := minScale; scale <= maxScale; scale++ {
		if s := atScale(scale); s.RelativeError() <= relativeError && relativeError < 1 {
			return s, nil
		}
	}
	return nil, fmt.Errorf("quantile: relative error %v is outside [0.0014, 1)", relativeError)
}

func (s *Sketch) orEmpty() *Sketch {
	if s == nil {
		return new(Sketch)
	}
	return s
}

func atScale(scale int) *Sketch { return &Sketch{coarser: int8(defaultScale - scale)} }

// Scale returns the resolution as OpenTelemetry's scale or Prometheus's schema:
// there are 2^Scale buckets to each doubling. The default is 6.
func (s *Sketch) Scale() int { return defaultScale - int(s.orEmpty().coarser) }

// RelativeError returns how far a quantile can be from the true one, as a fraction of it.
func (s *Sketch) RelativeError() float64 { return relativeError(s.Scale()) }

// bucket returns the index of the bucket that holds d > 0.
func (s *Sketch) bucket(d time.Duration) int { return index(d, defaultScale-int(s.coarser)) }

// Add records d. A negative duration is recorded as zero, and counted in [Sketch.Negatives].
func (s *Sketch) Add(d time.Duration) {
	if d <= 0 || d < s.low || d > s.high {
		s.addN(d, 1)
		return
	}
	s.addSum(0, uint64(d))
	s.buckets.add(s.bucket(d), 1)
}

// addN records d, n times.
func (s *Sketch) addN(d time.Duration, n uint64) {
	if d <= 0 || n == 0 {
		s.zeros += n
		if d < 0 {
			s.negatives += n
		}
		return
	}
	s.widen(d, d)
	s.addSum(bits.Mul64(uint64(d), n))
	s.buckets.add(s.bucket(d), n)
}

// widen makes room for positive values from low to high, which the caller then adds.
func (s *Sketch) widen(low, high time.Duration) {
	if s.high == 0 {
		s.low = low
	}
	s.low, s.high = min(s.low, low), max(s.high, high)
	s.buckets.cover(s.bucket(s.low), s.bucket(s.high))
}

func (s *Sketch) addSum(hi, lo uint64) {
	var carry uint64
	s.sumLo, carry = bits.Add64(s.sumLo, lo, 0)
	s.sumHi, _ = bits.Add64(s.sumHi, hi, carry)
}

// Count returns the number of values.
func (s *Sketch) Count() uint64 {
	if s == nil {
		return 0
	}
	return s.zeros + s.buckets.total
}

// Zeros returns the number of values that are zero. They are in no bucket.
func (s *Sketch) Zeros() uint64 { return s.orEmpty().zeros }

// Negatives returns how many of the zeros were negative when they were added.
func (s *Sketch) Negatives() uint64 { return s.orEmpty().negatives }

// Min returns the smallest value, or 0 if there is none.
func (s *Sketch) Min() time.Duration {
	if s == nil || s.zeros > 0 {
		return 0
	}
	return s.low
}

// Max returns the largest value, or 0 if there is none.
func (s *Sketch) Max() time.Duration { return s.orEmpty().high }

// Mean returns the mean to the nearest nanosecond, or 0 if there are no values.
func (s *Sketch) Mean() time.Duration {
	n := s.Count()
	if n == 0 || s.sumHi >= n {
		return s.Max() // empty, or counts past 2^64
	}
	mean, rest := bits.Div64(s.sumHi, s.sumLo, n)
	if rest >= n-rest {
		mean++
	}
	return time.Duration(min(mean, uint64(s.high)))
}

// SumSeconds returns the sum of the values, which can be too long for a Duration.
func (s *Sketch) SumSeconds() float64 {
	s = s.orEmpty()
	return (math.Ldexp(float64(s.sumHi), 64) + float64(s.sumLo)) / 1e9
}

// Quantile returns the value at the nearest rank for q, which is in [0, 1].
// The error is [ErrEmpty] if there are no values.
func (s *Sketch) Quantile(q float64) (time.Duration, error) {
	if err := check(q, s.Count()); err != nil {
		return 0, err
	}
	return s.atRank(exact.Rank(q, s.Count())), nil
}

func check(q float64, n uint64) error {
	if !(q >= 0 && q <= 1) {
		return fmt.Errorf("quantile: q = %v is outside [0, 1]; the p99 is 0.99", q)
	}
	if n == 0 {
		return ErrEmpty
	}
	return nil
}

// atRank returns the rank-th smallest value, counting from 1.
func (s *Sketch) atRank(rank uint64) time.Duration {
	switch {
	case rank <= s.zeros:
		return 0
	case rank == s.zeros+1:
		return s.low
	case rank == s.Count():
		return s.high
	}
	return s.value(s.buckets.atRank(rank - s.zeros))
}

// value returns the duration that stands for everything in bucket i.
func (s *Sketch) value(i int) time.Duration { return min(max(middle(i, s.Scale()), s.low), s.high) }

// ShareAtOrBelow returns the fraction of values that are at most d, or [ErrEmpty].
// Values within the relative error of d may be counted on either side of it.
func (s *Sketch) ShareAtOrBelow(d time.Duration) (float64, error) {
	switch {
	case s.Count() == 0:
		return 0, ErrEmpty
	case d < 0:
		return 0, nil
	case d >= s.high:
		return 1, nil
	}
	n := s.zeros
	if d >= s.low {
		last := s.bucket(d)
		if d < s.value(last) {
			last--
		}
		n += min(max(s.buckets.upTo(last), 1), s.buckets.total-1) // The minimum is at most d, and the maximum is not.
	}
	return float64(n) / float64(s.Count()), nil
}

// A Bucket counts the positive values in a range.
type Bucket struct {
	Index int // as in OpenTelemetry, over seconds; Prometheus's index is one more
	Scale int // see [Sketch.Scale]
	Count uint64
}

// Bounds returns the shortest and the longest duration that the bucket can hold.
func (b Bucket) Bounds() (lo, hi time.Duration) { return bounds(b.Index, b.Scale) }

// Buckets yields the buckets that hold a value, in rising order. [Sketch.Zeros] counts the rest.
func (s *Sketch) Buckets() iter.Seq[Bucket] {
	return func(yield func(Bucket) bool) {
		buckets := &s.orEmpty().buckets
		for i, n := range buckets.counts {
			if n > 0 && !yield(Bucket{buckets.first + i, s.Scale(), n}) {
				return
			}
		}
	}
}

// Merge adds the values of other, which may be nil or s itself. If the two differ in accuracy,
// s ends up with the coarser one.
func (s *Sketch) Merge(other *Sketch) {
	if other.Count() == 0 {
		return
	}
	if s.coarser < other.coarser {
		finer := *s
		*s = Sketch{coarser: other.coarser}
		s.Merge(&finer)
	}
	s.zeros += other.zeros
	s.negatives += other.negatives
	if other.high == 0 {
		return
	}
	s.widen(other.low, other.high)
	s.addSum(other.sumHi, other.sumLo)
	if shift := s.coarser - other.coarser; shift > 0 {
		for b := range other.Buckets() {
			s.buckets.add(b.Index>>shift, b.Count)
		}
		return
	}
	s.buckets.merge(&other.buckets)
}

// Clone returns a copy that shares nothing with s.
func (s *Sketch) Clone() *Sketch {
	c := atScale(s.Scale())
	c.Merge(s)
	return c
}

// Reset removes all values. The sketch keeps its accuracy and its memory.
func (s *Sketch) Reset() { *s = Sketch{buckets: s.buckets.emptied(), coarser: s.coarser} }

// String returns a summary such as "n=200 p50=41ms p90=88ms p99=412ms max=903ms".
func (s *Sketch) String() string {
	n := s.Count()
	if n == 0 {
		return "n=0"
	}
	at := func(q float64) string { return text.Duration(s.atRank(exact.Rank(q, n))) }
	return fmt.Sprintf("n=%d p50=%s p90=%s p99=%s max=%s", n, at(0.5), at(0.9), at(0.99), at(1))
}
