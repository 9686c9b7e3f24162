package diagnose

import (
	"math"
	"math/rand/v2"

	"github.com/inferlat/inferlat/internal/queueing"
	"github.com/inferlat/inferlat/latency"
)

// noSlot stands in for the slot time of a request that was rejected, and so held none.
const noSlot = -1

// waitsFor runs requests through slots, first come first served, and returns their waits. An
// arrival that is earlier than the one before begins a new run, with every slot free.
func waitsFor(slots int, arrivals, holds []float64) []float64 {
	free := make(queueing.Slots, min(slots, len(arrivals)))
	waits := make([]float64, len(arrivals))
	for i, arrival := range arrivals {
		if i > 0 && arrival < arrivals[i-1] {
			clear(free)
		}
		if holds[i] != noSlot {
			waits[i] = free.Take(arrival, holds[i])
		}
	}
	return waits
}

// An arrivalModel makes up arrival times for the draws, since a sample has lost the real ones. Their rate follows
// the timeline, and their gaps have a Weibull distribution.
type arrivalModel struct {
	times, counts []float64 // so many requests had arrived by each time
	logGaps       []float64 // of a Poisson process
}

func newArrivalModel(snap *latency.Snapshot, n int, rng *rand.Rand) *arrivalModel {
	timeline, period := snap.Timeline, snap.Rates
	t := &arrivalModel{times: []float64{0}, counts: []float64{0}, logGaps: make([]float64, n)}
	for i := range t.logGaps {
		t.logGaps[i] = math.Log(rng.ExpFloat64())
	}
	// The timeline counts requests as they end. In an overload they came faster than that, by as
	// much as their queue time grew.
	for i := range timeline {
		p, waited := &timeline[i], timeline[i].MeanQueueTime()
		if i+1 < len(timeline) && timeline[i+1].Ended > 0 {
			waited = waited/2 + timeline[i+1].MeanQueueTime()/2
		}
		end := p.End.Sub(timeline[0].Start)
		if period.Period() > 0 { // the first and last steps reach outside it
			end = min(p.End.Sub(period.Start), period.Period())
		}
		t.times = append(t.times, max(float64(end)-float64(waited), t.times[i]))
		t.counts = append(t.counts, t.counts[i]+float64(p.Ended))
	}
	keep := append(t.rateChanges(0, len(timeline)), len(timeline))
	for i, at := range keep {
		t.times[i], t.counts[i] = t.times[at], t.counts[at]
	}
	t.times, t.counts = t.times[:len(keep)], t.counts[:len(keep)]
	return t
}

// rateChanges returns the step from, and the steps before to at which the rate changes by more than chance: by a
// Kolmogorov-Smirnov distance from a steady rate that 1 in 1,000 would show. Between them the rate is taken as
// steady, since the random gaps add the timeline's noise again.
func (t *arrivalModel) rateChanges(from, to int) []int {
	n := t.counts[to] - t.counts[from]
	widest, at := 0.0, from
	for i := from + 1; i < to; i++ {
		steady := t.counts[from] + n*ratio(t.times[i]-t.times[from], t.times[to]-t.times[from])
		gap := math.Abs(t.counts[i] - steady)
		if gap > widest {
			widest, at = gap, i
		}
	}
	if widest <= 1.95*math.Sqrt(n) {
		return []int{from}
	}
	return append(t.rateChanges(from, at), t.rateChanges(at, to)...)
}

// arrivals returns a time for each draw. At a burstiness of 0 they are evenly spaced, at 1 they are
// a Poisson process, and above that they come in clumps. If there are more draws than there were
// requests the period is run several times, and if there are fewer it is shortened.
func (t *arrivalModel) arrivals(burstiness float64) []float64 {
	requests, all := t.counts[len(t.counts)-1], make([]float64, len(t.logGaps))
	if requests == 0 {
		return all
	}
	runs := max(int(math.Round(float64(len(all))/requests)), 1)
	for r := range runs {
		from, to := r*len(all)/runs, (r+1)*len(all)/runs
		run, sum := all[from:to], 0.0
		for i := range run {
			sum += math.Exp(burstiness * t.logGaps[from+i])
			run[i] = sum
		}
		step := 1
		for i := range run {
			count := min(run[i]/sum*requests, requests)
			for t.counts[step] < count || t.counts[step] == 0 {
				step++
			}
			within := ratio(count-t.counts[step-1], t.counts[step]-t.counts[step-1])
			run[i] = min(t.times[step-1]+within*(t.times[step]-t.times[step-1]), t.times[step]) * float64(len(run)) / requests
		}
	}
	return all
}

// fit returns the arrivals with the burstiness at which the mean wait comes nearest to want.
func (t *arrivalModel) fit(want float64, meanWait func(arrivals []float64) float64) []float64 {
	// With no queue, or in an overload, the wait says next to nothing about the burstiness.
	poisson := t.arrivals(1)
	usual := meanWait(poisson)
	if usual == want || usual > 0 && meanWait(t.arrivals(0)) > 0.8*usual {
		return poisson
	}
	lo, hi := 0.0, 3.0
	for range 9 {
		mid := (lo + hi) / 2
		if meanWait(t.arrivals(mid)) <= want {
			lo = mid
		} else {
			hi = mid
		}
	}
	return t.arrivals(lo)
}
