package capacity

import (
	"fmt"
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
)

type number interface{ int | float64 | time.Duration }

func atLeast[T number](name string, v, least T) error {
	if v >= least && !math.IsInf(float64(v), 0) {
		return nil
	}
	return fmt.Errorf("capacity: %s is %v, want a finite value of at least %v", name, v, least)
}

func positive[T number](name string, v T) error {
	if v > 0 && !math.IsInf(float64(v), 0) {
		return nil
	}
	return fmt.Errorf("capacity: %s is %v, want a finite value above 0", name, v)
}

// fraction returns an error unless v is at least 0 and below 1.
func fraction(name string, v float64) error {
	if v >= 0 && v < 1 {
		return nil
	}
	return fmt.Errorf("capacity: %s is %v, want a fraction of at least 0 and below 1", name, v)
}

// finite returns v, or an error if the arithmetic that gave it overflowed.
func finite(name string, v float64) (float64, error) {
	if err := atLeast(name, v, 0); err != nil {
		return 0, err
	}
	return v, nil
}

// roundUp returns x rounded up to a count. Its limit is that of an int32, so that every platform agrees.
func roundUp(name string, x float64) (int, error) {
	x = exact.Ceil(x)
	if !(x <= math.MaxInt32) {
		return 0, fmt.Errorf("capacity: the inputs ask for %g %s, want at most %d", x, name, math.MaxInt32)
	}
	return int(x), nil
}
