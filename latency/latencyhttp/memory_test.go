//go:build !race

// The race detector changes what is allocated, and makes pools drop things.

package latencyhttp_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/latency/latencyhttp"
)

func TestAllocations(t *testing.T) {
	allocs := func(runs int, next http.HandlerFunc) float64 {
		h, w, r := latencyhttp.Handler(recorder(t), next), discard{http.Header{}}, post(t.Context())
		return testing.AllocsPerRun(runs, func() { h.ServeHTTP(w, r) })
	}
	const slack = 2 // for the Recorder's samples
	assert.EqualValues(t, 1, allocs(20_000, empty), "after so many requests, few are kept as samples")
	assert.LessOrEqual(t, allocs(200, streamOf(200)), allocs(200, streamOf(5))+slack, "a chunk allocates nothing")
}
