package latencyui

import (
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
)

// A timeAxis runs over the period of a Snapshot.
type timeAxis struct{ from, to time.Time }

func (a timeAxis) at(t time.Time) frac { return fractionOf(t.Sub(a.from), a.to.Sub(a.from)) }

// clip cuts a step, which may reach outside the period, to the period.
func (a timeAxis) clip(p *latency.Point) (from, to time.Time) {
	return slices.MaxFunc([]time.Time{p.Start, a.from}, time.Time.Compare), slices.MinFunc([]time.Time{p.End, a.to}, time.Time.Compare)
}

func (a timeAxis) zone(from, to time.Time, lines ...string) zone {
	return zone{a.at(from), a.at(to) - a.at(from), from.UTC().Format(time.DateTime) + "\n" + joined("\n", lines...)}
}

// timeAxisOf returns the period of snap. It is zero if snap has no times.
func timeAxisOf(snap *latency.Snapshot) timeAxis {
	x := timeAxis{snap.Rates.Start.Round(0), snap.Rates.End.Round(0)}
	points := snap.Timeline
	if !x.to.After(x.from) && len(points) > 0 {
		return timeAxis{points[0].Start, points[len(points)-1].End}
	}
	return x
}

// timelineCharts draws the charts over time, and shades the latest trouble in them.
func timelineCharts(snap *latency.Snapshot, capacity float64, trouble *incident) []*chart {
	if len(snap.Timeline) == 0 {
		return nil
	}
	x := timeAxisOf(snap)
	charts := withoutNil(latencyChart(snap.Timeline, x), trafficChart(snap.Timeline, x, capacity))
	e, found := trouble.latest()
	if found && e.to.After(x.from) {
		for _, c := range charts {
			c.Shaded = &zone{X: x.at(e.from), Width: x.at(e.to) - x.at(e.from)}
		}
	}
	return charts
}

func latencyChart(points []latency.Point, x timeAxis) *chart {
	lo, hi := time.Duration(math.MaxInt64), time.Duration(-1)
	for i := range points {
		median, ok := points[i].ResponseTime(0.5)
		if ok {
			tail, _ := points[i].ResponseTime(tailFrom)
			lo, hi = min(lo, median), max(hi, tail, points[i].MeanQueueTime())
		}
	}
	if hi < 0 {
		return nil
	}
	y := newLogAxis(lo/4*3, hi)
	c := &chart{
		ID: "over-time", Title: "Response time", Note: "TTFT if streamed, else total",
		X: timeMarks(x.from, x.to), Y: upward(y.marks()),
	}
	quantiles := []float64{0.5, 0.9, tailFrom}
	queue := path{Class: "area queued", Label: "mean queue"}
	for _, q := range quantiles {
		c.Paths = append(c.Paths, path{Class: "line " + text.Quantile(q), Label: text.Quantile(q)})
	}
	for i := range points {
		p := &points[i]
		from, to := x.clip(p)
		left, right := x.at(from), x.at(to)
		_, continues := points[max(i-1, 0)].ResponseTime(0)
		lines := []string{counted(p.OK, "ok request")}
		for j, q := range quantiles {
			d, ok := p.ResponseTime(q)
			if ok {
				c.Paths[j].point((left+right)/2, 1-y.at(d), continues && i > 0)
				lines = append(lines, text.Quantile(q)+" about "+text.Duration(d))
			}
		}
		wait := p.MeanQueueTime()
		if y.at(wait) > 0 {
			queue.box(left, right, 1-y.at(wait), 1)
		}
		c.Zones = append(c.Zones, x.zone(from, to, append(lines, when(wait > 0, "mean queue time "+text.Duration(wait)))...))
	}
	if len(queue.d) > 0 {
		c.Paths = slices.Insert(c.Paths, 0, queue)
	}
	return c
}

// A bar counts the requests that ended in a stretch that is long enough to have a rate.
type bar struct {
	from, to  time.Time
	ended, ok uint64
}

func (b bar) rate(n uint64) float64 { return float64(n) / b.to.Sub(b.from).Seconds() }

// bars turns a timeline's steps into bars. It joins steps of under a second, and the slivers at the ends of the
// period, to their neighbors, since their rates would show as spikes.
func bars(points []latency.Point, x timeAxis) (list []bar) {
	shortest := max(time.Second, points[0].End.Sub(points[0].Start)/2)
	short := func(from, to time.Time) bool { return to.Sub(from) < shortest }
	for i := range points {
		from, to := x.clip(&points[i])
		n := len(list)
		if n == 0 || !short(list[n-1].from, list[n-1].to) && !short(from, x.to) {
			list = append(list, bar{from: from})
		}
		b := &list[len(list)-1]
		b.to = to
		b.ended += points[i].Ended
		b.ok += points[i].OK
	}
	return slices.DeleteFunc(list, func(b bar) bool { return !b.to.After(b.from) })
}

func trafficChart(points []latency.Point, x timeAxis, capacity float64) *chart {
	list := bars(points, x)
	top, worst := 0.0, 0.01 // the highest rate, and the highest share that was not ok
	for _, b := range list {
		top = max(top, b.rate(b.ended))
		worst = max(worst, float64(fractionOf(b.ended-b.ok, b.ended)))
	}
	if top == 0 {
		return nil
	}
	top = max(top, capacity) * 1.1
	for _, round := range []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1} {
		if worst <= round {
			worst = round
			break
		}
	}
	c := &chart{ID: "traffic", Title: "Requests per second", Note: "as they end", Y: upward(linearMarks(top))}
	good := path{Class: "area ok", Label: "ok"}
	failed := path{Class: "area failed", Label: "not ok"}
	success := path{Class: "line success", Label: "success rate"}
	var zones []zone
	for i, b := range list {
		left, right := x.at(b.from), x.at(b.to)
		gap, okTop := (right-left)/12, 1-fractionOf(b.rate(b.ok), top)
		good.box(left+gap, right-gap, okTop, 1)
		if b.ok < b.ended {
			failed.box(left+gap, right-gap, min(1-fractionOf(b.rate(b.ended), top), okTop-0.01), okTop)
		}
		share := float64(fractionOf(b.ok, b.ended))
		if b.ended > 0 {
			success.point((left+right)/2, fractionOf(1-share, worst), i > 0 && list[i-1].ended > 0)
		}
		zones = append(zones, x.zone(b.from, b.to, text.Number(b.rate(b.ok))+" QPS", countIfAny(b.ended-b.ok, "not ok"), when(b.ended > 0, text.Percent(share)+" success")))
	}
	c.Paths, c.Zones = []path{good, failed}, zones
	c.Strip = &chart{Title: "Success rate", X: timeMarks(x.from, x.to), Y: []mark{{Label: "100%"}, {At: 1, Label: text.Target(1 - worst)}}, Paths: []path{success}}
	if capacity > 0 {
		roomy := capacity/top > 0.5 // for a label on each line
		c.Rules = []mark{
			{1 - fractionOf(0.6*capacity, top), when(roomy, "60%"), "yellow"},
			{1 - fractionOf(0.8*capacity, top), when(roomy, "80%"), "orange"},
			{1 - fractionOf(capacity, top), "capacity " + text.Number(capacity), "red"},
		}
	}
	return c
}
