package latency

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
)

// An encoder writes the body of a snapshot. Each method has its mirror image in a decoder.
type encoder struct{ b, scratch []byte }

func (e *encoder) len(n int)       { e.b = wire.AppendLen(e.b, n) }
func (e *encoder) int(n int64)     { e.b = wire.AppendInt(e.b, n) }
func (e *encoder) name(s string)   { e.b = wire.AppendBytes(e.b, s) }
func (e *encoder) bytes(b []byte)  { e.b = wire.AppendBytes(e.b, b) }
func (e *encoder) float(v float64) { e.b = wire.AppendFloat(e.b, v) }

func (e *encoder) counts(counts ...*uint64) {
	for _, n := range counts {
		e.b = wire.AppendUint(e.b, *n)
	}
}

// statusCounts lists the counts of a Status, in the order of the encoding.
func statusCounts(s *slo.Status) []*uint64 {
	l, b := &s.LeftOut, &s.ErrorBudget
	return []*uint64{
		&s.EndToEnd.Good, &s.EndToEnd.Bad, &s.QueueExcluded.Good, &s.QueueExcluded.Bad, &s.Unfiltered.Good, &s.Unfiltered.Bad,
		&l.Rejected, &l.Canceled, &l.Invalid, &l.Unmeasured, &l.ColdStarts, &l.Outliers, &s.Failed, &s.NoTokenCount,
		&b.InPeriod.Good, &b.InPeriod.Bad, &b.LastHour.Good, &b.LastHour.Bad,
	}
}

// rateCounts lists the counts of Rates, in the order of the encoding.
func rateCounts(r *capacity.Rates) []*uint64 {
	return []*uint64{&r.Arrivals, &r.Ended, &r.OK, &r.InputTokens, &r.OutputTokens, &r.InFlight}
}

func (e *encoder) snapshot(s *Snapshot) {
	e.b = wire.AppendTime(wire.AppendTime(e.b, s.Rates.Start), s.Rates.End)
	e.counts(append(rateCounts(&s.Rates), &s.Good)...)
	e.float(s.Rates.BusySeconds)
	e.float(s.Rates.Peak)
	e.float(s.Rates.TP99)

	e.len(len(s.Objectives))
	for i := range s.Objectives {
		objective, _ := s.Objectives[i].Objective.MarshalJSON() // If this fails, so does the decoding with which MarshalBinary checks its result.
		e.bytes(objective)
		e.int(int64(s.Objectives[i].ErrorBudget.Period))
		e.counts(statusCounts(&s.Objectives[i])...)
	}
	e.len(len(s.Series))
	for i := range s.Series {
		e.series(&s.Series[i])
	}
	e.len(len(s.Gauges))
	for _, g := range s.Gauges {
		e.name(g.Name)
		e.float(g.Sum)
		e.float(g.Min)
		e.float(g.Max)
		e.int(int64(g.Instances))
	}
	e.len(len(s.Anomalies))
	for _, a := range slices.Sorted(maps.Keys(s.Anomalies)) {
		e.name(string(a))
		e.counts(new(s.Anomalies[a]))
	}
	e.timeline(s.Timeline)
	for _, list := range s.kept {
		e.int(list.floor)
		e.len(len(list.items))
		for _, item := range list.items {
			e.int(item.score)
			e.bytes(item.record)
		}
	}
}

func (e *encoder) timeline(points []Point) {
	e.len(len(points))
	if len(points) == 0 {
		return
	}
	e.b = wire.AppendInt(wire.AppendTime(e.b, points[0].Start), points[0].step())
	for i := range points {
		p := &points[i]
		e.counts(&p.Ended, &p.OK)
		e.sum(p.queue)
		e.int(int64(p.longest))
		e.column(&p.response)
	}
}

func (e *encoder) series(s *Series) {
	e.name(s.Op)
	e.name(s.Model)
	e.int(int64(s.Kind))
	e.outcomes(&s.Outcomes)
	for _, i := range fixedCounters {
		e.counts(counters[i].field(s))
	}
	for _, i := range fixedMeasures {
		e.sketch(*measures[i].field(s))
	}
	e.bands(&s.requests)
	e.bands(&s.unattributed)
	e.len(len(s.Stages))
	for i := range s.Stages {
		e.name(s.Stages[i].Name)
		e.sketch(s.Stages[i].Time)
		e.bands(&s.Stages[i].attributed)
	}
	e.len(len(s.Classes))
	for i := range s.Classes {
		e.name(s.Classes[i].Name)
		e.outcomes(&s.Classes[i].Outcomes)
		e.sketch(s.Classes[i].Queue)
	}
	e.len(len(s.Exemplars))
	for i := range s.Exemplars {
		x := &s.Exemplars[i]
		e.bytes(x.TraceID[:])
		e.bytes(x.SpanID[:])
		e.b = wire.AppendTime(e.b, x.End)
		e.int(int64(x.Outcome))
		e.int(int64(x.Total))
		e.int(int64(x.TTFT))
	}
}

func (e *encoder) outcomes(o *Outcomes) {
	for i := range o {
		e.counts(&o[i])
	}
}

// sketch writes no bytes for an empty one.
func (e *encoder) sketch(s *quantile.Sketch) {
	e.scratch = e.scratch[:0]
	if !isEmpty(s) {
		e.scratch, _ = s.AppendBinary(e.scratch)
	}
	e.bytes(e.scratch)
}

func (e *encoder) bands(b *bands) {
	e.column(&b.byTotal)
	e.column(&b.byTTFT)
}

func (e *encoder) column(c *column) {
	e.len(len(c.sums))
	if len(c.sums) > 0 {
		e.int(int64(c.first))
	}
	for _, v := range c.sums {
		e.sum(v)
	}
}

// sum writes a float with its bytes reversed, which makes a short varint of a whole number.
func (e *encoder) sum(v float64) {
	e.b = wire.AppendUint(e.b, bits.ReverseBytes64(math.Float64bits(v)))
}
