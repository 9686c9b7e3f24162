package engine

import (
	"errors"
	"fmt"
	"math"

	"github.com/inferlat/inferlat/internal/stats"
)

// ErrTooLittle is in the error of a fit or an answer that the traffic cannot support. The rest of
// that error says what traffic is needed.
var ErrTooLittle = errors.New("engine: too little to go on")

// minSpans is the fewest decode spans that Fit works from.
const minSpans = 8

// Fit learns an engine from all the requests that it served in some stretches of time, in any order.
func Fit(requests []Request, limits Limits) (*Model, error) {
	if err := limits.validate(); err != nil {
		return nil, err
	}
	origin, err := checkRequests(requests, true)
	if err != nil {
		return nil, err
	}
	jobs := servedJobs(requests, origin)
	g, err := newRegression(jobs, limits)
	if err != nil {
		return nil, err
	}
	c, _ := g.solve()
	s := withOverhead(simulator{costs: c, limits: limits}, jobs)
	return &Model{Step: c.stepTime(), Limits: limits, Overhead: duration(s.overhead), Lookahead: s.lookahead}, nil
}

func newRegression(jobs []job, limits Limits) (regression, error) {
	prefill, _ := prefillCost(jobs)
	var tpots []float64
	for i := range jobs {
		if tpot, ok := jobs[i].tpot(); ok {
			tpots = append(tpots, tpot)
		}
	}
	step := stats.Median(tpots)
	t := newTimeline(jobs, func(j *job) float64 {
		return max(prefill*float64(j.uncached()), step*prefillSteps(j, limits.StepTokens))
	})
	g := regression{timeline: t, spans: t.decodeSpans(), prefill: prefill, stepTokens: limits.StepTokens}
	if len(g.spans) < minSpans {
		return g, fmt.Errorf("%w: it needs %d streamed answers of at least %d tokens, and has %d", ErrTooLittle, minSpans, minOutput, len(g.spans))
	}
	return g, nil
}

// withOverhead returns s with the overhead and the lookahead that best explain the jobs' TTFTs.
func withOverhead(s simulator, jobs []job) simulator {
	// A request that waited behind others carries the errors of all of them, so lone ones are the better guide.
	guides := lonePrefills(jobs)
	best, bestError := s, math.Inf(1)
	for _, lookahead := range []bool{false, true} {
		s.overhead, s.lookahead = 0, lookahead
		replayed := s.replayed(jobs)
		misses := make([]float64, len(guides))
		for k, i := range guides {
			misses[k] = jobs[i].first - replayed[i].first
		}
		s.overhead = max(stats.Median(misses), 0)
		for k := range misses {
			misses[k] = math.Abs(misses[k] - s.overhead)
		}
		if typical := stats.Median(misses); typical < bestError {
			best, bestError = s, typical
		}
	}
	return best
}
