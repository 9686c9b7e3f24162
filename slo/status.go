package slo

import (
	"fmt"
	"math"
	"strings"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// A Verdict says whether an objective holds.
type Verdict uint8

// The verdicts. Only Met is a pass.
const (
	NoData Verdict = iota
	Met
	Missed
	Inconclusive // too few requests for the objective's Confidence, or some are overdue
)

// String returns "no data", "met", "missed" or "inconclusive".
func (v Verdict) String() string {
	switch v {
	case Met:
		return "met"
	case Missed:
		return "missed"
	case Inconclusive:
		return "inconclusive"
	}
	return "no data"
}

// MarshalText returns "no_data", "met", "missed" or "inconclusive".
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.name()), nil }

func (v Verdict) name() string { return strings.ReplaceAll(v.String(), " ", "_") }

// UnmarshalText reads what MarshalText writes.
func (v *Verdict) UnmarshalText(name []byte) error {
	for known := range Inconclusive + 1 {
		if known.name() == string(name) {
			*v = known
			return nil
		}
	}
	return fmt.Errorf("slo: verdict is %q, want no_data, met, missed or inconclusive", name)
}

// A Tally counts judged requests.
type Tally struct {
	Good uint64 `json:"good"`
	Bad  uint64 `json:"bad"`
}

// Total returns Good + Bad.
func (t Tally) Total() uint64 { return t.Good + t.Bad }

// Attainment returns the share of good requests, if there were any requests.
func (t Tally) Attainment() (float64, bool) {
	return float64(t.Good) / float64(max(t.Total(), 1)), t.Total() > 0
}

// BurnRate returns the share of bad requests over the share that target allows, if there were any
// requests. At 1, an error budget lasts exactly its period.
func (t Tally) BurnRate(target float64) (float64, bool) {
	const whole = 1e15 // in these units a decimal target is exact
	allowed := float64(t.Total()) * math.Round((1-target)*whole)
	if !(allowed > 0) {
		return 0, false
	}
	return float64(t.Bad) * whole / allowed, true
}

func (t *Tally) add(o Tally) {
	t.Good += o.Good
	t.Bad += o.Bad
}

// Allowed returns how many of n requests may be bad: 1 of 10,000 at 99.99%.
func (o Objective) Allowed(n uint64) uint64 { return n - exact.Rank(o.Target, n) }

// Verdict returns what the objective makes of a tally. With a Confidence, Met and Missed each
// need the support of an exact one-sided binomial test.
func (o Objective) Verdict(t Tally) Verdict {
	switch n := t.Total(); {
	case n == 0:
		return NoData
	case o.Confidence == 0 && t.Bad <= o.Allowed(n):
		return Met
	case o.Confidence == 0:
		return Missed
	case o.metWithConfidence(t.Bad, n):
		return Met
	case o.missedWithConfidence(t.Bad, n):
		return Missed
	}
	return Inconclusive
}

// metWithConfidence reports whether so few bad requests among n would be unlikely if the target were only just met.
func (o *Objective) metWithConfidence(bad, n uint64) bool {
	return stats.BinomialCDF(bad, n, exact.Complement(o.Target)) <= exact.Complement(o.Confidence)
}

// missedWithConfidence reports whether so many bad requests among n would be unlikely if the target were met.
func (o *Objective) missedWithConfidence(bad, n uint64) bool {
	return stats.BinomialTail(bad, n, exact.Complement(o.Target)) < exact.Complement(o.Confidence)
}

// A Status is where an objective stands. It is a plain value.
type Status struct {
	Objective Objective `json:"objective"`
	Verdict   Verdict   `json:"verdict"` // of the binding tally

	// Both views are always kept. In QueueExcluded, each request's own queue time is taken out.
	EndToEnd      Tally `json:"end_to_end"`
	QueueExcluded Tally `json:"queue_excluded"`

	// Unfiltered is the binding tally without ExcludeNetwork, ExcludeColdStarts and CutOff.
	Unfiltered Tally `json:"unfiltered"`

	LeftOut      LeftOut `json:"left_out"`
	Failed       uint64  `json:"failed"`         // the bad requests in the binding tally that failed rather than ran late
	NoTokenCount uint64  `json:"no_token_count"` // requests that got a smaller budget for lack of a token count

	// Overdue counts the requests that the objective may be about and that are stuck in flight. They are
	// in no tally yet. Only a latency.Snapshot has this count, since an Evaluator sees requests as they end.
	Overdue uint64 `json:"overdue,omitempty"`

	ErrorBudget ErrorBudget `json:"error_budget"`
}

// LeftOut counts the requests that an objective picks but that are not in its binding tally.
type LeftOut struct {
	Rejected   uint64 `json:"rejected"`    // left out of QueueExcluded only; they are bad in EndToEnd
	Canceled   uint64 `json:"canceled"`    // the caller left before the result was known
	Invalid    uint64 `json:"invalid"`     // the caller's fault
	Unmeasured uint64 `json:"unmeasured"`  // they lack the measure, as an unstreamed answer lacks a TTFT
	ColdStarts uint64 `json:"cold_starts"` // by ExcludeColdStarts
	Outliers   uint64 `json:"outliers"`    // past the CutOff
}

// String lists the counts that are not 0, such as "3 canceled, 1 past the cut-off". It is empty if all are 0.
func (l LeftOut) String() string {
	var parts []string
	add := func(n uint64, reason string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, reason))
		}
	}
	add(l.Rejected, "rejected (queue-excluded only)")
	add(l.Canceled, "canceled")
	add(l.Invalid, "invalid")
	add(l.Unmeasured, "without the measure")
	add(l.ColdStarts, "cold")
	add(l.Outliers, "past the cut-off")
	return strings.Join(parts, ", ")
}

func (c *counts) status(o Objective, budget ErrorBudget) Status {
	s := Status{
		Objective: o, EndToEnd: c.endToEnd, QueueExcluded: c.queueExcluded, Unfiltered: c.unfiltered,
		LeftOut: LeftOut{
			Rejected: c.rejected, Canceled: c.binding[canceled], Invalid: c.binding[invalid],
			Unmeasured: c.binding[unmeasured], ColdStarts: c.binding[coldStart], Outliers: c.binding[outlier],
		},
		Failed: c.binding[failed], NoTokenCount: c.noTokenCount, ErrorBudget: budget,
	}
	s.Verdict = o.Verdict(s.Binding())
	return s
}

// Binding returns the tally that decides the verdict.
func (s Status) Binding() Tally {
	if s.Objective.ExcludeQueue {
		return s.QueueExcluded
	}
	return s.EndToEnd
}

// VerdictOn returns the verdict on one of the Status's tallies, such as the one that is not binding.
// It is [Objective.Verdict], except that it is Inconclusive rather than Met or NoData while requests
// are overdue.
//
// It is for reports and exporters; most programs need only [Status.Verdict].
func (s Status) VerdictOn(t Tally) Verdict {
	verdict := s.Objective.Verdict(t)
	if s.Overdue > 0 && verdict != Missed {
		return Inconclusive
	}
	return verdict
}

// Needed returns how many more requests, all good, would make the verdict Met. With no requests
// yet, a p99 at 95% confidence needs 299.
func (s Status) Needed() uint64 {
	t := s.Binding()
	return stats.Search(0, 1<<53, func(more uint64) bool { return s.Objective.Verdict(Tally{t.Good + more, t.Bad}) == Met })
}

// Merge adds the counts of another instance or period. If the objectives differ, it returns an
// error and leaves s unchanged.
func (s *Status) Merge(other Status) error {
	a, b := s.Objective, other.Objective
	a.Period, b.Period = a.period(), b.period()
	if a != b {
		return fmt.Errorf("slo: objective %q is %s in one place and %s in another", a.Name, a.jsonText(), b.jsonText())
	}
	s.EndToEnd.add(other.EndToEnd)
	s.QueueExcluded.add(other.QueueExcluded)
	s.Unfiltered.add(other.Unfiltered)
	s.ErrorBudget.InPeriod.add(other.ErrorBudget.InPeriod)
	s.ErrorBudget.LastHour.add(other.ErrorBudget.LastHour)
	l, r := s.LeftOut, other.LeftOut
	s.LeftOut = LeftOut{
		l.Rejected + r.Rejected, l.Canceled + r.Canceled, l.Invalid + r.Invalid,
		l.Unmeasured + r.Unmeasured, l.ColdStarts + r.ColdStarts, l.Outliers + r.Outliers,
	}
	s.Failed += other.Failed
	s.NoTokenCount += other.NoTokenCount
	s.Overdue += other.Overdue
	s.Verdict = s.VerdictOn(s.Binding())
	return nil
}

// jsonText returns every field of the objective, for an error message or for saved budgets.
func (o *Objective) jsonText() string {
	j, err := o.MarshalJSON()
	if err != nil {
		return o.String()
	}
	return string(j)
}

// String gives the verdict and its reason in a line:
//
//	SLO "chat" missed end-to-end: 61 of 2000 requests over budget, 20 allowed
func (s Status) String() string {
	o, t := s.Objective, s.Binding()
	if t.Total() == 0 && s.Overdue > 0 {
		return fmt.Sprintf("SLO %q %s: %s overdue, and none judged", o.Name, s.Verdict, text.Count(s.Overdue, "request"))
	}
	if t.Total() == 0 {
		return fmt.Sprintf("SLO %q has no data", o.Name)
	}
	view, fault := "end-to-end", "over budget"
	if o.ExcludeQueue {
		view = "queue-excluded"
	}
	if o.Measure == Availability || s.Failed > 0 && s.Failed == t.Bad {
		fault = "failed"
	} else if s.Failed > 0 {
		fault = fmt.Sprintf("over budget or failed (%d failed)", s.Failed)
	}
	line := fmt.Sprintf("SLO %q %s %s: %d of %s %s, %d allowed", o.Name, s.Verdict, view, t.Bad, text.Count(t.Total(), "request"), fault, o.Allowed(t.Total()))
	if s.Overdue > 0 {
		line += fmt.Sprintf("; %d more overdue", s.Overdue)
	} else if s.Verdict == Inconclusive {
		line += fmt.Sprintf("; %s confidence takes %s", text.Target(o.Confidence), text.Count(s.Needed(), "more good one"))
	}
	return line
}
