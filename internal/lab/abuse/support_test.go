// Package abuse tries the whole library at and past its limits, under a memory cap.
package abuse

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/latency/latencyui"
)

func recorder(tb testing.TB, cfg latency.Config) *latency.Recorder {
	rec, err := latency.New(cfg)
	require.NoError(tb, err)
	return rec
}

func metrics(rec *latency.Recorder) http.Handler {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(latencyprom.NewCollector(rec, latencyprom.Config{MaxGroups: 10}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func get(tb testing.TB, h http.Handler, target string) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	assert.Equal(tb, http.StatusOK, w.Code)
	return w.Body.String()
}

// requireEveryOutputWorks stores, reports, scrapes and shows what rec has.
func requireEveryOutputWorks(t *testing.T, rec *latency.Recorder) {
	snap := rec.Snapshot()
	_, err := snap.MarshalBinary()
	require.NoError(t, err)
	require.NotEmpty(t, snap.String())
	get(t, metrics(rec), "/metrics")
	get(t, latencyui.Handler(rec), "/")
}

// keepReading runs each function in a goroutine of its own, every 20 ms, until stop is called.
func keepReading(readers ...func()) (stop func()) {
	var reading sync.WaitGroup
	var done atomic.Bool
	for _, read := range readers {
		reading.Go(func() {
			for !done.Load() {
				read()
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	return func() {
		done.Store(true)
		reading.Wait()
	}
}

func liveHeap() uint64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second one empties the pools
	runtime.ReadMemStats(&m)
	return m.HeapAlloc
}

// allocated returns how many bytes f allocates, whether or not it keeps them.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
