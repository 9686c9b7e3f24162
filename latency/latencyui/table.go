package latencyui

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A table has the percentiles of each series.
type table struct {
	Count  string
	Groups []cell // the upper header
	Heads  []cell
	Rows   []row
}

type row struct {
	ID, Op, Model, Link string
	Called, Picked      bool
	Cells               []cell
}

type cell struct {
	Text, Class, Tip, Link string
	Span                   int
}

// A columnGroup is the columns of one measure. A narrow window drops the "wide" ones, and a phone the "mid" ones too.
type columnGroup struct {
	name, sort string
	sketch     func(*latency.Series) *quantile.Sketch
	quantiles  []float64
}

func newTable(series []latency.Series, v view) *table {
	groups := slices.DeleteFunc([]columnGroup{
		{"TTFT", "ttft", func(s *latency.Series) *quantile.Sketch { return s.TTFT }, []float64{0.5, 0.9, tailFrom}},
		{"Total, ok requests", "total", func(s *latency.Series) *quantile.Sketch { return s.Total }, []float64{0.5, 0.9, 0.95, tailFrom, 1}},
		{"TPOT", "", func(s *latency.Series) *quantile.Sketch { return s.TPOT }, []float64{0.5, tailFrom}},
	}, func(g columnGroup) bool {
		return !slices.ContainsFunc(series, func(s latency.Series) bool { return g.sketch(&s).Count() > 0 })
	})
	order := cmp.Or(v.Get("sort"), "requests")
	head := func(label, class, sort string) cell {
		return cell{Text: label, Class: joined(" ", class, when(sort == order, "sorted")), Link: when(sort != "", v.With("sort", sort))}
	}
	t := &table{Count: grouped(len(series)), Heads: []cell{head("Op and model", "label", "name"), head("Requests", "", "requests"), head("Not ok", "", "failed")}}
	for _, g := range groups {
		t.Groups = append(t.Groups, cell{Text: g.name, Span: len(g.quantiles) + 1})
		t.Heads = append(t.Heads, head("count", "first wide", ""))
		for _, q := range g.quantiles {
			label := cmp.Or(when(q == 1, "max"), text.Quantile(q))
			t.Heads = append(t.Heads, head(label, g.class(q), when(q == tailFrom, g.sort)))
			if g.class(q) != "wide" {
				t.Heads[len(t.Heads)-1].Tip = strings.TrimSuffix(g.name, ", ok requests")
			}
		}
	}
	picked, isPicked := v.series()
	for _, s := range sorted(series, order) {
		id := idOf(s)
		r := row{
			ID: anchor("series", id.op, id.model, id.kind), Op: opName(s.Op), Model: text.Printable(s.Model),
			Link: v.picking(id), Called: s.Kind == span.Called, Picked: isPicked && id == picked,
			Cells: []cell{{Text: grouped(s.Outcomes.Total())}, failedCell(s.Outcomes)},
		}
		if r.Picked {
			r.Link = v.picking(seriesID{})
		}
		for _, g := range groups {
			r.Cells = append(r.Cells, g.cells(g.sketch(s))...)
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

func (g columnGroup) class(q float64) string {
	switch {
	case g.sort != "" && q == tailFrom:
		return "key"
	case g.sort != "" && q == 0.5:
		return "mid"
	}
	return "wide"
}

func (g columnGroup) cells(s *quantile.Sketch) []cell {
	n := s.Count()
	cells := []cell{{Text: when(n > 0, grouped(n)), Class: "first wide dim"}}
	for _, q := range g.quantiles {
		c := cell{Text: percentile(s, q), Class: g.class(q)}
		if n > 0 && q > 0.5 && q < 1 && float64(n)*(1-q) < 0.999 {
			c.Class, c.Tip = c.Class+" thin", "Too few values for a "+text.Quantile(q)+": this is the largest of "+grouped(n)
		}
		cells = append(cells, c)
	}
	return cells
}

func failedShare(o latency.Outcomes) float64 { return float64(part(o.Total()-o[span.OK], o.Total())) }

func failedCell(o latency.Outcomes) cell {
	share := failedShare(o)
	return cell{Text: text.Percent(share), Class: cmp.Or(when(share == 0, "dim"), when(share >= 0.01, toneBad)), Tip: joined(", ", some(o[span.OK], "ok"), failures(o))}
}

// failures counts the outcomes other than ok, the most common first.
func failures(o latency.Outcomes) string {
	var outcomes []span.Outcome
	for outcome := span.Error; int(outcome) < len(o); outcome++ {
		outcomes = append(outcomes, outcome)
	}
	slices.SortStableFunc(outcomes, func(a, b span.Outcome) int { return cmp.Compare(o[b], o[a]) })
	var counts []string
	for _, outcome := range outcomes {
		counts = append(counts, some(o[outcome], outcome.String()))
	}
	return joined(", ", counts...)
}

// sorted puts the largest first. Ties, and the order "name", keep the Snapshot's order.
func sorted(series []latency.Series, order string) []*latency.Series {
	p99 := func(s *quantile.Sketch) time.Duration { d, _ := s.Quantile(tailFrom); return d }
	list, keys := make([]*latency.Series, len(series)), map[*latency.Series]float64{}
	for i := range series {
		s := &series[i]
		switch list[i] = s; order {
		case "requests":
			keys[s] = float64(s.Outcomes.Total())
		case "failed":
			keys[s] = failedShare(s.Outcomes)
		case "ttft":
			keys[s] = float64(p99(s.TTFT))
		case "total":
			keys[s] = float64(p99(s.Total))
		}
	}
	slices.SortStableFunc(list, func(a, b *latency.Series) int { return cmp.Compare(keys[b], keys[a]) })
	return list
}
