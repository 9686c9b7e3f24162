package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/report"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// A verdict is the command's own part of the report.
type verdict struct {
	Verdict string          `json:"verdict"` // "passed", "failed" or "interrupted"
	Reasons []string        `json:"reasons,omitempty"`
	Target  string          `json:"target"`
	Runs    []runSummary    `json:"runs"`
	Limit   *capacity.Step  `json:"limit,omitempty"`
	Knee    *capacity.Step  `json:"knee,omitempty"`
	Checks  []*check.Report `json:"checks,omitempty"`

	status int
	shown  finished // the run that the rest of the report is about
}

type runSummary struct {
	Open        bool                    `json:"open_loop"`
	Load        float64                 `json:"load"`
	Sent        uint64                  `json:"sent"`
	Outcomes    map[span.Outcome]uint64 `json:"outcomes"`
	QPS         float64                 `json:"qps"`
	Concurrency float64                 `json:"concurrency"`
	TotalP99    float64                 `json:"total_p99_ms,omitempty"`
	TTFTP99     float64                 `json:"ttft_p99_ms,omitempty"`
	Met         bool                    `json:"objectives_met"`
	Overloaded  bool                    `json:"overloaded"`
	FellBehind  bool                    `json:"generator_fell_behind"`
}

func summarize(r *load.Result) runSummary {
	ms := func(s *quantile.Sketch) float64 { return float64(p99(s)) / float64(time.Millisecond) }
	return runSummary{r.Open, r.Load, r.Sent, r.Outcomes, r.QPS, r.Concurrency, ms(r.Total), ms(r.TTFT), r.Met(), r.Overloaded, r.FellBehind()}
}

func p99(s *quantile.Sketch) time.Duration {
	d, _ := s.Quantile(0.99) // 0 if it is empty
	return d
}

func (t *test) judge() (v *verdict, err error) {
	v = &verdict{Target: t.client.target(), Runs: []runSummary{}, shown: t.done[len(t.done)-1]}
	for _, f := range t.done {
		if f.result != nil {
			v.Runs = append(v.Runs, summarize(f.result))
		}
	}
	if t.sweep {
		t.judgeSweep(v)
	} else if err := t.judgeRuns(v); err != nil {
		return nil, err
	}
	switch {
	case errors.Is(t.stopped, errHopeless):
		v.Verdict, v.status, v.Reasons = "failed", failed, []string{"stopped early, since " + errHopeless.Error()}
	case t.stopped != nil:
		v.Verdict, v.status = "interrupted", interrupted
	case len(v.Reasons) > 0:
		v.Verdict, v.status = "failed", failed
	default:
		v.Verdict, v.status = "passed", passed
	}
	return v, nil
}

// judgeSweep passes a sweep in which some load did, and shows the highest such run, or else the lowest run.
func (t *test) judgeSweep(v *verdict) {
	sweep, err := t.results.Sweep()
	if err != nil {
		return // it was cut short in its first run
	}
	if knee, ok := sweep.Knee(); ok {
		v.Knee = &knee
	}
	best, ok := t.results.Best()
	if ok {
		limit, _ := sweep.Limit()
		v.Limit, v.Reasons = &limit, faults(best)
	} else {
		best, v.Reasons = t.results[0], []string{"no load passed"}
	}
	v.shown = t.done[slices.IndexFunc(t.done, func(f finished) bool { return f.result == best })]
}

// judgeRuns shows the latest run that did not pass, or else the last.
func (t *test) judgeRuns(v *verdict) error {
	var runs []*check.Run
	for _, f := range t.done {
		if runs = append(runs, f.run); len(faults(f.result)) > 0 {
			v.shown, v.Reasons = f, faults(f.result)
		}
	}
	last := runs[len(runs)-1]
	for _, c := range []struct {
		asked bool
		run   func() (*check.Report, error)
	}{
		{t.requirement != nil, func() (*check.Report, error) { return check.Accept(*t.requirement, runs...) }},
		{t.earlier != nil, func() (*check.Report, error) { return check.Compare(t.earlier, last, check.Config{}) }},
		{t.drift, func() (*check.Report, error) { return check.Drift(last, check.Config{}) }},
	} {
		if !c.asked {
			continue
		}
		r, err := c.run()
		if err != nil {
			return err
		}
		if v.Checks = append(v.Checks, r); r.Verdict != slo.Met {
			v.Reasons = append(v.Reasons, fmt.Sprintf("%s check: %v", r.Check, r.Verdict))
		}
	}
	return nil
}

// faults returns why a run did not pass.
func faults(r *load.Result) (reasons []string) {
	if r.Outcomes[span.OK] == 0 {
		return []string{"no request succeeded"}
	}
	for _, s := range r.Objectives {
		if s.Verdict != slo.Met {
			reasons = append(reasons, fmt.Sprintf("SLO %q: %v", s.Objective.Name, s.Verdict))
		}
	}
	// Objectives leave invalid requests out, as the caller's fault. Here they mean that the server
	// never got the load that the test claims. An acceptance check counts them as errors itself.
	if n := r.Outcomes[span.Invalid]; n > 0 && len(r.Objectives) > 0 {
		reasons = append(reasons, fmt.Sprintf("%d of %d requests were invalid", n, r.Sent))
	}
	if r.Overloaded {
		reasons = append(reasons, "overloaded: requests kept piling up")
	}
	return reasons
}

func describeLoad(r *load.Result) string {
	if r.Open {
		return text.Number(r.Load) + " requests a second"
	}
	return text.Count(int(r.Load), "worker")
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
		r.Title += fmt.Sprintf(": %s for %s", describeLoad(result), text.Duration(result.Period))
	}
	if len(t.results) > 0 {
		r.Sections = append(r.Sections, t.results.String())
	}
	for _, c := range v.Checks {
		r.Sections = append(r.Sections, c.String())
	}
	line := strings.ToUpper(v.Verdict)
	if len(v.Reasons) > 0 {
		line += ": " + strings.Join(v.Reasons, "; ")
	}
	r.Sections = append(r.Sections, line)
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
	add(t.sweep && v.Limit == nil && len(v.Runs) > 1, "The figures are those of the lowest of %d loads.", len(v.Runs))
	add(!t.sweep && len(t.done) > 1, "The figures are those of run %d of %d.", slices.Index(t.done, v.shown)+1, len(t.done))
	add(report.LacksQueueTime(v.shown.snap),
		"The server reported no queue time, so %s could exclude none: any wait for a slot counts as execution.", executionOnly)
	if r := v.shown.result; r != nil {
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

func (t *test) makesBaseline() bool {
	return t.stopped == nil && t.done[len(t.done)-1].result.Outcomes[span.OK] > 0
}

func (t *test) saveBaseline() error {
	if t.newBaseline == "" || !t.makesBaseline() {
		return nil
	}
	return report.WriteFile("-save-baseline", t.newBaseline, t.done[len(t.done)-1].run.MarshalJSON)
}
