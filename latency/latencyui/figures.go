package latencyui

import (
	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A figure is one of the large numbers under the headline.
type figure struct {
	Name, Value, Note, Tone string
	Tag                     string // set if the pick does not narrow it; see pick.wholeProcess
}

// figures returns the large numbers. They are those of the picked requests, except for the ones that a Snapshot
// has only for the whole process.
func figures(snap *latency.Snapshot, picked *pick, capacityQPS float64) (list []figure) {
	s := picked.narrowest()
	for _, m := range keyMeasures() {
		sketch := m.In(s)
		if sketch.Count() > 0 {
			list = append(list, figure{Name: capitalized(m.Label) + " p99", Value: percentile(sketch, tailFrom), Note: "p50 " + percentile(sketch, 0.5)})
		}
	}
	rates := snap.Rates
	ended, ok := s.Outcomes.Total(), s.Outcomes[span.OK]
	if !picked.active && rates.Ended > 0 {
		ended, ok = rates.Ended, rates.OK
	}
	if ended > 0 {
		success := figure{Name: "Success", Value: text.Percent(float64(fractionOf(ok, ended))), Note: withCommas(ended-ok) + " of " + withCommas(ended) + " not ok"}
		if len(snap.Overdue) > 0 {
			success.Tone, success.Note = toneNone, success.Note+", of those that ended"
		}
		list = append(list, success)
	}
	list = append(list, hiddenBySuccess(snap, picked)...)
	if rates.Period() <= 0 {
		return list
	}

	qps := figure{Name: "QPS", Value: text.Number(float64(ok) / rates.Period().Seconds()), Note: "ok requests"}
	if !picked.active {
		qps.Note = joined(", ", when(len(snap.Objectives) > 0, text.Number(snap.Goodput())+" good"), text.Number(rates.Offered())+" offered")
	}
	list = append(list, qps)
	level, err := capacity.LevelOf(rates.Offered(), capacityQPS)
	if err == nil {
		list = append(list, figure{
			Name: "Mean load", Value: text.Percent(rates.Offered() / capacityQPS), Tag: picked.wholeProcess(),
			Note: joined(", ", "of "+text.Number(capacityQPS)+" QPS", when(rates.Peak > 0, "peak "+text.Number(rates.Peak))),
			Tone: map[capacity.Level]string{capacity.Orange: toneWarn, capacity.Red: toneBad}[level],
		})
	}
	inFlight := figure{Name: "In flight", Value: withCommas(rates.InFlight), Note: "mean " + text.Number(rates.MeanInFlight()), Tag: picked.wholeProcess()}
	stuck, anyStuck := snap.Stuck()
	if anyStuck {
		inFlight.Note, inFlight.Tone = withCommas(stuck.Requests)+" stuck", toneBad
	}
	return append(list, inFlight)
}

// hiddenBySuccess returns figures for fallbacks and deferred jobs. The success rate counts those requests as ok,
// although their callers may not agree.
func hiddenBySuccess(snap *latency.Snapshot, picked *pick) (list []figure) {
	fallback := picked.sum.Symptom(slo.Fallback)
	if fallback.Bad > 0 {
		list = append(list, figure{
			Name: "Fallback", Value: badShare(fallback), Note: withCommas(fallback.Bad) + " of " + counted(fallback.Total(), "request"),
			Tone: toneWarn, Tag: picked.allGroups(),
		})
	}
	jobs := snap.Symptom(slo.DeferredFailed)
	if jobs.Total() > 0 {
		list = append(list, figure{
			Name: "Deferred jobs failed", Value: badShare(jobs), Note: withCommas(jobs.Bad) + " of " + withCommas(jobs.Total()),
			Tone: when(jobs.Bad > 0, toneBad), Tag: picked.wholeProcess(),
		})
	}
	return list
}

// keyMeasures returns the measures that have a large number, and columns in the tables of series and groups.
func keyMeasures() (list []latency.Measure) {
	for _, name := range []string{"ttft", "total", "tpot"} {
		m, _ := latency.MeasureNamed(name)
		list = append(list, m)
	}
	return list
}

// percentile spells a quantile of a sketch, or returns "" if the sketch is empty.
func percentile(s *quantile.Sketch, q float64) string {
	d, err := s.Quantile(q)
	return durationIf(d, err == nil)
}
