package span

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// The standard stage names. Any other name works too. Only Queue and Network have a special
// meaning: an objective can leave their time out.
const (
	Network     = "network"
	Preprocess  = "preprocess"
	Queue       = "queue"
	Inference   = "inference"
	Prefill     = "prefill"
	Decode      = "decode"
	Postprocess = "postprocess"

	// Other stands for time that is in no stage, and for names past a limit.
	Other = "other"
)

// The stages that the middleware adds, for a call to another server and the delivery of its answer.
const (
	Upstream = "upstream"  // one attempt; its own time is what nobody explained
	ConnWait = "conn_wait" // waiting for a connection from the pool
	DNS      = "dns"
	Connect  = "connect"
	TLS      = "tls"
	Hold     = "hold"   // between receiving a chunk and delivering it
	Client   = "client" // blocked writing to a slow client
)

const (
	maxStages = 1024
	noStage   = -1
)

// A Stage is a running timer for a named part of a request. Stages nest, repeat and overlap, and
// any goroutine may start or end one. Every method accepts a nil Stage.
type Stage struct {
	ctx     context.Context
	request *Request
	index   int
}

// Time starts a stage that has no stages inside it:
//
//	defer span.Time(ctx, span.Queue).End()
//
// Outside a request it does nothing and returns nil.
func Time(ctx context.Context, stage string) *Stage { return begin(ctx, stage, nil) }

// Start starts a stage. Stages and OpenTelemetry spans that start from the returned context nest
// under it for as long as it is open. Outside a request it returns ctx and nil.
func Start(ctx context.Context, stage string) (context.Context, *Stage) {
	s := begin(ctx, stage, nil)
	return s.context(ctx), s
}

// StartAt is [Start] for a stage that began at a known time.
func StartAt(ctx context.Context, stage string, t time.Time) (context.Context, *Stage) {
	s := begin(ctx, stage, &t)
	return s.context(ctx), s
}

// Add records a finished stage, such as one that an engine reported. Stages that are added from
// the returned context nest under it. Like all stages, it is clipped to the request.
func Add(ctx context.Context, stage string, start time.Time, d time.Duration) context.Context {
	if !plausible(&start) {
		FromContext(ctx).Note(BadTime)
		return ctx
	}
	ctx, s := StartAt(ctx, stage, start)
	s.EndAt(start.Add(d))
	return ctx
}

// begin starts a stage at the given time, or now if that is nil.
func begin(ctx context.Context, name string, t *time.Time) *Stage {
	outer := stageIn(ctx)
	if outer == nil {
		return nil
	}
	r := outer.request
	if !text.IsName(name) {
		name = r.tracer.name(name)
	}
	st := r.lock()
	if st == nil {
		return nil
	}
	index, parent := len(st.stages), outer.index
	if index == maxStages {
		st.DroppedStages = min(st.DroppedStages, maxCount-1) + 1
		r.mu.Unlock()
		r.Note(TooManyStages)
		return nil
	}

	var at time.Duration
	if t != nil {
		at = r.offset(t)
	} else {
		at = time.Since(r.start)
		for parent != noStage && !st.stages[parent].Open && st.stages[parent].End <= at {
			parent = st.stages[parent].Parent
		}
	}
	st.stages = slices.Grow(st.stages, 1)[:index+1]
	in := &st.stages[index] // filled in place, which spares a copy with write barriers
	in.Name, in.Parent, in.Start, in.End, in.Open, in.Attributed, in.AttributedTTFT = name, parent, at, 0, true, 0, 0

	var s *Stage
	if index < len(r.inline) {
		s = &r.inline[index]
	} else {
		s = new(Stage)
	}
	s.ctx, s.request, s.index = ctx, r, index
	if st.span != nil {
		s.startSpanAndUnlock(st, outer.index)
		return s
	}
	r.mu.Unlock()
	return s
}

// End ends the stage. Later calls do nothing, and a stage left open ends with its request.
func (s *Stage) End() { s.end(nil) }

// EndAt is [Stage.End] for a stage that ended at a known time.
func (s *Stage) EndAt(t time.Time) { s.end(&t) }

func (s *Stage) end(t *time.Time) {
	if s == nil || s.request == nil {
		return
	}
	r := s.request
	r.mu.Lock()
	st := r.state
	if st == nil || !st.stages[s.index].Open {
		r.mu.Unlock()
		return
	}
	in := &st.stages[s.index]
	if in.Open = false; t != nil {
		in.End = r.offset(t)
	} else {
		in.End = time.Since(r.start)
	}
	if in.End < in.Start {
		in.End = in.Start
		r.Note(BadTime)
	}
	if st.span != nil {
		s.endSpanAndUnlock(st)
		return
	}
	r.mu.Unlock()
}

// A stageContext is a Stage seen as the context that carries it, which saves an allocation.
type stageContext Stage

type contextKey struct{}

func (s *Stage) context(otherwise context.Context) context.Context {
	if s == nil {
		return otherwise
	}
	return (*stageContext)(s)
}

func stageIn(ctx context.Context) *Stage {
	if c, ok := ctx.(*stageContext); ok {
		return (*Stage)(c)
	}
	if ctx == nil {
		return nil
	}
	s, _ := ctx.Value(contextKey{}).(*Stage)
	return s
}

func (c *stageContext) Deadline() (time.Time, bool) { return c.ctx.Deadline() }
func (c *stageContext) Done() <-chan struct{}       { return c.ctx.Done() }
func (c *stageContext) Err() error                  { return c.ctx.Err() }

func (c *stageContext) Value(key any) any {
	if _, ok := key.(contextKey); ok {
		return (*Stage)(c)
	}
	return c.ctx.Value(key)
}

// String keeps fmt from reading the request's fields, which other goroutines may be changing.
func (c *stageContext) String() string {
	if s, ok := c.ctx.(fmt.Stringer); ok {
		return s.String() + ".WithStage"
	}
	return fmt.Sprintf("%T.WithStage", c.ctx)
}
