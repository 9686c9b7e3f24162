// Package clocktest lets tests imitate a step of the wall clock, which they cannot really make.
package clocktest

import (
	"testing"
	"time"
	"unsafe"
)

// Stepped returns what the clock would have read in place of now, had the wall clock been moved by
// step: the wall time differs, and the monotonic reading does not. now must come from the real clock.
func Stepped(tb testing.TB, now time.Time, step time.Duration) time.Time {
	tb.Helper()
	// Package time cannot move one reading without the other. The second word of a Time is the monotonic one.
	type layout struct {
		wall      uint64
		monotonic int64
	}
	stepped := now.Add(step)
	(*layout)(unsafe.Pointer(&stepped)).monotonic -= int64(step)
	if stepped.Sub(now) != 0 || stepped.Round(0).Sub(now.Round(0)) != step {
		tb.Fatal("clocktest: the time has no monotonic reading, or the layout of time.Time has changed")
	}
	return stepped
}
