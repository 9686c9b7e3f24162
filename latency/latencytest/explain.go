package latencytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// subject names what the objective measures.
func subject(o *slo.Objective) string {
	if o.Measure == slo.StageTime && o.Stage != "" {
		return text.Fit(o.Stage, 32)
	}
	if m, ok := latency.MeasureNamed(o.Measure.String()); ok {
		return m.Label
	}
	return strings.ReplaceAll(o.Measure.String(), "_", " ")
}

// versusBudget writes a time and its budget, with all their digits if they would look the same.
func versusBudget(j judged) string {
	measured, budget := text.Duration(j.Measured), text.Duration(j.Budget)
	if measured == budget {
		measured, budget = j.Measured.String(), j.Budget.String()
	}
	return measured + " against " + budget
}

// noData explains why no request was judged, with a hint at the likeliest cause.
func (c *evaluation) noData(requests []*span.Record) []string {
	head := fmt.Sprintf("no data for %s in %s", subject(&c.Objective), text.Count(len(requests), "request"))
	if c.Name != subject(&c.Objective) {
		head = fmt.Sprintf("SLO %q has %s", c.Name, head)
	}
	picked := slices.DeleteFunc(slices.Clone(requests), func(rec *span.Record) bool { return !c.picks(rec) })
	stages, chunks := map[string]bool{}, 0
	for _, rec := range picked {
		chunks += rec.Chunks
		for _, stage := range rec.StageTotals() {
			stages[text.Printable(stage.Name)] = true
		}
	}
	measure, _ := latency.MeasureNamed(c.Measure.String())
	switch {
	case len(requests) == 0:
		return []string{head}
	case len(picked) == 0 && !c.Calls && !slices.ContainsFunc(requests, func(r *span.Record) bool { return !r.Nested }):
		return []string{head, "all were calls inside other requests, which only an objective with Calls picks", c.namesSeen(requests)}
	case len(picked) == 0:
		return []string{head, c.namesSeen(requests)}
	case c.Measure == slo.StageTime && !stages[text.Printable(c.Stage)]:
		return []string{head, "their stages: " + listNames(stages)}
	case measure.Streamed && chunks == 0:
		return []string{head, "none had a chunk: send a model's stream, or call Request.Chunk"}
	}
	return []string{head}
}

// namesSeen lists what the requests had in the fields that the objective picks by. It is empty if the
// objective names none.
func (c *evaluation) namesSeen(requests []*span.Record) string {
	if c.Op == "" && c.Model == "" && c.Class == "" && c.Labels == (slo.Labels{}) {
		return ""
	}
	seen := map[string]bool{}
	for _, rec := range requests {
		had := fmt.Appendf(nil, "op %q model %q", rec.Op, rec.Model)
		if c.Class != "" {
			had = fmt.Appendf(had, " class %q", rec.Class)
		}
		for key := range c.Labels.All() {
			had = fmt.Appendf(had, " %s %q", text.Printable(key), rec.Label(key))
		}
		seen[string(had)] = true
	}
	return "they had " + listNames(seen)
}

// listNames gives the first few of a set of names.
func listNames(set map[string]bool) string {
	const most = 8
	names := slices.Sorted(maps.Keys(set))
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// headline opens the failure of a budget for each request.
func (c *evaluation) headline() []string {
	name, late := text.Printable(c.Name), len(c.late())
	fault := "over budget or failed"
	if late == 0 {
		fault = "failed"
	} else if late == len(c.missed) {
		fault = "over budget"
	}
	switch {
	case len(c.judged) == 1 && late == 1:
		return []string{name + " over budget: " + versusBudget(c.missed[0]) + inputSize(c.missed[0])}
	case len(c.judged) == 1:
		return []string{name + ": the request failed"}
	case c.Measure != slo.Availability:
		fault += ", budget " + c.Budget.String()
	}
	return []string{fmt.Sprintf("%s: %d of %d requests %s", name, len(c.missed), len(c.judged), fault)}
}

// percentile gives the measure's value at the objective's Target, beside the budget.
func (c *evaluation) percentile() string {
	times := make([]time.Duration, len(c.judged))
	for i, j := range c.judged {
		times[i] = j.Measured
	}
	p, err := quantile.Exact(times, c.Target)
	if err != nil || c.Measure == slo.Availability {
		return ""
	}
	return fmt.Sprintf("%s %s %s, budget %s", subject(&c.Objective), text.Quantile(c.Target), text.Duration(p), c.Budget)
}

func (c *evaluation) late() []judged {
	return slices.DeleteFunc(slices.Clone(c.missed), func(j judged) bool { return !j.late() })
}

// details says what went wrong, and shows the request that went most wrong.
func (c *evaluation) details(status slo.Status) (lines []string) {
	late := c.late()
	lines = append(lines, c.blame(late), c.failures())
	if !c.strict() {
		lines = append(lines, leftOut(status)...)
	}
	if len(c.missed) == 0 {
		return lines
	}
	worst := c.missed[0]
	if len(late) > 0 {
		worst = slices.MaxFunc(late, func(a, b judged) int {
			return cmp.Or(cmp.Compare(a.Measured-a.Budget, b.Measured-b.Budget), b.Start.Compare(a.Start))
		})
		if len(c.judged) > 1 || !c.strict() {
			lines = append(lines, "worst: "+versusBudget(worst)+inputSize(worst))
		}
	}
	for row := range strings.Lines(worst.Waterfall()) {
		lines = append(lines, "    "+strings.TrimSuffix(row, "\n"))
	}
	return lines
}

func inputSize(j judged) string {
	if j.InputTokens == 0 {
		return ""
	}
	return " (" + text.Count(j.InputTokens, "input token") + ")"
}

// failures counts the misses that were not just late, and quotes the first.
func (c *evaluation) failures() string {
	var first *span.Record
	counts := map[string]int{}
	for _, j := range c.missed {
		if j.Outcome != span.OK || !j.late() {
			first = cmp.Or(first, j.Record)
			counts[failureName(j.Record)]++
		}
	}
	if first == nil {
		return ""
	}
	line := failureName(first) + " after " + text.Duration(first.Total)
	if first.Code != 0 {
		line += fmt.Sprintf(", status %d", first.Code)
	}
	if first.Err != nil {
		line += ": " + text.Fit(first.Err.Error(), 500)
	}
	if len(c.judged) == 1 {
		return line
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
	}
	return fmt.Sprintf("failed: %s; the first: %s", strings.Join(parts, ", "), line)
}

func failureName(rec *span.Record) string {
	if rec.Outcome == span.OK {
		return "empty stream" // nothing else makes a request that is ok and on time miss
	}
	return rec.Outcome.String()
}

// leftOut shows what a verdict does not count, and the figures with it counted.
func leftOut(s slo.Status) (lines []string) {
	o, left := s.Objective, s.LeftOut
	if !o.ExcludeQueue {
		left.Rejected = 0
	}
	if left != (slo.LeftOut{}) {
		lines = append(lines, "left out: "+left.String())
	}
	if s.Unfiltered != s.Binding() {
		lines = append(lines, fmt.Sprintf("unfiltered: %d of %d bad", s.Unfiltered.Bad, s.Unfiltered.Total()))
	}
	if s.EndToEnd != s.Binding() {
		lines = append(lines, fmt.Sprintf("end-to-end: %d of %d bad", s.EndToEnd.Bad, s.EndToEnd.Total()))
	}
	return lines
}
