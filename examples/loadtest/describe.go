package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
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
	s += " for " + describeLength(r)
	if t.burst > 0 {
		s += ", doubled for " + text.Duration(t.burst)
	}
	return s
}

func describeLength(r *load.Result) string {
	if r.Warmup == 0 {
		return text.Duration(r.Period)
	}
	return text.Duration(r.Period) + " after a warm-up of " + text.Duration(r.Warmup)
}

func (t *test) describeResult(r *load.Result) string {
	s := cmp.Or(strings.Join(t.failureReasons(r), "; "), "passed")
	if r.TooShort && r.Met() {
		s += ", but the run was too short for requests that take " + text.Duration(r.Total.Mean())
		if t.load.Settle {
			s += "; runs now take about " + text.Duration(settledLength(r))
		}
	}
	return s
}

// settledLength returns how long runs send once load.Config.Settle has lengthened them for r. It
// lengthens the warm-up and the duration separately, each to whole seconds.
func settledLength(r *load.Result) time.Duration {
	const warmup, duration = 3, 6 // in mean totals
	inWholeSeconds := func(totals float64) time.Duration {
		return nanos.FromSeconds(math.Ceil(totals * r.Total.Mean().Seconds()))
	}
	return max(r.Warmup, inWholeSeconds(warmup)) + max(r.Period, inWholeSeconds(duration))
}

func (t *test) report(v *verdict) report.Report {
	r := report.Report{Title: "Load test of " + v.Target, Snapshot: v.shown.snap, Notes: t.notes(v), Members: v, Sweep: t.results}
	r.Result = t.pageVerdict(v)
	if result := v.shown.result; result != nil {
		r.Title += ": " + t.describeRun(result)
	}
	if len(t.results) > 0 {
		r.Sections = append(r.Sections, t.results.String())
	}
	for _, c := range v.Checks {
		r.Sections = append(r.Sections, c.String())
	}
	if t.baselineRun != nil && t.baselineRun.snap != nil {
		r.Sections = append(r.Sections, describeChanges(t.baselineRun.snap, t.lastRun().snap, v.Changes))
	}
	r.Verdict = strings.ToUpper(v.Verdict)
	switch {
	case len(v.Reasons) > 0:
		r.Verdict += ": " + strings.Join(v.Reasons, "; ")
	case v.status == passed && t.sweep:
		r.Verdict += " up to " + describeLoad(v.shown.result)
	}
	if t.results.TooShort() {
		r.Verdict += ", in runs that were too short to trust"
	}
	r.Sections = append(r.Sections, r.Verdict)
	return r
}

// pageVerdict returns the verdict as the page shows it. A pass that cannot be trusted is not green.
func (t *test) pageVerdict(v *verdict) slo.Verdict {
	switch {
	case v.status == failed:
		return slo.Missed
	case v.status == passed && !t.results.TooShort():
		return slo.Met
	}
	return slo.Inconclusive
}

func (t *test) notes(v *verdict) (notes []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	add(v.status == interrupted, "The test was interrupted. Requests that were in flight count as canceled.")
	add(t.sweep && v.Limit != nil, "The figures are those of the highest load that passed. All %d runs are listed at the end.", len(t.results))
	add(t.sweep && v.status == passed && v.shown.result == t.results[len(t.results)-1],
		"No load failed: the limit is higher than any that was tried, or the runs were too short to fill the server.")
	add(t.sweep && v.Limit == nil && len(t.results) > 1, "The figures are those of the lowest of %d loads.", len(t.results))
	add(!t.sweep && len(t.done) > 1, "The figures are those of run %d of %d.", slices.Index(t.done, v.shown)+1, len(t.done))
	notes = append(notes, report.Unmatched(v.shown.snap)...)
	add(report.LacksQueueTime(v.shown.snap),
		"The server reported no queue time, so %s could exclude none: any wait for a slot counts as execution.", executionOnly)
	if r := v.shown.result; r != nil {
		add(t.trace != "" && t.burst == 0 && math.Abs(r.Offered/r.Load-1) > 0.2,
			"The part of the trace that was sent has %s requests a second, unlike the whole.", text.Number(r.Offered))
		add(r.TooShort && r.Period >= time.Second, "Requests took %s on average, so this run was too short for the server to fill and settle, "+
			"and it may do worse when it has. Give a -warmup of 3 times that, and a -duration of 6 times or more.", text.Duration(r.Total.Mean()))
		add(t.sweep && v.Limit != nil && r.Sent < 100, "The run at the limit had only %s, so its p99 is its slowest request, "+
			"and the limit is rough. Give a longer -duration.", text.Count(r.Sent, "request"))
		add(t.missesQPSOnlyByDrain(v.shown), "The server kept up with the required QPS, but the check counts the time up to the last answer, "+
			"%s after sending stopped. Give a longer -duration or a higher -rate.", text.Duration(v.shown.snap.Rates.Period()-r.Period))
		add(r.Held > 0, "The generator fell behind: %s waited for -concurrency. The latencies include that wait.", text.Count(r.Held, "send"))
		add(r.FellBehind() && r.Held == 0, "The generator fell behind: sends were %s late at p99. The latencies include that delay.",
			text.Duration(p99(r.Lag)))
	}
	if warning := t.baselineWarning(); warning != "" {
		add(true, "%s.", strings.ToUpper(warning[:1])+warning[1:])
	}
	notes = append(notes, t.promptNotes()...)
	degraded := t.client.degraded.Load()
	add(degraded > 0, "A gate's fallback answered %s, which count as ok although the model never saw them.", text.Count(degraded, "request"))
	resent := t.client.resent.Load()
	add(resent > 0, "The server closed a kept connection without answering %s. Each was sent again, and counts once, with all its time.",
		text.Count(resent, "request"))
	for _, outcome := range slices.Sorted(maps.Keys(t.reasons)) {
		add(outcome != span.Canceled, "The first request that ended as %v: %s", outcome, t.reasons[outcome])
	}
	if remedy := t.client.remedy.Load(); remedy != nil {
		notes = append(notes, *remedy)
	}
	add(t.newBaseline != "" && !t.makesBaseline(), "The baseline was not saved, since the run was cut short or no request succeeded.")
	return notes
}

func (t *test) promptNotes() (notes []string) {
	file := t.promptFile
	if file == nil {
		return nil
	}
	if file.empty > 0 {
		notes = append(notes, fmt.Sprintf("Of the entries in -prompts, %d had nothing to ask, and were passed over.", file.empty))
	}
	if used := t.client.promptsUsed.Load(); used > uint64(len(file.prompts)) {
		have := "The file has only " + text.Count(len(file.prompts), "prompt")
		if file.cut {
			have = fmt.Sprintf("Only the first %d prompts of the file were kept", len(file.prompts))
		}
		notes = append(notes, fmt.Sprintf("%s, and %d were sent. A server that caches prompts answers the repeats faster than it would new ones.", have, used))
	}
	return notes
}

// missesQPSOnlyByDrain reports whether a run misses the required QPS only because that figure is taken up
// to the last answer, which comes after sending has stopped.
func (t *test) missesQPSOnlyByDrain(f finishedRun) bool {
	const slack = 0.99 // as in check.Accept
	r := f.result
	if t.requirement == nil || r == nil || !r.Open || r.Overloaded || t.stopped != nil {
		return false
	}
	want, ok := slack*t.requirement.QPS, float64(r.Outcomes[span.OK])
	return ok >= want*r.Period.Seconds() && ok < want*f.snap.Rates.Period().Seconds()
}
