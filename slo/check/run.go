package check

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/quantile"
)

// A Run is what one test measured. Get one from a [Collector] or [ParseRun], or fill it in.
// The checks only read it. The zero value has no data.
type Run struct {
	Elapsed     time.Duration // from the first request's start to the last one's end
	Concurrency float64       // the mean number of requests in flight

	// Stuck is the part of Concurrency that was requests which went on to time out. A worker that
	// waits for such a request applies no load. So once Stuck is a tenth of Concurrency, [Accept]
	// subtracts it before judging Requirement.Concurrency.
	Stuck float64

	// Blocks divide the requests by when they started, in order. The first and the last may
	// be partly used. If only totals are known, give one block and no BlockLength.
	Blocks      []Block
	BlockLength time.Duration

	Cold     *quantile.Sketch // the totals of ok cold starts, which are in no block's sketches
	Canceled uint64           // requests that their caller gave up; neither ok nor failed

	Gauges          map[string]Gauge
	DroppedReadings uint64 // see [Collector.AddReading]

	// Details are saved with the run and never judged: a version, say, or the settings of the load.
	Details map[string]string
}

// A Block holds the requests that started in one stretch of a [Run]. A nil sketch is empty.
type Block struct {
	OK uint64 `json:"ok"`

	// Failed counts every outcome but ok and canceled. That includes invalid: a test sends
	// requests that should work.
	Failed uint64 `json:"failed"`

	Total *quantile.Sketch `json:"total,omitempty"` // of ok requests
	TTFT  *quantile.Sketch `json:"ttft,omitempty"`
	TPOT  *quantile.Sketch `json:"tpot,omitempty"`
}

// A Gauge is the use of a resource during a [Run], such as GPU memory.
type Gauge struct {
	Peak    float64   // the highest reading, for Accept
	History []Reading // in order of time, for Drift
}

// A Reading is a gauge's value at some time, or its mean around then.
type Reading struct {
	At    time.Duration // from any fixed moment
	Value float64
}

// A measure is one of a block's sketches.
type measure struct {
	name string
	of   func(*Block) *quantile.Sketch
}

func measures() [3]measure {
	return [...]measure{
		{"total", func(b *Block) *quantile.Sketch { return b.Total }},
		{"TTFT", func(b *Block) *quantile.Sketch { return b.TTFT }},
		{"TPOT", func(b *Block) *quantile.Sketch { return b.TPOT }},
	}
}

// merge adds other to b, which shares no sketch with it afterward.
func (b *Block) merge(other *Block) {
	b.OK += other.OK
	b.Failed += other.Failed
	b.Total, b.TTFT, b.TPOT = merged(b.Total, other.Total), merged(b.TTFT, other.TTFT), merged(b.TPOT, other.TPOT)
}

// merged adds other to into and returns the result. Either may be nil, and other is never shared.
func merged(into, other *quantile.Sketch) *quantile.Sketch {
	switch {
	case count(other) == 0:
		return into
	case into == nil:
		return other.Clone()
	}
	into.Merge(other)
	return into
}

func count(s *quantile.Sketch) uint64 {
	if s == nil {
		return 0
	}
	return s.Count()
}

// at returns a valid quantile of a sketch that has values.
func at(s *quantile.Sketch, q float64) time.Duration {
	d, _ := s.Quantile(q)
	return d
}

// whole returns all blocks as one.
func (r *Run) whole() *Block {
	var all Block
	for i := range r.Blocks {
		all.merge(&r.Blocks[i])
	}
	return &all
}

func (b *Block) failureRate() float64 { return float64(b.Failed) / max(1, b.judged()) }

// judged returns the number of requests that were not canceled.
func (b *Block) judged() float64 { return float64(b.OK) + float64(b.Failed) }

// stuck returns Stuck if it is more than the odd timeout, which the error rate is there to judge.
func (r *Run) stuck() float64 {
	if r.Stuck < r.Concurrency/10 {
		return 0
	}
	return r.Stuck
}

func (r *Run) perSecond(n float64) float64 {
	if r.Elapsed == 0 {
		return 0
	}
	return n / r.Elapsed.Seconds()
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func nonNegative[T int | float64 | time.Duration](name string, v T) error {
	if v >= 0 && finite(float64(v)) {
		return nil
	}
	return fmt.Errorf("check: %s is %v, want a finite value of at least 0", name, v)
}

func (r *Run) validate() error {
	if r == nil {
		return errors.New("check: the run is nil")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Gauges)) {
		g := r.Gauges[name]
		if !finite(g.Peak) || slices.ContainsFunc(g.History, func(r Reading) bool { return !finite(r.Value) }) {
			return fmt.Errorf("check: gauge %q has a value that is NaN or infinite", name)
		}
		if !slices.IsSortedFunc(g.History, func(a, b Reading) int { return cmp.Compare(a.At, b.At) }) {
			return fmt.Errorf("check: the history of gauge %q is not in order of time", name)
		}
	}
	if len(r.Blocks) > 1 && r.BlockLength == 0 {
		return fmt.Errorf("check: the run has %d blocks and no block length", len(r.Blocks))
	}
	return cmp.Or(nonNegative("the run's elapsed time", r.Elapsed), nonNegative("the run's concurrency", r.Concurrency),
		nonNegative("the run's stuck requests", r.Stuck), nonNegative("the run's block length", r.BlockLength))
}
