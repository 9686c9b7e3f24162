package latency

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Series sums up the requests of one kind, op and model. None of its sketches is nil.
// Totals are those of ok requests; the other measures count whatever the outcome was.
// [Measures] and [Counters] list its sketches and its sums.
type Series struct {
	Op, Model string
	Kind      span.Kind
	Outcomes  Outcomes

	Total  *quantile.Sketch
	Failed *quantile.Sketch // the totals of the requests that did not end ok

	TTFT        *quantile.Sketch // to the first chunk
	FirstAnswer *quantile.Sketch // to the first chunk that was not reasoning
	ITL         *quantile.Sketch // every gap between two chunks
	TPOT        *quantile.Sketch // each request's time per output token
	LongestGap  *quantile.Sketch // each request's longest gap
	RTT         *quantile.Sketch // the connection's round trip, where it was measured

	QueueExcluded Timings // less each request's own queue time
	Steady, Cold  Timings // Total and TTFT, split by cold start

	Stages  []Stage // the standard ones in their usual order, then the others by name
	Classes []Class // sorted by name; requests with no class are in none

	InputTokens, OutputTokens uint64 // estimates of the input are left out
	CachedTokens              uint64 // the input tokens that came from a prompt cache
	Chunks, BurstChunks       uint64 // see span.Record.BurstChunks
	Abandoned                 uint64 // streams that went silent until their callers left: see slo.Abandoned
	Retransmits               uint64

	// Exemplars are sampled traces: the latest for each doubling of the total, shortest first.
	Exemplars []Exemplar

	requests     bands       // the number of requests in each band
	unattributed bands       // their time in no stage, in nanoseconds
	groupings    []grouping  // sorted by key; see By
	inputs       inputSizes  // see ByInput
	load         loadHistory // see LoadBeside
}

// Timings are the Total and TTFT of a [Series] for some of its requests, such as the cold starts, or with
// some time taken out, such as that in a queue.
type Timings struct{ Total, TTFT *quantile.Sketch }

// Outcomes counts requests by span.Outcome, as in outcomes[span.Timeout].
type Outcomes [span.Invalid + 1]uint64

// Total returns the number of requests.
func (o Outcomes) Total() (n uint64) {
	for _, count := range o {
		n += count
	}
	return n
}

func (o *Outcomes) add(other *Outcomes) {
	for i, n := range other {
		o[i] += n
	}
}

// A Stage sums up one stage of a Series.
type Stage struct {
	Name string
	Time *quantile.Sketch // a value for each request that had the stage: see span.Record.StageTime

	attributed bands // the attributed time of the requests in each band, in nanoseconds
}

// A Class sums up one class of a Series, such as a tier of the admission gate.
type Class struct {
	Name     string
	Outcomes Outcomes
	Queue    *quantile.Sketch // each request's queue time
}

// An Exemplar links a request's measures to its trace.
type Exemplar struct {
	TraceID     trace.TraceID
	SpanID      trace.SpanID
	End         time.Time
	Outcome     span.Outcome
	Total, TTFT time.Duration // TTFT is 0 if there was none
}

type seriesKey struct {
	op, model string
	kind      span.Kind
}

func (k seriesKey) compare(o seriesKey) int {
	return cmp.Or(strings.Compare(k.op, o.op), strings.Compare(k.model, o.model), cmp.Compare(k.kind, o.kind))
}

func (s *Series) key() seriesKey { return seriesKey{s.Op, s.Model, s.Kind} }

func newSeries(key seriesKey) *Series {
	s := &Series{Op: key.op, Model: key.model, Kind: key.kind}
	block := new([len(measures)]quantile.Sketch)
	for i := range measures {
		*measures[i].field(s) = &block[i]
	}
	return s
}

// Stage returns the times of the stage with that name. The sketch is empty if there is no such stage.
func (s *Series) Stage(name string) *quantile.Sketch {
	if i := slices.IndexFunc(s.Stages, func(s Stage) bool { return s.Name == name }); i >= 0 {
		return s.Stages[i].Time
	}
	return new(quantile.Sketch)
}

// merge adds o, whose stages and classes need not be sorted.
func (s *Series) merge(o *Series) {
	s.mergeGroups(o)
	s.Outcomes.add(&o.Outcomes)
	for i := range measures {
		mergeInto(measures[i].field(s), *measures[i].field(o))
	}
	for i := range counters {
		*counters[i].field(s) += *counters[i].field(o)
	}
	s.requests.merge(&o.requests)
	s.unattributed.merge(&o.unattributed)
	s.inputs.merge(&o.inputs)
	s.load.merge(&o.load)
	for i := range o.Stages {
		if from := &o.Stages[i]; !isEmpty(from.Time) {
			to := find(&s.Stages, from.Name, func(s Stage, name string) int { return compareStages(s.Name, name) },
				func() Stage { return Stage{Name: from.Name} })
			mergeInto(&to.Time, from.Time)
			to.attributed.merge(&from.attributed)
		}
	}
	for i := range o.Classes {
		if from := &o.Classes[i]; from.Outcomes.Total() > 0 {
			to := find(&s.Classes, from.Name, func(c Class, name string) int { return strings.Compare(c.Name, name) },
				func() Class { return Class{Name: from.Name} })
			to.Outcomes.add(&from.Outcomes)
			mergeInto(&to.Queue, from.Queue)
		}
	}
	for _, e := range o.Exemplars {
		s.addExemplar(e)
	}
}

func mergeInto(to **quantile.Sketch, from *quantile.Sketch) {
	if *to == nil {
		*to = new(quantile.Sketch)
	}
	(*to).Merge(from)
}

func isEmpty(s *quantile.Sketch) bool { return s == nil || s.Count() == 0 }

// addExemplar keeps e if it is the latest exemplar for its doubling of the total.
func (s *Series) addExemplar(e Exemplar) {
	octave := func(d time.Duration) int { return bits.Len64(uint64(d)) }
	held := find(&s.Exemplars, octave(e.Total), func(e Exemplar, want int) int { return octave(e.Total) - want },
		func() Exemplar { return e })
	if cmp.Or(e.End.Compare(held.End), slices.Compare(e.TraceID[:], held.TraceID[:])) > 0 {
		*held = e
	}
}

func compareStages(a, b string) int {
	if a == b {
		return 0
	}
	order := standardStages()
	rank := func(name string) uint { return uint(slices.Index(order[:], name)) } // the others come last
	return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a, b))
}
