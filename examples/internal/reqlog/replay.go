package reqlog

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A Replay records Requests, and remembers which figures they lacked. It is for one goroutine.
//
// It records a batch of them while the caller reads the next, so the Recorder's sinks run on another
// goroutine, though on one at a time. They have seen every request when EndFile or Snapshot returns.
type Replay struct {
	filling, full *batch // Add fills one while the other is recorded
	recording     sync.WaitGroup
	latest        time.Time // the last start that was given, which a request without one takes

	requests, undated, untimed int // all requests, those with no start, and those with no duration

	// These belong to the goroutine that records.
	recorder        *latency.Recorder
	builder         span.Builder
	lacksGaps       bool // some request did not give the gaps between its chunks
	lacksLongestGap bool // some request did not give its longest gap either
	lacksChunks     bool // some request did not give its number of chunks

	// For each objective: its good requests when the latest file ended, and those among them that
	// came from files with no outcomes.
	goodSoFar, assumed []uint64
}

// NewReplay returns a Replay into a Recorder with that Config, whose Window it sets itself.
func NewReplay(cfg latency.Config) (*Replay, error) {
	// A long window rotates seldom, and keeps the peak rate right for requests up to a day out of order.
	cfg.Window = 24 * time.Hour
	recorder, err := latency.New(cfg)
	if err != nil {
		return nil, err
	}
	objectives := len(recorder.Evaluator().Results().Objectives)
	return &Replay{
		recorder: recorder, filling: new(batch), full: new(batch), latest: epoch(),
		goodSoFar: make([]uint64, objectives), assumed: make([]uint64, objectives),
	}, nil
}

// Add records a measured request.
func (p *Replay) Add(q *Request) {
	p.requests++
	if q.Start.IsZero() {
		p.undated++
	} else {
		p.latest = q.Start
	}
	if !q.Timed {
		p.untimed++
	}
	p.filling.add(q, p.latest)
	// The first request goes alone, since the seconds of the peak rate count from its start.
	if p.filling.isFull() || p.requests == 1 {
		p.recordBatch()
	}
}

// recordBatch waits for the batch before, and starts on the one that has been filled.
func (p *Replay) recordBatch() {
	p.recording.Wait()
	p.filling, p.full = p.full, p.filling
	p.recording.Go(func() { p.full.drain(p.record) })
}

func (p *Replay) recordAll() {
	p.recordBatch()
	p.recording.Wait()
}

func (p *Replay) record(q *Request) {
	p.builder.Begin(&q.Record)
	for _, run := range q.Intervals {
		p.builder.AddStage(run)
	}
	if q.HasTTFT {
		p.addChunks(q)
	}
	p.recorder.Observe(p.builder.Record())
}

// addChunks gives the builder the chunks that the file lists, or else chunks that have the same TTFT and TPOT.
func (p *Replay) addChunks(q *Request) {
	b := &p.builder
	if len(q.Gaps) > 0 || q.Last == q.First || q.Chunks == 1 {
		at := q.First
		b.AddChunks(at, at, 1)
		for _, gap := range q.Gaps {
			at += gap
			b.AddChunks(at, at, 1)
		}
		p.lacksChunks = p.lacksChunks || q.Chunks == 0
		return
	}
	shown := q.OutputTokens - q.HiddenTokens
	n := cmp.Or(q.Chunks, shown)
	p.lacksGaps = p.lacksGaps || n > 2 || q.Chunks == 0
	p.lacksChunks = p.lacksChunks || q.Chunks == 0
	switch {
	case n < 2: // there is nothing to divide by for a TPOT
		b.AddChunks(q.First, q.First, 1)
	case n > 2 && q.Longest > 0: // where the gap was is not known, so it goes first
		b.AddChunks(q.First, q.First, 1)
		b.AddChunks(min(q.First+q.Longest, q.Last), q.Last, n-1)
	default:
		b.AddChunks(q.First, q.Last, n)
		p.lacksLongestGap = p.lacksLongestGap || n > 2 || q.Chunks == 0
	}
}

// EndFile is called after the requests of each file. Those of a file with no outcomes say nothing
// of availability.
func (p *Replay) EndFile(file *File) {
	p.recordAll()
	for i, status := range p.recorder.Evaluator().Results().Objectives {
		if !file.Outcomes && status.Objective.Measure == slo.Availability {
			p.assumed[i] += status.EndToEnd.Good - p.goodSoFar[i]
		}
		p.goodSoFar[i] = status.EndToEnd.Good
	}
}

// Requests returns how many have been added.
func (p *Replay) Requests() int { return p.requests }

// Snapshot returns the sum of the requests, without the figures that they cannot support, and says
// which those are.
func (p *Replay) Snapshot() (snap *latency.Snapshot, notes []string) {
	p.recordAll()
	snap = p.recorder.Snapshot()
	for i := range snap.Objectives {
		s := &snap.Objectives[i]
		s.ErrorBudget = slo.ErrorBudget{} // Its period ends now, and not when the file does.
		for _, tally := range []*slo.Tally{&s.EndToEnd, &s.QueueExcluded, &s.Unfiltered} {
			tally.Good -= min(p.assumed[i], tally.Good)
		}
		s.Verdict = s.VerdictOn(s.Binding())
	}
	for i := range snap.Series {
		s := &snap.Series[i]
		s.FirstAnswer.Reset()
		if p.lacksGaps {
			s.ITL.Reset()
			s.BurstChunks = 0
		}
		if p.lacksLongestGap {
			s.LongestGap.Reset()
		}
		if p.lacksChunks {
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
