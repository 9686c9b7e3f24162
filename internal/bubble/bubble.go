// Package bubble has help for tests that run under testing/synctest.
package bubble

import (
	"runtime"
	"testing"
)

// OneThread runs the rest of the test on one thread. The test must not be parallel.
//
// A test needs this if it sends many streams through an httputil.ReverseProxy in fake time. The proxy
// starts a timer that is already due for each stream, and Go 1.26's race detector crashes if two threads
// run such timers of one bubble at once (https://go.dev/issue/78156). It still finds races on one thread.
func OneThread(tb testing.TB) {
	before := runtime.GOMAXPROCS(1)
	tb.Cleanup(func() { runtime.GOMAXPROCS(before) })
}
