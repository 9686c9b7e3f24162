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
	longStream = 30 * time.Second // how long after its first chunk a stream is judged in flight

	// A server often gives the input tokens only at the end. Until then, a stream is late only if it
	// would be so with a prompt this long.
	longPromptTokens = 128 << 10
)

func isLongStream(rec *span.Record) bool {
	first, begun := rec.TTFT()
	return begun && rec.Total-first >= longStream
}

// endsAtFirstChunk reports whether a stream's first chunk settles the objective's measure.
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

// A streamID identifies a long stream by its start and its TTFT. Several streams may share one, and are
// then counted together.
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
	mu      sync.Mutex // held through a scan of the requests in flight, so that none ends unnoticed
	streams map[streamID]countedStreams
	scans   int
}

// countedStreams counts the streams that share a streamID.
type countedStreams struct {
	counted  int // how many were counted and have not ended
	seen     int // how many the latest scan that saw any has seen
	lastScan int
}

// mark notes a stream that the current scan has found, and reports whether it has yet to be counted.
func (c *countedEarly) mark(rec *span.Record) bool {
	id := idOf(rec)
	entry := c.streams[id]
	if entry.lastScan != c.scans {
		entry.seen, entry.lastScan = 0, c.scans
	}
	entry.seen++
	isNew := entry.seen > entry.counted
	entry.counted = max(entry.counted, entry.seen)
	if c.streams == nil {
		c.streams = map[streamID]countedStreams{}
	}
	c.streams[id] = entry
	return isNew
}

// beginScan locks c until endScan.
func (c *countedEarly) beginScan() {
	c.mu.Lock()
	c.scans++
}

// endScan forgets the streams that several scans in a row have not seen, which will never be seen to end.
func (c *countedEarly) endScan() {
	defer c.mu.Unlock()
	for id, entry := range c.streams {
		if c.scans-entry.lastScan > 3 {
			delete(c.streams, id)
		}
	}
}

// take reports whether a stream that has ended was counted in flight, and forgets it.
func (c *countedEarly) take(rec *span.Record) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := idOf(rec)
	entry, found := c.streams[id]
	if entry.counted > 1 {
		entry.counted--
		c.streams[id] = entry
	} else {
		delete(c.streams, id)
	}
	return found
}

// scanInFlight goes through the requests in flight, for the rules that cannot wait for them to end.
func (w *Watcher) scanInFlight(now time.Time) {
	if w.inFlight == nil {
		return
	}
	w.overdue, w.fallbacksInFlight = overdueCount{}, 0
	for _, tally := range w.early {
		tally.Tally = slo.Tally{}
	}
	for _, r := range w.percentiles {
		r.early.beginScan()
		defer r.early.endScan()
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
