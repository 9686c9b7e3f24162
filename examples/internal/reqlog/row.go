package reqlog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// A row holds the cells of one entry, bound to fields. Its getters return zero for what is missing
// or bad, and keep the first error.
type row struct {
	binder
	remarks *remarks

	cells      []table.Cell       // with those of nested objects
	nested     []table.Cell       // the memory for cells, if there are nested objects
	values     [numFields]*source // the first source of each field that has a value
	err        error
	skipped    bool // the row is not a request
	hasOutcome bool // the row says how its request ended
}

func newRow(cfg *Config, l *layout, remarks *remarks) row {
	return row{binder: newBinder(cfg, l), remarks: remarks}
}

// fill makes r the row with those cells. It opens nested objects, and binds the columns if they have changed.
func (r *row) fill(cells []table.Cell) {
	r.cells, r.skipped, r.hasOutcome = cells, false, false
	if hasContainer(cells) {
		r.nested = append(r.nested[:0], cells...)
		for _, c := range cells {
			before := len(r.nested)
			r.nested = r.appendNested(r.nested, c, 0)
			if len(r.nested) == before && strings.HasPrefix(c.Text, "{") && r.readsInside(c.Key) && !c.IsObject() {
				r.remarks.count(fmt.Sprintf("In {n} of {all} requests, %q is not valid JSON, so nothing inside it was read.", text.Fit(c.Name, 40)))
			}
		}
		r.cells = r.nested
	}
	if !r.isBoundTo(r.cells) {
		r.bind(r.cells)
		clear(r.values[:])
	}
	for _, f := range r.bound {
		r.values[f] = r.firstWithValue(r.sources[f])
	}
	r.err = r.clash
}

func hasContainer(cells []table.Cell) bool {
	for i := range cells {
		if isContainer(cells[i].Text) {
			return true
		}
	}
	return false
}

func (r *row) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// skip passes over a row that is not a request, and counts it under a remark.
func (r *row) skip(remark string) {
	r.skipped = true
	r.remarks.count(remark)
}

// has reports whether the row has a column for f.
func (r *row) has(f field) bool { return len(r.sources[f]) > 0 }

// given reports whether such a column has a value.
func (r *row) given(f field) bool { return r.values[f] != nil }

func (r *row) firstWithValue(sources []source) *source {
	for i := range sources {
		if !r.cells[sources[i].index].Missing() {
			return &sources[i]
		}
	}
	return nil
}

// cell returns the cell that f is read from, even if it has no value.
func (r *row) cell(f field) table.Cell {
	if s := r.values[f]; s != nil {
		return r.cells[s.index]
	}
	if r.has(f) {
		return r.cells[r.sources[f][0].index]
	}
	return table.Cell{}
}

// column returns the cell with that key, for a layout's own use.
func (r *row) column(key string) table.Cell { return cellOf(r.cells, key) }

// hasColumns reports whether the row has all of these keys.
func (r *row) hasColumns(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return r.column(key).Key == "" })
}

func (r *row) hasAnyColumn(keys ...string) bool {
	return slices.ContainsFunc(r.cells, func(c table.Cell) bool { return slices.Contains(keys, c.Key) })
}

// require fails the row if f has no value.
func (r *row) require(f field) {
	switch {
	case !r.has(f):
		r.fail(fmt.Errorf("%v is missing", f))
	case !r.given(f):
		r.fail(r.cell(f).Want("a value"))
	}
}

// text returns the value of a field that is a name. Only an empty cell counts as missing here, since
// "-" and "none" can be names.
func (r *row) text(f field) string {
	for _, s := range r.sources[f] {
		if value := r.cells[s.index].Text; value != "" {
			return value
		}
	}
	return ""
}

func (r *row) flag(f field) bool {
	if r.values[f] == nil {
		return false
	}
	v, err := r.cells[r.values[f].index].Bool()
	r.fail(err)
	return v
}

func (r *row) count(f field) int {
	if r.values[f] == nil {
		return 0
	}
	n, err := r.cells[r.values[f].index].Count()
	r.fail(err)
	return n
}

func (r *row) duration(f field) time.Duration {
	if r.values[f] == nil {
		return 0
	}
	return r.durationAt(r.values[f])
}

func (r *row) durationAt(s *source) time.Duration {
	d, err := r.cells[s.index].Duration(s.unit)
	if err != nil {
		r.failToRead(s, err)
	}
	return d
}

func (r *row) time(f field) time.Time {
	s := r.values[f]
	if s == nil {
		return time.Time{}
	}
	t, err := r.cells[s.index].Time(s.unit)
	if err != nil {
		r.failToRead(s, err)
	}
	return t
}

// failToRead keeps the error of a time or a duration. If it lacks a unit, it adds how to give one.
func (r *row) failToRead(s *source, err error) {
	if _, noUnit := errors.AsType[table.NoUnitError](err); noUnit && r.cfg.Ask {
		target := s.field.String()
		if s.field == fStage {
			target = "stage_" + s.name
		}
		err = fmt.Errorf("%w, or give %s", err, mapFlag(target+"_"+unitPlaceholder+"="+r.cells[s.index].Name))
	}
	r.fail(err)
}

// checkWantedColumns returns an error for a column that the user named and no row has had.
func (r *row) checkWantedColumns() error {
	for _, w := range r.wanted {
		if !w.found {
			var columns []table.Cell
			for _, name := range r.names {
				columns = append(columns, table.Cell{Name: name})
			}
			return fmt.Errorf("%s names the column %q, but there are only %s", w.flag, text.Fit(w.name, 60), listColumns(columns))
		}
	}
	return nil
}

// hasWord reports whether a key has one of the words, or runs of words, between its underscores.
func hasWord(key string, words ...string) bool {
	key = "_" + key + "_"
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, "_"+word+"_") })
}
