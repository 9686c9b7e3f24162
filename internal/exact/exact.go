// Package exact rounds products and quotients of decimal inputs as exact arithmetic would.
//
// Users write 0.07 or 1.1, which float64 cannot hold, so 0.07 x 100 comes out a hair over 7
// and its ceiling is 8. These functions treat a value within a few rounding errors of a whole
// number as that number.
package exact

import "math"

// slack is the relative error that a handful of float64 operations can add up to.
const slack = 0x1p-50

// snap returns the nearest whole number if x is within rounding errors of it, and otherwise x.
func snap(x float64) float64 {
	if whole := math.Round(x); math.Abs(x-whole) <= slack*math.Abs(whole) {
		return whole
	}
	return x
}

// Ceil rounds x up. x must come from a few multiplications and divisions, not a subtraction.
func Ceil(x float64) float64 { return math.Ceil(snap(x)) }

// Floor rounds x down, on the same terms as [Ceil].
func Floor(x float64) float64 { return math.Floor(snap(x)) }

// Rank returns the nearest rank of quantile q among n values: ceil(q x n), and at least 1.
func Rank(q float64, n uint64) uint64 {
	rank := Ceil(q * float64(n))
	if rank >= float64(n) {
		return n
	}
	return max(1, uint64(rank))
}

// Complement returns 1 - p for a fraction of up to 15 decimal places: 0.001 for 0.999,
// where subtraction alone gives 0.0010000000000000009.
func Complement(p float64) float64 { return math.Round((1-p)*1e15) / 1e15 }
