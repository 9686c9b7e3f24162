package quantile

import (
	"time"

	"github.com/inferlat/inferlat/internal/stripe"
)

// A Shared is a [Sketch] that any number of goroutines may add to and read.
// Writers that collide spread over up to eight sketches, however many cores there are.
//
// The zero value is ready to use. It must not be copied after first use.
type Shared struct {
	picker stripe.Picker
	cells  [8]stripe.Cell[Sketch]
}

// Add records d, as [Sketch.Add] does.
func (s *Shared) Add(d time.Duration) {
	c := &s.cells[s.picker.Pick(len(s.cells))]
	if !c.TryLock() {
		c = stripe.Collided(&s.picker, s.cells[:])
	}
	c.Value.Add(d)
	c.Unlock()
}

// Snapshot returns a Sketch of everything added so far.
func (s *Shared) Snapshot() *Sketch {
	var all Sketch
	for part := range stripe.Each(s.cells[:]) {
		all.Merge(part)
	}
	return &all
}
