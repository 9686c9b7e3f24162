package reqlog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A field is something that a column of some layout can hold.
type field uint8

const (
	unknown field = iota
	derived       // known, but of no use

	fOp
	fModel
	fClass
	fKind
	fNested
	fOutcome
	fCode
	fError
	fSuccess
	fStreamed
	fCold
	fInput
	fOutput
	fHidden
	fChunks
	fRetransmits
	fTraceID
	fStages

	fQueued
	fScheduled
	fFirstToken
	fLastToken
	fErrorCode
	fTTFTs
	fITLs
	fInputLens
	fOutputLens
	fErrors
	fStartTimes

	// The names of these may end in a unit.
	fStart
	fEnd
	fTotal
	fTTFT
	fLastChunk
	fTPOT
	fLongestGap
	fRTT
	fStage

	numFields
)

// names has each name without its underscores too. The first of a field's is its own.
var names = func() map[string]column {
	byName := map[string]column{}
	for f, list := range map[field]string{
		derived: "id request_id first_answer_ms dropped_stages",

		fOp: "op operation", fModel: "model model_id", fClass: "class tier", fKind: "kind", fNested: "nested",
		fOutcome: "outcome status", fCode: "code status_code http_status", fError: "error", fSuccess: "success",
		fStreamed: "streamed", fCold: "cold cold_start",
		fInput:  "input_tokens prompt_tokens context_tokens input_toks number_input_tokens",
		fOutput: "output_tokens completion_tokens generated_tokens output_toks number_output_tokens",
		fHidden: "hidden_tokens", fChunks: "chunks", fRetransmits: "retransmits", fTraceID: "trace_id", fStages: "stages",

		fQueued: "queued_ts", fScheduled: "scheduled_ts", fFirstToken: "first_token_ts", fLastToken: "last_token_ts",
		fErrorCode: "error_code", fTTFTs: "ttfts", fITLs: "itls", fInputLens: "input_lens", fOutputLens: "output_lens",
		fErrors: "errors", fStartTimes: "start_times",

		fStart: "start start_time timestamp arrival arrival_time", fEnd: "end end_time",
		fTotal: "total latency duration end_to_end_latency", fTTFT: "ttft time_to_first_token", fLastChunk: "last_chunk",
		fTPOT: "tpot", fLongestGap: "longest_gap", fRTT: "rtt",
	} {
		for i, name := range strings.Fields(list) {
			byName[name] = column{field: f, alias: i > 0}
			byName[strings.ReplaceAll(name, "_", "")] = byName[name]
		}
	}
	return byName
}()

// stageOrder is how stages that have only a duration are laid out. Any other goes in place of "".
var stageOrder = []string{span.Network, span.Preprocess, span.Queue, "", span.Inference, span.Prefill, span.Decode, span.Postprocess}

// A column is what a name stands for.
type column struct {
	field field
	unit  time.Duration
	stage string
	alias bool // it gives way to a column with the field's own name
}

func columnOf(key string) column {
	if c, ok := names[key]; ok {
		return c
	}
	var unit time.Duration
	if i := strings.LastIndexByte(key, '_'); i > 0 {
		if unit = table.Unit(key[i+1:]); unit != 0 {
			key = key[:i]
		}
	}
	stage, custom := strings.CutPrefix(key, "stage_")
	if c := names[key]; c.field >= fStart {
		c.unit = unit
		return c
	}
	if stage = strings.TrimSuffix(stage, "_time"); custom || stage != "" && slices.Contains(stageOrder, stage) {
		return column{field: fStage, unit: unit, stage: strings.Clone(stage)}
	}
	return column{}
}

func isKnown(key string) bool { return columnOf(key).field > derived }

type cell struct {
	table.Cell
	column
}

// A row holds the cells by field. Its getters return zero for what is missing or bad, and keep the first error.
type row struct {
	cells  [numFields]cell
	stages []cell
	err    error
}

func (r *reader) fill(cells []table.Cell) error {
	const maxCached, maxIgnored = 1024, 12
	r.row = row{stages: r.row.stages[:0]}
	for _, c := range cells {
		col, cached := r.columns[c.Key]
		if !cached {
			if col = columnOf(c.Key); len(r.columns) < maxCached && len(c.Key) <= text.MaxName {
				r.columns[strings.Clone(c.Key)] = col
			}
			if col.field == unknown && c.Key != "" && len(r.ignored) < maxIgnored {
				r.ignored = append(r.ignored, text.Fit(c.Name, 40))
			}
		}
		switch held := &r.row.cells[col.field]; {
		case col.field <= derived:
		case col.field == fStage:
			r.row.stages = append(r.row.stages, cell{c, col})
		case held.field == unknown, held.alias && !col.alias:
			*held = cell{c, col}
		case held.alias == col.alias:
			return twice(held.Cell, c)
		}
	}
	return nil
}

func twice(a, b table.Cell) error {
	return fmt.Errorf("the columns %q and %q mean the same; remove or rename one", text.Fit(a.Name, 40), text.Fit(b.Name, 40))
}

func (r *row) layout() Layout {
	switch {
	case r.has(fTTFTs):
		return VLLMBench
	case r.has(fQueued):
		return VLLMRequests
	case r.has(fErrorCode) && strings.HasPrefix(r.cells[fTotal].Key, "end_to_end"):
		return LLMPerf
	case r.has(fTotal), r.has(fStart) && r.has(fEnd):
		return Own
	case r.has(fStart) && r.has(fInput) && r.has(fOutput) && !r.has(fTTFT) && len(r.stages) == 0:
		return Arrivals
	}
	return ""
}

// has reports whether there is such a column, and given whether it has a value in this row.
func (r *row) has(f field) bool   { return r.cells[f].field != unknown }
func (r *row) given(f field) bool { return !r.cells[f].Missing() }

func (r *row) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *row) require(f field, name string) {
	if !r.has(f) {
		r.fail(fmt.Errorf("%s is missing", name))
	} else if !r.given(f) {
		r.fail(r.cells[f].Want("a value"))
	}
}

func get[T any](r *row, c *cell, read func(table.Cell) (T, error)) (v T) {
	if c.Missing() {
		return v
	}
	v, err := read(c.Cell)
	r.fail(err)
	return v
}

func (r *row) text(f field) string    { return r.cells[f].Text }
func (r *row) flag(f field) bool      { return get(r, &r.cells[f], table.Cell.Bool) }
func (r *row) count(f field) int      { return get(r, &r.cells[f], table.Cell.Count) }
func (r *row) number(f field) float64 { return get(r, &r.cells[f], table.Cell.Number) }

func (r *row) duration(f field) time.Duration { return r.durationOf(&r.cells[f]) }

func (r *row) durationOf(c *cell) time.Duration {
	return get(r, c, func(v table.Cell) (time.Duration, error) { return v.Duration(c.unit) })
}

func (r *row) time(f field) time.Time {
	return get(r, &r.cells[f], func(v table.Cell) (time.Time, error) { return v.Time(r.cells[f].unit) })
}
