package span

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// A Request is a request under way. Any number of goroutines may use it, also after it has ended,
// when nothing has any effect. Every method accepts a nil Request.
type Request struct {
	mu     sync.Mutex
	state  *state // nil once the request has ended
	tracer *Tracer
	start  time.Time       // the time from which all the request's offsets count
	ctx    context.Context // the context that the request was started from, with its OpenTelemetry span

	// These Stages go into contexts: root for the request itself, and inline for the first call of
	// Start. Holding them here leaves one allocation for most requests.
	root   Stage
	inline Stage
}

// A state is the bulk of a request. Unlike the Request, which a context may keep, it is recycled.
type state struct {
	Record
	tracing
	handlerSet  fieldSet // what the handler has set itself, which Infer leaves alone
	sweep       sweep
	spareStages []Stage // see Request.newStage

	slot    uint32 // the state's place in the Tracer's table of requests in flight
	hasSlot bool   // false if the table was full, and the request is in its overflow

	outputAt time.Duration // when output last passed that was not a chunk; see Request.InferOutput
}

// A fieldSet has a bit for each part of a Record that both a handler and middleware can set.
type fieldSet uint16

const (
	setOp fieldSet = 1 << iota
	setModel
	setInput
	setOutput
	setHidden
	setOutcome
	setChunks
	setCached
	fromCalls // The token counts are a sum over the request's calls, and not from the handler.
)

// reset empties st for its next request, but keeps the memory of its slices. It goes field by field,
// which is several times faster than assigning a Record. The next start sets Kind, Nested, Op and Start.
func (st *state) reset() {
	if st.Model != "" || st.Class != "" || st.Err != nil {
		st.Model, st.Class, st.Err = "", "", nil
	}
	st.Outcome, st.Code, st.handlerSet = OK, 0, 0
	st.Streamed, st.Cold, st.Empty, st.Unread, st.InputEstimated = false, false, false, false, false
	st.Total, st.RTT, st.outputAt = 0, 0, 0
	st.InputTokens, st.OutputTokens, st.HiddenTokens, st.CachedTokens = 0, 0, 0, 0
	st.Chunks, st.Choices, st.Retransmits, st.DroppedStages = 0, 0, 0, 0
	st.TraceID, st.SpanID, st.Sampled = trace.TraceID{}, trace.SpanID{}, false
	st.Labels = st.Labels[:0]
	st.stages = st.stages[:0]
	st.totals = st.totals[:0]
	st.waits = st.waits[:0]
	st.waited = waitTotals{}
	if st.chunks.begun {
		st.chunks.reset()
	}
	st.spareStages = nil // Their neighbors point to the Request, which the pool must not keep alive.
	st.adopted = false
	if st.span != nil {
		st.span, st.tracing = nil, tracing{}
	}
}

// lock returns the state with r.mu held. If the request has ended, it counts [AfterEnd] and returns nil.
func (r *Request) lock() *state {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	if r.state == nil {
		r.mu.Unlock()
		r.tracer.note(AfterEnd)
		return nil
	}
	return r.state
}

// set makes a change for the handler, and notes that the handler has set f.
func (r *Request) set(f fieldSet, change func(*state)) {
	if st := r.lock(); st != nil {
		st.handlerSet |= f
		change(st)
		r.mu.Unlock()
	}
}

// SetOp renames the operation, for when it is known only after routing.
func (r *Request) SetOp(op string) { r.set(setOp, func(st *state) { r.tracer.rename(&st.Op, op) }) }

// SetModel names the model. Each name makes a series, so never pass one unchecked from a client.
func (r *Request) SetModel(name string) {
	r.set(setModel, func(st *state) { r.tracer.rename(&st.Model, name) })
}

// SetClass puts the request in a class, such as a priority tier, that an objective can pick.
func (r *Request) SetClass(class string) {
	r.set(0, func(st *state) { r.tracer.rename(&st.Class, class) })
}

// SetInputTokens sets the length of the prompt. 0 means unknown.
func (r *Request) SetInputTokens(n int) {
	r.set(setInput, func(st *state) { st.InputTokens, st.InputEstimated = n, false })
}

// SetCachedTokens says how many of the input tokens came from a prompt cache.
func (r *Request) SetCachedTokens(n int) { r.set(setCached, func(st *state) { st.CachedTokens = n }) }

// SetOutputTokens sets the length of the answer. 0 means unknown.
func (r *Request) SetOutputTokens(n int) {
	r.set(setOutput, func(st *state) {
		st.OutputTokens = n
		if st.handlerSet&setHidden == 0 {
			st.HiddenTokens = 0 // The hidden tokens were part of the count that n replaces.
		}
	})
}

// SetHiddenTokens says how many of the output tokens were reasoning that was never streamed, which
// TPOT leaves out.
func (r *Request) SetHiddenTokens(n int) { r.set(setHidden, func(st *state) { st.HiddenTokens = n }) }

// MarkColdStart says that the request paid for loading or warming something up.
func (r *Request) MarkColdStart() { r.set(0, func(st *state) { st.Cold = true }) }

// MarkStreamed says that the answer is a model's stream. Recording a chunk says so too. If no chunk
// follows, the request has no response time and cannot meet a budget for one.
func (r *Request) MarkStreamed() { r.set(0, func(st *state) { st.Streamed = true }) }

// Fail sets the outcome to [OutcomeOf] err. A nil err does nothing, and the first failure stands.
func (r *Request) Fail(err error) {
	if r != nil && err != nil {
		r.setOutcomeAndErr(OutcomeOf(err), err)
	}
}

// SetOutcome is [Request.Fail] without an error. Setting OK overrules a failure that middleware has
// inferred, but not one that the handler has set.
func (r *Request) SetOutcome(o Outcome) { r.setOutcomeAndErr(o, nil) }

func (r *Request) setOutcomeAndErr(o Outcome, err error) {
	r.set(0, func(st *state) {
		if st.handlerSet&setOutcome == 0 || st.Outcome == OK {
			st.Outcome, st.Err = o, err
			if o == OK {
				st.Err = nil
			}
		}
		st.handlerSet |= setOutcome
	})
}

// Now returns the time, at half the cost of [time.Now]: it reads only the monotonic clock.
func (r *Request) Now() time.Time {
	if r == nil {
		return time.Now()
	}
	return r.start.Add(time.Since(r.start))
}

// offset returns the time from the request's start to t, or to now if t is not a plausible date.
func (r *Request) offset(t *time.Time) time.Duration {
	if !isPlausible(t) {
		r.Note(BadTime)
		return time.Since(r.start)
	}
	return t.Sub(r.start)
}

// End ends the request and any stage still open, and runs the sinks. Later calls do nothing, so it
// is safe to defer. With "defer req.End()", a panic gives the request the outcome [Error] and then goes on.
// End does not look at the context: pass a context's error to [Request.Fail].
func (r *Request) End() {
	st := r.detach()
	if st == nil {
		return
	}
	total := time.Since(r.start)
	panicked := recover()
	if panicked != nil && st.Outcome == OK {
		st.Outcome, st.Err = Error, errPanic
	}
	r.tracer.finish(r, st, total)
	if panicked != nil {
		panic(panicked)
	}
}

var errPanic = errors.New("span: panic")

// EndAt is [Request.End] for a request that ended at a known time.
func (r *Request) EndAt(t time.Time) {
	st := r.detach()
	if st == nil {
		return
	}
	total := r.offset(&t)
	// A request whose start was misdated has been moved to the present already, and keeps its length.
	moved := !st.Start.Equal(r.start)
	if !moved && r.tracer.isMisdated(t) {
		total = time.Since(r.start)
	}
	r.tracer.finish(r, st, total)
}

// detach takes the state away from r, so that nothing can change it any more. It returns nil if the
// request has ended already.
func (r *Request) detach() *state {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	st := r.state
	r.state = nil
	r.mu.Unlock()
	return st
}

// Peek returns the Record that the request would have if it ended now, or nil if it has ended.
func (r *Request) Peek() *Record {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	if r.state == nil {
		r.mu.Unlock()
		return nil
	}
	rec := r.state.Clone()
	rec.Total, rec.lastOutput = time.Since(r.start), r.state.outputAt
	r.mu.Unlock()

	(*Tracer)(nil).cleanValues(rec) // With no Tracer, anomalies are left to be counted at the end.
	rec.finalize(new(sweep))
	return rec
}
