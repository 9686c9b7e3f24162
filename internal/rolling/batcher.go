package rolling

import (
	"iter"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/stripe"
)

// A Batcher stands in front of a store of time slots, so that concurrent writers rarely meet.
// They add to batches for the current slot, which go to the store when someone wants another slot
// or reads. The store is only touched with the Batcher's lock held.
//
// Writers give times as offsets on the Batcher's Grid, which are much cheaper to compare.
type Batcher[T any] struct {
	Grid

	// Narrow, unless nil, gives a range around an offset that a batch must also stay within.
	// It is called with the lock held.
	Narrow func(at time.Duration) (from, to time.Duration)

	cells  []stripe.Cell[Batch[T]]
	flush  func(When, *T)
	picker stripe.Picker

	mu       sync.Mutex    // taken before any cell's
	from, to time.Duration // the slot of every cell
	earlier  []Batch[T]    // what Backdate has added during that slot
}

// A Batch is what the writers of one stripe have added to one slot.
type Batch[T any] struct {
	from, to    time.Duration // the slot
	first, last time.Duration // the times given; last < first while there are none
	events      uint64        // how many times were given
	Data        T
}

// When says when a batch happened.
type When struct {
	Extent           // of the times given
	Middle time.Time // of the slot, which is safely inside the slot of any coarser grid
	Events uint64    // how many times were given
}

// NewBatcher returns a Batcher with a power of two of stripes. flush must move a batch into the
// store and leave it empty.
func NewBatcher[T any](g Grid, stripes int, flush func(When, *T)) *Batcher[T] {
	b := &Batcher[T]{Grid: g, cells: make([]stripe.Cell[Batch[T]], stripes), flush: flush}
	for batch := range stripe.Each(b.cells) {
		batch.last = -1
	}
	return b
}

// Lock returns a batch for the slot that holds an offset, which the caller adds to and unlocks.
func (b *Batcher[T]) Lock(at time.Duration) *stripe.Cell[Batch[T]] {
	c := &b.cells[b.picker.Pick(len(b.cells))]
	if !c.TryLock() {
		c = stripe.Collided(&b.picker, b.cells)
	}
	if at < c.Value.from || at >= c.Value.to {
		c.Unlock()
		c = b.turn(at)
	}
	c.Value.first, c.Value.last = min(c.Value.first, at), max(c.Value.last, at)
	c.Value.events++
	return c
}

// Backdate adds one event of an earlier time, for a writer that is about to add to the slot of now.
// Going through Lock would move every stripe there and back. The event reaches the store just
// before the batches of that slot do.
func (b *Batcher[T]) Backdate(at, now time.Duration, add func(*T)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now < b.from || now >= b.to {
		b.slot(at) // Narrow hears of the times in their order
		b.moveTo(now)
	}
	batch := b.earlierBatch(at)
	batch.first, batch.last = min(batch.first, at), max(batch.last, at)
	batch.events++
	add(&batch.Data)
}

func (b *Batcher[T]) earlierBatch(at time.Duration) *Batch[T] {
	const most = 32
	for i := range b.earlier {
		if batch := &b.earlier[i]; at >= batch.from && at < batch.to {
			return batch
		}
	}
	if len(b.earlier) == most {
		b.drainEarlier()
	}
	from, to := b.slot(at)
	b.earlier = append(b.earlier, Batch[T]{from: from, to: to, first: at, last: at})
	return &b.earlier[len(b.earlier)-1]
}

func (b *Batcher[T]) drainEarlier() {
	for i := range b.earlier {
		b.drain(&b.earlier[i])
	}
	b.earlier = b.earlier[:0]
}

func (b *Batcher[T]) slot(at time.Duration) (from, to time.Duration) {
	from, to = Around(at, b.width)
	if b.Narrow != nil {
		lo, hi := b.Narrow(at)
		from, to = max(from, lo), min(to, hi)
	}
	return from, to
}

func (b *Batcher[T]) turn(at time.Duration) *stripe.Cell[Batch[T]] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.moveTo(at)
	b.cells[0].Lock()
	return &b.cells[0]
}

// moveTo moves every stripe to a slot, so that an idle one never holds on to an old batch.
func (b *Batcher[T]) moveTo(at time.Duration) {
	b.drainEarlier()
	b.from, b.to = b.slot(at)
	for batch := range stripe.Each(b.cells) {
		if batch.from != b.from || batch.to != b.to {
			b.drain(batch)
			batch.from, batch.to, batch.first, batch.last = b.from, b.to, b.to, b.from-1
		}
	}
}

func (b *Batcher[T]) drain(batch *Batch[T]) {
	if batch.first <= batch.last {
		b.flush(b.when(batch), &batch.Data)
		batch.first, batch.last, batch.events = batch.to, batch.from-1, 0
	}
}

func (b *Batcher[T]) when(batch *Batch[T]) When {
	return When{Extent{b.Time(batch.first), b.Time(batch.last)}, b.Time(batch.from + (batch.to-batch.from)/2), batch.events}
}

// Flushed calls f with the store locked and up to date.
func (b *Batcher[T]) Flushed(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drainEarlier()
	for batch := range stripe.Each(b.cells) {
		b.drain(batch)
	}
	f()
}

// Unflushed calls f with the store locked, and with the batches that the store does not have yet.
// It is for a store into which flushing is costly.
func (b *Batcher[T]) Unflushed(f func(pending iter.Seq2[When, *T])) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drainEarlier()
	f(func(yield func(When, *T) bool) {
		for batch := range stripe.Each(b.cells) {
			if batch.first <= batch.last && !yield(b.when(batch), &batch.Data) {
				return
			}
		}
	})
}
