package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
)

// ErrTooLittle means that the traffic cannot support a fit or an answer, so no figure is given. Test
// for it with [errors.Is]. The text of the error that wraps it says what traffic is needed.
var ErrTooLittle = errors.New("engine: too little to go on")

// minSpans is the fewest decode spans that Fit works from.
const minSpans = 8

// Fit learns an engine from its traffic. It needs all the requests that one engine served in some
// stretches of time, in any order, and it learns the most if their load and their lengths vary.
//
// Give the limits that you know, since a limit is invisible until the traffic reaches it. Fit detects
// one that made requests wait, and lists what it could not identify in [Model.Doubts].
//
// With fewer than 8 streamed answers of 9 tokens or more, the error is [ErrTooLittle]. An impossible
// request is an error that gives its index.
func Fit(requests []Request, limits Limits) (*Model, error) {
	if err := limits.validate(); err != nil {
		return nil, err
	}
	origin, err := checkRequests(requests, true)
	if err != nil {
		return nil, err
	}
	f := fitter{requests: requests, jobs: servedJobs(requests, origin), given: limits, model: &Model{Limits: limits}}
	if err := f.fitSteps(); err != nil {
		return nil, err
	}
	f.fitOverhead()
	f.detectLimits()
	f.placeOverhead()
	f.backtest()
	f.measurePeakWork()
	f.doubtTraffic()
	f.doubtSlowdown()
	f.doubtLimits()
	if err := f.model.validate(); err != nil {
		return nil, fmt.Errorf("%w; are the requests' times in the right unit?", err)
	}
	return f.model, nil
}

// A fitter fills in a Model, part by part.
type fitter struct {
	requests   []Request
	jobs       []job  // of the requests that were not shed, in order of arrival
	given      Limits // as the caller gave them; the model's also include the detected ones
	regression regression
	model      *Model
}

// fitSteps sets the model's step time.
func (f *fitter) fitSteps() error {
	typicalStep := estimateFirstTokens(f.jobs)
	prefill, prefillKnown := prefillCost(f.jobs, typicalStep)
	t := newTimeline(f.jobs, func(j *job) float64 {
		return max(prefill*float64(j.uncached()), typicalStep*prefillSteps(j, 0, f.given.StepTokens))
	})
	spans, seen := t.decodeSpans()
	if len(spans) < minSpans {
		// The error asks for as many as an answer needs, which is more than a fit does.
		return fmt.Errorf("%w. %s", ErrTooLittle, f.describeShortage(len(spans)))
	}

	m := f.model
	g := regression{timeline: t, spans: spans, prefill: prefill, stepTokens: f.given.StepTokens}
	if !prefillKnown {
		g.prefill, m.precision.PrefillCeiling = g.prefillFromStalls(prefillCeiling(f.jobs))
	}
	if g.stepTokens == 0 {
		g.stepTokens = g.detectStepTokens(typicalStep)
	}
	c, rows := g.solve()
	if prefillKnown {
		m.precision.PrefillCeiling = shortPromptCeiling(f.jobs, c, g.stepTokens)
	}
	f.regression = g
	m.Step = c.stepTime()
	m.Limits.StepTokens = g.stepTokens
	m.seen = seen
	m.precision.TokenVariance, m.precision.ContextVariance, m.precision.Covariance = jackknife(rows)
	return nil
}

// estimateFirstTokens gives a first token to each job whose own was not seen, as if it had decoded
// at the pace of the timed job before it. It returns the median time per output token.
func estimateFirstTokens(jobs []job) float64 {
	var tpots []float64
	for i := range jobs {
		tpot, ok := jobs[i].tpot()
		if ok && jobs[i].request.timed() {
			tpots = append(tpots, tpot)
		}
	}
	median := stats.Median(tpots)
	latest := median
	for i := range jobs {
		j := &jobs[i]
		switch {
		case !j.request.timed():
			j.first = max(j.last-latest*float64(j.output-1), j.arrival)
		case j.output >= minOutputTokens:
			latest, _ = j.tpot()
		}
	}
	return median
}

// fitOverhead sets the overhead and the lookahead that best explain the TTFTs.
func (f *fitter) fitOverhead() {
	unqueued := f.unqueuedJobs()
	s := f.model.simulator()
	bestError := math.Inf(1)
	for _, lookahead := range []bool{false, true} {
		s.overhead = 0
		s.lookahead = lookahead
		replayed := s.replayed(f.jobs)
		residuals := make([]float64, len(unqueued))
		for k, i := range unqueued {
			residuals[k] = f.jobs[i].first - replayed[i].first
		}
		overhead := max(stats.Median(residuals), 0)
		for k := range residuals {
			residuals[k] = math.Abs(residuals[k] - overhead)
		}
		meanError := stats.Mean(residuals)
		if meanError < bestError {
			bestError = meanError
			f.model.Overhead = nanos.FromSeconds(overhead)
			f.model.Lookahead = lookahead
		}
	}
}

// unqueuedJobs returns the indexes of jobs that did not wait behind others, or failing that, of the
// tenth with the lowest TTFT. The replay of a job that waited adds up the errors of all the jobs ahead
// of it, so it says little about a constant overhead.
func (f *fitter) unqueuedJobs() []int {
	isolated := isolatedPrefills(f.jobs)
	if len(isolated) >= minSpans {
		return isolated
	}
	var timed []int
	for i := range f.jobs {
		if f.jobs[i].request.timed() {
			timed = append(timed, i)
		}
	}
	slices.SortStableFunc(timed, func(a, b int) int { return cmp.Compare(f.jobs[a].ttft(), f.jobs[b].ttft()) })
	return timed[:max(len(timed)/10, 1)]
}

// measurePeakWork records the busiest load that was seen. Its window is long enough that neither one
// long request nor a few that come together make a peak.
func (f *fitter) measurePeakWork() {
	var totals float64
	gaps := make([]float64, len(f.jobs)-1)
	for i := range f.jobs {
		totals += f.jobs[i].total()
		if i > 0 {
			gaps[i-1] = f.jobs[i].arrival - f.jobs[i-1].arrival
		}
	}
	// Work counts when it ends, since in an overload more arrives than the engine does.
	ends := slices.Clone(f.jobs)
	for i := range ends {
		ends[i].arrival = ends[i].last
	}
	sortByArrival(ends)
	whole := ends[len(ends)-1].last - f.jobs[0].arrival

	p := &f.model.precision
	p.Window = min(max(10*totals/float64(len(f.jobs)), 100*stats.Median(gaps)), whole)
	p.PeakWork = peakWork(ends, f.model.Step.costs(), p.Window)
}

// peakWork returns the most work a second that arrives in any window. The jobs are in order of arrival.
func peakWork(jobs []job, c costs, window float64) float64 {
	var work, peak float64
	oldest := 0
	for i := range jobs {
		work += c.work(jobs[i].tokens())
		for jobs[oldest].arrival < jobs[i].arrival-window {
			work -= c.work(jobs[oldest].tokens())
			oldest++
		}
		peak = max(peak, work)
	}
	return peak / window
}
