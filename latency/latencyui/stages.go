package latencyui

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// A comparison is the section that shows, for the TTFT or the total, in which stages typical requests spent it and
// in which the tail did.
type comparison struct {
	ID, Title string
	Bars      []stack
	Rows      []stageRow
}

// A stack is a bar that is divided among stages.
type stack struct {
	Name, Total string
	Blocks      []block
}

// A block is a colored stretch of a bar or a flame graph.
type block struct {
	X, Width          frac
	Y                 int    // pixels
	Color, Label, Tip string // a label starts with its number, since the block may cut it short
}

// A stageRow is one stage's row in the table of a comparison.
type stageRow struct {
	Name, Color string
	Parts       []stagePart // all, typical, tail
	Added       string      // what the tail spends on top
}

type stagePart struct{ Mean, Share string }

const maxStageRows = 8

func comparisons(s *latency.Series) (list []*comparison) {
	for _, m := range attributedMeasures(s) {
		all, _ := m.shares(0, 1)
		if len(s.Stages) > 0 && len(all) > 0 {
			typical, _ := m.shares(typicalFrom, typicalTo)
			tail, _ := m.shares(tailFrom, 1)
			list = append(list, compareStages(m.name, all, typical, tail, stageOrder(s)))
		}
	}
	return list
}

func compareStages(measure string, all, typical, tail []latency.Share, order func(a, b string) int) *comparison {
	added := func(stage string) time.Duration { return shareOf(tail, stage).Mean - shareOf(typical, stage).Mean }
	weight := func(stage string) float64 {
		return max(shareOf(all, stage).Fraction, shareOf(typical, stage).Fraction, shareOf(tail, stage).Fraction)
	}
	var stages []string
	for _, s := range all {
		if weight(s.Stage) >= 0.001 {
			stages = append(stages, s.Stage)
		}
	}
	slices.SortStableFunc(stages, func(a, b string) int { return cmp.Compare(weight(b), weight(a)) })
	stages = stages[:min(len(stages), maxStageRows)]
	slices.SortStableFunc(stages, func(a, b string) int { return cmp.Compare(added(b), added(a)) })

	c := &comparison{ID: "stages-" + measure, Title: measure + " by stage"}
	for _, stage := range stages {
		r := stageRow{Name: text.Printable(stage), Color: stageColor(stage), Added: "–"}
		d := added(stage)
		if d.Abs() > meanOf(tail)/200 { // less would draw the eye to noise
			r.Added = when(d > 0, "+") + text.Duration(d)
		}
		for _, shares := range [][]latency.Share{all, typical, tail} {
			s := shareOf(shares, stage)
			r.Parts = append(r.Parts, stagePart{cmp.Or(durationIf(s.Mean, s.Fraction > 0), "–"), when(s.Fraction > 0, formatShare(s.Fraction))})
		}
		c.Rows = append(c.Rows, r)
	}
	for _, shares := range [][]latency.Share{typical, tail} {
		slices.SortFunc(shares, func(a, b latency.Share) int { return order(a.Stage, b.Stage) })
	}
	c.Bars = []stack{newStack("Typical", typical), newStack("Tail", tail)}
	return c
}

// formatShare spells a stage's share in whole percent, since finer digits would only be noise.
func formatShare(fraction float64) string {
	switch {
	case 0 < fraction && fraction < 0.005:
		return "<1%"
	case 0.995 <= fraction && fraction < 1-1e-9:
		return ">99%"
	}
	return strconv.FormatFloat(fraction*100, 'f', 0, 64) + "%"
}

// meanOf adds up the stages' mean times, without overflow.
func meanOf(shares []latency.Share) (sum time.Duration) {
	for _, s := range shares {
		sum = max(sum, sum+s.Mean)
	}
	return sum
}

func newStack(name string, shares []latency.Share) stack {
	bar := stack{Name: name, Total: text.Duration(meanOf(shares))}
	var x frac
	for _, s := range shares {
		width := fractionOf(s.Fraction, 1)
		name := text.Printable(s.Stage)
		if width >= 0.001 {
			bar.Blocks = append(bar.Blocks, block{
				X: x, Width: width, Color: stageColor(s.Stage), Label: when(width > 0.15, formatShare(s.Fraction)+" "+name), Tip: name + "\n" + text.Duration(s.Mean) + ", " + formatShare(s.Fraction),
			})
		}
		x += width
	}
	return bar
}

// stageOrder returns a function that orders stage names as s lists them, with any others last, so that bars line
// up.
func stageOrder(s *latency.Series) func(a, b string) int {
	fromEnd := map[string]int{}
	for i, stage := range s.Stages {
		fromEnd[stage.Name] = len(s.Stages) - i
	}
	return func(a, b string) int { return cmp.Or(fromEnd[b]-fromEnd[a], cmp.Compare(a, b)) }
}

// stageColor returns the CSS class of a stage, which is the same all over the page and on every refresh.
func stageColor(stage string) string {
	switch stage {
	case span.Queue, span.Prefill, span.Decode, span.Inference, span.Preprocess, span.Postprocess, span.Other,
		span.Upstream, span.Hold, span.Client:
		return "s-" + stage
	case span.Network, span.ConnWait, span.DNS, span.Connect, span.TLS:
		return "s-network"
	}
	return "s-" + strconv.FormatUint(hashOf(stage)>>8%6, 10)
}

func shareOf(shares []latency.Share, stage string) latency.Share {
	for _, s := range shares {
		if s.Stage == stage {
			return s
		}
	}
	return latency.Share{}
}
