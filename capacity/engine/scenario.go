package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// A scenario is recorded traffic, made ready to be played at any rate. It does not change once it is made.
type scenario struct {
	model      *Model
	recorded   int         // how many requests there were
	qps        float64     // their rate
	meanTokens tokenCounts // their mean size

	// jobs is the recording, repeated until it is long enough for queues to settle, with arrivals at
	// one a second. The first and the last margin of them are not judged: they are there so that
	// the judged jobs neither start on an empty engine nor end on a draining one.
	jobs   []job
	margin int

	goals  []goal
	doubts []Doubt
}

func newScenario(m *Model, traffic []Request, q Question) (*scenario, error) {
	if err := cmp.Or(m.validate(), q.validate()); err != nil {
		return nil, err
	}
	origin, err := checkRequests(traffic, false)
	if err != nil {
		return nil, err
	}
	if err := m.canAnswer(q); err != nil {
		return nil, err
	}
	sized := slices.ContainsFunc(traffic, func(r Request) bool { return r.InputTokens > 0 && r.OutputTokens > 0 })
	if len(traffic) < minRequests || !sized {
		return nil, fmt.Errorf("%w: it needs %d requests to scale, some with token counts, and has %d", ErrTooLittle, minRequests, len(traffic))
	}

	jobs := newJobs(slices.Clone(traffic), origin)
	shed := 0
	for i := range jobs {
		j := &jobs[i]
		j.arrival = (j.request.Start - origin).Seconds()
		q.resize(j)
		if m.Limits.KVTokens > 0 && j.input > m.Limits.KVTokens {
			return nil, fmt.Errorf("engine: request %d: its %d input tokens do not fit a KV cache of %d", i, j.input, m.Limits.KVTokens)
		}
		if j.request.Shed {
			shed++
		}
	}
	sortByArrival(jobs)

	s := &scenario{model: m, recorded: len(jobs), meanTokens: meanTokens(jobs), doubts: slices.Clone(m.Doubts)}
	if shed > 0 {
		s.assume("%s of the arrivals were shed or got no answer. They count as demand, and any retries among them do too.",
			text.Percent(float64(shed)/float64(len(jobs))))
	}
	if err := s.repeatRecording(jobs); err != nil {
		return nil, err
	}
	objectives := q.Objectives
	if objectives == nil {
		objectives = slo.DefaultObjectives()
	}
	s.addGoals(objectives)
	return s, nil
}

// canAnswer returns an error that says what traffic the model lacks for a question, if it lacks any.
func (m *Model) canAnswer(q Question) error {
	if m.Backtest.Requests <= 0 || m.precision.PeakWork == 0 || m.precision.Window == 0 {
		return fmt.Errorf("%w: the Model did not come from Fit, so nothing says how far to trust it", ErrTooLittle)
	}
	err := m.refusal(kindFewRequests, kindConstantLoad, kindUnknownSizes, kindPoorFit)
	if err == nil && q.changesSizes() {
		err = m.refusal(kindConstantLengths, kindUnknownPrefill)
	}
	return err
}

// assume adds a doubt that states an assumption of the answer.
func (s *scenario) assume(format string, args ...any) {
	s.doubts = append(s.doubts, newDoubt(kindAssumption, format, args...))
}

// repeatRecording sets the scenario's rate, and sets its jobs to several passes of the recording. One
// pass of a short recording would become a single burst when played faster, and an engine can absorb a
// burst at a rate that it cannot sustain.
func (s *scenario) repeatRecording(recording []job) error {
	n := len(recording)
	gaps := make([]float64, n) // before each arrival
	for i := 1; i < n; i++ {
		gaps[i] = recording[i].arrival - recording[i-1].arrival
	}
	// A long pause is not part of the load: it is the night, or the time between two recordings.
	longest := max(5*time.Minute.Seconds(), 10*slices.Sorted(slices.Values(gaps))[n*9/10])
	var whole float64
	pauses := 0
	for i, gap := range gaps {
		if gap > longest {
			gaps[i] = 0
			pauses++
		}
		whole += gaps[i]
	}
	if whole == 0 {
		return fmt.Errorf("%w: all the requests arrive at once, so they have no rate to scale", ErrTooLittle)
	}
	if pauses > 0 {
		s.assume("The rate leaves out %s of over %s.", text.Count(pauses, "pause"), text.Duration(nanos.FromSeconds(longest)))
	}
	s.qps = float64(n-1-pauses) / whole

	// A mean gap stands in for each pause, and joins one pass to the next.
	for i := range gaps {
		if i == 0 || recording[i].arrival-recording[i-1].arrival > longest {
			gaps[i] = 1 / s.qps
		}
	}

	most := s.saturatingConcurrency(s.model.Limits)
	passes := (max(3000, 10*most) + n - 1) / n
	s.margin = max(2*most, 200)
	s.jobs = make([]job, passes*n+2*s.margin)
	var at float64
	for i := range s.jobs {
		k := ((i-s.margin)%n + n) % n
		at += gaps[k] * s.qps
		s.jobs[i] = recording[k]
		s.jobs[i].arrival = at
	}
	return nil
}

// saturatingConcurrency returns a number of requests in the engine that is enough to keep it full.
func (s *scenario) saturatingConcurrency(limits Limits) int {
	most := 1000.0 // where no limit is known, more than this adds next to no throughput
	if limits.Sequences > 0 {
		most = min(1.1*float64(limits.Sequences)+1, 2500)
	}
	if limits.KVTokens > 0 {
		ownLength := s.meanTokens.prompt + s.meanTokens.output/2
		most = min(most, 2+2*float64(limits.KVTokens)/ownLength)
	}
	return int(most)
}

// judged returns s.jobs, or a played copy of them, without the margins.
func (s *scenario) judged(jobs []job) []job { return jobs[s.margin : len(jobs)-s.margin] }

// extrapolation returns the peak work at a rate, as a multiple of the peak that the model was fitted on.
func (s *scenario) extrapolation(qps float64) float64 {
	if qps == 0 {
		return 0
	}
	p, c := s.model.precision, s.model.Step.costs()
	// The jobs are timed for one arrival a second, so the window is stretched by qps to match.
	peak := max(peakWork(s.jobs, c, p.Window*qps), c.work(s.meanTokens))
	return peak * qps / p.PeakWork
}
