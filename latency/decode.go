package latency

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A few bytes can stand for a sketch with thousands of empty buckets, so the size of an encoding
// does not bound the memory that it asks for. This does.
const maxDecodedSize = 512 << 20

// A decoder reads the body of a snapshot, and trusts none of it.
type decoder struct {
	*wire.Reader
	size float64 // roughly the bytes allocated so far

	memory *scratch // nil unless the result is dropped once it is merged
}

// each calls read for each item of a list, whose items take about size bytes in memory.
func (d *decoder) each(size float64, read func()) {
	n := d.Len(1)
	d.spend(size * float64(n))
	for ; n > 0 && d.OK(); n-- {
		read()
	}
}

// spend counts bytes that are about to be allocated, and fails once they pass the limit.
func (d *decoder) spend(size float64) {
	d.size += size
	d.Require(d.size <= maxDecodedSize, "it would take over 512 MiB of memory")
}

func (d *decoder) counts(counts ...*uint64) {
	for _, n := range counts {
		*n = d.Count()
	}
}

// unique sorts a list, and fails if two items compare equal.
func unique[T any](d *decoder, list []T, compare func(a, b T) int) {
	slices.SortFunc(list, compare)
	for i := 1; i < len(list); i++ {
		d.Require(compare(list[i-1], list[i]) != 0, "a name occurs twice")
	}
}

func (d *decoder) snapshot(s *Snapshot) {
	r := &s.Rates
	r.Start, r.End = d.Time(), d.Time()
	d.counts(append(rateCounts(r), &s.Good)...)
	r.BusySeconds, r.Peak, r.TP99 = d.amount(d.Float()), d.amount(d.Float()), d.amount(d.Float())
	d.Require(!r.End.Before(r.Start), "a period that ends before it starts")

	d.each(2000, func() { s.Objectives = append(s.Objectives, d.status()) })
	unique(d, slices.Clone(s.Objectives), func(a, b slo.Status) int { return strings.Compare(a.Objective.Name, b.Objective.Name) })
	d.each(4000, func() { s.Series = append(s.Series, *d.series()) })
	keys := make([]seriesKey, len(s.Series)) // The series themselves are sorted once they have their sections.
	for i := range s.Series {
		keys[i] = s.Series[i].key()
	}
	unique(d, keys, seriesKey.compare)
	d.each(400, func() {
		s.Gauges = append(s.Gauges, Gauge{d.Name(), d.Float(), d.Float(), d.Float(), d.Int(0, math.MaxInt32)})
	})
	unique(d, s.Gauges, func(a, b Gauge) int { return strings.Compare(a.Name, b.Name) })
	d.each(400, func() { s.note(span.Anomaly(d.Name()), d.Count()) })
	s.Timeline = d.timeline()
	for kind := range s.kept {
		d.topList(&s.kept[kind], listSize(kind, sampleSize))
	}
}

func (d *decoder) status() (s slo.Status) {
	const maxObjectiveSize = 32 << 10
	objective := d.Bytes()
	d.Require(len(objective) <= maxObjectiveSize, "an objective that is too long")
	if d.OK() {
		d.Fail(s.Objective.UnmarshalJSON(objective))
	}
	s.ErrorBudget.Period = d.Duration()
	if s.ErrorBudget.Period > 0 {
		s.ErrorBudget.Target = s.Objective.Target
	}
	d.counts(statusCounts(&s)...)
	s.Verdict = s.Objective.Verdict(s.Binding())
	return s
}

func (d *decoder) timeline() []Point {
	n := d.Len(5)
	d.Require(n <= maxPoints, "too many points")
	if n == 0 || !d.OK() {
		return nil
	}
	const longestStep = 140 * 365 * 24 * time.Hour
	start, step := d.Time(), d.Duration()
	d.Require(step >= time.Millisecond && step <= longestStep, "an impossible step")
	points := make([]Point, n)
	for i := range points {
		p := &points[i]
		p.Start, p.End = start, start.Add(step)
		d.counts(&p.Ended, &p.OK)
		p.queue, p.longest = d.sum(), d.Duration()
		d.column(&p.response)
		start = p.End
	}
	d.Require(start.Year() <= 9999, "a time out of range")
	return points
}

func (d *decoder) topList(s *topList, size int) {
	s.floor = d.Int64()
	d.each(100, func() {
		item := scoredRecord{d.Int64(), d.Bytes()}
		d.Require(item.score > 0 && len(s.items) < size, "too many whole requests")
		d.Fail(new(span.Record).UnmarshalBinary(item.record))
		d.spend(float64(len(item.record)))
		if d.OK() {
			s.items = append(s.items, scoredRecord{item.score, bytes.Clone(item.record)})
		}
	})
	d.Require(slices.IsSortedFunc(s.items, compareScores), "whole requests out of order")
}

func (d *decoder) series() *Series {
	s := newSeries(seriesKey{d.Name(), d.Name(), span.Kind(d.Int(0, int(span.Called)))})
	d.outcomes(&s.Outcomes)
	for _, i := range fixedCounters {
		*counters[i].field(s) = d.Uint()
	}
	for _, i := range fixedMeasures {
		d.sketch(*measures[i].field(s))
	}
	d.bands(&s.requests)
	d.bands(&s.unattributed)
	d.each(800, func() {
		stage := Stage{Name: d.Name(), Time: d.sketch(new(quantile.Sketch))}
		d.bands(&stage.attributed)
		s.Stages = append(s.Stages, stage)
	})
	unique(d, s.Stages, func(a, b Stage) int { return compareStages(a.Name, b.Name) })
	d.each(800, func() {
		class := Class{Name: d.Name()}
		d.outcomes(&class.Outcomes)
		class.Queue = d.sketch(new(quantile.Sketch))
		s.Classes = append(s.Classes, class)
	})
	unique(d, s.Classes, func(a, b Class) int { return strings.Compare(a.Name, b.Name) })
	d.each(200, func() {
		var x Exemplar
		traceID, spanID := d.Bytes(), d.Bytes()
		d.Require(copy(x.TraceID[:], traceID) == len(traceID) && copy(x.SpanID[:], spanID) == len(spanID), "an id that is too long")
		x.End, x.Outcome, x.Total, x.TTFT = d.Time(), span.Outcome(d.Int(0, int(span.Invalid))), d.Duration(), d.Duration()
		s.addExemplar(x)
	})
	return s
}

func (d *decoder) outcomes(o *Outcomes) {
	for i := range o {
		o[i] = d.Count()
	}
}

func (d *decoder) sketch(s *quantile.Sketch) *quantile.Sketch {
	if b := d.Bytes(); len(b) > 0 {
		d.memory.lendTo(s)
		d.Fail(s.UnmarshalBinary(b))
	}
	// A sketch takes memory for every bucket from its lowest to its highest, empty or not.
	for lowest := range s.Buckets() {
		const spare = 160 // the buckets that a sketch keeps in hand, and the allocator's rounding
		span := math.Ldexp(math.Log2(s.Max().Seconds()), s.Scale()) - float64(lowest.Index)
		d.spend(9 * (span + spare))
		break
	}
	return s
}

func (d *decoder) bands(b *bands) {
	d.column(&b.byTotal)
	d.column(&b.byTTFT)
}

func (d *decoder) column(c *column) {
	n := d.Len(1)
	d.Require(n <= numBands, "too many bands")
	if n == 0 || !d.OK() {
		return
	}
	d.spend(9 * float64(n))
	c.first, c.sums = d.Int(0, numBands-n), d.memory.sums(n)
	for i := range c.sums {
		c.sums[i] = d.sum()
	}
}

func (d *decoder) sum() float64 { return d.amount(math.Float64frombits(bits.ReverseBytes64(d.Uint()))) }

// amount checks a sum of counts or of times. The limit leaves room for any number of merges.
func (d *decoder) amount(v float64) float64 {
	d.Require(v >= 0 && v <= 0x1p128, "a sum that is negative or impossibly large")
	return v
}
