package catalog

import (
	"maps"
	"strconv"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// The counters that alert rules read.
const (
	Judged     = "slo_requests_total"
	Violations = "slo_violation_total"
)

// perSeries makes a Metric whose first labels name a series.
func perSeries(name string, typ Type, help string, read func(*latency.Series, Emit), labels ...string) Metric {
	return Metric{Name: name, Type: typ, Labels: append([]string{"kind", "op", "model"}, labels...), Help: help, read: func(snap *latency.Snapshot, out Emit) {
		for i := range snap.Series {
			s := &snap.Series[i]
			read(s, func(v Sample, more ...string) { out(v, append([]string{s.Kind.String(), s.Op, s.Model}, more...)...) })
		}
	}}
}

// measures has a metric for each exported row of the tables in package latency.
func measures() (metrics []Metric) {
	for _, m := range latency.Measures() {
		if m.Metric != "" {
			metrics = append(metrics, perSeries(m.Metric, Histogram, m.Help, func(s *latency.Series, out Emit) {
				out(Sample{Sketch: m.In(s), Exemplars: exemplars(s, m.Name)})
			}))
		}
	}
	for _, c := range latency.Counters() {
		if c.Metric != "" {
			metrics = append(metrics, perSeries(c.Metric, Counter, c.Help, func(s *latency.Series, out Emit) { out(count(c.In(s))) }))
		}
	}
	return metrics
}

func latencies() []Metric {
	return []Metric{
		perSeries("stage_duration_seconds", Histogram, "Time in a stage, for each request that had it.",
			func(s *latency.Series, out Emit) {
				for _, stage := range s.Stages {
					out(Sample{Sketch: stage.Time}, stage.Name)
				}
			}, "stage"),
		perSeries("class_queue_duration_seconds", Histogram, "Queue time of each request that had a class.",
			func(s *latency.Series, out Emit) {
				for _, class := range s.Classes {
					out(Sample{Sketch: class.Queue}, class.Name)
				}
			}, "class"),
	}
}

func traffic() []Metric {
	// Zeros are exported too, or rate() would miss the first of each.
	return []Metric{
		perSeries("requests_total", Counter, "Requests that ended.",
			func(s *latency.Series, out Emit) {
				for outcome, n := range s.Outcomes {
					out(count(n), span.Outcome(outcome).String())
				}
			}, "outcome"),
		perSeries("class_requests_total", Counter, "Requests that ended and had a class, such as a tier.",
			func(s *latency.Series, out Emit) {
				for _, class := range s.Classes {
					for outcome, n := range class.Outcomes {
						out(count(n), class.Name, span.Outcome(outcome).String())
					}
				}
			}, "class", "outcome"),
		{Name: "requests_started_total", Type: Counter, Help: "Requests that started: the offered load.",
			read: func(s *latency.Snapshot, out Emit) { out(count(s.Rates.Arrivals)) }},
		{Name: "requests_good_total", Type: Counter, Help: "Requests that ended ok and missed no objective: the goodput.",
			read: func(s *latency.Snapshot, out Emit) { out(count(s.Good)) }},
		{Name: "requests_inflight", Type: Gauge, Help: "Requests that have started and not ended.",
			read: func(s *latency.Snapshot, out Emit) { out(count(s.Rates.InFlight)) }},
		{Name: "anomalies_total", Type: Counter, Labels: []string{"anomaly"},
			Help: "Input that was dropped, clamped, folded or left unread.", read: readAnomalies},
	}
}

func readAnomalies(s *latency.Snapshot, out Emit) {
	counts := map[span.Anomaly]uint64{
		span.AfterEnd: 0, span.TooManyStages: 0, span.BadName: 0, span.BadLabel: 0, span.BadTime: 0, span.BadValue: 0, span.SinkPanic: 0,
		latency.TooManySeries: 0, latency.TooManyNames: 0, latency.BadGauge: 0,
	}
	maps.Copy(counts, s.Anomalies)
	for anomaly, n := range counts {
		out(count(n), string(anomaly))
	}
}

// perObjective makes a Metric whose first label names an objective.
func perObjective(name string, typ Type, help string, read func(*slo.Status, Emit), labels ...string) Metric {
	return Metric{Name: name, Type: typ, Labels: append([]string{"objective"}, labels...), Help: help, read: func(snap *latency.Snapshot, out Emit) {
		for i := range snap.Objectives {
			s := &snap.Objectives[i]
			read(s, func(v Sample, more ...string) { out(v, append([]string{s.Objective.Name}, more...)...) })
		}
	}}
}

func objectives() []Metric {
	filtered := func(o slo.Objective) bool { return o.ExcludeNetwork || o.ExcludeColdStarts || o.CutOff != 0 }
	return []Metric{
		perObjective(Judged, Counter, "Requests that were judged, good or bad.",
			func(s *slo.Status, out Emit) {
				out(count(s.EndToEnd.Total()), "false")
				out(count(s.QueueExcluded.Total()), "true")
			}, "exclude_queue"),
		perObjective(Violations, Counter, "Judged requests that were bad.",
			func(s *slo.Status, out Emit) {
				out(count(s.EndToEnd.Bad), "false")
				out(count(s.QueueExcluded.Bad), "true")
			}, "exclude_queue"),
		perObjective("slo_left_out_total", Counter, "Requests that an objective picked but did not judge.",
			func(s *slo.Status, out Emit) {
				out(count(s.LeftOut.Rejected), "rejected")
				out(count(s.LeftOut.Canceled), "canceled")
				out(count(s.LeftOut.Invalid), "invalid")
				out(count(s.LeftOut.Unmeasured), "unmeasured")
				out(count(s.LeftOut.ColdStarts), "cold_start")
				out(count(s.LeftOut.Outliers), "outlier")
			}, "reason"),
		perObjective("slo_unfiltered_requests_total", Counter, "Judged requests, were network, cold starts and outliers kept.",
			func(s *slo.Status, out Emit) {
				if filtered(s.Objective) {
					out(count(s.Unfiltered.Total()))
				}
			}),
		perObjective("slo_unfiltered_violation_total", Counter, "Bad requests, were network, cold starts and outliers kept.",
			func(s *slo.Status, out Emit) {
				if filtered(s.Objective) {
					out(count(s.Unfiltered.Bad))
				}
			}),
		perObjective("slo_unsized_requests_total", Counter, "Requests that got a smaller budget for lack of a token count.",
			func(s *slo.Status, out Emit) { out(count(s.NoTokenCount)) }),
		perObjective("slo_target_ratio", Gauge, "Share of requests that must be good, in the binding view.",
			func(s *slo.Status, out Emit) {
				out(Sample{Value: s.Objective.Target}, strconv.FormatBool(s.Objective.ExcludeQueue))
			}, "exclude_queue"),
		perObjective("slo_error_budget_remaining_ratio", Gauge, "Share of this process's error budget left; negative if overspent.",
			func(s *slo.Status, out Emit) { out(Sample{Value: s.ErrorBudget.Remaining()}) }),
	}
}
