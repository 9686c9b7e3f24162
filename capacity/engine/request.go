package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Request is what one request did in an engine. Only the first six fields are required.
type Request struct {
	// Start is when it arrived. The three times count from any common origin.
	Start, FirstToken, LastToken time.Duration

	// The cached tokens are part of the input. An InputTokens of 0 is unknown, and the size of
	// another request stands in for it.
	InputTokens, CachedTokens, OutputTokens int

	// Held is how long a gate in front of the engine kept it waiting after Start. The engine is
	// fitted without that time, and forecasts are for an engine with no gate.
	Held time.Duration

	// Shed marks an arrival that the engine did no known work for: it was rejected, or it failed or
	// was canceled before its first token. [Fit] leaves it out, and forecasts count it as demand.
	// It needs only a Start.
	Shed bool

	// Unstreamed marks an answer that came whole, at LastToken. Its FirstToken is ignored, its
	// response time is its total, and its OutputTokens may be 0 for unknown.
	Unstreamed bool

	// names tell which objectives pick the request. A Sink sets them, and an empty one matches any objective.
	names requestNames

	// firstUnknown marks a stream whose first chunk was not its first token, such as one that began
	// with hidden reasoning.
	firstUnknown bool

	// neighborsUnknown marks a request at the edge of a recording, so some that ran beside it are missing.
	neighborsUnknown bool
}

// requestNames are what objectives pick a request by.
type requestNames struct{ op, model, class string }

// These bounds keep sums of times and tokens from overflowing.
const (
	maxTokens = 1 << 24
	maxSpan   = 100 * 365 * 24 * time.Hour
)

// timed reports whether FirstToken is the time of the request's first token.
func (r *Request) timed() bool { return !r.Shed && !r.Unstreamed && !r.firstUnknown }

// checkSizes returns an error if a token count is impossible.
func (r *Request) checkSizes() error {
	leastOutput := 1
	if r.Shed || r.Unstreamed {
		leastOutput = 0
	}
	switch {
	case r.InputTokens < 0 || r.InputTokens > maxTokens:
		return fmt.Errorf("its InputTokens is %d, want 0 to %d", r.InputTokens, maxTokens)
	case r.CachedTokens < 0 || r.CachedTokens > r.InputTokens:
		return fmt.Errorf("its CachedTokens is %d, want 0 to its %d InputTokens, which include them", r.CachedTokens, r.InputTokens)
	case r.OutputTokens < leastOutput || r.OutputTokens > maxTokens:
		return fmt.Errorf("its OutputTokens is %d, want %d to %d", r.OutputTokens, leastOutput, maxTokens)
	case r.Held < 0 || r.Held > maxSpan:
		return fmt.Errorf("its Held is %v, want 0 to 100 years", r.Held)
	}
	return nil
}

// checkTimes returns an error if the token times are impossible.
func (r *Request) checkTimes() error {
	switch {
	case r.Shed:
		return nil
	case r.timed() && r.FirstToken < r.Start:
		return fmt.Errorf("its FirstToken is %v, before its Start of %v; both count from the same origin", r.FirstToken, r.Start)
	case r.timed() && r.LastToken < r.FirstToken:
		return fmt.Errorf("its LastToken is %v, before its FirstToken of %v", r.LastToken, r.FirstToken)
	case r.LastToken < r.Start || tooFarApart(r.Start, r.LastToken):
		return fmt.Errorf("its LastToken is %v, want it within 100 years after its Start of %v", r.LastToken, r.Start)
	case r.Held > r.LastToken-r.Start || r.timed() && r.Held > r.FirstToken-r.Start:
		return fmt.Errorf("its Held is %v, longer than it took to answer", r.Held)
	}
	return nil
}

func tooFarApart(earlier, later time.Duration) bool {
	return float64(later)-float64(earlier) > float64(maxSpan)
}

// checkRequests returns the earliest Start, or an error that names the first impossible request.
func checkRequests(requests []Request, withTimes bool) (origin time.Duration, err error) {
	for i := range requests {
		if i == 0 || requests[i].Start < origin {
			origin = requests[i].Start
		}
	}
	for i := range requests {
		r := &requests[i]
		err := r.checkSizes()
		if err == nil && withTimes {
			err = r.checkTimes()
		}
		if err == nil && tooFarApart(origin, r.Start) {
			err = fmt.Errorf("its Start is %v, over 100 years after the earliest", r.Start)
		}
		if err != nil {
			return 0, fmt.Errorf("engine: request %d: %w", i, err)
		}
	}
	return origin, nil
}

// A job is a Request as the arithmetic needs it: all of its sizes are known, and its times are in
// seconds since the earliest Start.
type job struct {
	request               *Request
	arrival, first, last  float64
	input, cached, output int
}

func (j *job) uncached() int  { return max(j.input-j.cached, 1) }
func (j *job) mix() mix       { return mixOf(j.input, j.cached, j.output) }
func (j *job) ttft() float64  { return j.first - j.arrival }
func (j *job) total() float64 { return j.last - j.arrival }

// tpot returns the time per output token, which takes two tokens.
func (j *job) tpot() (float64, bool) {
	if j.output < 2 {
		return 0, false
	}
	return (j.last - j.first) / float64(j.output-1), true
}

// newJobs returns a job for each request, in the same order. Each arrives when the gate let it go.
// A size that is unknown is copied from the requests that have one, in turn, so that both the mean
// and the spread of the sizes are kept.
func newJobs(requests []Request, origin time.Duration) []job {
	var withInput, withOutput []*Request
	for i := range requests {
		if requests[i].InputTokens > 0 {
			withInput = append(withInput, &requests[i])
		}
		if requests[i].OutputTokens > 0 {
			withOutput = append(withOutput, &requests[i])
		}
	}
	jobs := make([]job, len(requests))
	inputsCopied, outputsCopied := 0, 0
	for i := range requests {
		r := &requests[i]
		input, output := r, r
		if r.InputTokens == 0 && len(withInput) > 0 {
			input = withInput[scatter(inputsCopied, len(withInput))]
			inputsCopied++
		}
		if r.OutputTokens == 0 && len(withOutput) > 0 {
			output = withOutput[scatter(outputsCopied, len(withOutput))]
			outputsCopied++
		}
		jobs[i] = job{
			request: r,
			arrival: (r.Start - origin + r.Held).Seconds(),
			first:   (r.FirstToken - origin).Seconds(),
			last:    (r.LastToken - origin).Seconds(),
			input:   max(input.InputTokens, 1),
			cached:  input.CachedTokens,
			output:  max(output.OutputTokens, 1),
		}
	}
	return jobs
}

// scatter returns the ith of a series of indexes below n that covers them evenly however few are
// taken. It steps by the golden ratio.
func scatter(i, n int) int {
	fraction := uint32(i) * 0x9E3779B9
	return int(uint64(fraction) * uint64(n) >> 32)
}

func sortByArrival(jobs []job) {
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.arrival, b.arrival) })
}

// duration converts seconds, and saturates far beyond any real latency.
func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, maxSpan.Seconds())*1e9 + 0.5)
}

// servedJobs returns the jobs of the requests that were not shed, in order of arrival.
func servedJobs(requests []Request, origin time.Duration) []job {
	jobs := slices.DeleteFunc(newJobs(requests, origin), func(j job) bool { return j.request.Shed })
	sortByArrival(jobs)
	return jobs
}
