package stats

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func series(ys ...float64) []Point {
	points := make([]Point, len(ys))
	for i, y := range ys {
		points[i] = Point{X: float64(i), Y: y}
	}
	return points
}

func TestMannWhitney(t *testing.T) {
	// U = 25 of 25, variance 25 x 11 / 12: z = 12 / 4.7871.
	higher, lower := MannWhitney(series(1, 2, 3, 4, 5), series(6, 7, 8, 9, 10))
	assert.InDelta(t, 0.006093, higher, 1e-6)
	assert.Greater(t, lower, 0.99)

	// U = 13 of 16 and two ties of three, variance 16 / 12 x (9 - 48/56): z = 4.5 / 3.2950.
	higher, _ = MannWhitney(series(1, 2, 2, 3), series(2, 3, 3, 4))
	assert.InDelta(t, 0.08602, higher, 1e-5)

	for _, same := range [][]Point{nil, series(1, 1, 1)} {
		higher, lower = MannWhitney(same, same)
		assert.Equal(t, [2]float64{1, 1}, [2]float64{higher, lower})
	}
}

func TestMannKendall(t *testing.T) {
	// S = -45, variance 125: z = 44 / 11.180.
	rising, falling := MannKendall(series(10, 9, 8, 7, 6, 5, 4, 3, 2, 1))
	assert.InDelta(t, 4.152e-5, falling, 1e-8)
	assert.Greater(t, rising, 0.99)

	// S = 12 and three ties of two, variance (510 - 54) / 18: z = 11 / 5.0332.
	rising, _ = MannKendall(series(1, 1, 2, 2, 3, 3))
	assert.InDelta(t, 0.01443, rising, 1e-5)

	rising, falling = MannKendall(series(4, 4, 4, 4))
	assert.Equal(t, [2]float64{1, 1}, [2]float64{rising, falling})
}

func TestTheilSenIgnoresOutliers(t *testing.T) {
	slope, intercept := TheilSen(series(5, 7, 9, 900, 13, 15, 17, 19, -900, 23))
	assert.Equal(t, [2]float64{2, 5}, [2]float64{slope, intercept})
	slope, intercept = TheilSen([]Point{{1, 2}, {1, 4}})
	assert.Equal(t, [2]float64{0, 3}, [2]float64{slope, intercept})
}

func TestBlocks(t *testing.T) {
	assert.Equal(t, []Point{{1.5, 2}, {3.5, 6}}, Blocks(series(99, 1, 3, 5, 7), 2, Mean))
	assert.Empty(t, Blocks(series(1), 2, Mean))
	assert.Empty(t, Blocks(nil, 0, Mean))
}

func TestMomentsOfLargeValues(t *testing.T) {
	var m Moments
	assert.Zero(t, m.SquaredCV())
	for _, v := range []float64{2, 4, 4, 4, 5, 5, 7, 9} {
		m.Add(1e9 + v)
	}
	assert.InDelta(t, 1e9+5, m.Mean(), 1e-6)
	assert.InDelta(t, 4, m.Variance(), 1e-6)
}

func TestLeastSquaresSkipsARepeatedColumn(t *testing.T) {
	fit := NewLeastSquares(3)
	for x := range 5 {
		fit.Add([]float64{1, 2, float64(x)}, 3+0.5*float64(x), 1)
	}
	fit.Add([]float64{1, 2, 9}, 1000, 0)
	assert.InDeltaSlice(t, []float64{3, 0, 0.5}, fit.Solve(), 1e-12)
}
