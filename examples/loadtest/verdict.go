package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency/diagnose"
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

	Changes []diagnose.Finding `json:"changes,omitempty"` // since the baseline

	status int
	shown  finishedRun // the run that the rest of the report is about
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
	Stuck       uint64                  `json:"stuck"`
	TooShort    bool                    `json:"too_short"`
	Warmup      float64                 `json:"warmup_ms"`
	Period      float64                 `json:"period_ms"`
}

func summarize(r *load.Result) runSummary {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return runSummary{
		Open: r.Open, Load: r.Load, Sent: r.Sent, Outcomes: r.Outcomes, QPS: r.QPS, Concurrency: r.Concurrency,
		TotalP99: ms(p99(r.Total)), TTFTP99: ms(p99(r.TTFT)), Met: r.Met(), Overloaded: r.Overloaded, FellBehind: r.FellBehind(),
		Stuck: r.Stuck, TooShort: r.TooShort, Warmup: ms(r.Warmup), Period: ms(r.Period),
	}
}

func p99(s *quantile.Sketch) time.Duration {
	d, _ := s.Quantile(0.99) // 0 if it is empty
	return d
}

func (t *test) judge() (v *verdict, err error) {
	v = &verdict{Target: t.client.target(), Runs: []runSummary{}, shown: t.lastRun()}
	for _, f := range t.done {
		// A run that was repeated at a greater length is not among a sweep's results.
		if f.result != nil && (!t.sweep || slices.Contains(t.results, f.result)) {
			v.Runs = append(v.Runs, summarize(f.result))
		}
	}
	if t.sweep {
		t.judgeSweep(v)
	} else {
		err = t.judgeRuns(v)
	}
	if err != nil {
		return nil, err
	}
	switch {
	case errors.Is(t.stopped, errMisconfigured):
		v.Verdict, v.status = "failed", failed
		v.Reasons = []string{"stopped early, since " + errMisconfigured.Error()}
	case t.stopped != nil:
		v.Verdict, v.status = "interrupted", interrupted
	case len(v.Reasons) > 0:
		v.Verdict, v.status = "failed", failed
	default:
		v.Verdict, v.status = "passed", passed
	}
	return v, nil
}

// judgeSweep passes a sweep if any of its loads passed. The report shows the highest such run, or
// else the lowest run.
func (t *test) judgeSweep(v *verdict) {
	sweep, err := t.results.Sweep()
	if err != nil {
		return // it was cut short in its first run
	}
	if knee, ok := sweep.Knee(); ok && !t.results.TooShort() {
		v.Knee = &knee
	}
	best, ok := t.results.Best()
	if ok {
		limit, _ := sweep.Limit()
		v.Limit = &limit
		v.Reasons = t.failureReasons(best)
	} else {
		best = t.results[0]
		v.Reasons = []string{"no load passed"}
	}
	v.shown = t.done[slices.IndexFunc(t.done, func(f finishedRun) bool { return f.result == best })]
}

// judgeRuns judges runs at one load, and makes the checks that the flags ask for. The report shows the
// latest run that did not pass, or else the last.
func (t *test) judgeRuns(v *verdict) error {
	var runs []*check.Run
	for _, f := range t.done {
		runs = append(runs, f.run)
		if reasons := t.failureReasons(f.result); len(reasons) > 0 {
			v.shown, v.Reasons = f, reasons
		}
	}
	last := runs[len(runs)-1]
	if t.baselineRun != nil && t.baselineRun.snap != nil {
		v.Changes = diagnose.Changes(t.baselineRun.snap, t.lastRun().snap)
	}
	for _, c := range []struct {
		asked bool
		run   func() (*check.Report, error)
	}{
		{t.requirement != nil, func() (*check.Report, error) { return check.Accept(*t.requirement, runs...) }},
		{t.baselineRun != nil, func() (*check.Report, error) { return check.Compare(t.baselineRun.run, last, check.Config{}) }},
		{t.drift, func() (*check.Report, error) { return check.Drift(last, check.Config{}) }},
	} {
		if !c.asked {
			continue
		}
		r, err := c.run()
		if err != nil {
			return err
		}
		v.Checks = append(v.Checks, r)
		if r.Verdict != slo.Met {
			v.Reasons = append(v.Reasons, fmt.Sprintf("%s check: %v", r.Check, r.Verdict))
		}
	}
	return nil
}

// failureReasons returns why a run did not pass.
func (t *test) failureReasons(r *load.Result) (reasons []string) {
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
	if n := r.Outcomes[span.Invalid]; n > 0 && (t.requirement == nil || len(r.Objectives) > 0) {
		reasons = append(reasons, fmt.Sprintf("%d of %d requests were invalid", n, r.Sent))
	}
	if r.Stuck > 0 {
		reasons = append(reasons, text.Count(r.Stuck, "request")+" got stuck")
	}
	if r.Overloaded {
		reasons = append(reasons, "overloaded: requests kept piling up")
	}
	return reasons
}
