// Package abuse tries the whole library at and past its limits, under a memory cap.
package abuse

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyprom"
)

func recorder(tb testing.TB, cfg latency.Config) *latency.Recorder {
	rec, err := latency.New(cfg)
	require.NoError(tb, err)
	return rec
}

func metrics(rec *latency.Recorder) http.Handler {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(latencyprom.NewCollector(rec, latencyprom.Config{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func get(tb testing.TB, h http.Handler, target string) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	assert.Equal(tb, http.StatusOK, w.Code)
	return w.Body.String()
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
