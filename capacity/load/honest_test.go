package load_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/sleep"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// hangsFrom returns a server on which n requests, from the given index on, run hang. The others take 2 ms.
func hangsFrom(first, n int, hang func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if i := load.Index(ctx); i >= first && i < first+n {
			return hang(ctx)
		}
		return sleep.For(ctx, 2*ms)
	}
}

func TestStuckWorkersFailARun(t *testing.T) {
	// So many requests succeed that 14 failures are within this target.
	lenient := []slo.Objective{{Name: "latency", Budget: slo.Budget{Base: 250 * ms}, Target: 0.99}}
	breaks := func(context.Context) error {
		time.Sleep(time.Minute)
		return errors.New("connection reset")
	}
	for name, tc := range map[string]struct {
		first   int
		hang    func(context.Context) error
		outcome span.Outcome
	}{
		"from the warm-up until they time out": {0, takes(time.Hour), span.Timeout},
		"from the warm-up until they break":    {0, breaks, span.Error},
		"from the warm-up until they answer":   {0, takes(time.Minute), span.OK},
		"from just after the warm-up":          {1000, takes(time.Hour), span.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := load.Config{Concurrency: 16, Warmup: 100 * ms, Duration: 3 * time.Second, Objectives: lenient}
				res, _ := run(t, cfg, hangsFrom(tc.first, 14, tc.hang))
				assert.Equal(t, slo.Met, res.Objectives[0].Verdict, "the objective alone does not show it")
				assert.EqualValues(t, 14, res.Objectives[0].EndToEnd.Bad)
				assert.GreaterOrEqual(t, res.Outcomes[tc.outcome], uint64(14))
				assert.EqualValues(t, 14, res.Stuck)
				assert.False(t, res.Met())
				assert.Regexp(t, `\b14 requests.*stuck`, res.String())
			})
		})
	}
}

func TestWorkersThatKeepTimingOutAreStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := load.Config{Duration: 20 * time.Second, Timeout: 2 * time.Second, Objectives: within250ms}
		res, _ := run(t, cfg, func(ctx context.Context) error {
			if load.Index(ctx)%200 == 199 {
				return takes(time.Hour)(ctx)
			}
			return takes(ms)(ctx)
		})
		assert.Equal(t, slo.Met, res.Objectives[0].Verdict)
		assert.EqualValues(t, 9, res.Stuck)
		assert.False(t, res.Met())
	})
}

func TestStuckWorkersFailAnAcceptanceCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var collector check.Collector
		cfg := load.Config{Concurrency: 16, Warmup: 100 * ms, Duration: 4 * time.Second, Sinks: []span.Sink{&collector}}
		_, err := load.Run(t.Context(), cfg, hangsFrom(0, 15, takes(time.Hour)))
		require.NoError(t, err)

		strict, err := check.Accept(check.Requirement{}, collector.Run())
		require.NoError(t, err)
		assert.Equal(t, slo.Missed, strict.Verdict, "the stuck requests are errors")

		saved, err := collector.Run().MarshalJSON()
		require.NoError(t, err)
		reopened, err := check.ParseRun(saved)
		require.NoError(t, err)
		assert.InDelta(t, 15, reopened.Concurrency, 0.1)
		lenient, err := check.Accept(check.Requirement{Concurrency: 16, MaxErrorRate: 0.01}, reopened)
		require.NoError(t, err)
		assert.Equal(t, slo.Missed, lenient.Verdict, "15 in flight, but none of them is load")
		assert.Contains(t, lenient.String(), "stuck")
	})
}

func TestSlowRequestsAreNotStuck(t *testing.T) {
	longStream := func(ctx context.Context) error {
		for range 600 {
			time.Sleep(10 * ms)
			span.FromContext(ctx).Chunk()
		}
		return nil
	}
	patient := []slo.Objective{{Name: "latency", Budget: slo.Budget{Base: time.Minute}, Target: 0.99}}
	for name, tc := range map[string]struct {
		cfg load.Config
		f   func(context.Context) error
	}{
		"all outlast the period": {load.Config{Schedule: load.Constant(5), Warmup: 5 * time.Second}, takes(13 * time.Second)},
		"a cold start":           {load.Config{Concurrency: 2, Warmup: time.Second}, hangsFrom(0, 1, takes(2100*ms))},
		"a cold start times out": {load.Config{Concurrency: 2, Warmup: time.Second, Timeout: 1500 * ms}, hangsFrom(0, 1, takes(time.Hour))},
		"one long stream":        {load.Config{Concurrency: 2, Warmup: ms}, hangsFrom(0, 1, longStream)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.cfg.Duration, tc.cfg.Objectives = 3*time.Second, patient
				res, _ := run(t, tc.cfg, tc.f)
				assert.Zero(t, res.Stuck)
				assert.True(t, res.Met())
			})
		})
	}
}

type invalidError struct{}

func (invalidError) Error() string         { return "400 Bad Request" }
func (invalidError) Outcome() span.Outcome { return span.Invalid }

func TestSearchStopsAtAServerThatAnswers400WhenFull(t *testing.T) {
	for _, objectives := range [][]slo.Objective{nil, {}} {
		synctest.Test(t, func(t *testing.T) {
			var running atomic.Int64
			cfg := load.Config{Schedule: load.Constant(1), Duration: 3 * time.Second, Objectives: objectives}
			results, err := load.Search(t.Context(), cfg, func(ctx context.Context) error {
				defer running.Add(-1)
				if running.Add(1) > 4 {
					return invalidError{}
				}
				return sleep.For(ctx, 100*ms)
			})
			require.NoError(t, err)
			best, ok := results.Best()
			require.True(t, ok)
			assert.InEpsilon(t, 40, best.Load, 0.05)
			assert.Contains(t, results.String(), "invalid")
		})
	}
}

// batching returns a server for 128 sequences, whose first token takes 300 ms and whose 250 to 850
// others take 14 ms, and 0.25 ms for each sequence. It looks at the batch only every 50 tokens.
func batching() func(context.Context) error {
	sequences := make(chan struct{}, 128)
	return func(ctx context.Context) error {
		sequences <- struct{}{}
		defer func() { <-sequences }()
		time.Sleep(300 * ms)
		span.FromContext(ctx).Chunk()
		for range 5 + rand.New(rand.NewPCG(1, uint64(load.Index(ctx)))).IntN(13) {
			time.Sleep(50 * (14*ms + time.Duration(len(sequences))*ms/4))
		}
		return nil
	}
}

func TestASearchOfLongRequests(t *testing.T) {
	cfg := load.Config{
		Schedule: load.Poisson(1, 1), Duration: 30 * time.Second,
		Objectives: []slo.Objective{{Name: "ttft", Budget: slo.Budget{Base: time.Second}, Target: 0.99}},
	}
	search := func(t *testing.T, cfg load.Config) (load.Results, *load.Result) {
		results, err := load.Search(t.Context(), cfg, batching())
		require.NoError(t, err)
		t.Log("\n", results)
		best, ok := results.Best()
		require.True(t, ok)
		assert.InEpsilon(t, best.Load, best.QPS, 0.1, "the limit is one figure")
		return results, best
	}
	t.Run("says that its runs were too short", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			results, best := search(t, cfg)
			assert.True(t, best.TooShort && results.TooShort())
			assert.Regexp(t, `too short.*limit`, results.String())
			assert.NotRegexp(t, `(?m)^knee:`, results.String())
		})
	})
	t.Run("settles", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			settling := cfg
			settling.Settle = true
			results, best := search(t, settling)
			assert.False(t, results.TooShort())
			assert.InEpsilon(t, 4.4, best.Load, 0.1)
			sweep, err := results.Sweep()
			require.NoError(t, err)
			knee, _ := sweep.Knee()
			assert.InEpsilon(t, 4.7, knee.QPS, 0.1)
			assert.Greater(t, best.Warmup, best.Total.Mean())
		})
	})
}

func TestSettleLeavesRunsOfShortRequestsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := load.Sweep(t.Context(), load.Config{Settle: true}, []float64{1, 2}, takes(100*ms))
		require.NoError(t, err)
		assert.Equal(t, 20*time.Second, time.Since(start))
	})
}

func TestAServerThatIsStillFillingIsNoOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := load.Config{Schedule: load.Constant(1), Objectives: []slo.Objective{}}
		results, err := load.Sweep(t.Context(), cfg, []float64{10}, takes(20*time.Second))
		require.NoError(t, err)
		assert.True(t, results[0].Overloaded && results.TooShort())

		cfg.Settle = true
		results, err = load.Sweep(t.Context(), cfg, []float64{10}, takes(20*time.Second))
		require.NoError(t, err)
		assert.False(t, results[0].Overloaded || results.TooShort())
		assert.InDelta(t, 10, results[0].QPS, 0.01)
	})
}
