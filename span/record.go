package span

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/quantile"
)

// A Record is a finished request. Any number of goroutines may read one.
//
// One written as a literal has no stages and no chunk times. A [Builder] gives it those.
type Record struct {
	Op, Model string
	Class     string  // such as a priority tier
	Labels    []Label // see [Request.SetLabel]
	Kind      Kind
	Outcome   Outcome
	Nested    bool // a call made inside another request of the same Tracer
	Streamed  bool // the answer was a model's stream, even if an empty one
	Cold      bool // a cold start

	// Empty marks a model's stream that was complete and had no chunk, as when a stop sequence comes
	// first. Its response time is its total.
	Empty bool

	// Unread marks a model's response of which some or all could not be read, so that its tokens,
	// its chunks or an error inside it may have been missed.
	Unread bool

	// InputEstimated says that InputTokens was estimated from the request's text, and not counted by
	// the server. Budgets use an estimate, and token counters leave it out.
	InputEstimated bool

	Start time.Time
	Total time.Duration

	InputTokens, OutputTokens int // 0 means unknown
	HiddenTokens              int // the output tokens that were reasoning and never streamed
	CachedTokens              int // the input tokens that came from a prompt cache
	Chunks                    int
	Choices                   int // how many answers were streamed side by side; 0 means one

	Err  error // what was passed to [Request.Fail]
	Code int   // the HTTP status or gRPC code, if middleware saw one

	RTT         time.Duration // the connection's round-trip time, if it was measured
	Retransmits int           // TCP segments sent again during the request

	TraceID trace.TraceID // zero outside a trace
	SpanID  trace.SpanID
	Sampled bool // the trace is kept

	DroppedStages int // how many stages came after the 1,024th, and were not kept

	stages []StageRun
	totals []StageTotal
	waits  []wait
	waited waitTotals
	chunks chunkLog
	span   trace.Span

	lastOutput time.Duration // when output last passed that was not a chunk; only a copy of a request in flight has it
}

// A StageRun is one run of a stage. Its times count from the request's start.
type StageRun struct {
	Name       string
	Parent     int // the index of the stage that it ran inside, or -1
	Start, End time.Duration
	Open       bool // it was still running when the request ended

	// Attributed is the time in which it was the latest-started open stage with no open stage
	// inside it. AttributedTTFT is the part of that before the first chunk.
	Attributed, AttributedTTFT time.Duration
}

// A StageTotal sums up all the runs of one stage in a request.
type StageTotal struct {
	Name string
	Time time.Duration // in which any run was open, so parallel runs do not count twice

	Attributed, AttributedTTFT time.Duration // see [StageRun]
}

// Stages returns each run of each stage, in the order in which they were recorded.
// The slice belongs to the Record.
func (r *Record) Stages() []StageRun { return r.stages }

// StageTotals returns an entry for each stage name, in the order of their first starts. With
// [Record.Unattributed], the attributed times add up to Total. The slice belongs to the Record.
func (r *Record) StageTotals() []StageTotal { return r.totals }

// Unattributed returns the time in which no stage was open, which reports call "other".
func (r *Record) Unattributed() time.Duration {
	rest := r.Total
	for i := range r.totals {
		rest -= r.totals[i].Attributed
	}
	return max(rest, 0)
}

// EndTime returns when the request ended, or the present if it has no Start.
func (r *Record) EndTime() time.Time {
	if r.Start.IsZero() {
		return time.Now()
	}
	return r.Start.Add(max(r.Total, 0))
}

// Waited returns the time that the request spent in the given kinds of waiting.
func (r *Record) Waited(w Wait) time.Duration { return r.waited[w&anyWait] }

// TTFT returns the time to the first chunk, if there was one.
func (r *Record) TTFT() (time.Duration, bool) { return r.chunks.first, r.chunks.begun }

// FirstAnswer returns the time to the first chunk that was not reasoning, if there was one.
func (r *Record) FirstAnswer() (time.Duration, bool) { return r.chunks.firstAnswer, r.chunks.answered }

// LastChunk returns the time to the last chunk, if there was one.
func (r *Record) LastChunk() (time.Duration, bool) { return r.chunks.last, r.chunks.begun }

// TPOT returns the time per output token: (last chunk - first chunk) / (output tokens - 1).
// The tokens are those of one choice, without the hidden ones, and never fewer than that choice's
// chunks. It takes two chunks.
func (r *Record) TPOT() (time.Duration, bool) { return r.Excluding(0).TPOT() }

// LongestGap returns the longest time between two chunks, if any such time is known. For a request
// that did not end ok, the silence after its last chunk counts too.
func (r *Record) LongestGap() (time.Duration, bool) { return r.Excluding(0).LongestGap() }

// ResponseTime returns the TTFT of a streamed request, and the total of any other.
// A stream with no chunk has none, unless it is [Record.Empty].
func (r *Record) ResponseTime() (time.Duration, bool) {
	if r.Streamed && !r.Empty {
		return r.TTFT()
	}
	return max(r.Total, 0), true
}

// StageTime returns the time in which any stage of that name was open, if there was one.
func (r *Record) StageTime(name string) (time.Duration, bool) { return r.Excluding(0).StageTime(name) }

// AddGapsTo adds each gap between two chunks to s. These are the inter-token latencies.
func (r *Record) AddGapsTo(s *quantile.Sketch) {
	s.Merge(r.chunks.folded)
	for _, d := range r.chunks.gaps {
		s.Add(d)
	}
}

// BurstChunks returns how many chunks came in runs of 8 or more that were under 250 µs apart.
// When most do, something between the model and the observer is buffering.
func (r *Record) BurstChunks() int { return r.chunks.inBursts }

// Clone returns a copy that stays valid after a [Sink]'s call.
func (r *Record) Clone() *Record {
	if r == nil {
		return nil
	}
	c := *r
	c.stages, c.totals, c.waits = slices.Clone(r.stages), slices.Clone(r.totals), slices.Clone(r.waits)
	c.Labels = append([]Label(nil), r.Labels...)
	c.chunks, c.span = r.chunks.clone(), nil
	return &c
}
