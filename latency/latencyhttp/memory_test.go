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
	allocs := func(next http.HandlerFunc) float64 {
		h, w, r := latencyhttp.Handler(recorder(t), next), discard{http.Header{}}, post(t.Context())
		return testing.AllocsPerRun(200, func() { h.ServeHTTP(w, r) })
	}
	const slack = 2 // for the Recorder's samples
	assert.LessOrEqual(t, allocs(empty), 3.0)
	assert.LessOrEqual(t, allocs(streamOf(200)), allocs(streamOf(5))+slack, "a chunk allocates nothing")
}
