//go:build !race

// The race detector maps far more memory than it uses.

package abuse

import (
	"log"
	"runtime/debug"
	"syscall"
	"testing"
)

// TestMain has the kernel refuse this process more than 2 GiB, so a limit that does not hold
// kills the tests rather than the machine.
func TestMain(m *testing.M) {
	const limit = 2 << 30
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		log.Fatal("capping memory: ", err)
	}
	debug.SetMemoryLimit(limit / 2)
	m.Run()
}
