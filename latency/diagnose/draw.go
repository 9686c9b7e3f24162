package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A p99 from 512 requests rests on five of them, and can be far off. But a series' sketches hold
// every request. So the sampled requests give only the make-up of a request: they are weighted until
// they agree with the sketches in the large, and their draws are stretched to agree in detail.

// A draw is a simulated request: a sampled one, stretched.
type draw struct {
	request int    // the index in the sample
	stretch phases // by which each phase of its working time is multiplied
	queue   float64
}

// asRecorded returns the draw that is a sampled request itself.
func asRecorded(sample []*span.Record, i int) draw {
	return draw{i, phases{1, 1, 1}, float64(sample[i].Waited(span.QueueTime))}
}

// A donor is a sampled request, and the share of its series that it stands for.
type donor struct {
	request int
	weight  float64
}

// A marginal is one measure, as a series' sketch and its donors have it.
type marginal struct {
	sketch *quantile.Sketch
	values []time.Duration // by donor
	order  []int           // the donors that have the measure, by value
}

func newMarginal(all *quantile.Sketch, sample []*span.Record, donors []donor, measure func(*span.Record) (time.Duration, bool)) *marginal {
	m := &marginal{sketch: all, values: make([]time.Duration, len(donors))}
	for i, d := range donors {
		var ok bool
		m.values[i], ok = measure(sample[d.request])
		if ok && all.Count() > 0 {
			m.order = append(m.order, i)
		}
	}
	slices.SortStableFunc(m.order, func(a, b int) int { return cmp.Compare(m.values[a], m.values[b]) })
	return m
}

// A stratum is some donors, and the share of the series that is like them.
type stratum struct {
	donors []int
	share  float64
}

// strata groups the donors by bands of the measure, two to a doubling, and those without it.
// A request in a band with no donor counts for the nearest one.
func (m *marginal) strata(requests uint64) (list []stratum) {
	band := func(d time.Duration) float64 { return math.Floor(2 * math.Log2(float64(max(d, m.sketch.Mean()/4, 1)))) }
	having, below, from := min(ratio(m.sketch.Count(), requests), 1), 0.0, 0
	for i, d := range m.order {
		upTo := 1.0
		if i+1 < len(m.order) {
			v, next := m.values[d], m.values[m.order[i+1]]
			if band(v) == band(next) {
				continue
			}
			upTo, _ = m.sketch.ShareAtOrBelow(nanos.Round(math.Exp2((band(v) + 1 + band(next)) / 4)))
		}
		list = append(list, stratum{m.order[from : i+1], (upTo - below) * having})
		below, from = upTo, i+1
	}
	has := make([]bool, len(m.values))
	for _, d := range m.order {
		has[d] = true
	}
	without := stratum{share: 1 - below*having}
	for d := range has {
		if !has[d] {
			without.donors = append(without.donors, d)
		}
	}
	return append(list, without)
}

// rake scales the weights of each stratum to its share, in turn, until they fit all about as well.
func rake(donors []donor, strata []stratum) {
	for range 20 {
		for _, s := range strata {
			var sum float64
			for _, d := range s.donors {
				sum += donors[d].weight
			}
			for _, d := range s.donors {
				donors[d].weight *= ratio(max(s.share, 1e-9), sum)
			}
		}
	}
}

// spread shares the sketch out among the donors, in their order. Each gets as many evenly spaced
// quantiles as its count, or none if it lacks the measure.
func (m *marginal) spread(counts []int) [][]float64 {
	n := 0
	for _, d := range m.order {
		n += counts[d]
	}
	quantiles := make([]float64, n)
	below, next := float64(m.sketch.Zeros()), 0
	fill := func(v time.Duration) {
		for ; next < n && (float64(next)+0.5)/float64(n)*float64(m.sketch.Count()) <= below; next++ {
			quantiles[next] = float64(v)
		}
	}
	fill(0)
	for b := range m.sketch.Buckets() {
		lo, hi := b.Bounds()
		below += float64(b.Count)
		fill(min(max(lo+(hi-lo)/2, m.sketch.Min()), m.sketch.Max()))
	}
	byDonor := make([][]float64, len(counts))
	for _, d := range m.order {
		byDonor[d], quantiles = quantiles[:counts[d]], quantiles[counts[d]:]
	}
	return byDonor
}

// drawsOf returns about n draws for a series.
func drawsOf(series *latency.Series, sample []*span.Record, donors []donor, n float64) (draws []draw) {
	stage := func(name string) *marginal {
		return newMarginal(series.Stage(name), sample, donors, func(r *span.Record) (time.Duration, bool) { return r.StageTime(name) })
	}
	total := newMarginal(series.QueueExcluded.Total, sample, donors, func(r *span.Record) (time.Duration, bool) {
		return r.Excluding(span.QueueTime).Total(), r.Outcome == span.OK
	})
	ttft := newMarginal(series.QueueExcluded.TTFT, sample, donors, func(r *span.Record) (time.Duration, bool) {
		return r.Excluding(span.QueueTime).TTFT()
	})
	var strata []stratum
	for _, s := range series.Stages {
		if s.Name != span.Other { // which stands for many
			strata = append(strata, stage(s.Name).strata(series.Outcomes.Total())...)
		}
	}
	rake(donors, slices.Concat(strata, ttft.strata(series.Outcomes.Total()), total.strata(series.Outcomes.Total())))

	counts, due := make([]int, len(donors)), 0.5
	for i, d := range donors {
		due += d.weight * n
		counts[i] = int(due)
		due -= float64(counts[i])
	}
	totals, ttfts, queues := total.spread(counts), ttft.spread(counts), stage(span.Queue).spread(counts)
	for i, donor := range donors {
		rec := sample[donor.request]
		work := phasesOf(rec, rec.Excluding(span.QueueTime))
		first, rest := work[untilFirst], work[streaming]+work[afterLast]
		inQueue, _ := rec.StageTime(span.Queue)
		for k := range counts[i] {
			d, newFirst, newRest := asRecorded(sample, donor.request), first, rest
			if ttfts[i] != nil && first > 0 {
				newFirst = ttfts[i][k]
			}
			if totals[i] != nil {
				if rest == 0 || newFirst > totals[i][k] {
					newFirst = totals[i][k]
				}
				newRest = totals[i][k] - newFirst
			}
			d.stretch = phases{ratio(newFirst, first), ratio(newRest, rest), ratio(newRest, rest)}
			if queues[i] != nil {
				d.queue = queues[i][k] * ratio(d.queue, float64(inQueue))
				if inQueue == 0 {
					d.queue = queues[i][k]
				}
			}
			draws = append(draws, d)
		}
	}
	return draws
}
