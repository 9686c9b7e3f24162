package check

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

const (
	maxCells  = 64
	maxGauges = 128
)

// A Collector is a [span.Sink] that gathers a [Run]. However long the test, it keeps at most 64
// blocks, by doubling their length. Calls nested in another request are not counted.
//
// The zero value is ready. Any number of goroutines may use it. Do not copy it after first use.
type Collector struct {
	mu         sync.Mutex
	blocks     timeline[Block, *Block]
	start, end time.Time
	busy       float64 // the sum of all totals, in seconds
	stuck      float64 // the part of busy that ended in a timeout
	cold       *quantile.Sketch
	canceled   uint64
	gauges     map[string]*timeline[readings, *readings]
	dropped    uint64
}

// Observe adds a finished request, at its own start time.
func (c *Collector) Observe(rec *span.Record) {
	if rec == nil || rec.Nested {
		return
	}
	total, end := max(0, rec.Total), rec.EndTime()
	start := end.Add(-total)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.blocks.cells) == 0 {
		c.start, c.end = start, end
	}
	if start.Before(c.start) {
		c.start = start
	}
	if end.After(c.end) {
		c.end = end
	}
	c.busy += total.Seconds()
	if rec.Outcome == span.Timeout {
		c.stuck += total.Seconds()
	}

	b := c.blocks.cell(start)
	switch rec.Outcome {
	case span.OK:
		b.OK++
	case span.Canceled:
		c.canceled++
	default:
		b.Failed++
	}
	if rec.Cold {
		if rec.Outcome == span.OK {
			add(&c.cold, total)
		}
		return
	}
	if rec.Outcome == span.OK {
		add(&b.Total, total)
	}
	if ttft, ok := rec.TTFT(); ok {
		add(&b.TTFT, ttft)
	}
	if tpot, ok := rec.TPOT(); ok {
		add(&b.TPOT, tpot)
	}
}

func add(s **quantile.Sketch, d time.Duration) {
	if *s == nil {
		*s = new(quantile.Sketch)
	}
	(*s).Add(d)
}

// AddReading adds a reading of a resource, taken now. Call it as often as you like: the peak is kept,
// and the history is averaged down. A reading that is NaN or infinite, or of a name after the
// 128th, is dropped and counted.
func (c *Collector) AddReading(name string, value float64) { c.AddReadingAt(name, value, time.Now()) }

// AddReadingAt is [Collector.AddReading] for a reading taken at t.
func (c *Collector) AddReadingAt(name string, value float64, t time.Time) {
	name = text.Name(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	line := c.gauges[name]
	if !finite(value) || line == nil && len(c.gauges) == maxGauges {
		c.dropped++
		return
	}
	if line == nil {
		if c.gauges == nil {
			c.gauges = map[string]*timeline[readings, *readings]{}
		}
		line = new(timeline[readings, *readings])
		c.gauges[name] = line
	}
	line.cell(t).merge(&readings{count: 1, at: float64(t.Sub(line.origin)), mean: value, peak: value})
}

// Run returns a copy of what has been gathered so far.
func (c *Collector) Run() *Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Run{
		Elapsed: c.end.Sub(c.start), Cold: merged(nil, c.cold), Canceled: c.canceled,
		Gauges: map[string]Gauge{}, DroppedReadings: c.dropped,
	}
	r.Concurrency, r.Stuck = r.perSecond(c.busy), r.perSecond(c.stuck)
	if line := &c.blocks; len(line.cells) > 0 {
		r.Blocks = make([]Block, line.last-line.first+1)
		r.BlockLength = 1 << line.shift
		for i, b := range line.cells {
			r.Blocks[i-line.first].merge(b)
		}
	}
	for name, line := range c.gauges {
		g := Gauge{Peak: math.Inf(-1)}
		for _, i := range slices.Sorted(maps.Keys(line.cells)) {
			cell := line.cells[i]
			g.Peak = max(g.Peak, cell.peak)
			g.History = append(g.History, Reading{At: nanos.Round(cell.at), Value: cell.mean})
		}
		r.Gauges[name] = g
	}
	return r
}

// readings summarizes some of a gauge's readings. at is their mean time, in nanoseconds from the
// timeline's origin.
type readings struct{ count, at, mean, peak float64 }

func (r *readings) merge(other *readings) {
	if r.count == 0 {
		*r = *other
		return
	}
	r.count += other.count
	share := other.count / r.count
	r.at += share * (other.at - r.at)
	r.mean += share*other.mean - share*r.mean // leaves a constant exactly as it is
	r.peak = max(r.peak, other.peak)
}

// A timeline divides time into at most maxCells equal cells, and merges pairs of them to grow.
type timeline[T any, P interface {
	*T
	merge(*T)
}] struct {
	origin      time.Time
	shift       uint  // a cell is 2^shift ns long
	first, last int64 // the lowest and the highest index in cells
	cells       map[int64]P
}

// cell returns the cell that holds t.
func (l *timeline[T, P]) cell(t time.Time) P {
	if l.cells == nil {
		l.origin, l.shift, l.cells = t, 10, map[int64]P{}
	}
	i := int64(t.Sub(l.origin)) >> l.shift
	l.first, l.last = min(l.first, i), max(l.last, i)
	for l.last-l.first >= maxCells {
		l.halve()
		i >>= 1
	}
	if l.cells[i] == nil {
		l.cells[i] = new(T)
	}
	return l.cells[i]
}

// halve merges each pair of neighboring cells into one of twice the length.
func (l *timeline[T, P]) halve() {
	pairs := map[int64]P{}
	for _, i := range slices.Sorted(maps.Keys(l.cells)) {
		if pair := pairs[i>>1]; pair != nil {
			pair.merge(l.cells[i])
		} else {
			pairs[i>>1] = l.cells[i]
		}
	}
	l.cells = pairs
	l.first, l.last = l.first>>1, l.last>>1
	l.shift++
}
