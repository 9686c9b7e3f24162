package latencyui

import (
	"cmp"
	"maps"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
)

// A page is all that the template shows, already spelled out.
type page struct {
	View          view
	Live, Paused  bool
	Title, Period string
	Notices       []string
	Search        string
	Found         *requestList

	// Scope names the requests that the page is about. While the reader has picked some, the sections
	// that cannot be narrowed to them carry the tag WholeProcess or AllGroups. Unpick links to all requests.
	Scope, Unpick           string
	Picked                  bool
	WholeProcess, AllGroups string

	Summary summary
	Figures []figure
	Empty   bool   // no request has ended in the period, and none is stuck
	Earlier string // how many ended before the period

	Notes, Sections []string // of a Report
	Sweep           []*chart

	Objectives []objective
	Concerns   []concernList
	Series     *table
	Changes    *changes
	Groups     []*table
	Headroom   *headroom
	Timeline   []*chart

	Distributions []*chart
	ByInput       *chart
	Comparisons   []*comparison
	NoStages      bool
	Flame         *flame
	Lists         []requestList
	Measures      *table
	Report        string

	Gauges, Anomalies []fact
	Advice            []string // on the anomalies that make some figures wrong
}

// A fact is a value with its name.
type fact struct{ Name, Value string }

// newPage works out every section of the page.
func newPage(src source, cfg config) *page {
	snap := src.snap
	p := newBlankPage(cfg)
	p.Period = formatPeriod(snap.Rates.Start, snap.Rates.End)
	if src.live {
		p.View, p.Live = src.query, true
		p.Paused = src.query.Get("refresh") == "off"
	}

	all := snap.Select("", "")
	picked := newPick(snap, all, src.query)
	p.addScope(picked)

	now := newSituation(src, all, cfg.alerts)
	p.Summary = now.summary()
	p.addReport(cfg.report)
	p.Concerns = concernLists(now)
	for _, status := range snap.Objectives {
		p.Objectives = append(p.Objectives, newObjective(status, picked))
	}
	p.addHeadroom(src, cfg.predictor)
	p.addReadings(snap)

	lister := newLister(src, picked, p.View)
	if len(snap.Series) == 0 {
		p.addWhileNoneHasEnded(src, lister)
		return p
	}
	p.Figures = figures(snap, picked, cfg.capacity)
	p.Series = seriesTable(snap.Series, picked, p.View)
	p.Groups = groupTables(picked, snap.Objectives, p.View)
	p.Timeline = timelineCharts(snap, cfg.capacity, now.incident)
	for _, c := range p.Timeline {
		c.Tag = p.WholeProcess
	}
	p.Changes = newChanges(src, p.View)
	p.addDetails(snap, picked, lister)
	return p
}

// newBlankPage returns a page that has only its title.
func newBlankPage(cfg config) *page {
	return &page{Title: text.Printable(cmp.Or(cfg.title, "Latency"))}
}

// addScope says which requests the page is about, and tells the reader if what was asked for is missing.
func (p *page) addScope(picked *pick) {
	p.Scope, p.Picked = picked.name, picked.active
	p.WholeProcess, p.AllGroups = picked.wholeProcess(), picked.allGroups()
	p.Unpick = p.View.With("op", "", "model", "", "kind", "", "label", "", "value", "")
	if picked.notFound != "" {
		p.Notices = append(p.Notices, shortened(picked.notFound, 300)+" has no finished requests in this period, so the page shows "+picked.name+".")
	}
}

// addWhileNoneHasEnded fills in the page of a period in which no request has ended. It lists the requests in
// flight. The page offers advice on setting up only if none of them is stuck.
func (p *page) addWhileNoneHasEnded(src source, lister *lister) {
	p.Empty = len(src.snap.Overdue) == 0
	if src.rec == nil {
		return
	}
	endedEver := src.rec.Meter().Rates().Ended
	p.Earlier = when(endedEver > 0, counted(endedEver, "request"))
	inFlight := lister.inFlight()
	if len(inFlight.Requests) > 0 {
		p.Lists = []requestList{inFlight}
	}
}

// maxSeriesInReport bounds the text report that each refresh carries.
const maxSeriesInReport = 8

// addDetails adds the sections that look inside the picked requests.
func (p *page) addDetails(snap *latency.Snapshot, picked *pick, lister *lister) {
	sample := picked.keep(snap.Sample())
	p.Distributions = distributions(picked.narrowest())
	p.ByInput = inputChart(snap, picked.sum)
	if p.ByInput != nil {
		p.ByInput.Tag = p.AllGroups
	}
	p.Comparisons = comparisons(picked.sum)
	p.NoStages = len(picked.sum.Stages) == 0
	p.Flame = newFlame(sample, stageOrder(picked.sum))
	p.Lists = lister.finished(sample)
	if lister.rec != nil {
		p.Lists = append(p.Lists, lister.inFlight())
	}
	p.Measures = measureTable(picked.sum)
	p.Measures.Tag = p.AllGroups
	if !p.Live || len(picked.series) <= maxSeriesInReport {
		p.Report = picked.report(snap, nil).Snapshot.String()
	}
}

func (p *page) addReadings(snap *latency.Snapshot) {
	for _, g := range snap.Gauges {
		spread := " (mean of " + withCommas(g.Instances) + ", " + text.Number(g.Min) + " to " + text.Number(g.Max) + ")"
		p.Gauges = append(p.Gauges, fact{text.Printable(g.Name), text.Number(g.Value()) + when(g.Instances > 1, spread)})
	}
	for _, a := range slices.Sorted(maps.Keys(snap.Anomalies)) {
		p.Anomalies = append(p.Anomalies, fact{text.Printable(string(a)), withCommas(snap.Anomalies[a])})
		if advice := a.Advice(); advice != "" {
			p.Advice = append(p.Advice, advice)
		}
	}
}
