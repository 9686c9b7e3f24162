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

// A mark is a request's result in one view: good, a way to be bad, or a reason to be left out.
type mark uint8

const (
	good mark = iota
	late
	failed
	shed
	canceled
	invalid
	unmeasured
	coldStart
	outlier
	marks
)

func (m mark) bad() bool { return m == late || m == failed }

// counts are an objective's running totals.
type counts struct {
	endToEnd, queueExcluded, unfiltered Tally

	binding           [marks]uint64
	shed, sizeUnknown uint64
}

func (t *Tally) count(m mark) {
	if m == good {
		t.Good++
	} else if m.bad() {
		t.Bad++
	}
}

func (c *counts) add(o *counts) {
	c.endToEnd.add(o.endToEnd)
	c.queueExcluded.add(o.queueExcluded)
	c.unfiltered.add(o.unfiltered)
	for m, n := range o.binding {
		c.binding[m] += n
	}
	c.shed += o.shed
	c.sizeUnknown += o.sizeUnknown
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
	var view, otherView span.Wait = 0, span.QueueTime | network
	tally, otherTally := &c.endToEnd, &c.queueExcluded
	if o.ExcludeQueue {
		view, otherView = span.QueueTime, 0
		tally, otherTally = otherTally, tally
	}

	binding, measured := o.mark(rec, view|network, budget)
	other, _ := o.mark(rec, otherView, budget)
	unfiltered := binding
	if o.ExcludeNetwork {
		unfiltered, _ = o.mark(rec, view, budget)
	}
	if !sure && (binding == good || other == good || !binding.bad() && !other.bad()) {
		return Judgment{} // it may be another objective's, so it can only count against this one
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
		c.shed++
	}
	if binding <= late && !o.sized(sizesOf(rec, o.isTotal(rec))) {
		c.sizeUnknown++
	}

	j := Judgment{Measured: measured, Budget: budget}
	if binding == good {
		j.Verdict = Met
	} else if binding.bad() {
		j.Verdict = Missed
	}
	return j
}

// picks reports whether rec is one of the objective's requests. It is not sure of a failure that
// ended before its op, model, class or labels were known.
func (o *Objective) picks(rec *span.Record) (picked, sure bool) {
	if o.Calls && rec.Kind != span.Called || !o.Calls && rec.Nested {
		return false, false
	}
	op, model := o.Op == "" || o.Op == rec.Op, o.Model == "" || o.Model == rec.Model
	class := o.Class == "" || o.Class == rec.Class || strings.HasPrefix(rec.Class, o.Class) && rec.Class[len(o.Class)] == '/'
	labels, mightHaveLabels := o.Labels.match(rec)
	if op && model && class && labels {
		return true, true
	}
	return rec.Outcome != span.OK && (op || rec.Op == "") && (model || rec.Model == "") && (class || rec.Class == "") && mightHaveLabels, false
}

func (o *Objective) isTotal(rec *span.Record) bool {
	return o.Measure == Total || o.Measure == ResponseTime && (!rec.Streamed || rec.Empty)
}

func (o *Objective) budgetFor(rec *span.Record) time.Duration {
	if o.isTotal(rec) {
		return o.Budget.For(rec.InputTokens, rec.OutputTokens)
	}
	return o.Budget.For(rec.InputTokens, 0)
}

// sizes are the token counts that a request gives its budget.
type sizes uint8

const (
	inputKnown  sizes = 1 << iota
	outputKnown       // or not needed, since only a total depends on it
	allKnown    = inputKnown | outputKnown
)

func sizesOf(rec *span.Record, isTotal bool) (known sizes) {
	if rec.InputTokens > 0 {
		known = inputKnown
	}
	if rec.OutputTokens > 0 || !isTotal {
		known |= outputKnown
	}
	return known
}

// sized reports whether a request has the token counts that its budget depends on.
func (o *Objective) sized(known sizes) bool {
	return (o.Budget.Per1kInput == 0 || known&inputKnown != 0) && (o.Budget.PerOutputToken == 0 || known&outputKnown != 0)
}

// mark judges rec with the given waiting taken out.
func (o *Objective) mark(rec *span.Record, without span.Wait, budget time.Duration) (mark, time.Duration) {
	measured, ok := o.measure(rec, rec.Excluding(without))
	switch rec.Outcome {
	case span.OK:
	case span.Canceled:
		if measured <= budget && (!ok || !o.complete(rec)) {
			return canceled, measured
		}
		ok = true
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
		return failed, measured
	case !ok:
		return unmeasured, 0
	case measured > budget:
		return late, measured
	}
	return good, measured
}

// measure returns the objective's measure of rec, or false and the least that it would have been.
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

// complete reports whether the measure of a canceled request was final by then.
func (o *Objective) complete(rec *span.Record) bool {
	first, begun := rec.TTFT()
	if o.Measure != StageTime {
		return begun && (o.Measure == ResponseTime || o.Measure == TTFT)
	}
	// A deferred End also closes a stage that was cut short, so look for the request moving on.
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
