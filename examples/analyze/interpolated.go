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

// samples holds each ok request's measures in milliseconds. Published tables leave failures out.
type samples struct{ total, ttft, tpot []float64 }

func (s *samples) add(rec *span.Record) {
	if rec.Outcome != span.OK || rec.Nested {
		return
	}
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	s.total = append(s.total, ms(rec.Total))
	if d, ok := rec.TTFT(); ok {
		s.ttft = append(s.ttft, ms(d))
	}
	if d, ok := rec.TPOT(); ok {
		s.tpot = append(s.tpot, ms(d))
	}
}

// publishedQuantiles are those that the tables of vLLM and LLMPerf give.
var publishedQuantiles = []float64{0.25, 0.5, 0.75, 0.9, 0.95, 0.99}

type interpolatedRow struct {
	Measure string             `json:"measure"`
	Count   int                `json:"count"`
	Millis  map[string]float64 `json:"ms"` // "mean", "p25" and so on
}

func (s *samples) rows() (rows []interpolatedRow) {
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
		for _, q := range publishedQuantiles {
			row.Millis[text.Quantile(q)], _ = quantile.Interpolated(values, q) // It fails only without values.
		}
		rows = append(rows, row)
	}
	add("total", s.total)
	add("TTFT", s.ttft)
	add("TPOT", s.tpot)
	return rows
}

func interpolatedTable(rows []interpolatedRow) string {
	columns := []string{"mean"}
	for _, q := range publishedQuantiles {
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
