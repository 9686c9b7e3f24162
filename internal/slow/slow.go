// Package slow marks the long tests, such as simulations, whose result does not depend on goroutines
// or on the platform. CI runs them once, and passes -short under the race detector and on 386.
package slow

import "testing"

// Test skips the test under -short.
func Test(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("it takes seconds, and -short is set")
	}
}
