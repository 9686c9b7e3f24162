package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// values holds each ok request's measures in milliseconds. Published tables leave failures out.
type values struct{ total, ttft, tpot []float64 }

func (v *values) add(rec *span.Record) {
	if rec.Outcome != span.OK || rec.Nested {
		return
	}
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	v.total = append(v.total, ms(rec.Total))
	if d, ok := rec.TTFT(); ok {
		v.ttft = append(v.ttft, ms(d))
	}
	if d, ok := rec.TPOT(); ok {
		v.tpot = append(v.tpot, ms(d))
	}
}

var published = []float64{0.25, 0.5, 0.75, 0.9, 0.95, 0.99}

type interpolatedRow struct {
	Measure string             `json:"measure"`
	Count   int                `json:"count"`
	Millis  map[string]float64 `json:"ms"` // "mean", "p25" and so on
}

func (v *values) rows() (rows []interpolatedRow) {
	add := func(measure string, values []float64) {
		if len(values) == 0 {
			return
		}
		slices.Sort(values) // once, rather than for each quantile
		var all stats.Moments
		for _, value := range values {
			all.Add(value)
		}
		row := interpolatedRow{measure, len(values), map[string]float64{"mean": all.Mean()}}
		for _, q := range published {
			row.Millis[text.Quantile(q)], _ = quantile.Interpolated(values, q) // there are values
		}
		rows = append(rows, row)
	}
	add("total", v.total)
	add("TTFT", v.ttft)
	add("TPOT", v.tpot)
	return rows
}

func interpolatedTable(rows []interpolatedRow) string {
	columns := []string{"mean"}
	for _, q := range published {
		columns = append(columns, text.Quantile(q))
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Interpolated percentiles of the ok requests, in ms\n  %-6s %9s", "", "count")
	for _, column := range columns {
		fmt.Fprintf(&b, " %10s", column)
	}
	for _, row := range rows {
		fmt.Fprintf(&b, "\n  %-6s %9d", row.Measure, row.Count)
		for _, column := range columns {
			fmt.Fprintf(&b, " %10.1f", row.Millis[column])
		}
	}
	return b.String()
}
