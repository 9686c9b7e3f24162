package engine

import (
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/batching"
)

// A simulator plays jobs through an engine, step by step.
type simulator struct {
	costs     costs
	limits    Limits
	overhead  float64
	lookahead bool
	tailGaps  tailGaps // added to percentiles when the results are judged; run does not use them

	// overheadInSlot makes a job keep its place under the limits during its overhead.
	overheadInSlot bool

	// slots, if set, ignores the jobs' arrivals and keeps that many in the engine, as a gate does in
	// an overload. Each job's arrival becomes the time at which it was let in.
	slots int
}

func (m *Model) simulator() simulator {
	return simulator{
		costs: m.Step.costs(), limits: m.Limits, overhead: m.Overhead.Seconds(), lookahead: m.Lookahead,
		tailGaps: m.precision.TailGaps, overheadInSlot: m.precision.OverheadInSlot,
	}
}

// linger returns how long a job keeps its place after its last step. The overhead is simulated as coming
// after the steps, which gives the same times as if it came before them. Places are given out between
// steps, so an overhead of under half a step rounds to none.
func (s simulator) linger() float64 {
	if !s.overheadInSlot || s.overhead < s.costs.base/2 {
		return 0
	}
	return s.overhead
}

// run sets the token times of jobs, which are in order of arrival. It takes a whole stepRun at
// once, so its time grows with the jobs and not with their tokens.
func (s simulator) run(jobs []job) {
	scheduler := batching.Scheduler{Limits: batching.Limits(s.limits)}
	sequences := make([]batching.Sequence, len(jobs))
	var (
		now         float64
		planned     float64 // when the next step was planned; later arrivals miss it
		next, ended int
		lingering   []*job // jobs that have had their last step and still keep their place, oldest first
	)
	linger := s.linger()
	countLingering := func(j *job, change int) {
		scheduler.Lingering.Sequences += change
		scheduler.Lingering.KVTokens += change * (j.uncached() + j.output)
	}
	reached := func(seq *batching.Sequence) {
		j := &jobs[seq.ID]
		if seq.Produced == 1 {
			j.first = now + s.overhead
		}
		if seq.Produced == seq.Output {
			j.last = now + s.overhead
			if s.slots > 0 && ended+s.slots < len(jobs) {
				jobs[ended+s.slots].arrival = now + linger
			}
			if linger > 0 {
				lingering = append(lingering, j)
				countLingering(j, +1)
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

		for len(lingering) > 0 && lingering[0].last <= now {
			countLingering(lingering[0], -1)
			lingering = lingering[1:]
		}

		step := scheduler.Plan()
		if step == (batching.Step{}) { // lingering jobs have all the room
			now = lingering[0].last
			planned = now
			continue
		}
		run := stepRun{
			first:  s.costs.compute(float64(step.Decoding), float64(step.Prefill)) + s.costs.context*float64(step.Context),
			growth: s.costs.context * float64(step.Decoding),
		}
		steps := scheduler.Repeats()
		if next < len(jobs) {
			steps = run.stepsToPass(jobs[next].arrival-now, steps)
		}
		if len(lingering) > 0 && scheduler.Waiting() {
			steps = run.stepsToPass(lingering[0].last-now, steps)
		}
		planned = now + run.timeOf(steps-1)
		now += run.timeOf(steps)
		if !s.lookahead {
			planned = now
		}
		scheduler.Skip(steps, reached)
	}
}

// A stepRun is a series of steps that do the same work. The first takes first seconds, and each later
// one takes growth seconds more than the one before, as the context grows.
type stepRun struct{ first, growth float64 }

// timeOf returns the time of the first n steps.
func (r stepRun) timeOf(n int) float64 {
	steps := float64(n)
	return steps*r.first + r.growth*steps*(steps-1)/2
}

// stepsToPass returns the fewest steps, from 1 up to most, that take at least the given time.
func (r stepRun) stepsToPass(seconds float64, most int) int {
	if seconds <= r.first {
		return 1
	}
	if seconds >= r.timeOf(most) {
		return most
	}
	// This is the root of timeOf(n) = seconds, in the form that also holds with no growth.
	linear := r.first - r.growth/2
	root := 2 * seconds / (linear + math.Sqrt(linear*linear+2*r.growth*seconds))
	return min(max(int(math.Ceil(root)), 1), most)
}

// replayed returns a copy of jobs with the token times that s predicts.
func (s simulator) replayed(jobs []job) []job {
	copied := slices.Clone(jobs)
	s.run(copied)
	return copied
}
