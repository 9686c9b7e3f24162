package engine

import (
	"cmp"
	"math"
	"time"
)

// A Range is a predicted figure: its Likely value, and the Low and High ends between which the truth is
// expected to lie. The ends come from simulating a slower and a faster engine, and are not a confidence
// interval. The cautious end is Low for a rate, and High for a latency or a number of instances.
type Range[T int | float64 | time.Duration] struct {
	Low    T `json:"low"`
	Likely T `json:"likely"`
	High   T `json:"high"`
}

// newRange returns the range that holds all three values.
func newRange[T int | float64 | time.Duration](likely, one, other T) Range[T] {
	return Range[T]{Low: min(likely, one, other), Likely: likely, High: max(likely, one, other)}
}

const (
	// minCostError is the share by which step costs are taken to be off, even after a perfect backtest.
	minCostError = 0.03

	// costErrorPerDoubling is how much more a token may cost for each doubling of the load beyond what was
	// seen. Real engines slow down near saturation in ways that light load does not show, so the faster
	// engine gets only a third of this.
	costErrorPerDoubling = 0.15
)

// workError returns two standard errors of the fitted work of the scenario's mean request.
func (s *scenario) workError() float64 {
	p, c := s.model.precision, s.model.Step.costs()
	tokens := s.meanTokens.output
	if c.promptToken() == c.token {
		tokens += s.meanTokens.prompt
	}
	variance := tokens*tokens*p.TokenVariance + 2*tokens*s.meanTokens.context*p.Covariance + s.meanTokens.context*s.meanTokens.context*p.ContextVariance
	return 2 * math.Sqrt(max(variance, 0))
}

// costError returns the share by which all of a step's costs may be off. It adds the error of the
// backtest to the sampling error of the recorded requests' sizes.
func (s *scenario) costError() float64 {
	return minCostError + min(s.model.Backtest.stepError(), 1) + 0.5/math.Sqrt(float64(s.recorded))
}

// slower returns the slowest engine that agrees with the fitted traffic, for a load of beyond times the
// busiest that was fitted.
func (s *scenario) slower(beyond float64) simulator {
	m := s.model
	engine := m.simulator()
	c := &engine.costs
	c.prefill = max(c.prefill, m.precision.PrefillCeiling)
	c.context += s.workError() / s.meanTokens.context
	*c = c.scaled(1+s.costError(), 1+costErrorPerDoubling*math.Log2(max(beyond, 1)))
	engine.overhead *= 1 + s.costError()
	engine.overheadInSlot = true

	// A limit that was not given may lie just above the most that was seen.
	engine.limits.Sequences = cmp.Or(m.Limits.Sequences, m.seen.Sequences)
	engine.limits.KVTokens = cmp.Or(m.Limits.KVTokens, m.seen.KVTokens)
	return engine
}

// faster is like slower, and returns the fastest such engine.
func (s *scenario) faster(beyond float64) simulator {
	engine := s.model.simulator()
	c := &engine.costs
	decoding := c.token*s.meanTokens.output + c.context*s.meanTokens.context
	if decoding > 0 {
		left := max(1-s.workError()/decoding, 0)
		c.token, c.context = left*c.token, left*c.context
	}
	*c = c.scaled(1/(1+s.costError()), 1/(1+costErrorPerDoubling/3*math.Log2(max(beyond, 1))))
	engine.overhead /= 1 + s.costError()
	engine.overheadInSlot = false
	engine.tailGaps = tailGaps{} // their cause may have passed
	return engine
}

// scaled multiplies all costs by one factor, and those that grow with the load by another as well.
func (c costs) scaled(all, growing float64) costs {
	return costs{base: c.base * all, token: c.token * all * growing, prefill: c.prefill * all * growing, context: c.context * all * growing}
}
