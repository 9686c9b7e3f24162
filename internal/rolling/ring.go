// Package rolling keeps values by time, in a fixed number of slots that are reused as time passes.
package rolling

import (
	"iter"
	"time"
)

// A Ring holds a T for each of the latest slots of a grid. It is not safe for concurrent use.
type Ring[T any] struct {
	Grid
	indexes []int64 // the number of the slot that each position holds, or vacant
	values  []T
}

// vacant marks a position that never held a slot. No time maps to it.
const vacant = -1 << 63

// NewRing returns a ring of n slots.
func NewRing[T any](g Grid, n int) Ring[T] {
	r := Ring[T]{g, make([]int64, n), make([]T, n)}
	for i := range r.indexes {
		r.indexes[i] = vacant
	}
	return r
}

// Len returns the number of slots.
func (r *Ring[T]) Len() int64 { return int64(len(r.values)) }

// At is [Ring.Slot] for the slot that holds t.
func (r *Ring[T]) At(t time.Time) *T { return r.Slot(r.Index(t), nil) }

// Length returns the time that the ring spans.
func (r *Ring[T]) Length() time.Duration { return time.Duration(r.Len()) * r.width }

// Slot returns the value of slot i, which starts as zero, or nil if a later slot has taken its place.
// If slot i replaces another slot, evict, unless nil, is first called with that slot's value.
func (r *Ring[T]) Slot(i int64, evict func(*T)) *T {
	at := r.position(i)
	switch held := r.indexes[at]; {
	case held == i:
	case held > i && !r.misdated(held, i):
		return nil
	default:
		if held != vacant && evict != nil {
			evict(&r.values[at])
		}
		var zero T
		r.indexes[at], r.values[at] = i, zero
	}
	return &r.values[at]
}

// misdated reports whether slot held, which is later than slot i and has its position, must have come
// from a wrong timestamp, because slot i is where the traffic is. Without this check, one timestamp in
// the future would block a position for good.
func (r *Ring[T]) misdated(held, i int64) bool {
	now := r.Index(time.Now())
	isPresent := func(slot int64) bool { return now-r.Len() < slot && slot <= now }
	if isPresent(held) {
		return false
	}
	// A replay does not go by the clock. Its traffic is in the slot that follows the latest one in use.
	follows := r.indexes[r.position(i-1)] == i-1 && r.indexes[r.position(i+1)] < i
	return isPresent(i) || follows && held-i > r.Len()
}

// position returns where in the ring slot i is kept. i may be negative.
func (r *Ring[T]) position(i int64) int64 { return (i%r.Len() + r.Len()) % r.Len() }

// Last yields the slots in use, in no order, that make up a window of length d ending at end.
func (r *Ring[T]) Last(d time.Duration, end time.Time) iter.Seq2[int64, *T] {
	last := r.Index(end)
	return r.between(last-min(r.Covering(d), r.Len())+1, last)
}

// All yields every slot in use, in no order.
func (r *Ring[T]) All() iter.Seq2[int64, *T] { return r.between(vacant+1, 1<<63-1) }

func (r *Ring[T]) between(first, last int64) iter.Seq2[int64, *T] {
	return func(yield func(int64, *T) bool) {
		for at, i := range r.indexes {
			if first <= i && i <= last && !yield(i, &r.values[at]) {
				return
			}
		}
	}
}
