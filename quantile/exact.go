package quantile

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/exact"
)

// Exact returns the value at the nearest rank for q, which is in [0, 1]. It leaves values as
// they were. The error is [ErrEmpty] if there are none; a NaN among them is an error too.
func Exact[T cmp.Ordered](values []T, q float64) (T, error) {
	sorted, err := sortedCopy(values, q)
	if err != nil {
		var zero T
		return zero, err
	}
	return sorted[exact.Rank(q, uint64(len(sorted)))-1], nil
}

// Interpolated is like [Exact] but interpolates between the two values around position
// q x (n-1), as NumPy does by default. Use it to match published tables: its result need not
// be any of the values, and it understates the tail of a small sample.
func Interpolated[T ~int | ~int64 | ~float64](values []T, q float64) (T, error) {
	sorted, err := sortedCopy(values, q)
	if err != nil {
		return 0, err
	}
	position := q * float64(len(sorted)-1)
	lo, hi := sorted[int(exact.Floor(position))], sorted[int(exact.Ceil(position))]
	if lo == hi {
		return lo, nil
	}
	_, part := math.Modf(position)
	v := float64(lo)*(1-part) + float64(hi)*part
	if whole := T(1)/2 == 0; whole {
		v = math.Round(v)
	}
	if v >= float64(hi) {
		return hi, nil
	}
	return max(lo, T(v)), nil
}

func sortedCopy[T cmp.Ordered](values []T, q float64) ([]T, error) {
	if err := check(q, uint64(len(values))); err != nil {
		return nil, err
	}
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	if first := sorted[0]; first != sorted[0] { // a NaN sorts first and equals nothing
		return nil, errors.New("quantile: the values include NaN")
	}
	return sorted, nil
}
