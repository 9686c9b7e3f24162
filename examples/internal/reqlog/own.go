package reqlog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// own reads the layout that people write, and that span.Record.MarshalJSON does.
func (r *row) own(q *Request) {
	q.Record = span.Record{
		Op: r.text(fOp), Model: r.text(fModel), Class: r.text(fClass), Nested: r.flag(fNested), Cold: r.flag(fCold),
		Start: r.time(fStart), Total: r.duration(fTotal), RTT: r.duration(fRTT), Retransmits: r.count(fRetransmits),
		InputTokens: r.count(fInput), OutputTokens: r.count(fOutput), HiddenTokens: r.count(fHidden),
		Chunks: r.count(fChunks), Code: r.count(fCode), Streamed: r.flag(fStreamed),
	}
	q.TraceID, _ = trace.TraceIDFromHex(strings.ToLower(r.text(fTraceID))) // another system's id is of no use, and no harm
	if strings.EqualFold(r.text(fKind), span.Called.String()) {
		q.Kind = span.Called
	}
	q.Outcome = r.outcome(q.Code)

	if q.Timed = r.given(fTotal); !q.Timed && r.given(fStart) && r.given(fEnd) {
		if q.Timed, q.Total = true, r.time(fEnd).Sub(q.Start); q.Total < 0 || q.Total > year {
			r.fail(r.cells[fEnd].Want("a time from the start to a year after it"))
		}
	} else if q.Timed && q.Start.IsZero() && r.given(fEnd) {
		q.Start = r.time(fEnd).Add(-q.Total)
	}
	if !q.Timed && q.Outcome == span.OK {
		r.fail(fmt.Errorf("%s has no value; only a failed request may lack a duration",
			cmp.Or(r.cells[fTotal].Name, r.cells[fEnd].Name, "total_ms")))
	}
	if q.Timed {
		r.stream(q)
		r.listedStages(q)
		r.stageColumns(q)
	}
}

func (r *row) outcome(code int) span.Outcome {
	if r.given(fOutcome) {
		return get(r, &r.cells[fOutcome], readOutcome)
	}
	o := OutcomeOfStatus(code)
	if failed, err := r.cells[fError].Bool(); o == span.OK && r.given(fError) && (failed || err != nil) {
		return span.Error
	}
	if o == span.OK && r.given(fSuccess) && !r.flag(fSuccess) {
		return span.Error
	}
	return o
}

func readOutcome(c table.Cell) (o span.Outcome, err error) {
	word := strings.ToLower(strings.TrimSuffix(c.Text, "."))
	switch word {
	case "success", "succeeded", "completed":
		return span.OK, nil
	case "failure", "failed", "fail":
		return span.Error, nil
	case "cancelled":
		return span.Canceled, nil
	}
	if code, err := strconv.Atoi(word); err == nil && code >= 200 && code <= 599 {
		return OutcomeOfStatus(code), nil
	}
	if o.UnmarshalText([]byte(word)) != nil {
		return o, c.Want("ok, error, timeout, canceled, rejected, truncated, invalid or an HTTP status")
	}
	return o, nil
}

// OutcomeOfStatus returns the outcome that an HTTP status stands for.
func OutcomeOfStatus(code int) span.Outcome {
	switch {
	case code == http.StatusTooManyRequests:
		return span.Rejected
	case code >= http.StatusInternalServerError:
		return span.Error
	case code >= http.StatusBadRequest:
		return span.Invalid
	}
	return span.OK
}

const year = 365 * 24 * time.Hour

// over reports whether a part is longer than its whole by more than rounding explains.
func over(part, whole time.Duration) bool { return part > whole+whole/100+time.Millisecond }

func (r *row) within(c *cell, d time.Duration, what string, limit time.Duration) time.Duration {
	if over(d, limit) {
		r.fail(c.Want(fmt.Sprintf("at most the %s of %s", what, text.Precise(limit))))
	}
	return min(d, limit)
}

// stream reads the times of the chunks. Many tools write a TTFT of 0 when they have none.
func (r *row) stream(q *Request) {
	q.First = r.within(&r.cells[fTTFT], r.duration(fTTFT), "total", q.Total)
	if q.HasTTFT = q.First > 0 || q.Chunks > 0 && r.given(fTTFT); !q.HasTTFT {
		q.Streamed = q.Streamed || r.given(fTTFT) && r.given(fOutput) && q.OutputTokens == 0
		return
	}
	q.Longest = r.duration(fLongestGap)
	switch tokens := cmp.Or(max(q.OutputTokens-q.HiddenTokens, 0), q.Chunks); {
	case r.given(fLastChunk):
		q.Last = r.within(&r.cells[fLastChunk], r.duration(fLastChunk), "total", q.Total)
	case r.given(fTPOT) && tokens > 1:
		q.Last = time.Duration(min(float64(q.First)+float64(r.duration(fTPOT))*float64(tokens-1), float64(q.Total)))
	case q.Outcome == span.OK && tokens > 1:
		q.Last = q.Total
	}
	q.Last = max(q.Last, q.First)
}

// listedStages reads stages that have their own start, end and parent.
func (r *row) listedStages(q *Request) {
	if !r.given(fStages) {
		return
	}
	var list []struct {
		Name   string
		Parent *float64
		Start  float64  `json:"start_ms"`
		End    *float64 `json:"end_ms"`
		Open   bool
	}
	const want = `a list such as [{"name": "queue", "start_ms": 0, "end_ms": 40}]`
	if json.Unmarshal([]byte(r.text(fStages)), &list) != nil {
		r.fail(r.cells[fStages].Want(want))
		return
	}
	for i, s := range list {
		parent := *cmp.Or(s.Parent, new(-1.0))
		if s.Name == "" || s.End == nil || s.Start < 0 || *s.End < s.Start || *s.End > year.Seconds()*1e3 || parent < -1 || parent >= float64(i) {
			r.fail(fmt.Errorf("stage %d of %d needs a name, a start_ms from 0, an end_ms from there to a year, "+
				"and as its parent -1 or the index of an earlier stage", i+1, len(list)))
			return
		}
		q.Intervals = append(q.Intervals, span.StageRun{
			Name: s.Name, Parent: int(parent), Start: seconds(s.Start / 1e3), End: seconds(*s.End / 1e3), Open: s.Open,
		})
	}
}

// stageColumns lays stages that have only a duration end to end from the request's start.
// Prefill and decode go inside inference, if there is that too.
func (r *row) stageColumns(q *Request) {
	rank := func(c cell) int {
		if i := slices.Index(stageOrder, c.stage); i >= 0 {
			return i
		}
		return slices.Index(stageOrder, "")
	}
	slices.SortFunc(r.stages, func(a, b cell) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.stage, b.stage)) })

	var at, inside time.Duration
	inference := -1
	for i := range r.stages {
		c := &r.stages[i]
		if i > 0 && c.stage == r.stages[i-1].stage {
			r.fail(twice(r.stages[i-1].Cell, c.Cell))
		}
		if c.Missing() {
			continue
		}
		d := r.within(c, r.durationOf(c), "total", q.Total)
		if c.stage == span.Queue && q.HasTTFT && over(d, q.First) {
			r.fail(c.Want("at most the TTFT of " + text.Precise(q.First) + ", which counts from the request's start"))
		}
		if inference >= 0 && (c.stage == span.Prefill || c.stage == span.Decode) {
			q.Intervals = append(q.Intervals, span.StageRun{Name: c.stage, Parent: inference, Start: inside, End: inside + d})
			inside += d
			continue
		}
		if c.stage == span.Inference {
			inference, inside = len(q.Intervals), at
		}
		q.Intervals = append(q.Intervals, span.StageRun{Name: c.stage, Parent: -1, Start: at, End: at + d})
		if at += d; over(at, q.Total) {
			r.fail(fmt.Errorf("the stages add up to more than the total of %s; for stages that overlap, use a stages list",
				text.Precise(q.Total)))
			return
		}
	}
}

func (r *row) arrival(q *Request) {
	r.require(fStart, "start")
	r.require(fInput, "input_tokens")
	r.require(fOutput, "output_tokens")
	q.Start, q.InputTokens, q.OutputTokens = r.time(fStart), r.count(fInput), r.count(fOutput)
}
