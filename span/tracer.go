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
//
// It is for adapters; most programs need only a [Sink].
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
	// If it is empty, the spans say "_OTHER", which is the conventions' word for unknown.
	Provider string
}

// A Tracer starts requests and hands the finished ones to its sinks. Make one with [NewTracer].
// Any number of goroutines may use it, and a nil Tracer records nothing.
type Tracer struct {
	onStart, onEnd, onObserve []func(*Record) // the methods of the sinks, to call at each of these times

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
	t.provider = cmp.Or(t.name(cfg.Provider), unknownName)
	for _, s := range cfg.Sinks {
		switch s := s.(type) {
		case nil:
		case LiveSink:
			t.onStart = append(t.onStart, s.Started)
			t.onEnd = append(t.onEnd, s.Ended)
			t.onObserve = append(t.onObserve, s.Observe)
		default:
			t.onEnd = append(t.onEnd, s.Observe)
			t.onObserve = append(t.onObserve, s.Observe)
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
	case !isPlausible(&at):
		t.note(BadTime)
		at = time.Now()
	case t.isMisdated(at):
		return t.start(ctx, kind, op, &at, new(time.Now()))
	}
	start := t.onOwnClock(at)
	return t.start(ctx, kind, op, &at, &start)
}

func (t *Tracer) newState() *state {
	if st, ok := t.states.Get().(*state); ok {
		return st
	}
	return &state{Record: Record{stages: make([]StageRun, 0, 8)}, slot: t.inFlight.nextSlot()}
}

// start begins a request whose times count from origin, and whose Record has the given start.
func (t *Tracer) start(ctx context.Context, kind Kind, op string, origin, start *time.Time) (context.Context, *Request) {
	if ctx == nil {
		ctx = context.Background()
	}
	r := claimRequest(ctx) // This comes first, since a nil Tracer hands ctx itself to the handler.
	if t == nil {
		return ctx, nil
	}
	if r == nil {
		r = new(Request)
		r.root = Stage{r, noStage}
	}
	st := t.newState()
	st.Kind, st.Start = kind, *start
	t.rename(&st.Op, op)
	st.Nested = t.nests(ctx, kind)

	ctx = t.startSpan(ctx, st)
	r.state, r.tracer = st, t
	r.start, r.ctx = *origin, ctx
	t.notify(t.onStart, &st.Record)
	traced := st.span != nil // Once the request is listed as in flight, st may only be read under its lock.
	t.inFlight.add(r, st)
	if traced {
		return context.WithValue(ctx, contextKey{}, (*stageContext)(&r.root)), r
	}
	return (*stageContext)(&r.root), r
}

// A requestHost is a context that was allocated for one request, and has room for its Request.
// The contexts of the middleware are such, and sharing their allocation saves 8% of its time.
type requestHost interface {
	RoomForRequest() *Request
}

// claimRequest returns the Request that ctx has room for, with its root set. It returns nil if ctx has
// none, or if it has been claimed: the user's code can get the same ctx later, as a span processor does.
func claimRequest(ctx context.Context) *Request {
	host, ok := ctx.(requestHost)
	if !ok {
		return nil
	}
	r := host.RoomForRequest()
	if r.root.request != nil {
		return nil
	}
	r.root = Stage{r, noStage}
	return r
}

// nests reports whether a request that starts now is a call inside another. In a process that
// serves requests, a call outside any is counted as an [UnlinkedCall].
func (t *Tracer) nests(ctx context.Context, kind Kind) bool {
	if kind == Served {
		if !t.serves.Load() {
			t.serves.Store(true)
		}
		return false
	}
	outer := FromContext(ctx)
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
	pooled := st.Record // This is put back afterwards, since rec's slices must not end up in the pool.
	st.Record = *rec
	t.clean(&st.Record)
	switch {
	case rec.Start.IsZero():
		t.markLive()
	case t.isMisdated(st.EndTime()):
		st.Start = time.Now().Add(-st.Total)
	default:
		st.Start = t.onOwnClock(st.Start)
	}
	t.notify(t.onObserve, &st.Record)
	st.Record = pooled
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
	st.finalize(&st.sweep)
	t.notify(t.onEnd, &st.Record)
	if st.span != nil {
		st.endSpans(t.provider)
	}
	st.reset()
	t.states.Put(st)
}

func (t *Tracer) notify(sinks []func(*Record), rec *Record) {
	for _, sink := range sinks {
		t.call(sink, rec)
	}
}

// call calls one sink, and contains its panic if it has one.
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
