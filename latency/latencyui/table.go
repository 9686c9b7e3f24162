package latencyui

import (
	"cmp"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A table has a row of percentiles for each series, group or measure.
type table struct {
	ID, Title, Note string
	Tag             string // set if the pick does not narrow it; see pick.wholeProcess
	Lead            int    // how many columns come before the first of Spans
	Spans           []cell // the upper header
	Heads           []cell
	Rows            []row
	Facts           []fact
}

type row struct {
	ID, Name, Detail, Tag, Link, Tip string
	Picked, Indented                 bool
	Cells                            []cell
}

// A cell is a header or a value of a table. A narrow window hides the cells of class "wide", and a phone those of
// class "mid" too.
type cell struct {
	Text, Class, Tip, Link string
	Span                   int
}

// measureColumns are the columns of one measure.
type measureColumns struct {
	latency.Measure
	quantiles []float64
}

// columnsFor returns the columns of the key measures that any of the series has.
func columnsFor(series []*latency.Series, quantiles func(latency.Measure) []float64) (list []measureColumns) {
	for _, m := range keyMeasures() {
		if slices.ContainsFunc(series, m.Useful) {
			list = append(list, measureColumns{m, quantiles(m)})
		}
	}
	return list
}

// class returns the CSS class that says in how narrow a window a column still shows. Measures after the first
// chunk, such as TPOT, are the first to be hidden.
func (c measureColumns) class(q float64) string {
	switch {
	case c.AfterFirstChunk:
		return "wide"
	case q == tailFrom:
		return "key"
	case q == 0.5:
		return "mid"
	}
	return "wide"
}

// addHeads adds the headers of some columns. sortable makes the header of a column that may be sorted by.
func (t *table) addHeads(c measureColumns, sortable func(label, class, order string) cell) {
	name := capitalized(c.Label)
	t.Spans = append(t.Spans, cell{Text: name + when(!c.Streamed, ", ok requests"), Span: len(c.quantiles) + 1, Tip: c.Help})
	t.Heads = append(t.Heads, cell{Text: "count", Class: "first wide"})
	for _, q := range c.quantiles {
		head := cell{Text: quantileName(q), Class: c.class(q)}
		if head.Class == "key" && sortable != nil {
			head = sortable(head.Text, head.Class, c.Name)
		}
		head.Tip = when(c.class(q) != "wide", name) // a narrow window has no upper header
		t.Heads = append(t.Heads, head)
	}
}

func quantileName(q float64) string {
	if q == 1 {
		return "max"
	}
	return text.Quantile(q)
}

func (c measureColumns) cells(s *latency.Series) []cell {
	sketch := c.In(s)
	cells := []cell{{Text: when(sketch.Count() > 0, withCommas(sketch.Count())), Class: "first wide dim"}}
	for _, q := range c.quantiles {
		cells = append(cells, percentileCell(sketch, q, c.class(q)))
	}
	return cells
}

// percentileCell returns the cell of one quantile, marked as "thin" if there are too few values for that quantile.
func percentileCell(s *quantile.Sketch, q float64, class string) cell {
	c := cell{Text: percentile(s, q), Class: class}
	n := s.Count()
	if n > 0 && q > 0.5 && q < 1 && float64(n)*(1-q) < 0.999 {
		c.Class += " thin"
		c.Tip = "Too few values for a " + text.Quantile(q) + ": this is the largest of " + withCommas(n)
	}
	return c
}

func seriesTable(all []latency.Series, picked *pick, v view) *table {
	order := cmp.Or(v.Get("sort"), "requests")
	series := sortSeries(all, order)
	columns := columnsFor(series, func(m latency.Measure) []float64 {
		switch {
		case m.AfterFirstChunk:
			return []float64{0.5, tailFrom}
		case m.Streamed:
			return []float64{0.5, 0.9, tailFrom}
		}
		return []float64{0.5, 0.9, 0.95, tailFrom, 1}
	})
	sortable := func(label, class, by string) cell {
		return cell{Text: label, Class: joined(" ", class, when(by == order, "sorted")), Link: v.With("sort", by)}
	}
	t := &table{
		ID: "series", Title: "Percentiles", Note: withCommas(len(series)) + " series", Tag: picked.allGroups(), Lead: 3,
		Heads: []cell{sortable("Op and model", "label", "name"), sortable("Requests", "count", "requests"), sortable("Not ok", "", "failed")},
	}
	for _, c := range columns {
		t.addHeads(c, sortable)
	}
	for _, s := range series {
		id := idOf(s)
		r := row{
			ID: anchor("series", id.op, id.model, id.kind), Name: opName(s.Op), Detail: text.Printable(s.Model),
			Tag: when(s.Kind == span.Called, "called"), Picked: picked.isPicked[id], Link: v.picking(id), Cells: outcomeCells(s.Outcomes),
		}
		if r.Picked && len(picked.series) == 1 {
			r.Link = v.picking(seriesID{})
		}
		for _, c := range columns {
			r.Cells = append(r.Cells, c.cells(s)...)
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

// outcomeCells gives the number of requests, and the share of them that did not end ok.
func outcomeCells(o latency.Outcomes) []cell {
	failed := failedShare(o)
	return []cell{
		{Text: withCommas(o.Total()), Class: "count"},
		{Text: text.Percent(failed), Class: cmp.Or(when(failed == 0, "dim"), when(failed >= 0.01, toneBad)), Tip: joined(", ", countIfAny(o[span.OK], "ok"), describeFailures(o))},
	}
}

func failedShare(o latency.Outcomes) float64 {
	return float64(fractionOf(o.Total()-o[span.OK], o.Total()))
}

// describeFailures counts the outcomes other than ok, the most common first.
func describeFailures(o latency.Outcomes) string {
	var outcomes []span.Outcome
	for outcome := span.Error; int(outcome) < len(o); outcome++ {
		outcomes = append(outcomes, outcome)
	}
	slices.SortStableFunc(outcomes, func(a, b span.Outcome) int { return cmp.Compare(o[b], o[a]) })
	var counts []string
	for _, outcome := range outcomes {
		counts = append(counts, countIfAny(o[outcome], outcome.String()))
	}
	return joined(", ", counts...)
}

// sortOrders lists the values of the query's sort parameter. The name of a measure stands for its p99.
func sortOrders() []string {
	orders := []string{"requests", "name", "failed"}
	for _, m := range latency.Measures() {
		orders = append(orders, m.Name)
	}
	return orders
}

// sortSeries returns the series with the largest first. Ties, and the order "name", keep the Snapshot's order.
func sortSeries(series []latency.Series, order string) []*latency.Series {
	measure, byMeasure := latency.MeasureNamed(order)
	list, keys := make([]*latency.Series, len(series)), map[*latency.Series]float64{}
	for i := range series {
		s := &series[i]
		list[i] = s
		switch {
		case order == "requests":
			keys[s] = float64(s.Outcomes.Total())
		case order == "failed":
			keys[s] = failedShare(s.Outcomes)
		case byMeasure:
			p99, _ := measure.In(s).Quantile(tailFrom) // 0 if there are no values
			keys[s] = float64(p99)
		}
	}
	slices.SortStableFunc(list, func(a, b *latency.Series) int { return cmp.Compare(keys[b], keys[a]) })
	return list
}

// measureTable has a row for each measure of s, and its counters underneath.
func measureTable(s *latency.Series) *table {
	columns := []struct {
		q     float64
		class string
	}{{0.5, ""}, {0.9, "mid"}, {0.95, "wide"}, {tailFrom, "key"}, {1, "mid"}}
	t := &table{ID: "measures", Title: "Every measure", Heads: []cell{{Text: "Measure", Class: "label"}, {Text: "count", Class: "count"}}}
	for _, c := range columns {
		t.Heads = append(t.Heads, cell{Text: quantileName(c.q), Class: c.class})
	}
	t.Heads = append(t.Heads, cell{Text: "mean"})
	for _, m := range latency.Measures() {
		if !m.Useful(s) {
			continue
		}
		sketch := m.In(s)
		r := row{ID: "measure-" + m.Name, Name: m.Label, Tip: m.Help, Indented: m.Base != ""}
		r.Cells = []cell{{Text: withCommas(sketch.Count()), Class: "count dim"}}
		for _, c := range columns {
			r.Cells = append(r.Cells, percentileCell(sketch, c.q, c.class))
		}
		r.Cells = append(r.Cells, cell{Text: text.Duration(sketch.Mean())})
		t.Rows = append(t.Rows, r)
	}
	for _, c := range latency.Counters() {
		if c.Label != "" && c.In(s) > 0 {
			t.Facts = append(t.Facts, fact{capitalized(c.Label), withCommas(c.In(s))})
		}
	}
	return t
}
