package latencyui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// A summary is the first thing on the page. It says what is wrong, since when, and whether it is over.
type summary struct {
	Tone, Headline string
	Own            string // the page's own headline, if a Report's has taken its place
	When           string
	Reason         string
}

// leadWith lets a program's verdict lead. The page's own stays in sight under it.
func (s *summary) leadWith(tone, headline string) {
	switch {
	case s.Headline == "", s.Tone == toneGood && tone == toneGood:
	case s.Tone == toneGood:
		s.Own = "The objectives were met, but this verdict goes by more than them."
	default:
		s.Own = s.Headline + "."
	}
	s.Tone, s.Headline = tone, headline
}

// A situation is all that the summary goes by. It is always that of the whole process.
type situation struct {
	source
	all      *latency.Series
	findings []diagnose.Finding
	firing   []alert.Event // the most severe first
	urgent   []alert.Event // those of firing whose severity is above info
	resolved []alert.Event // urgent ones that resolved in the last hour, the latest first
	incident *incident
}

func newSituation(src source, all *latency.Series, alerts *alert.Watcher) situation {
	s := situation{source: src, all: all, findings: diagnose.Findings(src.snap), firing: alerts.Firing()}
	s.urgent = slices.DeleteFunc(slices.Clone(s.firing), func(e alert.Event) bool { return e.Severity == alert.Info })
	s.resolved = slices.DeleteFunc(alerts.Resolved(), func(e alert.Event) bool {
		return e.Severity == alert.Info || src.now().Sub(e.At) > time.Hour
	})
	slices.SortStableFunc(s.resolved, func(a, b alert.Event) int { return b.At.Compare(a.At) })
	s.incident = newIncident(src, s.findings, s.urgent)
	return s
}

func (s situation) summary() summary {
	var sum summary
	sum.Tone, sum.Headline = s.headline()
	troubled := s.nameObjectives(isMissedInAView) != "" || len(s.urgent) > 0 || len(s.symptoms()) > 0 || len(s.snap.Overdue) > 0
	sum.When = s.incident.describe(s.source, troubled)
	if !troubled && sum.When == "" && len(s.resolved) > 0 { // such as a hang that no objective counted
		last := s.resolved[0]
		sum.When = "Alert " + shortened(last.Name, 80) + " fired at " + s.clock().format(last.Since) + ". Over since " + s.clock().format(last.At) + s.ago(last.At) + "."
	}
	sum.Reason = s.reason(troubled)
	return sum
}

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

// nameObjectives spells the objectives that pick lets through, or returns "" if there are none.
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

// reason gives the first finding, says where the tail spent its time, and counts the failures.
func (s situation) reason(troubled bool) string {
	if len(s.snap.Overdue) > 0 { // the requests that have ended say little about those that have not
		largest := s.snap.Overdue[0]
		id := seriesID{largest.Op, largest.Model, largest.Kind.String()}
		return shortened(id.String(), 120) + ": " + text.Printable(largest.String()) + ". They are in no figure below until they end."
	}
	var finding string
	if len(s.findings) > 0 {
		finding = when(s.hasRecovered() && s.nameObjectives(isMissedInAView) != "", "While it lasted: ") + s.findings[0].Statement
	}
	failed := describeFailures(s.all.Outcomes)
	return joined(" ", finding, when(len(s.symptoms()) == 0, describeTail(s.all)), when(troubled && failed != "", "Not ok: "+failed+"."))
}

// describeTail says where the tail spent its time.
func describeTail(s *latency.Series) string {
	m := attributedMeasures(s)[0]
	tail, _ := m.shares(tailFrom, 1)
	if len(s.Stages) == 0 || len(tail) == 0 {
		return ""
	}
	typical, _ := m.shares(typicalFrom, typicalTo)
	return fmt.Sprintf("The slowest 1%% spent %s of their %s in %s, against %s for typical requests.",
		formatShare(tail[0].Fraction), m.prose, shortened(tail[0].Stage, 40), formatShare(shareOf(typical, tail[0].Stage).Fraction))
}
