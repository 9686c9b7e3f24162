//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asCommand is the environment variable that makes the test binary run as the command.
const asCommand = "LOADTEST_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	m.Run()
}

// Ctrl-C goes to every process of a pipeline, so a tee is gone before the report is printed.
func TestAnInterruptedPipelineStillWritesItsFiles(t *testing.T) {
	var seen atomic.Int64
	running := make(chan struct{})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if seen.Add(1) == 6 {
			close(running)
		}
		w.Header().Set("Content-Type", events)
		fmt.Fprint(w, whole)
	}))
	tee, stdout, err := os.Pipe()
	require.NoError(t, err)
	defer stdout.Close()
	snapshot, records, page := write(t, ""), write(t, ""), write(t, "")
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-url", url, "-concurrency", "1", "-duration", "20s", "-token-range", "8",
		"-save", snapshot, "-records", records, "-html", page)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{asCommand + "=1"}, stdout, stdout
	require.NoError(t, cmd.Start())

	<-running
	require.NoError(t, tee.Close())
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	assert.Equal(t, interrupted, cmd.ProcessState.ExitCode())
	assert.NotEmpty(t, read(t, snapshot))
	assert.GreaterOrEqual(t, strings.Count(read(t, records), "\n"), 5)
	assert.Contains(t, read(t, page), "INTERRUPTED")
}
