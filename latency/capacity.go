package latency

import (
	"cmp"
	"errors"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// Plan is [capacity.NewPlan] with the Snapshot's figures for those that cfg leaves at zero,
// unless cfg has a Trace to take them from:
//
//   - PeakQPS is the arrivals in the busiest second, or their mean rate where that is unknown, as
//     after a merge; the plan then warns of it. Requests that were shed count, since they are demand too.
//   - MeanService and P99Service are those of the queue-excluded totals.
//   - Variability comes from the spread of those totals, and assumes Poisson arrivals.
//   - SustainedQPS is the Timeline's highest rate over about twice the mean service time, if its
//     steps are that fine.
//
// The plan warns if the sampled requests took longer when more ran beside them. For the slots it treats
// the busiest second as if it lasted, so for short bursts it asks for more than a replay would.
func (s *Snapshot) Plan(cfg capacity.PlanConfig) (*capacity.Plan, error) {
	if cfg.Trace != nil {
		return capacity.NewPlan(cfg)
	}
	ownPeak := cfg.PeakQPS == 0
	cfg.PeakQPS = cmp.Or(cfg.PeakQPS, s.Rates.Peak, s.Rates.Offered())
	if cfg.PeakQPS == 0 {
		return nil, errors.New("latency: the Snapshot has no arrivals to plan from, and PeakQPS is 0")
	}
	if service := s.Select("", "").QueueExcluded.Total; service.Mean() > 0 {
		p99, _ := service.Quantile(0.99) // This cannot fail, since the sketch has values.
		cfg.MeanService, cfg.P99Service = cmp.Or(cfg.MeanService, service.Mean()), cmp.Or(cfg.P99Service, p99)
		cfg.Variability = cmp.Or(cfg.Variability, (1+squaredCV(service))/2)
	}
	if ownPeak && cfg.SustainedQPS == 0 {
		cfg.SustainedQPS, cfg.SustainedFor = s.sustained(cfg.MeanService)
	}
	plan, err := capacity.NewPlan(cfg)
	if err != nil {
		return nil, err
	}
	if ownPeak {
		plan.Warnings = append(plan.Warnings, s.loadWarnings()...)
	}
	if ownPeak && s.Rates.Peak == 0 {
		plan.Warnings = append(plan.Warnings, "The busiest second is unknown, as it is after a merge, so this plan is for the mean rate "+
			"and has no room for peaks. Give the peak QPS.")
	}
	if warning, found := s.slowdown(); found {
		plan.Warnings = append(plan.Warnings, warning)
	}
	return plan, nil
}

// loadWarnings returns the reasons not to trust the Snapshot's offered load.
func (s *Snapshot) loadWarnings() []string {
	if s.Anomalies[UnevenPeriods] > 0 {
		return []string{"The load is understated, since it comes from a sum of snapshots that cover different times."}
	}
	if s.Rates.Period() <= 0 && len(s.Series) > 0 {
		return []string{"The load is unknown, since the requests span no time."}
	}
	return nil
}

// squaredCV returns variance / mean² of a sketch whose mean is above 0.
func squaredCV(s *quantile.Sketch) float64 {
	sum := float64(s.Zeros())
	for b := range s.Buckets() {
		lo, hi := b.Bounds()
		off := (float64(lo)+float64(hi))/2/float64(s.Mean()) - 1
		sum += float64(b.Count) * off * off
	}
	return sum / float64(s.Count())
}

// Usage compares the offered load with maxQPS, the rate that the service is known to hold. Its
// trend is that of the requests that ended in each step of the Timeline. Use [Recorder.Recent]
// for the present load, and [Recorder.Snapshot] for the long trend.
func (s *Snapshot) Usage(maxQPS float64) (capacity.Usage, error) {
	live := capacity.Live{Capacity: maxQPS, Offered: s.Rates.Offered(), InFlight: s.Rates.MeanInFlight()}
	all := s.Select("", "")
	if n := all.Outcomes.Total(); n > 0 {
		live.MeanLatency = nanos.FromSeconds(all.busySeconds() / float64(n))
	}
	for _, p := range s.Timeline {
		whole := !p.Start.Before(s.Rates.Start) && !p.End.After(s.Rates.End)
		if whole && p.step() > 0 {
			live.History = append(live.History, capacity.Reading{At: p.End, QPS: float64(p.Ended) / p.step().Seconds()})
		}
	}
	usage, err := capacity.Assess(live)
	if err != nil {
		return usage, err
	}
	usage.Warnings = s.loadWarnings()
	return usage, nil
}

// busySeconds adds up the totals of all requests, whatever their outcome.
func (s *Series) busySeconds() float64 { return s.Total.SumSeconds() + s.Failed.SumSeconds() }

// CheckRun returns the requests that [Snapshot.Select] picks as a run for package check. It lasts
// the Snapshot's whole period and has no history: one block, and each gauge's present reading as
// its peak. For drift, peaks and a regression test that allows for queueing, make a
// [check.Collector] one of the Recorder's sinks instead. Unlike there, TPOT includes cold starts.
func (s *Snapshot) CheckRun(op, model string) *check.Run {
	series := s.Select(op, model)
	ok, canceled := series.Outcomes[span.OK], series.Outcomes[span.Canceled]
	run := &check.Run{
		Elapsed: s.Rates.Period(), Cold: series.Cold.Total, Canceled: canceled, Gauges: map[string]check.Gauge{},
		Blocks: []check.Block{{
			OK: ok, Failed: series.Outcomes.Total() - ok - canceled,
			Total: series.Steady.Total, TTFT: series.Steady.TTFT, TPOT: series.TPOT,
		}},
	}
	if run.Elapsed > 0 {
		run.Concurrency = series.busySeconds() / run.Elapsed.Seconds()
		// A series does not keep the timeouts' totals apart, so they are taken for its slowest failures.
		stuck := min(series.Failed.SumSeconds(), float64(series.Outcomes[span.Timeout])*series.Failed.Max().Seconds())
		run.Stuck = stuck / run.Elapsed.Seconds()
	}
	for _, g := range s.Gauges {
		run.Gauges[g.Name] = check.Gauge{Peak: g.Max}
	}
	return run
}
