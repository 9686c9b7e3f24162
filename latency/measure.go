package latency

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Measure describes one of the sketches of a [Series], for code that treats them all alike.
// Get them from [Measures] or [MeasureNamed]; the zero value describes nothing and cannot be used.
//
// It is for exporters and pages; most programs do not need it.
type Measure struct {
	Name  string // as in JSON, such as "longest_gap"; an objective's measure has the same name
	Label string // for people, such as "longest gap"
	Help  string // a sentence that defines it

	// Base is set for a measure that is a variant of another, and is that other's Name: "ttft_cold" has
	// the Base "ttft". Its Label, "cold start", is then meant to be shown indented under that of "ttft".
	Base string

	// Metric is the name that it is exported under, less the prefix. It is empty if it is not exported.
	Metric string

	Streamed        bool // only a request that has a chunk has this measure
	AfterFirstChunk bool // it measures the pace of a stream, so time before the first chunk has no part in it

	field   func(*Series) **quantile.Sketch
	needs   traits                                   // a request without all of these has no value
	value   func(*span.Record) (time.Duration, bool) // a request's one value
	values  func(*span.Record, *quantile.Sketch)     // in place of value, if a request has many
	derived bool                                     // Series.complete makes it from the steady and the cold part
	useful  func(*Series) bool                       // nil means always
}

// measures is a constant table, in the order of the report. To add a measure, give Series a field
// and this table a row. It is then accumulated, merged, stored, reported and exported.
var measures = [...]Measure{
	{
		Name: "total", Label: "total", Metric: "request_duration_seconds",
		Help:  "Total time of the requests that ended ok.",
		field: func(s *Series) **quantile.Sketch { return &s.Total },
		needs: endedOK, value: totalOf, derived: true,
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
		needs: chunked, value: (*span.Record).TTFT, derived: true,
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
