package reqlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/inferlat/inferlat/span"
)

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * float64(time.Second))) }

// epoch stands in for the unknown origin of a monotonic clock.
func epoch() time.Time { return time.Unix(0, 0).UTC() }

// A vllmClock ties the engine's monotonic seconds to the wall clock, by the first request.
type vllmClock struct {
	wall      time.Time
	monotonic float64
}

// vllmRequest reads the engine's own timestamps. The request starts when it is queued:
// arrival_time is from another clock, and only dates the run.
func (r *reader) vllmRequest(q *Request) {
	row := &r.row
	row.require(fQueued, "queued_ts")
	row.require(fScheduled, "scheduled_ts")
	row.require(fFirstToken, "first_token_ts")
	row.require(fLastToken, "last_token_ts")
	queued := row.number(fQueued)
	var latest float64
	since := func(f field) time.Duration {
		s := row.number(f) - queued
		if !(s >= latest && s <= year.Seconds()) {
			row.fail(row.cells[f].Want("times in seconds, in the order queued_ts, scheduled_ts, first_token_ts, last_token_ts"))
		}
		latest = s
		return seconds(s)
	}
	scheduled, first, last := since(fScheduled), since(fFirstToken), since(fLastToken)
	q.Model, q.InputTokens, q.OutputTokens = row.text(fModel), row.count(fInput), row.count(fOutput)
	if r.clock == nil && row.err == nil {
		r.clock = &vllmClock{epoch(), queued}
		if wall, err := row.cells[fStart].Time(0); err == nil {
			r.clock.wall = wall
		}
	}
	if row.err != nil {
		return
	}
	if math.Abs(queued-r.clock.monotonic) > 10*year.Seconds() {
		row.fail(row.cells[fQueued].Want("a time within 10 years of the first request's"))
	}
	q.Start, q.Total, q.Timed = r.clock.wall.Add(seconds(queued-r.clock.monotonic)), last, true
	q.HasTTFT, q.First, q.Last = true, first, last
	q.Intervals = append(q.Intervals,
		span.StageRun{Name: span.Queue, Parent: -1, End: scheduled},
		span.StageRun{Name: span.Prefill, Parent: -1, Start: scheduled, End: first},
		span.StageRun{Name: span.Decode, Parent: -1, Start: first, End: last})
}

// llmperf leaves inter_token_latency_s unread: it includes the TTFT, so it is neither ITL nor TPOT.
func (r *row) llmperf(q *Request) {
	q.Model, q.Streamed = r.text(fModel), true
	q.Total, q.InputTokens, q.OutputTokens = r.duration(fTotal), r.count(fInput), r.count(fOutput)
	if r.given(fErrorCode) {
		q.Outcome = span.Error
		if code, err := r.cells[fErrorCode].Count(); err == nil && code >= 400 {
			q.Code, q.Outcome = code, OutcomeOfStatus(code)
		}
	} else {
		r.require(fTotal, "end_to_end_latency_s")
		r.require(fTTFT, "ttft_s")
	}
	if q.Timed = q.Total > 0 || q.Outcome == span.OK; q.Timed {
		r.stream(q)
		q.Last = q.Total
	}
}

// vllmBench reads the one object that vLLM's serving benchmark saves, which has a list for each measure.
func (r *reader) vllmBench() error {
	row := &r.row
	row.require(fITLs, "itls")
	ttfts := list[*float64](row, fTTFTs, -1, "seconds")
	n := len(ttfts)
	gaps, starts := list[[]*float64](row, fITLs, n, "lists of seconds"), list[float64](row, fStartTimes, n, "seconds")
	inputs, outputs := list[float64](row, fInputLens, n, "token counts"), list[float64](row, fOutputLens, n, "token counts")
	failures := list[string](row, fErrors, n, "strings")
	if row.err != nil {
		return row.err
	}

	requests := make([]Request, n)
	for i := range requests {
		q := &requests[i]
		q.Model, q.Streamed = row.text(fModel), true
		err := errors.Join(q.setChunks(ttfts[i], gaps[i]), setCount(&q.InputTokens, inputs, i), setCount(&q.OutputTokens, outputs, i))
		if err != nil {
			return fmt.Errorf("request %d of %d: %w", i+1, n, err)
		}
		if starts != nil && starts[i] > 0 && starts[i] < 100*year.Seconds() {
			q.Start = epoch().Add(seconds(starts[i]))
		}
		if failed := failures != nil && failures[i] != ""; failed || !q.HasTTFT {
			q.Outcome, q.EmptyWithoutErr = span.Error, !failed
		}
	}
	for i := range requests {
		r.emit(&requests[i])
	}
	return nil
}

// list reads a JSON list, which must have n items unless n is negative.
func list[T any](r *row, f field, n int, of string) (items []T) {
	if !r.given(f) {
		return nil
	}
	if json.Unmarshal([]byte(r.text(f)), &items) != nil {
		r.fail(r.cells[f].Want("a list of " + of))
	} else if n >= 0 && len(items) != n {
		r.fail(fmt.Errorf("%s has %d items and ttfts %d, want one for each request", r.cells[f].Key, len(items), n))
	}
	return items
}

func setCount(count *int, from []float64, i int) error {
	if from == nil {
		return nil
	}
	if v := from[i]; v < 0 || v > math.MaxInt32 || v != math.Trunc(v) {
		return fmt.Errorf("a token count is %v, want a whole number from 0 to %d", v, math.MaxInt32)
	}
	*count = int(from[i])
	return nil
}

// setChunks takes a TTFT of 0 for none. The request ends with its last chunk.
func (q *Request) setChunks(ttft *float64, gaps []*float64) error {
	for i, s := range append([]*float64{ttft}, gaps...) {
		switch {
		case s == nil:
			return errors.New("a TTFT or a gap is null or NaN, want seconds")
		case *s < 0 || *s > (year-q.Total).Seconds():
			return fmt.Errorf("a TTFT or a gap is %v, want seconds from 0 that add up to at most a year", *s)
		case i == 0 && *s == 0:
			return nil
		case i > 0:
			q.Gaps = append(q.Gaps, seconds(*s))
		}
		q.Total += seconds(*s)
	}
	q.Timed, q.HasTTFT, q.First, q.Last, q.Chunks = true, true, seconds(*ttft), q.Total, len(gaps)+1
	return nil
}
