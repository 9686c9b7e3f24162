package slo

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Sample is one measured request, for [FitBudget]. [Objective.Sample] makes one from a Record.
type Sample struct {
	Measured     time.Duration
	InputTokens  int
	OutputTokens int // 0 unless Measured is a total
	Cold         bool
}

// Sample returns rec as the objective's binding view measures it. It reports false unless rec is
// an ok request that the objective picks and that has the measure. The budget and target play no part.
func (o Objective) Sample(rec *span.Record) (Sample, bool) {
	if rec == nil || rec.Outcome != span.OK || o.Measure == Availability {
		return Sample{}, false
	}
	o.Budget, o.CutOff, o.ExcludeColdStarts = Budget{Base: math.MaxInt64}, 0, false
	j := o.Judge(rec)
	if j.Verdict != Met {
		return Sample{}, false
	}
	s := Sample{Measured: j.Measured, InputTokens: rec.InputTokens, Cold: rec.Cold}
	if o.isTotal(rec) {
		s.OutputTokens = rec.OutputTokens
	}
	return s, true
}

// A Fit is a budget that measured requests just meet.
type Fit struct {
	Budget Budget // of requests that are not cold starts

	// ColdPenalty is what cold starts need on top of Budget to meet the same target.
	ColdPenalty time.Duration

	Warm, Cold int // the numbers of samples behind Budget and behind ColdPenalty
}

// String returns a text such as "212ms + 14.8ms per 1k input tokens; 3.1s more for a cold start".
func (f Fit) String() string {
	if f.Cold == 0 {
		return f.Budget.String()
	}
	return fmt.Sprintf("%v; %s more for a cold start", f.Budget, text.Duration(f.ColdPenalty))
}

// FitBudget returns the budget that a share target of the samples stay within, at every prompt
// length. It uses quantile regression, because the spread grows with the prompt: a least squares
// line, even shifted up, is too loose for short prompts and too tight for long ones.
//
// No part of the budget is negative, each has three significant digits, and a token count that
// never varies gets no cost. The budget has no margin, so fresh requests miss the target about
// half the time. It is an error if there are too few samples to see the tail at all, which is 100
// for each part of a p99; a steady fit takes some thousands.
func FitBudget(samples []Sample, target float64) (Fit, error) {
	if !(target > 0 && target <= 0.999999) {
		return Fit{}, fmt.Errorf("slo: target is %v, want a fraction above 0 and at most 0.999999, such as 0.99", target)
	}
	var warm, cold []Sample
	for i, s := range samples {
		switch {
		case s.Measured < 0 || s.InputTokens < 0 || s.OutputTokens < 0:
			return Fit{}, fmt.Errorf("slo: sample %d is %+v, want nothing negative", i, s)
		case s.Cold:
			cold = append(cold, s)
		default:
			warm = append(warm, s)
		}
	}
	var varies [2]bool // whether the input and the output tokens differ among the samples
	parts := 1.0       // the base, and a cost for each count that varies
	for i := range varies {
		varies[i] = slices.ContainsFunc(warm, func(s Sample) bool { return s.sizes()[i] != warm[0].sizes()[i] })
		if varies[i] {
			parts++
		}
	}
	least := exact.Ceil(parts / exact.Complement(target))
	if float64(len(warm)) < least {
		return Fit{}, fmt.Errorf("slo: %s to fit a %s budget to, cold starts aside; want at least %.0f",
			text.Count(len(warm), "sample"), text.Quantile(target), least)
	}
	fit := Fit{Budget: tokenCosts(warm, varies, target), Warm: len(warm), Cold: len(cold)}
	// The base comes last, from the rounded costs, so that the samples themselves meet the target.
	fit.Budget.Base = shortfall(fit.Budget, warm, target)
	fit.ColdPenalty = shortfall(fit.Budget, cold, target)
	return fit, nil
}

// sizes returns the counts in the units of Per1kInput and PerOutputToken.
func (s Sample) sizes() [2]float64 {
	return [2]float64{float64(s.InputTokens) / 1000, float64(s.OutputTokens)}
}

// tokenCosts returns a budget with no base, whose costs are the slopes of a quantile regression on the
// token counts that vary.
func tokenCosts(samples []Sample, varies [2]bool, target float64) Budget {
	rows := make([][3]float64, len(samples)) // a constant and the two counts; x points into these
	x := make([][]float64, len(samples))
	y := make([]float64, len(samples))
	for i, s := range samples {
		rows[i][0] = 1
		for j, size := range s.sizes() {
			if varies[j] {
				rows[i][1+j] = size
			}
		}
		x[i], y[i] = rows[i][:], float64(s.Measured)
	}
	b := stats.QuantileFit(x, y, target)
	return Budget{Per1kInput: threeDigits(b[1], math.Round), PerOutputToken: threeDigits(b[2], math.Round)}
}

// shortfall returns how much b must grow for a share target of the samples to be within it.
func shortfall(b Budget, samples []Sample, target float64) time.Duration {
	over := make([]time.Duration, len(samples))
	for i, s := range samples {
		over[i] = max(0, s.Measured-b.For(s.InputTokens, s.OutputTokens))
	}
	d, _ := quantile.Exact(over, target) // 0 without samples
	return max(d, threeDigits(float64(d), math.Ceil))
}

// threeDigits rounds nanoseconds to three significant digits, in the way that round does.
func threeDigits(ns float64, round func(float64) float64) time.Duration {
	ns = min(ns, 9e18) // This still fits in a Duration once it is rounded up.
	unit := 1.0
	for ns/unit >= 1000 {
		unit *= 10
	}
	return time.Duration(round(ns/unit)) * time.Duration(unit)
}
