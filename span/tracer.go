package span

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/nested"
)

// A Sink receives finished requests, on the goroutine that ended each and so from many at once.
// It runs before the request's OpenTelemetry span ends, and can annotate it through [Record.Span].
type Sink interface {
	// Observe must not change the Record, which is valid during the call; [Record.Clone] keeps it.
	Observe(*Record)
}

// SinkFunc makes a Sink of a function.
type SinkFunc func(*Record)

// Observe calls f.
func (f SinkFunc) Observe(r *Record) { f(r) }

// A LiveSink is a Sink that also hears of a request's start. For a request that it starts, a Tracer
// calls Started and later Ended, in place of Observe. Observe is left for those that arrive whole.
type LiveSink interface {
	Sink
	Started(*Record) // only Kind, Nested, Op, Start and the trace's ids are set
	Ended(*Record)
}

// Config sets up a [Tracer].
type Config struct {
	// Sinks see each finished request, in this order.
	Sinks []Sink

	// TracerProvider makes an OpenTelemetry span of each request and stage. If it is nil, a
	// request is traced when its context has a recording span, by that span's provider.
	TracerProvider trace.TracerProvider

	// Provider is the gen_ai.provider.name of the spans of a model's requests, such as "openai".
	// "" means "_OTHER".
	Provider string
}

// A Tracer starts requests and hands the finished ones to its sinks. Make one with [NewTracer].
// Any number of goroutines may use it, and a nil Tracer records nothing.
type Tracer struct {
	onStart, onEnd, onObserve []func(*Record) // the sinks' methods

	otel      trace.Tracer
	provider  string
	created   time.Time
	live      atomic.Bool // some request took its time from the clock
	serves    atomic.Bool // some request was served
	states    sync.Pool
	inFlight  flightTable
	anomalies anomalies
}

// NewTracer returns a Tracer. Nil sinks are ignored.
func NewTracer(cfg Config) *Tracer {
	t := &Tracer{created: time.Now()}
	t.provider = cmp.Or(t.name(cfg.Provider), unknown)
	for _, s := range cfg.Sinks {
		switch s := s.(type) {
		case nil:
		case LiveSink:
			t.onStart, t.onEnd, t.onObserve = append(t.onStart, s.Started), append(t.onEnd, s.Ended), append(t.onObserve, s.Observe)
		default:
			t.onEnd, t.onObserve = append(t.onEnd, s.Observe), append(t.onObserve, s.Observe)
		}
	}
	if cfg.TracerProvider != nil {
		t.otel = cfg.TracerProvider.Tracer(scopeName)
	}
	return t
}

// Start begins a request that this process serves, and returns a context that carries it.
// The caller must end it. Inside another request, it begins one of its own.
func (t *Tracer) Start(ctx context.Context, op string) (context.Context, *Request) {
	t.markLive()
	now := time.Now()
	return t.start(ctx, Served, op, &now, &now)
}

// StartAt is [Tracer.Start] for a request that began at a known time, such as one from a log. Amid
// requests that are timed as they happen, one that lies over a minute ahead is moved to the present.
func (t *Tracer) StartAt(ctx context.Context, op string, at time.Time) (context.Context, *Request) {
	return t.startAt(ctx, Served, op, at)
}

// StartCall is [Tracer.Start] for a request that this process sends to another.
func (t *Tracer) StartCall(ctx context.Context, op string) (context.Context, *Request) {
	t.markLive()
	now := time.Now()
	return t.start(ctx, Called, op, &now, &now)
}

// StartCallAt is [Tracer.StartCall] for a request that began at a known time.
func (t *Tracer) StartCallAt(ctx context.Context, op string, at time.Time) (context.Context, *Request) {
	return t.startAt(ctx, Called, op, at)
}

func (t *Tracer) startAt(ctx context.Context, kind Kind, op string, at time.Time) (context.Context, *Request) {
	switch {
	case !plausible(&at):
		t.note(BadTime)
		at = time.Now()
	case t.misdated(at):
		return t.start(ctx, kind, op, &at, new(time.Now()))
	}
	start := t.onOwnClock(at)
	return t.start(ctx, kind, op, &at, &start)
}

func (t *Tracer) newState() *state {
	if st, ok := t.states.Get().(*state); ok {
		return st
	}
	return &state{Record: Record{stages: make([]StageRun, 0, 8)}, seat: t.inFlight.suggest()}
}

// start begins a request whose times count from origin, and whose Record has the given start.
func (t *Tracer) start(ctx context.Context, kind Kind, op string, origin, start *time.Time) (context.Context, *Request) {
	if ctx == nil {
		ctx = context.Background()
	}
	if t == nil {
		return ctx, nil
	}
	outer := FromContext(ctx)
	st := t.newState()
	st.Kind, st.Start = kind, *start
	t.rename(&st.Op, op)
	st.Nested = t.nests(ctx, kind, outer)

	ctx = t.startSpan(ctx, st, outer != nil)
	r := new(Request)
	r.state, r.tracer, r.start, r.ctx, r.root = st, t, *origin, ctx, Stage{r, noStage}
	t.tell(t.onStart, &st.Record)
	traced := st.span != nil
	t.inFlight.add(r, st)
	if traced {
		return context.WithValue(ctx, contextKey{}, (*stageContext)(&r.root)), r
	}
	return (*stageContext)(&r.root), r
}

// nests reports whether a request that starts now is a call inside another, and counts a call that
// should have been.
func (t *Tracer) nests(ctx context.Context, kind Kind, outer *Request) bool {
	if kind == Served {
		if !t.serves.Load() {
			t.serves.Store(true)
		}
		return false
	}
	if outer != nil && outer.tracer == t || nested.In(ctx) {
		return true
	}
	if t.serves.Load() {
		t.note(UnlinkedCall)
	}
	return false
}

// Observe hands a finished request from elsewhere to the sinks, so a Tracer is itself a [Sink].
// A Record with no Start is taken to end now, and one with an Err has its outcome. rec is left as it was.
func (t *Tracer) Observe(rec *Record) {
	if t == nil || rec == nil {
		return
	}
	st := t.newState()
	own := st.Record // rec's slices must not end up in the pool
	st.Record = *rec
	t.clean(&st.Record)
	if rec.Start.IsZero() {
		t.markLive()
	} else if t.misdated(st.EndTime()) {
		st.Start = time.Now().Add(-st.Total)
	} else {
		st.Start = t.onOwnClock(st.Start)
	}
	t.tell(t.onObserve, &st.Record)
	st.Record = own
	t.states.Put(st)
}

// finish delivers the state of a request that has ended, and recycles it.
func (t *Tracer) finish(r *Request, st *state, total time.Duration) {
	t.inFlight.remove(r, st)
	st.Total = total
	if st.chunks.begun && st.chunks.last > total {
		t.note(BadTime)
	}
	t.cleanValues(&st.Record)
	st.settle(&st.sweep)
	t.tell(t.onEnd, &st.Record)
	if st.span != nil {
		st.endSpans(t.provider)
	}
	st.reset()
	t.states.Put(st)
}

func (t *Tracer) tell(sinks []func(*Record), rec *Record) {
	for _, sink := range sinks {
		t.call(sink, rec)
	}
}

func (t *Tracer) call(sink func(*Record), rec *Record) {
	returned := false
	defer func() {
		if !returned && recover() != nil {
			t.note(SinkPanic)
		}
	}()
	sink(rec)
	returned = true
}
