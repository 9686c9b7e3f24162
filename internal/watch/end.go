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
// after that, such as a proxy's 502, is an effect and not the cause. readerGone says that nothing
// reaches the reader any more. Otherwise the cause counts only if the response then fails to end whole.
func (w *Watcher) Interrupt(cause outcome.Verdict, readerGone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	x := w.ensureExtra()
	if !x.interrupted {
		response := w.response()
		x.interrupted, x.cause = true, cause
		x.verdictAtCut = response.Interrupted(cause)
	}
	w.readerGone = w.readerGone || readerGone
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
	w.body, w.media = nil, stream.Opaque
	w.length = w.passed
	w.method = otherMethod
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

// response returns what package outcome needs to judge the response as it stands.
func (w *Watcher) response() outcome.Response {
	r := outcome.Response{Called: w.isCall(), Streaming: w.streaming(), Delivered: w.delivered}
	if w.body != nil {
		r.Body = w.body.Body()
	}
	if w.status != 0 {
		r.Begun, r.Status = true, w.monitor.outcomeOf(int(w.status))
		if w.status >= 400 { // the body only explains such a status, also one that the user counts as ok
			r.Body = outcome.Body{}
		}
		r.Full = w.passed == w.length
		r.Short = w.passed < w.length && w.encoding == stream.Plain && !w.isCall()
	}
	return r
}

// End ends the response and its request. err is what stopped it, or nil if it came to its end.
func (w *Watcher) End(err error) {
	first := w.Settle(err, "", nil)
	if first {
		w.Finish()
	}
}

// Settle is the first half of End: it gives the request its outcome and all that the response has said.
// It reports false if the response had ended already. Otherwise the caller may add to the request, and
// must then call Finish. op may be empty, and exchange nil.
func (w *Watcher) Settle(err error, op string, exchange Exchange) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return false
	}
	// The handler returned and wrote nothing. The general path would add 9% to such a request's instructions.
	if w.status == 0 && w.extra == nil && err == nil {
		w.ended = true
		w.request.Infer(span.Inferred{Op: op, Code: 200})
		w.relay.AddStages(w.ctx)
		return true
	}
	now := w.readRest(err, exchange)
	w.ended = true

	verdict := w.verdict(err)
	if w.status == 0 && err == nil && verdict.Outcome == span.OK {
		w.status = 200
	}
	in := span.Inferred{Op: op, Outcome: verdict.Outcome, Err: verdict.Err, Code: int(w.status)}
	summary := w.describe(&in, exchange)
	w.request.Infer(in)
	if w.isCall() {
		w.extra.call.settle(in, summary.Timing)
		return true
	}

	var report hop.Report
	if w.extra != nil {
		report = w.extra.report
	}
	hop.AddEngine(w.ctx, summary.Timing, report)
	if verdict.Outcome != span.OK && w.streaming() {
		w.relay.Released(w.timeAt(now)) // what is still held was held to the end
	}
	w.relay.AddStages(w.ctx)
	return true
}

// readRest reads the body's last event and the trailers, and records the chunks that are still waiting.
// It returns the time if the response is a stream. err is as for End.
func (w *Watcher) readRest(err error, exchange Exchange) (now time.Duration) {
	if w.body != nil {
		interrupted := w.extra != nil && w.extra.interrupted
		w.body.Close(err != nil || interrupted)
	}
	if err == nil && exchange != nil && (w.media >= stream.GRPC || w.isCall()) {
		trailer := exchange.Trailer()
		w.readGRPCStatus(trailer)
		if w.isCall() {
			w.readFinalTiming(trailer)
		}
	}
	if !w.streaming() {
		return 0
	}
	now = w.Elapsed()
	if err == nil || w.isCall() { // a server flushes at the end, and a caller has read all that passed
		w.flush(now, now)
	}
	if w.media == stream.Audio && w.extra != nil && w.status < 300 {
		w.confirmAudio(now)
	}
	return now
}

// Finish ends the request, which runs its sinks.
func (w *Watcher) Finish() {
	if w.isCall() {
		w.endCall()
	} else {
		w.request.End()
	}
}

// verdict judges a response that ends now. One that was interrupted is judged as it stood then, unless it
// went on to reach its reader whole.
func (w *Watcher) verdict(err error) outcome.Verdict {
	response := w.response()
	v := response.Ended(err)
	if w.extra == nil || !w.extra.interrupted || errors.Is(err, outcome.ErrPanic) {
		return v
	}
	endUnknown := response.Streaming && !response.Delivered // a stream with no end marker may have been cut
	if w.readerGone || w.status == 0 || v.Outcome != span.OK || endUnknown {
		return w.extra.verdictAtCut
	}
	return v
}

// describe adds to in what the response has said, and returns all of that.
func (w *Watcher) describe(in *span.Inferred, exchange Exchange) (s stream.Summary) {
	succeeded := w.status >= 200 && w.status < 300
	if w.body == nil && w.extra == nil && w.passed == 0 && w.media != stream.Events { // nothing was sent
		return s
	}
	s = w.summary()
	in.Model = s.Model
	in.Cold = s.Timing.Load >= coldLoad
	in.InputTokens, in.CachedTokens, in.OutputTokens, in.HiddenTokens = s.Input, s.Cached, s.Output, s.Hidden
	if s.Choices > 1 {
		in.Choices = s.Choices
	}
	if w.extra != nil && w.extra.prompt != nil {
		in.Model = w.monitor.model(w.extra.prompt.Model(), s.Model)
	}
	if w.monitor.settings.SkipBody {
		return s
	}

	// An event stream that answers a POST with no event at all must not pass for a fast answer.
	silent := w.method == methodPost && w.media == stream.Events && succeeded && s.Events == 0 && !s.Unread
	in.Streamed = s.Streamed || silent
	in.Empty = s.Streamed && !w.hasChunk && in.Outcome == span.OK && !s.Unread
	unknown := !s.Known && succeeded && in.Outcome == span.OK && !silent && !w.countsFlushes
	fromModel := unknown && (s.Hinted || w.method == methodPost && exchange != nil && isModelRoute(exchange.Path()))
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
