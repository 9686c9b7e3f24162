package latencyui

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo/alert"
)

// A summary is the first thing on the page. It says what is wrong, since when, and whether it is over.
type summary struct {
	Tone, Headline string
	Own            string // the page's own headline, if a Report's has taken its place
	When           string
	Reason         string
}

// leadWith makes a program's verdict the headline, and moves the page's own headline under it.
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

// A situation holds all that the summary is made from. It is always that of the whole process, whatever is picked.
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
