package engine

import (
	"cmp"
	"math"
	"time"
)

// A Range is a prediction, with the ends between which the truth is expected to lie. The ends come
// from simulating a slower and a faster engine, and are not a confidence interval.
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
	// leastMiss is how far off the steps are taken to be, even after a perfect backtest.
	leastMiss = 0.03

	// missPerDoubling is how much more a token may cost for each doubling of the load beyond what was
	// seen. Real engines slow down near saturation in ways that light load does not show, so the faster
	// engine gets only a third of this.
	missPerDoubling = 0.15
)

// workError returns two standard errors of the fitted work of the scenario's mean request.
func (s *scenario) workError() float64 {
	p, c := s.model.precision, s.model.Step.costs()
	tokens := s.mix.output
	if c.promptToken() == c.token {
		tokens += s.mix.prompt
	}
	variance := tokens*tokens*p.TokenVariance + 2*tokens*s.mix.context*p.Covariance + s.mix.context*s.mix.context*p.ContextVariance
	return 2 * math.Sqrt(max(variance, 0))
}

// miss returns by what share all of a step's costs may be off: by as much as in the backtest, and by
// the chance that so many requests are lighter or heavier than the usual ones.
func (s *scenario) miss() float64 {
	return leastMiss + min(s.model.Backtest.miss(), 1) + 0.5/math.Sqrt(float64(s.recorded))
}

// slower returns the slowest engine that the fitted traffic allows, at a load that far beyond it.
func (s *scenario) slower(beyond float64) simulator {
	m := s.model
	engine := m.simulator()
	c := &engine.costs
	c.prefill = max(c.prefill, m.precision.PrefillCeiling)
	c.context += s.workError() / s.mix.context
	*c = c.scaled(1+s.miss(), 1+missPerDoubling*math.Log2(max(beyond, 1)))
	engine.overhead *= 1 + s.miss()

	// A limit that was not given may lie just above the most that was seen.
	engine.limits.Sequences = cmp.Or(m.Limits.Sequences, m.seen.Sequences)
	engine.limits.KVTokens = cmp.Or(m.Limits.KVTokens, m.seen.KVTokens)
	return engine
}

// faster returns the fastest engine that the fitted traffic allows.
func (s *scenario) faster(beyond float64) simulator {
	engine := s.model.simulator()
	c := &engine.costs
	if decoding := c.token*s.mix.output + c.context*s.mix.context; decoding > 0 {
		left := max(1-s.workError()/decoding, 0)
		c.token, c.context = left*c.token, left*c.context
	}
	*c = c.scaled(1/(1+s.miss()), 1/(1+missPerDoubling/3*math.Log2(max(beyond, 1))))
	engine.overhead /= 1 + s.miss()
	engine.tailGaps = tailGaps{} // their cause may have passed
	return engine
}

// scaled multiplies all costs by one factor, and those that grow with the load by another as well.
func (c costs) scaled(all, growing float64) costs {
	return costs{base: c.base * all, token: c.token * all * growing, prefill: c.prefill * all * growing, context: c.context * all * growing}
}
