package diagnose

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// numDraws is about how many requests are simulated when the sample does not hold them all.
const numDraws = 1 << 15

// A model simulates the requests of a Snapshot for WhatIf, with or without a change. Times are in nanoseconds.
type model struct {
	cfg         Config
	snap        *latency.Snapshot
	all, picked *latency.Series
	sample      []*span.Record
	complete    bool // the sample holds every request, so they are replayed as they came
	meter       *stageMeter

	draws     []draw
	arrivals  []float64 // by draw; nil if the waits stay as they were
	waitScale float64   // makes the simulated waits as long as the measured ones
	fullScale float64   // the mean simulated wait from which all of waitScale applies

	baseline simulation
	warnings []string
}

func newModel(snap *latency.Snapshot, cfg Config) (*model, error) {
	m := &model{cfg: cfg, snap: snap, picked: snap.Select(cfg.Op, cfg.Model), meter: newStageMeter()}
	m.all = snap.Select("", "")
	if m.all.Kind != m.picked.Kind {
		m.all = snap.SelectCalls("", "")
	}
	m.sample = m.ofKind(snap.Sample())
	m.complete = uint64(len(m.sample)) >= m.all.Outcomes.Total()
	n := m.countSampled(func(rec *span.Record) bool { return rec.Outcome == span.OK })
	if n == 0 {
		return nil, fmt.Errorf("the sample has no ok request with op %q and model %q: %w", cfg.Op, cfg.Model, quantile.ErrEmpty)
	}
	if n < 100 {
		m.warn("it rests on %s, too few for a p99", text.Count(n, "sampled request"))
	}
	shed := ratio(m.all.Outcomes[span.Rejected], m.all.Outcomes.Total())
	if shed >= 0.01 {
		m.warn("%s of requests were rejected and are taken to remain so; a faster service would let more in", text.Percent(shed))
	}
	return m, nil
}

func (m *model) warn(format string, args ...any) {
	m.warnings = append(m.warnings, fmt.Sprintf(format, args...))
}

func (m *model) picks(rec *span.Record) bool {
	return (m.cfg.Op == "" || rec.Op == m.cfg.Op) && (m.cfg.Model == "" || rec.Model == m.cfg.Model)
}

// countSampled counts the picked requests of the sample for which ok holds.
func (m *model) countSampled(ok func(*span.Record) bool) (n int) {
	for _, rec := range m.sample {
		if m.picks(rec) && ok(rec) {
			n++
		}
	}
	return n
}

// calibrate sets the model up to reproduce what was measured.
func (m *model) calibrate() {
	rng := rand.New(rand.NewPCG(1, 1))
	if m.complete {
		for i := range m.sample {
			m.draws = append(m.draws, asRecorded(m.sample, i))
		}
	} else {
		m.stretchSample()
		rng.Shuffle(len(m.draws), func(i, j int) { m.draws[i], m.draws[j] = m.draws[j], m.draws[i] })
	}
	if m.cfg.Slots > 0 {
		m.fitQueue(rng)
	}
	m.baseline = m.simulate(Change{Speedup: 1})
}

// stretchSample gives each series draws in proportion to its requests. The slowest requests join the
// sample at a low weight, in case it has missed their kind.
func (m *model) stretchSample() {
	uniform, requests := len(m.sample), float64(m.all.Outcomes.Total())
	want := min(requests*max(math.Round(numDraws/requests), 1), 2*numDraws) // a whole number of runs of the period
	m.sample = append(m.sample, m.ofKind(slices.Concat(m.snap.Slowest(), m.snap.SlowestTTFT()))...)
	donors := map[seriesKey][]donor{}
	for i, rec := range m.sample {
		d := donor{i, 1}
		if i >= uniform {
			d.weight = 0.1
		}
		if i < uniform || donors[keyOf(rec)] != nil {
			donors[keyOf(rec)] = append(donors[keyOf(rec)], d)
		}
	}
	for i := range m.snap.Series {
		s := &m.snap.Series[i]
		key := seriesKey{s.Op, s.Model, s.Kind}
		if donors[key] != nil {
			n := max(want*float64(s.Outcomes.Total())/requests, 1)
			m.draws = append(m.draws, drawsOf(s, m.sample, donors[key], n)...)
			delete(donors, key)
		}
	}
	for i, rec := range m.sample[:uniform] { // those whose series was folded into "other"
		if donors[keyOf(rec)] != nil {
			m.draws = append(m.draws, slices.Repeat([]draw{asRecorded(m.sample, i)}, int(want)/uniform)...)
		}
	}
}

func (m *model) ofKind(records []*span.Record) []*span.Record {
	return slices.DeleteFunc(records, func(rec *span.Record) bool { return rec.Kind != m.picked.Kind })
}

// fitQueue finds arrivals at which the slots make requests wait as long as they did.
func (m *model) fitQueue(rng *rand.Rand) {
	holds := m.slotTimes(Change{Speedup: 1})
	var measured, working float64
	for i, d := range m.draws {
		if holds[i] != noSlot {
			measured += d.queue / float64(len(holds))
			working += holds[i] / float64(len(holds))
		}
	}
	meanWait := func(arrivals []float64) float64 { return stats.Mean(waitsFor(m.cfg.Slots, arrivals, holds)) }
	if m.complete {
		for _, rec := range m.sample {
			m.arrivals = append(m.arrivals, float64(rec.Start.Sub(m.sample[0].Start)))
		}
	} else {
		m.arrivals = newArrivalModel(m.snap, len(m.draws), rng).fit(measured, meanWait)
	}
	simulated := meanWait(m.arrivals)
	m.waitScale = 1
	m.fullScale = min(simulated, 5*working)
	if _, _, growing := queueGrowth(m.snap.Timeline); growing {
		m.warn("the queue was growing, so waits depend on how long the overload lasts")
	}
	if max(measured, simulated) < working/1000 { // as good as no queue, so nothing to learn from it
		return
	}
	m.waitScale = ratio(measured, simulated)
	if simulated == 0 {
		m.arrivals = nil
	}
	if math.Abs(measured-simulated) > max(min(measured, simulated), working/100) {
		m.warn("%s would give a mean queue time of %s, but it was %s: check Slots and OutsideSlot",
			text.Count(m.cfg.Slots, "slot"), text.Duration(nanos.Round(simulated)), text.Duration(nanos.Round(measured)))
	}
}

// slotTimes returns for how long each draw holds a slot once the change is made.
func (m *model) slotTimes(c Change) []float64 {
	held, holds := m.workAfter(c, m.cfg.OutsideSlot...), make([]float64, len(m.draws))
	for i, d := range m.draws {
		holds[i] = held[d.request].times(d.stretch).sum()
		if m.sample[d.request].Outcome == span.Rejected {
			holds[i] = noSlot
		}
	}
	return holds
}

// workAfter returns each sampled request's working time outside some stages, once the change is made.
func (m *model) workAfter(c Change, outside ...string) []phases {
	times := make([]phases, len(m.sample))
	for i, rec := range m.sample {
		times[i] = m.meter.after(c, rec, outside...)
	}
	return times
}

// predict sets the simulation with the change against the one without it, so that their common
// error cancels and no change predicts what was measured.
func (m *model) predict(c Change) Prediction {
	after := m.simulate(c)
	c.Stages = slices.Clone(c.Stages)
	p := Prediction{Change: c, Warnings: slices.Clone(m.warnings)}
	p.Before.Total, p.Before.TTFT = percentiles(m.picked.Total), percentiles(m.picked.TTFT)

	// The simulation's error is mostly in the queue, so the correction shrinks as the queue does.
	lasting := shareLeft(m.baseline.meanWait, after.meanWait)
	p.After.Total = corrected(p.Before.Total, m.baseline.total, after.total, lasting)
	p.After.TTFT = corrected(p.Before.TTFT, m.baseline.ttft, after.ttft, lasting)
	p.Saved = p.Before.Total.Mean - p.After.Total.Mean
	p.Before.Objectives, p.After.Objectives = m.attainments(after)

	n := m.countSampled(func(rec *span.Record) bool {
		return slices.Contains(c.Stages, span.Other) || slices.ContainsFunc(rec.StageTotals(), func(t span.StageTotal) bool { return slices.Contains(c.Stages, t.Name) })
	})
	if n < minRequests && !m.complete {
		p.Warnings = append(p.Warnings, fmt.Sprintf("those stages are in only %s", text.Count(n, "sampled request")))
	}
	return p
}

// shareLeft returns after / before, but at most 1.
func shareLeft(before, after float64) float64 {
	if after >= before {
		return 1
	}
	return after / before
}

// corrected scales the percentiles that were simulated with a change by the error of the simulation without it.
// lasting is how much of that error is taken to remain, from 0 to 1.
func corrected(measured, before, after Percentiles, lasting float64) Percentiles {
	fix := func(measured, before, after time.Duration) time.Duration {
		if before == 0 {
			return max(measured, after)
		}
		return nanos.Round(float64(after) * math.Pow(ratio(measured, before), lasting))
	}
	return Percentiles{
		fix(measured.P50, before.P50, after.P50), fix(measured.P99, before.P99, after.P99), fix(measured.Mean, before.Mean, after.Mean),
	}
}
