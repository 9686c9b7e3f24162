package rolling

import "time"

// An Extent is the stretch of time from the first request's start to the last one's end.
// The zero value is empty.
type Extent struct{ First, Last time.Time }

// Include widens e to hold o.
func (e *Extent) Include(o Extent) {
	if o.First.IsZero() {
		return
	}
	if e.First.IsZero() {
		*e = o
		return
	}
	if o.First.Before(e.First) {
		e.First = o.First
	}
	if o.Last.After(e.Last) {
		e.Last = o.Last
	}
}

// Overlaps reports whether e and o have an instant in common.
func (e Extent) Overlaps(o Extent) bool { return !e.Last.Before(o.First) && !e.First.After(o.Last) }

// Window returns the time that the window of length d ending at end covers, in whole slots of g.
// If e begins inside the window, the result begins there too.
func (e Extent) Window(g *Grid, d time.Duration, end time.Time) Extent {
	w := Extent{g.Start(g.Index(end) - g.Covering(d) + 1), end}
	if e.First.After(w.First) && !e.First.After(end) {
		w.First = e.First
	}
	if w.First.After(end) { // end is centuries off the grid
		w.First = end
	}
	return w
}

// Length returns the time from First to Last.
func (e Extent) Length() time.Duration { return e.Last.Sub(e.First) }

// ClockStep returns how far the wall clock has been moved between two readings of it, as it is by a
// suspend or by a correction. It returns 0 for less than a second, and for a time that did not come
// from the clock.
func ClockStep(earlier, later time.Time) time.Duration {
	step := later.Round(0).Sub(earlier.Round(0)) - later.Sub(earlier)
	if step.Abs() < time.Second {
		return 0
	}
	return step
}
