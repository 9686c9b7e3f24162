package diagnose

import (
	"context"
	"slices"
	"time"

	"github.com/inferlat/inferlat/span"
)

// phases holds a request's time in three parts, in nanoseconds: until the first chunk, from there to the last
// chunk, and after that. A request with no chunk has all of its time in the last part.
type phases [3]float64

const (
	untilFirst = iota
	streaming
	afterLast
)

func (p phases) sum() float64 { return p[untilFirst] + p[streaming] + p[afterLast] }

// plus returns p + k x q.
func (p phases) plus(k float64, q phases) phases {
	for i := range p {
		p[i] += k * q[i]
	}
	return p
}

func (p phases) times(q phases) phases {
	for i := range p {
		p[i] *= q[i]
	}
	return p
}

// phasesOf returns the time that a view holds of each phase of rec.
func phasesOf(rec *span.Record, v span.View) phases {
	first, _ := rec.TTFT()
	last, _ := rec.LastChunk()
	return phases{float64(v.Between(0, first)), float64(v.Between(first, last)), float64(v.Between(last, rec.Total))}
}

// A stageMeter measures the time that requests spent in sets of stages. It is for one goroutine.
type stageMeter struct {
	tracer    *span.Tracer
	measuring *span.Record // the request that is being replayed
	result    phases       // set by the tracer's sink
}

func newStageMeter() *stageMeter {
	d := new(stageMeter)
	d.tracer = span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(replay *span.Record) {
		d.result = phasesOf(d.measuring, replay.Excluding(span.QueueTime|span.NetworkTime))
	})}})
	return d
}

// without returns rec's time less its queue time, and less the time in which every open leaf is
// one of the picked stages or inside one. That is how package span defines network time, so the
// request is replayed with those stages as the network.
func (d *stageMeter) without(rec *span.Record, picked func(stage string) bool) phases {
	if !slices.ContainsFunc(rec.StageTotals(), func(t span.StageTotal) bool { return picked(t.Name) }) {
		return phasesOf(rec, rec.Excluding(span.QueueTime))
	}
	origin := time.Now()
	ctx, replay := d.tracer.StartAt(context.Background(), "", origin)
	contexts := append(make([]context.Context, 0, len(rec.Stages())+1), ctx)
	for _, in := range rec.Stages() {
		name := span.Other
		if in.Name == span.Queue {
			name = span.Queue
		} else if picked(in.Name) {
			name = span.Network
		}
		contexts = append(contexts, span.Add(contexts[in.Parent+1], name, origin.Add(in.Start), in.End-in.Start))
	}
	d.measuring = rec
	replay.EndAt(origin.Add(rec.Total))
	return d.result
}

// outside returns rec's time that is neither queue time nor in the stages.
func (d *stageMeter) outside(rec *span.Record, stages []string) phases {
	p := d.without(rec, func(stage string) bool { return slices.Contains(stages, stage) })
	if slices.Contains(stages, span.Other) {
		p = p.plus(-1, d.without(rec, func(string) bool { return true }))
	}
	return p
}

// after returns what [stageMeter.outside] would return once the change is made.
func (d *stageMeter) after(c Change, rec *span.Record, stages ...string) phases {
	all := d.outside(rec, stages)
	if len(c.Stages) == 0 {
		return all
	}
	kept := d.outside(rec, slices.Concat(stages, c.Stages))
	return kept.plus(1/c.Speedup, all.plus(-1, kept))
}
