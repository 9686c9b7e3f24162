package queueing

import (
	"math"
	"time"
)

// PeakWindow returns the time over which to measure the peak load of requests with this mean service
// time: twice that, since a shorter burst is over before it fills an instance. It reports false for
// requests so short that the busiest second will do, which errs on the safe side.
func PeakWindow(meanService time.Duration) (time.Duration, bool) {
	window := 2 * min(meanService, math.MaxInt64/2)
	return window, window >= 5*time.Second
}
