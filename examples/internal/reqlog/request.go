package reqlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

const year = 365 * 24 * time.Hour

// epoch stands in for the unknown origin of a clock.
func epoch() time.Time { return time.Unix(0, 0).UTC() }

// readFields reads every field that the row has.
func (r *row) readFields(q *Request) {
	r.readNames(q)
	r.readCounts(q)
	r.readOutcome(q)
	r.readTimes(q)
}

func (r *row) readNames(q *Request) {
	q.Op, q.Model, q.Class = r.text(fOp), r.text(fModel), r.text(fClass)
	if q.Op == "" && r.has(fPath) {
		q.Op = httpOp(r.text(fMethod), r.text(fPath))
	}
	if r.given(fRun) {
		q.Run = r.text(fRun)
	}
	if r.has(fTraceID) {
		q.TraceID, _ = trace.TraceIDFromHex(strings.ToLower(r.text(fTraceID))) // An id in another system's form is left out.
	}
	if r.has(fKind) && strings.EqualFold(r.text(fKind), span.Called.String()) {
		q.Kind = span.Called
	}
	q.Nested, q.Cold, q.Streamed = r.flag(fNested), r.flag(fCold), r.flag(fStreamed)
	q.Empty, q.Unread, q.InputEstimated = r.flag(fEmpty), r.flag(fUnread), r.flag(fEstimated)
}

func (r *row) readCounts(q *Request) {
	q.InputTokens, q.CachedTokens = r.count(fInput), r.count(fCached)
	q.OutputTokens, q.HiddenTokens = r.count(fOutput), r.count(fHidden)
	q.Chunks, q.Choices, q.Retransmits = r.count(fChunks), r.count(fChoices), r.count(fRetransmits)
}

// readLabels reads the labels, those that the user asked for first. Such a label may also be a field
// of the request, so that "model" works whatever the file calls it.
func (r *row) readLabels(q *Request) {
	add := func(key, value string) {
		if value != "" && len(q.Labels) < span.MaxLabels && q.Label(key) == "" {
			q.Labels = append(q.Labels, span.Label{Key: key, Value: value})
		}
	}
	for i := len(r.cfg.Mapping); i < len(r.wanted); i++ {
		w := &r.wanted[i]
		if slices.ContainsFunc(r.sources[fLabel], func(s source) bool { return s.name == w.name }) {
			w.found = true
		} else if value := q.fieldNamed(w.key); value != "" {
			w.found = true
			add(w.name, value)
		}
	}
	for _, s := range r.sources[fLabel] {
		add(s.name, r.cells[s.index].Text)
	}
}

// fieldNamed returns the request's op, model, class or run if key is a name of that field, and otherwise "".
func (q *Request) fieldNamed(key string) string {
	switch meaningOf(key).field {
	case fOp:
		return q.Op
	case fModel:
		return q.Model
	case fClass:
		return q.Class
	case fRun:
		return q.Run
	}
	return ""
}

// readTimes reads when the request began, how long it took, and what happened in between.
func (r *row) readTimes(q *Request) {
	q.Start, q.RTT = r.time(fStart), r.duration(fRTT)
	switch {
	case r.given(fTotal):
		q.Timed, q.Total = true, r.duration(fTotal)
		if q.Start.IsZero() && r.given(fEnd) {
			q.Start = r.time(fEnd).Add(-q.Total)
		}
	case r.given(fStart) && r.given(fEnd):
		q.Timed, q.Total = true, r.time(fEnd).Sub(q.Start)
		if q.Total < 0 || q.Total > year {
			r.fail(r.cell(fEnd).Want("a time from the start to a year after it"))
		}
	default:
		q.Start = cmp.Or(q.Start, r.time(fEnd)) // a failure that has no duration
		return
	}
	r.readStream(q)
	r.readStageList(q)
	r.readStageColumns(q)
}

func (r *row) nameOfDuration() string {
	return cmp.Or(r.cell(fTotal).Name, r.cell(fEnd).Name, "total_ms")
}

// exceeds reports whether a part is longer than its whole by more than rounding explains.
func exceeds(part, whole time.Duration) bool { return part > whole+whole/100+time.Millisecond }

// withinTotal returns the duration in a cell, which may pass the request's total only by rounding.
func (r *row) withinTotal(s *source, q *Request) time.Duration {
	d := r.durationAt(s)
	if exceeds(d, q.Total) {
		r.fail(r.cells[s.index].Want("at most the total of " + text.Precise(q.Total)))
	}
	return min(d, q.Total)
}

// offset returns the time from the start to an event, which a row can give as that duration or as a
// time of its own. Many tools write 0 for an event that never came.
func (r *row) offset(q *Request, asDuration, asTime field) (d time.Duration, given bool) {
	if s := r.values[asDuration]; s != nil {
		return r.withinTotal(s, q), true
	}
	if !r.given(asTime) {
		return 0, false
	}
	if q.Start.IsZero() {
		r.fail(fmt.Errorf("%s is a time, so the request needs a start or an end", text.Fit(r.cell(asTime).Name, 40)))
		return 0, false
	}
	if v, err := r.cell(asTime).Number(); err == nil && v == 0 {
		return 0, true
	}
	d = r.time(asTime).Sub(q.Start)
	if d < -time.Millisecond || exceeds(d, q.Total) {
		r.fail(r.cell(asTime).Want("a time from the request's start to its end"))
	}
	return min(max(d, 0), q.Total), true
}

// readStream reads the times of the chunks.
func (r *row) readStream(q *Request) {
	first, given := r.offset(q, fTTFT, fFirstToken)
	q.HasTTFT = first > 0 || given && q.Chunks > 0
	if !q.HasTTFT {
		q.Streamed = q.Streamed || given && r.given(fOutput) && q.OutputTokens == 0
		return
	}
	q.First, q.Longest = first, r.duration(fLongestGap)
	if r.given(fGaps) {
		r.readGaps(q)
		return
	}
	last, given := r.offset(q, fLastChunk, fLastToken)
	tokens := q.tokensOfOneChoice()
	switch {
	case given:
		q.Last = last
	case r.given(fTPOT) && tokens > 1:
		q.Last = min(nanos.Round(float64(q.First)+float64(r.duration(fTPOT))*float64(tokens-1)), q.Total)
	case q.Outcome == span.OK && tokens > 1:
		q.Last = q.Total
	}
	q.Last = max(q.Last, q.First)
}

// tokensOfOneChoice returns the count that TPOT goes by. See [span.Record.TPOT].
func (q *Request) tokensOfOneChoice() int {
	tokens := max(q.OutputTokens-q.HiddenTokens, q.Chunks)
	if q.Choices > 1 && tokens > 0 {
		return (tokens-1)/q.Choices + 1
	}
	return tokens
}

// readGaps reads a list of the times between all the chunks.
func (r *row) readGaps(q *Request) {
	s := r.values[fGaps]
	list := r.cells[s.index]
	if !list.IsList() {
		r.fail(list.Want("a list of durations"))
	}
	q.Last = q.First
	for item := range list.Items() {
		gap, err := item.Duration(s.unit)
		q.Gaps = append(q.Gaps, gap)
		q.Last += gap
		if err == nil && exceeds(q.Last, q.Total) {
			err = list.Want("gaps that end within the total of " + text.Precise(q.Total))
		}
		if err != nil {
			r.failToRead(s, err)
			return
		}
	}
	q.Chunks = len(q.Gaps) + 1
}
