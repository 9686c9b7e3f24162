package quantile

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
)

// A Window is a [Sketch] of the recent past. Values expire a tenth of the window at a time, so
// a snapshot covers between 90% and all of its length, and never more.
//
// Make one with [NewWindow]. Any number of goroutines may use it.
type Window struct {
	length time.Duration
	mu     sync.Mutex
	ring   rolling.Ring[Sketch]
}

// NewWindow returns a Window of the given length, which is at least a millisecond. 0 means 5 minutes.
func NewWindow(length time.Duration) (*Window, error) {
	length = cmp.Or(length, 5*time.Minute)
	if length < time.Millisecond {
		return nil, fmt.Errorf("quantile: window length %v is under 1ms", length)
	}
	return &Window{length: length, ring: rolling.NewWindow[Sketch](length)}, nil
}

// Add records d now.
func (w *Window) Add(d time.Duration) { w.AddAt(d, time.Now()) }

// AddAt records d at time t. It has no effect if the window has moved past t.
func (w *Window) AddAt(d time.Duration, t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.ring.At(t); s != nil {
		s.Add(d)
	}
}

// Snapshot returns a Sketch of the window that ends now.
func (w *Window) Snapshot() *Sketch { return w.SnapshotAt(time.Now()) }

// SnapshotAt returns a Sketch of the window that ends at t, for a replay that has reached t.
func (w *Window) SnapshotAt(t time.Time) *Sketch {
	w.mu.Lock()
	defer w.mu.Unlock()
	var all Sketch
	for _, s := range w.ring.Last(w.length, t) {
		all.Merge(s)
	}
	return &all
}
