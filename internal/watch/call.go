package watch

import (
	"context"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// callState is what a Watcher keeps for a request that this process sent.
type callState struct {
	hop           *hop.Call
	outer         *span.Request // the request that the call was made for, if any
	rollsUp       bool          // the outer request takes its tokens and model from the call
	rollsUpChunks bool          // it also takes the call's chunks, since nothing watches a response of its own
	trailerDue    bool          // the server has announced Server-Timing as a trailer
	engine        stream.Timing // the times that the engine reported in the response
}

// Call sets w up for a call that starts now, and returns the context to make it with.
func (w *Watcher) Call(ctx context.Context, m *Monitor, op string) context.Context {
	call := &callState{outer: span.FromContext(ctx)}
	w.ctx, call.hop = hop.StartCall(ctx, m.rec, op)
	w.monitor, w.request = m, call.hop.Request
	w.extra = &extra{call: call}
	return w.ctx
}

// Hop returns the call, for the times of its connection. They must be added before Begin.
func (w *Watcher) Hop() *hop.Call { return w.extra.call.hop }

// RollUp has the call give its figures to the request that it was made for. Call it before w is shared.
func (w *Watcher) RollUp() {
	call := w.extra.call
	call.rollsUp = call.outer != nil
	call.rollsUpChunks = call.rollsUp && !call.hop.InRelay(call.outer)
}

// ExpectTimingTrailer says that the server has announced Server-Timing as a trailer. Call it before Begin.
func (w *Watcher) ExpectTimingTrailer() { w.extra.call.trailerDue = true }

// answered notes that a call's response has begun.
func (w *Watcher) answered() {
	x := w.extra
	x.call.hop.Answered = w.request.Now()
	switch {
	case w.length == 0: // there is no body, so the call ends at once
	case x.call.trailerDue:
		x.report.HasTotal = false // the headers may have waited in a buffer
	case w.length > 0 && x.report.HasTotal && !w.streaming():
		x.call.hop.Explain(x.call.hop.Answered, x.report) // now, so that a gateway's own header has it
	}
}

// readFinalTiming takes the Server-Timing trailer of a call's response.
func (w *Watcher) readFinalTiming(trailer stream.Header) {
	report := hop.ParseTiming(trailer[serverTiming])
	if report.HasTotal || len(report.Stages) > 0 {
		report.Final = true
		w.extra.report = report
	}
}

// chunk records a chunk that was received at t.
func (c *callState) chunk(t time.Time, answer bool) {
	c.hop.Chunk(t, answer)
	if c.rollsUpChunks {
		c.outer.InferChunk(t, answer)
	}
}

// settle keeps the engine's times for the call's end, and rolls the call's figures up if that was asked for.
func (c *callState) settle(in span.Inferred, engine stream.Timing) {
	c.engine = engine
	if !c.rollsUp {
		return
	}
	up := span.Inferred{
		FromCall: true, Model: in.Model, Cold: in.Cold,
		InputTokens: in.InputTokens, CachedTokens: in.CachedTokens, OutputTokens: in.OutputTokens, HiddenTokens: in.HiddenTokens,
	}
	if in.InputTokens == 0 {
		rec := c.hop.Request.Peek()
		if rec != nil && rec.InputEstimated {
			up.InputTokens, up.InputEstimated = rec.InputTokens, true
		}
	}
	// Only a stream gives the outer request its outcome. An SDK tries again after a bad status, but not
	// after a stream that began well and then failed.
	if c.rollsUpChunks && in.Streamed {
		up.Streamed, up.Choices = true, in.Choices
		up.Empty, up.Unread = in.Empty, in.Unread
		up.Outcome, up.Err = in.Outcome, in.Err
	}
	c.outer.Infer(up)
}

func (w *Watcher) endCall() {
	x := w.extra
	if w.streaming() && !x.report.Final {
		x.report.HasTotal = false // a stream's headers may have waited for its first chunk
	}
	x.call.hop.End(w.request.Now(), x.report, x.call.engine)
}
