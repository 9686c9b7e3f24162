package alert

import (
	"sync"
	"time"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// The time to first token of a ten-minute stream is known in its first second. So that an incident pages
// when it happens, each check judges the streams that have been running for a while, and does not wait
// for their ends.
const (
	longStream = 30 * time.Second // after the first chunk

	// A server often gives the input tokens only at the end. Until then, a stream is late only if it
	// would be so with a prompt this long.
	longPromptTokens = 128 << 10
)

func isLongStream(rec *span.Record) bool {
	first, begun := rec.TTFT()
	return begun && rec.Total-first >= longStream
}

func endsAtFirstChunk(o *slo.Objective) bool {
	return o.Measure == slo.ResponseTime || o.Measure == slo.TTFT
}

// judgeEarly judges the first chunk of a stream that is in flight.
func judgeEarly(o *slo.Objective, rec *span.Record) slo.Judgment {
	j := o.Judge(rec)
	if j.Verdict == slo.Missed && rec.InputTokens == 0 && j.Measured <= o.Budget.For(longPromptTokens, 0) {
		return slo.Judgment{}
	}
	return j
}

// An earlyTally holds an objective's judgment of the long streams that were in flight at a check.
type earlyTally struct {
	objective slo.Objective
	slo.Tally
}

func (t *earlyTally) add(rec *span.Record, n uint64) {
	switch judgeEarly(&t.objective, rec).Verdict {
	case slo.Met:
		t.Good += n
	case slo.Missed:
		t.Bad += n
	default:
	}
}

// A streamID tells long streams apart well enough: two with the same one can stand in for each other.
type streamID struct {
	start int64
	ttft  time.Duration
}

func idOf(rec *span.Record) streamID {
	first, _ := rec.TTFT()
	return streamID{rec.Start.UnixNano(), first}
}

// countedEarly remembers the long streams that a Percentile has counted in flight, so that it does not
// count them again when they end.
type countedEarly struct {
	mu      sync.Mutex // held through a look at the requests in flight, so that none ends unnoticed
	streams map[streamID]countedStreams
	looks   int
}

type countedStreams struct {
	counted  int // and not ended
	seen     int // in the latest look that saw any
	lastLook int
}

// isNew notes a stream that the current look has found, and reports whether it has yet to be counted.
func (c *countedEarly) isNew(rec *span.Record) bool {
	id := idOf(rec)
	alike := c.streams[id]
	if alike.lastLook != c.looks {
		alike.seen, alike.lastLook = 0, c.looks
	}
	alike.seen++
	isNew := alike.seen > alike.counted
	alike.counted = max(alike.counted, alike.seen)
	if c.streams == nil {
		c.streams = map[streamID]countedStreams{}
	}
	c.streams[id] = alike
	return isNew
}

func (c *countedEarly) beginLook() {
	c.mu.Lock()
	c.looks++
}

// endLook forgets the streams that several looks have missed, as they do one that is no longer listed.
func (c *countedEarly) endLook() {
	defer c.mu.Unlock()
	for id, alike := range c.streams {
		if c.looks-alike.lastLook > 3 {
			delete(c.streams, id)
		}
	}
}

// take reports whether a stream that has ended was counted in flight, and forgets it.
func (c *countedEarly) take(rec *span.Record) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := idOf(rec)
	alike, found := c.streams[id]
	if alike.counted > 1 {
		alike.counted--
		c.streams[id] = alike
	} else {
		delete(c.streams, id)
	}
	return found
}

// look goes through the requests in flight, for the rules that cannot wait for them to end.
func (w *Watcher) look(now time.Time) {
	if w.inFlight == nil {
		return
	}
	w.overdue, w.fallbacksInFlight = overdueCount{}, 0
	for _, tally := range w.early {
		tally.Tally = slo.Tally{}
	}
	for _, r := range w.percentiles {
		r.early.beginLook()
		defer r.early.endLook()
	}
	for rec, n := range w.inFlight(now) {
		if !rec.Nested && w.evaluator.Overdue(rec) {
			w.overdue.add(rec, uint64(n))
		}
		if !rec.Nested && slo.Fallback.Judge(rec) == slo.Missed {
			w.fallbacksInFlight += uint64(n)
		}
		if !isLongStream(rec) {
			continue
		}
		for _, tally := range w.early {
			tally.add(rec, uint64(n))
		}
		for _, r := range w.percentiles {
			r.observeInFlight(rec)
		}
	}
}
