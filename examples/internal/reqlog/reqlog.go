// Package reqlog reads files of measured requests, and arrival traces, in the layouts that
// docs/analyze.md describes, and replays the requests into a Recorder.
//
// Every layout takes the same path. Package table gives the file's rows. A layout whose rows are
// not one request each splits or joins them into entries that are. The columns of an entry are then
// bound to fields, by the user's [Mapping], by the layout's own list and by their names, and the
// fields are read into a [Request]. To add a layout, write a file for it and list it in layout.go.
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

	Run   string // the name of its run, in a file that has several
	Timed bool   // Total is known; it may not be for a failure, and is not in an arrival trace

	HasTTFT     bool
	First, Last time.Duration   // the first and last chunk; equal if only the first is known
	Gaps        []time.Duration // between all the chunks, if the file has them
	Longest     time.Duration   // of the gaps, if only that is known
	Intervals   []span.StageRun // parents come before their children
}

// Config says how to read a file. The zero value is ready.
type Config struct {
	Decimal byte // see table.Config
	SkipBad bool // pass over rows that cannot be read, and say how many there were

	Mapping Mapping
	Labels  []string // columns whose values become labels, under these names
	SumRuns bool     // keep the name of a request's run out of its op

	// Ask says that the user can give a Mapping, with the flag -map. Errors then suggest one, and
	// a file that can be read in two ways is refused with a question.
	Ask bool
}

// A File describes what was read.
type File struct {
	Layout   string
	Requests int
	Runs     []string // the names of the first few runs, in order

	Trace    bool // it has arrivals, and no measured times
	Outcomes bool // it says how its requests ended; if not, they are all given as ok

	Notes  []string // how the requests were understood
	Asides []string // what was passed over that held no request
}

// ErrBadRow matches an error in one row of a file whose layout is known, which SkipBad would pass over.
var ErrBadRow = errors.New("bad row")

// badRow marks an error as an [ErrBadRow], and keeps its text.
type badRow struct{ error }

func (badRow) Is(target error) bool { return target == ErrBadRow }

// Read calls each for every request in src. The Request is valid during the call.
// An error names the line and the cause; the requests before it have been passed on.
func Read(src io.Reader, cfg Config, each func(*Request)) (*File, error) {
	return newReader(cfg, each).read(src)
}

func (r *reader) read(src io.Reader) (*File, error) {
	rows, err := table.Open(src, r.tableConfig())
	if noHeader, ok := errors.AsType[*table.NoHeaderError](err); ok {
		return nil, fmt.Errorf("%w; %s%s", err, wantedColumns, r.suggestion(noHeader.Cells))
	}
	if err != nil {
		return nil, err
	}
	for !r.stopped() {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			r.flush()
			break
		}
		if err != nil {
			return nil, err
		}
		r.readRow(row)
	}
	if err := r.failure(); err != nil {
		return nil, err
	}
	r.describe(rows)
	return &r.File, nil
}

// An entry is the part of a file that describes one request.
type entry struct {
	line  int
	place string // where it is in a line that has many, such as "request 3"
	cells []table.Cell

	// A layout sets these when it has worked them out, since no column holds them.
	run    string
	stages []span.StageRun
}

// A reader is the state of one call of [Read].
type reader struct {
	File
	cfg  Config
	each func(*Request)

	candidates  []*layout
	layout      *layout // nil until a row has shown which it is
	envelope    string  // the key of the list that holds the rows, if they are wrapped in an object
	noLayoutErr error   // why the first row that was passed over fitted no layout

	row     row
	request Request
	remarks remarks

	bad      int // the number of entries that could not be read
	firstBad error
}

func newReader(cfg Config, each func(*Request)) *reader {
	r := &reader{cfg: cfg, each: each, candidates: layouts()}
	r.row = newRow(&r.cfg, &layout{ownNames: true}, &r.remarks)
	return r
}

func (r *reader) readRow(row *table.Row) {
	if row.Err != nil {
		r.reject(entry{line: row.Line}, row.Err)
		return
	}
	if r.layout == nil {
		r.envelope = r.findEnvelope(row.Cells)
	}
	if r.envelope == "" {
		r.readEntry(entry{line: row.Line, cells: row.Cells})
		return
	}
	list := cellOf(row.Cells, r.envelope)
	if !list.IsList() {
		r.reject(entry{line: row.Line}, fmt.Errorf("the list %s is missing", r.envelope))
	}
	n := 0
	for item := range list.Items() {
		n++
		r.readEntry(entry{line: row.Line, place: fmt.Sprint("item ", n), cells: slices.Collect(item.Members())})
	}
}

func (r *reader) readEntry(e entry) {
	if r.layout == nil && !r.chooseLayout(e) {
		return
	}
	if r.layout.split != nil {
		r.layout.split(r, e)
	} else {
		r.readRequest(e)
	}
}

func (r *reader) flush() {
	if r.layout != nil && r.layout.flush != nil {
		r.layout.flush(r)
	}
}

// readRequest reads the request of an entry, and passes it on.
func (r *reader) readRequest(e entry) {
	if r.stopped() {
		return
	}
	row, q := &r.row, &r.request
	*q = Request{Run: e.run, Gaps: q.Gaps[:0], Intervals: append(q.Intervals[:0], e.stages...), Record: span.Record{Labels: q.Labels[:0]}}
	row.fill(e.cells)
	r.layout.read(row, q)
	if row.skipped {
		return
	}
	if !q.Timed && q.Outcome == span.OK && !r.Trace {
		row.fail(fmt.Errorf("%s has no value; only a failed request may lack a duration", row.nameOfDuration()))
	}
	if row.err != nil {
		r.reject(e, row.err)
		return
	}
	row.readLabels(q)
	r.name(q)
	r.Requests++
	r.Outcomes = r.Outcomes || row.hasOutcome
	r.each(q)
}

// maxRuns is how many runs a File lists.
const maxRuns = 100

// name gives a request its op. Each run gets series of its own.
func (r *reader) name(q *Request) {
	if q.Run != "" && len(r.Runs) < maxRuns && !slices.Contains(r.Runs, q.Run) {
		r.Runs = append(r.Runs, strings.Clone(text.Name(q.Run)))
	}
	switch {
	case q.Run != "" && !r.cfg.SumRuns && q.Op != "":
		q.Op = q.Run + ": " + q.Op
	case q.Run != "" && !r.cfg.SumRuns:
		q.Op = q.Run
	case q.Op == "" && !r.row.has(fOp):
		q.Op = "requests"
	}
}

// reject counts an entry that cannot be read.
func (r *reader) reject(e entry, err error) {
	r.bad++
	if r.bad > 1 {
		return
	}
	if e.place != "" {
		err = fmt.Errorf("%s: %w", e.place, err)
	}
	r.firstBad = fmt.Errorf("line %d: %w", e.line, err)
	_, wholeColumn := errors.AsType[table.NoUnitError](err)
	if r.layout != nil && !wholeColumn && !r.cfg.SkipBad {
		r.firstBad = badRow{r.firstBad}
	}
}

func (r *reader) stopped() bool { return r.bad > 0 && !r.cfg.SkipBad }

// failure returns what keeps the file from being reported on, if anything does.
func (r *reader) failure() error {
	switch {
	case r.stopped(), r.Requests == 0 && r.bad > 0:
		return r.firstBad
	case r.layout == nil && r.noLayoutErr != nil:
		return r.noLayoutErr
	case r.Requests == 0:
		return errors.New(strings.Join(append([]string{"the file has no requests"}, r.remarks.sentences(0)...), ". "))
	}
	return r.row.checkWantedColumns()
}

// cellOf returns the cell with that key, or one that is missing.
func cellOf(cells []table.Cell, key string) table.Cell {
	for i := range cells {
		if cells[i].Key == key {
			return cells[i]
		}
	}
	return table.Cell{}
}
