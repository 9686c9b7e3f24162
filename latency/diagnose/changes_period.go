package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// This file reads what a comparison needs from one of its two Snapshots. Times are in seconds.

// An estimate is a figure with its standard error.
type estimate struct{ value, err float64 }

// differsFrom reports whether two estimates lie more than some standard errors apart.
func (e estimate) differsFrom(other estimate, errors float64) bool {
	return math.Abs(e.value-other.value) > errors*math.Hypot(e.err, other.err)
}

// blockMean returns the mean of values that are in the order of time. Its error comes from the means
// of a few runs of them, since neighbors in time are often alike, as the waits in a queue are.
func blockMean(values []float64, blocks int) estimate {
	var means stats.Moments
	blocks = min(blocks, len(values))
	for i := range blocks {
		means.Add(stats.Mean(values[i*len(values)/blocks : (i+1)*len(values)/blocks]))
	}
	return estimate{stats.Mean(values), math.Sqrt(means.Variance() / float64(max(blocks-1, 1)))}
}

// shareEstimate returns the share that a part has in some requests.
func shareEstimate(part, whole float64) estimate {
	smoothed := (part + 1) / (whole + 2)
	return estimate{ratio(part, whole), math.Sqrt(smoothed * (1 - smoothed) / (whole + 1))}
}

// A period is one of the two Snapshots of a comparison.
type period struct {
	snap   *latency.Snapshot
	whole  *latency.Series // the served requests, or a client's calls
	sample []*span.Record  // of those, in the order of their starts

	rate estimate // arrivals a second; 0 if the requests have no dates

	loads map[string]*latency.Series // by model, since the ops of one model share its engine
}

func newPeriod(snap *latency.Snapshot) *period {
	p := &period{snap: snap, whole: snap.Select("", ""), loads: map[string]*latency.Series{}}
	p.sample = slices.DeleteFunc(snap.Sample(), func(rec *span.Record) bool { return rec.Kind != p.whole.Kind })
	p.rate = p.arrivalRate()
	return p
}

func (p *period) succeeded() float64 { return float64(p.whole.Total.Count()) }

// arrivalRate returns the arrivals a second, or the zero estimate if the Snapshot does not say.
func (p *period) arrivalRate() estimate {
	rates := p.snap.Rates
	if rates.Period() <= 0 || rates.Arrivals == 0 || p.snap.Anomalies[latency.UnevenPeriods] > 0 {
		return estimate{}
	}
	length := rates.Period()
	if rates.InFlight == 0 && len(p.sample) > 0 {
		// The period of a log or a load test runs on after the last arrival, until the backlog is gone.
		afterLastArrival := rates.End.Sub(p.sample[len(p.sample)-1].Start)
		draining := min(max(afterLastArrival, 0), max(p.whole.Total.Max(), p.whole.Failed.Max()))
		length = max(length-draining, length/1000)
	}
	arrivals := float64(rates.Arrivals)
	rate := arrivals / length.Seconds()
	return estimate{rate, rate * math.Sqrt(p.dispersion()/arrivals)}
}

// dispersion returns how many times more the number of requests varies over time than it would if
// they came independently. It compares neighboring stretches, so that a trend does not count.
func (p *period) dispersion() float64 {
	const stretches = 12
	points := p.snap.Timeline
	width := (len(points) - 2) / (stretches + 2) // a stretch at each end is left out, as traffic ramps up and down
	if width == 0 {
		return 1
	}
	var counts [stretches]float64
	for i, point := range points[1+width:][:stretches*width] {
		counts[i/width] += float64(point.Ended)
	}
	var squares float64
	for i := 1; i < stretches; i++ {
		squares += (counts[i] - counts[i-1]) * (counts[i] - counts[i-1])
	}
	return max(ratio(squares/(2*(stretches-1)), stats.Mean(counts[:])), 1)
}

// loadOf returns the series that knows what ran beside a model's requests, or nil if none does.
func (p *period) loadOf(rec *span.Record) *latency.Series {
	if p.snap.Rates.Period() <= 0 { // the requests came from a log with no start times
		return nil
	}
	series, found := p.loads[rec.Model]
	if found {
		return series
	}
	series = p.snap.Select("", rec.Model)
	if _, known := series.LoadBeside(rec, 0, 0); !known {
		series = p.loadOfSample(rec.Model)
	}
	p.loads[rec.Model] = series
	return series
}

// loadOfSample works out the load for a Snapshot that was stored without it. That takes every request.
func (p *period) loadOfSample(model string) *latency.Series {
	replay, err := latency.New(latency.Config{})
	if err != nil || uint64(len(p.sample)) != p.whole.Outcomes.Total() {
		return nil
	}
	for _, rec := range p.sample {
		replay.Observe(rec)
	}
	return replay.Snapshot().Select("", model)
}

// A periodSeries is one series in one period, with its sampled requests.
type periodSeries struct {
	*latency.Series
	share    float64 // of the period's requests that ended ok
	rate     float64 // arrivals a second
	requests []sampledRequest
	hasLoad  bool // the requests say what ran beside them

	input, output tokenCounts
}

// tokenCounts describes the input or the output lengths of a series.
type tokenCounts struct {
	estimate      // of the mean
	known    bool // nearly all requests have a count
	constant bool // the counts hardly vary
}

// A sampledRequest is a request of the sample that ended ok, with its time split into parts.
type sampledRequest struct {
	*span.Record
	input, output float64 // the input is what was not cached
	times         map[stagePart]float64

	// atStart is the load beside the request when it left the queue, with the prefill rate up to its first
	// chunk. running is the load from the first chunk on, or from the queue on if it was not streamed.
	atStart, running latency.Load
}

// A stagePart names the time in a stage before the first chunk, after it, or in a request with no chunk.
type stagePart struct {
	stage string
	phase phase
}

// A phase is a set of the two halves of a request: before its first chunk, and after it.
type phase uint8

const (
	beforeChunk phase = 1 << iota
	afterChunk
	unstreamed = beforeChunk | afterChunk
)

func (p *period) readSeries(series *latency.Series) *periodSeries {
	s := &periodSeries{
		Series: series, share: ratio(float64(series.Total.Count()), p.succeeded()), hasLoad: p.rate.value > 0,
		rate: p.rate.value * ratio(series.Outcomes.Total(), p.whole.Outcomes.Total()),
	}
	var estimated bool
	for _, rec := range p.sample {
		if rec.Outcome != span.OK || rec.Op != series.Op || rec.Model != series.Model {
			continue
		}
		r := newSampledRequest(rec)
		s.hasLoad = s.hasLoad && r.findLoad(p.loadOf(rec))
		s.requests = append(s.requests, r)
		estimated = estimated || rec.InputEstimated
	}
	uncached := series.InputTokens - min(series.CachedTokens, series.InputTokens)
	if estimated {
		uncached = 0 // the series' sum leaves estimates out
	}
	s.input = s.countTokens(uncached, func(r *sampledRequest) (float64, bool) { return r.input, r.InputTokens > 0 })
	s.output = s.countTokens(series.OutputTokens, func(r *sampledRequest) (float64, bool) { return r.output, r.output > 0 })
	if s.hasLoad {
		s.dropEdges(p.snap.Rates.Start, p.snap.Rates.End)
	}
	return s
}

func newSampledRequest(rec *span.Record) sampledRequest {
	r := sampledRequest{
		Record: rec, times: map[stagePart]float64{},
		input: float64(max(rec.InputTokens-rec.CachedTokens, 0)), output: float64(rec.OutputTokens),
	}
	if r.output == 0 {
		r.output = float64(rec.Chunks)
	}
	ttft, streamed := rec.TTFT()
	add := func(stage string, all, early time.Duration) {
		if !streamed {
			r.times[stagePart{stage, unstreamed}] += all.Seconds()
			return
		}
		r.times[stagePart{stage, beforeChunk}] += early.Seconds()
		r.times[stagePart{stage, afterChunk}] += max(all-early, 0).Seconds()
	}
	for _, stage := range rec.StageTotals() {
		ttft -= stage.AttributedTTFT
		if stage.Name != span.Queue { // queue time is compared on its own
			add(stage.Name, stage.Attributed, stage.AttributedTTFT)
		}
	}
	add(span.Other, rec.Unattributed(), max(ttft, 0))
	return r
}

// findLoad fills in what ran beside the request. It reports false if series is nil, which means that this is
// unknown.
func (r *sampledRequest) findLoad(series *latency.Series) bool {
	if series == nil {
		return false
	}
	began := r.Waited(span.QueueTime)
	r.atStart, _ = series.LoadBeside(r.Record, began, began)
	from := began
	if ttft, streamed := r.TTFT(); streamed {
		from = ttft
		early, _ := series.LoadBeside(r.Record, began, ttft)
		r.atStart.PrefillRate = early.PrefillRate
	}
	r.running, _ = series.LoadBeside(r.Record, from, r.Total)
	return true
}

// countTokens describes the input or the output lengths of the sampled requests. sum is the series' own sum of
// those tokens, or 0 if that cannot be used.
func (s *periodSeries) countTokens(sum uint64, count func(*sampledRequest) (float64, bool)) tokenCounts {
	var values []float64
	var spread stats.Moments
	for i := range s.requests {
		if n, known := count(&s.requests[i]); known {
			values = append(values, n)
			spread.Add(n)
		}
	}
	if len(values) == 0 || len(values) < len(s.requests)*9/10 {
		return tokenCounts{}
	}
	n, all := float64(len(values)), float64(s.Outcomes.Total())
	blocks := blockMean(values, 8)
	t := tokenCounts{
		estimate: estimate{blocks.value, max(blocks.err, math.Sqrt(spread.Variance()/n))},
		known:    blocks.value > 0, constant: spread.SquaredCV() < 0.05*0.05,
	}
	// The series' sum is exact, but it counts failed requests too, and those that have no count.
	exact := estimate{value: float64(sum) / all}
	if sum > 0 && len(values) == len(s.requests) && float64(s.Total.Count()) >= 0.98*all && !exact.differsFrom(t.estimate, 4) {
		drift := max(blocks.err*blocks.err-2*spread.Variance()/n, 0)
		t.estimate = estimate{exact.value, math.Sqrt(spread.Variance()/all + drift)}
	}
	return t
}

// dropEdges leaves out the requests at the two ends of a period, if enough remain. Their load is too
// low, since the requests that ended outside the period are not in it.
func (s *periodSeries) dropEdges(start, end time.Time) {
	margin := quantileOf(s.QueueExcluded.Total, 0.9)
	inner := slices.DeleteFunc(slices.Clone(s.requests), func(r sampledRequest) bool {
		return r.Start.Before(start.Add(margin)) || r.EndTime().After(end.Add(-margin))
	})
	if len(inner) >= max(2*len(s.requests)/3, 2*minRequests) {
		s.requests = inner
	}
}

// wait returns the mean queue time of the series, in its total and in its TTFT.
func (s *periodSeries) wait() effect {
	return effect{
		total: (s.Total.Mean() - s.QueueExcluded.Total.Mean()).Seconds(),
		ttft:  (s.TTFT.Mean() - s.QueueExcluded.TTFT.Mean()).Seconds(),
	}
}

// each returns a figure for each request of the sample.
func (s *periodSeries) each(figure func(*sampledRequest) float64) []float64 {
	values := make([]float64, len(s.requests))
	for i := range s.requests {
		values[i] = figure(&s.requests[i])
	}
	return values
}
