package slo

import (
	"strings"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A Judgment is how one request did against one objective, in the binding view.
type Judgment struct {
	// Verdict is Met, Missed, or NoData if the objective does not pick the request or leaves it out.
	Verdict Verdict

	// Measured is the request's measure, or as much of it as had passed when the request ended.
	// A request that failed is Missed however short that was. Both are 0 for Availability.
	Measured, Budget time.Duration
}

// Judge judges one request, as an [Evaluator] does:
//
//   - An error, a timeout or a truncation is bad, and so is a stream with no chunk when its first is due.
//     One that completed with no chunk is judged by its total, and one that could not be read is left out.
//   - A rejection is bad end-to-end, and left out of the queue-excluded view.
//   - A canceled request is bad if already over budget, good if its measure was complete and
//     within budget, and otherwise left out.
//   - An invalid request is left out, and so is one that lacks the measure.
func (o Objective) Judge(rec *span.Record) Judgment {
	var c counts
	if rec == nil {
		return Judgment{}
	}
	return o.count(&c, rec)
}

// A result is how a request did in one view, end-to-end or queue-excluded: it was good, it was bad in
// one of two ways, or it was left out for some reason.
type result uint8

const (
	good result = iota

	// These are bad.
	late   // it was over budget
	failed // it ended in a failure, however fast

	// These are left out.
	shed       // it was rejected, and the view excludes the queue
	canceled   // its caller left before the result was known
	invalid    // it was the caller's fault
	unmeasured // it lacks the measure
	coldStart  // the objective has ExcludeColdStarts
	outlier    // it was past the objective's CutOff

	numResults
)

func (r result) bad() bool { return r == late || r == failed }

// counts are one objective's running totals.
type counts struct {
	endToEnd, queueExcluded, unfiltered Tally

	binding      [numResults]uint64 // requests by their result in the binding view
	rejected     uint64             // rejected requests, whichever view is binding
	noTokenCount uint64             // good or late requests that lacked a count which their budget depends on
}

func (t *Tally) count(r result) {
	if r == good {
		t.Good++
	} else if r.bad() {
		t.Bad++
	}
}

func (c *counts) add(o *counts) {
	c.endToEnd.add(o.endToEnd)
	c.queueExcluded.add(o.queueExcluded)
	c.unfiltered.add(o.unfiltered)
	for r, n := range o.binding {
		c.binding[r] += n
	}
	c.rejected += o.rejected
	c.noTokenCount += o.noTokenCount
}

// count judges rec in every view, and adds it to c.
func (o *Objective) count(c *counts, rec *span.Record) Judgment {
	picked, sure := o.picks(rec)
	if !picked {
		return Judgment{}
	}
	budget := o.budgetFor(rec)
	var network span.Wait
	if o.ExcludeNetwork {
		network = span.NetworkTime
	}
	// A view is given by the waiting that it takes out. view and tally are the binding ones.
	var view, otherView span.Wait = 0, span.QueueTime | network
	tally, otherTally := &c.endToEnd, &c.queueExcluded
	if o.ExcludeQueue {
		view, otherView = span.QueueTime, 0
		tally, otherTally = otherTally, tally
	}

	binding, measured := o.resultOf(rec, view|network, budget)
	other, _ := o.resultOf(rec, otherView, budget)
	unfiltered := binding
	if o.ExcludeNetwork {
		unfiltered, _ = o.resultOf(rec, view, budget)
	}
	if !sure && (binding == good || other == good || !binding.bad() && !other.bad()) {
		// The request may not be one of this objective's, so it counts only if it is plainly bad.
		return Judgment{}
	}
	if o.ExcludeColdStarts && rec.Cold {
		binding, other = coldStart, coldStart
	} else if o.CutOff != 0 && binding == late && measured > o.CutOff {
		binding, other = outlier, outlier
	}

	tally.count(binding)
	otherTally.count(other)
	c.unfiltered.count(unfiltered)
	c.binding[binding]++
	if rec.Outcome == span.Rejected {
		c.rejected++
	}
	if (binding == good || binding == late) && !o.hasTokenCounts(knownTokensOf(rec, o.isTotal(rec))) {
		c.noTokenCount++
	}

	j := Judgment{Measured: measured, Budget: budget}
	if binding == good {
		j.Verdict = Met
	} else if binding.bad() {
		j.Verdict = Missed
	}
	return j
}

// picks reports whether rec is one of the objective's requests. A request that did not end ok may have
// ended before its op, model, class or labels were known. If nothing that is known rules it out, it is
// picked, but sure is false.
func (o *Objective) picks(rec *span.Record) (picked, sure bool) {
	if o.Calls && rec.Kind != span.Called || !o.Calls && rec.Nested {
		return false, false
	}
	op := o.Op == "" || o.Op == rec.Op
	model := o.Model == "" || o.Model == rec.Model
	class := o.Class == "" || o.Class == rec.Class || strings.HasPrefix(rec.Class, o.Class) && rec.Class[len(o.Class)] == '/'
	labels, mightHaveLabels := o.Labels.match(rec)
	if op && model && class && labels {
		return true, true
	}
	mightMatch := (op || rec.Op == "") && (model || rec.Model == "") && (class || rec.Class == "") && mightHaveLabels
	return rec.Outcome != span.OK && mightMatch, false
}

// isTotal reports whether the objective's measure of rec is its total, so that output tokens add to its budget.
func (o *Objective) isTotal(rec *span.Record) bool {
	return o.Measure == Total || o.Measure == ResponseTime && (!rec.Streamed || rec.Empty)
}

func (o *Objective) budgetFor(rec *span.Record) time.Duration {
	if o.isTotal(rec) {
		return o.Budget.For(rec.InputTokens, rec.OutputTokens)
	}
	return o.Budget.For(rec.InputTokens, 0)
}

// knownTokens is a set of flags that say which of a request's token counts are known.
type knownTokens uint8

const (
	inputKnown  knownTokens = 1 << iota
	outputKnown             // also set if the count is not needed, since only the budget of a total depends on it
	allKnown    = inputKnown | outputKnown
)

func knownTokensOf(rec *span.Record, isTotal bool) (known knownTokens) {
	if rec.InputTokens > 0 {
		known = inputKnown
	}
	if rec.OutputTokens > 0 || !isTotal {
		known |= outputKnown
	}
	return known
}

// hasTokenCounts reports whether a request has the token counts that its budget depends on.
func (o *Objective) hasTokenCounts(known knownTokens) bool {
	return (o.Budget.Per1kInput == 0 || known&inputKnown != 0) && (o.Budget.PerOutputToken == 0 || known&outputKnown != 0)
}

// resultOf judges rec with the given waiting taken out, and also returns its measure.
func (o *Objective) resultOf(rec *span.Record, without span.Wait, budget time.Duration) (result, time.Duration) {
	measured, ok := o.measure(rec, rec.Excluding(without))
	switch rec.Outcome {
	case span.OK:
	case span.Canceled:
		if measured <= budget && (!ok || !o.measureIsFinal(rec)) {
			return canceled, measured
		}
		ok = true // It was already late, or its measure was final, so it is judged like any other.
	case span.Invalid:
		return invalid, measured
	case span.Rejected:
		if without&span.QueueTime != 0 {
			return shed, measured
		}
		fallthrough
	default:
		return failed, measured
	}
	switch {
	case !ok && rec.Streamed && rec.Chunks == 0 && !rec.Unread && (o.Measure == ResponseTime || o.Measure == TTFT):
		return failed, measured // The stream ended without the first chunk that was due.
	case !ok:
		return unmeasured, 0
	case measured > budget:
		return late, measured
	}
	return good, measured
}

// measure returns the objective's measure of rec. If rec lacks the measure, it returns the least that
// the measure could have been, and false.
func (o *Objective) measure(rec *span.Record, v span.View) (time.Duration, bool) {
	switch o.Measure {
	case Total:
		return v.Total(), true
	case ResponseTime, TTFT:
		if ttft, ok := v.TTFT(); ok {
			return ttft, true
		}
		return v.Total(), rec.Empty || o.Measure == ResponseTime && !rec.Streamed
	case TPOT:
		return v.TPOT()
	case LongestGap:
		return v.LongestGap()
	case StageTime:
		return v.StageTime(o.Stage)
	}
	return 0, true
}

// measureIsFinal reports whether the measure of a canceled request was already final when its caller left.
func (o *Objective) measureIsFinal(rec *span.Record) bool {
	first, begun := rec.TTFT()
	if o.Measure != StageTime {
		return begun && (o.Measure == ResponseTime || o.Measure == TTFT)
	}
	// A deferred End also closes a stage that was cut short, so a closed stage proves nothing. The stage
	// was finished only if the request then moved on, to another stage or to its first chunk.
	var end time.Duration
	for _, in := range rec.Stages() {
		if in.Name == o.Stage {
			end = max(end, in.End)
		}
	}
	for _, in := range rec.Stages() {
		if in.Name != o.Stage && in.Start >= end && in.End > end {
			return true
		}
	}
	return begun && first >= end && end < rec.Total
}
