// Package nanos turns the results of floating-point arithmetic back into Durations.
package nanos

import (
	"math"
	"time"
)

// Round returns the Duration nearest to ns nanoseconds. A plain conversion of a float that is too large
// gives a different wrong answer on each platform; Round gives the longest Duration of that sign. NaN gives 0.
func Round(ns float64) time.Duration {
	switch {
	case math.IsNaN(ns):
		return 0
	case ns >= math.MaxInt64:
		return math.MaxInt64
	case ns <= -math.MaxInt64:
		return -math.MaxInt64
	}
	return time.Duration(math.Round(ns))
}

// FromSeconds is [Round] for a number of seconds.
func FromSeconds(seconds float64) time.Duration { return Round(seconds * float64(time.Second)) }
