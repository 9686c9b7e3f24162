package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

// A period is some requests to a server on which they never wait, 5 seconds apart.
type period struct {
	requests, input int
	decode          float64 // ms for each output token
}

// rows returns the period as CSV with no header, from a start in seconds.
func (p period) rows(from int) string {
	random := rand.New(rand.NewPCG(uint64(from), 2))
	noise := func() float64 { return 0.9 + 0.2*random.Float64() }
	var b strings.Builder
	for i := range p.requests {
		input, output := p.input/2+random.IntN(p.input), 20+random.IntN(180)
		ttft := 30 + 0.2*float64(input)*noise()
		fmt.Fprintf(&b, "%d,%.1f,%.1f,%d,%d,ok\n", from+5*i, ttft+float64(output)*p.decode*noise(), ttft, input, output)
	}
	return b.String()
}

const periodHeader = "start_s,total_ms,ttft_ms,input_tokens,output_tokens,status\n"

func TestEveryWayToCompareFindsTheCause(t *testing.T) {
	slow.Test(t)
	usual := period{200, 1000, 10}
	for want, later := range map[string]period{"": {1000, 1000, 10}, "longer_inputs": {200, 3000, 10}, "slower_stage": {200, 1000, 20}} {
		before, after := write(t, periodHeader+usual.rows(0)), write(t, periodHeader+later.rows(1000))
		saved := filepath.Join(t.TempDir(), "before")
		asText(t, before, "-save", saved)
		for way, args := range map[string][]string{
			"two files":  {"-compare", before, after},
			"a snapshot": {"-compare", saved, after},
			"one file":   {"-split", "1000s", write(t, periodHeader+usual.rows(0)+later.rows(1000))},
			"no starts":  {"-compare", "-map", "ignore=start_s", before, after},
		} {
			r := asJSON(t, args...)
			assert.Equal(t, usual.requests, r.Comparison.Before.Series[0].Outcomes["ok"], way)
			assert.Equal(t, later.requests, r.Series[0].Outcomes["ok"], way)
			var got string
			if len(r.Comparison.Changes) > 0 {
				got = r.Comparison.Changes[0].Rule
			}
			assert.Equal(t, want, got, way)
		}
	}
}

func TestTooFewRequestsAreNotCalledUnchanged(t *testing.T) {
	args := []string{"-compare", write(t, periodHeader+period{19, 1000, 10}.rows(0)), write(t, periodHeader+period{100, 1000, 90}.rows(0))}
	require.True(t, asJSON(t, args...).Comparison.TooFew)
	assert.NotContains(t, asText(t, args...), "No change")
}

func TestFailedRequestsAreNotEnoughToCompare(t *testing.T) {
	mostlyFailed := func(totalMS string) string {
		return write(t, "total_ms,outcome\n"+strings.Repeat(totalMS+",ok\n", 15)+strings.Repeat("5,error\n", 85))
	}
	args := []string{"-compare", mostlyFailed("100"), mostlyFailed("1000")}
	assert.True(t, asJSON(t, args...).Comparison.TooFew)
	assert.NotContains(t, asText(t, args...), "No change")

	healthy := write(t, "total_ms,outcome\n"+strings.Repeat("100,ok\n", 100))
	changes := asJSON(t, "-compare", healthy, mostlyFailed("100")).Comparison.Changes
	require.Len(t, changes, 1)
	assert.Equal(t, "more_failures", changes[0].Rule)
}
