package diagnose

import (
	"maps"
	"math"
	"slices"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// This file finds what a sample is too small to show, from the sums of a series.

// compareUnsampled adds a cause for a series that changed, but has too few sampled requests to fit a formula. It
// blames a stage only if the series' lengths and the load are as they were.
func (c *comparison) compareUnsampled(p *seriesPair) {
	was, is := p.before.QueueExcluded, p.after.QueueExcluded
	if !quantileMoved(was.Total, is.Total, 0.5, 1.15) && !quantileMoved(was.TTFT, is.TTFT, 0.5, 1.15) {
		return
	}
	change := effect{(is.Total.Mean() - was.Total.Mean()).Seconds(), (is.TTFT.Mean() - was.TTFT.Mean()).Seconds()}
	alike := func(before, after uint64) bool {
		a, b := ratio(before, p.before.Outcomes.Total()), ratio(after, p.after.Outcomes.Total())
		return math.Abs(a-b) <= 0.05*max(a, b)
	}
	rule := UnexplainedChange
	if alike(p.before.InputTokens, p.after.InputTokens) && alike(p.before.OutputTokens, p.after.OutputTokens) && c.loadGrowth() == 0 {
		rule = SlowerStage
	}
	stage := mostChanged(p.before.TotalShares, p.after.TotalShares, 0, change.total)
	c.addCause(rule, p, stage, p.describeUnsampled()).addDirect(p, change)
}

// mostChanged returns the stage, other than the queue, whose time moved most in some direction
// among the requests from a quantile on.
func mostChanged(before, after func(from, to float64) ([]latency.Share, error), from, direction float64) string {
	changes := map[string]float64{}
	was, _ := before(from, 1) // no requests, no shares
	is, _ := after(from, 1)
	for _, share := range was {
		changes[share.Stage] -= share.Mean.Seconds()
	}
	for _, share := range is {
		changes[share.Stage] += share.Mean.Seconds()
	}
	most := span.Other
	for _, stage := range slices.Sorted(maps.Keys(changes)) {
		if stage != span.Queue && changes[stage]*direction > changes[most]*direction {
			most = stage
		}
	}
	return most
}

// compareTails adds a finding if a series' p99 has doubled or halved, and no cause of a change in its means
// explains that.
func (c *comparison) compareTails(p *seriesPair) {
	const tail, times = 0.99, 2
	explained := slices.ContainsFunc(c.causes, func(cause *cause) bool { return cause.on(p).matters(p.before.Series, p.after.Series) })
	// Where requests slow each other down, one busy moment makes the whole tail.
	crowded := slices.ContainsFunc(p.contention, func(contended contention) bool {
		lost := effect{total: contended.was}
		if contended.change.ttft != 0 {
			lost.ttft = contended.was
		}
		return contended.stage != span.Queue && !contended.ambiguous && lost.matters(p.before.Series, p.after.Series)
	})
	if explained || crowded {
		return
	}
	was, is := p.before.QueueExcluded, p.after.QueueExcluded
	measure, before, after := "total", was.Total, is.Total
	sharesBefore, sharesAfter := p.before.TotalShares, p.after.TotalShares
	if !quantileMoved(before, after, tail, times) {
		measure, before, after = "TTFT", was.TTFT, is.TTFT
		sharesBefore, sharesAfter = p.before.TTFTShares, p.after.TTFTShares
	}
	if !quantileMoved(before, after, tail, times) {
		return
	}
	stage := mostChanged(sharesBefore, sharesAfter, tail, (quantileOf(after, tail) - quantileOf(before, tail)).Seconds())
	c.tails = append(c.tails, c.tailFinding(p, measure, stage, quantileOf(before, tail), quantileOf(after, tail)))
}

// quantileMoved reports whether a quantile has risen or fallen by more than the factor times, and beyond noise.
func quantileMoved(before, after *quantile.Sketch, q, times float64) bool {
	const confidence = 0.999
	was, errBefore := before.Interval(q, confidence)
	is, errAfter := after.Interval(q, confidence)
	if errBefore != nil || errAfter != nil {
		return false
	}
	moved := math.Abs(math.Log(ratio(quantileOf(after, q), quantileOf(before, q)))) > math.Log(times)
	return moved && (is.HasLo && was.HasHi && is.Lo > was.Hi || was.HasLo && is.HasHi && was.Lo > is.Hi)
}
