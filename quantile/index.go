package quantile

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
)

// At scale s, bucket i holds the durations in (2^(i/2^s), 2^((i+1)/2^s)] seconds, as in an
// OpenTelemetry exponential histogram. Dropping the last bit of i gives the bucket at scale s-1.
const (
	defaultScale = 6
	minScale     = 0
	maxScale     = 8
)

// The top maxScale+1 bits of a float's mantissa pick a cell so narrow that it holds at most one
// bucket boundary. The rest are the low bits.
const (
	mantissaBits = 52
	cellBits     = maxScale + 1
	lowBits      = mantissaBits - cellBits
	exponentBias = 1023
)

// cells is a constant table. Adding the entry for its cell to a float's bits leaves its bucket at
// maxScale above the lowest bucketShift of them: each step of the exponent is a whole octave.
var cells = newCells()

const bucketShift = mantissaBits - maxScale

func newCells() (table [1 << cellBits]int64) {
	// Bounds are in seconds and durations in nanoseconds, so the octave [1, 2) ns begins
	// part-way through a bucket.
	bucket := int64(math.Floor(math.Log2(1e-9) * (1 << maxScale)))
	for cell := range table {
		from := int64(exponentBias<<cellBits+cell) << lowBits
		bound := int64(math.Float64bits(lowerBound(int(bucket)+1, maxScale)))
		table[cell] = bucket<<bucketShift - from
		if bound-from < 1<<lowBits {
			bucket++
			table[cell] = bucket<<bucketShift - (bound + 1) // bits past the bound carry into the next bucket
		}
	}
	return table
}

// index returns the bucket of d > 0 at a scale, with no logarithm and no branch.
func index(d time.Duration, scale int) int {
	bits := int64(math.Float64bits(float64(d)))
	return int((bits + cells[bits>>lowBits&(1<<cellBits-1)]) >> (uint(mantissaBits-scale) & 63))
}

// lowerBound returns where bucket i begins, in nanoseconds. It is exact at powers of two.
func lowerBound(i, scale int) float64 {
	fraction := float64(i&(1<<scale-1)) / float64(int(1)<<scale)
	return math.Ldexp(1e9*math.Exp2(fraction), i>>scale)
}

// bounds returns the shortest and the longest whole duration in bucket i.
func bounds(i, scale int) (lo, hi time.Duration) {
	return nanos.Round(math.Floor(lowerBound(i, scale) + 1)), nanos.Round(math.Floor(lowerBound(i+1, scale)))
}

// middle returns the duration with the least relative error to everything in bucket i.
func middle(i, scale int) time.Duration {
	lo, hi := bounds(i, scale)
	return nanos.Round(2 / (1/float64(lo) + 1/float64(hi)))
}

// gamma returns the ratio of a bucket's bounds.
func gamma(scale int) float64 { return math.Exp2(math.Ldexp(1, -scale)) }

func relativeError(scale int) float64 { return (gamma(scale) - 1) / (gamma(scale) + 1) }
