package latency

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// groups writes a table of the groups that take the most of the model's time, and a row for the rest.
func (r *report) groups(snap *Snapshot, key string, groups []Group) {
	const mostRows = 10
	var modelSeconds float64
	for i := range groups {
		modelSeconds += groups[i].ModelSeconds
	}
	weight := func(g *Group) float64 {
		if g.Value == span.Other {
			return -1
		}
		return g.ModelSeconds
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(weight(&b), weight(&a)) })
	if len(groups) > mostRows+1 {
		rest := newGroup(fmt.Sprintf("(%d more groups)", len(groups)-mostRows))
		for i := mostRows; i < len(groups); i++ {
			rest.merge(&groups[i])
		}
		rest.Partial = false
		groups = append(groups[:mostRows], rest)
	}

	r.groupRow("by "+key, "requests", "not ok", "model", "TTFT p99", "total p99", "queue p99", "SLO bad")
	for i := range groups {
		g := &groups[i]
		requests := g.Outcomes.Total()
		r.groupRow("  "+cmp.Or(g.Value, "(no label)"),
			strconv.FormatUint(requests, 10)+when(g.Partial, "+"),
			shareOf(float64(requests-g.Outcomes[span.OK]), float64(requests)), shareOf(g.ModelSeconds, modelSeconds),
			tailOf(g.TTFT), tailOf(g.Total), tailOf(g.Queue), worstShare(g.Objectives))
	}
	if slices.ContainsFunc(groups, func(g Group) bool { return g.Partial }) {
		r.line(`    + more of its requests may be counted in "other"`)
	}
	queued := slices.ContainsFunc(groups, func(g Group) bool { return g.Queue.Max() > 0 })
	excluded := slices.ContainsFunc(snap.Objectives, func(s slo.Status) bool { return s.Objective.ExcludeQueue })
	if queued && excluded {
		r.line(`    "SLO bad" does not count queue time for the objectives that exclude it`)
	}
}

func (r *report) groupRow(label string, cells ...string) {
	row := fmt.Appendf(nil, "  %-*s", labelWidth+2, text.Fit(label, labelWidth+2))
	for _, cell := range cells {
		row = fmt.Appendf(row, " %9s", cell)
	}
	r.line(string(row))
}

// shareOf and tailOf return a dash for what is not known.
func shareOf(part, whole float64) string {
	if whole == 0 {
		return "-"
	}
	return text.Percent(part / whole)
}

func tailOf(s *quantile.Sketch) string {
	d, err := s.Quantile(tail)
	if err != nil {
		return "-"
	}
	return text.Precise(d)
}

// worstShare returns the share of bad requests for the objective that has the highest.
func worstShare(tallies Tallies) string {
	var bad, judged float64
	for _, t := range tallies.All() {
		if judged == 0 || float64(t.Bad)/float64(t.Total()) > bad/judged {
			bad, judged = float64(t.Bad), float64(t.Total())
		}
	}
	return shareOf(bad, judged)
}

type jsonGroup struct {
	Value        string                  `json:"value"`
	Partial      bool                    `json:"partial,omitempty"`
	Outcomes     map[span.Outcome]uint64 `json:"outcomes"`
	InputTokens  uint64                  `json:"input_tokens,omitempty"`
	OutputTokens uint64                  `json:"output_tokens,omitempty"`
	ModelSeconds float64                 `json:"model_s"`
	Total        jsonSketch              `json:"total,omitempty"`
	TTFT         jsonSketch              `json:"ttft,omitempty"`
	TPOT         jsonSketch              `json:"tpot,omitempty"`
	Queue        jsonSketch              `json:"queue,omitempty"`
	Objectives   map[string]slo.Tally    `json:"objectives,omitempty"`
}

func groupsJSON(s *Series) map[string][]jsonGroup {
	byKey := map[string][]jsonGroup{}
	for _, key := range s.GroupKeys() {
		for _, g := range s.By(key) {
			byKey[key] = append(byKey[key], jsonGroup{
				Value: g.Value, Partial: g.Partial, Outcomes: outcomesJSON(g.Outcomes),
				InputTokens: g.InputTokens, OutputTokens: g.OutputTokens, ModelSeconds: g.ModelSeconds,
				Total: sketchJSON(g.Total), TTFT: sketchJSON(g.TTFT), TPOT: sketchJSON(g.TPOT), Queue: sketchJSON(g.Queue),
				Objectives: maps.Collect(g.Objectives.All()),
			})
		}
	}
	return byKey
}
