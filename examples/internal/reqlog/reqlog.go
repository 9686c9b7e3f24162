// Package reqlog reads files of measured requests, and arrival traces, in the layouts that
// docs/analyze.md describes, and replays the requests into a Recorder.
package reqlog

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A Request is what a file says of one request. Its times count from its start.
type Request struct {
	// Record has the plain fields. Start is zero and Chunks is 0 if the file does not give them.
	span.Record

	Timed bool // Total is known; it may not be for a failure, and is not in an arrival trace

	HasTTFT         bool
	First, Last     time.Duration   // the first and last chunk; equal if only the first is known
	Gaps            []time.Duration // between all the chunks, if the file has them
	Longest         time.Duration   // of the gaps, if only that is known
	Intervals       []span.StageRun // parents come before their children
	EmptyWithoutErr bool            // the file calls it a success, but it returned nothing
}

// A Layout is a way in which files describe requests.
type Layout string

// The layouts.
const (
	Own          Layout = "request log"
	VLLMRequests Layout = "vLLM request times"
	VLLMBench    Layout = "vLLM benchmark result"
	LLMPerf      Layout = "LLMPerf responses"
	Arrivals     Layout = "arrival trace"
)

// Config says how to read a file. The zero value is ready.
type Config struct {
	Decimal byte // see table.Config
	SkipBad bool // pass over rows that cannot be read, and say how many there were
}

// A File describes what was read.
type File struct {
	Layout   Layout
	Requests int

	Notes  []string // how the requests were understood
	Asides []string // what was passed over that held no request
}

// Read calls each for every request in src. The Request is valid during the call.
// An error names the line and the cause; the requests before it have been passed on.
func Read(src io.Reader, cfg Config, each func(*Request)) (*File, error) {
	rows, err := table.Open(src, table.Config{Known: isKnown, Decimal: cfg.Decimal})
	if errors.Is(err, table.ErrNoHeader) {
		return nil, fmt.Errorf("%w; %s", err, wanted)
	} else if err != nil {
		return nil, err
	}
	r := reader{each: each, columns: map[string]column{}}
	var bad int
	var firstBad error
	for {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if err := r.read(row); err != nil {
			if bad++; bad == 1 {
				firstBad = fmt.Errorf("line %d: %w", row.Line, err)
			}
			if !cfg.SkipBad && r.Layout != "" && r.Layout != VLLMBench {
				return nil, badRow{firstBad}
			} else if !cfg.SkipBad {
				return nil, firstBad
			}
		}
	}
	switch {
	case r.Requests == 0 && bad > 0:
		return nil, firstBad
	case r.Requests == 0:
		return nil, errors.New("the file has no requests")
	case bad > 0:
		r.Notes = append(r.Notes, fmt.Sprintf("Left out %s; the first is %v.", text.Count(bad, "bad row"), firstBad))
	}
	if rows.Totals > 0 {
		r.Asides = append(r.Asides, "passed over "+text.Count(rows.Totals, "row")+" of totals")
	}
	r.describe(rows.Above)
	return &r.File, nil
}

// ErrBadRow matches an error in one row of a file whose layout is known, which SkipBad would pass over.
var ErrBadRow = errors.New("bad row")

type badRow struct{ error }

func (badRow) Is(target error) bool { return target == ErrBadRow }

const wanted = "want a row for each request, with a duration such as total_ms, " +
	"or with start, input_tokens and output_tokens for an arrival trace"

type reader struct {
	File
	each    func(*Request)
	columns map[string]column // a cache, by key
	row     row
	request Request

	ignored       []string
	empty, failed int
	clock         *vllmClock
}

func (r *reader) read(from *table.Row) error {
	if from.Err != nil {
		return from.Err
	}
	if err := r.fill(from.Cells); err != nil {
		return err
	}
	if r.Layout == "" {
		layout := r.row.layout()
		if (layout == "" || layout == Own) && isSummary(from.Cells) {
			return errors.New("this is a summary, with no figures for single requests; " +
				"from LLMPerf use the individual responses, and from vLLM a result saved with --save-detailed")
		} else if layout == "" {
			return noLayout(from.Cells)
		}
		r.Layout = layout
	}
	r.request = Request{Intervals: r.request.Intervals[:0]}
	switch q := &r.request; r.Layout {
	case VLLMBench:
		return r.vllmBench()
	case VLLMRequests:
		r.vllmRequest(q)
	case LLMPerf:
		r.row.llmperf(q)
	case Arrivals:
		r.row.arrival(q)
	case Own:
		r.row.own(q)
	}
	if r.row.err == nil {
		r.emit(&r.request)
	}
	return r.row.err
}

func (r *reader) emit(q *Request) {
	if r.Layout != Own || !r.row.has(fOp) {
		q.Op = "requests"
	}
	if r.Requests++; q.EmptyWithoutErr {
		r.empty++
	} else if q.Outcome != span.OK {
		r.failed++
	}
	r.each(q)
}

// isSummary reports whether a row has both means and tail percentiles, as no single request does.
func isSummary(cells []table.Cell) bool {
	names := func(word string) bool {
		return slices.ContainsFunc(cells, func(c table.Cell) bool { return strings.Contains("_"+c.Key+"_", "_"+word+"_") })
	}
	return names("mean") && names("p99")
}

func noLayout(cells []table.Cell) error {
	var names []string
	for _, c := range cells {
		if c.Key == "run_version" || c.Key == "findings" {
			return errors.New("this is a baseline or a JSON report, with no figures for single requests; " +
				"use a file written with -save or -records")
		}
		names = append(names, c.Name)
	}
	return fmt.Errorf("found the columns %s; %s", text.Fit(strings.Join(names, ", "), 120), wanted)
}

func (r *reader) describe(above int) {
	if above > 0 {
		r.Asides = append(r.Asides, "passed over "+text.Count(above, "line")+" above the data")
	}
	if len(r.ignored) > 0 && (r.Layout == Own || r.Layout == Arrivals) {
		slices.Sort(r.ignored)
		r.Asides = append(r.Asides, "ignored the columns "+text.Printable(strings.Join(r.ignored, ", ")))
	}
	if r.empty > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d of %d requests returned nothing, though the file gives no error. "+
			"They count as errors and have no TTFT; vLLM's own summary counts them as successes with a TTFT of 0.", r.empty, r.Requests))
	}
	if r.Layout == LLMPerf && r.failed > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d of %d requests have an error code. LLMPerf's own summary leaves them out; "+
			"here they are failures, and any tokens that they did return count in TTFT and TPOT.", r.failed, r.Requests))
	}
}
