package latencyui

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// A chart is the data for one SVG plot. It stretches to any width: its paths scale, while its labels are placed by
// percentage and keep their size. Positions count from the top left.
type chart struct {
	ID, Title, Note string
	Tag             string // set if the pick does not narrow it; see pick.wholeProcess
	X, Y            []mark
	Paths           []path
	Rules, Markers  []mark // labeled lines, horizontal and vertical
	Zones           []zone
	Shaded          *zone // the time of the latest trouble
	Dots            []dot
	Strip           *chart // a low chart underneath, on the same X
}

// A mark is a labeled position along an axis.
type mark struct {
	At           frac
	Label, Class string
}

// A path is drawn in a square of 1,000 units. One with a Label is in the legend.
type path struct {
	Class, Label string
	d            []byte
}

// A zone is a column of a chart, with a tooltip that shows while the pointer is over it.
type zone struct {
	X, Width frac
	Tip      string
}

// A dot is one measurement.
type dot struct {
	X, Y       frac
	Class, Tip string
}

// newMarker returns a line down a chart, whose label turns left near the right edge.
func newMarker(at frac, label string) mark {
	return mark{At: at, Label: label, Class: when(at > 0.7, "leftward")}
}

// withoutNil returns the charts that had something to draw.
func withoutNil(charts ...*chart) []*chart {
	return slices.DeleteFunc(charts, func(c *chart) bool { return c == nil })
}

func (p *path) to(command byte, x, y frac) {
	p.d = strconv.AppendFloat(append(p.d, command), float64(x)*1000, 'f', 1, 64)
	p.d = strconv.AppendFloat(append(p.d, ' '), float64(y)*1000, 'f', 0, 64)
}

// point continues the line, or starts a new one with a dot so that a lone point shows.
func (p *path) point(x, y frac, continues bool) {
	if !continues {
		p.to('M', x, y)
	}
	p.to('L', x, y)
}

func (p *path) box(left, right, top, bottom frac) {
	p.to('M', left, bottom)
	p.to('L', left, top)
	p.to('L', right, top)
	p.to('L', right, bottom)
	p.d = append(p.d, 'Z')
}

// D returns the path's data.
func (p path) D() string { return string(p.d) }

// A logAxis places durations by their logarithm, since latencies span orders of magnitude.
type logAxis struct{ lo, hi float64 } // nanoseconds, or tokens

func newLogAxis(lo, hi time.Duration) logAxis {
	return logAxis{max(float64(lo), 1) / 1.25, max(float64(hi), 1) * 1.25}
}

func (a logAxis) at(d time.Duration) frac { return a.place(float64(d)) }

func (a logAxis) place(v float64) frac { return fractionOf(math.Log(v/a.lo), math.Log(a.hi/a.lo)) }

// marks returns up to 6 round durations on the axis, from the finest series of steps that gives no more.
func (a logAxis) marks() (marks []mark) {
	for _, series := range []struct {
		steps  []float64
		factor float64
	}{{[]float64{1, 1.5, 2, 3, 4, 5, 7}, 10}, {[]float64{1, 2, 5}, 10}, {[]float64{1, 3}, 10}, {[]float64{1}, 10}, {[]float64{1}, 1e3}, {[]float64{1}, 1e6}} {
		marks = marks[:0]
		for base := 1.0; base <= a.hi; base *= series.factor {
			for _, step := range series.steps {
				v := base * step
				if a.lo <= v && v <= a.hi && v < math.MaxInt64 && v == math.Round(v) {
					marks = append(marks, mark{At: a.at(time.Duration(v)), Label: text.Duration(time.Duration(v))})
				}
			}
		}
		if len(marks) <= 6 {
			break
		}
	}
	return marks
}

// upward turns marks along an axis into marks that rise from the bottom.
func upward(marks []mark) []mark {
	for i := range marks {
		marks[i].At = 1 - marks[i].At
	}
	return marks
}

// linearMarks returns up to 5 round numbers from 0 to top, which is above 0.
func linearMarks(top float64) (marks []mark) {
	step := math.Pow(10, math.Floor(math.Log10(top/5)))
	for _, factor := range []float64{2, 2.5, 2} {
		if top/step >= 5 {
			step *= factor
		}
	}
	for i := 0.0; i <= 5 && i*step <= top; i++ {
		marks = append(marks, mark{At: fractionOf(i*step, top), Label: text.Number(i * step)})
	}
	return marks
}

// timeMarks returns up to 6 round times between two.
func timeMarks(from, to time.Time) (marks []mark) {
	const day = 24 * time.Hour
	length, step := to.Sub(from), time.Second
	for _, next := range []time.Duration{
		2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute,
		10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
	} {
		if length/step > 5 {
			step = next
		}
	}
	for length/step > 5 {
		step *= 2
	}
	for t := from.Truncate(step).UTC(); !t.After(to) && len(marks) < 6; t = t.Add(step) {
		layout := time.TimeOnly
		if length > 12*time.Hour && t.Equal(t.Truncate(day)) {
			layout = "Jan 2"
		} else if step >= time.Minute {
			layout = "15:04"
		}
		if !t.Before(from) {
			marks = append(marks, mark{At: fractionOf(t.Sub(from), length), Label: t.Format(layout)})
		}
	}
	return marks
}
