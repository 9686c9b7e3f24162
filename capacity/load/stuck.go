package load

import (
	"time"

	"github.com/inferlat/inferlat/span"
)

// A hang hides in two ways. A warm-up request reaches no objective, however long it stays. And a
// worker of a closed loop sends nothing while it hangs, so a hang that costs half of the load counts
// as one bad request among thousands. These constants say when requests are taken to be stuck.
const (
	// No request is stuck unless it was in flight for this long after the warm-up.
	shortestHang = time.Second

	// A request that lasts for half of the period is stuck if it timed out, or if it made no
	// progress for this many times the p90 of the ok requests.
	stuckFactor = 10

	// Requests that time out are also stuck if they add up to this share of all time in flight.
	stuckShare = 0.25
)

// A suspect is a request that may turn out to have been stuck, once the run is over and shows
// what is usual.
type suspect struct {
	inPeriod time.Duration // how long it was in flight within the period
	silence  time.Duration // its longest time without progress
	timedOut bool
	warmup   *span.Record // set for a warm-up request, which no sink has seen
}

// A hangDetector gathers what it takes to tell which requests of a run were stuck.
type hangDetector struct {
	suspects []suspect // each worker adds at most one from the warm-up, and two after it

	// These count the timeouts of a closed loop that were too short to be suspects, and add up their time.
	timeouts     uint64
	timeoutsBusy time.Duration
}

// addWarmup takes a warm-up request that was in flight for some of the period.
func (h *hangDetector) addWarmup(rec *span.Record, inPeriod time.Duration) {
	if inPeriod >= shortestHang {
		h.suspects = append(h.suspects, suspect{inPeriod, silence(rec), rec.Outcome == span.Timeout, rec.Clone()})
	}
}

// addMeasured takes a measured request of a closed loop whose period is at most limit.
func (h *hangDetector) addMeasured(rec *span.Record, inPeriod, limit time.Duration) {
	timedOut := rec.Outcome == span.Timeout
	switch {
	case inPeriod < shortestHang:
	case inPeriod >= limit/2:
		h.suspects = append(h.suspects, suspect{inPeriod: inPeriod, silence: silence(rec), timedOut: timedOut})
	case timedOut:
		h.timeouts++
		h.timeoutsBusy += inPeriod
	}
}

// stuck returns the number of stuck requests, and the Records of those that are from the warm-up.
// The requests of the run were in flight for busy seconds in all, and usual is the p90 of the ok ones.
func (h *hangDetector) stuck(period, usual time.Duration, busy float64) (n uint64, warmup []*span.Record) {
	lostToTimeouts := h.timeoutsBusy.Seconds()
	for _, s := range h.suspects {
		if s.timedOut {
			lostToTimeouts += s.inPeriod.Seconds()
		}
	}
	timeoutsStuck := lostToTimeouts >= stuckShare*busy
	if timeoutsStuck {
		n = h.timeouts
	}
	for _, s := range h.suspects {
		stalled := usual > 0 && s.silence/stuckFactor > usual
		long := s.inPeriod >= period/2 && (s.timedOut || stalled)
		if long || s.timedOut && timeoutsStuck {
			n++
			if s.warmup != nil {
				warmup = append(warmup, s.warmup)
			}
		}
	}
	return n, warmup
}

// silence returns the longest time in which a request showed no progress.
func silence(rec *span.Record) time.Duration {
	first, streamed := rec.TTFT()
	if !streamed {
		return rec.Total
	}
	gap, _ := rec.LongestGap()
	last, _ := rec.LastChunk()
	return max(first, gap, rec.Total-last)
}
