package latencyui

import (
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// maxObjectiveColumns bounds the width of a table of groups. A picked group shows every objective.
const maxObjectiveColumns = 3

// groupTables returns a table for each label that the picked series are grouped by.
func groupTables(picked *pick, objectives []slo.Status, v view) (tables []*table) {
	for _, label := range picked.sum.GroupKeys() {
		tables = append(tables, groupTable(label, picked, objectives, v))
	}
	return tables
}

func groupTable(label string, picked *pick, objectives []slo.Status, v view) *table {
	groups := picked.sum.By(label)
	var series []*latency.Series
	var modelSeconds float64
	for i := range groups {
		series = append(series, seriesOf(&groups[i]))
		modelSeconds += groups[i].ModelSeconds
	}
	columns := columnsFor(series, func(latency.Measure) []float64 { return []float64{0.5, tailFrom} })
	judges := objectivesOf(groups, objectives)

	name := text.Printable(label)
	t := &table{
		ID: anchor("groups", label), Title: "By " + name, Note: counted(len(groups), "group"), Lead: 5,
		Heads: []cell{
			{Text: "Value", Class: "label"}, {Text: "Requests", Class: "count"}, {Text: "Not ok"},
			{Text: "Model time", Class: "mid"}, {Text: "Queue p99", Class: "wide"},
		},
	}
	for _, c := range columns {
		t.addHeads(c, nil)
	}
	if len(judges) > 0 {
		t.Spans = append(t.Spans, cell{Text: "Good, by objective", Span: len(judges)})
	}
	for i, o := range judges {
		t.Heads = append(t.Heads, cell{Text: shortened(o.Name, 12), Class: "wide" + when(i == 0, " first")})
	}

	for i := range groups {
		g := &groups[i]
		r := row{
			ID: anchor("group", label, g.Value), Name: groupName(g.Value), Tag: when(g.Partial, "partial"), Tip: explainGroup(g),
			Picked: picked.group != nil && picked.label == label && picked.group.Value == g.Value,
			Link:   v.With("label", label, "value", g.Value),
		}
		if r.Picked {
			r.Link = v.With("label", "", "value", "")
		}
		r.Cells = append(outcomeCells(g.Outcomes),
			cell{Text: formatShare(float64(fractionOf(g.ModelSeconds, modelSeconds))), Class: "mid", Tip: "Its share of the time that all groups spent in the model"},
			percentileCell(g.Queue, tailFrom, "wide"))
		for _, c := range columns {
			r.Cells = append(r.Cells, c.cells(series[i])...)
		}
		for j, o := range judges {
			r.Cells = append(r.Cells, attainmentCell(o, g.Objectives.Of(o.Name), "wide"+when(j == 0, " first")))
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

// objectivesOf returns the first few objectives that judged any of the groups' requests.
func objectivesOf(groups []latency.Group, objectives []slo.Status) (list []slo.Objective) {
	for _, status := range objectives {
		var judged uint64
		for i := range groups {
			judged += groups[i].Objectives.Of(status.Objective.Name).Total()
		}
		if judged > 0 && len(list) < maxObjectiveColumns {
			list = append(list, status.Objective)
		}
	}
	return list
}

func attainmentCell(o slo.Objective, t slo.Tally, class string) cell {
	return cell{
		Text:  attainment(t, o.Target),
		Class: joined(" ", class, when(o.Verdict(t) == slo.Missed, toneBad)),
		Tip:   when(t.Total() > 0, text.Printable(o.Name)+": "+withCommas(t.Bad)+" of "+withCommas(t.Total())+" bad"),
	}
}

// explainGroup returns the tooltip of a group whose counts need one, or "".
func explainGroup(g *latency.Group) string {
	switch {
	case g.Value == span.Other:
		return "The values that were not busy enough to be kept apart"
	case g.Partial:
		return "Some of its requests may be in the group “other”, so its counts are lower bounds"
	}
	return ""
}
