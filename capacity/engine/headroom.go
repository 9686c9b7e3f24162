package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
)

// unreachableInstances is the count of instances when no count would meet the objectives. It is large,
// so that no plan scales down on it.
const unreachableInstances = math.MaxInt32

// A Headroom says how much of some traffic one engine can take. The main figure is MaxQPS, and
// MaxQPS.Likely / QPS is how many times today's load fits. Printing a Headroom gives the whole answer
// in words. [Sink.Headroom] and [Model.Headroom] return one, and it can be saved as JSON.
type Headroom struct {
	// QPS is the traffic's own mean rate of arrivals, shed ones included.
	QPS float64 `json:"qps"`

	// MaxQPS is the highest mean rate of such traffic, with its bursts, at which the engine keeps up
	// and meets the objectives. It is 0 if they are missed even on an idle engine. Plan with its Low.
	MaxQPS Range[float64] `json:"max_qps"`

	// EndedBy is the name of the objective that is missed just above that rate. It is empty if the
	// engine falls behind first.
	EndedBy string `json:"ended_by"`

	// Limit names the field of [Limits] without which the engine would take more: "Sequences",
	// "KVTokens" or "StepTokens". It is empty if none of them holds it back.
	Limit string `json:"limit"`

	// Instances is how many such engines Growth times the traffic needs, with none to spare. Where
	// MaxQPS is 0, no number of them would do, and the count is [math.MaxInt32].
	Instances Range[int] `json:"instances"`
	Growth    float64    `json:"growth"` // the Question's Growth, or 1

	// Slots is the concurrency limit to set in front of one engine. In an overload, it gets the most
	// requests through while those that are let in meet the objectives. It is 0 if none would do that.
	Slots Range[int] `json:"slots"`

	// MaxWork is MaxQPS in terms that hold for any lengths: the seconds that the engine spends in each
	// second on tokens and their context. It is for [Sink.Load]; most programs do not need it.
	MaxWork float64 `json:"max_work"`

	// Beyond is the likely MaxQPS as a multiple of the busiest load that the Model was fitted on.
	Beyond float64 `json:"beyond"`
	Model  *Model  `json:"model"`  // the model that gave the answer, with its Backtest
	Doubts []Doubt `json:"doubts"` // the Model's doubts, and then those of this answer

	scenario *scenario // for Curve
}

// Headroom finds the highest rate of recorded traffic that meets q's objectives, by playing it faster
// and slower as [Model.Forecast] does. The traffic may be the requests that the model was fitted on.
//
// The error is [ErrTooLittle] if the model or the traffic cannot support an answer, or if q has latency
// objectives and none of them can be predicted for this traffic.
func (m *Model) Headroom(traffic []Request, q Question) (*Headroom, error) {
	s, err := newScenario(m, traffic, q)
	if err != nil {
		return nil, err
	}
	if err := s.checkGoals(q.Objectives); err != nil {
		return nil, err
	}
	likely := s.trial(m.simulator())
	if err := likely.checkPrecision(); err != nil {
		return nil, err
	}
	rate := likely.highestRate()
	h := &Headroom{QPS: s.qps, Growth: cmp.Or(q.Growth, 1), Beyond: s.extrapolation(rate), Model: m, Doubts: s.doubts, scenario: s}
	h.MaxWork = rate * m.Step.costs().work(s.meanTokens)
	h.EndedBy, h.Limit = likely.bottleneck(rate)

	slow, fast := s.trial(s.slower(h.Beyond)), s.trial(s.faster(h.Beyond))
	h.MaxQPS = newRange(rate, slow.highestRate(), fast.highestRate())
	h.Slots = newRange(likely.bestSlots(), slow.bestSlots(), fast.bestSlots())
	instances := func(each float64) int {
		if each == 0 {
			return unreachableInstances
		}
		return int(min(math.Ceil(h.QPS*h.Growth/each), unreachableInstances))
	}
	h.Instances = Range[int]{Low: instances(h.MaxQPS.High), Likely: instances(rate), High: instances(h.MaxQPS.Low)}
	return h, nil
}

// Curve returns forecasts at rising rates, for a chart: from a light load to just past the highest
// rate, with the traffic's own among them. A Headroom that was read from JSON has none.
func (h *Headroom) Curve() []*Forecast {
	if h.scenario == nil {
		return nil
	}
	rates := []float64{h.QPS}
	top := cmp.Or(h.MaxQPS.Likely, h.QPS)
	for _, share := range []float64{0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 1, 1.05, 1.15} {
		rates = append(rates, share*top)
	}
	slices.Sort(rates)
	likely := h.scenario.trial(h.scenario.model.simulator())
	var curve []*Forecast
	for _, qps := range slices.Compact(rates) {
		curve = append(curve, likely.forecast(qps))
	}
	return curve
}

// checkPrecision returns an error if the cost of more load is unknown: none was seen, or the noise in
// the fit alone could halve what the engine can finish.
func (t *trial) checkPrecision() error {
	if err := t.model.refusal(kindNoSlowdown); err != nil {
		return err
	}
	noisy := t.engine
	noisy.costs.context += t.workError() / t.meanTokens.context
	if t.trial(noisy).saturation >= t.saturation/2 {
		return nil
	}
	return fmt.Errorf("%w: with at most %s at once, the cost of more load is lost in the noise. It needs busier traffic, or more of it",
		ErrTooLittle, text.Count(t.model.seen.Sequences, "request"))
}

// bottleneck says what ends the highest rate. It returns the name of the objective that is missed just
// above that rate, and that of the limit whose removal would let the engine take 3% more. Either may be empty.
func (t *trial) bottleneck(rate float64) (objective, limit string) {
	above := max(1.011*rate, t.saturation/100_000) // highestRate is precise to 1%, and may be 0
	if above < t.saturation {
		t.play(above)
	} else {
		t.play(rate)
	}
	missed := t.worstMissedGoal()
	if missed != nil {
		objective = missed.objective.Name
	}

	limits := t.engine.limits
	for _, lifted := range []struct {
		name   string
		limits Limits
	}{
		{"Sequences", Limits{KVTokens: limits.KVTokens, StepTokens: limits.StepTokens}},
		{"KVTokens", Limits{Sequences: limits.Sequences, StepTokens: limits.StepTokens}},
		{"StepTokens", Limits{Sequences: limits.Sequences, KVTokens: limits.KVTokens}},
	} {
		engine := t.engine
		engine.limits = lifted.limits
		if lifted.limits != limits && t.trial(engine).sustains(1.03*above) {
			return objective, lifted.name
		}
	}
	return objective, ""
}

// bestSlots returns the fewest slots that get within 2% of the most throughput at which the requests
// that are let in meet every goal.
func (t *trial) bestSlots() int {
	most := min(t.saturatingConcurrency(t.engine.limits), t.saturatingConcurrency(t.model.Limits))
	if t.engine.limits.Sequences > 0 {
		most = min(most, t.engine.limits.Sequences)
	}
	allowed := largestWhere(most, func(slots int) bool {
		t.playWithSlots(slots)
		return t.worstMissedGoal() == nil
	})
	if allowed == 0 {
		return 0
	}
	enough := 0.98 * t.playWithSlots(allowed)
	return 1 + largestWhere(allowed-1, func(slots int) bool { return t.playWithSlots(slots) < enough })
}

// largestWhere returns the largest count up to most for which a condition holds, to within 3%, or 0 if
// there is none. If the condition holds for a count, it must hold for every smaller one.
func largestWhere(most int, holds func(int) bool) int {
	if most == 0 || holds(most) {
		return most
	}
	low, high := 0, most
	for high-low > max(1, low/33) {
		middle := (low + high) / 2
		if holds(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
