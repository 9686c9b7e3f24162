package diagnose

import (
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// These findings are about requests that get no answer, so each outweighs all that are about time.
const (
	invalidWeight = sheddingWeight + 1 + iota
	fallbackWeight
	deferredWeight
	shedWeight
	abandonedWeight
	stuckWeight
)

// unanswered finds what keeps requests from being answered: the faults that no measure of time shows.
func unanswered(snap *latency.Snapshot) []ranked {
	found := stuckRequests(snap)
	for _, rule := range symptomRules() {
		found = append(found, rule.examine(snap)...)
	}
	return found
}

// stuckRequests gives a finding if any request is overdue. It names the series and stage that have the most.
func stuckRequests(snap *latency.Snapshot) []ranked {
	all, ok := snap.Stuck()
	if !ok {
		return nil
	}
	largest := snap.Overdue[0]
	f := Finding{
		Rule: StuckRequests, Op: largest.Op, Model: largest.Model, Kind: largest.Kind, Stage: largest.Stage,
		Remedy: "Look at what that stage waits for; a goroutine dump shows it. Give each request a deadline, and make sure that " +
			"every path ends it. If such waits are normal, give them a budget or set Config.OverdueAfter.",
	}
	what := "requests are stuck before their first output."
	if largest.MidStream {
		what = "streams are stuck, and have gone silent."
	}
	f.Statement = f.series() + ": " + what
	f.Evidence = "Overdue: " + largest.String() + "."
	if rest := all.Requests - largest.Requests; rest > 0 {
		f.Evidence += fmt.Sprintf(" %d more are overdue elsewhere.", rest)
	}
	f.Evidence = text.Printable(f.Evidence + " No percentile or objective counts them until they end.")

	// A few requests that never end are worth naming, but not ahead of what most requests suffer.
	weight := float64(stuckWeight)
	if 100*all.Requests < snap.Rates.InFlight || 10_000*all.Requests < snap.Rates.Arrivals {
		weight = exclusionWeight
	}
	return []ranked{{f, weight}}
}

// A symptomRule gives a finding when the share of requests with a symptom is over a limit beyond chance.
type symptomRule struct {
	rule    Rule
	symptom slo.Symptom
	limit   float64
	weight  float64

	// The words of the finding. cases follows a count, as in "5 of 100 requests were rejected", and whyHidden says
	// why the other figures do not show the symptom.
	statement, cases, whyHidden, remedy string
}

func symptomRules() []symptomRule {
	return []symptomRule{{
		rule: AbandonedStreams, symptom: slo.Abandoned, limit: 0.02, weight: abandonedWeight,
		statement: "streams go silent until their callers give up.",
		cases:     "streams were canceled after 5 seconds or more of silence",
		whyHidden: "An objective counts such a stream as good if its first chunk came in time.",
		remedy:    "Look for an engine or a proxy that drops streams without closing them. End a silent stream with an error, so that callers can retry.",
	}, {
		rule: ShedLoad, symptom: slo.Shed, limit: 0.05, weight: shedWeight,
		statement: "load is being shed.",
		cases:     "requests were rejected",
		whyHidden: "The percentiles are of those that were let in.",
		remedy:    "Add capacity for the offered load, or raise the limit if there is room. Have callers back off rather than retry at once.",
	}, {
		rule: DeferredFailures, symptom: slo.DeferredFailed, limit: 0.1, weight: deferredWeight,
		statement: "deferred jobs fail.",
		cases:     "jobs did not end ok",
		whyHidden: "Their callers were told that they were accepted, and those requests count as ok.",
		remedy:    "If the jobs were rejected, add capacity or let them wait longer. Otherwise look at the errors that they ended with.",
	}, {
		rule: Fallbacks, symptom: slo.Fallback, limit: 0.2, weight: fallbackWeight,
		statement: "many requests get the fallback's answer.",
		cases:     "requests went to the fallback",
		whyHidden: "They count as ok if it answered.",
		remedy:    "Add capacity for the main model, or let that tier wait longer.",
	}, {
		rule: InvalidRequests, symptom: slo.Invalid, limit: 0.15, weight: invalidWeight,
		statement: "many requests are refused as the caller's fault.",
		cases:     "requests were invalid",
		whyHidden: "Objectives leave them out.",
		remedy:    "Look at their status codes: an expired key, a removed route or a renamed model may be this service's fault.",
	}}
}

func (r symptomRule) examine(snap *latency.Snapshot) []ranked {
	const chance = 0.001
	t := snap.Symptom(r.symptom)
	if t.Bad < minCases || stats.BinomialTail(t.Bad, t.Total(), r.limit) >= chance {
		return nil
	}
	f := Finding{
		Rule: r.rule, Statement: "In this service, " + r.statement, Remedy: r.remedy,
		Evidence: fmt.Sprintf("%d of %d %s (%s). %s", t.Bad, t.Total(), r.cases, text.Percent(ratio(t.Bad, t.Total())), r.whyHidden),
	}
	// The finding is about one series if that has nearly all the cases.
	serves := slices.ContainsFunc(snap.Series, func(s latency.Series) bool { return s.Kind == span.Served })
	for i := range snap.Series {
		s := &snap.Series[i]
		counted := s.Kind == span.Served || !serves
		if counted && ratio(s.Symptom(r.symptom).Bad, t.Bad) >= 0.9 {
			f.Op, f.Model, f.Kind = s.Op, s.Model, s.Kind
			f.Statement = f.series() + ": " + r.statement
		}
	}
	return []ranked{{f, r.weight}}
}
