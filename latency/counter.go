package latency

import (
	"slices"

	"github.com/inferlat/inferlat/span"
)

// A Counter describes one of the sums of a [Series], as a [Measure] describes a sketch.
// Get them from [Counters]; the zero value describes nothing and cannot be used.
//
// It is for exporters and pages; most programs do not need it.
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
