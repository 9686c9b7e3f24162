package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/batching"
)

// Replay runs requests through the model, and returns them in the same order with the FirstToken and
// LastToken that it predicts. It ignores the token times that they have. A request that was shed
// takes no part, and gets its Start for both.
//
// Trust the distribution of the results, and not the time of any one request.
func (m *Model) Replay(requests []Request) ([]Request, error) {
	if err := m.validate(); err != nil {
		return nil, err
	}
	origin, err := checkRequests(requests, false)
	if err != nil {
		return nil, err
	}
	replayed := slices.Clone(requests)
	for i := range replayed {
		r := &replayed[i]
		r.FirstToken, r.LastToken = r.Start, r.Start
		if !r.Shed && m.Limits.KVTokens > 0 && r.InputTokens > m.Limits.KVTokens {
			return nil, fmt.Errorf("engine: request %d: its %d InputTokens do not fit a KV cache of %d", i, r.InputTokens, m.Limits.KVTokens)
		}
	}
	jobs := servedJobs(replayed, origin)
	m.simulator().run(jobs)
	for _, j := range jobs {
		r := j.request
		r.FirstToken = r.Start + r.Held + duration(j.ttft())
		r.LastToken = r.Start + r.Held + duration(j.total())
	}
	return replayed, nil
}

// A simulator plays jobs through an engine, step by step.
type simulator struct {
	costs     costs
	limits    Limits
	overhead  float64
	lookahead bool
	tailGaps  tailGaps // for whoever judges the results; they change no job's times

	// slots, if set, ignores the jobs' arrivals and keeps that many in the engine, as a gate does in
	// an overload. Each job's arrival becomes the time at which it was let in.
	slots int
}

func (m *Model) simulator() simulator {
	return simulator{costs: m.Step.costs(), limits: m.Limits, overhead: m.Overhead.Seconds(), lookahead: m.Lookahead, tailGaps: m.precision.TailGaps}
}

// run sets the token times of jobs, which are in order of arrival. It passes over each run of like
// steps at once, so its time grows with the jobs and not with their tokens.
func (s simulator) run(jobs []job) {
	scheduler := batching.Scheduler{Limits: batching.Limits(s.limits)}
	sequences := make([]batching.Sequence, len(jobs))
	var (
		now         float64
		planned     float64 // when the next step was planned; later arrivals miss it
		next, ended int
	)
	reached := func(seq *batching.Sequence) {
		j := &jobs[seq.ID]
		if seq.Produced == 1 {
			j.first = now + s.overhead
		}
		if seq.Produced == seq.Output {
			j.last = now + s.overhead
			if s.slots > 0 && ended+s.slots < len(jobs) {
				jobs[ended+s.slots].arrival = now
			}
			ended++
		}
	}
	if s.slots > 0 {
		for i := range jobs {
			jobs[i].arrival = math.Inf(1)
			if i < s.slots {
				jobs[i].arrival = 0
			}
		}
	}

	for ended < len(jobs) {
		if scheduler.Idle() {
			now = max(now, jobs[next].arrival)
			planned = now
		}
		for next < len(jobs) && jobs[next].arrival <= planned {
			j := &jobs[next]
			sequences[next] = batching.Sequence{ID: next, Input: j.input, Cached: j.cached, Output: j.output}
			scheduler.Add(&sequences[next])
			next++
		}

		step := scheduler.Plan()
		pace := pace{
			first:  s.costs.compute(float64(step.Decoding), float64(step.Prefill)) + s.costs.context*float64(step.Context),
			growth: s.costs.context * float64(step.Decoding),
		}
		steps := scheduler.Repeats()
		if next < len(jobs) {
			steps = pace.stepsToPass(jobs[next].arrival-now, steps)
		}
		planned = now + pace.timeOf(steps-1)
		now += pace.timeOf(steps)
		if !s.lookahead {
			planned = now
		}
		scheduler.Skip(steps, reached)
	}
}

// A pace describes steps of which each takes a little longer than the last, as the context grows.
type pace struct{ first, growth float64 }

// timeOf returns the time of the first n steps.
func (p pace) timeOf(n int) float64 {
	steps := float64(n)
	return steps*p.first + p.growth*steps*(steps-1)/2
}

// stepsToPass returns the fewest steps, from 1 up to most, that take at least the given time.
func (p pace) stepsToPass(seconds float64, most int) int {
	if seconds <= p.first {
		return 1
	}
	if seconds >= p.timeOf(most) {
		return most
	}
	// This is the root of timeOf(n) = seconds, in the form that also holds with no growth.
	linear := p.first - p.growth/2
	root := 2 * seconds / (linear + math.Sqrt(linear*linear+2*p.growth*seconds))
	return min(max(int(math.Ceil(root)), 1), most)
}

// replayed returns a copy of jobs with the token times that s predicts.
func (s simulator) replayed(jobs []job) []job {
	copied := slices.Clone(jobs)
	s.run(copied)
	return copied
}
