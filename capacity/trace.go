package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/queueing"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
)

// An Arrival is one recorded request.
type Arrival struct {
	At      time.Duration // when it came, from any fixed moment
	Service time.Duration // how long it holds a slot, without its wait

	// Shed marks a request that was turned away. It is demand all the same, so it is replayed with the
	// Service of a served request, drawn at random. Its own is ignored.
	Shed bool
}

// A Trace replays recorded traffic through slots behind one first-come-first-served queue.
// It assumes nothing about the arrivals. It does not model the slowdown from batching: a request
// takes its recorded time however many run beside it, so record times at a realistic load.
//
// Make one with [NewTrace]. It is safe for concurrent use.
type Trace struct {
	at      []float64 // nanoseconds from the first arrival, ascending
	service []time.Duration
	served  []int // the indexes of the arrivals that were not shed
}

var errNoArrivals = errors.New("capacity: the trace has no arrivals")

// NewTrace copies the arrivals, which may be in any order.
func NewTrace(arrivals []Arrival) (*Trace, error) {
	if len(arrivals) == 0 {
		return nil, errNoArrivals
	}
	for i, a := range arrivals {
		if a.Shed {
			continue
		}
		if err := atLeast("service time", a.Service, 0); err != nil {
			return nil, fmt.Errorf("%w (arrival %d)", err, i)
		}
	}
	byTime := func(a, b Arrival) int { return cmp.Compare(a.At, b.At) }
	if !slices.IsSortedFunc(arrivals, byTime) {
		arrivals = slices.Clone(arrivals)
		slices.SortStableFunc(arrivals, byTime)
	}
	t := &Trace{at: make([]float64, len(arrivals)), service: make([]time.Duration, len(arrivals))}
	for i, a := range arrivals {
		t.at[i] = float64(uint64(a.At - arrivals[0].At)) // unsigned, since the difference may overflow a Duration
		t.service[i] = a.Service
		if !a.Shed {
			t.served = append(t.served, i)
		}
	}
	if len(t.served) == 0 {
		return nil, errors.New("capacity: every arrival in the trace was shed, so no service time is known")
	}
	rng := rand.New(rand.NewPCG(1, 1)) // the same arrivals always give the same trace
	for i, a := range arrivals {
		if a.Shed {
			t.service[i] = t.service[t.served[rng.IntN(len(t.served))]]
		}
	}
	return t, nil
}

// usable returns an error for a Trace that did not come from NewTrace.
func (t *Trace) usable() error {
	if t == nil || len(t.at) == 0 {
		return errNoArrivals
	}
	return nil
}

// Waits replays the trace through a number of slots.
func (t *Trace) Waits(slots int) (Waits, error) {
	if err := cmp.Or(t.usable(), positive("slots", slots)); err != nil {
		return Waits{}, err
	}
	waits, responses := make([]time.Duration, len(t.at)), make([]time.Duration, len(t.at))
	var queued, waited, work, end float64
	free := t.idleSlots(slots)
	for i, at := range t.at {
		service := float64(t.service[i])
		wait := free.Take(at, service)
		waits[i], responses[i] = nanos.Round(wait), nanos.Round(wait+service)
		if waits[i] > 0 {
			queued++
		}
		waited += wait
		work += service
		end = max(end, at+wait+service)
	}
	return Waits{
		Slots:       slots,
		Utilization: work / float64(slots) / max(end, 1),
		Queued:      queued / float64(len(waits)),
		Mean:        nanos.Round(waited / float64(len(waits))),
		wait:        func(q float64) (time.Duration, error) { return quantile.Exact(waits, q) },
		response:    func(q float64) (time.Duration, error) { return quantile.Exact(responses, q) },
	}, nil
}

// Slots returns the fewest slots for which quantile q of the wait is at most maxWait.
func (t *Trace) Slots(q float64, maxWait time.Duration) (int, error) {
	late, err := t.allowedLate(q, maxWait)
	if err != nil {
		return 0, err
	}
	enough := func(slots uint64) bool { return t.holds(int(slots), 1, maxWait, late) }
	// More slots never lengthen a wait. Doubling first keeps the heap small.
	hi := uint64(1)
	for !enough(hi) {
		hi = min(2*hi, uint64(len(t.at)))
	}
	return int(stats.Search(hi/2+1, hi, enough)), nil
}

// MaxMultiple returns how many times its traffic the slots hold with quantile q of the wait at
// most maxWait, to within 0.01%. Below 1, they do not hold the trace as it is; 0 means that they
// do not hold even a millionth. Traffic is multiplied by playing the trace faster.
//
// It is an error if the trace is so short that the slots hold any multiple.
func (t *Trace) MaxMultiple(slots int, q float64, maxWait time.Duration) (float64, error) {
	late, err := t.allowedLate(q, maxWait)
	err = cmp.Or(err, positive("slots", slots))
	if err != nil {
		return 0, err
	}
	lo, hi := 0x1p-20, 0x1p60
	if t.holds(slots, hi, maxWait, late) {
		return 0, fmt.Errorf("capacity: the trace is too short to find a limit: its %s fit even if they come at once",
			text.Count(len(t.at), "request"))
	}
	if !t.holds(slots, lo, maxWait, late) {
		return 0, nil
	}
	for mid := 1.0; hi > lo*1.0001; mid = math.Sqrt(lo * hi) {
		if t.holds(slots, mid, maxWait, late) {
			lo = mid
		} else {
			hi = mid
		}
	}
	return lo, nil
}

// allowedLate returns how many requests may wait longer than maxWait.
func (t *Trace) allowedLate(q float64, maxWait time.Duration) (int, error) {
	if err := cmp.Or(t.usable(), atLeast("longest wait", maxWait, 0)); err != nil {
		return 0, err
	}
	if !(q >= 0 && q <= 1) {
		return 0, fmt.Errorf("capacity: quantile is %v, want 0 to 1", q)
	}
	return len(t.at) - int(exact.Rank(q, uint64(len(t.at)))), nil
}

// holds reports whether at most late requests wait longer than maxWait when the trace is played at a speed.
func (t *Trace) holds(slots int, speed float64, maxWait time.Duration, late int) bool {
	free := t.idleSlots(slots)
	limit := float64(maxWait) + 0.5 // waits are reported to the nanosecond
	for i, at := range t.at {
		wait := free.Take(at/speed, float64(t.service[i]))
		if wait >= limit {
			late--
			if late < 0 {
				return false
			}
		}
	}
	return true
}

// faster returns the trace with its traffic multiplied.
func (t *Trace) faster(multiple float64) *Trace {
	at := make([]float64, len(t.at))
	for i := range at {
		at[i] = t.at[i] / multiple
	}
	return &Trace{at: at, service: t.service, served: t.served}
}

// peak returns the most arrivals in one second, counting seconds from the first arrival.
func (t *Trace) peak() float64 {
	var peak, count, second float64
	for _, at := range t.at {
		s := math.Floor(at / float64(time.Second))
		if s != second {
			second = s
			count = 0
		}
		count++
		peak = max(peak, count)
	}
	return peak
}

// sustained returns the highest rate of arrivals over any stretch of the given length, or over the
// whole trace if that is shorter, and the length that it used.
func (t *Trace) sustained(over time.Duration) (qps float64, used time.Duration) {
	used = max(min(over, nanos.Round(t.at[len(t.at)-1])), time.Second)
	most, from := 0, 0
	for i, at := range t.at {
		for at-t.at[from] >= float64(used) {
			from++
		}
		most = max(most, i-from+1)
	}
	return float64(most) / used.Seconds(), used
}

// model returns the queue model with the trace's mean rate, service time and variability.
// A trace shorter than a second counts as one second long.
func (t *Trace) model() Erlang {
	var gaps, services stats.Moments
	for i, at := range t.at {
		services.Add(float64(t.service[i]))
		if i > 0 {
			gaps.Add(at - t.at[i-1])
		}
	}
	return Erlang{
		QPS:         float64(len(t.at)) / max(1, t.at[len(t.at)-1]/float64(time.Second)),
		MeanService: nanos.Round(services.Mean()),
		Variability: max((gaps.SquaredCV()+services.SquaredCV())/2, 1e-9), // zero would mean 1
	}
}

// idleSlots returns that many free slots, or one for each arrival if that is fewer.
func (t *Trace) idleSlots(slots int) queueing.Slots {
	return make(queueing.Slots, min(slots, len(t.at)))
}

// slowdown returns a warning if the served requests took longer when more others were served around
// them. It counts arrivals rather than requests in flight, which slow requests would raise by themselves.
func (t *Trace) slowdown() (warning string, found bool) {
	const maxPoints = 20_000
	var service stats.Moments
	for _, i := range t.served {
		service.Add(float64(t.service[i]))
	}
	reach := service.Mean() // arrivals within this time of a request count as its load
	stride := len(t.served)/maxPoints + 1
	var points []stats.Point
	from, to := 0, 0
	for n := 0; n < len(t.served); n += stride {
		at := t.at[t.served[n]]
		for t.at[t.served[from]] < at-reach {
			from++
		}
		for to < len(t.served) && t.at[t.served[to]] <= at+reach {
			to++
		}
		points = append(points, stats.Point{X: float64(to - from), Y: float64(t.service[t.served[n]])})
	}
	return queueing.Slowdown(points)
}
