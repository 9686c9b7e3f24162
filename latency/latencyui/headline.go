package latencyui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// headline answers "is it all right?" in a line. It is green only if nothing on the page disagrees.
func (s situation) headline() (tone, line string) {
	stuck, anyStuck := s.snap.Stuck()
	missed := s.nameObjectives(func(status slo.Status) bool { return status.Verdict == slo.Missed })
	missedInAView := s.nameObjectives(isMissedInAView)
	recovered := s.hasRecovered()
	paging, isPaging := s.paging(recovered)
	symptoms := s.symptoms()
	also := when(len(symptoms) > 0, ": "+listed(symptoms))
	switch {
	case anyStuck:
		return toneBad, describeStuck(stuck, len(s.snap.Overdue)) + when(missed != "", ", and "+missed+" missed")
	case missed != "" && !recovered:
		return toneBad, capitalized(missed) + " missed" + also
	case isPaging && len(symptoms) > 0:
		return toneBad, capitalized(listed(symptoms))
	case isPaging:
		return toneBad, "Alert " + shortened(paging.Name, 80) + " is firing"
	case recovered && missedInAView != "":
		return toneWarn, "Recovered after missing " + missedInAView
	case recovered && len(s.urgent) > 0:
		return toneWarn, "Recovered, with " + counted(len(s.urgent), "alert") + " yet to resolve"
	case len(symptoms) > 0:
		return toneWarn, capitalized(listed(symptoms))
	case missedInAView != "":
		return toneWarn, capitalized(missedInAView) + " missed end-to-end"
	}
	return s.quietHeadline()
}

// quietHeadline is the headline when nothing is known to be wrong.
func (s situation) quietHeadline() (tone, line string) {
	unsure := s.nameObjectives(func(status slo.Status) bool { return status.Verdict != slo.Met || isTooFew(status) })
	latest, anyTrouble := s.incident.latest()
	switch {
	case len(s.snap.Series) == 0:
		return toneNone, "No requests have ended"
	case len(s.snap.Objectives) == 0:
		tone, line = toneNone, counted(s.all.Outcomes.Total(), "request")+", and no objectives to judge by"
	case anyTrouble && latest.state == continues:
		tone, line = toneWarn, "No objective is missed yet, but too many of the latest requests are bad"
	case unsure != "":
		tone, line = toneNone, capitalized(unsure)+": too few requests to tell"
	default:
		tone, line = toneGood, "All objectives met"
	}
	concerns := joined(" and ",
		when(len(s.urgent) > 0, counted(len(s.urgent), "alert")),
		when(len(s.findings) > 0, counted(len(s.findings), "finding")))
	if concerns != "" {
		return toneWarn, line + ", with " + concerns
	}
	return tone, line
}

// hasRecovered reports whether the headline may be about the present, in which the trouble is over.
// The headline of any period other than the recent window is a verdict on all of that period.
func (s situation) hasRecovered() bool { return s.recent && s.incident.isOver() }

// paging returns an alert that should wake someone. After a recovery, the alerts on error budgets
// do not count: their windows hold an incident for up to half an hour after it has ended.
func (s situation) paging(recovered bool) (alert.Event, bool) {
	for _, e := range s.urgent {
		if e.Severity == alert.Page && (!recovered || !s.isBudgetAlert(e)) {
			return e, true
		}
	}
	return alert.Event{}, false
}

func isMissedInAView(s slo.Status) bool {
	return s.Verdict == slo.Missed || s.Objective.Verdict(s.EndToEnd) == slo.Missed
}

// nameObjectives spells the objectives for which pick is true, or returns "" if there are none.
func (s situation) nameObjectives(pick func(slo.Status) bool) string {
	var names []string
	for _, status := range s.snap.Objectives {
		if pick(status) {
			names = append(names, "“"+shortened(status.Objective.Name, 40)+"”")
		}
	}
	switch len(names) {
	case 0:
		return ""
	case 1:
		return "objective " + names[0]
	case 2:
		return "objectives " + strings.Join(names, " and ")
	}
	return fmt.Sprintf("%d of %d objectives", len(names), len(s.snap.Objectives))
}

// describeStuck returns the headline for stuck requests. places is in how many combinations of series and stage
// they are.
func describeStuck(stuck latency.Overdue, places int) string {
	noun := "request"
	if stuck.MidStream && places == 1 {
		noun = "stream"
	}
	line := when(stuck.Estimated, "about ") + counted(stuck.Requests, noun) + " stuck"
	if stuck.Stage != span.Other {
		line += when(places > 1, ", mostly") + " in " + shortened(stuck.Stage, 40)
	}
	return capitalized(line)
}

// symptoms spells the findings that callers feel although the objectives may not count them.
func (s situation) symptoms() (phrases []string) {
	for _, kind := range []struct {
		rule    diagnose.Rule
		symptom slo.Symptom
		phrase  string
	}{
		{diagnose.ShedLoad, slo.Shed, "of requests shed"},
		{diagnose.AbandonedStreams, slo.Abandoned, "of streams abandoned after going silent"},
		{diagnose.InvalidRequests, slo.Invalid, "of requests refused as invalid"},
		{diagnose.Fallbacks, slo.Fallback, "of requests sent to the fallback"},
		{diagnose.DeferredFailures, slo.DeferredFailed, "of deferred jobs failed"},
	} {
		if hasRule(s.findings, kind.rule) {
			phrases = append(phrases, badShare(s.snap.Symptom(kind.symptom))+" "+kind.phrase)
		}
	}
	return phrases
}

func badShare(t slo.Tally) string { return text.Percent(float64(fractionOf(t.Bad, t.Total()))) }

func hasRule(findings []diagnose.Finding, rules ...diagnose.Rule) bool {
	return slices.ContainsFunc(findings, func(f diagnose.Finding) bool { return slices.Contains(rules, f.Rule) })
}
