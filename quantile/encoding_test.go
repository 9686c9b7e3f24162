package quantile_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/quantile"
)

func smallSketch() *quantile.Sketch { return sketchOf(-1, 0, 100*ms, 101*ms, 101*ms, 110*ms, 120*ms) }

func marshalJSON(tb testing.TB, s *quantile.Sketch) []byte {
	b, err := json.Marshal(s)
	require.NoError(tb, err)
	return b
}

func TestDamagedEncodingsChangeNothing(t *testing.T) {
	s := sketchOf(time.Hour)
	before := encoded(t, s)
	for how, b := range wiretest.Damaged(encoded(t, smallSketch())) {
		require.Error(t, s.UnmarshalBinary(b), how)
	}
	valid := marshalJSON(t, smallSketch())
	for how, b := range wiretest.Damaged(valid) {
		require.Error(t, s.UnmarshalJSON(b), "%s: %s", how, b)
	}
	require.ErrorContains(t, s.UnmarshalBinary(wiretest.Newer(before)), "format version 99")
	require.ErrorContains(t, s.UnmarshalJSON(bytes.Replace(valid, []byte(`"version":1`), []byte(`"version":2`), 1)), "format version 2")
	assert.Equal(t, before, encoded(t, s))
}

func TestEmptySketchRoundTrips(t *testing.T) {
	s := sketchOf(ms)
	require.NoError(t, s.UnmarshalBinary(encoded(t, sketchOf())))
	assert.Zero(t, s.Count())
	s.Add(ms)
	require.NoError(t, s.UnmarshalJSON(marshalJSON(t, sketchOf())))
	assert.Zero(t, s.Count())
}

func TestVersion1Opens(t *testing.T) {
	var fromBinary, fromJSON quantile.Sketch
	require.NoError(t, fromBinary.UnmarshalBinary(wiretest.Stored(t, "sketch-v1.bin", encoded(t, smallSketch()))))
	require.NoError(t, fromJSON.UnmarshalJSON(wiretest.Stored(t, "sketch-v1.json", marshalJSON(t, smallSketch()))))
	assert.Equal(t, encoded(t, smallSketch()), encoded(t, &fromBinary))
	assert.Equal(t, encoded(t, smallSketch()), encoded(t, &fromJSON))
}

// requireUsable checks that a decoded sketch answers in order and can be stored again.
func requireUsable(t *testing.T, s *quantile.Sketch) {
	require.NoError(t, new(quantile.Sketch).UnmarshalBinary(encoded(t, s)))
	if s.Count() > 0 {
		require.True(t, slices.IsSorted([]time.Duration{s.Min(), quantileOf(t, s, 0.1), quantileOf(t, s, 0.5), quantileOf(t, s, 0.99), s.Max()}))
	}
}

func FuzzUnmarshalBinary(f *testing.F) {
	for _, s := range []*quantile.Sketch{sketchOf(), smallSketch(), sketchOf(1, 1<<62)} {
		f.Add(encoded(f, s))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var s quantile.Sketch
		if s.UnmarshalBinary(wiretest.Seal(b)) == nil {
			requireUsable(t, &s)
		}
	})
}

func FuzzUnmarshalJSON(f *testing.F) {
	f.Add(marshalJSON(f, sketchOf()))
	f.Add(marshalJSON(f, smallSketch()))
	f.Fuzz(func(t *testing.T, b []byte) {
		var s quantile.Sketch
		if s.UnmarshalJSON(b) == nil {
			requireUsable(t, &s)
		}
	})
}

func TestDDSketchKeepsTheBuckets(t *testing.T) {
	s := sketchOf(append(dataset.Latencies(1, 1000), 0, 500*ms)...)
	d := s.DDSketch()
	median, err := d.GetValueAtQuantile(0.5)
	require.NoError(t, err)
	assert.InEpsilon(t, quantileOf(t, s, 0.5).Seconds(), median, 1e-6)

	back, err := quantile.FromDDSketch(d)
	require.NoError(t, err)
	assert.Equal(t, slices.Collect(s.Buckets()), slices.Collect(back.Buckets()))
	assert.Equal(t, s.Zeros(), back.Zeros())
	assert.True(t, sketchOf().DDSketch().IsEmpty())
}

func TestFromDDSketchOfAnotherMapping(t *testing.T) {
	d, err := ddsketch.NewDefaultDDSketch(0.01)
	require.NoError(t, err)
	values := dataset.Latencies(1, 1000)
	for _, v := range values {
		require.NoError(t, d.Add(v.Seconds()))
	}
	s, err := quantile.FromDDSketch(d)
	require.NoError(t, err)
	want, err := quantile.Exact(values, 0.99)
	require.NoError(t, err)
	assert.InEpsilon(t, want, quantileOf(t, s, 0.99), 0.0156)

	require.NoError(t, d.AddWithCount(1, 0.5))
	_, err = quantile.FromDDSketch(d)
	require.ErrorContains(t, err, "whole")
	_, err = quantile.FromDDSketch(nil)
	require.Error(t, err)
}

func TestAResetSketchDecodesIntoItsOwnMemory(t *testing.T) {
	wide := encoded(t, sketchOf(time.Microsecond, time.Hour))
	s := sketchOf(time.Nanosecond, time.Second, 100*time.Hour)
	reusing := testing.AllocsPerRun(10, func() {
		s.Reset()
		require.NoError(t, s.UnmarshalBinary(wide))
	})
	fresh := testing.AllocsPerRun(10, func() {
		*s = quantile.Sketch{}
		require.NoError(t, s.UnmarshalBinary(wide))
	})
	assert.Less(t, reusing, fresh)

	s.Reset()
	require.Error(t, s.UnmarshalBinary(wiretest.Seal(wide[:len(wide)-1:len(wide)-1])), "it fails after some buckets are filled")
	assert.Zero(t, s.Count())
	require.NoError(t, s.UnmarshalBinary(encoded(t, smallSketch())))
	assert.Equal(t, encoded(t, smallSketch()), encoded(t, s))
}
