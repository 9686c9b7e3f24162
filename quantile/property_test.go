package quantile_test

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/quantile"
)

// durations draws from the whole range, and from narrow ones in which buckets are shared.
func durations() *rapid.Generator[[]time.Duration] {
	between := func(lo, hi time.Duration) *rapid.Generator[time.Duration] {
		return rapid.Map(rapid.Int64Range(int64(lo), int64(hi)), func(ns int64) time.Duration { return time.Duration(ns) })
	}
	return rapid.SliceOfN(rapid.OneOf(between(0, math.MaxInt64), between(0, 500), between(240*ms, 260*ms)), 1, 200)
}

// drawSketch returns a sketch of the values, at an accuracy that it draws.
func drawSketch(t *rapid.T, values []time.Duration) *quantile.Sketch {
	s, err := quantile.New(rapid.SampledFrom([]float64{0.0014, 0.0055, 0.0055, 0.05, 0.4}).Draw(t, "error"))
	require.NoError(t, err)
	for _, v := range values {
		s.Add(v)
	}
	return s
}

func TestErrorBound(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		values := durations().Draw(t, "values")
		s := drawSketch(t, values)
		sorted, sum := slices.Sorted(slices.Values(values)), new(big.Int)
		for i, want := range sorted {
			got := quantileOf(t, s, float64(i+1)/float64(len(sorted)))
			require.InDelta(t, float64(want), float64(got), float64(want)*s.RelativeError()*(1+1e-9)+0.5)
			sum.Add(sum, big.NewInt(int64(want)))
		}
		require.Equal(t, sorted[0], s.Min())
		require.Equal(t, sorted[len(sorted)-1], s.Max())
		floor := sum.Div(sum, big.NewInt(int64(len(sorted)))).Int64()
		require.Contains(t, []int64{0, 1}, int64(s.Mean())-floor)
	})
}

func TestMergeInAnyOrderEqualsOneSketch(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(durations(), 1, 5).Draw(t, "parts")
		var sketches []*quantile.Sketch
		coarsest := 0.0
		for _, values := range parts {
			sketches = append(sketches, drawSketch(t, values))
			coarsest = max(coarsest, sketches[len(sketches)-1].RelativeError())
		}
		want, err := quantile.New(coarsest)
		require.NoError(t, err)
		for _, v := range slices.Concat(parts...) {
			want.Add(v)
		}

		sketches = rapid.Permutation(sketches).Draw(t, "order")
		for _, s := range sketches[1:] {
			sketches[0].Merge(s)
		}
		require.Equal(t, encoded(t, want), encoded(t, sketches[0]))
	})
}

func TestEncodingsRoundTrip(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		s := drawSketch(t, append(durations().Draw(t, "values"), -1))
		var fromBinary, fromJSON quantile.Sketch
		require.NoError(t, fromBinary.UnmarshalBinary(encoded(t, s)))
		j, err := json.Marshal(s)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(j, &fromJSON))
		for _, decoded := range []*quantile.Sketch{&fromBinary, &fromJSON} {
			require.Equal(t, slices.Collect(s.Buckets()), slices.Collect(decoded.Buckets()))
			require.Equal(t, encoded(t, s), encoded(t, decoded))
			require.Equal(t, s.String(), decoded.String())
		}
	})
}

func TestExactMatchesSorting(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		values := durations().Draw(t, "values")
		before, sorted := slices.Clone(values), slices.Sorted(slices.Values(values))
		rank := rapid.IntRange(1, len(values)).Draw(t, "rank")
		got, err := quantile.Exact(values, float64(rank)/float64(len(values)))
		require.NoError(t, err)
		require.Equal(t, sorted[rank-1], got)
		require.Equal(t, before, values)
	})
}
