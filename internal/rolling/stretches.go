package rolling

import (
	"slices"
	"time"
)

const (
	// Traffic that pauses for no longer than shortestGap is one stretch.
	shortestGap = time.Minute

	// With more than maxStretches, the two that are closest in time become one.
	maxStretches = 8
)

// A Stretch is a run of traffic with no long pause in it.
type Stretch[T any] struct {
	Extent
	Events uint64 // the starts and ends of requests that it holds
	Data   T
}

// Stretches remembers when there was traffic, and a T for each stretch of it. With one Extent for
// all traffic, a single request dated 1970 would spread every rate over half a century. Here it
// makes a stretch of its own, which [Stretches.Period] leaves out.
//
// The zero value is empty. It is not safe for concurrent use.
type Stretches[T any] struct {
	// Join, unless nil, adds the data of one stretch to that of another when the two become one.
	Join func(to, from *T)

	list []Stretch[T] // in the order of time, and never overlapping
}

// All returns the stretches in the order of time. The slice is valid until the next Add.
func (s *Stretches[T]) All() []Stretch[T] { return s.list }

// Add notes some events that happened in e, and returns the data of the stretch that holds them.
// The pointer is valid until the next Add.
func (s *Stretches[T]) Add(e Extent, events uint64) *T {
	// Find the first stretch that does not end well before e.
	i := len(s.list)
	for i > 0 && e.First.Sub(s.list[i-1].Last) <= shortestGap {
		i--
	}
	if i == len(s.list) || s.list[i].First.Sub(e.Last) > shortestGap {
		s.list = slices.Insert(s.list, i, Stretch[T]{Extent: e})
	}
	s.list[i].Include(e)
	s.list[i].Events += events
	for i+1 < len(s.list) && s.gapAfter(i) <= shortestGap {
		s.joinWithNext(i)
	}
	if len(s.list) > maxStretches {
		closest := s.closestPair()
		s.joinWithNext(closest)
		if closest < i {
			i--
		}
	}
	return &s.list[i].Data
}

func (s *Stretches[T]) gapAfter(i int) time.Duration { return s.list[i+1].First.Sub(s.list[i].Last) }

// closestPair returns the index of the stretch that has the shortest gap after it.
func (s *Stretches[T]) closestPair() int {
	closest := 0
	for i := range len(s.list) - 1 {
		if s.gapAfter(i) < s.gapAfter(closest) {
			closest = i
		}
	}
	return closest
}

func (s *Stretches[T]) joinWithNext(i int) {
	to, from := &s.list[i], &s.list[i+1]
	to.Include(from.Extent)
	to.Events += from.Events
	if s.Join != nil {
		s.Join(&to.Data, &from.Data)
	}
	s.list = slices.Delete(s.list, i+1, i+2)
}

// Period returns the time over which to take rates for something that has been watching from
// created to now. Idle time counts, unless the requests are a replay of some other time.
//
// The period grows outwards from the busiest stretch. It stops short of strays: a few events that
// lie far from all the others, and so were most likely given the wrong date.
func (s *Stretches[T]) Period(created, now time.Time) Extent {
	watched := Extent{created, now}
	if len(s.list) == 0 {
		return watched
	}
	busiest := 0
	for i := range s.list {
		if s.list[i].Events >= s.list[busiest].Events {
			busiest = i
		}
	}
	period := s.list[busiest].Extent
	for {
		live := period.Overlaps(watched)
		if live {
			period.Include(watched)
		}
		grown := s.grow(period, live)
		if grown == period {
			return period
		}
		period = grown
	}
}

// grow widens a period by the nearest stretch on each side, unless that side holds only strays.
// live says that the period overlaps the time watched, so that the traffic is not a replay.
func (s *Stretches[T]) grow(period Extent, live bool) Extent {
	var before, inside, after uint64 // events, by where they lie
	var previous, next Extent        // the nearest stretch on each side
	grown := period
	for _, stretch := range s.list {
		switch {
		case stretch.Overlaps(period):
			inside += stretch.Events
			grown.Include(stretch.Extent)
		case stretch.Last.Before(period.First):
			before += stretch.Events
			previous = stretch.Extent
		default:
			if after == 0 {
				next = stretch.Extent
			}
			after += stretch.Events
		}
	}

	// Events within reach of the period are never strays. The reach is long for a log, which may have
	// long quiet spells, and short for live traffic, which has no reason to lie outside the time watched.
	reach := max(10*period.Length().Seconds(), time.Hour.Seconds())
	if live {
		reach = max(period.Length()/10, shortestGap).Seconds()
	}
	strays := func(events uint64, gap time.Duration) bool {
		const year = 365 * 24 * time.Hour
		few := events <= inside/20 || gap > year && events <= inside
		return few && gap.Seconds() > reach
	}
	if before > 0 && !strays(before, period.First.Sub(previous.Last)) {
		grown.Include(previous)
	}
	if after > 0 && !strays(after, next.First.Sub(period.Last)) {
		grown.Include(next)
	}
	return grown
}
