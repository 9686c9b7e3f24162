package diagnose

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A seriesCheck runs the rules for one series. Each rule is a method, which adds what it finds to found.
type seriesCheck struct {
	*latency.Series
	snap         *latency.Snapshot
	sample       []*span.Record
	enclosing    map[string]string        // see enclosingStages
	parallel     map[string]parallelStage // see parallelStages
	trafficShare float64                  // its requests, over those of the busiest series

	total, ttft measure
	missed      []slo.Status // the objectives for which its requests are too often late, end to end

	found []ranked
}

// A measure is the total or the TTFT of a series.
type measure struct {
	name     string
	requests uint64
	sketch   *quantile.Sketch
	shares   func(from, to float64) []latency.Share
}

// memoized wraps Series.TotalShares or the like so that each range of quantiles is worked out once. Every rule
// asks for the same few.
func memoized(shares func(from, to float64) ([]latency.Share, error)) func(from, to float64) []latency.Share {
	known := map[[2]float64][]latency.Share{}
	return func(from, to float64) []latency.Share {
		list, ok := known[[2]float64{from, to}]
		if !ok {
			list, _ = shares(from, to) // no requests, no shares
			known[[2]float64{from, to}] = list
		}
		return list
	}
}

type seriesKey struct {
	op, model string
	kind      span.Kind
}

func keyOf(rec *span.Record) seriesKey { return seriesKey{rec.Op, rec.Model, rec.Kind} }

// seriesChecks returns a check for each series that has enough requests to judge.
func seriesChecks(snap *latency.Snapshot) (list []*seriesCheck) {
	sample := snap.Sample()
	enclosing := enclosingStages(slices.Concat(sample, snap.Slowest(), snap.SlowestTTFT()))
	samples := map[seriesKey][]*span.Record{}
	for _, rec := range sample {
		samples[keyOf(rec)] = append(samples[keyOf(rec)], rec)
	}
	var busiest uint64
	for i := range snap.Series {
		series := &snap.Series[i]
		n := attributedRequests(series)
		if n < minRequests {
			continue
		}
		busiest = max(busiest, n)
		s := &seriesCheck{
			Series: series, snap: snap, enclosing: enclosing, sample: samples[seriesKey{series.Op, series.Model, series.Kind}],
			total: measure{"total time", n, series.Total, memoized(series.TotalShares)},
			ttft:  measure{"TTFT", series.TTFT.Count(), series.TTFT, memoized(series.TTFTShares)},
		}
		s.parallel = parallelStages(s.sample)
		for _, status := range snap.Objectives {
			if s.misses(status, 0) {
				s.missed = append(s.missed, status)
			}
		}
		list = append(list, s)
	}
	for _, s := range list {
		s.trafficShare = float64(s.total.requests) / float64(busiest)
	}
	return list
}

// attributedRequests returns how many of a series' requests count in its shares of time by stage.
func attributedRequests(s *latency.Series) uint64 {
	return s.Outcomes.Total() - s.Outcomes[span.Rejected] - s.Outcomes[span.Invalid]
}

// isStreamed reports whether most of the series' requests are streamed.
func (s *seriesCheck) isStreamed() bool { return s.ttft.requests > s.total.requests/2 }

// responseTime returns the measure that most of the requests have as their response time.
func (s *seriesCheck) responseTime() measure {
	if s.isStreamed() {
		return s.ttft
	}
	return s.total
}

// measureOf returns the measure that holds the time which an objective looks at.
func (s *seriesCheck) measureOf(o slo.Objective) measure {
	switch o.Measure {
	case slo.ResponseTime:
		return s.responseTime()
	case slo.TTFT:
		return s.ttft
	}
	return s.total
}

// misses reports whether an objective has too many late requests once the given waiting is taken out, and whether
// this series is among the late ones. Tallies are not kept by series, so the latter is judged by the series' own
// percentile, or by its sample if the objective picks only some of its requests.
func (s *seriesCheck) misses(status slo.Status, without span.Wait) bool {
	o := status.Objective
	if !s.pickedBy(o) || !isMissedWith(status, lateRequests(status, without)) {
		return false
	}
	if s.picksSome(o) {
		picked, late := s.pickedSample(o, without)
		return late > o.Allowed(uint64(len(picked)))
	}
	timings := latency.Timings{Total: s.Total, TTFT: s.TTFT}
	if without != 0 {
		timings = s.QueueExcluded
	}
	n := s.total.requests
	input, output := int(min(s.InputTokens/n, 1<<30)), 0
	var sketch *quantile.Sketch
	switch {
	case o.Measure == slo.TTFT, o.Measure == slo.ResponseTime && s.isStreamed():
		sketch = timings.TTFT
	case o.Measure == slo.Total, o.Measure == slo.ResponseTime:
		sketch, output = timings.Total, int(min(s.OutputTokens/n, 1<<30))
	case o.Measure == slo.TPOT:
		sketch = s.TPOT
	case o.Measure == slo.LongestGap:
		sketch = s.LongestGap
	case o.Measure == slo.StageTime:
		sketch = s.Stage(o.Stage)
	default:
		return false
	}
	return quantileOf(sketch, o.Target) > o.Budget.For(input, output)
}

// pickedBy reports whether an objective judges requests of the series' op, model and kind.
func (s *seriesCheck) pickedBy(o slo.Objective) bool {
	if o.Op != "" && o.Op != s.Op || o.Model != "" && o.Model != s.Model {
		return false
	}
	if s.Kind == span.Served {
		return !o.Calls
	}
	return o.Calls || len(s.sample) > 0 // only calls made outside any request are sampled
}

// lateRequests returns how many of an objective's bad requests were late, rather than failed or rejected, once the
// given waiting is taken out.
func lateRequests(s slo.Status, without span.Wait) uint64 {
	bad, failed := s.EndToEnd.Bad, s.Failed // Failed counts in the binding view, which may leave rejections out
	if s.Objective.ExcludeQueue {
		failed += s.LeftOut.Rejected
	}
	if without != 0 {
		bad, failed = s.QueueExcluded.Bad, failed-min(s.LeftOut.Rejected, failed)
	}
	return bad - min(failed, bad)
}

// isMissedWith reports whether the objective would be missed if it had that many bad requests, and whether they
// are enough to go by.
func isMissedWith(s slo.Status, bad uint64) bool {
	n := s.EndToEnd.Total()
	return n >= minRequests && bad >= minCases && bad <= n && s.Objective.Verdict(slo.Tally{Good: n - bad, Bad: bad}) == slo.Missed
}

// report adds a finding that explains a share of the series' time.
func (s *seriesCheck) report(share float64, f Finding) {
	f.Op, f.Model, f.Kind = s.Op, s.Model, s.Kind
	f.Statement = f.series() + ": " + text.Printable(f.Statement)
	f.Evidence = text.Printable(f.Evidence)
	s.found = append(s.found, ranked{f, min(share, 1) * s.trafficShare})
}

// hasFound reports whether any of the rules has given a finding for the series so far.
func (s *seriesCheck) hasFound(rules ...Rule) bool {
	return slices.ContainsFunc(s.found, func(f ranked) bool { return slices.Contains(rules, f.Rule) })
}

// quantileOf returns a quantile of a sketch, or 0 if the sketch is empty.
func quantileOf(s *quantile.Sketch, q float64) time.Duration {
	d, _ := s.Quantile(q)
	return d
}

// ratio returns a / b, or 0 if b is 0.
func ratio[T time.Duration | uint64 | float64](a, b T) float64 {
	if b == 0 {
		return 0
	}
	return float64(a) / float64(b)
}
