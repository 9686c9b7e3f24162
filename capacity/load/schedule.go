package load

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
)

// Schedule says when an open loop sends its requests. The zero value is no schedule, which makes
// a closed loop. A Schedule can be copied and reused; [Run] reports a bad argument.
type Schedule struct {
	// arrivals yields times in units of the mean gap, so that dividing by qps gives seconds.
	arrivals iter.Seq[float64]
	qps      float64
	finite   bool  // it is a trace, and so ends by itself
	err      error // a bad argument, for Run to report
}

// Constant sends qps requests a second, evenly spaced.
func Constant(qps float64) Schedule {
	return Schedule{arrivals: func(yield func(float64) bool) {
		for at := 0.0; yield(at); at++ { //nolint:revive // the condition does the work
		}
	}}.WithRate(qps)
}

// Poisson sends qps requests a second on average, as many independent users would.
// The same seed gives the same times.
func Poisson(qps float64, seed uint64) Schedule {
	return Schedule{arrivals: func(yield func(float64) bool) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for at := 0.0; yield(at); {
			at += rng.ExpFloat64()
		}
	}}.WithRate(qps)
}

// Trace repeats recorded arrival times, which must be in order. The first is sent at once, and
// the run ends with the last. [Index] tells each request which one it is.
func Trace(arrivals []time.Duration) Schedule {
	if len(arrivals) < 2 || slices.Min(arrivals) == slices.Max(arrivals) {
		return Schedule{err: fmt.Errorf("load: a trace of %d arrivals has no rate, want at least 2 different times", len(arrivals))}
	}
	if float64(slices.Max(arrivals))-float64(slices.Min(arrivals)) > float64(maxTime) {
		return Schedule{err: fmt.Errorf("load: the trace spans over a year, from %v to %v", slices.Min(arrivals), slices.Max(arrivals))}
	}
	since := func(i int) float64 { return (arrivals[i] - arrivals[0]).Seconds() }
	last := len(arrivals) - 1
	qps := float64(last) / since(last)
	scaled := make([]float64, len(arrivals))
	for i := 1; i <= last; i++ {
		if arrivals[i] < arrivals[i-1] {
			return Schedule{err: fmt.Errorf("load: arrival %d is at %v, want %v or later", i, arrivals[i], arrivals[i-1])}
		}
		scaled[i] = since(i) * qps
	}
	return Schedule{arrivals: slices.Values(scaled), qps: qps, finite: true}
}

// Rate returns the mean number of requests a second.
func (s Schedule) Rate() float64 { return s.qps }

// WithRate returns the same pattern, sped up or slowed down to a mean of qps.
func (s Schedule) WithRate(qps float64) Schedule {
	switch {
	case s.err != nil:
	case s.arrivals == nil:
		s.err = errors.New("load: no schedule, want Constant, Poisson or Trace")
	case !(qps > 0 && qps <= maxRate):
		s.err = fmt.Errorf("load: rate is %v a second, want more than 0 and at most %d", qps, maxRate)
	}
	s.qps = qps
	return s
}

// Burst is a stretch of an open loop in which the schedule runs faster. The zero value is none.
type Burst struct {
	Start  time.Duration // counted from the end of the warm-up
	Length time.Duration
	Factor float64 // the multiple of the schedule's rate, 2 by default
}

// sends yields the planned send times, counted from the start of the warm-up.
func (c Config) sends() iter.Seq[time.Duration] {
	start := (c.Warmup + c.Burst.Start).Seconds()
	length, factor := c.Burst.Length.Seconds(), c.Burst.Factor
	return func(yield func(time.Duration) bool) {
		for arrival := range c.Schedule.arrivals {
			at := arrival / c.Schedule.qps
			squeezed := min(max(at-start, 0), length*factor) // the part of the schedule inside the burst
			at -= squeezed - squeezed/factor
			if at > maxTime.Seconds()*2 {
				return // no warm-up and duration together last this long
			}
			if !yield(nanos.FromSeconds(at)) {
				return
			}
		}
	}
}
