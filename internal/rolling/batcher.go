package rolling

import (
	"iter"
	"sync"

	"github.com/inferlat/inferlat/internal/stripe"
)

// A Batcher stands in front of a store of time slots, so that concurrent writers rarely meet.
// They add to batches for the current slot, which go to the store when someone wants another slot
// or reads. The store is only touched with the Batcher's lock held.
type Batcher[T any] struct {
	picker stripe.Picker
	cells  []stripe.Cell[Batch[T]]
	mu     sync.Mutex // taken before any cell's
	flush  func(slot int64, batch *T)
}

// A Batch is what the writers of one stripe have added to one slot.
type Batch[T any] struct {
	Data  T
	slot  int64
	dirty bool
}

// NewBatcher returns a Batcher with a power of two of stripes. flush must move a batch into the
// store and leave it empty.
func NewBatcher[T any](stripes int, flush func(slot int64, batch *T)) *Batcher[T] {
	return &Batcher[T]{cells: make([]stripe.Cell[Batch[T]], stripes), flush: flush}
}

// Lock returns a batch for the slot, which the caller adds to and unlocks.
func (b *Batcher[T]) Lock(slot int64) *stripe.Cell[Batch[T]] {
	c := stripe.Lock(&b.picker, b.cells)
	if c.Value.slot != slot {
		c.Unlock()
		c = b.turn(slot)
	}
	c.Value.dirty = true
	return c
}

// turn moves every stripe to the slot, so that an idle one never holds on to an old batch.
func (b *Batcher[T]) turn(slot int64) *stripe.Cell[Batch[T]] {
	b.mu.Lock()
	defer b.mu.Unlock()
	for batch := range stripe.Each(b.cells) {
		if batch.slot != slot {
			b.drain(batch)
			batch.slot = slot
		}
	}
	b.cells[0].Lock()
	return &b.cells[0]
}

func (b *Batcher[T]) drain(batch *Batch[T]) {
	if batch.dirty {
		b.flush(batch.slot, &batch.Data)
		batch.dirty = false
	}
}

// Flushed calls f with the store locked and up to date.
func (b *Batcher[T]) Flushed(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for batch := range stripe.Each(b.cells) {
		b.drain(batch)
	}
	f()
}

// Unflushed calls f with the store locked, and with the batches that the store does not have yet.
// It is for a store into which flushing is costly.
func (b *Batcher[T]) Unflushed(f func(pending iter.Seq2[int64, *T])) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f(func(yield func(int64, *T) bool) {
		for batch := range stripe.Each(b.cells) {
			if batch.dirty && !yield(batch.slot, &batch.Data) {
				return
			}
		}
	})
}
