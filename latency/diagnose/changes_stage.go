package diagnose

import (
	"cmp"
	"math"
	"slices"

	"github.com/inferlat/inferlat/span"
)

// This file compares one series, part by part.

// compareSeries splits the change in one series' time among its lengths, its stages and contention.
func (c *comparison) compareSeries(p *seriesPair) {
	if min(p.before.Total.Count(), p.after.Total.Count()) < minRequests {
		return
	}
	queued := func(r *sampledRequest) float64 { return r.Waited(span.QueueTime).Seconds() }
	p.contention = append(p.contention, contention{
		stage: span.Queue, change: p.after.wait().plus(p.before.wait(), -1), was: p.before.wait().total,
		before: p.before.each(queued), after: p.after.each(queued),
	})
	if !p.sampled() {
		c.compareUnsampled(p)
		return
	}
	for _, part := range p.parts() {
		c.comparePart(p, part)
	}
}

// sampled reports whether enough of the series' requests were kept whole to compare like with like.
func (p *seriesPair) sampled() bool {
	return min(len(p.before.requests), len(p.after.requests)) >= minRequests
}

// parts returns the parts that are large enough to matter, with those before the first chunk first.
func (p *seriesPair) parts() []stagePart {
	means := map[stagePart]float64{}
	for _, s := range []*periodSeries{p.before, p.after} {
		for _, r := range s.requests {
			for part, seconds := range r.times {
				means[part] += seconds / float64(len(s.requests))
			}
		}
	}
	var parts []stagePart
	for part, mean := range means {
		if effectOn(part, 2*mean).matters(p.before.Series, p.after.Series) {
			parts = append(parts, part)
		}
	}
	slices.SortFunc(parts, func(a, b stagePart) int { return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(a.stage, b.stage)) })
	return parts
}

// comparePart fits the formula to one part of a series' time, and adds the causes of its change. It notes a change
// in contention for chargeContention, which runs once all the direct causes are known.
func (c *comparison) comparePart(p *seriesPair, part stagePart) {
	timeOf := func(r *sampledRequest) float64 { return r.times[part] }
	was, is := blockMean(p.before.each(timeOf), 8), blockMean(p.after.each(timeOf), 8)
	if min(was.value, is.value) <= max(was.value, is.value)/100 { // it has appeared or gone
		if is.differsFrom(was, waitSigmas) {
			c.addCause(SlowerStage, p, part.stage, c.describeMeans(part, was, is)).addDirect(p, effectOn(part, is.value-was.value))
		}
		return
	}

	prefillSlowdown := 1.0
	if p.slowerPrefill != nil && part.phase == afterChunk {
		prefillSlowdown = p.prefillSlowdown
	}
	fit := fitPart(p.before, p.after, part, prefillSlowdown)
	split := fit.split()
	p.fromLengths += split.input + split.output
	if split.prefill != 0 {
		p.slowerPrefill.addDirect(p, effectOn(part, split.prefill))
	}
	if lengthsDiffer(p.before.input, p.after.input) {
		c.addCause(LongerInputs, p, "", p.describeInputs()).addDirect(p, effectOn(part, split.input))
	}
	if lengthsDiffer(p.before.output, p.after.output) {
		c.addCause(LongerOutputs, p, "", p.describeOutputs()).addDirect(p, effectOn(part, split.output))
	}

	// A formula that is stretched to other lengths or another load is somewhat off, which is not a change of speed.
	stretch := math.Abs(split.input) + math.Abs(split.output) + math.Abs(split.contention)/2
	least := min(0.03+0.06*math.Abs(c.loadGrowth()), 0.2)
	if math.Abs(math.Log(split.slowdown)) > least && math.Abs(split.speed) > 0.15*stretch {
		c.compareSpeed(p, part, fit, split)
	} else if split.contentionBefore > 0 {
		split.contention += split.speed
	}
	if split.contention != 0 {
		p.contention = append(p.contention, contention{
			stage: part.stage, change: effectOn(part, split.contention), was: split.contentionBefore,
			before: fit.timeBeyondLengths(0), after: fit.timeBeyondLengths(1), ambiguous: fit.ambiguous,
		})
	}
}

// lengthsDiffer reports whether two mean lengths differ by over 3%, and beyond noise.
func lengthsDiffer(before, after tokenCounts) bool {
	return math.Abs(lengthGrowth(before, after)) > 0.03 && after.differsFrom(before.estimate, meanSigmas)
}

// compareSpeed accounts for a part that takes another time on like requests.
func (c *comparison) compareSpeed(p *seriesPair, part stagePart, fit *partFit, split causeSplit) {
	change := math.Log(split.slowdown)
	rest := change
	shift, found := fit.groupShift()
	if found && shift.change*change > 0 {
		rest -= shift.change
		if rest*change < 0 || math.Abs(rest) < 0.25*math.Abs(change) {
			rest = 0
		}
		c.addCause(TrafficShift, p, "", shift.describe()).addDirect(p, effectOn(part, split.speed*(1-rest/change)))
	}
	if rest == 0 {
		return
	}
	rule, evidence := SlowerStage, c.describeSpeed(part, math.Exp(rest), fit)
	loadKnown := p.before.hasLoad && p.after.hasLoad
	if !loadKnown && c.mayBeContention(p, change) {
		rule, evidence = UnexplainedChange, c.describeUnknownLoad(part, math.Exp(rest))
	}
	cause := c.addCause(rule, p, part.stage, evidence)
	cause.addDirect(p, effectOn(part, split.speed*rest/change))
	if p.prefillsIn(part) {
		p.slowerPrefill, p.prefillSlowdown = cause, math.Exp(rest)
	}
}

// prefillsIn reports whether a part is, as far as the series' stages tell, where prompts are read.
func (p *seriesPair) prefillsIn(part stagePart) bool {
	for _, stage := range []string{span.Prefill, span.Inference, span.Upstream} {
		if p.after.Stage(stage).Count() > 0 {
			return part == stagePart{stage, beforeChunk}
		}
	}
	return part == stagePart{span.Other, beforeChunk}
}

// mayBeContention reports whether the work that arrives has changed in the same direction as a speed.
// Without each request's load, a server that batches would then look slower or faster.
func (c *comparison) mayBeContention(p *seriesPair, change float64) bool {
	for _, more := range []float64{c.loadGrowth(), lengthGrowth(p.before.input, p.after.input), lengthGrowth(p.before.output, p.after.output)} {
		if more*change > 0 && math.Abs(more) > 0.1 {
			return true
		}
	}
	return false
}
