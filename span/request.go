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
	state  *state // nil once ended
	tracer *Tracer
	start  time.Time
	ctx    context.Context // the one that it was started from, with its OpenTelemetry span

	// Most requests have few stages. Holding their handles here leaves one allocation in all.
	root   Stage
	inline [6]Stage
}

// A state is the bulk of a request. Unlike the Request, which a context may keep, it is recycled.
type state struct {
	Record
	tracing
	own    field // what the handler set itself, which inference leaves alone
	sweep  sweep
	seat   uint32
	seated bool

	outputAt time.Duration // see Request.InferOutput
}

type field uint16

const (
	ownOp field = 1 << iota
	ownModel
	ownInput
	ownOutput
	ownHidden
	ownOutcome
	ownChunks
	ownCached
	fromCalls // not the handler, but calls have set the token counts
)

// reset empties st but for the memory of its slices. Field by field is several times faster than
// assigning a Record, and the next start sets Kind, Nested, Op and Start.
func (st *state) reset() {
	if st.Model != "" || st.Class != "" || st.Err != nil { // a pointer costs a write barrier
		st.Model, st.Class, st.Err = "", "", nil
	}
	st.Outcome, st.Streamed, st.Cold, st.Sampled, st.own = OK, false, false, false, 0
	st.Total, st.RTT, st.outputAt = 0, 0, 0
	st.InputTokens, st.OutputTokens, st.HiddenTokens, st.Chunks, st.Code, st.Retransmits, st.DroppedStages = 0, 0, 0, 0, 0, 0, 0
	st.Empty, st.Unread, st.InputEstimated, st.CachedTokens, st.Choices = false, false, false, 0, 0
	st.TraceID, st.SpanID = trace.TraceID{}, trace.SpanID{}
	st.stages = st.stages[:0] // one at a time, which writes only the lengths
	st.Labels = st.Labels[:0]
	st.totals = st.totals[:0]
	st.waits = st.waits[:0]
	st.waited = waitTotals{}
	if st.chunks.begun {
		st.chunks.reset()
	}
	st.adopted = false
	if st.span != nil {
		st.span, st.tracing = nil, tracing{}
	}
}

// lock returns the state with r.mu held, or nil, with the loss counted, if the request has ended.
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

func (r *Request) set(f field, change func(*state)) {
	if st := r.lock(); st != nil {
		st.own |= f
		change(st)
		r.mu.Unlock()
	}
}

// SetOp renames the operation, for when it is known only after routing.
func (r *Request) SetOp(op string) { r.set(ownOp, func(st *state) { r.tracer.rename(&st.Op, op) }) }

// SetModel names the model. Each name makes a series, so never pass one unchecked from a client.
func (r *Request) SetModel(name string) {
	r.set(ownModel, func(st *state) { r.tracer.rename(&st.Model, name) })
}

// SetClass puts the request in a class, such as a priority tier, that an objective can pick.
func (r *Request) SetClass(class string) {
	r.set(0, func(st *state) { r.tracer.rename(&st.Class, class) })
}

// SetInputTokens sets the length of the prompt. 0 means unknown.
func (r *Request) SetInputTokens(n int) {
	r.set(ownInput, func(st *state) { st.InputTokens, st.InputEstimated = n, false })
}

// SetCachedTokens says how many of the input tokens came from a prompt cache.
func (r *Request) SetCachedTokens(n int) { r.set(ownCached, func(st *state) { st.CachedTokens = n }) }

// SetOutputTokens sets the length of the answer. 0 means unknown.
func (r *Request) SetOutputTokens(n int) {
	r.set(ownOutput, func(st *state) {
		st.OutputTokens = n
		if st.own&ownHidden == 0 {
			st.HiddenTokens = 0 // it was part of another count
		}
	})
}

// SetHiddenTokens says how many of the output tokens were reasoning that was never streamed, which
// TPOT leaves out.
func (r *Request) SetHiddenTokens(n int) { r.set(ownHidden, func(st *state) { st.HiddenTokens = n }) }

// MarkColdStart says that the request paid for loading or warming something up.
func (r *Request) MarkColdStart() { r.set(0, func(st *state) { st.Cold = true }) }

// MarkStreamed says that the answer is a model's stream, as any chunk does. If none follows, the
// request has no response time and cannot meet a budget for one.
func (r *Request) MarkStreamed() { r.set(0, func(st *state) { st.Streamed = true }) }

// Fail sets the outcome to [OutcomeOf] err. A nil err does nothing, and the first failure stands.
func (r *Request) Fail(err error) {
	if r != nil && err != nil {
		r.conclude(OutcomeOf(err), err)
	}
}

// SetOutcome is [Request.Fail] without an error. With OK it only overrules the middleware.
func (r *Request) SetOutcome(o Outcome) { r.conclude(o, nil) }

func (r *Request) conclude(o Outcome, err error) {
	r.set(0, func(st *state) {
		if st.own&ownOutcome == 0 || st.Outcome == OK {
			st.Outcome, st.Err = o, err
			if o == OK {
				st.Err = nil
			}
		}
		st.own |= ownOutcome
	})
}

// Now returns the time, at half the cost of [time.Now]: it reads only the monotonic clock.
func (r *Request) Now() time.Time {
	if r == nil {
		return time.Now()
	}
	return r.start.Add(time.Since(r.start))
}

// offset returns the time from the request's start to t, or to now if t is missing.
func (r *Request) offset(t *time.Time) time.Duration {
	if !plausible(t) {
		r.Note(BadTime)
		return time.Since(r.start)
	}
	return t.Sub(r.start)
}

// End ends the request and any stage still open, and runs the sinks. Later calls do nothing, so it
// is safe to defer; deferred itself, it makes a panic an [Error] and passes it on. It does not look
// at the context: pass a context's error to [Request.Fail].
func (r *Request) End() {
	st := r.detach()
	if st == nil {
		return
	}
	total, panicked := time.Since(r.start), recover()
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
	if moved := !st.Start.Equal(r.start); !moved && r.tracer.misdated(t) {
		total = time.Since(r.start)
	}
	r.tracer.finish(r, st, total)
}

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

	(*Tracer)(nil).cleanValues(rec) // anomalies are counted once, at the end
	rec.settle(new(sweep))
	return rec
}
