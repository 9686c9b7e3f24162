package load_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/sleep"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// takes returns a server with no limit whose every request takes d.
func takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return sleep.For(ctx, d) }
}

// slots returns a server whose requests hold one of n slots for 100 ms, so it does 10n QPS.
func slots(n int) func(context.Context) error {
	server := latencytest.Simulate(latencytest.Simulation{Slots: n, Prefill: ms})
	return func(ctx context.Context) error {
		return server.Serve(ctx, latencytest.Request{InputTokens: 100, OutputTokens: 1, Stream: true})
	}
}

// run returns the result and the Records in the order of their ends.
func run(t *testing.T, cfg load.Config, f func(context.Context) error) (*load.Result, []*span.Record) {
	t.Helper()
	var mu sync.Mutex
	var records []*span.Record
	cfg.Sinks = []span.Sink{span.SinkFunc(func(r *span.Record) {
		mu.Lock()
		defer mu.Unlock()
		records = append(records, r.Clone())
	})}
	res, err := load.Run(t.Context(), cfg, f)
	require.NoError(t, err)
	require.Len(t, records, int(res.Sent))
	return res, records
}

// sendTimes returns when each measured request was planned.
func sendTimes(t *testing.T, cfg load.Config) (times []time.Duration) {
	t.Helper()
	start := time.Now()
	_, records := run(t, cfg, takes(1))
	for _, r := range records {
		times = append(times, r.Start.Sub(start))
	}
	return times
}

func TestAStallShowsInEveryRequestThatItHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := load.Config{Schedule: load.Constant(10), Concurrency: 1, Duration: time.Second}
		res, records := run(t, cfg, func(ctx context.Context) error {
			if load.Index(ctx) == 0 {
				time.Sleep(time.Second)
			}
			return nil
		})
		require.Len(t, records, 10)
		for i, r := range records {
			assert.Equal(t, time.Duration(1000-100*i)*ms, r.Total)
		}
		assert.Equal(t, uint64(8), res.Objectives[0].QueueExcluded.Bad, "leaving out queue time must not forgive it")
		assert.Equal(t, uint64(9), res.Held)
		assert.Zero(t, res.Lag.Max())
		assert.True(t, res.FellBehind())
		assert.Regexp(t, `\b9 sends.*limit`, res.String())
	})
}

func TestSchedules(t *testing.T) {
	trace := load.Trace([]time.Duration{5000 * ms, 5100 * ms, 5100 * ms, 6000 * ms})
	for name, tc := range map[string]struct {
		cfg  load.Config
		want []time.Duration
	}{
		"constant":       {load.Config{Schedule: load.Constant(4), Duration: time.Second}, []time.Duration{0, 250 * ms, 500 * ms, 750 * ms}},
		"requests first": {load.Config{Schedule: load.Constant(4), Duration: time.Second, Requests: 2}, []time.Duration{0, 250 * ms}},
		"warm-up":        {load.Config{Schedule: load.Constant(4), Warmup: time.Second, Requests: 2}, []time.Duration{1000 * ms, 1250 * ms}},
		"trace":          {load.Config{Schedule: trace}, []time.Duration{0, 100 * ms, 100 * ms, 1000 * ms}},
		"trace, faster":  {load.Config{Schedule: trace.WithRate(2 * trace.Rate())}, []time.Duration{0, 50 * ms, 50 * ms, 500 * ms}},
		"trace, cut":     {load.Config{Schedule: trace, Duration: 500 * ms}, []time.Duration{0, 100 * ms, 100 * ms}},
		"burst": {
			load.Config{Schedule: load.Constant(2), Warmup: time.Second, Duration: 2 * time.Second, Burst: load.Burst{Start: 500 * ms, Length: 500 * ms}},
			[]time.Duration{1000 * ms, 1500 * ms, 1750 * ms, 2000 * ms, 2500 * ms},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { assert.Equal(t, tc.want, sendTimes(t, tc.cfg)) })
		})
	}
}

func TestPoisson(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := load.Config{Schedule: load.Poisson(50, 1), Requests: 5000}
		times := sendTimes(t, cfg)
		var gaps stats.Moments
		for i := 1; i < len(times); i++ {
			gaps.Add((times[i] - times[i-1]).Seconds())
		}
		assert.InEpsilon(t, 1.0/50, gaps.Mean(), 0.05)
		assert.InEpsilon(t, 1, gaps.SquaredCV(), 0.1)
		assert.Equal(t, times, sendTimes(t, cfg))
		cfg.Schedule = load.Poisson(50, 2)
		assert.NotEqual(t, times, sendTimes(t, cfg))
	})
}

func TestRates(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg                       load.Config
		sent                      uint64
		period                    time.Duration
		offered, qps, concurrency float64
	}{
		"the zero config": {load.Config{}, 100, 10 * time.Second, 10, 10, 1},
		"closed":          {load.Config{Concurrency: 8, Warmup: time.Second, Duration: time.Second}, 40, time.Second, 40, 40, 8},
		"closed, counted": {load.Config{Concurrency: 4, Requests: 12}, 12, 300 * ms, 40, 40, 4},
		"open":            {load.Config{Schedule: load.Constant(20), Warmup: time.Second, Duration: time.Second}, 20, time.Second, 20, 20, 2},
		"open, counted":   {load.Config{Schedule: load.Constant(2), Requests: 2}, 2, time.Second, 2, 2, 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				res, _ := run(t, tc.cfg, slots(4))
				assert.Equal(t, tc.sent, res.Sent)
				assert.Equal(t, tc.period, res.Period)
				assert.InDelta(t, tc.offered, res.Offered, 1e-9)
				assert.InDelta(t, tc.qps, res.QPS, 1e-9)
				assert.InDelta(t, tc.concurrency, res.Concurrency, 1e-9)
				assert.Equal(t, res.Sent, res.TTFT.Count())
				assert.True(t, res.Met())
				assert.False(t, res.FellBehind() || res.Overloaded)
			})
		})
	}
}

func TestOutcomes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		res, records := run(t, load.Config{Requests: 6, Timeout: time.Second, Op: "chat"}, func(ctx context.Context) error {
			switch load.Index(ctx) {
			case 0:
				return errors.New("broken")
			case 1, 2:
				return takes(time.Hour)(ctx)
			}
			return takes(10 * ms)(ctx)
		})
		assert.Equal(t, map[span.Outcome]uint64{span.OK: 3, span.Error: 1, span.Timeout: 2}, res.Outcomes)
		assert.Equal(t, "chat", records[0].Op)
		assert.Equal(t, time.Second, records[1].Total)
		assert.Equal(t, 10*ms, res.Total.Max(), "only ok requests")
		assert.False(t, res.Met())

		encoded, err := json.Marshal(res)
		require.NoError(t, err)
		assert.Contains(t, string(encoded), `"outcomes":{"error":1,"ok":3,"timeout":2}`)
	})
}

func TestNothingButFailuresIsNoPassEvenWithoutObjectives(t *testing.T) {
	res, _ := run(t, load.Config{Requests: 3, Objectives: []slo.Objective{}}, func(context.Context) error { return errors.New("broken") })
	assert.False(t, res.Met())
	assert.False(t, new(load.Result).Met())
	assert.False(t, new(load.Result).FellBehind())
}

func TestInterruptedRunKeepsWhatItMeasured(t *testing.T) {
	for _, cfg := range []load.Config{{}, {Schedule: load.Constant(10)}, {Schedule: load.Constant(100), Concurrency: 1}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 550*ms)
			defer cancel()
			res, err := load.Run(ctx, cfg, takes(100*ms))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, uint64(5), res.Outcomes[span.OK])
			assert.Equal(t, res.Sent-5, res.Outcomes[span.Canceled])
			assert.Equal(t, 550*ms, res.Period)
		})
	}
}

func TestOverloaded(t *testing.T) {
	limited := func() func(context.Context) error { return slots(16) }
	slow := func() func(context.Context) error { return takes(4 * time.Second) }
	for name, tc := range map[string]struct {
		cfg  load.Config
		f    func() func(context.Context) error
		want bool
	}{
		"at 80%":           {load.Config{Schedule: load.Poisson(128, 1)}, limited, false},
		"at 120%":          {load.Config{Schedule: load.Poisson(192, 1)}, limited, true},
		"at 120%, counted": {load.Config{Schedule: load.Poisson(192, 1), Requests: 2000}, limited, true},
		"a long ramp-up":   {load.Config{Schedule: load.Poisson(100, 1)}, slow, false},
		"in a burst": {
			load.Config{Schedule: load.Constant(128), Burst: load.Burst{Start: 8 * time.Second, Length: 2 * time.Second}},
			limited, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				res, _ := run(t, tc.cfg, tc.f())
				assert.Equal(t, tc.want, res.Overloaded)
			})
		})
	}
}

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]load.Config{
		"rate is 0 a second":          {Schedule: load.Constant(0)},
		"rate is NaN":                 {Schedule: load.Poisson(math.NaN(), 1)},
		"rate is +Inf":                {Schedule: load.Constant(1).WithRate(math.Inf(1))},
		"no schedule":                 {Schedule: load.Schedule{}.WithRate(1)},
		"a trace of 0 arrivals":       {Schedule: load.Trace(nil)},
		"a trace of 2 arrivals":       {Schedule: load.Trace([]time.Duration{1, 1})},
		"arrival 2 is at 1s, want 2s": {Schedule: load.Trace([]time.Duration{0, 2 * time.Second, time.Second})},
		"over a year":                 {Schedule: load.Trace([]time.Duration{math.MinInt64, math.MaxInt64})},
		"Concurrency is -1":           {Concurrency: -1},
		"Requests is -1":              {Requests: -1},
		"Duration is -1s":             {Duration: -time.Second},
		"Warmup is -1s":               {Warmup: -time.Second},
		"Timeout is -1s":              {Timeout: -time.Second},
		"Burst.Factor is 0.5":         {Schedule: load.Constant(1), Burst: load.Burst{Factor: 0.5}},
		"Schedule":                    {Burst: load.Burst{Length: time.Second}},
		"Settle":                      {Settle: true, Requests: 1},
		"slo: ":                       {Objectives: []slo.Objective{{Name: "x", Target: 99}}},
	} {
		_, err := load.Run(t.Context(), cfg, takes(0))
		assert.ErrorContains(t, err, want)
	}
	_, err := load.Run(t.Context(), load.Config{}, nil)
	assert.ErrorContains(t, err, "nil")
}

func BenchmarkRun(b *testing.B) {
	for name, schedule := range map[string]load.Schedule{"closed": {}, "open": load.Poisson(1e7, 1)} {
		b.Run(name, func(b *testing.B) {
			const requests = 1000
			cfg := load.Config{Schedule: schedule, Concurrency: 16, Requests: requests}
			for b.Loop() {
				_, err := load.Run(b.Context(), cfg, func(context.Context) error { return nil })
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*requests), "ns/request")
		})
	}
}
