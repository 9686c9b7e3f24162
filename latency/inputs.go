package latency

import (
	"math"
	"math/bits"
	"slices"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// An InputSize sums up those requests of a [Series] whose input tokens lie in one range.
// None of its sketches is nil, and their quantiles are within 2.2%.
type InputSize struct {
	// From and To are the fewest and the most input tokens that the range holds. The ranges are 1 to 128,
	// 129 to 256, 257 to 512 and so on. The last one is from 131,073 to math.MaxInt32.
	From, To int

	Requests  uint64 // whatever their outcome
	Estimated uint64 // those of them whose count is an estimate; see span.Record.InputEstimated
	Tokens    uint64 // added up, estimates included

	// ResponseTime holds the TTFT of each streamed request, and the total of any other that ended ok.
	// QueueExcluded holds the same, less the queue time within it.
	ResponseTime, QueueExcluded *quantile.Sketch

	// Objectives counts the good and the bad requests for each objective; see [Tallies.Of].
	Objectives Tallies
}

// MeanTokens returns the mean input of the requests, at which a budget for the range can be read off.
func (s InputSize) MeanTokens() int {
	return int(min(s.Tokens/max(s.Requests, 1), math.MaxInt32))
}

// ByInput returns the series' requests by the size of their input, shortest first. Ranges with no
// requests are left out, and so are requests with no token count. The sketches belong to the Series.
func (s *Series) ByInput() []InputSize {
	var sizes []InputSize
	for _, size := range s.inputs {
		if size != nil && size.Requests > 0 {
			sizes = append(sizes, *size)
		}
	}
	return sizes
}

const (
	firstInputBits = 7 // the first range ends at 2^7 tokens
	inputRanges    = 12

	// A series can have 24 of these sketches, so they have a quarter of the usual buckets.
	inputSketchError = 0.022
)

// inputSizes holds the ranges of a series. One that has never had a request is nil.
type inputSizes [inputRanges]*InputSize

// inputRange returns the index of the range that holds a positive number of tokens.
func inputRange(tokens int) int {
	return min(bits.Len(uint(tokens-1)>>firstInputBits), inputRanges-1)
}

// at returns range i, which it first makes if need be.
func (s *inputSizes) at(i int) *InputSize {
	if s[i] == nil {
		s[i] = newInputSize(i)
	}
	return s[i]
}

func newInputSize(i int) *InputSize {
	size := &InputSize{From: 1, To: 1 << (firstInputBits + i)}
	if i > 0 {
		size.From = size.To/2 + 1
	}
	if i == inputRanges-1 {
		size.To = math.MaxInt32
	}
	size.ResponseTime, _ = quantile.New(inputSketchError) // the error is within its range
	size.QueueExcluded, _ = quantile.New(inputSketchError)
	return size
}

func (s *inputSizes) add(rec *span.Record, objectives []string, verdicts []slo.Verdict) {
	if rec.InputTokens <= 0 {
		return
	}
	size := s.at(inputRange(rec.InputTokens))
	size.Requests++
	size.Tokens += uint64(rec.InputTokens)
	if rec.InputEstimated {
		size.Estimated++
	}
	size.Objectives.add(objectives, verdicts)

	response, known := rec.TTFT()
	working := response
	if known {
		working = rec.Excluding(span.QueueTime).Between(0, response)
	} else if rec.Outcome == span.OK { // a quick failure is not a quick response
		response, known = rec.ResponseTime()
		working = response - rec.Waited(span.QueueTime)
	}
	if known {
		size.ResponseTime.Add(response)
		size.QueueExcluded.Add(working)
	}
}

func (s *inputSizes) merge(other *inputSizes) {
	for i, from := range other {
		if from == nil || from.Requests == 0 {
			continue
		}
		to := s.at(i)
		to.Requests += from.Requests
		to.Estimated += from.Estimated
		to.Tokens += from.Tokens
		to.ResponseTime.Merge(from.ResponseTime)
		to.QueueExcluded.Merge(from.QueueExcluded)
		to.Objectives.merge(&from.Objectives)
	}
}

// reset empties the ranges, but keeps their memory for the next requests.
func (s *inputSizes) reset() {
	for _, size := range s {
		if size != nil {
			size.Requests, size.Estimated, size.Tokens = 0, 0, 0
			size.ResponseTime.Reset()
			size.QueueExcluded.Reset()
			size.Objectives.reset()
		}
	}
}

func (e *encoder) inputSizes(s *Series) {
	sizes := s.ByInput()
	if len(sizes) == 0 {
		return
	}
	e.len(len(sizes))
	for i := range sizes {
		size := &sizes[i]
		e.int(int64(inputRange(size.From)))
		e.counts(&size.Requests, &size.Estimated, &size.Tokens)
		e.sketch(size.ResponseTime)
		e.sketch(size.QueueExcluded)
		e.tallies(&size.Objectives)
	}
}

func (d *decoder) inputSizes(s *Series) {
	d.each(800, func() {
		i := d.Int(0, inputRanges-1)
		d.Require(s.inputs[i] == nil, "an input size occurs twice")
		size := s.inputs.at(i)
		d.counts(&size.Requests, &size.Estimated)
		size.Tokens = d.Uint()
		d.sketch(size.ResponseTime)
		d.sketch(size.QueueExcluded)
		d.tallies(&size.Objectives)
	})
}

// InputObjective returns the objective whose budget belongs beside a series' response times by input
// size: the first that judged any of those requests by their response time or their TTFT.
//
// It is for exporters and pages; most programs do not need it.
func (s *Snapshot) InputObjective(series *Series) (slo.Objective, bool) {
	sizes := series.ByInput()
	for _, status := range s.Objectives {
		o := status.Objective
		fits := o.Measure == slo.ResponseTime || o.Measure == slo.TTFT ||
			o.Measure == slo.Total && isEmpty(series.TTFT) && o.Budget.PerOutputToken == 0
		judged := func(size InputSize) bool { return size.Objectives.Of(o.Name).Total() > 0 }
		if fits && slices.ContainsFunc(sizes, judged) {
			return o, true
		}
	}
	return slo.Objective{}, false
}
