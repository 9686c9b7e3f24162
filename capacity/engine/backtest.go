package engine

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

// A Backtest compares what a Model predicts with what happened, for the busiest fifth of the traffic
// that it was fitted on. The ranges of its answers widen with the difference.
type Backtest struct {
	Requests int `json:"requests"` // how many requests were compared

	// HeldOut says that the step time behind the prediction was fitted without these requests. It is
	// false if the others were too few or too alike for that.
	HeldOut bool `json:"held_out"`

	// TTFT, TPOT and Total each compare the mean over those requests.
	TTFT  Comparison `json:"ttft"`
	TPOT  Comparison `json:"tpot"`
	Total Comparison `json:"total"`
}

// A Comparison is a figure as it was measured, and as a Model predicts it.
type Comparison struct {
	Measured  time.Duration `json:"measured_ns"`
	Predicted time.Duration `json:"predicted_ns"`
}

// relativeError returns the prediction's relative error, which is negative if it is optimistic.
func (c Comparison) relativeError() float64 {
	if c.Measured <= 0 {
		return 0
	}
	return float64(c.Predicted)/float64(c.Measured) - 1
}

// formatError gives the relative error in whole percent, with its sign.
func (c Comparison) formatError() string {
	percent := math.Round(100 * c.relativeError())
	if percent == 0 {
		return "0%"
	}
	return fmt.Sprintf("%+.0f%%", percent)
}

// stepError returns the share by which the model's step times may be wrong. Queueing magnifies a step's
// error in the total, so the error of the total counts by half.
func (b Backtest) stepError() float64 {
	return max(math.Abs(b.TPOT.relativeError()), math.Abs(b.Total.relativeError())/2)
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
	return fmt.Sprintf("on the busiest %s, %s, the mean TTFT is off by %s, TPOT by %s and total by %s",
		text.Count(b.Requests, "request"), how, b.TTFT.formatError(), b.TPOT.formatError(), b.Total.formatError())
}

// maxBacktestError is the largest error on its own traffic at which a model still describes the engine.
const maxBacktestError = 0.25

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
	case m.Backtest.stepError() > maxBacktestError:
		m.doubt(kindPoorFit, "The model does not describe this engine: %v. It needs all the traffic of one engine, "+
			"that engine's limits, and any cached tokens.", m.Backtest)
		return
	case math.Abs(latest.TPOT.relativeError()) > maxBacktestError:
		m.doubt(kindPoorFit, "The model misses the TPOT of the latest %s by %+.0f%%, so the engine may have changed. "+
			"It needs traffic from after the change alone.", text.Count(latest.Requests, "request"), 100*latest.TPOT.relativeError())
	}

	f.measureTails(replayed)

	// If the other spans can be fitted alone, a prediction from them is the fairer test.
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

// busiestSpans returns the index at which the busiest run of size spans begins. A span is as busy as
// the number of requests, running or waiting, that its job found in the engine.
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

// compare returns the mean measured and replayed times of the spans' jobs.
func (f *fitter) compare(spans []decodeSpan, replayed []job) Backtest {
	mean := func(jobs []job, m measure) time.Duration {
		var sum float64
		for _, s := range spans {
			v, _ := m.of(&jobs[s.job]) // a span has enough tokens for every measure
			sum += v
		}
		return nanos.FromSeconds(sum / float64(len(spans)))
	}
	both := func(m measure) Comparison {
		return Comparison{Measured: mean(f.jobs, m), Predicted: mean(replayed, m)}
	}
	return Backtest{Requests: len(spans), TTFT: both(measureTTFT), TPOT: both(measureTPOT), Total: both(measureTotal)}
}
