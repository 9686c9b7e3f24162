package quantile_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/quantile"
)

const ms = time.Millisecond

func sketchOf(values ...time.Duration) *quantile.Sketch {
	var s quantile.Sketch
	for _, v := range values {
		s.Add(v)
	}
	return &s
}

func quantileOf(tb require.TestingT, s *quantile.Sketch, q float64) time.Duration {
	d, err := s.Quantile(q)
	require.NoError(tb, err)
	return d
}

func encoded(tb require.TestingT, s *quantile.Sketch) []byte {
	b, err := s.MarshalBinary()
	require.NoError(tb, err)
	return b
}

func TestQuantileIsTheNearestRank(t *testing.T) {
	five := sketchOf(1*ms, 2*ms, 3*ms, 4*ms, 5*ms)
	assert.InEpsilon(t, 3*ms, quantileOf(t, five, 0.5), 0.0055)
	assert.Equal(t, 5*ms, quantileOf(t, five, 0.9))

	oneSlow := sketchOf(append(slices.Repeat([]time.Duration{10 * ms}, 29), 5000*ms)...)
	assert.Equal(t, 5000*ms, quantileOf(t, oneSlow, 0.99))
}

func TestRankHasNoFloatError(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Q       string
		N, Rank uint64
	}](t, "nearest_rank") {
		q, err := strconv.ParseFloat(c.Q, 64)
		require.NoError(t, err)
		var s quantile.Sketch
		s.AddN(ms, c.Rank-1)
		s.Add(time.Second)
		s.AddN(time.Hour, c.N-c.Rank)
		percent := q * 100
		assert.InEpsilon(t, time.Second, quantileOf(t, &s, q), 0.0055, "%+v", c)
		assert.InEpsilon(t, time.Second, quantileOf(t, &s, percent/100), 0.0055, "%+v", c)
	}
}

func TestEqualValuesAreExact(t *testing.T) {
	for _, d := range []time.Duration{0, 1, 40, 123456789, time.Minute, math.MaxInt64} {
		for _, n := range []int{1, 100} {
			s := sketchOf(slices.Repeat([]time.Duration{d}, n)...)
			for _, q := range []float64{0, 0.01, 0.5, 0.99, 1} {
				assert.Equal(t, d, quantileOf(t, s, q))
			}
			assert.Equal(t, d, s.Mean())
		}
	}
}

func TestNoAnswerIsAnError(t *testing.T) {
	var empty quantile.Sketch
	_, err := empty.Quantile(0.5)
	require.ErrorIs(t, err, quantile.ErrEmpty)
	_, err = empty.ShareAtOrBelow(ms)
	require.ErrorIs(t, err, quantile.ErrEmpty)
	assert.Zero(t, empty.Mean())
	assert.Equal(t, "n=0", empty.String())

	for _, q := range []float64{99, -0.1, math.NaN(), math.Inf(1)} {
		_, err := sketchOf(ms).Quantile(q)
		assert.ErrorContains(t, err, "[0, 1]")
	}
}

func TestZeroAndNegativeValues(t *testing.T) {
	s := sketchOf(0, -5*ms, 9*ms)
	assert.Equal(t, []uint64{3, 2, 1}, []uint64{s.Count(), s.Zeros(), s.Negatives()})
	assert.Zero(t, quantileOf(t, s, 0.5))
	assert.Zero(t, s.Min())
	assert.Equal(t, 3*ms, s.Mean())
}

func TestMeanSurvivesASumPast292Years(t *testing.T) {
	var s quantile.Sketch
	s.AddN(30*time.Second, 10_000*3600*24)
	s.Merge(&s)
	assert.Equal(t, 30*time.Second, s.Mean())
	assert.InEpsilon(t, 2*30*10_000*3600*24.0, s.SumSeconds(), 1e-12)
	assert.Equal(t, time.Duration(math.MaxInt64-1), sketchOf(math.MaxInt64, math.MaxInt64-1, math.MaxInt64-2).Mean())
}

func TestPowersOfTwoCloseTheirBucket(t *testing.T) {
	for d, index := range map[time.Duration]int{250 * ms: -129, 500 * ms: -65, 1000 * ms: -1, 2000 * ms: 63} {
		want := []quantile.Bucket{{Index: index, Scale: 6, Count: 1}, {Index: index + 1, Scale: 6, Count: 1}}
		assert.Equal(t, want, slices.Collect(sketchOf(d, d+1).Buckets()), d)
	}
}

func TestEveryBucketHoldsWhatItsBoundsSay(t *testing.T) {
	for _, relativeError := range []float64{0.0014, 0.0055, 0.5} {
		s, err := quantile.New(relativeError)
		require.NoError(t, err)
		bucketOf := func(d time.Duration) quantile.Bucket {
			s.Reset()
			s.Add(d)
			return slices.Collect(s.Buckets())[0]
		}
		for d := time.Duration(1); d < 1<<53; {
			b := bucketOf(d)
			lo, hi := b.Bounds()
			require.Equal(t, d, lo)
			require.Equal(t, b, bucketOf(hi))
			require.InDelta(t, float64(b.Index)+0.5, math.Ldexp(math.Log2(d.Seconds()), b.Scale), 0.5+1e-9)
			require.InDelta(t, float64(b.Index)+0.5, math.Ldexp(math.Log2(hi.Seconds()), b.Scale), 0.5+1e-9)
			d = hi + 1
		}
	}
}

func TestNewPicksTheSmallestSketchThatIsAccurateEnough(t *testing.T) {
	for relativeError, scale := range map[float64]int{0.0014: 8, 0.005: 7, 0.0055: 6, 0.01: 6, 0.02: 5, 0.9: 0} {
		s, err := quantile.New(relativeError)
		require.NoError(t, err)
		assert.Equal(t, scale, s.Scale())
	}
	for _, relativeError := range []float64{0, 0.001, 1, -1, math.NaN()} {
		_, err := quantile.New(relativeError)
		assert.ErrorContains(t, err, "[0.0014, 1)")
	}
}

func TestMergeOfNothingAndOfItself(t *testing.T) {
	s, reset := sketchOf(0, 3*ms, 7*ms), sketchOf(1, time.Hour)
	reset.Reset()
	before := encoded(t, s)
	for _, nothing := range []*quantile.Sketch{nil, {}, reset} {
		s.Merge(nothing)
		assert.Equal(t, before, encoded(t, s))
	}
	reset.Merge(s)
	assert.Equal(t, before, encoded(t, reset))

	s.Merge(s)
	assert.Equal(t, encoded(t, sketchOf(0, 0, 3*ms, 3*ms, 7*ms, 7*ms)), encoded(t, s))
}

func TestCloneSharesNothing(t *testing.T) {
	s := sketchOf(3*ms, 7*ms)
	c := s.Clone()
	s.Add(5 * ms)
	assert.Equal(t, encoded(t, sketchOf(3*ms, 7*ms)), encoded(t, c))
}

func TestShareAtOrBelow(t *testing.T) {
	s := sketchOf(0, 10*ms, 20*ms, 30*ms)
	for d, want := range map[time.Duration]float64{-1: 0, 0: 0.25, 10*ms - 1: 0.25, 10 * ms: 0.5, 25 * ms: 0.75, 30*ms - 1: 0.75, 30 * ms: 1} {
		share, err := s.ShareAtOrBelow(d)
		require.NoError(t, err)
		assert.InDelta(t, want, share, 0, d)
	}
}

func TestIntervalMatchesExactRanks(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Q  string
		N  uint64
		Lo *uint64 `json:"lo_rank"`
		Hi *uint64 `json:"hi_rank"`
	}](t, "quantile_ci") {
		q, err := strconv.ParseFloat(c.Q, 64)
		require.NoError(t, err)
		// around returns the interval of a sketch in which only that rank is one second.
		around := func(rank *uint64) quantile.Interval {
			if rank == nil {
				rank = new(uint64(1))
			}
			var s quantile.Sketch
			s.AddN(ms, *rank-1)
			s.Add(time.Second)
			s.AddN(time.Hour, c.N-*rank)
			in, err := s.Interval(q, 0.95)
			require.NoError(t, err)
			return in
		}
		lower, upper := around(c.Lo), around(c.Hi)
		assert.Equal(t, c.Lo != nil, lower.HasLo, "%+v", c)
		assert.Equal(t, c.Hi != nil, upper.HasHi, "%+v", c)
		if lower.HasLo {
			assert.True(t, lower.Lo > 989*ms && lower.Lo <= time.Second, "%+v: %v", c, lower.Lo)
		}
		if upper.HasHi {
			assert.Equal(t, time.Second, upper.Hi, "%+v", c)
		}
	}
}

func TestIntervalOfAP99ClosesAt368Values(t *testing.T) {
	for n, closed := range map[int]bool{367: false, 368: true} {
		in, err := sketchOf(dataset.Latencies(1, n)...).Interval(0.99, 0.95)
		require.NoError(t, err)
		assert.Equal(t, closed, in.HasHi)
	}
	_, err := sketchOf(ms).Interval(0.99, 95)
	assert.ErrorContains(t, err, "confidence 95")
	assert.ErrorContains(t, err, "(0, 1)")
}

func TestAddDoesNotAllocateOnceWarm(t *testing.T) {
	values := dataset.Latencies(1, 1000)
	s := sketchOf(values...)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for _, v := range values {
			s.Add(v)
		}
	}))
}

func TestNilSketchReadsAsEmpty(t *testing.T) {
	var none *quantile.Sketch
	read := func(s *quantile.Sketch) string {
		_, noQuantile := s.Quantile(0.5)
		_, noShare := s.ShareAtOrBelow(ms)
		_, noInterval := s.Interval(0.5, 0.9)
		encoded, _ := s.MarshalBinary()
		return fmt.Sprint(s.Count(), s.Zeros(), s.Negatives(), s.Min(), s.Max(), s.Mean(), s.SumSeconds(), s.RelativeError(),
			noQuantile, noShare, noInterval, slices.Collect(s.Buckets()), s.Clone(), s.String(), string(encoded), s.DDSketch().GetCount())
	}
	assert.Equal(t, read(new(quantile.Sketch)), read(none))
}

func TestSketchHeldByValueMarshals(t *testing.T) {
	var in, out struct{ S quantile.Sketch }
	in.S.Add(ms)
	b, err := json.Marshal(in)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(b, &out))
	assert.Equal(t, ms, out.S.Max())
}
