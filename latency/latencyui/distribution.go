package latencyui

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
)

// The quantiles that bound the typical requests and the tail.
const (
	typicalFrom, typicalTo = 0.25, 0.75
	tailFrom               = 0.99
)

// An attributedMeasure is the TTFT or the total of a series: the two whose time is split into stages.
type attributedMeasure struct {
	name, prose      string
	sketch, unqueued *quantile.Sketch
	shares           func(from, to float64) ([]latency.Share, error)
}

// attributedMeasures returns the TTFT, if there is any, and the total.
func attributedMeasures(s *latency.Series) []attributedMeasure {
	total := attributedMeasure{"Total", "time", s.Total, s.QueueExcluded.Total, s.TotalShares}
	if s.TTFT.Count() == 0 {
		return []attributedMeasure{total}
	}
	return []attributedMeasure{{"TTFT", "time to first token", s.TTFT, s.QueueExcluded.TTFT, s.TTFTShares}, total}
}

func distributions(s *latency.Series) (charts []*chart) {
	for _, m := range attributedMeasures(s) {
		if m.sketch.Count() > 0 {
			charts = append(charts, distribution(m))
		}
	}
	return charts
}

// A bin counts the values in a whole number of a sketch's buckets, so that no pattern comes from rounding.
type bin struct {
	lo, hi time.Duration
	count  uint64
}

// bins groups a sketch's buckets so that an axis of so many doublings has at most about 72 bins.
func bins(s *quantile.Sketch, octaves float64) (list []bin) {
	const most = 72
	width := max(1, int(math.Ceil(math.Ldexp(octaves, s.Scale())/most))) // in buckets
	for b := range s.Buckets() {
		b.Index -= (b.Index%width + width) % width
		lo, _ := b.Bounds()
		b.Index += width - 1
		_, hi := b.Bounds()
		if len(list) == 0 || list[len(list)-1].hi != hi {
			list = append(list, bin{lo: lo, hi: hi})
		}
		list[len(list)-1].count += b.Count
	}
	return list
}

// distribution draws a measure's histogram, and its outline without queue time if that differs by over 2%.
func distribution(m attributedMeasure) *chart {
	sketches := []*quantile.Sketch{m.sketch}
	mean := m.sketch.Mean()
	if m.unqueued.Count() > 0 && m.unqueued.Mean() < mean-mean/50 {
		sketches = append(sketches, m.unqueued)
	}
	lo := m.sketch.Max()
	for _, s := range sketches {
		for b := range s.Buckets() {
			least, _ := b.Bounds()
			lo = min(lo, least)
			break
		}
	}
	x := newLogAxis(lo, m.sketch.Max())
	n := m.sketch.Count()
	c := &chart{
		ID: "distribution-" + m.name, Title: m.name + " distribution", X: x.marks(),
		Note:  joined(", ", counted(n, "request"), countIfAny(m.sketch.Zeros(), "at zero")),
		Paths: []path{{Class: "area values"}, {Class: "line unqueued", Label: "queue-excluded"}}[:len(sketches)],
	}
	var histograms [][]bin
	var top uint64
	for _, s := range sketches {
		histograms = append(histograms, bins(s, math.Log2(x.hi/x.lo)))
		for _, b := range histograms[len(histograms)-1] {
			top = max(top, b.count)
		}
	}
	// Heights go by the square root of the count, so that the tail can be seen beside the mode.
	y := func(count uint64) frac { return 1 - max(0.84*frac(math.Sqrt(float64(fractionOf(count, top)))), 0.02) }
	unit := uint64(1)
	for unit <= top/10 {
		unit *= 10
	}
	for _, count := range []uint64{top / unit * unit, top / unit * unit / 10} {
		if count > 0 {
			c.Y = append(c.Y, mark{At: y(count), Label: text.Number(float64(count))})
		}
	}
	below := m.sketch.Zeros()
	for _, b := range histograms[0] {
		left, right := x.at(b.lo), max(x.at(b.hi), x.at(b.lo)+0.004)
		c.Paths[0].box(left, right-(right-left)/8, y(b.count), 1)
		below += b.count
		c.Zones = append(c.Zones, zone{left, right - left, joined("\n",
			text.Duration(b.lo)+" to "+text.Duration(b.hi), counted(b.count, "request"), text.Percent(float64(fractionOf(n-below, n)))+" are slower")})
	}
	for _, outline := range histograms[1:] {
		for i, b := range outline {
			c.Paths[1].point((x.at(b.lo)+x.at(b.hi))/2, y(b.count), i > 0 && b.lo-outline[i-1].hi <= 1)
		}
	}
	c.Markers = []mark{quantileMarker(m.sketch, 0.5, x), quantileMarker(m.sketch, tailFrom, x)}
	median, tail := &c.Markers[0], &c.Markers[1]
	if tail.At-median.At < 0.7 { // the labels could collide
		if median.At > 0.15 {
			median.Class = "leftward"
		}
		if median.Class == "" || tail.Class != "" && tail.At-median.At < 0.25 {
			tail.Class += " lower"
		}
	}
	return c
}

func quantileMarker(s *quantile.Sketch, q float64, x logAxis) mark {
	d, _ := s.Quantile(q)
	return mark{x.at(d), text.Quantile(q) + " " + text.Duration(d), when(x.at(d) > 0.8, "leftward")}
}
