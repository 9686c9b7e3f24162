package span

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/internal/text"
)

// maxCount bounds token and chunk counts, so that a Record means the same where int has 32 bits.
const maxCount = math.MaxInt32

// clean brings the exported fields of rec within their limits, and counts what it had to change.
func (t *Tracer) clean(rec *Record) {
	rec.Op, rec.Model, rec.Class = t.name(rec.Op), t.name(rec.Model), t.name(rec.Class)
	rec.Labels = t.cleanLabels(rec.Labels)
	t.cleanValues(rec)
	if rec.Kind > Called {
		rec.Kind = Served
		t.note(BadValue)
	}
	if !isPlausible(&rec.Start) {
		if !rec.Start.IsZero() {
			t.note(BadTime)
		}
		rec.Start = time.Now().Add(-rec.Total)
	}
}

// cleanValues is the part of clean that a Request needs at its end. It checks its names, labels, kind
// and start as they are set.
func (t *Tracer) cleanValues(rec *Record) {
	// A negative count sets the high bits too, so one comparison finds any that is out of range.
	tokens := rec.InputTokens | rec.OutputTokens | rec.HiddenTokens | rec.CachedTokens
	if uint(tokens|rec.Chunks|rec.Choices|rec.Code|rec.Retransmits|rec.DroppedStages) > maxCount {
		t.clampCounts(rec)
	}
	rec.Empty = rec.Empty && rec.Chunks == 0 // The handler may have reported chunks of its own.
	if rec.Outcome > Invalid {
		rec.Outcome = Error
		t.note(BadValue)
	}
	if rec.Err != nil && rec.Outcome == OK {
		rec.Outcome = OutcomeOf(rec.Err)
	}
	if rec.Total < 0 || rec.RTT < 0 {
		rec.Total, rec.RTT = max(rec.Total, 0), max(rec.RTT, 0)
		t.note(BadTime)
	}
}

func (t *Tracer) clampCounts(rec *Record) {
	clamp := func(n *int) {
		if uint(*n) > maxCount {
			*n = min(max(*n, 0), maxCount)
			t.note(BadValue)
		}
	}
	for _, n := range rec.counts() {
		clamp(n)
	}
	clamp(&rec.CachedTokens)
	clamp(&rec.Choices)
}

// rename sets a name in a state, and checks it only if it differs from the one there. A recycled state
// still holds the op, stage names and label keys of its last request, and most requests repeat them.
func (t *Tracer) rename(name *string, to string) {
	if *name != to {
		*name = t.name(to)
	}
}

// name returns s as a valid name, and counts it if it had to be repaired.
func (t *Tracer) name(s string) string {
	if text.IsName(s) {
		return s
	}
	t.note(BadName)
	return text.Name(s)
}

// isPlausible reports whether t lies in the years 1000 to 8999. The zero Time does not.
func isPlausible(t *time.Time) bool {
	const first, last = -30610224000, 221845392000
	return t.Unix() >= first && t.Unix() < last
}

// isMisdated reports, and counts, a time that lies well ahead of the traffic that t sees as it happens.
// One such time would move every window past that traffic. A pure replay may run ahead of the clock.
func (t *Tracer) isMisdated(at time.Time) bool {
	if t == nil || !t.live.Load() || time.Until(at) <= time.Minute {
		return false
	}
	t.note(BadTime)
	return true
}

// onOwnClock returns the same time as at, but with a reading of the monotonic clock if the wall clock
// has been stepped since t was made. Windows follow the monotonic clock, so without one a time that
// was parsed from text would miss them by the length of the step.
func (t *Tracer) onOwnClock(at time.Time) time.Time {
	if t == nil || at.Before(t.created) || at != at.Round(0) {
		return at
	}
	now := time.Now()
	if rolling.ClockStep(t.created, now) == 0 {
		return at
	}
	return now.Add(at.Sub(now))
}

// markLive notes that some request took its time from the clock, so the traffic is not just a replay.
func (t *Tracer) markLive() {
	if t != nil && !t.live.Load() {
		t.live.Store(true)
	}
}
