package capacity_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
)

func slotsByMethod(p *capacity.Plan) map[capacity.Method]int {
	slots := map[capacity.Method]int{}
	for _, e := range p.Estimates {
		slots[e.Method] = e.Slots
	}
	return slots
}

func TestPlanKeepsItsFactorsApart(t *testing.T) {
	for want, cfg := range map[int]capacity.PlanConfig{
		8:  {},
		6:  {Margin: 1},
		16: {Growth: 2},
		10: {Spares: 2},
		13: {Derating: 0.4}, // exactly 13
		78: {Derating: 0.9}, // 1 - 0.9 is below 0.1 in float64
		22: {Growth: 2, Derating: 0.2, Spares: 2},
	} {
		cfg.PeakQPS, cfg.InstanceQPS = 300, 50
		plan := must(capacity.NewPlan(cfg))
		assert.Equal(t, want, plan.Instances, "%+v", cfg)
		assert.Empty(t, plan.Estimates)
	}
}

func TestPlanWithoutATraceTakesTheLargestEstimate(t *testing.T) {
	plan := must(capacity.NewPlan(capacity.PlanConfig{PeakQPS: 100, MeanService: 192 * ms, P99Service: 276 * ms, MaxWait: 50 * ms}))
	assert.Equal(t, map[capacity.Method]int{capacity.PeakRule: 31, capacity.ErlangC: 27}, slotsByMethod(plan))
	assert.Equal(t, capacity.PeakRule, plan.Method)
	assert.Equal(t, 31, plan.Slots)
	assert.False(t, plan.Disagree)
}

func TestPlanGrowsTheTrace(t *testing.T) {
	trace := must(capacity.NewTrace(poisson(100_000, 50, 192*ms)))
	plan := must(capacity.NewPlan(capacity.PlanConfig{Trace: trace, Growth: 2, MaxWait: 50 * ms}))
	slots := slotsByMethod(plan)
	assert.Equal(t, 27, slots[capacity.ErlangC])
	assert.Equal(t, 27, slots[capacity.AllenCunneen])
	assert.InDelta(t, 27, plan.Slots, 1)
	assert.Equal(t, capacity.Replay, plan.Method)
	for line := range strings.Lines(plan.String()) {
		assert.LessOrEqual(t, len(line), 100, line)
	}
}

func TestPlanOfTheSmallestTraces(t *testing.T) {
	for want, arrivals := range map[int][]capacity.Arrival{1: {{}}, 2: {{Service: time.Second}, {Service: time.Second}}} {
		plan := must(capacity.NewPlan(capacity.PlanConfig{Trace: must(capacity.NewTrace(arrivals))}))
		assert.Equal(t, want, plan.Slots)
		assert.NotContains(t, plan.String(), "NaN")
	}
}

func TestPlanSurvivesJSON(t *testing.T) {
	plan := must(capacity.NewPlan(capacity.PlanConfig{Trace: must(capacity.NewTrace(bursts())), InstanceQPS: 10}))
	var decoded capacity.Plan
	require.NoError(t, json.Unmarshal(must(json.Marshal(plan)), &decoded))
	assert.Equal(t, plan.Estimates, decoded.Estimates)
	assert.Regexp(t, `\b20 QPS.* 3 instances.* 30 slots`, decoded.String())
}

func readings(n int, qps func(minute float64) float64) []capacity.Reading {
	history := make([]capacity.Reading, n)
	for i := range history {
		history[n-1-i] = capacity.Reading{At: time.Unix(int64(60*i), 0), QPS: qps(float64(i))}
	}
	return history
}

func TestUsageTrend(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	assess := func(offered, perMinute float64) capacity.Usage {
		return must(capacity.Assess(capacity.Live{Capacity: 100, Offered: offered,
			History: readings(120, func(minute float64) float64 { return 50 + perMinute*minute + 2*rng.NormFloat64() })}))
	}
	left, ok := assess(62, 0.1).UntilFull()
	assert.True(t, ok)
	assert.InEpsilon(t, 380*time.Minute, left, 0.15)

	left, _ = assess(80, 0.25).UntilFull()
	lagging, _ := assess(65, 0.25).UntilFull() // the mean of the same history
	assert.InEpsilon(t, 80*time.Minute, left, 0.1)
	assert.InEpsilon(t, 80*time.Minute, lagging, 0.1)

	falling := assess(38, -0.1)
	_, ok = falling.UntilFull()
	assert.False(t, ok)
	assert.Regexp(t, `trend.*down`, falling.String())

	over := assess(110, 0.5)
	left, ok = over.UntilFull()
	assert.True(t, ok)
	assert.Zero(t, left)
	assert.Regexp(t, `110%.* 10 QPS over`, over.String())

	var invented int
	for range 300 {
		if assess(50, 0).Trend != 0 {
			invented++
		}
	}
	assert.LessOrEqual(t, invented, 6, "trends in 300 flat histories")
}

func TestUsageChecksLittlesLaw(t *testing.T) {
	live := capacity.Live{Capacity: 100, Offered: 40, MeanLatency: 500 * ms}
	_, ok := must(capacity.Assess(live)).LittleGap()
	assert.False(t, ok)

	live.InFlight = 30
	usage := must(capacity.Assess(live))
	gap, _ := usage.LittleGap()
	assert.Equal(t, 0.5, gap)
	assert.Regexp(t, `30 measured.* 20 .*Little.*steady`, usage.String())
}
