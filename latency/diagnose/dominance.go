package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// loadStage is the loading of a model, as Ollama reports it.
const loadStage = "load"

func modelStages() []string { return []string{span.Inference, span.Prefill, span.Decode} }
func dialStages() []string  { return []string{span.DNS, span.Connect, span.TLS} }

// isStandard reports whether a stage is one whose purpose the rules know, rather than one of the user's own.
func isStandard(stage string) bool {
	switch stage {
	case span.Network, span.Preprocess, span.Queue, span.Inference, span.Prefill, span.Decode, span.Postprocess,
		span.Upstream, span.Hold, span.Client, span.ConnWait, span.DNS, span.Connect, span.TLS, loadStage:
		return true
	}
	return false
}

// enclosingStages maps each stage of the user's own to the nearest standard stage that it mostly runs inside, if
// any. Its time counts as that stage's: "forward" inside "inference" is the model's work.
func enclosingStages(records []*span.Record) map[string]string {
	type place struct{ stage, outer string }
	times, enclosing := map[place]float64{}, map[string]string{}
	var nearest []string
	for _, rec := range records {
		nearest = append(nearest[:0], "") // nearest[i+1] is the standard stage that is or encloses stage i
		for _, in := range rec.Stages() {
			outer := in.Name
			if !isStandard(in.Name) {
				outer = nearest[in.Parent+1]
				times[place{in.Name, outer}] += float64(in.Attributed)
				if times[place{in.Name, outer}] > times[place{in.Name, enclosing[in.Name]}] {
					enclosing[in.Name] = outer
				}
			}
			nearest = append(nearest, outer)
		}
	}
	return enclosing
}

// A stageTime is the time that some requests spent in some stages, as a share of a measure and as a mean.
type stageTime struct {
	share float64
	mean  time.Duration
}

// timeIn returns the time that the requests between two quantiles of a measure spent in the stages.
func (s *seriesCheck) timeIn(m measure, from, to float64, stages ...string) (p stageTime) {
	for _, share := range m.shares(from, to) {
		if slices.Contains(stages, s.countedAs(share.Stage)) {
			p.share += share.Fraction
			p.mean = max(p.mean+share.Mean, p.mean) // max guards against overflow
		}
	}
	return p
}

// tailQuantiles returns the quantiles beyond which at least minCases of n requests lie, the highest first. There
// is always one if n is at least minRequests.
func tailQuantiles(n uint64) []float64 {
	return slices.DeleteFunc([]float64{0.99, 0.95, 0.9, 0.75}, func(q float64) bool { return n-exact.Rank(q, n) < minCases })
}

// A dominance is the evidence that some stages take over half of a measure.
type dominance struct {
	share    float64 // of the measure, over all requests
	evidence string
}

// dominates reports whether the stages take over half of the total or of the TTFT, in all requests or in a tail.
// So that a few outliers decide nothing, the same must hold for the typical requests, or for the fastest requests
// of that tail.
func (s *seriesCheck) dominates(stages ...string) (dominance, bool) {
	measures := []measure{s.total, s.ttft}
	if s.isStreamed() {
		slices.Reverse(measures)
	}
	measures = slices.DeleteFunc(measures, func(m measure) bool {
		return m.requests < minRequests || s.timeIn(m, 0, 1, stages...).share == 0
	})
	over := func(p stageTime, floor time.Duration) bool { return p.share > 0.5 && p.mean >= floor }
	for _, m := range measures {
		floor := s.leastToBlame(m)
		if m.name == s.total.name {
			floor = negligible
		}
		all := s.timeIn(m, 0, 1, stages...)
		if over(all, 0) && over(s.timeIn(m, 0.25, 0.75, stages...), floor) {
			return dominance{all.share, fmt.Sprintf("%s of the %s of %d requests, %s on average",
				text.Percent(all.share), m.name, m.requests, text.Duration(all.mean))}, true
		}
	}
	for _, m := range measures {
		for _, from := range tailQuantiles(m.requests) {
			tail := s.timeIn(m, from, 1, stages...)
			if over(tail, 0) && over(s.timeIn(m, from, from, stages...), s.leastToBlame(m)) {
				all := s.timeIn(m, 0, 1, stages...)
				return dominance{all.share, fmt.Sprintf("%s of the %s from the %s on, %s on average, and %s over all %d requests",
					text.Percent(tail.share), m.name, text.Quantile(from), text.Duration(tail.mean), text.Percent(all.share), m.requests)}, true
			}
		}
	}
	return dominance{}, false
}

// leastToBlame returns the least mean time for which a stage is blamed for a TTFT or a tail. Even in a healthy
// service some stage is the largest part of those, so the bar is high unless the series misses an objective on
// that measure.
func (s *seriesCheck) leastToBlame(m measure) time.Duration {
	if slices.ContainsFunc(s.missed, func(status slo.Status) bool { return s.measureOf(status.Objective).name == m.name }) {
		return negligible
	}
	return noticeable
}
