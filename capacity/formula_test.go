package capacity_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/dataset"
)

const ms = time.Millisecond

// must unwraps a result whose inputs are valid.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func failure[T any](_ T, err error) error { return err }

func TestWorkedFigures(t *testing.T) {
	assert.Equal(t, 8, must(capacity.Instances(300, 50, capacity.DefaultMargin)))
	assert.Equal(t, 9, must(capacity.Instances(100, 15, capacity.DefaultMargin)))
	assert.Equal(t, 4, must(capacity.Instances(200, 80, capacity.DefaultMargin)))
	assert.Equal(t, 7, must(capacity.Instances(70, 13, 1.3)))
	assert.Equal(t, 55, must(capacity.Instances(100, 2, 1.1)))
	assert.Equal(t, 0, must(capacity.Instances(0, 2, 1.1)))
	assert.Equal(t, 320.0, must(capacity.MaxQPS(8, 8, 200*ms)))
	assert.Equal(t, 31, must(capacity.Slots(100, 276*ms)))
	assert.Equal(t, 2.5, must(capacity.QPSAfterSpeedup(1, 200*ms, 80*ms)))
}

func TestInstancesMatchExactArithmetic(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Target float64 `json:"target,string"`
		Single float64 `json:"single,string"`
		Margin float64 `json:"margin,string"`
		Want   int     `json:"one_ceil"`
	}](t, "instances") {
		assert.Equal(t, c.Want, must(capacity.Instances(c.Target, c.Single, c.Margin)), "%+v", c)
	}
}

func TestSlotsMatchExactArithmetic(t *testing.T) {
	for _, c := range dataset.Math[struct {
		QPS   float64
		P99   time.Duration `json:"p99_ms"`
		Slots int
	}](t, "slots") {
		assert.Equal(t, c.Slots, must(capacity.Slots(c.QPS, c.P99*ms)), "%+v", c)
	}
	for qps := 1; qps <= 200; qps++ {
		for p99 := 10; p99 <= 5000; p99 += 10 {
			if got, want := must(capacity.Slots(float64(qps), time.Duration(p99)*ms)), (qps*p99*11+9999)/10000; got != want {
				t.Fatalf("%d QPS at %d ms: %d slots, want %d", qps, p99, got, want)
			}
		}
	}
}

func TestMixAddsCosts(t *testing.T) {
	short, long := capacity.Workload{Share: 500, QPS: 12}, capacity.Workload{Share: 500, QPS: 3}
	assert.InDelta(t, 4.8, must(capacity.MixQPS(short, long)), 1e-12)
	long.Share = 0
	assert.InDelta(t, 12, must(capacity.MixQPS(short, long)), 1e-12)
}

func TestBadInputIsNamed(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	model, trace := capacity.Erlang{QPS: 10, MeanService: time.Second}, must(capacity.NewTrace(bursts()))
	plan := func(cfg capacity.PlanConfig) error { return failure(capacity.NewPlan(cfg)) }
	for want, err := range map[string]error{
		"QPS is NaN":                       failure(capacity.Concurrency(nan, ms)),
		"mean latency is -1ms":             failure(capacity.Concurrency(1, -ms)),
		"QPS x mean latency is +Inf":       failure(capacity.Concurrency(1e308, time.Hour)),
		"mean latency is 0s":               failure(capacity.Throughput(1, 0)),
		"QPS is 0":                         failure(capacity.MeanLatency(1, 0)),
		"292 years":                        failure(capacity.MeanLatency(1e12, 1)),
		"batch size is 0":                  failure(capacity.MaxQPS(1, 0, ms)),
		"latency after is 0s":              failure(capacity.QPSAfterSpeedup(1, ms, 0)),
		"sum of the shares is 0":           failure(capacity.MixQPS()),
		"(workload 1)":                     failure(capacity.MixQPS(capacity.Workload{Share: 1, QPS: 1}, capacity.Workload{Share: 1})),
		"peak QPS is +Inf":                 failure(capacity.Slots(inf, ms)),
		"1.1e+12 slots":                    failure(capacity.Slots(1e12, time.Second)),
		"QPS per instance is 0":            failure(capacity.Instances(1, 0, 1)),
		"margin is NaN":                    failure(capacity.Instances(1, 1, nan)),
		"overloads 10 slots":               failure(model.Waits(10)),
		"slots is -1":                      failure(model.Waits(-1)),
		"quantile is 99":                   failure(model.Slots(99, ms)),
		"quantile is 1,":                   failure(must(model.Waits(11)).Quantile(1)),
		"mean service time is 0s":          failure(capacity.Erlang{}.Slots(0.5, ms)),
		"want at most 1e+07":               failure(capacity.Erlang{QPS: 1e9, MeanService: time.Second}.Slots(0.5, ms)),
		"zero Waits":                       failure(capacity.Waits{}.Quantile(0.5)),
		"no arrivals":                      failure(capacity.NewTrace(nil)),
		"arrivals":                         failure(new(capacity.Trace).Slots(0.5, ms)),
		"(arrival 1)":                      failure(capacity.NewTrace([]capacity.Arrival{{}, {Service: -1}})),
		"quantile is NaN":                  failure(trace.Slots(nan, ms)),
		"longest wait is -1ms":             failure(trace.MaxMultiple(1, 0.5, -ms)),
		"too short":                        failure(trace.MaxMultiple(600, 0.5, ms)),
		"no steps":                         failure(capacity.NewSweep(nil)),
		"(step 0)":                         failure(capacity.NewSweep([]capacity.Step{{QPS: nan}})),
		"Concurrency":                      failure(capacity.NewSweep([]capacity.Step{{QPS: 1}, {QPS: 2}})),
		"capacity is 0":                    failure(capacity.Assess(capacity.Live{Offered: 1})),
		"(reading at":                      failure(capacity.Assess(capacity.Live{Capacity: 1, History: []capacity.Reading{{QPS: -1}}})),
		"PeakQPS is 0":                     plan(capacity.PlanConfig{InstanceQPS: 1}),
		"InstanceQPS":                      plan(capacity.PlanConfig{PeakQPS: 1}),
		"Growth is 1e-300":                 plan(capacity.PlanConfig{Trace: trace, Growth: 1e-300}),
		"Derating is 20":                   plan(capacity.PlanConfig{PeakQPS: 1, InstanceQPS: 1, Derating: 20}),
		"Margin is 0.3":                    plan(capacity.PlanConfig{PeakQPS: 1, InstanceQPS: 1, Margin: 0.3}),
		"Spares is -1":                     plan(capacity.PlanConfig{PeakQPS: 1, InstanceQPS: 1, Spares: -1}),
		"WaitQuantile is 99":               plan(capacity.PlanConfig{Trace: trace, WaitQuantile: 99}),
		"instances, want at most 21474836": plan(capacity.PlanConfig{PeakQPS: 1, InstanceQPS: 1, Spares: math.MaxInt}),
	} {
		require.ErrorContains(t, err, want)
		assert.Regexp(t, "^capacity: ", err.Error())
	}
}
