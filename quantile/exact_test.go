package quantile_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/quantile"
)

func TestInterpolatedLiesBetweenTwoValues(t *testing.T) {
	for q, want := range map[float64]float64{0: 1, 0.5: 3, 0.9: 4.6, 0.99: 4.96, 1: 5} {
		got, err := quantile.Interpolated([]float64{5, 3, 1, 4, 2}, q)
		require.NoError(t, err)
		assert.InDelta(t, want, got, 1e-12)
	}
	got, err := quantile.Interpolated([]time.Duration{math.MaxInt64 - 1, math.MaxInt64}, 0.5)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, got, time.Duration(math.MaxInt64-1))
}

func TestSlicesWithNoAnswerAreAnError(t *testing.T) {
	for _, f := range []func([]float64, float64) (float64, error){quantile.Exact[float64], quantile.Interpolated[float64]} {
		_, err := f(nil, 0.5)
		require.ErrorIs(t, err, quantile.ErrEmpty)
		_, err = f([]float64{1}, 99)
		require.ErrorContains(t, err, "99")
		require.ErrorContains(t, err, "[0, 1]")
		_, err = f([]float64{1, math.NaN(), 2}, 0.5)
		require.ErrorContains(t, err, "NaN")
	}
}
