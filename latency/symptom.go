package latency

import (
	"strings"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Symptom counts as Bad the requests that had a symptom, and as Good the others that could have had it.
// Like [Snapshot.Select], it takes the served series, or the called ones if there are none:
//
//	shed := snap.Symptom(slo.Shed)
//	fmt.Println(shed.Bad, "of", shed.Total(), "requests were rejected")
//
// Refusals end at once and long streams do not, so the requests that have ended can mislead. Two rules
// allow for that. While the number in flight is rising, the requests that were added to it count as Good.
// And if more of the period's arrivals are still with the fallback than have ended there, the share of
// [slo.Fallback] comes from those in flight.
func (s *Snapshot) Symptom(symptom slo.Symptom) (sum slo.Tally) {
	kind := span.Called
	for i := range s.Series {
		if s.Series[i].Kind == span.Served && symptom != slo.DeferredFailed {
			kind = span.Served
		}
	}
	for i := range s.Series {
		if s.Series[i].Kind == kind {
			tally := s.Series[i].Symptom(symptom)
			sum.Good += tally.Good
			sum.Bad += tally.Bad
		}
	}
	if symptom != slo.DeferredFailed && sum.Total() > 0 && s.Rates.Arrivals > s.Rates.Ended {
		sum.Good += s.Rates.Arrivals - s.Rates.Ended
	}
	if symptom == slo.Fallback && s.fallbacksInFlight > sum.Bad {
		all := max(sum.Total(), s.Rates.Arrivals, s.fallbacksInFlight)
		return slo.Tally{Good: all - s.fallbacksInFlight, Bad: s.fallbacksInFlight}
	}
	return sum
}

// Symptom is [Snapshot.Symptom] for the requests of one series that have ended.
func (s *Series) Symptom(symptom slo.Symptom) slo.Tally {
	all, bad := s.Outcomes.Total(), uint64(0)
	switch symptom {
	case slo.Abandoned:
		all, bad = s.TTFT.Count(), s.Abandoned
	case slo.Invalid:
		bad = s.Outcomes[span.Invalid]
	case slo.Shed:
		bad = s.Outcomes[span.Rejected]
	case slo.Fallback:
		for i := range s.Classes {
			if strings.HasSuffix(s.Classes[i].Name, gatemark.DegradedSuffix) {
				bad += s.Classes[i].Outcomes.Total()
			}
		}
	case slo.DeferredFailed:
		if s.Kind != span.Called || s.Op != gatemark.DeferredOp {
			return slo.Tally{}
		}
		bad = all - s.Outcomes[span.OK]
	default:
		return slo.Tally{}
	}
	return slo.Tally{Good: all - min(bad, all), Bad: bad}
}

func countAbandoned(rec *span.Record) int {
	if slo.Abandoned.Judge(rec) == slo.Missed {
		return 1
	}
	return 0
}

// doubtfulSuccesses writes a line on the requests that count as ok but may not have been served well:
// those that went to the fallback, and those whose deferred job failed.
func (r *report) doubtfulSuccesses(s *Snapshot) {
	fallback, deferred := s.Symptom(slo.Fallback), s.Symptom(slo.DeferredFailed)
	share := func(t slo.Tally) string { return text.Percent(float64(t.Bad) / float64(max(t.Total(), 1))) }
	r.list("", []string{
		when(fallback.Bad > 0, share(fallback)+" of requests went to the fallback"),
		when(deferred.Bad > 0, share(deferred)+" of "+text.Count(deferred.Total(), "deferred job")+" failed"),
	})
}
