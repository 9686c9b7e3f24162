package latency

import (
	"slices"
	"sync"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// A Point sums up the requests that ended in one step of a Snapshot's Timeline. The first and the
// last step may reach outside the Snapshot's period. Calls made inside other requests are left out.
type Point struct {
	Start, End time.Time
	Ended, OK  uint64

	queue    float64       // the queue times in nanoseconds, added up
	response column        // the number of ok requests in each band of the response time
	longest  time.Duration // the longest of those response times
}

// ResponseTime returns a quantile of the response times of the ok requests, if there were any and q
// is in [0, 1]. It is for charts: it comes from bands up to 12.5% wide, and can be off by as much.
func (p *Point) ResponseTime(q float64) (time.Duration, bool) {
	n := uint64(p.response.total())
	if n == 0 || !(q >= 0 && q <= 1) {
		return 0, false
	}
	rank := float64(exact.Rank(q, n))
	if rank < float64(n) {
		for i, count := range p.response.sums {
			if rank <= count {
				lo, hi := bandStart(p.response.first+i), bandStart(p.response.first+i+1)
				return min(nanos.Round(lo+(hi-lo)*(rank-0.5)/count), p.longest), true
			}
			rank -= count
		}
	}
	return p.longest, true
}

// MeanQueueTime returns the mean queue time of all the requests, or 0 if there were none.
func (p *Point) MeanQueueTime() time.Duration { return nanos.Round(p.queue / float64(max(p.Ended, 1))) }

func (p *Point) merge(o *Point) {
	p.Ended += o.Ended
	p.OK += o.OK
	p.queue += o.queue
	p.response.merge(&o.response)
	p.longest = max(p.longest, o.longest)
}

func (p *Point) step() time.Duration { return p.End.Sub(p.Start) }

const (
	maxPoints    = 120
	recentPoints = 5 * rolling.WindowSlots
	shortestStep = 250 * time.Millisecond
)

// A timeline keeps the recent window in 50 points, and all time in points whose step doubles as needed.
// Each stretch of traffic has its own points, so that a misdated request cannot coarsen them all.
type timeline struct {
	steps rolling.Grid // steps so fine that each lies within one point of all time, and within one of the window

	mu     sync.Mutex // taken after any other lock
	points rolling.Stretches[[]Point]
	window rolling.Ring[Point]
}

func newTimeline(window rolling.Grid) *timeline {
	step := window.Width() * rolling.WindowSlots / recentPoints
	return &timeline{
		steps:  rolling.GridAt(window.Start(0), rolling.Finest(step, shortestStep)),
		points: rolling.Stretches[[]Point]{Join: func(to, from *[]Point) { *to = mergeTimelines(*to, *from) }},
		window: rolling.NewRing[Point](rolling.GridAt(window.Start(0), step), recentPoints),
	}
}

// A pendingPoint is what some writers have added to one step, and the timeline does not have yet. It is
// part of a series' batch, which spares each request a lock.
type pendingPoint struct {
	from, to time.Duration
	Point
}

func (t *timeline) add(d *pendingPoint, rec *span.Record, end time.Duration) {
	if end < d.from || end >= d.to {
		t.flush(d)
		d.from, d.to = rolling.Around(end, t.steps.Width())
	}
	d.Ended++
	d.queue += float64(rec.Waited(span.QueueTime))
	if rec.Outcome != span.OK {
		return
	}
	d.OK++
	if response, ok := rec.ResponseTime(); ok {
		d.longest = max(d.longest, response)
		d.response.add(band(response), 1)
	}
}

// flush moves a pending point into the timeline.
func (t *timeline) flush(d *pendingPoint) {
	if d.Ended == 0 {
		return
	}
	at := t.steps.Time(d.from + t.steps.Width()/2)
	t.mu.Lock()
	defer t.mu.Unlock()
	points := t.points.Add(rolling.Extent{First: at, Last: at}, d.Ended)
	*points = widenTimeline(*points, at, at, shortestStep)
	pointAt(*points, at).merge(&d.Point)
	if p := t.window.At(at); p != nil {
		p.merge(&d.Point)
	}
	d.Point = Point{response: column{sums: d.response.sums[:0]}}
}

func (t *timeline) all(period capacity.Rates) []Point {
	// A stretch's times are the middles of steps, and so may lie just outside the period.
	wanted := rolling.Extent{First: period.Start.Add(-time.Second), Last: period.End.Add(time.Second)}
	var points []Point
	t.mu.Lock()
	for _, stretch := range t.points.All() {
		if stretch.Overlaps(wanted) {
			points = mergeTimelines(points, stretch.Data)
		}
	}
	t.mu.Unlock()
	return widenTimeline(points, period.Start, period.End, shortestStep)
}

func (t *timeline) recent(period capacity.Rates) []Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The period comes from another grid, which may lie a hair before this one. Starting a millisecond late
	// avoids an empty first point.
	start := period.Start.Add(min(time.Millisecond, period.Period()))
	points := widenTimeline(nil, start, period.End, t.window.Width())
	for slot, p := range t.window.All() {
		if at := t.window.Middle(slot); !at.Before(points[0].Start) && at.Before(points[len(points)-1].End) {
			pointAt(points, at).merge(p)
		}
	}
	return points
}

// widenTimeline returns points, made to reach from first to last in steps of at least step. Steps double
// until there are few enough, and begin at multiples of their length, so that timelines merge.
func widenTimeline(points []Point, first, last time.Time, step time.Duration) []Point {
	first, last = first.Round(0).UTC(), last.Round(0).UTC()
	if len(points) > 0 {
		from, to := points[0].Start, points[len(points)-1].End.Add(-1)
		step = max(step, points[0].step())
		if step == points[0].step() && !first.Before(from) && !last.After(to) {
			return points
		}
		first, last = slices.MinFunc([]time.Time{first, from}, time.Time.Compare), slices.MaxFunc([]time.Time{last, to}, time.Time.Compare)
	}
	for stepsBetween(first.Truncate(step), last, step) >= maxPoints {
		step *= 2
	}
	first = first.Truncate(step)
	grown := make([]Point, max(stepsBetween(first, last, step), 0)+1)
	for i := range grown {
		grown[i].Start, grown[i].End = first, first.Add(step)
		first = grown[i].End
	}
	addPoints(grown, points)
	return grown
}

// stepsBetween returns how many whole steps fit between two times, up to maxPoints.
func stepsBetween(from, to time.Time, step time.Duration) (n int) {
	for ; n < maxPoints && to.Sub(from) >= step; n++ {
		from = from.Add(step)
	}
	return n
}

// pointAt returns the point that holds t, or the nearest one.
func pointAt(points []Point, t time.Time) *Point {
	i, _ := slices.BinarySearchFunc(points, t.Round(0), func(p Point, t time.Time) int {
		if p.End.After(t) {
			return 1
		}
		return -1
	})
	return &points[min(i, len(points)-1)]
}

func addPoints(to, from []Point) {
	for i := range from {
		if p := &from[i]; p.Ended > 0 {
			pointAt(to, p.Start.Add(p.step()/2)).merge(p)
		}
	}
}

// mergeTimelines adds b to a, and may reuse a's memory.
func mergeTimelines(a, b []Point) []Point {
	if len(b) == 0 {
		return a
	}
	a = widenTimeline(a, b[0].Start, b[len(b)-1].End.Add(-1), max(b[0].step(), time.Millisecond))
	addPoints(a, b)
	return a
}
