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

// fraction accepts [0, 1).
func fraction(name string, v float64) error {
	if v >= 0 && v < 1 {
		return nil
	}
	return fmt.Errorf("capacity: %s is %v, want a fraction of at least 0 and below 1", name, v)
}

// finite passes on a result that did not overflow.
func finite(name string, v float64) (float64, error) {
	if err := atLeast(name, v, 0); err != nil {
		return 0, err
	}
	return v, nil
}

// roundUp makes a count of x. The limit is the same on every platform.
func roundUp(name string, x float64) (int, error) {
	x = exact.Ceil(x)
	if !(x <= math.MaxInt32) {
		return 0, fmt.Errorf("capacity: the inputs ask for %g %s, want at most %d", x, name, math.MaxInt32)
	}
	return int(x), nil
}

// nanoseconds rounds to a Duration, and saturates rather than wraps.
func nanoseconds(ns float64) time.Duration {
	if ns >= math.MaxInt64 {
		return math.MaxInt64
	}
	return time.Duration(math.Round(ns))
}
