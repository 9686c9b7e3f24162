package rolling

import (
	"iter"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/stripe"
)

// A Batcher stands in front of a store of time slots, so that concurrent writers rarely wait for each
// other. Each writer adds to one of a few batches for the current slot. The batches go to the store when
// a writer wants another slot, or when someone reads. The store is only touched with the Batcher's lock held.
//
// Writers give times as offsets on the Batcher's Grid, which are much cheaper to compare than Times.
type Batcher[T any] struct {
	Grid

	// Narrow, unless nil, splits slots further. It returns a range around an offset, and a batch then
	// covers only the part of its slot that is in that range. It is called with the lock held.
	Narrow func(at time.Duration) (from, to time.Duration)

	cells  []stripe.Cell[Batch[T]]
	flush  func(When, *T)
	picker stripe.Picker

	mu        sync.Mutex    // guards the store and the fields below; it is taken before any cell's lock
	from, to  time.Duration // the current slot, which the batch in every cell is for
	backdated []Batch[T]    // what Backdate has added during the current slot
}

// A Batch is what the writers of one stripe have added to one slot. Each call of [Batcher.Lock] or
// [Batcher.Backdate] is one event.
type Batch[T any] struct {
	from, to    time.Duration // the slot
	first, last time.Duration // the earliest and the latest event; last < first while there are none
	events      uint64
	Data        T
}

// reset leaves the batch with no events. Any offset in its slot then replaces both first and last.
func (b *Batch[T]) reset() {
	b.first, b.last = b.to, b.from-1
	b.events = 0
}

// When says when the events of a batch happened.
type When struct {
	Extent           // from the earliest event to the latest
	Middle time.Time // the middle of the batch's slot, which is safely inside the slot of any coarser grid
	Events uint64    // the number of events
}

// NewBatcher returns a Batcher with that many stripes, which must be a power of two. flush must move
// a batch's data into the store, and leave the data empty.
func NewBatcher[T any](g Grid, stripes int, flush func(When, *T)) *Batcher[T] {
	b := &Batcher[T]{Grid: g, cells: make([]stripe.Cell[Batch[T]], stripes), flush: flush}
	for batch := range stripe.Each(b.cells) {
		batch.last = -1
	}
	return b
}

// Lock counts an event at an offset, and returns a locked cell whose batch is for that offset's slot.
// The caller adds to the batch's Data, and unlocks the cell.
func (b *Batcher[T]) Lock(at time.Duration) *stripe.Cell[Batch[T]] {
	c := &b.cells[b.picker.Pick(len(b.cells))]
	if !c.TryLock() {
		c = stripe.Collided(&b.picker, b.cells)
	}
	if at < c.Value.from || at >= c.Value.to {
		c.Unlock()
		c = b.moveAndLock(at)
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
		b.slot(at) // Narrow may lay out its ranges from the first offset that it sees, so show it the earlier one first.
		b.moveTo(now)
	}
	batch := b.backdatedBatch(at)
	batch.first, batch.last = min(batch.first, at), max(batch.last, at)
	batch.events++
	add(&batch.Data)
}

// backdatedBatch returns the backdated batch for the slot that holds an offset, and adds one if need be.
func (b *Batcher[T]) backdatedBatch(at time.Duration) *Batch[T] {
	const maxBatches = 32
	for i := range b.backdated {
		if batch := &b.backdated[i]; at >= batch.from && at < batch.to {
			return batch
		}
	}
	if len(b.backdated) == maxBatches {
		b.drainBackdated()
	}
	from, to := b.slot(at)
	b.backdated = append(b.backdated, Batch[T]{from: from, to: to, first: at, last: at})
	return &b.backdated[len(b.backdated)-1]
}

func (b *Batcher[T]) drainBackdated() {
	for i := range b.backdated {
		b.drain(&b.backdated[i])
	}
	b.backdated = b.backdated[:0]
}

// slot returns the range of offsets that a batch which holds at may cover.
func (b *Batcher[T]) slot(at time.Duration) (from, to time.Duration) {
	from, to = Around(at, b.width)
	if b.Narrow != nil {
		lo, hi := b.Narrow(at)
		from, to = max(from, lo), min(to, hi)
	}
	return from, to
}

// moveAndLock makes the slot that holds an offset the current one, and returns a locked cell for it.
func (b *Batcher[T]) moveAndLock(at time.Duration) *stripe.Cell[Batch[T]] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.moveTo(at)
	b.cells[0].Lock()
	return &b.cells[0]
}

// moveTo moves every stripe to a slot, so that an idle one never holds on to an old batch.
func (b *Batcher[T]) moveTo(at time.Duration) {
	b.drainBackdated()
	b.from, b.to = b.slot(at)
	for batch := range stripe.Each(b.cells) {
		if batch.from != b.from || batch.to != b.to {
			b.drain(batch)
			batch.from, batch.to = b.from, b.to
			batch.reset()
		}
	}
}

// drain moves a batch into the store, unless it is empty.
func (b *Batcher[T]) drain(batch *Batch[T]) {
	if batch.first <= batch.last {
		b.flush(b.when(batch), &batch.Data)
		batch.reset()
	}
}

func (b *Batcher[T]) when(batch *Batch[T]) When {
	return When{
		Extent: Extent{b.Time(batch.first), b.Time(batch.last)},
		Middle: b.Time(batch.from + (batch.to-batch.from)/2),
		Events: batch.events,
	}
}

// Flushed calls f with the store locked and up to date.
func (b *Batcher[T]) Flushed(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drainBackdated()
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
	b.drainBackdated()
	f(func(yield func(When, *T) bool) {
		for batch := range stripe.Each(b.cells) {
			if batch.first <= batch.last && !yield(b.when(batch), &batch.Data) {
				return
			}
		}
	})
}
