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

// Period returns the time over which to take rates for something that has been watching from
// created to now. Idle time counts, unless the requests are a replay of some other time.
func (e Extent) Period(created, now time.Time) Extent {
	if !e.Last.Before(created) && !e.First.After(now) || e.First.IsZero() {
		e.Include(Extent{created, now})
	}
	return e
}

// Window returns the part of e that lies in the window of length d ending at end, as g draws it.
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
