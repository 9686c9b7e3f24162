package capacity

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// maxErlangs bounds the model's work, which is linear in the load.
const maxErlangs = 1e7

// Erlang is the Erlang C (M/M/c) model of slots behind one first-come-first-served queue.
//
// It assumes Poisson arrivals at a steady rate, exponential service times that do not grow with
// load, and that nobody gives up. Real traffic comes in bursts, which can need several times the
// slots: check with a [Trace].
type Erlang struct {
	QPS         float64       // arrivals
	MeanService time.Duration // how long a request holds a slot

	// Variability is the Allen-Cunneen correction, (Ca² + Cs²) / 2, where Ca and Cs are the
	// coefficients of variation of the gaps between arrivals and of service times. It multiplies
	// every wait. Zero means 1, plain Erlang C. The correction is an approximation for the mean,
	// rougher for quantiles, and blind to bursts that last.
	Variability float64
}

// load returns the mean number of busy slots.
func (e Erlang) load() (float64, error) {
	err := cmp.Or(atLeast("QPS", e.QPS, 0), positive("mean service time", e.MeanService),
		atLeast("variability", e.Variability, 0))
	if err != nil {
		return 0, err
	}
	load := e.QPS * e.MeanService.Seconds()
	if load > maxErlangs {
		return 0, fmt.Errorf("capacity: QPS x mean service time is %g, want at most %g", load, maxErlangs)
	}
	return load, nil
}

// Waits predicts the queueing at a number of slots. It is an error if the load fills them,
// because the queue then grows without end.
func (e Erlang) Waits(slots int) (Waits, error) {
	load, err := e.load()
	err = cmp.Or(err, positive("slots", slots))
	if err != nil {
		return Waits{}, err
	}
	least := fewestStableSlots(load)
	if slots < least {
		return Waits{}, fmt.Errorf("capacity: %v QPS of %v each overloads %s, want at least %d",
			e.QPS, e.MeanService, text.Count(slots, "slot"), least)
	}
	m := e.solve(load, slots, erlangB(load, slots))
	return Waits{
		Slots:       slots,
		Utilization: load / float64(slots),
		Queued:      m.queued,
		Mean:        nanos.Round(m.queued * m.wait),
		wait:        checkingQuantile(m.waitQuantile),
		response:    checkingQuantile(m.responseQuantile),
	}, nil
}

// Slots returns the fewest slots for which quantile q of the wait is at most maxWait.
func (e Erlang) Slots(q float64, maxWait time.Duration) (int, error) {
	load, err := e.load()
	err = cmp.Or(err, fraction("quantile", q), atLeast("longest wait", maxWait, 0))
	if err != nil {
		return 0, err
	}
	slots := fewestStableSlots(load)
	b := erlangB(load, slots)
	for e.solve(load, slots, b).waitQuantile(q) > maxWait {
		slots++
		b = nextErlangB(load, slots, b)
	}
	return slots, nil
}

// fewestStableSlots returns the fewest slots that a load does not fill.
func fewestStableSlots(load float64) int { return int(exact.Floor(load)) + 1 }

// erlangB returns the chance that all slots are busy if nobody queues. The recurrence stays in
// [0, 1], where the textbook's factorials overflow at 171 slots.
func erlangB(load float64, slots int) float64 {
	b := 1.0
	for n := range slots {
		b = nextErlangB(load, n+1, b)
		if b < 1e-300 {
			return 0
		}
	}
	return b
}

// nextErlangB returns Erlang B for a number of slots, given b, its value for one slot fewer.
func nextErlangB(load float64, slots int, b float64) float64 {
	return load * b / (float64(slots) + load*b)
}

// A solvedQueue is the M/M/c model at one number of slots. Times are in nanoseconds.
type solvedQueue struct {
	queued  float64 // the chance of waiting
	wait    float64 // the mean wait of those who do, which is exponential
	service float64 // the mean service time
}

// solve returns the model at a number of slots, given b, their Erlang B.
func (e Erlang) solve(load float64, slots int, b float64) solvedQueue {
	n, service := float64(slots), float64(e.MeanService)
	return solvedQueue{
		queued:  n * b / (n - load*(1-b)),
		wait:    min(cmp.Or(e.Variability, 1)*service/(n-load), 1e300),
		service: service,
	}
}

func (m solvedQueue) waitQuantile(q float64) time.Duration {
	return nanos.Round(m.wait * max(0, math.Log(m.queued/(1-q))))
}

func (m solvedQueue) responseQuantile(q float64) time.Duration {
	return time.Duration(stats.Search(0, math.MaxInt64, func(t uint64) bool { return m.slowerThan(float64(t)) <= 1-q }))
}

// slowerThan returns the share of responses that take more than t. Expm1 keeps it accurate where
// the two exponentials have nearly the same mean.
func (m solvedQueue) slowerThan(t float64) float64 {
	overlap := t
	gap := math.Abs(1/m.wait - 1/m.service)
	if gap > 0 {
		overlap = -math.Expm1(-gap*t) / gap
	}
	return math.Exp(-t/m.service) + m.queued*overlap/m.service*math.Exp(-t/max(m.wait, m.service))
}

// checkingQuantile returns f with a check that its quantile is at least 0 and below 1.
func checkingQuantile(f func(float64) time.Duration) quantileFunc {
	return func(q float64) (time.Duration, error) {
		if err := fraction("quantile", q); err != nil {
			return 0, err
		}
		return f(q), nil
	}
}
