package capacity_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/seeded"
)

// sweepOf has a step at concurrency 1, 2, 4 and so on for each rate. A negative rate missed its objectives.
func sweepOf(rates ...float64) *capacity.Sweep {
	var steps []capacity.Step
	for i, qps := range rates {
		steps = append(steps, capacity.Step{Concurrency: math.Ldexp(1, i), QPS: math.Abs(qps), Met: qps > 0})
	}
	return must(capacity.NewSweep(steps))
}

func TestLimitAndKnee(t *testing.T) {
	for name, c := range map[string]struct {
		sweep       *capacity.Sweep
		limit, knee float64 // in QPS; 0 for none
		says        string  // a regular expression
	}{
		"saturates":           {sweepOf(10, 20, 39, -40, -38), 39, 39, `limit: 39 QPS\D+4\b`},
		"still growing":       {sweepOf(10, 20, 40, 80), 80, 0, "limit: not reached"},
		"a pass above a miss": {sweepOf(10, -20, 40), 10, 0, `knee: +not reached`},
		"a cold first step":   {sweepOf(-10, 20, -40), 20, 0, `limit: 20 QPS\D+2\b`},
		"never met":           {sweepOf(-10, -10), 0, 10, "limit: no "},
		"no throughput":       {sweepOf(0, 0, 0, 0), 0, 0, "limit: no "},
		"zero value":          {&capacity.Sweep{}, 0, 0, "limit: no "},
	} {
		t.Run(name, func(t *testing.T) {
			limit, ok := c.sweep.Limit()
			assert.Equal(t, c.limit > 0, ok)
			assert.Equal(t, c.limit, limit.QPS)
			knee, ok := c.sweep.Knee()
			assert.Equal(t, c.knee > 0, ok)
			assert.Equal(t, c.knee, knee.QPS)
			assert.Regexp(t, c.says, c.sweep.String())
		})
	}
}

// A server that sheds its overload holds fewer requests in flight, so only Load orders the steps.
func TestSweepIsOrderedByLoad(t *testing.T) {
	sweep := must(capacity.NewSweep([]capacity.Step{
		{Load: 40, QPS: 12, Concurrency: 3},
		{Load: 20, QPS: 20, Concurrency: 8, Met: true},
		{Load: 10, QPS: 10, Concurrency: 2, Met: true},
	}))
	limit, _ := sweep.Limit()
	assert.Equal(t, 20.0, limit.Load)
}

func TestUSLRecoversItsCoefficients(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		want := capacity.USL{
			Alpha: float64(rapid.IntRange(0, 90).Draw(t, "alpha")) / 100,
			Beta:  float64(rapid.IntRange(0, 100).Draw(t, "beta")) / 1e4,
			Gamma: rapid.Float64Range(0.01, 1e5).Draw(t, "gamma"),
		}
		var rates []float64
		for n := 1.0; n <= 128; n *= 2 {
			rates = append(rates, want.QPS(n))
		}
		got, ok := sweepOf(rates...).USL()
		require.True(t, ok)
		require.InDelta(t, want.Alpha, got.Alpha, 1e-6)
		require.InDelta(t, want.Beta, got.Beta, 1e-8)
		require.InEpsilon(t, want.Gamma, got.Gamma, 1e-6)
		_, peaks := got.Peak()
		require.Equal(t, want.Beta > 0, peaks)
	})
}

func TestUSLStaysInBoundsOnAnyData(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		fit, ok := sweepOf(rapid.SliceOfN(rapid.Float64Range(1e-3, 1e4), 4, 10).Draw(t, "rates")...).USL()
		require.True(t, ok)
		require.True(t, fit.Alpha >= 0 && fit.Alpha <= 1 && fit.Beta >= 0 && fit.Gamma > 0 && fit.R2 >= 0 && fit.R2 <= 1, "%#v", fit)
		require.False(t, math.IsInf(fit.Gamma+fit.Beta, 0), "%#v", fit)
	})
}

func TestUSLShapes(t *testing.T) {
	assert.Contains(t, sweepOf(1, 2, 4, 8).String(), "linear")
	assert.Contains(t, sweepOf(1, 3, 9, 27).String(), "alpha 0, beta 0")
	assert.Regexp(t, `levels\D+7 QPS`, sweepOf(7, 7, 7, 7).String())
	_, ok := sweepOf(1, 2, 4).USL()
	assert.False(t, ok, "three points fit any three coefficients")
}

func BenchmarkUSL(b *testing.B) {
	sweep := sweepOf(5, 9.5, 17, 29, 42, 53, 55, 47)
	for b.Loop() {
		sweep.USL()
	}
}
