package latencyprom

import (
	"maps"
	"slices"
	"strconv"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A family is one metric name, less the prefix, and the way to read its samples from a Snapshot.
type family struct {
	name   string
	kind   dto.MetricType
	labels []string
	help   string
	read   func(*latency.Snapshot, emit)
}

// A sample is a value or, for a histogram, a sketch.
type sample struct {
	value     float64
	sketch    *quantile.Sketch
	exemplars []exemplar
}

// An emit takes a sample and the values of its family's labels.
type emit func(s sample, labels ...string)

const (
	counter   = dto.MetricType_COUNTER
	gauge     = dto.MetricType_GAUGE
	histogram = dto.MetricType_HISTOGRAM
)

// The rules read these.
const (
	judgedName    = "slo_requests_total"
	violationName = "slo_violation_total"
)

// families lists the metrics. Their names and labels are API: add to them, but change none.
func families() []family {
	return slices.Concat(latencyFamilies(), trafficFamilies(), objectiveFamilies())
}

func count(n uint64) sample { return sample{value: float64(n)} }

// perSeries makes a family whose first labels name a series.
func perSeries(name string, kind dto.MetricType, help string, read func(*latency.Series, emit), labels ...string) family {
	return family{name, kind, append([]string{"kind", "op", "model"}, labels...), help, func(snap *latency.Snapshot, out emit) {
		for i := range snap.Series {
			s := &snap.Series[i]
			read(s, func(v sample, more ...string) { out(v, append([]string{s.Kind.String(), s.Op, s.Model}, more...)...) })
		}
	}}
}

func latencyFamilies() []family {
	return []family{
		perSeries("request_duration_seconds", histogram, "Total time of the requests that ended ok.",
			func(s *latency.Series, out emit) {
				out(traced(s, s.Total, func(e latency.Exemplar) (time.Duration, bool) { return e.Total, e.Outcome == span.OK }))
			}),
		perSeries("failed_request_duration_seconds", histogram, "Total time of the requests that did not end ok.",
			func(s *latency.Series, out emit) {
				out(traced(s, s.Failed, func(e latency.Exemplar) (time.Duration, bool) { return e.Total, e.Outcome != span.OK }))
			}),
		perSeries("inference_latency_seconds", histogram, "Total time of the ok requests, less each one's queue time.",
			func(s *latency.Series, out emit) { out(sample{sketch: s.QueueExcluded.Total}) }),
		perSeries("time_to_first_token_seconds", histogram, "TTFT: from the start to the first chunk.",
			func(s *latency.Series, out emit) {
				out(traced(s, s.TTFT, func(e latency.Exemplar) (time.Duration, bool) { return e.TTFT, e.TTFT > 0 }))
			}),
		perSeries("inference_time_to_first_token_seconds", histogram, "TTFT, less each request's queue time.",
			func(s *latency.Series, out emit) { out(sample{sketch: s.QueueExcluded.TTFT}) }),
		perSeries("inter_token_latency_seconds", histogram, "ITL: each gap between two chunks.",
			func(s *latency.Series, out emit) { out(sample{sketch: s.ITL}) }),
		perSeries("time_per_output_token_seconds", histogram, "TPOT: each request's mean time per token after the first.",
			func(s *latency.Series, out emit) { out(sample{sketch: s.TPOT}) }),
		perSeries("stage_duration_seconds", histogram, "Time in a stage, for each request that had it.",
			func(s *latency.Series, out emit) {
				for _, stage := range s.Stages {
					out(sample{sketch: stage.Time}, stage.Name)
				}
			}, "stage"),
		perSeries("class_queue_duration_seconds", histogram, "Queue time of each request that had a class.",
			func(s *latency.Series, out emit) {
				for _, class := range s.Classes {
					out(sample{sketch: class.Queue}, class.Name)
				}
			}, "class"),
	}
}

func trafficFamilies() []family {
	// Zeros are exported too, or rate() would miss the first of each.
	return []family{
		perSeries("requests_total", counter, "Requests that ended.",
			func(s *latency.Series, out emit) {
				for outcome, n := range s.Outcomes {
					out(count(n), span.Outcome(outcome).String())
				}
			}, "outcome"),
		perSeries("class_requests_total", counter, "Requests that ended and had a class, such as a tier.",
			func(s *latency.Series, out emit) {
				for _, class := range s.Classes {
					for outcome, n := range class.Outcomes {
						out(count(n), class.Name, span.Outcome(outcome).String())
					}
				}
			}, "class", "outcome"),
		perSeries("input_tokens_total", counter, "Input tokens of the requests that ended.",
			func(s *latency.Series, out emit) { out(count(s.InputTokens)) }),
		perSeries("output_tokens_total", counter, "Output tokens of the requests that ended.",
			func(s *latency.Series, out emit) { out(count(s.OutputTokens)) }),
		{"requests_started_total", counter, nil, "Requests that started: the offered load.",
			func(s *latency.Snapshot, out emit) { out(count(s.Rates.Arrivals)) }},
		{"requests_good_total", counter, nil, "Requests that ended ok and missed no objective: the goodput.",
			func(s *latency.Snapshot, out emit) { out(count(s.Good)) }},
		{"requests_inflight", gauge, nil, "Requests that have started and not ended.",
			func(s *latency.Snapshot, out emit) { out(count(s.Rates.InFlight)) }},
		{"anomalies_total", counter, []string{"anomaly"}, "Input that was dropped, clamped, folded or left unread.", readAnomalies},
	}
}

func readAnomalies(s *latency.Snapshot, out emit) {
	counts := map[span.Anomaly]uint64{
		span.AfterEnd: 0, span.TooManyStages: 0, span.BadName: 0, span.BadTime: 0, span.BadValue: 0, span.SinkPanic: 0,
		latency.TooManySeries: 0, latency.TooManyNames: 0, latency.BadGauge: 0,
	}
	maps.Copy(counts, s.Anomalies)
	for anomaly, n := range counts {
		out(count(n), string(anomaly))
	}
}

// perObjective makes a family whose first label names an objective.
func perObjective(name string, kind dto.MetricType, help string, read func(*slo.Status, emit), labels ...string) family {
	return family{name, kind, append([]string{"objective"}, labels...), help, func(snap *latency.Snapshot, out emit) {
		for i := range snap.Objectives {
			s := &snap.Objectives[i]
			read(s, func(v sample, more ...string) { out(v, append([]string{s.Objective.Name}, more...)...) })
		}
	}}
}

func objectiveFamilies() []family {
	filtered := func(o slo.Objective) bool { return o.ExcludeNetwork || o.ExcludeColdStarts || o.CutOff != 0 }
	return []family{
		perObjective(judgedName, counter, "Requests that were judged, good or bad.",
			func(s *slo.Status, out emit) {
				out(count(s.EndToEnd.Total()), "false")
				out(count(s.QueueExcluded.Total()), "true")
			}, "exclude_queue"),
		perObjective(violationName, counter, "Judged requests that were bad.",
			func(s *slo.Status, out emit) {
				out(count(s.EndToEnd.Bad), "false")
				out(count(s.QueueExcluded.Bad), "true")
			}, "exclude_queue"),
		perObjective("slo_left_out_total", counter, "Requests that an objective picked but did not judge.",
			func(s *slo.Status, out emit) {
				out(count(s.LeftOut.Rejected), "rejected")
				out(count(s.LeftOut.Canceled), "canceled")
				out(count(s.LeftOut.Invalid), "invalid")
				out(count(s.LeftOut.Unmeasured), "unmeasured")
				out(count(s.LeftOut.ColdStarts), "cold_start")
				out(count(s.LeftOut.Outliers), "outlier")
			}, "reason"),
		perObjective("slo_unfiltered_requests_total", counter, "Judged requests, were network, cold starts and outliers kept.",
			func(s *slo.Status, out emit) {
				if filtered(s.Objective) {
					out(count(s.Unfiltered.Total()))
				}
			}),
		perObjective("slo_unfiltered_violation_total", counter, "Bad requests, were network, cold starts and outliers kept.",
			func(s *slo.Status, out emit) {
				if filtered(s.Objective) {
					out(count(s.Unfiltered.Bad))
				}
			}),
		perObjective("slo_unsized_requests_total", counter, "Requests that got a smaller budget for lack of a token count.",
			func(s *slo.Status, out emit) { out(count(s.NoTokenCount)) }),
		perObjective("slo_target_ratio", gauge, "Share of requests that must be good, in the binding view.",
			func(s *slo.Status, out emit) {
				out(sample{value: s.Objective.Target}, strconv.FormatBool(s.Objective.ExcludeQueue))
			}, "exclude_queue"),
		perObjective("slo_error_budget_remaining_ratio", gauge, "Share of this process's error budget left; negative if overspent.",
			func(s *slo.Status, out emit) { out(sample{value: s.ErrorBudget.Remaining()}) }),
	}
}
