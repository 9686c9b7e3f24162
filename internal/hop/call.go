// Package hop holds what the HTTP and gRPC middleware share about a request that crosses
// processes: the stages of a call, the waits of a relay, and the headers that carry times.
// No time is compared across clocks, except a proxy's timestamp.
package hop

import (
	"context"
	"slices"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A Starter starts called requests.
type Starter interface {
	StartCall(ctx context.Context, op string) (context.Context, *span.Request)
}

// A Call is one attempt at another server: a request of its own, and a stage of the request
// that made it, if there is one. It is for one goroutine at a time.
type Call struct {
	Request  *span.Request
	Sent     time.Time // when it had a connection
	Answered time.Time // when the response began; zero if it has not

	upstream [2]*span.Stage     // in the call and in the outer request
	inside   [2]context.Context // of those stages
	relay    *Relay
	first    time.Time // of the first chunk
	arrived  time.Time // when the server's own time starts; zero until Explain
	reported []span.StageRun
}

// StartCall begins a call, and returns the context to make it with.
func StartCall(ctx context.Context, rec Starter, op string) (context.Context, *Call) {
	c := new(Call)
	c.relay, _ = ctx.Value(relayKey{}).(*Relay)
	c.inside[1], c.upstream[1] = span.Start(ctx, span.Upstream)
	ctx, c.Request = rec.StartCall(c.inside[1], op)
	c.Sent = c.Request.Now()
	c.inside[0], c.upstream[0] = span.StartAt(ctx, span.Upstream, c.Sent)
	return ctx, c
}

// shortestConnWait is more than it takes to pick an idle connection from a pool.
const shortestConnWait = 200 * time.Microsecond

// Connected ends a wait for a connection that began at asked. If it was dialed, the dial is network
// time and has the given phases, whose times count from asked; an open one ends now.
func (c *Call) Connected(asked time.Time, phases ...span.StageRun) {
	c.Sent = c.Request.Now()
	total := c.Sent.Sub(asked)
	stages := []span.StageRun{{Name: span.Network, Parent: -1, Start: total, End: total}}
	for _, p := range phases {
		if p.Open {
			p.End = total
		}
		if p.Name != "" {
			stages[0].Start = min(stages[0].Start, p.Start)
			stages = append(stages, span.StageRun{Name: p.Name, Parent: 0, Start: p.Start, End: p.End})
		}
	}
	if wait := stages[0].Start; wait >= shortestConnWait {
		c.Add(asked, c.Sent, span.StageRun{Name: span.ConnWait, Parent: -1, End: wait})
	}
	c.Add(asked, c.Sent, stages...)
}

// Chunk records a chunk that was received at t.
func (c *Call) Chunk(t time.Time, answer bool) {
	c.Request.InferChunk(t, answer)
	first := c.first.IsZero()
	if first {
		c.first = t
	}
	c.relay.received(t, first)
}

// Add hangs stages under the call's upstream stage. Their times count from origin, and they are
// clipped to the time from there to limit. A parent must come before its children.
func (c *Call) Add(origin, limit time.Time, stages ...span.StageRun) {
	room := limit.Sub(origin)
	for side, inside := range c.inside {
		if c.upstream[side] == nil {
			continue
		}
		contexts := make([]context.Context, len(stages))
		for i, s := range stages {
			if contexts[i] = inside; s.Parent >= 0 {
				contexts[i] = contexts[s.Parent]
			}
			if from, to := max(s.Start, 0), min(s.End, room); from < to {
				contexts[i] = span.Add(contexts[i], s.Name, origin.Add(from), to-from)
			}
		}
	}
}

// Engine is a model server's own account of a request, in the order of events.
type Engine struct {
	Preprocess, Load, Queue, Prefill time.Duration
	Decode, Inference                time.Duration // Inference is prefill and decode together
}

// Explain adds, at t, what the server said of its time in Server-Timing. Only the first report counts.
func (c *Call) Explain(t time.Time, report Report) {
	if !c.arrived.IsZero() {
		return
	}
	if c.Answered.IsZero() {
		c.Answered = t
	}
	// The way out and the way back both come before the first byte. With all the network time put
	// first, the server's stages line up with what the caller saw.
	network := c.network(t, report)
	if network > 0 {
		c.Add(c.Sent, t, span.StageRun{Name: span.Network, Parent: -1, End: network})
	}
	c.arrived, c.reported = c.Sent.Add(network), report.Stages
	c.Add(c.arrived, t, report.Stages...)
}

// End ends the call at t, with those of the engine's times that the report did not give. What
// neither explains stays with the upstream stage.
func (c *Call) End(t time.Time, report Report, engine Engine) {
	if c.Explain(t, report); engine != (Engine{}) {
		c.Add(c.arrived, t, slices.DeleteFunc(c.place(engine, c.arrived, t), func(s span.StageRun) bool {
			return slices.ContainsFunc(c.reported, func(r span.StageRun) bool { return r.Name == s.Name })
		})...)
	}
	for _, s := range c.upstream {
		s.EndAt(t)
	}
	c.Request.EndAt(t)
}

// network returns the time that the server does not know of. A caller that reads late sees more
// of it than there was, so this is the least that any of the shared moments shows.
func (c *Call) network(end time.Time, r Report) time.Duration {
	if !r.HasTotal {
		return 0
	}
	d := c.Answered.Sub(c.Sent)
	if r.Final {
		d = min(d, end.Sub(c.Sent)-r.Total)
	} else {
		d -= r.Total
	}
	if r.FirstChunk > 0 && !c.first.IsZero() {
		d = min(d, c.first.Sub(c.Sent)-r.FirstChunk)
	}
	return max(d, 0)
}

// place turns an engine's durations into intervals from origin. Decoding starts with the first
// chunk, or sooner if it would not otherwise end in time: output may be hidden or buffered. The
// rest leads up to it, so a wait that the engine does not report is never taken for work.
func (c *Call) place(e Engine, origin, end time.Time) []span.StageRun {
	output := max(e.Decode, e.Inference)
	earliest, latest := c.Answered.Sub(origin)-output, end.Sub(origin)-output
	if !c.first.IsZero() {
		earliest, latest = latest, c.first.Sub(origin)
	}
	pivot := max(min(max(earliest, e.Preprocess+e.Load+e.Queue+e.Prefill), latest), 0)

	stages := []span.StageRun{
		{Name: span.Preprocess, End: e.Preprocess}, {Name: "load", End: e.Load},
		{Name: span.Queue, End: e.Queue}, {Name: span.Prefill, End: e.Prefill},
	}
	at := pivot
	for i, s := range slices.Backward(stages) {
		stages[i] = span.StageRun{Name: s.Name, Parent: -1, Start: at - s.End, End: at}
		at -= s.End
	}
	if e.Decode > 0 {
		return append(stages, span.StageRun{Name: span.Decode, Parent: -1, Start: pivot, End: pivot + e.Decode})
	}
	return append(stages, span.StageRun{Name: span.Inference, Parent: -1, Start: pivot, End: pivot + e.Inference})
}
