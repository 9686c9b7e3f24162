package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A comparison is the earlier period, and what changed since. The rest of the report is of the later one.
type comparison struct {
	Sources []source           `json:"sources,omitempty"` // the earlier period's files, with -compare
	Before  *latency.Snapshot  `json:"before"`
	Changes []diagnose.Finding `json:"changes"`
	TooFew  bool               `json:"too_few_requests,omitempty"` // a period has too few ok requests for its times to be compared
}

// compare adds the comparison to a report that has the later period.
func (a *analysis) compare(r *report.Report, res *results) error {
	if a.compareFiles {
		if err := a.before.checkKinds(); err != nil {
			return err
		}
		r.Title = "From " + a.before.title() + " to " + r.Title
	} else {
		if a.before.replay.Requests() == 0 || a.replay.Requests() == 0 {
			return errors.New("-split leaves no request on one side: " + a.selection.describeRange())
		}
		r.Title += ", split at " + a.selection.split.text
	}
	before, err := a.before.sum()
	if err != nil {
		return err
	}
	for _, note := range a.before.notes {
		if !slices.Contains(a.notes, note) {
			a.notes = append(a.notes, "Before: "+note)
		}
	}
	if before.Rates.Period() == 0 || r.Snapshot.Rates.Period() == 0 {
		a.notes = append(a.notes, "Without start times, a change in load cannot be told from a change in the server's speed.")
	}
	changes := append([]diagnose.Finding{}, diagnose.Changes(before, r.Snapshot)...)
	res.Comparison = &comparison{Sources: a.before.sources, Before: before, Changes: changes}

	parts := []string{sideBySide(before, r.Snapshot, !a.withoutOutcomes && !a.before.withoutOutcomes)}
	for i, change := range changes {
		parts = append(parts, fmt.Sprintf("Change %d. %v", i+1, change))
	}
	switch {
	case min(before.Select("", "").Outcomes[span.OK], r.Snapshot.Select("", "").Outcomes[span.OK]) < stats.MinRequests:
		res.Comparison.TooFew = true
		parts = append(parts, fmt.Sprintf("There are too few requests to say whether latency changed: each period needs %d that ended ok.", stats.MinRequests))
	case len(changes) == 0:
		parts = append(parts, "No change in latency stands out from the noise. With few requests, a real one can hide in it.")
	}
	r.Summary = strings.Join(append(parts, "The rest of this report is of the later period."), "\n\n")
	return nil
}

// sideBySide returns a table of the main figures of two periods.
func sideBySide(before, after *latency.Snapshot, withOutcomes bool) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "What changed\tbefore\tafter")
	row := func(label string, figure func(*latency.Snapshot, *latency.Series) string) {
		was, is := figure(before, before.Select("", "")), figure(after, after.Select("", ""))
		if was != noFigure || is != noFigure {
			fmt.Fprintf(w, "  %s\t%s\t%s\n", label, was, is)
		}
	}

	row("requests", func(_ *latency.Snapshot, s *latency.Series) string { return fmt.Sprint(s.Outcomes.Total()) })
	row("ok", func(_ *latency.Snapshot, s *latency.Series) string {
		if !withOutcomes || s.Outcomes.Total() == 0 {
			return noFigure
		}
		return text.Percent(float64(s.Outcomes[span.OK]) / float64(s.Outcomes.Total()))
	})
	row("offered QPS", func(snap *latency.Snapshot, _ *latency.Series) string {
		if snap.Rates.Period() == 0 {
			return noFigure
		}
		return text.Number(snap.Rates.Offered())
	})
	for _, measure := range []struct {
		label string
		of    func(*latency.Series) *quantile.Sketch
	}{
		{"total", func(s *latency.Series) *quantile.Sketch { return s.Total }},
		{"TTFT", func(s *latency.Series) *quantile.Sketch { return s.TTFT }},
		{"TPOT", func(s *latency.Series) *quantile.Sketch { return s.TPOT }},
		{"queue", func(s *latency.Series) *quantile.Sketch { return s.Stage(span.Queue) }},
	} {
		for _, q := range []float64{0.5, 0.99} {
			row(measure.label+" "+text.Quantile(q), func(_ *latency.Snapshot, s *latency.Series) string {
				return durationOrNone(measure.of(s).Quantile(q))
			})
		}
	}
	w.Flush()
	return strings.TrimRight(b.String(), "\n")
}

const noFigure = "-"

func durationOrNone(d time.Duration, err error) string {
	if err != nil {
		return noFigure
	}
	return text.Precise(d)
}
