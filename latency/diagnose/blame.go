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

// isKnown reports whether the rules know what a stage is for.
func isKnown(stage string) bool {
	switch stage {
	case span.Network, span.Preprocess, span.Queue, span.Inference, span.Prefill, span.Decode, span.Postprocess,
		span.Upstream, span.Hold, span.Client, span.ConnWait, span.DNS, span.Connect, span.TLS, loadStage:
		return true
	}
	return false
}

// homesOf returns, for each stage of the user's own that mostly runs inside a known one, the nearest
// such stage. Its time counts as that stage's: "forward" inside "inference" is the model's work.
func homesOf(records []*span.Record) map[string]string {
	type place struct{ stage, home string }
	times, homes := map[place]float64{}, map[string]string{}
	var nearest []string
	for _, rec := range records {
		nearest = append(nearest[:0], "") // by stage, after that of the request
		for _, in := range rec.Stages() {
			home := in.Name
			if !isKnown(in.Name) {
				home = nearest[in.Parent+1]
				times[place{in.Name, home}] += float64(in.Attributed)
				if times[place{in.Name, home}] > times[place{in.Name, homes[in.Name]}] {
					homes[in.Name] = home
				}
			}
			nearest = append(nearest, home)
		}
	}
	return homes
}

// A part is the time that some requests spent in some stages.
type part struct {
	share float64
	mean  time.Duration
}

// part returns the time in some stages of the requests between two quantiles of a measure.
func (s *subject) part(m measure, from, to float64, stages ...string) (p part) {
	for _, share := range m.shares(from, to) {
		if slices.Contains(stages, s.homeOf(share.Stage)) {
			p.share += share.Fraction
			p.mean = max(p.mean+share.Mean, p.mean) // which does not wrap
		}
	}
	return p
}

// tails returns the quantiles from which n requests, at least 20, have enough to go by. The furthest is first.
func tails(n uint64) []float64 {
	return slices.DeleteFunc([]float64{0.99, 0.95, 0.9, 0.75}, func(q float64) bool { return n-exact.Rank(q, n) < minCases })
}

// A blame says that some stages take too much of the time.
type blame struct {
	share    float64 // of the measure, over all requests
	evidence string
}

// blame reports whether some stages take over half of the total or of the TTFT, in all requests or
// in a tail. The same must hold for the typical requests, or for the tail's mildest, so that a few
// outliers decide nothing.
func (s *subject) blame(stages ...string) (blame, bool) {
	measures := []measure{s.total, s.ttft}
	if s.streams() {
		slices.Reverse(measures)
	}
	measures = slices.DeleteFunc(measures, func(m measure) bool {
		return m.requests < minRequests || s.part(m, 0, 1, stages...).share == 0
	})
	over := func(p part, floor time.Duration) bool { return p.share > 0.5 && p.mean >= floor }
	for _, m := range measures {
		floor := s.floor(m)
		if m.name == s.total.name {
			floor = negligible
		}
		if all := s.part(m, 0, 1, stages...); over(all, 0) && over(s.part(m, 0.25, 0.75, stages...), floor) {
			return blame{all.share, fmt.Sprintf("%s of the %s of %d requests, %s on average",
				text.Percent(all.share), m.name, m.requests, text.Duration(all.mean))}, true
		}
	}
	for _, m := range measures {
		for _, from := range tails(m.requests) {
			if tail := s.part(m, from, 1, stages...); over(tail, 0) && over(s.part(m, from, from, stages...), s.floor(m)) {
				all := s.part(m, 0, 1, stages...)
				return blame{all.share, fmt.Sprintf("%s of the %s from the %s on, %s on average, and %s over all %d requests",
					text.Percent(tail.share), m.name, text.Quantile(from), text.Duration(tail.mean), text.Percent(all.share), m.requests)}, true
			}
		}
	}
	return blame{}, false
}

// floor returns the least time that is worth blaming for a TTFT or a tail. Something must be the
// largest part of those, so it is high unless the series misses an objective on that measure.
func (s *subject) floor(m measure) time.Duration {
	if slices.ContainsFunc(s.missed, func(status slo.Status) bool { return s.measureOf(status.Objective).name == m.name }) {
		return negligible
	}
	return noticeable
}
