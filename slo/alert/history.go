package alert

import (
	"slices"
	"time"
)

// A history holds past readings of a counter, to give its increase over any stretch of time.
type history struct {
	counter  func() uint64
	window   time.Duration // readings are kept a fraction of this apart, however often it is read
	windows  int           // how many windows back the readings reach
	readings []reading     // oldest first
}

type reading struct {
	at    time.Time
	count uint64
}

// read takes a reading. now is not before the last one.
func (h *history) read(now time.Time) {
	n := len(h.readings)
	sameInstant := n > 0 && h.readings[n-1].at.Equal(now)
	lastTooClose := n > 1 && h.readings[n-1].at.Sub(h.readings[n-2].at) < h.window/(2*stepsInWindow)
	if sameInstant || lastTooClose { // the new reading replaces the last one
		h.readings = h.readings[:n-1]
	}
	h.readings = append(h.readings, reading{now, h.counter()})
	h.keep(time.Duration(h.windows) * h.window)
}

// keep forgets what is not needed to look back by d.
func (h *history) keep(d time.Duration) {
	for len(h.readings) > 1 && !h.readings[1].at.After(h.ago(d)) {
		h.readings = h.readings[1:]
	}
}

// ago returns the time d before the latest reading.
func (h *history) ago(d time.Duration) time.Time { return h.readings[len(h.readings)-1].at.Add(-d) }

// length returns how far the readings reach back.
func (h *history) length() time.Duration { return h.ago(0).Sub(h.readings[0].at) }

// count returns the counter's increase between two ages: count(time.Minute, 0) is that of the last minute.
func (h *history) count(from, to time.Duration) float64 { return h.at(h.ago(to)) - h.at(h.ago(from)) }

// at interpolates between the readings around t.
func (h *history) at(t time.Time) float64 {
	i, found := slices.BinarySearchFunc(h.readings, t, func(r reading, t time.Time) int { return r.at.Compare(t) })
	after := h.readings[i]
	if found || i == 0 {
		return float64(after.count)
	}
	before := h.readings[i-1]
	return float64(before.count) + (float64(after.count)-float64(before.count))*float64(t.Sub(before.at))/float64(after.at.Sub(before.at))
}
