package reqlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// layouts returns every layout, ready for one file. The first that matches a row is the file's, so
// those that ask for the least evidence come last.
func layouts() []*layout {
	return []*layout{
		otlp(), guideLLM(), aiperf(), vllmBenchmark(), vllmRequestTimes(), llmperf(), k6(), vegeta(),
		liteLLM(), langfuse(), slogRecords(), envoy(), nginx(), mooncake(), burstGPT(),
		applicationLog(), requestLog(), arrivalTrace(),
	}
}

// A layout is a way in which files describe requests. Only name, matches and read are required.
type layout struct {
	name string
	note string // what every report on such a file has to say

	// matches reports whether a row is in this layout. The row's columns are bound by their own names.
	matches func(*row) bool

	// checkAmbiguity returns an error if the first row that matched could as well mean something else.
	checkAmbiguity func(*row) error

	// columns binds the layout's columns to fields, in the form of a [Mapping]. Of several for one
	// field, the first that has a value is read.
	columns []string

	ownNames bool     // columns are also bound by the names of the request log
	labels   string   // columns whose names begin with this are labels
	known    []string // the keys of columns that read looks at itself, or that repeat what others say
	opaque   []string // the keys of objects that are not looked into, such as prompts

	trace    bool // the file is an arrival trace, unless the user maps a duration
	outcomes bool // the layout always says how a request ended, whatever columns a row has

	// split turns the rows of the file into entries, if they are not one request each, and passes
	// each to readRequest. flush passes on those that it still holds at the end.
	split func(*reader, entry)
	flush func(*reader)

	// read fills in the request. It is (*row).readFields, or wraps that.
	read func(*row, *Request)

	// Package table needs these to read a file that is not plain CSV or JSON. See table.Config.
	lines     table.LineFormat
	documents []string
	convert   func(*bufio.Reader) io.Reader
}

// tableConfig gathers what the layouts need of package table.
func (r *reader) tableConfig() table.Config {
	cfg := table.Config{Decimal: r.cfg.Decimal}
	keys := map[string]bool{}
	for _, l := range r.candidates {
		for _, column := range mustMap(l.columns) {
			keys[column.key] = true
		}
		for _, key := range l.known {
			keys[key] = true
		}
		if l.lines.Starts != nil {
			cfg.Lines = append(cfg.Lines, l.lines)
		}
		if l.convert != nil {
			cfg.Converters = append(cfg.Converters, l.convert)
		}
		cfg.Documents = append(cfg.Documents, l.documents...)
	}
	cfg.Known = func(key string) bool { return keys[key] || meaningInLog(key).field > ignored || r.row.wants(key) }
	return cfg
}

// match returns the layout of a row, or nil.
func (r *reader) match(cells []table.Cell) *layout {
	r.row.fill(cells)
	for _, l := range r.candidates {
		if l.matches(&r.row) {
			return l
		}
	}
	return nil
}

// chooseLayout sets the file's layout from e, and reports whether it could.
func (r *reader) chooseLayout(e entry) bool {
	if r.stopped() {
		return false
	}
	l := r.match(e.cells)
	switch {
	case l == nil && r.row.isLogLine(): // a program logs other things before its first request
		if r.noLayoutErr == nil || r.row.seemsTimed() {
			r.noLayoutErr = fmt.Errorf("line %d: %w", e.line, r.noLayout(e.cells))
		}
		r.remarks.count(otherLogLines)
		return false
	case l == nil:
		r.reject(e, r.noLayout(e.cells))
		return false
	case l.checkAmbiguity != nil:
		if err := l.checkAmbiguity(&r.row); err != nil {
			r.reject(e, err)
			return false
		}
	}
	r.layout = l
	r.Layout = l.name
	r.Outcomes = l.outcomes
	r.Trace = l.trace && !r.row.has(fTotal)
	r.row = newRow(&r.cfg, l, &r.remarks)
	return true
}

// findEnvelope returns the key of a list of requests, as an API wraps one in an object, or "".
func (r *reader) findEnvelope(cells []table.Cell) string {
	for _, key := range []string{"data", "requests", "results", "records", "items", "rows", "logs"} {
		for item := range cellOf(cells, key).Items() {
			if item.IsObject() && (r.match(slices.Collect(item.Members())) != nil || r.match(cells) == nil && !r.row.seemsTimed()) {
				return key
			}
			break // The first item decides.
		}
	}
	return ""
}

// wantedColumns ends the error for a file that is in no layout.
const wantedColumns = "want a row for each request, with a duration such as total_ms, " +
	"or with start, input_tokens and output_tokens for an arrival trace"

// noLayout says why the row that was just tried is in no layout.
func (r *reader) noLayout(cells []table.Cell) error {
	if r.row.hasColumns("run_version") || r.row.hasColumns("findings") {
		return errors.New("this is a baseline or a JSON report, with no figures for single requests; " +
			"use a file written with -save or -records")
	}
	if err := refuseSummary(&r.row); err != nil {
		return err
	}
	if err := r.row.checkWantedColumns(); err != nil {
		return err
	}
	return fmt.Errorf("found the columns %s; %s%s", listColumns(cells), wantedColumns, r.suggestion(cells))
}

// refuseSummary refuses a row that has both means and tail percentiles, as no single request does.
func refuseSummary(r *row) error {
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(r.cells, func(c table.Cell) bool { return hasWord(c.Key, words...) })
	}
	if !mentions("mean", "avg") || !mentions("p99", "99th", "p_95") {
		return nil
	}
	return errors.New("this is a summary, with no figures for single requests; from vLLM use a result saved with --save-detailed, " +
		"from LLMPerf the individual responses, from aiperf profile_export.jsonl, and from k6 or vegeta the raw results")
}

func listColumns(cells []table.Cell) string {
	names := make([]string, len(cells))
	for i := range cells {
		names[i] = cells[i].Name
	}
	return text.Fit(strings.Join(names, ", "), 200)
}
