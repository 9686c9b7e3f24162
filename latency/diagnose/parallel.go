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
	critical string
	lead     time.Duration // how much earlier it ends, on average
}

// maxParallelRuns bounds the work for one request, which grows with the square of its stages.
const maxParallelRuns = 64

// parallelStages returns the stages that spend over half of their time beside one that ends later.
func parallelStages(records []*span.Record) map[string]parallelStage {
	type pair struct{ stage, holder string }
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
			holder, found := criticalRun(runs, i)
			if found {
				key := pair{run.Name, holder.Name}
				sum := beside[key]
				beside[key] = sums{sum.time + length, sum.lead + float64(holder.End-run.End), sum.runs + 1}
			}
		}
	}
	sides := map[string]parallelStage{}
	for key, sum := range beside {
		if sum.time > inAll[key.stage]/2 {
			sides[key.stage] = parallelStage{key.holder, nanos.Round(sum.lead / sum.runs)}
		}
	}
	return sides
}

// criticalRun returns the last to end of the stages that began with runs[i] and outlasted it.
func criticalRun(runs []span.StageRun, i int) (holder span.StageRun, found bool) {
	run := runs[i]
	for _, other := range runs {
		together := (other.Start - run.Start).Abs() <= (other.End-other.Start)/10
		parallel := other.Parent == run.Parent && other.Name != run.Name && together && other.Start < run.End
		if !parallel || other.End <= max(run.End, holder.End) || other.Name == span.Hold || other.Name == span.Client {
			continue
		}
		// A timer around several steps looks the same if they were not started from its context.
		wrapsNextStep := slices.ContainsFunc(runs, func(next span.StageRun) bool {
			return next.Parent == run.Parent && next.Start >= run.End && next.Start < other.End
		})
		if !wrapsNextStep {
			holder, found = other, true
		}
	}
	return holder, found
}

// countedAs returns the stage whose time a stage's counts as: the one that holds it up, the known one
// that it runs inside, or else itself.
func (s *seriesCheck) countedAs(stage string) string {
	if side, ok := s.parallel[stage]; ok {
		stage = side.critical
	}
	if home := s.enclosing[stage]; home != "" {
		return home
	}
	return stage
}

// describeParallel returns a sentence on the stages that run beside one, or nothing if there are none.
func (s *seriesCheck) describeParallel(holder string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.parallel)) {
		if side := s.parallel[name]; side.critical == holder {
			parts = append(parts, fmt.Sprintf("%q ends %s before it", name, text.Duration(side.lead)))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " That includes the time of the stages that run beside it: " + strings.Join(parts, ", ") + "."
}
