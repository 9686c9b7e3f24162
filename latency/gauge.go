package latency

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/inferlat/inferlat/internal/text"
)

const (
	maxGauges       = 128
	maxGaugeReaders = 64
)

// A Gauge is a reading taken with a Snapshot. Merged from several instances it keeps their sum and
// range, since a queue depth adds up and a hit ratio does not.
type Gauge struct {
	Name          string
	Sum, Min, Max float64
	Instances     int
}

// Value returns the reading, or the mean of the instances' readings.
func (g Gauge) Value() float64 { return g.Sum / float64(max(g.Instances, 1)) }

func (g *Gauge) merge(o *Gauge) {
	if g.Instances == 0 {
		*g = *o
		return
	}
	g.Sum = min(max(g.Sum+o.Sum, -math.MaxFloat64), math.MaxFloat64)
	g.Min, g.Max = min(g.Min, o.Min), max(g.Max, o.Max)
	g.Instances += min(o.Instances, math.MaxInt32-g.Instances)
}

// RegisterGauge has each Snapshot call read and keep its value, such as "kv_cache_hit_ratio". read must be
// quick and safe for concurrent use. It replaces a gauge of the same name, and nil removes one.
// read may itself take a Snapshot of the Recorder, which then has no gauges.
func (r *Recorder) RegisterGauge(name string, read func() float64) {
	if r == nil {
		return
	}
	if !text.IsName(name) {
		r.gauges.badNames.Add(1)
	}
	if !r.gauges.set(text.Name(name), read) {
		r.gauges.bad.Add(1)
	}
}

type gauges struct {
	mu    sync.Mutex
	funcs map[string]func() float64

	readers int  // the calls of read that are under way
	runaway bool // there were too many of those, and some are still under way

	bad, badNames atomic.Uint64
}

func (g *gauges) set(name string, read func() float64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.funcs, name)
	if read == nil {
		return true
	}
	if len(g.funcs) == maxGauges {
		return false
	}
	if g.funcs == nil {
		g.funcs = map[string]func() float64{}
	}
	g.funcs[name] = read
	return true
}

func (g *gauges) read() (readings []Gauge) {
	funcs, ok := g.beginReading()
	if !ok {
		return nil
	}
	defer g.endReading()
	for _, name := range slices.Sorted(maps.Keys(funcs)) {
		if v, ok := tryGauge(funcs[name]); ok {
			readings = append(readings, Gauge{name, v, v, v, 1})
		} else {
			g.bad.Add(1)
		}
	}
	return readings
}

// beginReading returns the gauges to read. It reports false if this call comes from inside a gauge,
// since reading that gauge again would never end.
func (g *gauges) beginReading() (map[string]func() float64, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.readers > 0 && insideGauge() {
		return nil, false
	}
	// A gauge may also ask another goroutine for a Snapshot, which the stack does not show.
	if g.runaway || g.readers == maxGaugeReaders {
		g.runaway = true
		g.bad.Add(1)
		return nil, false
	}
	g.readers++
	return maps.Clone(g.funcs), true
}

func (g *gauges) endReading() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.readers--
	if g.readers == 0 {
		g.runaway = false
	}
}

// insideGauge reports whether this goroutine is running a gauge's function. Only the stack tells that
// apart from a Snapshot that another goroutine takes at the same time, which must get its gauges.
func insideGauge() bool {
	var callers [128]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasSuffix(frame.Function, "/latency.tryGauge") {
			return true
		}
		if !more {
			return false
		}
	}
}

func tryGauge(read func() float64) (v float64, ok bool) {
	defer func() { _ = recover() }()
	v = read()
	return v, !math.IsNaN(v) && !math.IsInf(v, 0)
}
