package admit

import (
	"slices"
	"time"
)

const (
	// A round lasts as long as a request does, and for at least this time and this many samples.
	minRound   = time.Second
	minSamples = 20

	// maxSamples bounds a round's memory. The older half goes when it is reached.
	maxSamples = 500
)

// A sample is how one request did against one objective.
type sample struct {
	measured, budget time.Duration
	endsAtFirstChunk bool      // the measure ends at the first chunk
	granted          time.Time // when it got its slot
	concurrency      float64   // the slots in use: at that time if endsAtFirstChunk, or else on average while it ran
}

// budgetShare returns the share of its budget that the request took. Above 1, it was late.
func (s sample) budgetShare() float64 { return float64(s.measured) / float64(s.budget) }

// concurrencyFor estimates the concurrency at which the request would have taken the given share of its
// budget, on a server that ends rate requests a second.
//
// It assumes that the server is saturated, so that its throughput stays the same. By Little's law a
// whole request's time is then proportional to the concurrency, and each further request adds 1/rate
// to the wait for a first chunk. A real server is less sensitive, so the estimate does not overshoot.
func (s sample) concurrencyFor(share, rate float64) float64 {
	if s.endsAtFirstChunk {
		return s.concurrency + rate*(share*s.budget.Seconds()-s.measured.Seconds())
	}
	return s.concurrency * share / max(s.budgetShare(), 0.01)
}

// A round is what a limiter has seen since its last decision.
type round struct {
	start   time.Time
	samples []sample

	arrived   int // requests that came
	foundFull int // those of them that found every slot taken
	released  int // requests that gave up a slot
}

// isFull reports whether the limit is holding requests back: a tenth of the arrivals found no free slot.
func (r *round) isFull() bool { return r.foundFull > 0 && r.foundFull*10 >= r.arrived }

func (r *round) add(s sample) {
	if len(r.samples) == maxSamples {
		r.samples = slices.Delete(r.samples, 0, maxSamples/2)
	}
	r.samples = append(r.samples, s)
}

// urgentSamples returns the latest samples if so many were late that the round should end at once,
// and otherwise nil. A gate that is already shedding needs less evidence. One long prompt delays all
// that start just after it, so the late ones must not be a single clump, unless they are all there is.
func (r *round) urgentSamples(lateThreshold float64) []sample {
	recent, needed := minSamples, minSamples/2
	if r.isFull() {
		recent, needed = 10, 6
	}
	latest := r.samples[max(len(r.samples)-recent, 0):]
	var late int
	var first, last time.Time
	for _, s := range latest {
		if s.budgetShare() <= lateThreshold {
			continue
		}
		late++
		if first.IsZero() || s.granted.Before(first) {
			first = s.granted
		}
		if s.granted.After(last) {
			last = s.granted
		}
	}
	if late < needed || last.Sub(first) < minRound && late < len(latest) {
		return nil
	}
	return latest
}

// A summary is what some samples say about the limit.
type summary struct {
	samples     int
	concurrency float64 // their mean
	median, p90 float64 // of their budgetShare

	// late counts the late samples that a lower limit could have saved, and lateShare is their share.
	late      int
	lateShare float64

	lateConcurrency float64 // the concurrency above which the median one of those is late
	safeConcurrency float64 // the concurrency at which 90% of the timely ones would still have a margin
}

// summarize sums up at least one sample. Those with a budgetShare above lateThreshold were late.
func summarize(samples []sample, lateThreshold, rate float64) summary {
	sum := summary{samples: len(samples)}
	shares := make([]float64, len(samples))
	for i, s := range samples {
		shares[i] = s.budgetShare()
		sum.concurrency += s.concurrency / float64(len(samples))
	}
	sum.median, sum.p90 = quantileOf(shares, 0.5), quantileOf(shares, 0.9)

	// Load slows all requests. So one that is far past its budget while the typical one is quick is
	// late for reasons of its own, such as its length, and a lower limit would not have saved it.
	savable := lateThreshold + sum.median/4
	var late, safe []float64 // concurrencies
	for _, s := range samples {
		share := s.budgetShare()
		switch {
		case share <= lateThreshold:
			safe = append(safe, s.concurrencyFor(0.8*lateThreshold, rate))
		case share <= savable || sum.median > lateThreshold:
			late = append(late, max(s.concurrencyFor(lateThreshold, rate), s.concurrency/2))
		}
	}
	sum.late = len(late)
	sum.lateShare = float64(len(late)) / float64(len(samples))
	sum.lateConcurrency = quantileOf(late, 0.5)
	sum.safeConcurrency = quantileOf(safe, 0.1)
	return sum
}

// quantileOf sorts values and returns a quantile of them, or 0 if there are none.
func quantileOf(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}
