package capacity_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/nanos"
)

func TestErlangMatchesFiftyDigitArithmetic(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Servers  int
		Rate     float64
		Service  float64            `json:"mean_service_s"`
		Queued   float64            `json:"p_wait"`
		Mean     float64            `json:"mean_wait_s"`
		Wait     map[string]float64 `json:"wait_quantile_s"`
		Response map[string]float64 `json:"response_quantile_s"`
	}](t, "erlang_c") {
		w := must(capacity.Erlang{QPS: c.Rate, MeanService: nanos.FromSeconds(c.Service)}.Waits(c.Servers))
		near := func(want float64, got time.Duration) {
			t.Helper()
			assert.InDelta(t, want, got.Seconds(), 1e-9*(1+want), "%v QPS at %d slots", c.Rate, c.Servers) // and a nanosecond
		}
		assert.InEpsilon(t, c.Queued, w.Queued, 1e-9, "%+v", c)
		near(c.Mean, w.Mean)
		for key, want := range c.Wait {
			q := must(strconv.ParseFloat(key, 64))
			near(want, must(w.Quantile(q)))
			near(c.Response[key], must(w.ResponseQuantile(q)))
		}
	}
}

func TestErlangFewestSlots(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Rate, Q float64
		Service float64 `json:"mean_service_s"`
		MaxWait float64 `json:"max_wait_s"`
		Servers int
	}](t, "erlang_min_servers") {
		model := capacity.Erlang{QPS: c.Rate, MeanService: nanos.FromSeconds(c.Service)}
		assert.Equal(t, c.Servers, must(model.Slots(c.Q, nanos.FromSeconds(c.MaxWait))), "%+v", c)
	}
}

func TestErlangAtFullLoadIsAnOverload(t *testing.T) {
	model := capacity.Erlang{QPS: 100, MeanService: 290 * ms} // 28.999999999999996 in float64
	assert.ErrorContains(t, failure(model.Waits(29)), "want at least 30")
	assert.Equal(t, 30, must(model.Slots(0.5, time.Hour)))
}

func TestErlangWhenIdle(t *testing.T) {
	idle := capacity.Erlang{MeanService: time.Second}
	assert.Equal(t, 1, must(idle.Slots(0.99, 0)))
	w := must(idle.Waits(1 << 30))
	assert.Zero(t, w.Queued)
	assert.Zero(t, must(w.Quantile(0.999)))
	assert.InDelta(t, 0.693147, must(w.ResponseQuantile(0.5)).Seconds(), 1e-6)
}

// With one slot and Poisson arrivals the correction is exact: it is the Pollaczek-Khinchine formula.
func TestAllenCunneenMatchesAReplayOfFixedServiceTimes(t *testing.T) {
	arrivals := poisson(200_000, 8, 100*ms)
	for i := range arrivals {
		arrivals[i].Service = 100 * ms
	}
	predicted := must(capacity.Erlang{QPS: 8, MeanService: 100 * ms, Variability: 0.5}.Waits(1))
	assert.Equal(t, 200*ms, predicted.Mean)
	assert.InEpsilon(t, predicted.Mean, must(must(capacity.NewTrace(arrivals)).Waits(1)).Mean, 0.05)
}

func BenchmarkErlangSlots(b *testing.B) {
	for _, qps := range []float64{100, 100_000} {
		b.Run(strconv.Itoa(int(qps)), func(b *testing.B) {
			for b.Loop() {
				must(capacity.Erlang{QPS: qps, MeanService: time.Second}.Slots(0.99, 50*ms))
			}
		})
	}
}
