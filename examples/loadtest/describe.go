package main

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

func describeLoad(r *load.Result) string {
	if r.Open {
		return text.Number(r.Load) + " requests a second"
	}
	return text.Count(int(r.Load), "worker")
}

func (t *test) describeRun(r *load.Result) string {
	s := describeLoad(r)
	if t.trace != "" {
		s = filepath.Base(t.trace) + " at a mean of " + s
	}
	if s += " for " + text.Duration(r.Period); t.burst > 0 {
		s += ", doubled for " + text.Duration(t.burst)
	}
	return s
}

func describeResult(r *load.Result) string {
	if reasons := faults(r); len(reasons) > 0 {
		return strings.Join(reasons, "; ")
	}
	return "passed"
}

func (t *test) report(v *verdict) report.Report {
	r := report.Report{Title: "Load test of " + v.Target, Snapshot: v.shown.snap, Notes: t.notes(v), Members: v}
	if result := v.shown.result; result != nil {
		r.Title += ": " + t.describeRun(result)
	}
	if len(t.results) > 0 {
		r.Sections = append(r.Sections, t.results.String())
	}
	for _, c := range v.Checks {
		r.Sections = append(r.Sections, c.String())
	}
	switch r.Verdict = strings.ToUpper(v.Verdict); {
	case len(v.Reasons) > 0:
		r.Verdict += ": " + strings.Join(v.Reasons, "; ")
	case v.status == passed && t.sweep:
		r.Verdict += " up to " + describeLoad(v.shown.result)
	}
	r.Sections = append(r.Sections, r.Verdict)
	return r
}

func (t *test) notes(v *verdict) (notes []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	add(v.status == interrupted, "The test was interrupted. Requests that were in flight count as canceled.")
	add(t.sweep && v.Limit != nil, "The figures are those of the highest load that passed. All %d runs are listed at the end.", len(v.Runs))
	add(t.sweep && v.status == passed && v.shown.result == t.results[len(t.results)-1],
		"No load failed: the limit is higher than any that was tried, or the runs were too short to fill the server.")
	add(t.sweep && v.Limit == nil && len(v.Runs) > 1, "The figures are those of the lowest of %d loads.", len(v.Runs))
	add(!t.sweep && len(t.done) > 1, "The figures are those of run %d of %d.", slices.Index(t.done, v.shown)+1, len(t.done))
	notes = append(notes, report.Unmatched(v.shown.snap)...)
	add(report.LacksQueueTime(v.shown.snap),
		"The server reported no queue time, so %s could exclude none: any wait for a slot counts as execution.", executionOnly)
	if r := v.shown.result; r != nil {
		add(t.trace != "" && t.burst == 0 && math.Abs(r.Offered/r.Load-1) > 0.2,
			"The part of the trace that was sent has %s requests a second, unlike the whole.", text.Number(r.Offered))
		add(t.drainHidesRate(v.shown), "The server kept up with the required QPS, but the check counts the time up to the last answer, "+
			"%s after sending stopped. Give a longer -duration or a higher -rate.", text.Duration(v.shown.snap.Rates.Period()-r.Period))
		add(r.Held > 0, "The generator fell behind: %s waited for -concurrency. The latencies include that wait.", text.Count(r.Held, "send"))
		add(r.FellBehind() && r.Held == 0, "The generator fell behind: sends were %s late at p99. The latencies include that delay.",
			text.Duration(p99(r.Lag)))
	}
	resent := t.client.resent.Load()
	add(resent > 0, "The server closed a kept connection without answering %s. Each was sent again, and counts once, with all its time.",
		text.Count(resent, "request"))
	for _, outcome := range slices.Sorted(maps.Keys(t.reasons)) {
		add(outcome != span.Canceled, "The first request that ended as %v: %s", outcome, t.reasons[outcome])
	}
	add(t.newBaseline != "" && !t.makesBaseline(), "The baseline was not saved, since the run was cut short or no request succeeded.")
	return notes
}

// drainHidesRate reports whether a run misses the required QPS only because that figure is taken up
// to the last answer, which comes after sending has stopped.
func (t *test) drainHidesRate(f finished) bool {
	const slack = 0.99 // as in check.Accept
	r := f.result
	if t.requirement == nil || r == nil || !r.Open || r.Overloaded || t.stopped != nil {
		return false
	}
	want, ok := slack*t.requirement.QPS, float64(r.Outcomes[span.OK])
	return ok >= want*r.Period.Seconds() && ok < want*f.snap.Rates.Period().Seconds()
}
