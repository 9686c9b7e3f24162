package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
)

// noNumber is the count of instances when none would do. It is large, so that no plan scales down on it.
const noNumber = math.MaxInt32

// A Headroom says how much of some traffic one engine can take.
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
	Growth    float64    `json:"growth"`

	// Slots is the concurrency limit to set in front of one engine. In an overload, it gets the most
	// requests through while those that are let in meet the objectives. It is 0 if none would do that.
	Slots Range[int] `json:"slots"`

	// MaxWork is MaxQPS in terms that hold for any lengths: the seconds that the engine spends in each
	// second on tokens and their context. [Sink.Load] divides by it.
	MaxWork float64 `json:"max_work"`

	// Beyond is the likely MaxQPS as a multiple of the busiest load that the Model was fitted on.
	Beyond float64 `json:"beyond"`
	Model  *Model  `json:"model"`  // with its Backtest
	Doubts []Doubt `json:"doubts"` // the Model's, and those of this answer

	scenario *scenario
}

// Headroom finds the highest rate of recorded traffic that meets q's objectives, by playing it as
// [Model.Forecast] does.
//
// If the model or the traffic cannot support an answer, the error is [ErrTooLittle]. So it is if q has
// latency objectives, and none of them can be predicted for this traffic.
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
	h := &Headroom{QPS: s.qps, Growth: cmp.Or(q.Growth, 1), Beyond: s.beyond(rate), Model: m, Doubts: s.doubts, scenario: s}
	h.MaxWork = rate * m.Step.costs().work(s.mix)
	h.EndedBy, h.Limit = likely.whatEnds(rate)

	slow, fast := s.trial(s.slower(h.Beyond)), s.trial(s.faster(h.Beyond))
	h.MaxQPS = newRange(rate, slow.highestRate(), fast.highestRate())
	h.Slots = newRange(likely.bestSlots(), slow.bestSlots(), fast.bestSlots())
	instances := func(each float64) int {
		if each == 0 {
			return noNumber
		}
		return int(min(math.Ceil(h.QPS*h.Growth/each), noNumber))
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

// checkPrecision returns an error if the noise in the fit alone could halve what the engine can finish.
func (t *trial) checkPrecision() error {
	noisy := t.engine
	noisy.costs.context += t.workError() / t.mix.context
	if t.trial(noisy).saturation >= t.saturation/2 {
		return nil
	}
	return fmt.Errorf("%w: with at most %s at once, the cost of more load is lost in the noise. It needs busier traffic, or more of it",
		ErrTooLittle, text.Count(t.model.seen.Sequences, "request"))
}

// whatEnds returns the objective that is missed just above the highest rate, and the limit without
// which a rate well above it would hold.
func (t *trial) whatEnds(rate float64) (objective, limit string) {
	above := max(1.011*rate, t.saturation/100_000)
	if above < t.saturation {
		t.play(above)
	} else {
		t.play(rate)
	}
	if g := t.missed(); g != nil {
		objective = g.objective.Name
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
		if lifted.limits != limits && t.trial(engine).holds(1.03*above) {
			return objective, lifted.name
		}
	}
	return objective, ""
}

// bestSlots returns the fewest slots that get within 2% of the most throughput at which the requests
// that are let in meet every goal.
func (t *trial) bestSlots() int {
	most := min(t.mostAtOnce(t.engine.limits), t.mostAtOnce(t.model.Limits))
	if t.engine.limits.Sequences > 0 {
		most = min(most, t.engine.limits.Sequences)
	}
	allowed := lastWhere(most, func(slots int) bool {
		t.playGated(slots)
		return t.missed() == nil
	})
	if allowed == 0 {
		return 0
	}
	enough := 0.98 * t.playGated(allowed)
	return 1 + lastWhere(allowed-1, func(slots int) bool { return t.playGated(slots) < enough })
}

// lastWhere returns the largest count up to most, within 3%, for which a condition holds, or 0. The
// condition holds for every smaller count if it holds for one.
func lastWhere(most int, holds func(int) bool) int {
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
