package capacity_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
)

func planOf(arrivals []capacity.Arrival, cfg capacity.PlanConfig) *capacity.Plan {
	cfg.Trace = must(capacity.NewTrace(arrivals))
	return must(capacity.NewPlan(cfg))
}

func warns(plan *capacity.Plan, about string) bool {
	return slices.ContainsFunc(plan.Warnings, func(w string) bool { return strings.Contains(w, about) })
}

func TestShedArrivalsAreReplayed(t *testing.T) {
	all := poisson(5000, 3, 10*time.Second)
	halfShed := slices.Clone(all)
	for i := 0; i < len(halfShed); i += 2 {
		halfShed[i].Shed, halfShed[i].Service = true, -1
	}
	plan := planOf(halfShed, capacity.PlanConfig{})
	assert.InDelta(t, planOf(all, capacity.PlanConfig{}).Slots, plan.Slots, 3)
	assert.True(t, warns(plan, "2500 of the 5000"), plan)

	_, err := capacity.NewTrace([]capacity.Arrival{{Shed: true}})
	assert.ErrorContains(t, err, "shed")
}

func TestInstancesAreCountedOverATimeThatSuitsTheRequests(t *testing.T) {
	cfg := capacity.PlanConfig{Growth: 3, InstanceQPS: 4}
	plan := planOf(poisson(1800, 3, 13*time.Second), cfg)
	assert.InDelta(t, 4, plan.Instances, 1)
	assert.GreaterOrEqual(t, plan.InstancesAtPeak, 8)
	assert.InDelta(t, 12, plan.SustainedQPS, 1.5)
	assert.Empty(t, plan.Warnings)

	// For short requests, and for a peak that the caller gives, the peak stands.
	assert.Zero(t, planOf(poisson(1800, 3, 300*ms), cfg).SustainedQPS)
	cfg.PeakQPS = 8
	assert.Equal(t, 8, planOf(poisson(1800, 3, 13*time.Second), cfg).Instances)
}

func TestInstancesThatContradictTheSlotsAreNamed(t *testing.T) {
	// Each minute, 60 requests come at once. They take 100 ms, so 10 slots clear them in time.
	var bursts []capacity.Arrival
	for i := range 600 {
		bursts = append(bursts, capacity.Arrival{At: time.Duration(i/60) * time.Minute, Service: 100 * ms})
	}
	plan := planOf(bursts, capacity.PlanConfig{InstanceQPS: 3})
	require.Equal(t, []int{26, 10}, []int{plan.Instances, plan.Slots})
	assert.True(t, warns(plan, "26 instances and 10 slots"), plan)

	plan = planOf(bursts, capacity.PlanConfig{InstanceQPS: 20, MaxWait: 1})
	require.Equal(t, []int{4, 60}, []int{plan.Instances, plan.Slots})
	assert.True(t, warns(plan, "4 instances and 60 slots"), plan)

	assert.Empty(t, planOf(bursts, capacity.PlanConfig{InstanceQPS: 20}).Warnings)
}

// dynamicBatcher runs all that are waiting as one batch, which takes 20 ms and 1 ms for each request.
func dynamicBatcher(arrivals []capacity.Arrival) []capacity.Arrival {
	var free time.Duration
	for from := 0; from < len(arrivals); {
		start, to := max(free, arrivals[from].At), from
		for to < len(arrivals) && arrivals[to].At <= start {
			to++
		}
		took := 20*ms + time.Duration(to-from)*ms
		for ; from < to; from++ {
			arrivals[from].Service = took
		}
		free = start + took
	}
	return arrivals
}

func TestAPlanWarnsWhenServiceTimeRisesWithLoad(t *testing.T) {
	const rises = "rises with the load"
	batched := dynamicBatcher(poisson(12_000, 400, ms))
	plan := planOf(batched, capacity.PlanConfig{})
	assert.True(t, warns(plan, rises), plan)
	for line := range strings.Lines(plan.String()) {
		assert.LessOrEqual(t, len(line), 101, line)
	}

	// The same times, dealt out at random, do not depend on the load.
	rng := rand.New(rand.NewPCG(1, 2))
	rng.Shuffle(len(batched), func(i, j int) { batched[i].Service, batched[j].Service = batched[j].Service, batched[i].Service })
	assert.Empty(t, planOf(batched, capacity.PlanConfig{}).Warnings)
}
