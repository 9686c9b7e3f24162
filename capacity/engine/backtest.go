package engine

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// A Backtest sets what a Model predicts beside what happened, for the busiest fifth of the traffic
// that it was fitted on.
type Backtest struct {
	Requests int `json:"requests"`

	// HeldOut says that the step time behind the prediction was fitted without these requests. It is
	// false if the others were too few or too alike for that.
	HeldOut bool `json:"held_out"`

	// These compare means.
	TTFT  Comparison `json:"ttft"`
	TPOT  Comparison `json:"tpot"`
	Total Comparison `json:"total"`
}

// A Comparison is a figure as it was measured, and as a Model predicts it.
type Comparison struct {
	Measured  time.Duration `json:"measured_ns"`
	Predicted time.Duration `json:"predicted_ns"`
}

// miss returns the prediction's relative error, which is negative if it is optimistic.
func (c Comparison) miss() float64 {
	if c.Measured <= 0 {
		return 0
	}
	return float64(c.Predicted)/float64(c.Measured) - 1
}

// miss returns by what share the steps may be mistimed. Queueing magnifies an error in the total, so
// that counts by half.
func (b Backtest) miss() float64 {
	return max(math.Abs(b.TPOT.miss()), math.Abs(b.Total.miss())/2)
}

// String gives the error of each mean, which is negative if the prediction is too low.
func (b Backtest) String() string {
	if b.Requests == 0 {
		return "none"
	}
	how := "not held out"
	if b.HeldOut {
		how = "held out"
	}
	return fmt.Sprintf("on the busiest %s, %s, the mean TTFT is off by %+.0f%%, TPOT by %+.0f%% and total by %+.0f%%",
		text.Count(b.Requests, "request"), how, 100*b.TTFT.miss(), 100*b.TPOT.miss(), 100*b.Total.miss())
}

// A model that misses its own traffic by more than maxMiss does not describe the engine.
const maxMiss = 0.25

// backtest sets the model's Backtest, and doubts a model that misses the busiest or the latest traffic.
func (f *fitter) backtest() {
	m := f.model
	spans := f.regression.spans
	size := max(len(spans)/5, minSpans)
	from := f.busiestSpans(size)
	busiest := spans[from : from+size]

	replayed := m.simulator().replayed(f.jobs)
	m.Backtest = f.compare(busiest, replayed)
	latest := f.compare(spans[len(spans)-max(size/2, minSpans):], replayed)
	switch {
	case m.Backtest.miss() > maxMiss:
		m.doubt(kindPoorFit, "The model does not describe this engine: %v. It needs all the traffic of one engine, "+
			"that engine's limits, and any cached tokens.", m.Backtest)
		return
	case math.Abs(latest.TPOT.miss()) > maxMiss:
		m.doubt(kindPoorFit, "The model misses the TPOT of the latest %s by %+.0f%%, so the engine may have changed. "+
			"It needs traffic from after the change alone.", text.Count(latest.Requests, "request"), 100*latest.TPOT.miss())
	}

	f.measureTails(replayed)

	rest := f.regression
	rest.spans = slices.Concat(spans[:from], spans[from+size:])
	if len(rest.spans) < minSpans || loadIsConstant(rest.spans) {
		return
	}
	s := m.simulator()
	s.costs, _ = rest.solve()
	m.Backtest = f.compare(busiest, s.replayed(f.jobs))
	m.Backtest.HeldOut = true
}

// busiestSpans returns where the run of that many spans begins whose jobs found the most others in
// the engine, running or waiting.
func (f *fitter) busiestSpans(size int) int {
	ends := make([]float64, len(f.jobs))
	for i := range f.jobs {
		ends[i] = f.jobs[i].last
	}
	slices.Sort(ends)
	spans := f.regression.spans
	found := make([]float64, len(spans))
	var best int
	var sum, bestSum float64
	for k, s := range spans {
		ended, _ := slices.BinarySearch(ends, f.jobs[s.job].arrival)
		found[k] = float64(s.job - ended)
		sum += found[k]
		if k >= size {
			sum -= found[k-size]
		}
		if k >= size-1 && sum > bestSum {
			best, bestSum = k-size+1, sum
		}
	}
	return best
}

// compare sets the replayed times of the spans' jobs beside their real ones.
func (f *fitter) compare(spans []decodeSpan, replayed []job) Backtest {
	mean := func(jobs []job, m measure) time.Duration {
		var sum float64
		for _, s := range spans {
			v, _ := m.of(&jobs[s.job]) // a span has enough tokens for every measure
			sum += v
		}
		return duration(sum / float64(len(spans)))
	}
	both := func(m measure) Comparison {
		return Comparison{Measured: mean(f.jobs, m), Predicted: mean(replayed, m)}
	}
	return Backtest{Requests: len(spans), TTFT: both(measureTTFT), TPOT: both(measureTPOT), Total: both(measureTotal)}
}
