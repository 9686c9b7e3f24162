package rolling

import (
	"fmt"
	"time"
)

// WindowSlots is the number of steps in which a recent window moves.
const WindowSlots = 10

// WindowLength checks the length of a recent window, and returns 5 minutes for 0.
func WindowLength(d time.Duration) (time.Duration, error) {
	if d == 0 {
		return 5 * time.Minute, nil
	}
	if d < time.Second || d > 24*time.Hour || d%time.Second != 0 {
		return 0, fmt.Errorf("window is %v, want whole seconds from 1s to 24h", d)
	}
	return d, nil
}

// NewWindow returns a ring that holds a recent window of the given length.
func NewWindow[T any](length time.Duration) Ring[T] {
	return NewRing[T](NewGrid(length/WindowSlots), WindowSlots)
}

// Finest returns the widest slot that fits a whole number of times into slots of both widths.
// That is their greatest common divisor.
func Finest(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
