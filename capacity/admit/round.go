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
	untilFirst       bool      // the measure ends at the first chunk
	granted          time.Time // when it got its slot
	concurrency      float64   // the slots in use: at that time if untilFirst, or else on average while it ran
}

// usage returns the share of its budget that the request took. Above 1, it was late.
func (s sample) usage() float64 { return float64(s.measured) / float64(s.budget) }

// concurrencyFor estimates the concurrency at which the request would have had the given usage, on a
// server that ends so many requests a second.
//
// It assumes that the server is saturated, so that its throughput stays the same. By Little's law a
// whole request's time is then proportional to the concurrency, and each further request adds 1/rate
// to the wait for a first chunk. A real server is less sensitive, so the estimate does not overshoot.
func (s sample) concurrencyFor(usage, rate float64) float64 {
	if s.untilFirst {
		return s.concurrency + rate*(usage*s.budget.Seconds()-s.measured.Seconds())
	}
	return s.concurrency * usage / max(s.usage(), 0.01)
}

// A round is what a limiter has seen since its last decision.
type round struct {
	start   time.Time
	samples []sample

	arrived, foundFull, released int
}

// isFull reports whether the limit is holding requests back.
func (r *round) isFull() bool { return r.foundFull > 0 && r.foundFull*10 >= r.arrived }

func (r *round) add(s sample) {
	if len(r.samples) == maxSamples {
		r.samples = slices.Delete(r.samples, 0, maxSamples/2)
	}
	r.samples = append(r.samples, s)
}

// alarming returns the latest samples if so many of them were late that the round should end at once,
// and otherwise nil. A gate that is already shedding needs less evidence. One long prompt delays all
// that start just after it, so the late ones must not be a single clump, unless they are all there is.
func (r *round) alarming(lateAbove float64) []sample {
	recent, needed := minSamples, minSamples/2
	if r.isFull() {
		recent, needed = 10, 6
	}
	latest := r.samples[max(len(r.samples)-recent, 0):]
	var late int
	var first, last time.Time
	for _, s := range latest {
		if s.usage() <= lateAbove {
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
	median, p90 float64 // of their usage

	// late is the count of those that were late and that less load could have saved, and lateShare their share.
	late      int
	lateShare float64

	tooMany float64 // the concurrency above which a typical one of those is late
	safe    float64 // the concurrency at which nine in ten of the others would still have a margin
}

// summarize sums up at least one sample. Those with a usage above lateAbove were late.
func summarize(samples []sample, lateAbove, rate float64) summary {
	sum := summary{samples: len(samples)}
	usages := make([]float64, len(samples))
	for i, s := range samples {
		usages[i] = s.usage()
		sum.concurrency += s.concurrency / float64(len(samples))
	}
	sum.median, sum.p90 = quantileOf(usages, 0.5), quantileOf(usages, 0.9)

	// Load slows all requests. So one that is far past its budget while the typical one is quick is
	// late for reasons of its own, such as its length, and a lower limit would not have saved it.
	savable := lateAbove + sum.median/4
	var tooMany, safe []float64
	for _, s := range samples {
		switch usage := s.usage(); {
		case usage <= lateAbove:
			safe = append(safe, s.concurrencyFor(0.8*lateAbove, rate))
		case usage <= savable || sum.median > lateAbove:
			tooMany = append(tooMany, max(s.concurrencyFor(lateAbove, rate), s.concurrency/2))
		}
	}
	sum.late, sum.lateShare = len(tooMany), float64(len(tooMany))/float64(len(samples))
	sum.tooMany, sum.safe = quantileOf(tooMany, 0.5), quantileOf(safe, 0.1)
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
