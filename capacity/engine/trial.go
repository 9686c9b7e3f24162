package engine

import "math"

// A trial plays a scenario on one engine: the fitted one, or a slower or faster one. Only one
// goroutine may use it.
type trial struct {
	*scenario
	engine     simulator
	played     []job
	saturation float64 // the most requests a second that the engine can finish
}

func (s *scenario) trial(engine simulator) *trial {
	t := &trial{scenario: s, engine: engine, played: make([]job, len(s.jobs))}
	t.saturation = t.playWithSlots(min(s.saturatingConcurrency(engine.limits), s.saturatingConcurrency(s.model.Limits)))
	return t
}

// play runs the traffic at a rate.
func (t *trial) play(qps float64) {
	copy(t.played, t.jobs)
	for i := range t.played {
		t.played[i].arrival /= qps
	}
	t.engine.run(t.played)
}

// playWithSlots runs the traffic with that many requests always in the engine, and returns the rate at
// which they end.
func (t *trial) playWithSlots(slots int) float64 {
	copy(t.played, t.jobs)
	gated := t.engine
	gated.slots = slots
	gated.run(t.played)
	after := len(t.played) - t.margin
	return float64(after-t.margin) / (t.played[after].arrival - t.played[t.margin].arrival)
}

// worstMissedGoal returns the goal that the traffic missed by the most when it was last played, or nil.
func (t *trial) worstMissedGoal() *goal {
	var worst *goal
	var worstExcess float64
	for i := range t.goals {
		g := &t.goals[i]
		late := g.late(t.judged(t.played), &t.engine.tailGaps)
		excess := float64(late) / float64(g.allowed+1)
		if late > g.allowed && excess > worstExcess {
			worst, worstExcess = g, excess
		}
	}
	return worst
}

// sustains reports whether the engine keeps up with a rate and meets every goal at it.
func (t *trial) sustains(qps float64) bool {
	if qps >= t.saturation {
		return false
	}
	t.play(qps)
	return t.worstMissedGoal() == nil
}

// highestRate returns the highest rate that the engine sustains, to within 1%, or 0 if it misses a goal
// even when it is nearly idle.
func (t *trial) highestRate() float64 {
	low, high := t.saturation/2, t.saturation
	for !t.sustains(low) {
		if low < t.saturation/10_000 {
			return 0
		}
		low, high = low/8, low
	}
	for high > 1.01*low {
		middle := math.Sqrt(low * high)
		if t.sustains(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
