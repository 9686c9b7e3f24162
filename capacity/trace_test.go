package capacity_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/quantile"
)

// poisson returns the traffic that Erlang C assumes.
func poisson(n int, qps float64, meanService time.Duration) []capacity.Arrival {
	rng := rand.New(rand.NewPCG(1, 2))
	arrivals := make([]capacity.Arrival, n)
	var at time.Duration
	for i := range arrivals {
		at += nanos.FromSeconds(rng.ExpFloat64() / qps)
		arrivals[i] = capacity.Arrival{At: at, Service: nanos.FromSeconds(rng.ExpFloat64() * meanService.Seconds())}
	}
	return arrivals
}

func TestReplayByHand(t *testing.T) {
	trace := must(capacity.NewTrace([]capacity.Arrival{
		{At: 20 * ms, Service: 100 * ms}, {At: 0, Service: 100 * ms}, {At: 10 * ms, Service: 100 * ms}, {At: 300 * ms, Service: 100 * ms},
	}))
	w := must(trace.Waits(2))
	assert.Regexp(t, `^2 slots\D+50%\D+25%.*mean 20ms.*p99 80ms`, w.String())
	assert.Equal(t, 180*ms, must(w.ResponseQuantile(1)))
	assert.Equal(t, 2, must(trace.Slots(1, 80*ms)), "at the limit is within it")
	assert.Equal(t, 3, must(trace.Slots(1, 80*ms-1)))
	assert.Error(t, failure(w.Quantile(99)))
	assert.NotRegexp(t, `\d`, capacity.Waits{}.String(), "a zero Waits has no figures")
}

func TestReplayAgreesWithAPlainSimulation(t *testing.T) {
	arrival := rapid.Custom(func(t *rapid.T) capacity.Arrival {
		return capacity.Arrival{
			At:      time.Duration(rapid.IntRange(-50, 50).Draw(t, "at")) * ms,
			Service: time.Duration(rapid.IntRange(0, 60).Draw(t, "service")) * ms,
		}
	})
	seeded.Check(t, func(t *rapid.T) {
		arrivals := rapid.SliceOfN(arrival, 1, 60).Draw(t, "arrivals")
		q, maxWait := rapid.Float64Range(0, 1).Draw(t, "q"), time.Duration(rapid.IntRange(0, 50).Draw(t, "wait"))*ms
		given := slices.Clone(arrivals)
		trace := must(capacity.NewTrace(arrivals))
		require.Equal(t, given, arrivals)

		slices.SortStableFunc(arrivals, func(a, b capacity.Arrival) int { return cmp.Compare(a.At, b.At) })
		for slots := 1; ; slots++ {
			free, waits := slices.Repeat([]time.Duration{-time.Hour}, slots), []time.Duration{}
			for _, a := range arrivals {
				slices.Sort(free)
				start := max(a.At, free[0])
				free[0] = start + a.Service
				waits = append(waits, start-a.At)
			}
			want := must(quantile.Exact(waits, q))
			require.Equal(t, want, must(must(trace.Waits(slots)).Quantile(q)))
			if want <= maxWait {
				require.Equal(t, slots, must(trace.Slots(q, maxWait)))
				return
			}
		}
	})
}

func TestReplayOfSmoothTrafficAgreesWithErlang(t *testing.T) {
	predicted := must(capacity.Erlang{QPS: 30, MeanService: 200 * ms}.Waits(8))
	replayed := must(must(capacity.NewTrace(poisson(200_000, 30, 200*ms))).Waits(8))
	assert.InEpsilon(t, predicted.Utilization, replayed.Utilization, 0.01)
	assert.InEpsilon(t, predicted.Queued, replayed.Queued, 0.03)
	assert.InEpsilon(t, must(predicted.Quantile(0.99)), must(replayed.Quantile(0.99)), 0.1)
	assert.InEpsilon(t, must(predicted.ResponseQuantile(0.99)), must(replayed.ResponseQuantile(0.99)), 0.03)
}

func TestMaxMultipleIsTheEdge(t *testing.T) {
	arrivals := poisson(5000, 30, 200*ms)
	for _, slots := range []int{2, 8, 100} {
		multiple := must(must(capacity.NewTrace(arrivals)).MaxMultiple(slots, 0.99, 100*ms))
		needed := func(speed float64) int {
			faster := slices.Clone(arrivals)
			for i := range faster {
				faster[i].At = nanos.Round(float64(faster[i].At) / speed)
			}
			return must(must(capacity.NewTrace(faster)).Slots(0.99, 100*ms))
		}
		assert.Equal(t, slots, needed(multiple))
		assert.Equal(t, slots+1, needed(multiple*1.0002))
	}
	together := must(capacity.NewTrace([]capacity.Arrival{{Service: time.Second}, {Service: time.Second}}))
	assert.Zero(t, must(together.MaxMultiple(1, 1, ms)), "no pace separates simultaneous arrivals")
}

func BenchmarkReplayAMillion(b *testing.B) {
	arrivals := poisson(1_000_000, 10, 4*time.Second)
	trace := must(capacity.NewTrace(arrivals))
	for name, run := range map[string]func(){
		"NewTrace":    func() { must(capacity.NewTrace(arrivals)) },
		"Waits":       func() { must(must(trace.Waits(46)).Quantile(0.99)) },
		"Slots":       func() { must(trace.Slots(0.99, 500*ms)) },
		"MaxMultiple": func() { must(trace.MaxMultiple(64, 0.99, 500*ms)) },
		"NewPlan":     func() { must(capacity.NewPlan(capacity.PlanConfig{Trace: trace})) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
