package latency

import (
	"math/bits"
	"slices"
	"time"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Measure describes one of the sketches of a [Series], for code that treats them all alike.
// Get them from [Measures] or [MeasureNamed]; the zero value describes nothing and cannot be used.
type Measure struct {
	Name  string // as in JSON, such as "longest_gap"; an objective's measure has the same name
	Label string // for people, such as "longest gap"
	Help  string // a sentence that defines it

	// Base is the Name of the measure of which this one is a part or a view, if there is one.
	// The Label is then meant to stand under that measure's, as "cold start" does under "TTFT".
	Base string

	// Metric is the name that it is exported under, less the prefix. It is empty if it is not exported.
	Metric string

	Streamed        bool // only a request that has a chunk has this measure
	AfterFirstChunk bool // it measures the pace of a stream, so time before the first chunk has no part in it

	field  func(*Series) **quantile.Sketch
	needs  traits                                   // a request without all of these has no value
	value  func(*span.Record) (time.Duration, bool) // a request's one value
	values func(*span.Record, *quantile.Sketch)     // in place of value, if a request has many
	summed bool                                     // Series.complete makes it from the steady and the cold part
	useful func(*Series) bool                       // nil means always
}

// measures is a constant table, in the order of the report. To add a measure, give Series a field
// and this table a row. It is then accumulated, merged, stored, reported and exported.
var measures = [...]Measure{
	{
		Name: "total", Label: "total", Metric: "request_duration_seconds",
		Help:  "Total time of the requests that ended ok.",
		field: func(s *Series) **quantile.Sketch { return &s.Total },
		needs: endedOK, value: totalOf, summed: true,
	},
	{
		Name: "total_queue_excluded", Label: "queue-excluded", Base: "total", Metric: "inference_latency_seconds",
		Help:  "Total time of the ok requests, less each one's queue time.",
		field: func(s *Series) **quantile.Sketch { return &s.QueueExcluded.Total },
		needs: endedOK, useful: hasQueue,
		value: func(r *span.Record) (time.Duration, bool) { return r.Excluding(span.QueueTime).Total(), true },
	},
	{
		Name: "total_steady", Label: "steady state", Base: "total",
		Help:  "Total time of the ok requests that were not cold starts.",
		field: func(s *Series) **quantile.Sketch { return &s.Steady.Total },
		needs: endedOK | warm, value: totalOf, useful: hasColdStarts,
	},
	{
		Name: "total_cold", Label: "cold start", Base: "total",
		Help:  "Total time of the ok requests that were cold starts.",
		field: func(s *Series) **quantile.Sketch { return &s.Cold.Total },
		needs: endedOK | cold, value: totalOf,
	},
	{
		Name: "total_not_ok", Label: "total, not ok", Metric: "failed_request_duration_seconds",
		Help:  "Total time of the requests that did not end ok.",
		field: func(s *Series) **quantile.Sketch { return &s.Failed },
		needs: endedNotOK, value: totalOf,
	},
	{
		Name: "ttft", Label: "TTFT", Metric: "time_to_first_token_seconds", Streamed: true,
		Help:  "TTFT: from the start to the first chunk.",
		field: func(s *Series) **quantile.Sketch { return &s.TTFT },
		needs: chunked, value: (*span.Record).TTFT, summed: true,
	},
	{
		Name: "ttft_queue_excluded", Label: "queue-excluded", Base: "ttft", Metric: "inference_time_to_first_token_seconds", Streamed: true,
		Help:  "TTFT, less each request's queue time.",
		field: func(s *Series) **quantile.Sketch { return &s.QueueExcluded.TTFT },
		needs: chunked, useful: hasQueue,
		value: func(r *span.Record) (time.Duration, bool) { return r.Excluding(span.QueueTime).TTFT() },
	},
	{
		Name: "ttft_steady", Label: "steady state", Base: "ttft", Streamed: true,
		Help:  "TTFT of the requests that were not cold starts.",
		field: func(s *Series) **quantile.Sketch { return &s.Steady.TTFT },
		needs: chunked | warm, value: (*span.Record).TTFT, useful: hasColdStarts,
	},
	{
		Name: "ttft_cold", Label: "cold start", Base: "ttft", Streamed: true,
		Help:  "TTFT of the requests that were cold starts.",
		field: func(s *Series) **quantile.Sketch { return &s.Cold.TTFT },
		needs: chunked | cold, value: (*span.Record).TTFT,
	},
	{
		Name: "first_answer", Label: "first answer text", Streamed: true,
		Help:  "From the start to the first chunk that was not reasoning.",
		field: func(s *Series) **quantile.Sketch { return &s.FirstAnswer },
		needs: chunked, value: (*span.Record).FirstAnswer, useful: hasReasoning,
	},
	{
		Name: "tpot", Label: "TPOT", Metric: "time_per_output_token_seconds", Streamed: true, AfterFirstChunk: true,
		Help:  "TPOT: each request's mean time per token after the first.",
		field: func(s *Series) **quantile.Sketch { return &s.TPOT },
		needs: chunked, value: (*span.Record).TPOT,
	},
	{
		Name: "itl", Label: "ITL", Metric: "inter_token_latency_seconds", Streamed: true, AfterFirstChunk: true,
		Help:  "ITL: each gap between two chunks.",
		field: func(s *Series) **quantile.Sketch { return &s.ITL },
		needs: chunked, values: (*span.Record).AddGapsTo,
	},
	{
		Name: "longest_gap", Label: "longest gap", Metric: "longest_gap_seconds", Streamed: true, AfterFirstChunk: true,
		Help:  "Each request's longest gap between two chunks, or before a failed end.",
		field: func(s *Series) **quantile.Sketch { return &s.LongestGap },
		needs: chunked, value: (*span.Record).LongestGap,
	},
	{
		Name: "rtt", Label: "round trip", Metric: "round_trip_seconds",
		Help:  "The connection's round-trip time, for each request where it was measured.",
		field: func(s *Series) **quantile.Sketch { return &s.RTT },
		needs: connected,
		value: func(r *span.Record) (time.Duration, bool) { return r.RTT, r.RTT > 0 },
	},
}

// Measures lists the sketches that every Series has, in the order of the report.
// A later release may add to them.
func Measures() []Measure { return slices.Clone(measures[:]) }

// MeasureNamed returns the Measure with that Name, if there is one.
func MeasureNamed(name string) (Measure, bool) {
	for i := range measures {
		if measures[i].Name == name {
			return measures[i], true
		}
	}
	return Measure{}, false
}

// In returns the measure's sketch in s.
func (m Measure) In(s *Series) *quantile.Sketch { return *m.field(s) }

// Of returns the one value that a request adds to the measure's sketch, if it adds exactly one.
func (m Measure) Of(rec *span.Record) (time.Duration, bool) {
	if m.value == nil || !traitsOf(rec).include(m.needs) {
		return 0, false
	}
	return m.value(rec)
}

// Useful reports whether the measure has values in s that do not just repeat another's, as
// queue-excluded times do where nothing queues. Reports show only the useful measures.
func (m Measure) Useful(s *Series) bool {
	return m.In(s).Count() > 0 && (m.useful == nil || m.useful(s))
}

func totalOf(r *span.Record) (time.Duration, bool) { return r.Total, true }

func hasQueue(s *Series) bool { return s.Stage(span.Queue).Count() > 0 }

func hasColdStarts(s *Series) bool { return s.Cold.Total.Count() > 0 || s.Cold.TTFT.Count() > 0 }

func hasReasoning(s *Series) bool { return s.TTFT.Count() > 0 && s.FirstAnswer.Mean() != s.TTFT.Mean() }

// A Counter describes one of the sums of a [Series], as a [Measure] describes a sketch.
// Get them from [Counters]; the zero value describes nothing and cannot be used.
type Counter struct {
	Name   string // as in JSON, such as "input_tokens"
	Label  string // for people, to follow the number; it is empty if reports leave the counter out
	Help   string // a sentence that defines it
	Metric string // the name that it is exported under, less the prefix; it is empty if it is not exported

	field func(*Series) *uint64
	needs traits
	value func(*span.Record) int
}

// counters is a constant table, which grows as that of the measures does.
var counters = [...]Counter{
	{
		Name: "input_tokens", Label: "input tokens", Metric: "input_tokens_total",
		Help:  "Input tokens of the requests that ended.",
		field: func(s *Series) *uint64 { return &s.InputTokens },
		needs: inputCounted, value: func(r *span.Record) int { return r.InputTokens },
	},
	{
		Name: "cached_tokens", Label: "cached input tokens", Metric: "cached_input_tokens_total",
		Help:  "Those of the input tokens that came from a prompt cache.",
		field: func(s *Series) *uint64 { return &s.CachedTokens },
		needs: cacheHit, value: func(r *span.Record) int { return r.CachedTokens },
	},
	{
		Name: "output_tokens", Label: "output tokens", Metric: "output_tokens_total",
		Help:  "Output tokens of the requests that ended.",
		field: func(s *Series) *uint64 { return &s.OutputTokens },
		needs: outputCounted, value: func(r *span.Record) int { return r.OutputTokens },
	},
	{
		Name:  "chunks",
		Help:  "Chunks of the requests that ended.",
		field: func(s *Series) *uint64 { return &s.Chunks },
		needs: chunksCounted, value: func(r *span.Record) int { return r.Chunks },
	},
	{
		Name:  "burst_chunks",
		Help:  "Those of the chunks that came in bursts, as they do through a buffer.",
		field: func(s *Series) *uint64 { return &s.BurstChunks },
		needs: chunked, value: (*span.Record).BurstChunks,
	},
	{
		Name: "abandoned", Label: "abandoned streams", Metric: "abandoned_streams_total",
		Help:  "Streams that went silent until their callers left.",
		field: func(s *Series) *uint64 { return &s.Abandoned },
		needs: endedNotOK | chunked, value: countAbandoned,
	},
	{
		Name: "retransmits", Label: "retransmissions",
		Help:  "TCP segments that were sent again.",
		field: func(s *Series) *uint64 { return &s.Retransmits },
		needs: connected, value: func(r *span.Record) int { return r.Retransmits },
	},
}

// Counters lists the sums that every Series has, in the order of the report.
// A later release may add to them.
func Counters() []Counter { return slices.Clone(counters[:]) }

// In returns the counter's value in s.
func (c Counter) In(s *Series) uint64 { return *c.field(s) }

// traits are facts about a request that say which measures and counters it can add to. Testing
// them is much cheaper than calling the functions of every row.
type traits uint16

const (
	endedOK traits = 1 << iota
	endedNotOK
	warm
	cold
	chunked       // it has chunk times
	chunksCounted // it has a number of chunks, which a Record may have without their times
	inputCounted  // it has input tokens, and they are not an estimate
	outputCounted
	cacheHit
	connected // something is known of its connection

	allTraits traits = 1<<iota - 1
)

func (t traits) include(needed traits) bool { return t&needed == needed }

func traitsOf(r *span.Record) traits {
	t := endedOK
	if r.Outcome != span.OK {
		t = endedNotOK
	}
	if r.Cold {
		t |= cold
	} else {
		t |= warm
	}
	if _, ok := r.TTFT(); ok {
		t |= chunked
	}
	if r.Chunks > 0 {
		t |= chunksCounted
	}
	if r.InputTokens > 0 && !r.InputEstimated {
		t |= inputCounted
	}
	if r.OutputTokens > 0 {
		t |= outputCounted
	}
	if r.CachedTokens > 0 && !r.InputEstimated {
		t |= cacheHit
	}
	if r.RTT > 0 || r.Retransmits > 0 {
		t |= connected
	}
	return t
}

// rowsFor is a constant table that gives, for each set of traits, a bit for each row of measures and
// of counters that a request adds to. Most requests add to few.
var rowsFor = func() (table [allTraits + 1]struct{ measures, counters uint64 }) {
	for has := range allTraits + 1 {
		for i := range measures {
			if has.include(measures[i].needs) && !measures[i].summed {
				table[has].measures |= 1 << i
			}
		}
		for i := range counters {
			if has.include(counters[i].needs) {
				table[has].counters |= 1 << i
			}
		}
	}
	return table
}()

// addMeasures adds a request to each measure and counter that it has.
func (s *Series) addMeasures(rec *span.Record) {
	rows := rowsFor[traitsOf(rec)]
	for left := rows.measures; left != 0; left &= left - 1 {
		m := &measures[bits.TrailingZeros64(left)]
		if m.values != nil {
			m.values(rec, *m.field(s))
		} else if d, ok := m.value(rec); ok {
			(*m.field(s)).Add(d)
		}
	}
	for left := rows.counters; left != 0; left &= left - 1 {
		c := &counters[bits.TrailingZeros64(left)]
		*c.field(s) += uint64(c.value(rec))
	}
}
