package check_test

import (
	"cmp"
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
)

var trials = flag.Int("trials", 100, "the simulated runs of each kind")

// runs returns one run for each trial. No two kinds share a seed.
func runs(kind uint64, q queue) []*check.Run {
	all := make([]*check.Run, *trials)
	for i := range all {
		q.seed, q.requests = kind<<32|uint64(i), cmp.Or(q.requests, 10_000)
		all[i] = q.run()
	}
	return all
}

func missRate(judge func(trial int) (*check.Report, error)) float64 {
	var missed float64
	for i := range *trials {
		if must(judge(i)).Verdict == slo.Missed {
			missed++
		}
	}
	return missed / float64(*trials)
}

func TestErrorRatesUnderQueueing(t *testing.T) {
	slow.Test(t)
	baselines := runs(0, queue{})
	compare := func(name string, candidates []*check.Run) float64 {
		blocks := missRate(func(i int) (*check.Report, error) { return check.Compare(baselines[i], candidates[i], check.Config{}) })
		intervals := missRate(func(i int) (*check.Report, error) {
			return check.Compare(oneSketch(baselines[i]), oneSketch(candidates[i]), check.Config{})
		})
		t.Logf("%s: a regression in %.1f%% by blocks, %.1f%% by intervals", name, 100*blocks, 100*intervals)
		return blocks
	}
	assert.LessOrEqual(t, compare("no change", runs(1, queue{})), 0.07)
	assert.LessOrEqual(t, compare("no change, a third of the length", runs(5, queue{requests: 3333})), 0.07)
	assert.GreaterOrEqual(t, compare("latency +20%", runs(2, queue{slower: 0.2})), 0.9)
	assert.GreaterOrEqual(t, compare("service time +20%", runs(3, queue{heavier: 0.2})), 0.9)

	drift := func(name string, soaks []*check.Run) float64 {
		rate := missRate(func(i int) (*check.Report, error) { return check.Drift(soaks[i], check.Config{}) })
		t.Logf("%s: drift in %.1f%%", name, 100*rate)
		return rate
	}
	assert.LessOrEqual(t, drift("no change", baselines), 0.07)
	assert.GreaterOrEqual(t, drift("latency +50% by the end", runs(4, queue{drift: 0.5})), 0.9)
}
