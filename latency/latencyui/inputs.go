package latencyui

import (
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
)

// An inputPlot sets a series' response time against its input tokens, beside an objective's budget.
// Both axes are logarithmic.
type inputPlot struct {
	sizes     []latency.InputSize
	objective slo.Objective
	judged    bool // there is an objective
	x, y      logAxis
}

// An inputLine is one quantile at each input size.
type inputLine struct {
	class, label string
	q            float64
	sketch       func(latency.InputSize) *quantile.Sketch
	binding      bool // it is the line to compare with the budget
}

// inputChart returns nil if no request of s has both a count of input tokens and a response time.
func inputChart(snap *latency.Snapshot, s *latency.Series) *chart {
	p := inputPlot{sizes: slices.DeleteFunc(s.ByInput(), func(size latency.InputSize) bool { return size.ResponseTime.Count() == 0 })}
	if len(p.sizes) == 0 {
		return nil
	}
	p.objective, p.judged = snap.InputObjective(s)
	lines := p.lines()
	p.setAxes(lines)

	estimated := slices.ContainsFunc(p.sizes, func(size latency.InputSize) bool { return size.Estimated > 0 })
	c := &chart{
		ID: "by-input", Title: "Response time by input tokens", Note: when(estimated, "some counts are estimates"),
		X: p.tokenMarks(), Y: upward(p.y.marks()),
	}
	for _, line := range lines {
		curve := path{Class: "line " + line.class, Label: line.label}
		for i, size := range p.sizes {
			d, _ := line.sketch(size).Quantile(line.q)
			point := dot{X: p.at(size.MeanTokens()), Y: 1 - p.y.at(d), Class: line.class, Tip: p.describe(size, lines)}
			if line.binding && p.objective.Verdict(size.Objectives.Of(p.objective.Name)) == slo.Missed {
				point.Class = "failed"
			}
			curve.point(point.X, point.Y, i > 0)
			c.Dots = append(c.Dots, point)
		}
		c.Paths = append(c.Paths, curve)
	}
	if p.judged {
		c.Paths = append(c.Paths, p.budgetLine())
	}
	return c
}

func (p inputPlot) lines() []inputLine {
	whole := func(size latency.InputSize) *quantile.Sketch { return size.ResponseTime }
	unqueued := func(size latency.InputSize) *quantile.Sketch { return size.QueueExcluded }
	tail := tailFrom
	if p.judged {
		tail = p.objective.Target
	}
	queued := slices.ContainsFunc(p.sizes, func(size latency.InputSize) bool { return size.QueueExcluded.Mean() != size.ResponseTime.Mean() })
	apart := p.judged && p.objective.ExcludeQueue && queued
	lines := []inputLine{
		{class: "p50", label: "p50", q: 0.5, sketch: whole},
		{class: "p99", label: text.Quantile(tail), q: tail, sketch: whole, binding: p.judged && !apart},
	}
	if apart {
		lines = append(lines, inputLine{class: "second", label: text.Quantile(tail) + " queue-excluded", q: tail, sketch: unqueued, binding: true})
	}
	return lines
}

func (p *inputPlot) setAxes(lines []inputLine) {
	fewest, most := p.sizes[0].MeanTokens(), p.sizes[len(p.sizes)-1].MeanTokens()
	p.x = logAxis{lo: max(float64(fewest), 1) / 1.5, hi: max(float64(most), 1) * 1.5}
	lo, hi := time.Duration(math.MaxInt64), time.Duration(0)
	for _, size := range p.sizes {
		for _, line := range lines {
			d, _ := line.sketch(size).Quantile(line.q)
			lo, hi = min(lo, d), max(hi, d)
		}
	}
	if p.judged {
		lo, hi = min(lo, p.budget(p.x.lo)), max(hi, p.budget(p.x.hi))
	}
	p.y = newLogAxis(lo, hi)
}

func (p inputPlot) at(tokens int) frac { return p.x.place(float64(tokens)) }

func (p inputPlot) budget(tokens float64) time.Duration {
	return p.objective.Budget.For(int(min(tokens, math.MaxInt32)), 0)
}

// budgetLine draws the budget, which is straight in tokens and so bends on these axes.
func (p inputPlot) budgetLine() path {
	const segments = 24
	line := path{Class: "line allowed", Label: "budget of “" + shortened(p.objective.Name, 24) + "”"}
	for i := range segments + 1 {
		x := float64(i) / segments
		tokens := p.x.lo * math.Pow(p.x.hi/p.x.lo, x)
		line.point(frac(x), 1-p.y.at(p.budget(tokens)), i > 0)
	}
	return line
}

// tokenMarks returns up to 6 powers of two.
func (p inputPlot) tokenMarks() (marks []mark) {
	first, last := math.Ceil(math.Log2(max(p.x.lo, 1))), math.Floor(math.Log2(p.x.hi))
	stride := math.Floor((last-first)/6) + 1
	for power := first; power <= last; power += max(stride, 1) {
		tokens := math.Exp2(power)
		label := text.Number(tokens)
		if tokens >= 1024 {
			label = text.Number(tokens/1024) + "k"
		}
		marks = append(marks, mark{At: p.x.place(tokens), Label: label})
	}
	return marks
}

func (p inputPlot) describe(size latency.InputSize, lines []inputLine) string {
	tokens := withCommas(size.From) + " to " + withCommas(size.To) + " tokens"
	if size.To == math.MaxInt32 {
		tokens = withCommas(size.From) + " tokens or more"
	}
	parts := []string{tokens, counted(size.Requests, "request") + ", mean input " + withCommas(size.MeanTokens())}
	for _, line := range lines {
		parts = append(parts, line.label+" "+percentile(line.sketch(size), line.q))
	}
	if p.judged {
		good := attainment(size.Objectives.Of(p.objective.Name), p.objective.Target)
		parts = append(parts, "budget "+text.Duration(p.budget(float64(size.MeanTokens())))+when(good != "", ", "+good+" good"))
	}
	return joined("\n", parts...)
}
