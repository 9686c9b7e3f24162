package diagnose

import (
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A simulation is the result of running a model's draws.
type simulation struct {
	total, ttft Percentiles
	meanWait    float64
	tallies     [][2]slo.Tally // by objective: end to end, and queue-excluded
}

func (m *model) simulate(c Change) simulation {
	waits, work := m.waits(c), m.workAfter(c)
	var total, ttft quantile.Sketch
	sums := make([]float64, len(waits))
	for i, d := range m.draws {
		sums[i] = waits[i].sum()
		rec := m.sample[d.request]
		if !m.picks(rec) {
			continue
		}
		times := work[d.request].times(d.stretch).plus(1, waits[i])
		if rec.Outcome == span.OK {
			total.Add(nanos.Round(times.sum()))
		}
		if _, ok := rec.TTFT(); ok {
			ttft.Add(nanos.Round(times[untilFirst]))
		}
	}
	s := simulation{total: percentiles(&total), ttft: percentiles(&ttft), meanWait: stats.Mean(sums)}
	for _, status := range m.snap.Objectives {
		s.tallies = append(s.tallies, m.judge(status.Objective, c, work, waits))
	}
	return s
}

// waits returns the queue time of each draw, in the phases in which its request waited.
func (m *model) waits(c Change) []phases {
	var lengths []float64
	var scale float64
	if m.arrivals != nil {
		lengths = waitsFor(m.cfg.Slots, m.arrivals, m.slotTimes(c))
		// What the model misses of a long queue says little about a short one.
		scale = min(m.waitScale, math.Pow(m.waitScale, shareLeft(m.fullScale, stats.Mean(lengths))))
	}
	shapes := make([]phases, len(m.sample))
	for i, rec := range m.sample {
		waited := phasesOf(rec, rec.Excluding(0)).plus(-1, phasesOf(rec, rec.Excluding(span.QueueTime)))
		shapes[i] = phases{untilFirst: 1}
		if waited.sum() > 0 {
			shapes[i] = phases{}.plus(1/waited.sum(), waited)
		}
	}
	kept := 1.0
	if slices.Contains(c.Stages, span.Queue) {
		kept = 1 / c.Speedup
	}
	waits := make([]phases, len(m.draws))
	for i, d := range m.draws {
		length := d.queue * kept
		if m.arrivals != nil && m.sample[d.request].Outcome != span.Rejected {
			length = lengths[i] * scale
		}
		waits[i] = phases{}.plus(length, shapes[d.request])
	}
	return waits
}

// judge tallies the draws against an objective in both views.
func (m *model) judge(o slo.Objective, c Change, work, waits []phases) (tallies [2]slo.Tally) {
	for view := range tallies {
		in := o
		in.ExcludeQueue = view == 1
		// As in a Status, network time stays in the end-to-end view unless that is binding.
		in.ExcludeNetwork = o.ExcludeNetwork && (in.ExcludeQueue || !o.ExcludeQueue)
		trials := make([]judgedRequest, len(m.sample))
		for i, rec := range m.sample {
			trials[i] = m.judgeRequest(in, c, rec, work[i])
		}
		for i, d := range m.draws {
			t := &trials[d.request]
			measured := t.fixed + t.work.times(d.stretch).sum() + t.wait.times(waits[i]).sum()
			switch {
			case t.Verdict == slo.NoData:
			case t.canChange && nanos.Round(measured) <= t.Budget, !t.canChange && t.Verdict == slo.Met:
				tallies[view].Good++
			default:
				tallies[view].Bad++
			}
		}
	}
	return tallies
}

// A judgedRequest is a sampled request as one objective judges it. Its measure after a change is linear in a
// draw's stretch and wait, so the coefficients are worked out once for all the draws that copy it.
type judgedRequest struct {
	slo.Judgment
	canChange  bool // false if it failed or has no such measure, and so keeps its verdict
	fixed      float64
	work, wait phases // the measure is fixed + work x stretch + wait x the draw's wait
}

func (m *model) judgeRequest(o slo.Objective, c Change, rec *span.Record, work phases) judgedRequest {
	t := judgedRequest{Judgment: o.Judge(rec)}
	_, begun := rec.TTFT()
	byFirst := o.Measure == slo.TTFT || o.Measure == slo.ResponseTime && rec.Streamed
	if t.Verdict == slo.NoData || rec.Outcome != span.OK || o.Measure == slo.Availability || byFirst && !begun {
		return t
	}
	t.canChange = true
	var excluded []string
	if o.ExcludeNetwork {
		excluded = []string{span.Network}
		work = m.meter.after(c, rec, excluded...)
	}
	counted := phases{1, 1, 1}
	switch {
	case byFirst:
		counted = phases{untilFirst: 1}
	case o.Measure == slo.TPOT, o.Measure == slo.LongestGap: // these shrink as the stream does
		was := m.meter.outside(rec, excluded)[streaming]
		t.fixed = float64(t.Measured) * (1 + ratio(work[streaming]-was, was))
		return t
	case o.Measure == slo.StageTime && o.Stage != span.Queue:
		others := append([]string{o.Stage}, excluded...)
		was := m.meter.outside(rec, excluded).sum() - m.meter.outside(rec, others).sum()
		t.fixed = float64(t.Measured) + work.sum() - m.meter.after(c, rec, others...).sum() - was
		return t
	case o.Measure == slo.StageTime:
		work = phases{}
	}
	t.work = work.times(counted)
	if !o.ExcludeQueue {
		t.wait = counted
	}
	return t
}

// attainments returns the objectives' measured and predicted attainments.
func (m *model) attainments(after simulation) (measured, predicted []Attainment) {
	for i, status := range m.snap.Objectives {
		if m.baseline.tallies[i][0].Total() == 0 || status.EndToEnd.Total() == 0 {
			continue
		}
		var was, will [2]float64
		for view, tally := range []slo.Tally{status.EndToEnd, status.QueueExcluded} {
			was[view], _ = tally.Attainment()
			from, _ := m.baseline.tallies[i][view].Attainment()
			to, _ := after.tallies[i][view].Attainment()
			// The simulation's error is taken to shrink with the share of bad requests.
			will[view] = min(max(was[view]+(to-from)-(was[view]-from)*(1-shareLeft(1-from, 1-to)), 0), 1)
		}
		measured = append(measured, Attainment{status.Objective.Name, was[0], was[1]})
		predicted = append(predicted, Attainment{status.Objective.Name, will[0], will[1]})
	}
	return measured, predicted
}
