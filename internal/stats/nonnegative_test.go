package stats_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/stats"
)

// At the best non-negative fit, no unknown can grow with profit, and none above 0 can shrink.
func TestNonNegativeFitIsOptimal(t *testing.T) {
	const unknowns = 6
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		fit, doubled := stats.NewLeastSquares(unknowns), stats.NewLeastSquares(unknowns)
		xs, ys := make([][]float64, 30), make([]float64, 30)
		for i := range xs {
			u, v := random.Float64(), random.Float64()
			xs[i] = []float64{1, u, u * u, v, u * v, 2 * u} // the last repeats the second
			ys[i] = random.NormFloat64()/4 + u - v*v + 0.5
			fit.Add(xs[i], ys[i], 1)
		}
		b, gain := fit.SolveNonNegative(unknowns)

		slopes, wantGain := make([]float64, unknowns), 0.0
		for i, x := range xs {
			residual := ys[i]
			for j := range x {
				residual -= b[j] * x[j]
			}
			for j := range x {
				slopes[j] += residual * x[j]
			}
			wantGain += ys[i]*ys[i] - residual*residual
		}
		assert.InDelta(t, wantGain, gain, 1e-9)
		for j, slope := range slopes {
			assert.GreaterOrEqual(t, b[j], 0.0)
			assert.Less(t, slope, 1e-6)
			assert.InDelta(t, 0, slope*b[j], 1e-6)
		}

		doubled.AddScaled(fit, 2)
		halves, _ := doubled.SolveNonNegative(unknowns)
		assert.InDelta(t, b[0]/2, halves[0], 1e-9)
	}
}
