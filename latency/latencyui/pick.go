package latencyui

import (
	"cmp"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

// A seriesID names one series.
type seriesID struct{ op, model, kind string }

func idOf(s *latency.Series) seriesID { return seriesID{s.Op, s.Model, s.Kind.String()} }

func (id seriesID) String() string {
	return joined(" · ", opName(id.op), text.Printable(id.model), when(id.kind == span.Called.String(), "called"))
}

// covers reports whether a series fits id, whose empty parts stand for any.
func (id seriesID) covers(s seriesID) bool {
	return (id.op == "" || id.op == s.op) && (id.model == "" || id.model == s.model) && (id.kind == "" || id.kind == s.kind)
}

// A pick is the requests that the reader narrowed the page to: some series, a group in them, or both.
// One that is not active holds every request.
type pick struct {
	active   bool
	name     string
	notFound string // what was asked for, if the Snapshot has none of it

	bySeries bool
	series   []latency.Series
	sum      *latency.Series
	isPicked map[seriesID]bool // it has an entry for every series of the Snapshot

	label    string
	group    *latency.Group  // nil unless one is picked
	hasGroup map[string]bool // the label's values that have a group
}

// newPick narrows snap to what the reader asked for. all is the sum of snap's series.
func newPick(snap *latency.Snapshot, all *latency.Series, v view) *pick {
	p := &pick{name: "all " + all.Kind.String() + " requests", series: snap.Series, sum: all}
	asked, asks := v.series()
	if asks {
		p.pickSeries(snap, asked)
	}
	if v.Get("label") != "" {
		p.pickGroup(v.Get("label"), v.Get("value"))
	}
	return p
}

// pickSeries picks the series that asked names exactly. If there is none, an empty part of asked stands for any.
// It picks either served series or calls, never both, since a gateway has each request in both.
func (p *pick) pickSeries(snap *latency.Snapshot, asked seriesID) {
	matching := func(fits func(seriesID) bool) []latency.Series {
		return slices.DeleteFunc(slices.Clone(snap.Series), func(s latency.Series) bool { return !fits(idOf(&s)) })
	}
	series := matching(func(id seriesID) bool { return id == asked })
	for _, kind := range []span.Kind{span.Served, span.Called} {
		if len(series) == 0 {
			series = matching(func(id seriesID) bool { return asked.covers(id) && id.kind == kind.String() })
		}
	}
	name := joined(" · ", text.Printable(asked.op), text.Printable(asked.model))
	if len(series) == 0 {
		p.notFound = cmp.Or(name, asked.kind)
		return
	}

	p.active, p.bySeries = true, true
	p.series, p.sum = series, &series[0]
	p.name = idOf(&series[0]).String()
	if len(series) > 1 {
		p.sum = (&latency.Snapshot{Series: series}).Select("", "")
		p.name = joined(" · ", name, withCommas(len(series))+" "+p.sum.Kind.String()+" series")
	}
	p.isPicked = map[seriesID]bool{}
	for i := range snap.Series {
		p.isPicked[idOf(&snap.Series[i])] = false
	}
	for i := range series {
		p.isPicked[idOf(&series[i])] = true
	}
}

func (p *pick) pickGroup(label, value string) {
	name := text.Printable(label) + " = " + groupName(value)
	groups := p.sum.By(label)
	i := slices.IndexFunc(groups, func(g latency.Group) bool { return g.Value == value })
	if i < 0 {
		p.notFound = joined(" · ", p.notFound, name)
		return
	}
	p.name = joined(" · ", when(p.bySeries, p.name), name)
	p.active = true
	p.label, p.group = label, &groups[i]
	p.hasGroup = map[string]bool{}
	for _, g := range groups {
		p.hasGroup[g.Value] = true
	}
}

// narrowest returns the picked group in the form of a series, or else the sum of the picked series.
// A group has only the key measures, and no stages.
func (p *pick) narrowest() *latency.Series {
	if p.group == nil {
		return p.sum
	}
	return seriesOf(p.group)
}

func seriesOf(g *latency.Group) *latency.Series {
	return &latency.Series{Outcomes: g.Outcomes, Total: g.Total, TTFT: g.TTFT, TPOT: g.TPOT}
}

// wholeProcess returns the tag for a part of the page that no pick narrows, or "" if nothing is picked.
func (p *pick) wholeProcess() string { return when(p.active, "whole process") }

// allGroups returns the tag for a part of the page that picking a series narrows but picking a group does not, or
// "" if no group is picked.
func (p *pick) allGroups() string { return when(p.group != nil, "all groups") }

// holds reports whether a finished request is among the picked ones.
func (p *pick) holds(rec *span.Record) bool {
	if !p.bySeries {
		return p.inGroup(rec)
	}
	// A request whose own names have no series was folded into one that is named "other".
	kind := rec.Kind.String()
	for _, id := range []seriesID{{rec.Op, rec.Model, kind}, {rec.Op, span.Other, kind}, {span.Other, span.Other, kind}} {
		picked, exists := p.isPicked[id]
		if exists {
			return picked && p.inGroup(rec)
		}
	}
	return false
}

// mayHold reports whether a request in flight may be among the picked ones. Its op and model may not be known yet.
func (p *pick) mayHold(rec *span.Record) bool {
	if !p.bySeries || rec.Op != "" && rec.Model != "" {
		return p.holds(rec)
	}
	known := seriesID{rec.Op, rec.Model, rec.Kind.String()}
	return p.inGroup(rec) && slices.ContainsFunc(p.series, func(s latency.Series) bool { return known.covers(idOf(&s)) })
}

func (p *pick) inGroup(rec *span.Record) bool {
	if p.group == nil {
		return true
	}
	value := rec.Label(p.label)
	if !p.hasGroup[value] {
		value = span.Other
	}
	return value == p.group.Value
}

// keep drops the finished requests that are not picked.
func (p *pick) keep(records []*span.Record) []*span.Record {
	return slices.DeleteFunc(records, func(rec *span.Record) bool { return !p.holds(rec) })
}

// report returns the report of the picked series. If some are picked it leaves out the rates and objectives, since
// those are of the whole process.
func (p *pick) report(snap *latency.Snapshot, findings []diagnose.Finding) diagnose.Report {
	if !p.bySeries {
		return diagnose.Report{Snapshot: snap, Findings: findings}
	}
	picked := &latency.Snapshot{Series: p.series}
	for _, stuck := range snap.Overdue {
		if p.mayHold(&span.Record{Op: stuck.Op, Model: stuck.Model, Kind: stuck.Kind}) {
			picked.Overdue = append(picked.Overdue, stuck)
		}
	}
	findings = slices.DeleteFunc(slices.Clone(findings), func(f diagnose.Finding) bool {
		return !p.isPicked[seriesID{f.Op, f.Model, f.Kind.String()}]
	})
	return diagnose.Report{Snapshot: picked, Findings: findings}
}

func groupName(value string) string {
	if value == "" {
		return "(no label)"
	}
	return text.Printable(value)
}
