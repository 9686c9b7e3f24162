package span

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/inferlat/inferlat/internal/text"
)

const (
	barWidth   = 24
	labelWidth = 32
	maxRows    = 40
)

// String returns a line about the request, followed by its [Record.Waterfall].
func (r *Record) String() string {
	if r == nil {
		return "no request"
	}
	name := strings.TrimSpace(cmp.Or(r.Op, "request") + " " + r.Model)
	facts := []string{text.Printable(name) + ": " + r.Outcome.String() + " in " + text.Duration(r.Total)}
	if ttft, ok := r.TTFT(); ok {
		facts = append(facts, "TTFT "+text.Duration(ttft))
	}
	if r.InputEstimated {
		facts = append(facts, "about "+text.Count(r.InputTokens, "input token"))
	} else if r.InputTokens > 0 {
		facts = append(facts, text.Count(r.InputTokens, "input token"))
	}
	if r.OutputTokens > 0 {
		facts = append(facts, text.Count(r.OutputTokens, "output token"))
	}
	if r.Unread {
		facts = append(facts, "response not read")
	}
	if r.Cold {
		facts = append(facts, "cold start")
	}
	for _, l := range r.Labels {
		facts = append(facts, text.Printable(l.Key+"="+l.Value))
	}
	if r.TraceID.IsValid() {
		facts = append(facts, "trace "+r.TraceID.String())
	}
	return strings.TrimSuffix(strings.Join(facts, ", ")+"\n"+r.Waterfall(), "\n")
}

// Waterfall draws the stages and the stream against the request's total, a line each for up to
// 40 stages. It is empty if the request has neither.
//
//	queue    |====================    | 780ms
//	prefill  |                    ====| 123ms
func (r *Record) Waterfall() string {
	type row struct{ label, bar, figure string }
	var rows []row
	children := map[int][]int{}
	for i, run := range r.stages {
		children[run.Parent] = append(children[run.Parent], i)
	}
	var visit func(parent, depth int)
	visit = func(parent, depth int) {
		slices.SortStableFunc(children[parent], func(a, b int) int { return cmp.Compare(r.stages[a].Start, r.stages[b].Start) })
		for _, i := range children[parent] {
			if run := r.stages[i]; len(rows) < maxRows {
				label := text.Fit(strings.Repeat("  ", min(depth, 8))+run.Name, labelWidth)
				rows = append(rows, row{label, r.bar(run.Start, run.End, "="), text.Duration(run.End - run.Start)})
				visit(i, depth+1)
			}
		}
	}
	visit(noStage, 0)
	hidden := len(r.stages) - len(rows) + r.DroppedStages
	if c := &r.chunks; c.begun {
		rows = append(rows, row{"(stream)", r.bar(c.first, c.last, ":"), text.Count(r.Chunks, "chunk")})
		if longest, ok := r.LongestGap(); ok {
			rows[len(rows)-1].figure += ", longest gap " + text.Duration(longest)
		}
	}

	width := 0
	for _, row := range rows {
		width = max(width, utf8.RuneCountInString(row.label))
	}
	var b strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&b, "%-*s  |%s| %s\n", width, row.label, row.bar, row.figure)
	}
	if hidden > 0 {
		fmt.Fprintf(&b, "and %s\n", text.Count(hidden, "more stage"))
	}
	return b.String()
}

// bar draws a range of the request, at least one mark wide.
func (r *Record) bar(from, to time.Duration, mark string) string {
	column := func(at time.Duration) int {
		return int(math.Round(float64(min(at, r.Total)) / float64(max(r.Total, 1)) * barWidth))
	}
	left := min(max(column(from), 0), barWidth-1)
	right := max(column(to), left+1)
	return strings.Repeat(" ", left) + strings.Repeat(mark, right-left) + strings.Repeat(" ", barWidth-right)
}
