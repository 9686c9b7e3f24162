//go:build unix

package main

import (
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This test is not parallel, since every gateway in the process gets the signal.
func TestSIGHUPReopensTheRecords(t *testing.T) {
	url, _ := echo(t)
	p := start(t, "-upstream", url)
	fetch(t, http.MethodPost, p.url, "bad")
	p.awaitRecords("served", 1)

	rotated := &process{t: t, records: p.records + ".1"}
	require.NoError(t, os.Rename(p.records, rotated.records))
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	p.awaitLog("msg=reopened")
	fetch(t, http.MethodPost, p.url, "good")
	assert.Equal(t, []string{"ok"}, p.awaitOutcomes(1))
	assert.Equal(t, []string{"invalid"}, rotated.awaitOutcomes(1))
}
