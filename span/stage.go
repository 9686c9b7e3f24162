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
	// Time is small enough to be inlined, so the Stage stays on the caller's stack unless the caller keeps it.
	return beginNow(ctx, stage, new(Stage))
}

// Start starts a stage. Stages and OpenTelemetry spans that start from the returned context nest
// under it for as long as it is open. Outside a request it returns ctx and nil.
func Start(ctx context.Context, stage string) (context.Context, *Stage) {
	if _, untraced := ctx.(*stageContext); untraced {
		s := beginNow(ctx, stage, nil)
		return s.context(ctx), s
	}
	ctx, s := begin(ctx, stage, nil, nil)
	return s.context(ctx), s
}

// StartAt is [Start] for a stage that began at a known time.
func StartAt(ctx context.Context, stage string, t time.Time) (context.Context, *Stage) {
	ctx, s := begin(ctx, stage, &t, nil)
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

// beginNow is a shortcut for begin, which saves 3% of a request with five stages. A recycled state still
// holds the stages of its last request, and most requests repeat them, so the name is there already.
func beginNow(ctx context.Context, name string, s *Stage) *Stage {
	if outer, untraced := ctx.(*stageContext); untraced {
		r := outer.request
		r.mu.Lock()
		if st := r.state; st != nil && st.hadStageNext(name) && (outer.index == noStage || st.stages[outer.index].Open) {
			index := len(st.stages)
			st.stages = st.stages[:index+1]
			if s == nil {
				s = r.newStage(st)
			}
			s.request, s.index = r, index
			run := &st.stages[index]
			run.Parent, run.Open = outer.index, true
			run.Start = time.Since(r.start)
			r.mu.Unlock()
			return s
		}
		r.mu.Unlock()
	}
	_, s = begin(ctx, name, nil, s)
	return s
}

// hadStageNext reports whether the request that last used this state had that stage next.
func (st *state) hadStageNext(name string) bool {
	n := len(st.stages)
	return n < min(cap(st.stages), maxStages) && st.stages[:n+1][n].Name == name
}

// begin starts a stage at the given time, or now if that is nil. It fills in s, or if that is nil a Stage
// that a context may keep. It also returns ctx, with the stage's OpenTelemetry span if it has one.
func begin(ctx context.Context, name string, t *time.Time, s *Stage) (context.Context, *Stage) {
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

	if s == nil {
		s = r.newStage(st)
	}
	s.request, s.index = r, index
	if st.span != nil {
		return s.startSpanAndUnlock(ctx, st, outer.index), s
	}
	r.mu.Unlock()
	return ctx, s
}

// newStage returns an empty Stage that a context may keep. The first is part of the Request, and
// later ones are allocated eight at a time.
func (r *Request) newStage(st *state) *Stage {
	if r.inline.request == nil {
		return &r.inline
	}
	if len(st.spareStages) == 0 {
		st.spareStages = make([]Stage, 8)
	}
	s := &st.spareStages[0]
	st.spareStages = st.spareStages[1:]
	return s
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
