package capacity

import (
	"math/bits"
	"time"
)

// A flow counts the requests that started and that ended in some stretch of time.
type flow struct {
	arrivals, ended, ok, inputTokens, outputTokens uint64

	starts, ends timeSum // the sums of the start times and of the end times, as offsets on the Meter's grid

	observed uint64 // the arrivals that were only heard of at their end
	late     uint64 // the arrivals that came too late to be counted in their second
}

func (f *flow) add(o *flow) {
	f.arrivals += o.arrivals
	f.ended += o.ended
	f.ok += o.ok
	f.inputTokens += o.inputTokens
	f.outputTokens += o.outputTokens
	f.starts.add(o.starts)
	f.ends.add(o.ends)
	f.observed += o.observed
	f.late += o.late
}

// arrive counts an arrival at an offset. observed is 1 if the request has ended already, and otherwise 0.
func (f *flow) arrive(start time.Duration, observed uint64) {
	f.arrivals++
	f.observed += observed
	f.starts.add(sumOf(start))
}

// inFlightChange returns by how many the requests in flight grew during f.
func (f *flow) inFlightChange() int64 { return int64(f.arrivals - f.ended) }

// busySeconds returns the time that requests spent in flight between two offsets. f is all that
// happened between them, and carried is the number of requests that were in flight at from.
//
// The time is the sum of all ends less the sum of all starts, where a carried request starts at from,
// and one that is still in flight ends at to.
func (f *flow) busySeconds(carried int64, from, to time.Duration) float64 {
	busy := f.ends
	busy.add(f.starts.negated())
	busy.add(product(carried+f.inFlightChange(), to))
	busy.add(product(-carried, from))
	return max(busy.seconds(), 0)
}

// A timeSum is a signed sum of nanoseconds in 128 bits. A Duration holds 292 years, which 10,000
// requests in flight fill in 11 days, and a float would lose the difference between two sums.
type timeSum struct{ high, low uint64 }

func sumOf(d time.Duration) timeSum { return timeSum{high: uint64(d >> 63), low: uint64(d)} }

// product returns n x d.
func product(n int64, d time.Duration) timeSum {
	high, low := bits.Mul64(uint64(n), uint64(d))
	// Mul64 reads a negative factor as 2^64 more than it is.
	if n < 0 {
		high -= uint64(d)
	}
	if d < 0 {
		high -= uint64(n)
	}
	return timeSum{high, low}
}

func (s *timeSum) add(o timeSum) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, o.low, 0)
	s.high += o.high + carry
}

func (s timeSum) negated() timeSum {
	low, borrow := bits.Sub64(0, s.low, 0)
	return timeSum{-s.high - borrow, low}
}

func (s timeSum) seconds() float64 {
	if int64(s.high) < 0 {
		return -s.negated().seconds()
	}
	return (float64(s.high)*0x1p64 + float64(s.low)) / 1e9
}
