package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// Attributed time goes to the stage that started last. But of stages that run side by side, it is the one
// that ends last that holds the request up, and making any other faster saves nothing.

// A parallelStage is a stage of the user's own that mostly runs beside another, which ends after it.
type parallelStage struct {
	critical string        // the stage that ends last, and so holds the request up
	lead     time.Duration // how much earlier this stage ends, on average
}

// maxParallelRuns bounds the work for one request, which grows with the square of its stages.
const maxParallelRuns = 64

// parallelStages returns the stages that spend over half of their time beside one that ends later.
func parallelStages(records []*span.Record) map[string]parallelStage {
	type pair struct{ stage, critical string }
	type sums struct{ time, lead, runs float64 }
	beside, inAll := map[pair]sums{}, map[string]float64{}
	for _, rec := range records {
		runs := rec.Stages()
		runs = runs[:min(len(runs), maxParallelRuns)]
		for i, run := range runs {
			if isStandard(run.Name) {
				continue
			}
			length := float64(run.End - run.Start)
			inAll[run.Name] += length
			critical, found := criticalRun(runs, i)
			if found {
				key := pair{run.Name, critical.Name}
				sum := beside[key]
				beside[key] = sums{sum.time + length, sum.lead + float64(critical.End-run.End), sum.runs + 1}
			}
		}
	}
	parallel := map[string]parallelStage{}
	for key, sum := range beside {
		if sum.time > inAll[key.stage]/2 {
			parallel[key.stage] = parallelStage{key.critical, nanos.Round(sum.lead / sum.runs)}
		}
	}
	return parallel
}

// criticalRun returns the last to end of the stages that began together with runs[i] and outlasted it.
func criticalRun(runs []span.StageRun, i int) (critical span.StageRun, found bool) {
	run := runs[i]
	for _, other := range runs {
		together := (other.Start - run.Start).Abs() <= (other.End-other.Start)/10
		parallel := other.Parent == run.Parent && other.Name != run.Name && together && other.Start < run.End
		if !parallel || other.End <= max(run.End, critical.End) || other.Name == span.Hold || other.Name == span.Client {
			continue
		}
		// A timer around several steps looks the same if they were not started from its context.
		wrapsNextStep := slices.ContainsFunc(runs, func(next span.StageRun) bool {
			return next.Parent == run.Parent && next.Start >= run.End && next.Start < other.End
		})
		if !wrapsNextStep {
			critical, found = other, true
		}
	}
	return critical, found
}

// countedAs returns the stage that the rules charge with a stage's time: the parallel stage that outlasts it, the
// standard stage that it runs inside, or else the stage itself.
func (s *seriesCheck) countedAs(stage string) string {
	if side, ok := s.parallel[stage]; ok {
		stage = side.critical
	}
	if outer := s.enclosing[stage]; outer != "" {
		return outer
	}
	return stage
}

// describeParallel returns a sentence on the stages that run beside a critical one, or "" if there are none.
func (s *seriesCheck) describeParallel(critical string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.parallel)) {
		side := s.parallel[name]
		if side.critical == critical {
			parts = append(parts, fmt.Sprintf("%q ends %s before it", name, text.Duration(side.lead)))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " That includes the time of the stages that run beside it: " + strings.Join(parts, ", ") + "."
}
