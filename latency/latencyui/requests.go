package latencyui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A request is a line of a list, which opens into a waterfall.
type request struct {
	ID, Time, Remark, Tone, Figure string
	Name                           splitName
	Blocks                         []block // a small bar of its attributed time
	Facts                          []fact
	Link                           string
	Lanes                          []lane
	Hidden                         string
	Open                           bool
}

// requestKey tells a request from others, and is the same from its start on.
func requestKey(rec *span.Record) string {
	return strconv.FormatUint(hashOf(fmt.Sprint(rec.Start.UnixNano(), rec.Kind, rec.TraceID, rec.SpanID)), 36)
}

// containsRequest reports whether records has a copy of a finished request.
func containsRequest(records []*span.Record, rec *span.Record) bool {
	return slices.ContainsFunc(records, func(other *span.Record) bool {
		return other.Start.Equal(rec.Start) && other.Total == rec.Total && other.SpanID == rec.SpanID &&
			other.Op == rec.Op && other.Outcome == rec.Outcome
	})
}

// finishedRequest returns the line for a request that has ended, with at most so many lanes in its waterfall. With
// untilFirstChunk, the line shows its TTFT rather than its total.
func (l *lister) finishedRequest(rec *span.Record, lanes int, untilFirstChunk bool) *request {
	r := l.newRequest(rec, lanes)
	whole, attributed := rec.Total, attributedTotal
	if untilFirstChunk {
		whole, _ = rec.TTFT()
		attributed = func(s span.StageTotal) time.Duration { return s.AttributedTTFT }
	}
	r.Figure = text.Duration(whole)
	r.Blocks = stageBar(rec, whole, attributed)
	stages := rec.StageTotals()
	switch {
	case rec.Outcome != span.OK:
		r.Remark, r.Tone = rec.Outcome.String(), toneBad
	case len(stages) > 0:
		largest := slices.MaxFunc(stages, func(a, b span.StageTotal) int { return cmp.Compare(attributed(a), attributed(b)) })
		r.Remark = text.Printable(largest.Name) + " " + formatShare(float64(fractionOf(attributed(largest), whole)))
	}
	r.Facts = slices.Insert(r.Facts, 0, fact{"Outcome", rec.Outcome.String()}, fact{"Total", text.Duration(rec.Total)})
	for _, status := range l.snap.Objectives {
		overrun, missed := overBudget(status.Objective, rec)
		if missed {
			r.Facts = append(r.Facts, overrun)
		}
	}
	return r
}

func attributedTotal(s span.StageTotal) time.Duration { return s.Attributed }

// overBudget says by how much a request missed an objective: in the binding view, or else end to end,
// which is what its caller felt.
func overBudget(o slo.Objective, rec *span.Record) (fact, bool) {
	name, j := "Over budget", o.Judge(rec)
	isLate := func(j slo.Judgment) bool { return j.Verdict == slo.Missed && j.Measured > j.Budget }
	if !isLate(j) && o.ExcludeQueue {
		o.ExcludeQueue, o.ExcludeNetwork = false, false
		name, j = "Over budget end-to-end", o.Judge(rec)
	}
	return fact{name, text.Printable(o.Name) + ": " + text.Duration(j.Measured) + " against " + text.Duration(j.Budget)}, isLate(j)
}

// runningRequest returns the line for a request in flight.
func (l *lister) runningRequest(rec *span.Record, lanes int) *request {
	r := l.newRequest(rec, lanes)
	r.Figure = text.Duration(rec.Total)
	r.Blocks = stageBar(rec, rec.Total, attributedTotal)
	r.Remark = "in " + text.Printable(rec.OpenStage())
	if rec.OpenStage() == span.Other {
		r.Remark = "in no stage"
	}
	if l.rec.Evaluator().Overdue(rec) {
		r.Remark, r.Tone = "stuck "+r.Remark, toneBad
	}
	last, streaming := rec.LastChunk()
	if streaming {
		r.Remark += ", last chunk " + text.Duration(rec.Total-last) + " ago"
	}
	r.Facts = slices.Insert(r.Facts, 0, fact{"In flight for", r.Figure}, fact{"Now", r.Remark})
	return r
}

// newRequest fills in what the lines of finished and running requests have in common.
func (l *lister) newRequest(rec *span.Record, lanes int) *request {
	r := &request{Name: splitForEllipsis(seriesID{rec.Op, rec.Model, rec.Kind.String()}.String())}
	var hidden int
	r.Lanes, hidden = waterfall(rec, lanes)
	r.Hidden = when(hidden > 0, counted(hidden, "more stage"))

	dated := !l.now().IsZero() // a log without timestamps has made-up start times
	r.Time = when(dated, l.clock().format(rec.Start))
	r.Link = l.links.With("request", requestKey(rec), "trace", "")
	if rec.TraceID.IsValid() {
		r.Link = l.links.With("trace", rec.TraceID.String(), "request", "")
	}

	input := countIfAny(rec.InputTokens, "in") + when(rec.InputEstimated, " (estimated)")
	facts := []fact{
		{"TTFT", durationIf(rec.TTFT())},
		{"TPOT", durationIf(rec.TPOT())},
		{"Longest gap", durationIf(rec.LongestGap())},
		{"Tokens", joined(", ", input, countIfAny(rec.CachedTokens, "cached"), countIfAny(rec.OutputTokens, "out"))},
		{"Class", text.Printable(rec.Class)},
		{"Code", when(rec.Code != 0, strconv.Itoa(rec.Code))},
		{"Cold start", when(rec.Cold, "yes")},
		{"Response", when(rec.Unread, "not fully read")},
		{"Round trip", durationIf(rec.RTT, rec.RTT > 0)},
		{"Retransmissions", when(rec.Retransmits > 0, withCommas(rec.Retransmits))},
		{"Started", when(dated, rec.Start.UTC().Format("2006-01-02 15:04:05.000"))},
		{"Trace", when(rec.TraceID.IsValid(), rec.TraceID.String())},
	}
	for _, label := range rec.Labels {
		facts = append(facts, fact{"Label", text.Printable(label.Key) + " = " + text.Printable(label.Value)})
	}
	r.Facts = slices.DeleteFunc(facts, func(f fact) bool { return f.Value == "" })
	return r
}

// stageBar stacks the stages that took at least 1% of whole.
func stageBar(rec *span.Record, whole time.Duration, attributed func(span.StageTotal) time.Duration) (blocks []block) {
	var x frac
	for _, s := range rec.StageTotals() {
		width := fractionOf(attributed(s), whole)
		if width >= 0.01 {
			blocks = append(blocks, block{X: x, Width: width, Color: stageColor(s.Name)})
		}
		x += width
	}
	return blocks
}
