package latencyui

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
)

// A sweep is the runs of a load test, by rising load.
type sweep struct {
	runs    load.Results
	topLoad float64 // at the right edge of the charts
	unit    string
}

// sweepCharts draws latency and throughput against load. It takes two runs to make a line.
func sweepCharts(results load.Results) []*chart {
	runs := slices.DeleteFunc(slices.Clone(results), func(r *load.Result) bool {
		return r == nil || !isPositive(r.Load)
	})
	if len(runs) < 2 {
		return nil
	}
	slices.SortStableFunc(runs, func(a, b *load.Result) int { return cmp.Compare(a.Load, b.Load) })
	last := runs[len(runs)-1]
	s := sweep{runs: runs, topLoad: last.Load * 1.05, unit: "workers"}
	if last.Open {
		s.unit = "QPS"
	}
	return withoutNil(s.latencyChart(), s.throughputChart())
}

// isPositive reports whether v is above zero and small enough to draw, which NaN is not.
func isPositive(v float64) bool { return v > 1e-12 && v < 1e18 }

func (s sweep) latencyChart() *chart {
	lines := []struct {
		class, label string
		sketch       func(*load.Result) *quantile.Sketch
		q            float64
	}{
		{"p50", "total p50", func(r *load.Result) *quantile.Sketch { return r.Total }, 0.5},
		{"p99", "total p99", func(r *load.Result) *quantile.Sketch { return r.Total }, tailFrom},
		{"second", "TTFT p99", func(r *load.Result) *quantile.Sketch { return r.TTFT }, tailFrom},
	}
	lo, hi := time.Duration(math.MaxInt64), time.Duration(-1)
	for _, line := range lines {
		for _, r := range s.runs {
			d, err := line.sketch(r).Quantile(line.q)
			if err == nil {
				lo, hi = min(lo, d), max(hi, d)
			}
		}
	}
	if hi < 0 {
		return nil
	}
	y := newLogAxis(lo, hi)
	c := s.newChart("sweep-latency", "Latency against load")
	c.Y = upward(y.marks())
	for _, line := range lines {
		curve := path{Class: "line " + line.class, Label: line.label}
		for _, r := range s.runs {
			d, err := line.sketch(r).Quantile(line.q)
			if err != nil {
				continue
			}
			x := fractionOf(r.Load, s.topLoad)
			curve.point(x, 1-y.at(d), len(curve.d) > 0)
			c.Dots = append(c.Dots, dot{X: x, Y: 1 - y.at(d), Class: runClass(r, line.class), Tip: s.describeRun(r)})
		}
		if len(curve.d) > 0 {
			c.Paths = append(c.Paths, curve)
		}
	}
	return c
}

func (s sweep) throughputChart() *chart {
	top := 0.0
	for _, r := range s.runs {
		top = max(top, r.QPS*1.15)
	}
	if !isPositive(top) {
		return nil
	}
	c := s.newChart("sweep-throughput", "Throughput against load")
	c.Y = upward(linearMarks(top))
	curve := path{Class: "line p90", Label: "ok requests a second"}
	for i, r := range s.runs {
		x, y := fractionOf(r.Load, s.topLoad), 1-fractionOf(r.QPS, top)
		curve.point(x, y, i > 0)
		c.Dots = append(c.Dots, dot{X: x, Y: y, Class: runClass(r, "p90"), Tip: s.describeRun(r)})
	}
	c.Paths = []path{curve}
	return c
}

// newChart returns a chart with the axis of loads, and a line at the highest load that passed.
func (s sweep) newChart(id, title string) *chart {
	c := &chart{ID: id, Title: title, Note: "in " + s.unit + "; red runs failed", X: linearMarks(s.topLoad)}
	if s.runs.TooShort() {
		c.Note += "; the runs were too short to trust"
	}
	best, found := s.runs.Best()
	if found {
		c.Markers = []mark{newMarker(fractionOf(best.Load, s.topLoad), "passed up to "+text.Number(best.Load)+when(s.runs.TooShort(), "?"))}
	}
	return c
}

func runPassed(r *load.Result) bool { return r.Met() && !r.Overloaded }

func runClass(r *load.Result, passed string) string {
	if runPassed(r) {
		return passed
	}
	return "failed"
}

func (s sweep) describeRun(r *load.Result) string {
	verdict := "failed"
	if runPassed(r) {
		verdict = "passed"
	}
	return joined("\n",
		text.Number(r.Load)+" "+s.unit+": "+verdict,
		text.Number(r.QPS)+" ok requests a second",
		when(r.Total.Count() > 0, "total p99 "+percentile(r.Total, tailFrom)),
		when(r.TTFT.Count() > 0, "TTFT p99 "+percentile(r.TTFT, tailFrom)))
}
