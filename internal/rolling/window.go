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
func Finest(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Middle returns the time half-way through slot i, which is safely inside any coarser grid's slot.
func (g *Grid) Middle(i int64) time.Time { return g.Start(i).Add(g.width / 2) }

// At is [Ring.Slot] for the slot that holds t.
func (r *Ring[T]) At(t time.Time) *T { return r.Slot(r.Index(t), nil) }

// Length returns the time that the ring spans.
func (r *Ring[T]) Length() time.Duration { return time.Duration(r.Len()) * r.width }
