package engine

import (
	"cmp"
	"math"
	"slices"
)

// minOutputTokens is the shortest answer whose decode span is fitted. In a shorter one, the jitter of two
// timestamps is too large a part.
const minOutputTokens = 9

// A timeline cuts time at every moment at which some job begins or ends its prefill or its decoding.
// Within each of the intervals between those moments, the same jobs are running.
type timeline struct {
	jobs     []job
	moments  []float64
	marks    []marks   // for each job
	decoding []float64 // for each interval, how many jobs are decoding
}

// marks are the indexes in timeline.moments of the start of a job's prefill, its first token and its last.
type marks struct{ prefill, first, last int }

// newTimeline returns the timeline of jobs. A job's prefill is taken to begin prefillTime before its
// first token, but not before its arrival.
func newTimeline(jobs []job, prefillTime func(*job) float64) *timeline {
	type event struct {
		at   float64
		mark *int
	}
	t := &timeline{jobs: jobs, marks: make([]marks, len(jobs))}
	events := make([]event, 0, 3*len(jobs))
	for i := range jobs {
		j, m := &jobs[i], &t.marks[i]
		const instant = 1e-6
		began := j.first - max(min(prefillTime(j), j.ttft()), instant)
		events = append(events, event{began, &m.prefill}, event{j.first, &m.first}, event{j.last, &m.last})
	}
	slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	t.moments = make([]float64, 0, len(events))
	for i, e := range events {
		if i == 0 || e.at > events[i-1].at {
			t.moments = append(t.moments, e.at)
		}
		*e.mark = len(t.moments) - 1
	}
	t.decoding = t.sumWhileDecoding(func(int) float64 { return 1 })
	return t
}

// sumWhileDecoding returns, for each interval, the sum of a value over the jobs that are decoding in it.
func (t *timeline) sumWhileDecoding(value func(i int) float64) []float64 {
	sums := make([]float64, len(t.moments))
	for i, m := range t.marks {
		if m.first < m.last {
			v := value(i)
			sums[m.first] += v
			sums[m.last] -= v
		}
	}
	for k := 1; k < len(sums); k++ {
		sums[k] += sums[k-1]
	}
	return sums
}

// accumulate returns, for each moment, the sum of an amount over the intervals before it.
func (t *timeline) accumulate(amount func(k int) float64) []float64 {
	sums := make([]float64, len(t.moments))
	for k := 1; k < len(sums); k++ {
		sums[k] = sums[k-1] + amount(k-1)
	}
	return sums
}

// accumulatePrefill returns, for each moment, the sum so far of an amount that each job spreads
// evenly over its prefill.
func (t *timeline) accumulatePrefill(amount func(i int) float64) []float64 {
	changes := make([]float64, len(t.moments))
	for i, m := range t.marks {
		if m.prefill < m.first {
			rate := amount(i) / (t.moments[m.first] - t.moments[m.prefill])
			changes[m.prefill] += rate
			changes[m.first] -= rate
		}
	}
	var rate float64
	return t.accumulate(func(k int) float64 {
		rate += changes[k]
		return rate * (t.moments[k+1] - t.moments[k])
	})
}

// stepClock returns how many steps the engine had taken by each moment. Only each job's first and
// last token are known, but sequences that run together step together. So the clock begins as time
// itself, and each round scales every interval by how far the jobs in it are from having one step
// for each token.
func (t *timeline) stepClock() []float64 {
	const rounds = 12
	running := t.sumWhileDecoding(func(i int) float64 {
		if !t.jobs[i].request.timed() {
			return 0
		}
		return 1
	})
	clock := t.moments
	for range rounds {
		scales := t.sumWhileDecoding(func(i int) float64 {
			if !t.jobs[i].request.timed() {
				return 0
			}
			return t.tokensPerStep(i, clock)
		})
		previous := clock
		clock = t.accumulate(func(k int) float64 {
			if running[k] == 0 {
				return 0
			}
			return (previous[k+1] - previous[k]) * max(scales[k], 0) / running[k]
		})
	}
	return clock
}

// tokensPerStep returns how many tokens job i got for each step of the clock, which is 1 if the clock is right.
func (t *timeline) tokensPerStep(i int, clock []float64) float64 {
	steps := clock[t.marks[i].last] - clock[t.marks[i].first]
	if steps < 1e-6 {
		return 0
	}
	rate := float64(t.jobs[i].output-1) / steps
	if !t.jobs[i].request.timed() {
		return min(rate, 1) // the clock stands still while no timed job runs
	}
	return rate
}

// A decodeSpan is the time from one job's first token to its last, with what the engine did in it for all jobs.
type decodeSpan struct {
	job     int // its index in the timeline
	seconds float64
	steps   float64 // one for each of the job's tokens after the first
	decoded float64 // tokens that were produced
	prompts float64 // prompt tokens that were handled
	context float64 // tokens of context that were read
}

// batch returns how many sequences ran in the span, on average.
func (s decodeSpan) batch() float64 { return s.decoded / s.steps }

// decodeSpans returns the spans that can be fitted, in the order of their jobs, and the most that
// the engine held at once.
func (t *timeline) decodeSpans() ([]decodeSpan, fittedTraffic) {
	clock := t.stepClock()
	// At step s of the clock, a job's context is input + 1 + rate*(s - its first step). That is linear
	// in s, so the sum over the running jobs needs only its value at step 0 and its growth.
	rate := func(i int) float64 { return t.tokensPerStep(i, clock) }
	rates := t.sumWhileDecoding(rate)
	contextAtZero := t.sumWhileDecoding(func(i int) float64 {
		return rate(i) * (float64(t.jobs[i].input+1) - rate(i)*clock[t.marks[i].first])
	})
	contextGrowth := t.sumWhileDecoding(func(i int) float64 { return rate(i) * rate(i) })

	decoded := t.accumulate(func(k int) float64 { return (clock[k+1] - clock[k]) * rates[k] })
	context := t.accumulate(func(k int) float64 {
		middle := (clock[k] + clock[k+1]) / 2
		return (clock[k+1] - clock[k]) * max(contextAtZero[k]+contextGrowth[k]*middle, 0)
	})
	prompts := t.accumulatePrefill(func(i int) float64 { return float64(t.jobs[i].uncached()) })

	var spans []decodeSpan
	for i, m := range t.marks {
		j := &t.jobs[i]
		if !j.request.timed() || j.request.neighborsUnknown || j.output < minOutputTokens || m.first == m.last {
			continue
		}
		spans = append(spans, decodeSpan{
			job:     i,
			seconds: j.last - j.first,
			steps:   float64(j.output - 1),
			decoded: decoded[m.last] - decoded[m.first],
			prompts: max(prompts[m.last]-prompts[m.first], 0),
			context: context[m.last] - context[m.first],
		})
	}

	seen := fittedTraffic{Requests: len(spans)}
	lengthAtZero := t.sumWhileDecoding(func(i int) float64 {
		return float64(t.jobs[i].input+1) - rate(i)*clock[t.marks[i].first]
	})
	shared := t.sharedPrefixes()
	for k := range len(t.moments) - 1 {
		held := lengthAtZero[k] + rates[k]*clock[k+1] - shared[k]
		seen.Sequences = max(seen.Sequences, int(t.decoding[k]))
		seen.KVTokens = max(seen.KVTokens, int(min(held, math.MaxInt32)))
	}
	return spans, seen
}

// sharedPrefixes returns, for each interval, the cached tokens of the decoding jobs that the KV cache
// holds for another job already. Like the scheduler, it takes prefixes of one length to be the same.
func (t *timeline) sharedPrefixes() []float64 {
	shared := make([]float64, len(t.moments))
	var byFirst []int
	for i := range t.jobs {
		if t.jobs[i].cached > 0 {
			byFirst = append(byFirst, i)
		}
	}
	slices.SortFunc(byFirst, func(a, b int) int { return cmp.Compare(t.marks[a].first, t.marks[b].first) })
	heldUntil := map[int]int{}
	for _, i := range byFirst {
		cached, m := t.jobs[i].cached, t.marks[i]
		until := min(heldUntil[cached], m.last)
		if until > m.first {
			shared[m.first] += float64(cached)
			shared[until] -= float64(cached)
		}
		heldUntil[cached] = max(heldUntil[cached], m.last)
	}
	for k := 1; k < len(shared); k++ {
		shared[k] += shared[k-1]
	}
	return shared
}
