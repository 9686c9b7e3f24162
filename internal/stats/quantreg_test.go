package stats

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/seeded"
)

// The best line passes through two points, or through one with a coefficient at 0, so trying
// them all finds it.
func TestQuantileFitFindsTheLeastLoss(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		q := rapid.SampledFrom([]float64{0.1, 0.5, 0.9, 0.99, 0.999}).Draw(t, "q")
		var x [][]float64
		var y []float64
		for range rapid.IntRange(1, 30).Draw(t, "n") {
			x = append(x, []float64{1, float64(rapid.IntRange(0, 20).Draw(t, "x"))})
			y = append(y, float64(rapid.IntRange(0, 1000).Draw(t, "y")))
		}
		least := pinball(x, y, q, []float64{0, 0})
		try := func(base, slope float64) {
			if base >= 0 && slope >= 0 && !math.IsInf(slope, 0) {
				least = min(least, pinball(x, y, q, []float64{base, slope}))
			}
		}
		for i := range x {
			try(y[i], 0)
			try(0, y[i]/x[i][1])
			for j := range i {
				slope := (y[i] - y[j]) / (x[i][1] - x[j][1])
				try(y[i]-slope*x[i][1], slope)
			}
		}
		b := QuantileFit(x, y, q)
		require.True(t, b[0] >= 0 && b[1] >= 0, "%v", b)
		require.InDelta(t, least, pinball(x, y, q, b), 1e-5, "%v", b)
	})
}

// noisy has a p99 of 0.1 + ln(100) x (0.01 + 0.002 x).
func noisy(n int) (x [][]float64, y []float64) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range n {
		v := 32 * rng.Float64()
		x, y = append(x, []float64{1, v}), append(y, 0.1+rng.ExpFloat64()*(0.01+0.002*v))
	}
	return x, y
}

func TestQuantileFitFollowsAWideningTail(t *testing.T) {
	x, y := noisy(30_000)
	b := QuantileFit(x, y, 0.99)
	assert.InEpsilonSlice(t, []float64{0.1 + 0.01*math.Log(100), 0.002 * math.Log(100)}, b, 0.05)
}

func TestMergingFarPointsLosesNothing(t *testing.T) {
	x, y := noisy(9000)
	for _, shape := range []func(i int) float64{
		func(i int) float64 { return y[i] },
		func(i int) float64 { return math.Round(10 * y[i]) },
		func(i int) float64 { return 0.2 + 0.015*x[i][1] },
		func(i int) float64 { return y[i] + float64(i/8990)*1000 },
	} {
		shaped := make([]float64, len(y))
		for i := range shaped {
			shaped[i] = shape(i)
		}
		for _, q := range []float64{0.5, 0.999} {
			held := make([]bool, 2)
			whole, merged := newInterior(x, shaped, q, held).solve(), unbounded(x, shaped, q, held)
			assert.InDelta(t, pinball(x, shaped, q, whole), pinball(x, shaped, q, merged), 1e-6)
		}
	}
}

func BenchmarkQuantileFit(b *testing.B) {
	x, y := noisy(100_000)
	for b.Loop() {
		QuantileFit(x, y, 0.99)
	}
}
