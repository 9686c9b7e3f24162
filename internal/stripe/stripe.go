// Package stripe spreads concurrent writers over a fixed number of locked cells.
package stripe

import (
	"iter"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Cell is one lock and the value that it guards.
type Cell[T any] struct {
	sync.Mutex
	Value T
	_     [64]byte // keeps the next cell's lock off this one's cache lines
}

// A Picker sends each goroutine to a cell, the same one for as long as nobody else wants it.
//
// Goroutines are told apart by the address of their stack, hashed with a salt. The zero salt
// sends all of them to the first cell, so the others take no memory until two writers collide.
// Each collision draws a new salt, until the busy goroutines have a cell each.
type Picker struct {
	salt atomic.Uint64
	_    [56]byte // keeps the salt, which is mostly read, away from a lock
}

// Pick returns which of n cells is the caller's. It should try that one's lock, and call [Collided]
// if that fails. n is a power of two up to 256. A generic Pick would not be inlined.
func (p *Picker) Pick(n int) int {
	var local byte
	stack := uint64(uintptr(unsafe.Pointer(&local))) >> 11 // a stack is at least 2 KiB
	return int(stack*p.salt.Load()>>56) & (n - 1)
}

// Collided locks and returns a cell for a caller who found its own taken.
func Collided[T any](p *Picker, cells []Cell[T]) *Cell[T] {
	p.salt.Store(rand.Uint64())
	c := &cells[p.Pick(len(cells))]
	for range 2 * len(cells) {
		if c.TryLock() {
			return c
		}
		c = &cells[rand.IntN(len(cells))]
	}
	c.Lock()
	return c
}

// Each yields the value of each cell in turn, with its lock held.
func Each[T any](cells []Cell[T]) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range cells {
			cells[i].Lock()
			more := yield(&cells[i].Value)
			cells[i].Unlock()
			if !more {
				return
			}
		}
	}
}
