// Package nginx tests the findings against a real proxy and real sockets.
package nginx

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
)

func startNginx(t *testing.T, upstream, directives string) (url string) {
	url, _ = rig.Nginx(t, "access_log off;", fmt.Sprintf("location / { proxy_pass %s; %s }", upstream, directives))
	return url
}

// stream makes 24 streamed calls at once. With no objectives, a busy machine misses none.
func stream(t *testing.T, url string) *latency.Snapshot {
	rec, err := latency.New(latency.Config{Objectives: []slo.Objective{}})
	require.NoError(t, err)
	client := http.Client{Transport: latencyhttp.Transport(rec, new(http.Transport)), Timeout: time.Minute}
	defer client.CloseIdleConnections()
	var wg sync.WaitGroup
	for range 24 {
		wg.Go(func() {
			body := latencytest.Request{InputTokens: 100, OutputTokens: 60, Stream: true}.Body("")
			resp, err := client.Post(url+latencytest.ChatPath, "application/json", bytes.NewReader(body))
			if assert.NoError(t, err) {
				defer resp.Body.Close()
				_, err = io.Copy(io.Discard, resp.Body)
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	snap := rec.Snapshot()
	require.EqualValues(t, 24, snap.Rates.OK)
	return snap
}

func TestBufferingIsFoundOnlyWhenNginxBuffers(t *testing.T) {
	model := httptest.NewServer(latencytest.Simulate(latencytest.Simulation{Slots: 24, Gap: 25 * time.Millisecond}))
	defer model.Close()
	const gzip = "gzip on; gzip_types text/event-stream;"
	for name, c := range map[string]struct {
		directives string
		buffers    bool
	}{
		"proxy_buffering on":            {"proxy_buffering on;", true},
		"proxy_buffering off":           {"proxy_buffering off;", false},
		"proxy_buffering on, HTTP 1.1":  {"proxy_buffering on; proxy_http_version 1.1;", false},
		"proxy_buffering on, with gzip": {"proxy_buffering on; proxy_http_version 1.1;" + gzip, true},
		"proxy_buffering off with gzip": {"proxy_buffering off; proxy_http_version 1.1;" + gzip, false},
	} {
		t.Run(name, func(t *testing.T) {
			snap := stream(t, startNginx(t, model.URL, c.directives))
			calls, found := snap.SelectCalls("", ""), diagnose.Findings(snap)
			t.Logf("%d of %d chunks in bursts; TTFT %v\n%v", calls.BurstChunks, calls.Chunks, calls.TTFT, found)
			if c.buffers {
				require.NotEmpty(t, found)
				assert.Equal(t, diagnose.Buffering, found[0].Rule)
			} else { // a busy machine can cause a real stall, so only this rule is ruled out
				assert.False(t, slices.ContainsFunc(found, func(f diagnose.Finding) bool { return f.Rule == diagnose.Buffering }))
			}
		})
	}
}
