package latencyui

import (
	"strings"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// A Report is what a program has concluded besides its Snapshot, such as the checks of a load test
// or a capacity plan. Every field may be left empty.
type Report struct {
	// Headline is the program's verdict in a line, such as "FAILED: p99 is 40% above the baseline".
	// It takes the place of the page's own headline.
	Headline string

	// Verdict colors the Headline: green for slo.Met, red for slo.Missed, and otherwise gray.
	Verdict slo.Verdict

	// Notes say how to read the figures. They stand under the headline.
	Notes []string

	// Sections are blocks of plain text, such as tables. The page keeps their lines and columns.
	Sections []string

	// Sweep holds the runs of a load test at several loads. If there are two or more, the page draws
	// latency and throughput against load.
	Sweep load.Results

	// Headroom is drawn as predicted latency against load, as with [WithEngine].
	Headroom *engine.Headroom
}

// WithReport adds a program's own results to the page, so that a saved page says all that the
// program printed. With it, [Write] also accepts a nil Snapshot, for a program that measured nothing.
func WithReport(r Report) Option { return func(c *config) { c.report = &r } }

// addReport puts a program's results on the page, and its verdict above that of the objectives.
func (p *page) addReport(r *Report) {
	if r == nil {
		return
	}
	if r.Headline != "" {
		p.Summary.leadWith(toneOf(r.Verdict), text.Printable(r.Headline))
	}
	for _, note := range r.Notes {
		p.Notes = append(p.Notes, text.Printable(note))
	}
	for _, section := range r.Sections {
		p.Sections = append(p.Sections, printableLines(section))
	}
	p.Sweep = sweepCharts(r.Sweep)
	if r.Headroom != nil {
		p.Headroom = newHeadroom(&prediction{headroom: r.Headroom, curve: r.Headroom.Curve()})
	}
}

// printableLines spells out invisible characters, but keeps the line breaks.
func printableLines(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\n"), "\n")
	for i, line := range lines {
		lines[i] = text.Printable(line)
	}
	return strings.Join(lines, "\n")
}
