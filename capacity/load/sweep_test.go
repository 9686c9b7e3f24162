package load_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/slo"
)

var within250ms = []slo.Objective{{Name: "latency", Budget: slo.Budget{Base: 250 * ms}, Target: 0.99}}

func TestSweepOfWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []float64
		cfg := load.Config{
			Warmup: time.Second, Duration: 2 * time.Second, Objectives: within250ms,
			Progress: func(r *load.Result) { order = append(order, r.Load) },
		}
		loads := []float64{16, 1, 2, 4, 8}
		results, err := load.Sweep(t.Context(), cfg, loads, slots(4))
		require.NoError(t, err)
		assert.Equal(t, loads, order)
		for i, want := range []float64{10, 20, 40, 40, 40} {
			assert.InDelta(t, want, results[i].QPS, 1e-9)
		}
		best, _ := results.Best()
		assert.Same(t, results[3], best)
		sweep, err := results.Sweep()
		require.NoError(t, err)
		knee, _ := sweep.Knee()
		assert.InDelta(t, 4, knee.Load, 0)
		assert.Regexp(t, `16 workers +80 +40 +16 +400ms +400ms +400ms +not met\nlimit: 40 QPS\D+8\b`, results.String())
	})
}

// The default objectives leave out queue time, so a server that queues without limit always meets them.
func TestAnOverloadIsNoPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, err := load.Sweep(t.Context(), load.Config{Schedule: load.Constant(1)}, []float64{20, 40, 80}, slots(4))
		require.NoError(t, err)
		assert.True(t, results[2].Met())
		best, _ := results.Best()
		assert.Same(t, results[1], best)
		assert.Contains(t, results.String(), "met; overloaded")
	})
}

func TestSearch(t *testing.T) {
	for _, from := range []float64{1, 35, 300} {
		synctest.Test(t, func(t *testing.T) {
			cfg := load.Config{Schedule: load.Constant(from), Duration: 5 * time.Second, Objectives: within250ms}
			results, err := load.Search(t.Context(), cfg, slots(4))
			require.NoError(t, err)
			best, ok := results.Best()
			require.True(t, ok)
			assert.InEpsilon(t, 40, best.Load, 0.05, "from %v:\n%v", from, results)
			assert.LessOrEqual(t, len(results), 11)
		})
	}
}

func TestSearchEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := load.Config{Schedule: load.Constant(64), Requests: 10}
		results, err := load.Search(t.Context(), cfg, func(context.Context) error { return errors.New("broken") })
		require.NoError(t, err)
		assert.InDelta(t, 1, results[0].Load, 0)
		_, ok := results.Best()
		assert.False(t, ok)

		results, err = load.Search(t.Context(), cfg, func(context.Context) error { return nil })
		require.NoError(t, err)
		best, _ := results.Best()
		assert.InDelta(t, 64*4096, best.Load, 0)
		assert.Contains(t, results.String(), "limit: not reached")
	})
}

func TestInterruptedSweepKeepsTheCompleteRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		defer cancel()
		results, err := load.Sweep(ctx, load.Config{}, []float64{1, 2, 3, 4}, takes(time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Len(t, results, 2)
	})
}

func TestBadLoadsAreRefusedBeforeAnythingIsSent(t *testing.T) {
	never := func(context.Context) error {
		t.Error("a request was sent")
		return nil
	}
	for want, loads := range map[string][]float64{"no loads": nil, "1.5 workers": {1, 1.5}, "0 workers": {0}, "NaN workers": {math.NaN()}} {
		_, err := load.Sweep(t.Context(), load.Config{}, loads, never)
		assert.ErrorContains(t, err, want)
	}
	_, err := load.Sweep(t.Context(), load.Config{Schedule: load.Constant(1)}, []float64{1, -1}, never)
	assert.ErrorContains(t, err, "rate is -1")
	_, err = load.Search(t.Context(), load.Config{}, never)
	assert.ErrorContains(t, err, "needs a Schedule")
	_, err = load.Search(t.Context(), load.Config{Schedule: load.Constant(0)}, never)
	assert.ErrorContains(t, err, "rate is 0")
	_, ok := load.Results{}.Best()
	assert.False(t, ok)
}
