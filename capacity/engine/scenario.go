package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// A Question says what to ask of a Model about some traffic. Its zero value asks about the default
// objectives, with the requests as they are.
type Question struct {
	// Objectives are what the engine must meet. Nil means [slo.DefaultObjectives], and empty means none.
	// Those on response time, TTFT, TPOT and total are predicted, always with the engine's queue
	// included: without it, an engine that falls behind for ever would pass.
	Objectives []slo.Objective

	// Growth is the multiple of the traffic's rate to answer for. 0 means 1.
	Growth float64

	// InputScale and OutputScale multiply the length of each prompt and each answer. 0 means 1.
	InputScale, OutputScale float64

	// CacheHits is the share of the prompt tokens that are not cached today and would be, from 0 to 1.
	CacheHits float64
}

func (q Question) validate() error {
	for _, field := range []struct {
		name  string
		value float64
	}{{"Growth", q.Growth}, {"InputScale", q.InputScale}, {"OutputScale", q.OutputScale}} {
		if field.value != 0 && !(field.value >= 1e-6 && field.value <= 1e6) {
			return fmt.Errorf("engine: %s is %v, want 0 for no change, or from a millionth to a million", field.name, field.value)
		}
	}
	if !(q.CacheHits >= 0 && q.CacheHits <= 1) {
		return fmt.Errorf("engine: CacheHits is %v, want a fraction from 0 to 1", q.CacheHits)
	}
	for _, o := range q.Objectives {
		if err := o.Validate(); err != nil {
			return err
		}
	}
	return nil
}

func (q Question) changesSizes() bool {
	return cmp.Or(q.InputScale, 1) != 1 || cmp.Or(q.OutputScale, 1) != 1 || q.CacheHits != 0
}

// resize changes a job's sizes as the question asks.
func (q Question) resize(j *job) {
	scaled := func(tokens int, factor float64) int {
		return int(min(math.Round(float64(tokens)*cmp.Or(factor, 1)), maxTokens))
	}
	j.input, j.output = max(scaled(j.input, q.InputScale), 1), max(scaled(j.output, q.OutputScale), 1)
	j.cached = scaled(j.cached, q.InputScale)
	j.cached += int(q.CacheHits * float64(j.input-j.cached))
}

// A scenario is recorded traffic, made ready to be played at any rate. It does not change once it is made.
type scenario struct {
	model    *Model
	recorded int     // how many requests there were
	qps      float64 // their rate
	mix      mix     // their mean size

	// jobs is the recording, repeated until it is long enough for queues to settle, with arrivals at
	// one a second. The first and the last margin of them only keep the others company.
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

	s := &scenario{model: m, recorded: len(jobs), mix: meanMix(jobs), doubts: slices.Clone(m.Doubts)}
	if shed > 0 {
		s.assume("%s of the arrivals were shed or got no answer. They count as demand, and any retries among them do too.",
			text.Percent(float64(shed)/float64(len(jobs))))
	}
	if err := s.loop(jobs); err != nil {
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

func (s *scenario) assume(format string, args ...any) {
	s.doubts = append(s.doubts, newDoubt(kindAssumption, format, args...))
}

// loop sets the scenario's rate, and its jobs to the recording played end to end. A short recording
// that is only played faster becomes one burst, which an engine absorbs at a rate that it cannot keep up.
func (s *scenario) loop(recording []job) error {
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
		s.assume("The rate leaves out %s of over %s.", text.Count(pauses, "pause"), text.Duration(duration(longest)))
	}
	s.qps = float64(n-1-pauses) / whole
	for i := range gaps {
		if i == 0 || recording[i].arrival-recording[i-1].arrival > longest {
			gaps[i] = 1 / s.qps
		}
	}

	most := s.mostAtOnce(s.model.Limits)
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

// mostAtOnce returns a number of requests in the engine that is enough to keep it full.
func (s *scenario) mostAtOnce(limits Limits) int {
	most := 1000.0 // where no limit is known, more than this adds next to no throughput
	if limits.Sequences > 0 {
		most = min(1.1*float64(limits.Sequences)+1, 2500)
	}
	if limits.KVTokens > 0 {
		ownLength := s.mix.prompt + s.mix.output/2
		most = min(most, 2+2*float64(limits.KVTokens)/ownLength)
	}
	return int(most)
}

// judged returns those of the jobs, or of a copy of them, that count.
func (s *scenario) judged(jobs []job) []job { return jobs[s.margin : len(jobs)-s.margin] }

// beyond returns the work at a rate, as a multiple of the most that the model was fitted on.
func (s *scenario) beyond(qps float64) float64 {
	if qps == 0 {
		return 0
	}
	p, c := s.model.precision, s.model.Step.costs()
	// The jobs arrive at one a second, so a window of time holds window x qps of their seconds.
	peak := max(peakWork(s.jobs, c, p.Window*qps), c.work(s.mix))
	return peak * qps / p.PeakWork
}

// A trial plays a scenario on one engine: the fitted one, or a slower or faster one. Only one
// goroutine may use it.
type trial struct {
	*scenario
	engine     simulator
	played     []job
	saturation float64 // the most requests a second that the engine can finish
}

func (s *scenario) trial(engine simulator) *trial {
	t := &trial{scenario: s, engine: engine, played: make([]job, len(s.jobs))}
	t.saturation = t.playGated(min(s.mostAtOnce(engine.limits), s.mostAtOnce(s.model.Limits)))
	return t
}

// play runs the traffic at a rate.
func (t *trial) play(qps float64) {
	copy(t.played, t.jobs)
	for i := range t.played {
		t.played[i].arrival /= qps
	}
	t.engine.run(t.played)
}

// playGated runs the traffic with that many requests always in the engine, and returns the rate at which they end.
func (t *trial) playGated(slots int) float64 {
	copy(t.played, t.jobs)
	gated := t.engine
	gated.slots = slots
	gated.run(t.played)
	after := len(t.played) - t.margin
	return float64(after-t.margin) / (t.played[after].arrival - t.played[t.margin].arrival)
}

// missed returns the goal that the traffic missed by the most when it was last played, or nil.
func (t *trial) missed() *goal {
	var worst *goal
	var worstExcess float64
	for i := range t.goals {
		g := &t.goals[i]
		late := g.late(t.judged(t.played), &t.engine.tailGaps)
		excess := float64(late) / float64(g.allowed+1)
		if late > g.allowed && excess > worstExcess {
			worst, worstExcess = g, excess
		}
	}
	return worst
}

// holds reports whether the engine keeps up with a rate and meets every goal at it.
func (t *trial) holds(qps float64) bool {
	if qps >= t.saturation {
		return false
	}
	t.play(qps)
	return t.missed() == nil
}

// highestRate returns the highest rate that holds, within 1%, or 0 if an all but idle engine misses a goal.
func (t *trial) highestRate() float64 {
	low, high := t.saturation/2, t.saturation
	for !t.holds(low) {
		if low < t.saturation/10_000 {
			return 0
		}
		low, high = low/8, low
	}
	for high > 1.01*low {
		middle := math.Sqrt(low * high)
		if t.holds(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
