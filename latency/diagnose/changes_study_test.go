package diagnose_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
)

var (
	changeSeeds    = flag.Int("changes.seeds", 1, "how often the studies of Changes repeat each case")
	changeRequests = flag.Int("changes.requests", wholeSample, "the requests in each period of those studies")
)

// A knownCause is a change to a setting, and the rule that should name it.
type knownCause struct {
	name    string
	rule    diagnose.Rule
	setting setting
}

func knownCauses() []knownCause {
	return []knownCause{
		{"inputs x2.2", diagnose.LongerInputs, setting{2.2, 1, 1, 1, 1}},
		{"inputs x1.4", diagnose.LongerInputs, setting{1.4, 1, 1, 1, 1}},
		{"outputs x1.7", diagnose.LongerOutputs, setting{1, 1.7, 1, 1, 1}},
		{"outputs x1.3", diagnose.LongerOutputs, setting{1, 1.3, 1, 1, 1}},
		{"rate x2.1", diagnose.MoreLoad, setting{1, 1, 2.1, 1, 1}},
		{"rate x1.3", diagnose.MoreLoad, setting{1, 1, 1.3, 1, 1}},
		{"decode x1.6", diagnose.SlowerStage, setting{1, 1, 1, 1, 1.6}},
		{"prefill x1.5", diagnose.SlowerStage, setting{1, 1, 1, 1.5, 1}},
	}
}

// A score counts the cases that came out right.
type score struct{ right, all int }

func (s *score) add(right bool) {
	s.all++
	if right {
		s.right++
	}
}

func (s score) share() float64 { return float64(s.right) / float64(s.all) }

func (s score) String() string { return fmt.Sprintf("%d of %d", s.right, s.all) }

func firstRule(findings []diagnose.Finding) diagnose.Rule {
	if len(findings) == 0 {
		return "none"
	}
	return findings[0].Rule
}

// The largest of two causes is the one that adds more to the mean total when it is alone. A case
// counts if that is at least a tenth of the usual total, and half as much again as the other adds.
func TestLargestCauseComesFirst(t *testing.T) {
	slow.Test(t)
	var overall score
	for _, engine := range engineKinds() {
		adds := func(s setting) float64 {
			return meanTotal(engine.run(10_000, s, rand.New(rand.NewPCG(1, 1))))/meanTotal(engine.run(10_000, unchanged, rand.New(rand.NewPCG(1, 1)))) - 1
		}
		causes := append(knownCauses(), knownCause{name: "nothing else", setting: unchanged})
		sizes := make([]float64, len(causes))
		for i, cause := range causes {
			sizes[i] = adds(cause.setting)
		}
		var alone, paired score
		for seed := range uint64(*changeSeeds) {
			random := rand.New(rand.NewPCG(seed, 2))
			before := engine.snapshot(t, *changeRequests, unchanged, random)
			for i, large := range causes {
				for j, small := range causes {
					if large.rule == small.rule || sizes[i] < 0.1 || sizes[i] < 1.5*sizes[j] {
						continue
					}
					findings := diagnose.Changes(before, engine.snapshot(t, *changeRequests, large.setting.and(small.setting), random))
					right := firstRule(findings) == large.rule
					if small.rule == "" {
						alone.add(right)
					} else {
						paired.add(right)
					}
					overall.add(right)
					if !right {
						t.Logf("%s, seed %d: %s (+%.0f%%) and %s (+%.0f%%) gave %v", engine.name, seed, large.name, 100*sizes[i], small.name, 100*sizes[j], effects(findings))
					}
				}
			}
		}
		t.Logf("%s: alone %v, in pairs %v", engine.name, alone, paired)
	}
	assert.GreaterOrEqual(t, overall.share(), 0.95, overall)
}

func effects(findings []diagnose.Finding) (list []string) {
	for _, f := range findings {
		list = append(list, fmt.Sprintf("%s %s %.2fs", f.Rule, f.Stage, f.Effect.Seconds()))
	}
	return list
}

func TestTheSameServiceShowsNoChange(t *testing.T) {
	slow.Test(t)
	const perSlotAt80Percent = 0.8 / 2.5
	inSlots := func(slots int) func([]job, setting, *rand.Rand) {
		return func(jobs []job, s setting, random *rand.Rand) { serveIn(slots, jobs, s, random) }
	}
	engines := append(engineKinds(),
		engineKind{"1 slot at 80%", perSlotAt80Percent, inSlots(1), staged},
		engineKind{"1 slot at 80%, unstaged", perSlotAt80Percent, inSlots(1), unstaged},
		engineKind{"16 slots at 80%", 16 * perSlotAt80Percent, inSlots(16), staged},
		engineKind{"16 slots at 80%, unstaged", 16 * perSlotAt80Percent, inSlots(16), unstaged},
		engineKind{"batching at 80%", 0.8 * batchingLimit, serveInBatches, staged},
		engineKind{"batching at 80%, unstaged", 0.8 * batchingLimit, serveInBatches, unstaged},
	)
	var overall score
	for i, engine := range engines {
		var quiet score
		var before *latency.Snapshot
		random := rand.New(rand.NewPCG(3, uint64(i)))
		for range 4**changeSeeds + 1 {
			after := engine.snapshot(t, *changeRequests, unchanged, random)
			if before != nil {
				findings := diagnose.Changes(before, after)
				quiet.add(len(findings) == 0)
				overall.add(len(findings) == 0)
				if len(findings) > 0 {
					t.Logf("%s: %v", engine.name, effects(findings))
				}
			}
			before = after
		}
		t.Logf("%s: no change in %v", engine.name, quiet)
	}
	assert.GreaterOrEqual(t, overall.share(), 0.95, overall)
}

// batchingLimit is the rate at which serveInBatches saturates.
const batchingLimit = 5.7

func TestBatchingLimitIsRight(t *testing.T) {
	jobs := engineKind{rate: 100, serve: serveInBatches}.run(5000, unchanged, rand.New(rand.NewPCG(1, 1)))
	assert.InEpsilon(t, batchingLimit, 5100/jobs[len(jobs)-1].end, 0.03)
}
