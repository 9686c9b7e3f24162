// Package sinktest has a sink for the tests of the middleware.
package sinktest

import (
	"runtime"
	"sync/atomic"

	"github.com/inferlat/inferlat/span"
)

// A Slow is a sink that lets other goroutines run for a while as it takes its one Record. A test can
// then see whether a caller waits for the sinks. It does not sleep, since fake time stands still while
// a goroutine waits for a lock.
type Slow struct {
	Began    chan struct{} // closed when the Record arrives
	Finished atomic.Bool   // set just before Observe returns
}

// NewSlow returns a Slow that has had no Record yet.
func NewSlow() *Slow { return &Slow{Began: make(chan struct{})} }

// Observe implements [span.Sink].
func (s *Slow) Observe(*span.Record) {
	close(s.Began)
	for range 10_000 {
		runtime.Gosched()
	}
	s.Finished.Store(true)
}
