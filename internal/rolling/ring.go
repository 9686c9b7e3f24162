// Package rolling keeps values by time, in a fixed number of slots that are reused as time passes.
package rolling

import (
	"iter"
	"time"
)

// A Grid numbers consecutive slots of one width. Slots begin at wall-clock multiples of the
// width, so that grids agree with each other, and then follow the monotonic clock.
type Grid struct {
	epoch time.Time
	width time.Duration
}

// NewGrid returns a grid whose slot 0 holds the present.
func NewGrid(width time.Duration) Grid { return GridAround(time.Now(), width) }

// GridAround returns a grid whose slot 0 holds now. Grids whose times are passed to each other must be
// made from one reading of the clock. Two readings differ slightly in how the wall clock lines up with
// the monotonic one, which would put a time on the edge of a slot into different slots.
func GridAround(now time.Time, width time.Duration) Grid {
	return GridAt(now.Add(-time.Duration(now.UnixNano())%width), width)
}

// GridAt returns a grid whose slot 0 begins at epoch.
func GridAt(epoch time.Time, width time.Duration) Grid { return Grid{epoch, width} }

// Width returns the length of a slot.
func (g *Grid) Width() time.Duration { return g.width }

// farthest bounds offsets, at 146 years, so that sums of two do not overflow.
const farthest = 1<<62 - 1

// Offsets returns the times from the beginning of slot 0 to the start and the end of a request.
// One with no start is taken to end now.
func (g *Grid) Offsets(start *time.Time, total time.Duration) (from, to time.Duration) {
	from = start.Sub(g.epoch)
	if uint64(from|total) <= farthest/2 {
		return from, from + total
	}
	total = min(max(total, 0), farthest)
	if from < -farthest && start.IsZero() {
		from = time.Since(g.epoch) - total
	}
	from = min(max(from, -farthest), farthest)
	return from, min(from+total, farthest)
}

// Time returns the time at an offset.
func (g *Grid) Time(offset time.Duration) time.Time { return g.epoch.Add(offset) }

// Around returns the multiples of width that an offset lies between.
func Around(at, width time.Duration) (from, to time.Duration) {
	from = at - at%width
	if from > at {
		from -= width
	}
	return from, from + width
}

// Index returns the number of the slot that holds t.
func (g *Grid) Index(t time.Time) int64 {
	from, _ := Around(min(max(t.Sub(g.epoch), -farthest), farthest), g.width)
	return int64(from / g.width)
}

// Start returns the time at which slot i begins.
func (g *Grid) Start(i int64) time.Time { return g.epoch.Add(time.Duration(i) * g.width) }

// Covering returns how many slots, counting the one under way, make up a window of length d:
// as many as fit in d, so that nothing older is included, and at least one.
func (g *Grid) Covering(d time.Duration) int64 { return max(1, int64(d/g.width)) }

// A Ring holds a T for each of the latest slots of a grid. It is not safe for concurrent use.
type Ring[T any] struct {
	Grid
	indexes []int64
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

// Slot returns the value of slot i, or nil if a later slot has taken its place.
// If that means dropping another slot, evict, unless nil, sees its value first.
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

// misdated reports whether slot held lies ahead of the traffic and is in the way of slot i, which is
// current. Without this one wrong timestamp would block a position for good.
func (r *Ring[T]) misdated(held, i int64) bool {
	now := r.Index(time.Now())
	isPresent := func(slot int64) bool { return now-r.Len() < slot && slot <= now }
	if isPresent(held) {
		return false
	}
	// A replay does not go by the clock, so its current slot is the one that follows the last.
	follows := r.indexes[r.position(i-1)] == i-1 && r.indexes[r.position(i+1)] < i
	return isPresent(i) || follows && held-i > r.Len()
}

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
