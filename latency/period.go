package latency

import (
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/rolling"
)

// unevenPeriods reports whether the sum of two Rates would give rates that are too low. It does
// not if they cover the same time, as a fleet's do, or if one begins where the other ends.
func unevenPeriods(a, b capacity.Rates) bool {
	if a.Arrivals == 0 || b.Arrivals == 0 {
		return false
	}
	sum := a
	sum.Merge(b)
	whole, shorter := sum.Period(), min(a.Period(), b.Period())
	// Two recent windows differ by up to a tenth, and are not read at the same instant.
	slack := max(shorter/4, 2*time.Second)
	sameTime := whole-shorter <= slack
	inTurn := (whole - a.Period() - b.Period()).Abs() <= slack
	return !sameTime && !inTurn
}

// followClock dates a Snapshot that was taken at now by the wall clock as it stands. A Recorder
// counts time evenly from its start, so its own dates lag after a suspend or a step of the clock.
func (s *Snapshot) followClock(started, now time.Time) {
	step := rolling.ClockStep(started, now)
	replayed := s.Rates.End.Add(step).Sub(now).Abs() > time.Minute
	if step == 0 || replayed {
		return
	}
	s.Rates.Start, s.Rates.End = s.Rates.Start.Add(step), s.Rates.End.Add(step)
	for i := range s.Timeline {
		p := &s.Timeline[i]
		p.Start, p.End = p.Start.Add(step), p.End.Add(step)
	}
}
