package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// An objective for a class or a label may pick only some of a series' requests. The series' own figures
// then say nothing about it, and the rules go by the sampled requests that it picks.

// requestsInClass returns how many of a series' attributed requests are in an objective's class, or all of them if
// it names no class.
func requestsInClass(series *latency.Series, o slo.Objective) (n uint64) {
	if o.Class == "" {
		return attributedRequests(series)
	}
	for _, class := range series.Classes {
		if class.Name == o.Class || strings.HasPrefix(class.Name, o.Class+"/") {
			n += class.Outcomes.Total() - class.Outcomes[span.Rejected] - class.Outcomes[span.Invalid]
		}
	}
	return n
}

// picksSome reports whether an objective may leave out some of the series' requests.
func (s *seriesCheck) picksSome(o slo.Objective) bool {
	return requestsInClass(s.Series, o) < s.total.requests || o.Labels != slo.Labels{}
}

// pickedSample returns the sampled requests that an objective judges, and how many of them ran late
// with the given waiting taken out.
func (s *seriesCheck) pickedSample(o slo.Objective, without span.Wait) (picked []*span.Record, late uint64) {
	o.ExcludeQueue = without != 0
	for _, rec := range s.sample {
		j := o.Judge(rec)
		if j.Verdict == slo.NoData || rec.Outcome != span.OK && rec.Outcome != span.Canceled {
			continue
		}
		picked = append(picked, rec)
		if j.Measured > j.Budget {
			late++
		}
	}
	return picked, late
}

// narrowedTo returns a copy of the check that sees only the requests that an objective picks, and the objective's
// measure in that copy. The copy's found starts as s.found, and the caller assigns it back.
func (s *seriesCheck) narrowedTo(o slo.Objective) (*seriesCheck, measure) {
	narrow := *s
	narrow.found = slices.Clone(s.found)
	narrow.sample, _ = s.pickedSample(o, span.QueueTime)
	picked := requestsInClass(s.Series, o)
	if o.Labels != (slo.Labels{}) { // a series does not count by label, so this is an estimate
		picked = uint64(ratio(uint64(len(narrow.sample)), uint64(len(s.sample))) * float64(s.total.requests))
	}
	narrow.total.requests = max(picked, 1)
	narrow.ttft.requests = uint64(ratio(s.ttft.requests, s.total.requests) * float64(picked))
	narrow.total.shares = sampleShares(narrow.sample, false)
	narrow.ttft.shares = sampleShares(narrow.sample, true)
	return &narrow, narrow.measureOf(o)
}

// sampleShares works out from whole requests what Series.TotalShares gives for a series, or with untilFirstChunk
// what Series.TTFTShares gives.
func sampleShares(records []*span.Record, untilFirstChunk bool) func(from, to float64) []latency.Share {
	lengthOf := func(rec *span.Record) time.Duration {
		if !untilFirstChunk {
			return rec.Total
		}
		ttft, _ := rec.TTFT()
		return ttft
	}
	records = slices.DeleteFunc(slices.Clone(records), func(rec *span.Record) bool { return lengthOf(rec) == 0 })
	slices.SortFunc(records, func(a, b *span.Record) int { return cmp.Compare(lengthOf(a), lengthOf(b)) })
	return memoized(func(from, to float64) (shares []latency.Share, _ error) {
		n := uint64(len(records))
		if n == 0 {
			return nil, nil
		}
		between := records[max(exact.Rank(from, n), 1)-1 : max(exact.Rank(to, n), 1)]
		var whole float64
		byStage := map[string]float64{}
		for _, rec := range between {
			whole += float64(lengthOf(rec))
			for _, stage := range rec.StageTotals() {
				if untilFirstChunk {
					byStage[stage.Name] += float64(stage.AttributedTTFT)
				} else {
					byStage[stage.Name] += float64(stage.Attributed)
				}
			}
		}
		for stage, sum := range byStage {
			shares = append(shares, latency.Share{Stage: stage, Fraction: sum / whole, Mean: nanos.Round(sum / float64(len(between)))})
		}
		return shares, nil
	})
}
