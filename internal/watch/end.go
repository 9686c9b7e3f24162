package watch

import (
	"context"
	"errors"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// coldLoad is how long loading a model must take to count as a cold start. Ollama reports a load
// time for every request, and that of a model in memory is some tens of milliseconds.
const coldLoad = 500 * time.Millisecond

// Interrupt settles the outcome by what had been sent when the request was cut off. What is written
// after that, such as a proxy's 502, is an effect and not the cause. gone says that nothing reaches
// the reader any more. Otherwise the cause harms only a response that it keeps from being whole.
func (w *Watcher) Interrupt(cause outcome.Verdict, gone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	if x := w.more(); !x.interrupted {
		response := w.response()
		x.interrupted, x.cause, x.cut = true, cause, response.Interrupted(cause)
	}
	w.gone = w.gone || gone
}

// Undeliver says that what was written and not flushed will not reach the reader after all.
func (w *Watcher) Undeliver() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivered = w.delivered && !w.unflushed
}

// Hijacked says that the connection was taken over, so that no more of the body is due.
func (w *Watcher) Hijacked() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.body, w.media, w.length, w.asked = nil, stream.Opaque, w.passed, askedOther
}

// Ended reports whether the response has ended.
func (w *Watcher) Ended() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended
}

// CheckContext interrupts a request whose context has ended.
func (w *Watcher) CheckContext() {
	if err := w.ctx.Err(); err != nil {
		w.Interrupt(outcome.Of(err), errors.Is(err, context.Canceled))
	}
}

func (w *Watcher) response() outcome.Response {
	r := outcome.Response{Called: w.relay == nil, Streaming: w.streaming(), Delivered: w.delivered}
	if w.body != nil {
		r.Body = w.body.Body()
	}
	if w.status != 0 {
		r.Begun, r.Status = true, w.monitor.outcomeOf(int(w.status))
		if w.status >= 400 { // the body only explains such a status, also one that the user counts as ok
			r.Body = outcome.Body{}
		}
		r.Full, r.Short = w.passed == w.length, w.passed < w.length && w.encoding == stream.Plain && w.relay != nil
	}
	return r
}

// End ends the response and its request. err is what stopped it, or nil if it came to its end.
func (w *Watcher) End(err error) {
	if w.Settle(err, "", nil) {
		w.Finish()
	}
}

// Settle gives the request all that the response has said, and reports whether this was the first
// call. The one that made it must then call Finish. op may be empty, and exchange nil.
func (w *Watcher) Settle(err error, op string, exchange Exchange) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return false
	}
	if w.status == 0 && w.extra == nil && err == nil { // the handler returned and wrote nothing
		w.ended = true
		w.request.Infer(span.Inferred{Op: op, Code: 200})
		w.relay.AddStages(w.ctx)
		return true
	}
	interrupted := w.extra != nil && w.extra.interrupted
	if w.body != nil {
		w.body.Close(err != nil || interrupted)
	}
	if err == nil && exchange != nil && (w.media >= stream.GRPC || w.relay == nil) {
		trailer := exchange.Trailer()
		w.readGRPCStatus(trailer)
		if w.relay == nil {
			w.readFinalTiming(trailer)
		}
	}
	var now time.Duration
	if w.streaming() {
		now = w.Elapsed()
		if err == nil || w.relay == nil { // a server flushes at the end, and a caller has read all that passed
			w.flush(now, now)
		}
		if w.media == stream.Audio && w.extra != nil && w.status < 300 {
			w.confirmAudio(now)
		}
	}
	w.ended = true

	verdict := w.verdict(err)
	if w.status == 0 && err == nil && verdict.Outcome == span.OK {
		w.status = 200
	}
	in := span.Inferred{Op: op, Outcome: verdict.Outcome, Err: verdict.Err, Code: int(w.status)}
	said := w.describe(&in, exchange)
	w.request.Infer(in)
	if w.relay == nil {
		w.extra.call.settle(in, said.Timing)
		return true
	}

	if w.extra != nil {
		hop.AddEngine(w.ctx, said.Timing, w.extra.report)
	} else if said.Timing != (stream.Timing{}) {
		hop.AddEngine(w.ctx, said.Timing, hop.Report{})
	}
	if verdict.Outcome != span.OK && w.streaming() {
		w.relay.Released(w.timeAt(now)) // what is still held was held to the end
	}
	w.relay.AddStages(w.ctx)
	return true
}

// Finish ends the request, which runs its sinks.
func (w *Watcher) Finish() {
	if w.relay == nil {
		w.endCall()
	} else {
		w.request.End()
	}
}

func (w *Watcher) verdict(err error) outcome.Verdict {
	response := w.response()
	v := response.Ended(err)
	if w.extra == nil || !w.extra.interrupted || errors.Is(err, outcome.ErrPanic) {
		return v
	}
	endUnknown := response.Streaming && !response.Delivered // a stream with no end marker may have been cut
	if w.gone || w.status == 0 || v.Outcome != span.OK || endUnknown {
		return w.extra.cut
	}
	return v
}

// describe adds to in what the response has said, and returns all of that.
func (w *Watcher) describe(in *span.Inferred, exchange Exchange) (s stream.Summary) {
	succeeded := w.status >= 200 && w.status < 300
	if w.body == nil && w.extra == nil && w.passed == 0 && w.media != stream.Events {
		return s
	}
	s = w.summary()
	in.Model, in.Choices, in.Cold = s.Model, s.Choices, s.Timing.Load >= coldLoad
	in.InputTokens, in.CachedTokens, in.OutputTokens, in.HiddenTokens = s.Input, s.Cached, s.Output, s.Hidden
	if in.Choices < 2 {
		in.Choices = 0
	}
	if w.extra != nil && w.extra.prompt != nil {
		in.Model = w.monitor.model(w.extra.prompt.Model(), s.Model)
	}
	if w.monitor.settings.SkipBody {
		return s
	}

	// An event stream that answers a POST with no event at all must not pass for a fast answer.
	silent := w.asked == askedPost && w.media == stream.Events && succeeded && s.Events == 0 && !s.Unread
	in.Streamed = s.Streamed || silent
	in.Empty = s.Streamed && !w.chunked && in.Outcome == span.OK && !s.Unread
	unknown := !s.Known && succeeded && in.Outcome == span.OK && !silent && !w.byFlush
	fromModel := unknown && (s.Hinted || w.asked == askedPost && exchange != nil && isModelRoute(exchange.Path()))
	if s.Unread || fromModel && !w.handlerDescribed(s) {
		in.Unread = true
		w.request.Note(span.UnreadBody)
	}
	return s
}

// handlerDescribed reports whether the handler has given the request chunks or token counts itself,
// so that it does not matter whether the body was understood.
func (w *Watcher) handlerDescribed(s stream.Summary) bool {
	rec := w.request.Peek()
	if rec == nil {
		return true
	}
	return rec.Chunks > 0 || rec.OutputTokens > 0 || rec.InputTokens > 0 && !rec.InputEstimated && !w.streaming() && !s.Hinted
}
