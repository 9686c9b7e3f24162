package span

import (
	"context"
	"slices"
	"time"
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
	Upstream = "upstream"  // one attempt at a call; what no stage inside it explains is attributed to it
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
	request *Request
	index   int // in the request's stages, or noStage for the request itself
}

// Time starts a stage that has no stages inside it:
//
//	defer span.Time(ctx, span.Queue).End()
//
// Outside a request it does nothing and returns nil.
func Time(ctx context.Context, stage string) *Stage {
	outer, ok := ctx.(*stageContext)
	if !ok {
		_, s := begin(ctx, stage, nil)
		return s
	}
	// This is a shortcut for begin, which saves 4% of a request with five stages. A recycled state still
	// holds the stages of its last request, and most requests repeat them, so the name is there already.
	r := outer.request
	r.mu.Lock()
	if st := r.state; st != nil {
		if i := len(st.stages); i < len(r.inline) && i < cap(st.stages) {
			run := &st.stages[:i+1][i]
			if run.Name == stage && (outer.index == noStage || st.stages[outer.index].Open) {
				st.stages = st.stages[:i+1]
				s := &r.inline[i]
				s.request, s.index = r, i
				run.Parent, run.Open = outer.index, true
				run.Start = time.Since(r.start)
				r.mu.Unlock()
				return s
			}
		}
	}
	r.mu.Unlock()
	_, s := begin(outer, stage, nil)
	return s
}

// Start starts a stage. Stages and OpenTelemetry spans that start from the returned context nest
// under it for as long as it is open. Outside a request it returns ctx and nil.
func Start(ctx context.Context, stage string) (context.Context, *Stage) {
	if _, ok := ctx.(*stageContext); ok {
		s := Time(ctx, stage)
		return s.context(ctx), s
	}
	ctx, s := begin(ctx, stage, nil)
	return s.context(ctx), s
}

// StartAt is [Start] for a stage that began at a known time.
func StartAt(ctx context.Context, stage string, t time.Time) (context.Context, *Stage) {
	ctx, s := begin(ctx, stage, &t)
	return s.context(ctx), s
}

// Add records a finished stage, such as one that an engine reported. Stages that are added from
// the returned context nest under it. Like all stages, it is clipped to the request.
func Add(ctx context.Context, stage string, start time.Time, d time.Duration) context.Context {
	if !isPlausible(&start) {
		FromContext(ctx).Note(BadTime)
		return ctx
	}
	ctx, s := StartAt(ctx, stage, start)
	s.EndAt(start.Add(d))
	return ctx
}

// begin starts a stage at the given time, or now if that is nil. It returns ctx, with the stage's
// OpenTelemetry span if it has one.
func begin(ctx context.Context, name string, t *time.Time) (context.Context, *Stage) {
	outer := stageIn(ctx)
	if outer == nil {
		return ctx, nil
	}
	r := outer.request
	st := r.lock()
	if st == nil {
		return ctx, nil
	}
	index, parent := len(st.stages), outer.index
	if index == maxStages {
		st.DroppedStages = min(st.DroppedStages, maxCount-1) + 1
		r.mu.Unlock()
		r.Note(TooManyStages)
		return ctx, nil
	}

	var at time.Duration
	if t != nil {
		at = r.offset(t)
	} else {
		at = time.Since(r.start)
		parent = st.openAncestor(parent, at)
	}
	if index == cap(st.stages) {
		st.stages = slices.Grow(st.stages, 1)
	}
	st.stages = st.stages[:index+1]
	run := &st.stages[index]
	run.Parent, run.Start, run.Open = parent, at, true
	if run.Name != name {
		run.Name = r.tracer.name(name)
		st.sweep.known = min(st.sweep.known, index)
	}

	var s *Stage
	if index < len(r.inline) {
		s = &r.inline[index]
	} else {
		s = new(Stage)
	}
	s.request, s.index = r, index
	if st.span != nil {
		return s.startSpanAndUnlock(ctx, st, outer.index), s
	}
	r.mu.Unlock()
	return ctx, s
}

// openAncestor returns stage, or if that had ended by the given time, the nearest stage around it that
// had not. A context outlives its stage, and what starts from it later must not nest under that stage.
func (st *state) openAncestor(stage int, at time.Duration) int {
	for stage != noStage && !st.stages[stage].Open && st.stages[stage].End <= at {
		stage = st.stages[stage].Parent
	}
	return stage
}

// End ends the stage. Later calls do nothing, and a stage left open ends with its request.
func (s *Stage) End() { s.end(nil) }

// EndAt is [Stage.End] for a stage that ended at a known time.
func (s *Stage) EndAt(t time.Time) { s.end(&t) }

// end ends the stage at the given time, or now if that is nil.
func (s *Stage) end(t *time.Time) {
	if s == nil || s.request == nil {
		return
	}
	var at time.Duration
	if t == nil {
		at = time.Since(s.request.start)
	} else {
		at = s.request.offset(t)
	}
	r := s.request
	r.mu.Lock()
	st := r.state
	if st == nil || !st.stages[s.index].Open {
		r.mu.Unlock()
		return
	}
	run := &st.stages[s.index]
	run.End, run.Open = at, false
	if at < run.Start {
		run.End = run.Start
		r.Note(BadTime)
	}
	if st.span != nil {
		s.endSpanAndUnlock(st)
		return
	}
	r.mu.Unlock()
}
