package latencyui

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

// A source is what a page is made from. A Snapshot on its own has only the first field.
type source struct {
	snap         *latency.Snapshot
	tracksFlight bool
	inFlight     []*span.Record
	endedEver    uint64
}

// A page is all that the template shows, already spelled out.
type page struct {
	View          view
	Live, Paused  bool
	Title, Period string
	Notices       []string
	Search        string
	Found         *request

	Summary         summary
	Notes, Sections []string // of a Report
	Sweep           []*chart

	Empty      bool   // no request has ended in the period
	Earlier    string // how many did before it
	Figures    []figure
	Objectives []objective
	Concerns   []concernList

	Table    *table
	Timeline []*chart

	// These are about one series, or the sum of them.
	Scope, Unpick string
	Distributions []*chart
	Comparisons   []*comparison
	Flame         *flame
	Lists         []requestList
	Report        string

	Gauges, Anomalies []fact
}

// A fact is a value with its name.
type fact struct{ Name, Value string }

func newPage(src source, cfg config, v view) *page {
	snap := src.snap
	p := &page{
		View: v, Live: v != nil, Paused: v.Get("refresh") == "off",
		Title:  text.Printable(cmp.Or(cfg.title, "Latency")),
		Period: period(snap.Rates.Start, snap.Rates.End),
		Empty:  len(snap.Series) == 0,
	}
	all := snap.Select("", "")
	for _, status := range snap.Objectives {
		p.Objectives = append(p.Objectives, newObjective(status))
	}
	firing, findings := cfg.alerts.Firing(), diagnose.Findings(snap)
	p.Concerns = slices.DeleteFunc([]concernList{alertList(firing), findingList(findings)}, func(l concernList) bool { return len(l.First) == 0 })
	p.Summary.Tone, p.Summary.Headline = headline(snap, all, firing, len(findings))
	if len(findings) > 0 {
		p.Summary.Reason = findings[0].Statement
	}
	failed := failures(all.Outcomes)
	p.Summary.Reason = joined(" ", p.Summary.Reason, reason(all), when(failed != "" && p.Summary.Tone != toneGood, "Not ok: "+failed+"."))
	p.addReport(cfg.report)
	p.addReadings(snap)
	if p.Empty {
		p.Earlier = when(src.endedEver > 0, counted(src.endedEver, "request"))
		if len(src.inFlight) > 0 {
			p.Lists = []requestList{inFlightList(src.inFlight, snap)}
		}
		return p
	}
	p.Figures = figures(snap, all, cfg.capacity)
	p.Table = newTable(snap.Series, v)
	p.Timeline = timelineCharts(snap, cfg.capacity)
	p.addScope(src, all)
	return p
}

// newReportPage returns the page of a program that measured no requests.
func newReportPage(cfg config) *page {
	p := &page{Title: text.Printable(cmp.Or(cfg.title, "Latency"))}
	p.addReport(cfg.report)
	return p
}

// addScope adds the sections about the series that the reader picked, or else about all.
func (p *page) addScope(src source, s *latency.Series) {
	snap := src.snap
	p.Scope = "all " + s.Kind.String() + " requests"
	inScope := func(*span.Record) bool { return true }
	report := snap
	if id, picked := p.View.series(); picked {
		p.Unpick = p.View.picking(seriesID{})
		if i := slices.IndexFunc(snap.Series, func(s latency.Series) bool { return idOf(&s) == id }); i >= 0 {
			s, p.Scope, report = &snap.Series[i], id.String(), &latency.Snapshot{Series: snap.Series[i : i+1]}
			inScope = func(r *span.Record) bool { return seriesID{r.Op, r.Model, r.Kind.String()} == id }
		} else {
			p.Notices = append(p.Notices, text.Fit(id.String(), 300)+" has no requests in this period, so the page shows all.")
		}
	}
	if report != snap || !p.Live || len(snap.Series) <= maxSeriesInReport {
		p.Report = report.String()
	}
	keep := func(records []*span.Record) []*span.Record {
		return slices.DeleteFunc(records, func(r *span.Record) bool { return !inScope(r) })
	}
	sample := keep(snap.Sample())
	p.Distributions, p.Comparisons, p.Flame = distributions(s), comparisons(s), newFlame(sample, stageOrder(s))
	p.Lists = finishedLists(snap, keep, sample)
	if src.tracksFlight {
		p.Lists = append(p.Lists, inFlightList(src.inFlight, snap))
	}
}

// maxSeriesInReport bounds the text report that each refresh carries.
const maxSeriesInReport = 8

func (p *page) addReadings(snap *latency.Snapshot) {
	for _, g := range snap.Gauges {
		spread := " (mean of " + grouped(g.Instances) + ", " + text.Number(g.Min) + " to " + text.Number(g.Max) + ")"
		p.Gauges = append(p.Gauges, fact{text.Printable(g.Name), text.Number(g.Value()) + when(g.Instances > 1, spread)})
	}
	for _, a := range slices.Sorted(maps.Keys(snap.Anomalies)) {
		p.Anomalies = append(p.Anomalies, fact{text.Printable(string(a)), grouped(snap.Anomalies[a])})
	}
}

func period(from, to time.Time) string {
	if !to.After(from) {
		return ""
	}
	from, to = from.UTC(), to.UTC()
	layout := time.DateTime
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return from.Format(time.DateTime) + " to " + to.Format(layout) + " UTC (" + text.Duration(to.Sub(from)) + ")"
}
