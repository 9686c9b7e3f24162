package diagnose

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// The rules of [Changes]. Each of the first four has its opposite for a fall.
const (
	LongerInputs  Rule = "longer_inputs"  // prompts are longer, or less of them is cached
	LongerOutputs Rule = "longer_outputs" // answers are longer
	MoreLoad      Rule = "more_load"      // more requests arrive, or they come in bursts
	SlowerStage   Rule = "slower_stage"   // a stage takes longer for like requests under like load

	ShorterInputs  Rule = "shorter_inputs"
	ShorterOutputs Rule = "shorter_outputs"
	LessLoad       Rule = "less_load"
	FasterStage    Rule = "faster_stage"

	TrafficShift      Rule = "traffic_shift"      // requests moved among ops, models or groups that differ in speed
	UnexplainedChange Rule = "unexplained_change" // the time changed, and the Snapshots do not say why
	MoreFailures      Rule = "more_failures"      // more requests do not end ok, and so are missing from the times
)

// Changes says why the requests of after are slower or faster than those of before. The cause with
// the largest [Finding.Effect] comes first. There are none if nothing changed beyond noise, or if
// either Snapshot is nil or has fewer than 20 requests.
//
// It compares the mean total and the mean TTFT of the requests that ended ok. A cause is charged
// with the waiting that it brings about: if longer answers fill the slots, the queue is theirs, and
// not put down to load. Calls made inside other requests are left out.
//
// The two must not share requests. Recorder.Periods gives a pair from one running service.
func Changes(before, after *latency.Snapshot) []Finding {
	if before == nil || after == nil {
		return nil
	}
	c := &contrast{before: newPeriod(before), after: newPeriod(after)}
	if min(c.before.whole.Outcomes.Total(), c.after.whole.Outcomes.Total()) < minRequests {
		return nil
	}
	if min(c.before.succeeded(), c.after.succeeded()) >= minRequests {
		c.pairSeries()
		for _, p := range c.pairs {
			c.compare(p)
		}
		c.compareMix()
		for _, p := range c.pairs {
			c.chargeCrowding(p)
			c.compareTails(p)
		}
	}
	return slices.Concat(c.findings(), c.tails, c.failures())
}

// How many standard errors two figures must lie apart. A comparison makes a dozen such tests, and the
// errors of waits are themselves uncertain.
const (
	provenMean = 3
	provenWait = 4.5
)

// A contrast is one call of Changes.
type contrast struct {
	before, after *period
	pairs         []*pair
	causes        []*cause
	tails         []Finding
}

// A pair is one series in both periods. In one of them it may be empty.
type pair struct {
	before, after *side
	crowding      []crowding
	fromLengths   float64 // the change in its mean total that its lengths explain, proven or not

	slowerPrefill   *cause // nil unless prefill has changed its speed
	prefillSlowdown float64
}

// An effect is a change in a mean total and in a mean TTFT, in seconds.
type effect struct{ total, ttft float64 }

func (e effect) plus(o effect, times float64) effect {
	return effect{e.total + times*o.total, e.ttft + times*o.ttft}
}

// effectOn returns the effect of some more time in a part.
func effectOn(p stagePart, seconds float64) effect {
	if p.phase == beforeChunk {
		return effect{seconds, seconds}
	}
	return effect{total: seconds}
}

// matters reports whether an effect is large enough to tell of, for requests such as these.
func (e effect) matters(before, after *latency.Series) bool {
	const least = 0.0005
	total := min(before.Total.Mean(), after.Total.Mean()).Seconds()
	ttft := min(before.TTFT.Mean(), after.TTFT.Mean()).Seconds()
	return math.Abs(e.total) > max(0.05*total, least) || ttft > 0 && math.Abs(e.ttft) > max(0.1*ttft, least)
}

// A cause is something that changed, and what it did.
type cause struct {
	rule      Rule // as for a rise
	about     *pair
	toward    *pair // for a shift among series, the one that gained
	stage     string
	evidence  string
	ambiguous bool // a change of speed would look the same

	// own is its effect on the time that requests work, and knockOn its effect on the time that they
	// wait for or share the model. Both are by series. The own effect of a shift among series is on
	// all requests, and is under nil.
	own, knockOn map[*pair]effect
}

func (c *contrast) addCause(rule Rule, about *pair, stage, evidence string) *cause {
	for _, known := range c.causes {
		if known.rule == rule && known.about == about && known.stage == stage {
			return known
		}
	}
	added := &cause{rule: rule, about: about, stage: stage, evidence: evidence, own: map[*pair]effect{}, knockOn: map[*pair]effect{}}
	c.causes = append(c.causes, added)
	return added
}

// on returns all of the cause's effect on one series.
func (c *cause) on(p *pair) effect { return c.own[p].plus(c.knockOn[p], 1) }

func (c *cause) addOwn(p *pair, e effect) { c.own[p] = c.own[p].plus(e, 1) }

func (c *contrast) pairSeries() {
	var keys []seriesKey
	for _, p := range []*period{c.before, c.after} {
		for i := range p.snap.Series {
			s := &p.snap.Series[i]
			key := seriesKey{op: s.Op, model: s.Model}
			if s.Kind == p.whole.Kind && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	for _, key := range keys {
		c.pairs = append(c.pairs, &pair{before: c.before.side(c.before.series(key)), after: c.after.side(c.after.series(key))})
	}
}

// series returns the period's series with that op and model, or an empty one.
func (p *period) series(key seriesKey) *latency.Series {
	for i := range p.snap.Series {
		if s := &p.snap.Series[i]; s.Op == key.op && s.Model == key.model && s.Kind == p.whole.Kind {
			return s
		}
	}
	return &latency.Series{Op: key.op, Model: key.model, Kind: p.whole.Kind} // its nil sketches read as empty
}

// compare splits the change in one series' time among its lengths, its stages and crowding.
func (c *contrast) compare(p *pair) {
	if min(p.before.Total.Count(), p.after.Total.Count()) < minRequests {
		return
	}
	queued := func(r *request) float64 { return r.Waited(span.QueueTime).Seconds() }
	p.crowding = append(p.crowding, crowding{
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
func (p *pair) sampled() bool {
	return min(len(p.before.requests), len(p.after.requests)) >= minRequests
}

// parts returns the parts that are large enough to matter, with those before the first chunk first.
func (p *pair) parts() []stagePart {
	means := map[stagePart]float64{}
	for _, s := range []*side{p.before, p.after} {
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

func (c *contrast) comparePart(p *pair, part stagePart) {
	timeOf := func(r *request) float64 { return r.times[part] }
	was, is := blockMean(p.before.each(timeOf), 8), blockMean(p.after.each(timeOf), 8)
	if min(was.value, is.value) <= max(was.value, is.value)/100 { // it has appeared or gone
		if is.differsFrom(was, provenWait) {
			c.addCause(SlowerStage, p, part.stage, c.describeMeans(part, was, is)).addOwn(p, effectOn(part, is.value-was.value))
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
		p.slowerPrefill.addOwn(p, effectOn(part, split.prefill))
	}
	if lengthsDiffer(p.before.input, p.after.input) {
		c.addCause(LongerInputs, p, "", p.describeInputs()).addOwn(p, effectOn(part, split.input))
	}
	if lengthsDiffer(p.before.output, p.after.output) {
		c.addCause(LongerOutputs, p, "", p.describeOutputs()).addOwn(p, effectOn(part, split.output))
	}

	// A formula that is stretched to other lengths or another load is somewhat off, which is not a change of speed.
	stretch := math.Abs(split.input) + math.Abs(split.output) + math.Abs(split.crowding)/2
	if math.Abs(math.Log(split.slowdown)) > 0.03 && math.Abs(split.speed) > 0.15*stretch {
		c.compareSpeed(p, part, fit, split)
	} else if split.crowdedBefore > 0 {
		split.crowding += split.speed
	}
	if split.crowding != 0 {
		p.crowding = append(p.crowding, crowding{
			stage: part.stage, change: effectOn(part, split.crowding), was: split.crowdedBefore,
			before: fit.beyondSize(0), after: fit.beyondSize(1), ambiguous: fit.ambiguous,
		})
	}
}

func lengthsDiffer(before, after tokens) bool {
	return math.Abs(growth(before, after)) > 0.03 && after.differsFrom(before.estimate, provenMean)
}

// compareSpeed accounts for a part that takes another time on like requests.
func (c *contrast) compareSpeed(p *pair, part stagePart, fit *partFit, split split) {
	change := math.Log(split.slowdown)
	rest := change
	if shift, found := fit.groupShift(); found && shift.change*change > 0 {
		rest -= shift.change
		if rest*change < 0 || math.Abs(rest) < 0.25*math.Abs(change) {
			rest = 0
		}
		c.addCause(TrafficShift, p, "", shift.describe()).addOwn(p, effectOn(part, split.speed*(1-rest/change)))
	}
	if rest == 0 {
		return
	}
	rule, evidence := SlowerStage, c.describeSpeed(part, math.Exp(rest), fit)
	if !(p.before.hasLoad && p.after.hasLoad) && c.mayBeCrowding(p, change) {
		rule, evidence = UnexplainedChange, c.describeUnknownLoad(part, math.Exp(rest))
	}
	cause := c.addCause(rule, p, part.stage, evidence)
	cause.addOwn(p, effectOn(part, split.speed*rest/change))
	if p.prefillsIn(part) {
		p.slowerPrefill, p.prefillSlowdown = cause, math.Exp(rest)
	}
}

// prefillsIn reports whether a part is, as far as the series' stages tell, where prompts are read.
func (p *pair) prefillsIn(part stagePart) bool {
	for _, stage := range []string{span.Prefill, span.Inference, span.Upstream} {
		if p.after.Stage(stage).Count() > 0 {
			return part == stagePart{stage, beforeChunk}
		}
	}
	return part == stagePart{span.Other, beforeChunk}
}

// mayBeCrowding reports whether the work that arrives has changed in the same direction as a speed.
// Without each request's load, a server that batches would then look slower or faster.
func (c *contrast) mayBeCrowding(p *pair, change float64) bool {
	for _, more := range []float64{c.moreLoad(), growth(p.before.input, p.after.input), growth(p.before.output, p.after.output)} {
		if more*change > 0 && math.Abs(more) > 0.1 {
			return true
		}
	}
	return false
}

// compareUnsampled tells of a series that changed, but has too few whole requests for a formula.
// Only if its lengths and the load are as they were can a stage be blamed.
func (c *contrast) compareUnsampled(p *pair) {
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
	if alike(p.before.InputTokens, p.after.InputTokens) && alike(p.before.OutputTokens, p.after.OutputTokens) && c.moreLoad() == 0 {
		rule = SlowerStage
	}
	stage := mostChanged(p.before.TotalShares, p.after.TotalShares, 0, change.total)
	c.addCause(rule, p, stage, p.describeUnsampled()).addOwn(p, change)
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

// compareTails tells of a p99 that has moved far, in a series whose means show no change.
func (c *contrast) compareTails(p *pair) {
	const tail, times = 0.99, 2
	explained := slices.ContainsFunc(c.causes, func(cause *cause) bool { return cause.on(p).matters(p.before.Series, p.after.Series) })
	// Where requests slow each other down, one busy moment makes the whole tail.
	crowded := slices.ContainsFunc(p.crowding, func(crowd crowding) bool {
		lost := effect{total: crowd.was}
		if crowd.change.ttft != 0 {
			lost.ttft = crowd.was
		}
		return crowd.stage != span.Queue && !crowd.ambiguous && lost.matters(p.before.Series, p.after.Series)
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
	stage := mostChanged(sharesBefore, sharesAfter, tail, (at(after, tail) - at(before, tail)).Seconds())
	c.tails = append(c.tails, c.tailFinding(p, measure, stage, at(before, tail), at(after, tail)))
}

// quantileMoved reports whether a quantile is surely more than some times higher or lower.
func quantileMoved(before, after *quantile.Sketch, q, times float64) bool {
	const confidence = 0.999
	was, errBefore := before.Interval(q, confidence)
	is, errAfter := after.Interval(q, confidence)
	if errBefore != nil || errAfter != nil {
		return false
	}
	moved := math.Abs(math.Log(ratio(at(after, q), at(before, q)))) > math.Log(times)
	return moved && (is.HasLo && was.HasHi && is.Lo > was.Hi || was.HasLo && is.HasHi && was.Lo > is.Hi)
}
