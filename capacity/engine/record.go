package engine

import (
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// requestOf returns what a finished request did in the engine, with times that count from its start.
// It reports false for one that was not the engine's work, such as a health check or a malformed request.
func requestOf(rec *span.Record) (Request, bool) {
	tokens := func(n int) int { return min(max(n, 0), maxTokens) }
	r := Request{InputTokens: tokens(rec.InputTokens), OutputTokens: tokens(rec.OutputTokens), names: requestNames{rec.Op, rec.Model, rec.Class}}
	r.CachedTokens = min(tokens(rec.CachedTokens), r.InputTokens)
	total := min(max(rec.Total, 0), maxSpan)
	first, begun := rec.TTFT()

	switch {
	case strings.HasSuffix(rec.Class, gatemark.DegradedSuffix):
		// A fallback answered it, so its tokens are not this engine's.
		return Request{Shed: true, names: requestNames{op: rec.Op, class: rec.Class}}, true
	case begun:
		last, _ := rec.LastChunk()
		r.LastToken = min(max(last, 0), maxSpan)
		r.FirstToken = min(max(first, 0), r.LastToken)
		if r.OutputTokens == 0 {
			r.OutputTokens = max(tokens(rec.Chunks), 1) // a stream that is cut short never gets to its usage
		}
		// The chunks of these streams do not show the engine's pace, though their tokens were its work.
		buffered := 2*rec.BurstChunks() > rec.Chunks
		r.firstTokenUnknown = buffered || rec.HiddenTokens > 0 || rec.Choices > 1 || rec.Cold || rec.Chunks < 2 && r.OutputTokens > 1
		r.Held = heldByGate(rec, r.FirstToken)
	case rec.Outcome == span.Invalid:
		return r, false
	case rec.Outcome != span.OK:
		r.Shed, r.OutputTokens = true, 0
	case r.OutputTokens == 0 && (r.InputTokens == 0 || rec.InputEstimated) && !rec.Unread:
		return r, false // nothing in its answer came from a model
	default:
		r.Unstreamed, r.FirstToken, r.LastToken = true, total, total
		if r.OutputTokens == 0 && !rec.Unread {
			r.OutputTokens = 1 // an embedding is a prompt and one step
		}
		r.Held = heldByGate(rec, total)
	}
	return r, true
}

// heldByGate returns the queue time before an offset that was spent in front of the engine. A queue
// stage that leads straight into a prefill stage is the engine's own, and stays: that wait is how a
// limit of the engine shows.
func heldByGate(rec *span.Record, before time.Duration) time.Duration {
	if rec.Waited(span.QueueTime) == 0 {
		return 0
	}
	stages := rec.Stages()
	for i, s := range stages {
		if s.Name == span.Queue && i+1 < len(stages) && stages[i+1].Name == span.Prefill {
			before = min(before, max(s.Start, 0))
		}
	}
	return before - rec.Excluding(span.QueueTime).Between(0, before)
}
