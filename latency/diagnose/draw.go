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

// This file makes the requests that WhatIf simulates when the sample does not hold them all.
//
// A p99 from 512 sampled requests rests on five of them, and can be far off, but a series' sketches
// count every request. So the sample says only how a request's time is divided among stages. Its
// requests are weighted until they roughly agree with the sketches, as a survey is raked. Each is then
// copied many times, and the copies are stretched so that their percentiles are those of the sketches.

// A draw is one simulated request: a copy of a sampled request, with its times stretched.
type draw struct {
	request int     // the index in the sample
	stretch phases  // by which each phase of its working time is multiplied
	queue   float64 // its queue time, in nanoseconds
}

// asRecorded returns the draw that is a sampled request itself.
func asRecorded(sample []*span.Record, i int) draw {
	return draw{i, phases{1, 1, 1}, float64(sample[i].Waited(span.QueueTime))}
}

// A donor is a sampled request that draws are copied from. Its weight is the share of its series that it stands
// for.
type donor struct {
	request int
	weight  float64
}

// A marginal is the distribution of one measure, both in a series' sketch and among its donors.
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

// A stratum is the donors in one band of a measure, with the share of the series' requests that lie in that band.
type stratum struct {
	donors []int
	share  float64
}

// strata groups the donors by bands of the measure, two bands to a doubling. The last stratum has the donors that
// lack the measure. A request in a band with no donor counts for the nearest band that has one.
func (m *marginal) strata(requests uint64) (list []stratum) {
	band := func(d time.Duration) float64 { return math.Floor(2 * math.Log2(float64(max(d, m.sketch.Mean()/4, 1)))) }
	having := min(ratio(m.sketch.Count(), requests), 1) // the share of requests that have the measure
	below, from := 0.0, 0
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

// rake scales the donors' weights so that each stratum in turn has its share. Strata of different measures
// overlap, so it repeats that until all fit about equally well (iterative proportional fitting).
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

// spread deals out evenly spaced quantiles of the sketch to the donors, the lowest to the fastest donor. Donor i
// gets counts[i] of them, or none if it lacks the measure.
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
		if s.Name != span.Other { // "other" may stand for many stages
			strata = append(strata, stage(s.Name).strata(series.Outcomes.Total())...)
		}
	}
	rake(donors, slices.Concat(strata, ttft.strata(series.Outcomes.Total()), total.strata(series.Outcomes.Total())))

	// Each donor gets draws in proportion to its weight. What is rounded off carries over to the next.
	counts, due := make([]int, len(donors)), 0.5
	for i, d := range donors {
		due += d.weight * n
		counts[i] = int(due)
		due -= float64(counts[i])
	}
	totals, ttfts, queues := total.spread(counts), ttft.spread(counts), stage(span.Queue).spread(counts)
	for i, donor := range donors {
		rec := sample[donor.request]
		// Each draw is stretched so that its TTFT and its total are the quantiles that it was dealt.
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
