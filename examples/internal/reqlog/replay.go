package reqlog

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A Replay records Requests, and remembers what they did not say. It is for one goroutine.
type Replay struct {
	recorder *latency.Recorder
	tracer   *span.Tracer

	request  *Request // the one being added
	record   span.Record
	contexts []context.Context
	latest   time.Time

	requests, undated, untimed int
	someGaps, someChunks       bool // a request's gaps, or its number of chunks, were not given
	someLongest                bool // nor its longest gap
}

// NewReplay returns a Replay that judges by the objectives. The sink may be nil.
func NewReplay(objectives []slo.Objective, sink span.Sink) (*Replay, error) {
	// A long window means few rotations, and lets the peak rate take a day's disorder.
	recorder, err := latency.New(latency.Config{Objectives: objectives, Window: 24 * time.Hour, Sinks: []span.Sink{sink}})
	if err != nil {
		return nil, err
	}
	p := &Replay{recorder: recorder, latest: epoch()}
	p.tracer = span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(p.finish)}})
	return p, nil
}

// Add records a measured request.
func (p *Replay) Add(q *Request) {
	if p.requests++; q.Start.IsZero() {
		p.undated++
	} else {
		p.latest = q.Start
	}
	if !q.Timed {
		p.untimed++
	}
	start := p.latest
	ctx, r := p.tracer.StartAt(context.Background(), "", start)
	p.request, p.contexts = q, append(p.contexts[:0], ctx)
	for _, in := range q.Intervals {
		ctx, stage := span.StartAt(p.contexts[in.Parent+1], in.Name, start.Add(in.Start))
		if p.contexts = append(p.contexts, ctx); !in.Open {
			stage.EndAt(start.Add(in.End))
		}
	}
	if q.HasTTFT {
		p.addChunks(r, q, start)
	}
	r.EndAt(start.Add(q.Total))
}

func (p *Replay) addChunks(r *span.Request, q *Request, start time.Time) {
	at, last := start.Add(q.First), start.Add(q.Last)
	if q.Gaps != nil || q.Last == q.First || q.Chunks == 1 {
		r.ChunkAt(at)
		for _, gap := range q.Gaps {
			at = at.Add(gap)
			r.ChunkAt(at)
		}
		p.someChunks = p.someChunks || q.Chunks == 0
		return
	}
	const enoughToHideGaps = 3
	n := cmp.Or(q.Chunks, max(q.OutputTokens-q.HiddenTokens, enoughToHideGaps))
	p.someGaps, p.someChunks = p.someGaps || n > 2, p.someChunks || q.Chunks == 0
	switch {
	case q.Chunks == 0 && q.OutputTokens-q.HiddenTokens < 2: // nothing to divide by for a TPOT
		r.ChunkAt(at)
	case n > 2 && q.Longest > 0: // where the gap was is not known, so it goes first
		r.ChunkAt(at)
		r.ChunkRange(at.Add(min(q.Longest, q.Last-q.First)), last, n-1)
	default:
		r.ChunkRange(at, last, n)
		p.someLongest = p.someLongest || n > 2
	}
}

// finish adds the plain fields to a Record that has its stages and chunks.
func (p *Replay) finish(timed *span.Record) {
	r, q := &p.record, p.request
	*r = *timed
	r.Op, r.Model, r.Class, r.Kind, r.Nested = q.Op, q.Model, q.Class, q.Kind, q.Nested
	r.Outcome, r.Code, r.Cold, r.Streamed = q.Outcome, q.Code, q.Cold, q.Streamed || r.Streamed
	r.InputTokens, r.OutputTokens, r.HiddenTokens = q.InputTokens, q.OutputTokens, q.HiddenTokens
	r.RTT, r.Retransmits, r.TraceID = q.RTT, q.Retransmits, q.TraceID
	p.recorder.Observe(r)
}

// Snapshot returns the sum of the requests, without the figures that they cannot support, and says
// which those are.
func (p *Replay) Snapshot() (snap *latency.Snapshot, notes []string) {
	snap = p.recorder.Snapshot()
	_ = snap.Merge(&latency.Snapshot{Anomalies: p.tracer.Anomalies()}) // only objectives can clash
	for i := range snap.Objectives {
		snap.Objectives[i].ErrorBudget = slo.ErrorBudget{} // it counts back from now
	}
	for i := range snap.Series {
		s := &snap.Series[i]
		if s.FirstAnswer.Reset(); p.someGaps {
			s.ITL.Reset()
			s.BurstChunks = 0
		}
		if p.someLongest {
			s.LongestGap.Reset()
		}
		if p.someChunks {
			s.Chunks = 0
		}
		if p.untimed > 0 {
			s.Failed.Reset()
		}
	}
	if p.undated > 0 {
		snap.Rates, snap.Timeline = capacity.Rates{}, nil
		which := "The requests have"
		if p.undated < p.requests {
			which = fmt.Sprintf("%d of %d requests have", p.undated, p.requests)
		}
		notes = append(notes, which+" no start time, so there are no rates.")
	}
	if p.untimed > 0 {
		notes = append(notes, "No duration is given for "+text.Count(p.untimed, "failed request")+", so those of all failures are left out.")
	}
	if a, b, found := lookalikes(snap.Series); found {
		notes = append(notes, fmt.Sprintf("%+q and %+q look like one name, but are spelled differently, and so counted apart.", a, b))
	}
	return snap, notes
}

// lookalikes finds two ops or models that differ only in case, width, spaces, a final period or accents.
func lookalikes(series []latency.Series) (a, b string, found bool) {
	seen := map[string]string{}
	for i := range series {
		for kind, name := range [...]string{series[i].Op, series[i].Model} {
			key := fmt.Sprint(kind, skeleton(name))
			if other, ok := seen[key]; ok && other != name {
				return other, name, true
			}
			seen[key] = name
		}
	}
	return "", "", false
}

func skeleton(name string) string {
	const accented, fullWidth = '?', 'ａ' - 'a'
	var out []rune
	for _, r := range strings.ToLower(strings.Join(strings.Fields(name), " ")) {
		switch {
		case r >= '！' && r <= '～':
			out = append(out, r-fullWidth)
		case unicode.Is(unicode.Mn, r) && len(out) > 0:
			out[len(out)-1] = accented
		case r > unicode.MaxASCII && unicode.Is(unicode.Latin, r):
			out = append(out, accented)
		default:
			out = append(out, r)
		}
	}
	return strings.TrimSuffix(string(out), ".")
}
