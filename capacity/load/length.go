package load

import "time"

// A server that starts empty takes a request's time to fill, and longer if it batches, since each
// request then slows the others. Until it has filled, it completes less than it is sent and looks
// faster than it is. These constants say how long a run must be, in units of a request's mean time.
const (
	// A run with less than these is too short.
	minWarmup = 1.5
	minPeriod = 3

	// A warm-up that falls short by no more than this share of the period does no harm.
	harmlessShortfall = 0.1

	// Settle chooses these, which leave room for the requests to get slower at the next load.
	settledWarmup = 3
	settledPeriod = 6
)

// maxRepeats is how often Settle repeats the run at one load.
const maxRepeats = 2

// tooShort reports whether a run was over before the server could settle.
func (r *Result) tooShort() bool {
	typical := float64(r.typicalTotal())
	period, warmup := float64(r.Period), float64(r.Warmup)
	if r.Overloaded {
		// A server that is still filling looks overloaded too, and it has filled once requests end.
		return typical > warmup+period/2
	}
	return period < minPeriod*typical || minWarmup*typical-warmup > harmlessShortfall*period
}

// typicalTotal returns how long the run's ok requests take. In an overload most of them have queued for
// ever longer, so it goes by the fastest.
func (r *Result) typicalTotal() time.Duration {
	if r.Overloaded {
		return r.Total.Min()
	}
	return r.Total.Mean()
}

// lengthenedFor returns c with a warm-up and a duration that suit the requests of a run.
func (c Config) lengthenedFor(r *Result) Config {
	typical := min(r.typicalTotal(), c.withDefaults().Timeout, maxTime/settledPeriod)
	c.Warmup = max(c.Warmup, ceilSecond(settledWarmup*typical))
	c.Duration = max(c.withDefaults().Duration, ceilSecond(settledPeriod*typical))
	return c
}

func ceilSecond(d time.Duration) time.Duration {
	return (d + time.Second - 1).Truncate(time.Second)
}
