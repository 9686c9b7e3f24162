// Package hop holds what the HTTP and gRPC middleware share about a request that crosses
// processes: the stages of a call, the waits of a relay, and the headers that carry times.
// No time is compared across clocks, except a proxy's timestamp.
package hop

import (
	"context"
	"time"

	"github.com/inferlat/inferlat/internal/stream"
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

	upstream [2]upstreamStage // that of the call, and that of the outer request
	relay    *Relay           // of the served request that the call was made in, if any
	first    time.Time        // when the first chunk came
	arrived  time.Time        // when the server is taken to have got the request; zero until Explain
	reported []span.StageRun  // the stages that the server gave in Server-Timing
}

// An upstreamStage is the stage "upstream" of one request, and the context in which to add stages
// under it. The stage is nil if there is no such request.
type upstreamStage struct {
	ctx   context.Context
	stage *span.Stage
}

// StartCall begins a call, and returns the context to make it with.
func StartCall(ctx context.Context, rec Starter, op string) (context.Context, *Call) {
	c := new(Call)
	own, outer := &c.upstream[0], &c.upstream[1]
	c.relay, _ = ctx.Value(relayKey{}).(*Relay)
	outer.ctx, outer.stage = span.Start(ctx, span.Upstream)
	ctx, c.Request = rec.StartCall(outer.ctx, op)
	c.Sent = c.Request.Now()
	own.ctx, own.stage = span.StartAt(ctx, span.Upstream, c.Sent)
	return ctx, c
}

// InRelay reports whether the call was made for a request whose own response is being watched.
func (c *Call) InRelay(outer *span.Request) bool { return c.relay != nil && &c.relay.request == outer }

// shortestConnWait is more than it takes to pick an idle connection from a pool.
const shortestConnWait = 200 * time.Microsecond

// Connected says that the connection which was asked for at that time is ready now. If it was dialed,
// phases are the parts of the dial, such as DNS and TLS, and count as network time. Their times count from
// asked, and a phase that is still open ends now. The time before the dial is a wait for a connection.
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
	for _, u := range c.upstream {
		if u.stage != nil {
			addStages(u.ctx, origin, limit.Sub(origin), stages)
		}
	}
}

// addStages adds stages whose times count from origin to the request in ctx, clipped to room.
func addStages(ctx context.Context, origin time.Time, room time.Duration, stages []span.StageRun) {
	contexts := make([]context.Context, len(stages))
	for i, s := range stages {
		contexts[i] = ctx
		if s.Parent >= 0 {
			contexts[i] = contexts[s.Parent]
		}
		from, to := max(s.Start, 0), min(s.End, room)
		if from < to {
			contexts[i] = span.Add(contexts[i], s.Name, origin.Add(from), to-from)
		}
	}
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
func (c *Call) End(t time.Time, report Report, engine stream.Timing) {
	c.Explain(t, report)
	if engine != (stream.Timing{}) {
		seen := observed{answered: c.Answered.Sub(c.arrived), end: t.Sub(c.arrived)}
		if !c.first.IsZero() {
			seen.firstChunk, seen.streamed = c.first.Sub(c.arrived), true
		}
		c.Add(c.arrived, t, without(engineStages(engine, seen), c.reported)...)
	}
	for _, u := range c.upstream {
		u.stage.EndAt(t)
	}
	c.Request.EndAt(t)
}

// network returns the part of the call that the server does not know of. Both sides time up to three
// moments: the headers, the first chunk and the end. A caller that reads late makes their difference
// larger than the network did, so the smallest difference counts.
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
