package engine

import (
	"cmp"
	"slices"
	"time"
)

// A job is a Request as the arithmetic needs it: all of its sizes are known, and its times are in
// seconds since the earliest Start.
type job struct {
	request               *Request
	arrival, first, last  float64
	input, cached, output int
}

func (j *job) uncached() int       { return max(j.input-j.cached, 1) }
func (j *job) tokens() tokenCounts { return countTokens(j.input, j.cached, j.output) }
func (j *job) ttft() float64       { return j.first - j.arrival }
func (j *job) total() float64      { return j.last - j.arrival }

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

// servedJobs returns the jobs of the requests that were not shed, in order of arrival.
func servedJobs(requests []Request, origin time.Duration) []job {
	jobs := slices.DeleteFunc(newJobs(requests, origin), func(j job) bool { return j.request.Shed })
	sortByArrival(jobs)
	return jobs
}
