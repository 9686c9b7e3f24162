package quantile_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/quantile"
)

func TestSharedLosesNothing(t *testing.T) {
	values := dataset.Latencies(1, 80_000)
	var shared quantile.Shared
	var wg sync.WaitGroup
	for part := range slices.Chunk(values, 5000) {
		wg.Go(func() {
			for _, v := range part {
				shared.Add(v)
			}
			assert.GreaterOrEqual(t, shared.Snapshot().Count(), uint64(len(part)))
		})
	}
	wg.Wait()
	assert.Equal(t, encoded(t, sketchOf(values...)), encoded(t, shared.Snapshot()))
}

func TestReadsDoNotWrite(t *testing.T) {
	s := sketchOf(dataset.Latencies(1, 1000)...)
	want := s.String()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { assert.Equal(t, want, s.Clone().String()) })
		wg.Go(func() { assert.Equal(t, want, s.String()) })
	}
	wg.Wait()
}

func TestWindowForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, err := quantile.NewWindow(time.Minute)
		require.NoError(t, err)
		w.Add(time.Hour)
		time.Sleep(53 * time.Second)
		w.Add(ms)
		assert.Equal(t, time.Hour, w.Snapshot().Max())
		time.Sleep(7 * time.Second)
		assert.Equal(t, ms, w.Snapshot().Max())
		time.Sleep(time.Minute)
		assert.Zero(t, w.Snapshot().Count(), "idle for longer than the window")
	})
}

func TestWindowFollowsGivenTimes(t *testing.T) {
	w, err := quantile.NewWindow(time.Minute)
	require.NoError(t, err)
	then := time.Date(2020, 1, 1, 0, 0, 1, 0, time.UTC)
	w.AddAt(ms, then)
	w.AddAt(time.Hour, then.Add(-2*time.Minute))
	assert.Equal(t, ms, w.SnapshotAt(then).Max())
	assert.Zero(t, w.Snapshot().Count())

	for i := range time.Duration(10) {
		w.AddAt(time.Hour, time.Now().Add(24*time.Hour+i*6*time.Second))
	}
	w.Add(2 * ms)
	assert.Equal(t, 2*ms, w.Snapshot().Max(), "wrong timestamps neither show nor block")

	_, err = quantile.NewWindow(-time.Second)
	assert.ErrorContains(t, err, "under 1ms")
}
