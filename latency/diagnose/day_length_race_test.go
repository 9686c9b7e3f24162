//go:build race

package diagnose_test

import "time"

// The simulation has one goroutine, so the race detector only makes it ten times as slow.
const healthyFor = time.Hour
