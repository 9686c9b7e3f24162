package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// A Report is the result of a check.
type Report struct {
	Check string `json:"check"` // "acceptance", "regression" or "drift"

	// Verdict is that of the worst finding, in the order Missed, NoData, Inconclusive, Met.
	// For [Compare] and [Drift], Met means that the runs show no change for the worse.
	Verdict  slo.Verdict `json:"verdict"`
	Findings []Finding   `json:"findings"`
	Warnings []string    `json:"warnings,omitempty"` // what was left out, and reasons for doubt
}

// A Finding is the verdict on one figure. Times are in seconds.
type Finding struct {
	Name    string      `json:"name"` // such as "total p99", "errors" or "gauge cpu"
	Verdict slo.Verdict `json:"verdict"`

	// Value is what was measured, and Reference what it was held against: the limit in [Accept],
	// and the baseline in [Compare]. In [Drift] they are the end and the start of the trend line.
	Value     float64 `json:"value"`
	Reference float64 `json:"reference"`

	Detail string `json:"detail"` // the figures and the method, in words
}

// Err returns nil if the verdict is Met, and otherwise an error that holds the whole report.
func (r *Report) Err() error {
	if r.Verdict == slo.Met {
		return nil
	}
	return errors.New(r.String())
}

// String gives a line to the verdict and to each finding, and then the warnings.
func (r *Report) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s check: %v", r.Check, r.Verdict)
	for _, f := range r.Findings {
		verdict := f.Verdict.String()
		if f.Verdict == slo.Missed {
			verdict = strings.ToUpper(verdict)
		}
		fmt.Fprintf(w, "\n  %s\t%s\t%s", verdict, text.Fit(f.Name, 40), f.Detail)
	}
	w.Flush()
	for _, warning := range r.Warnings {
		line := "  warning:"
		for word := range strings.FieldsSeq(warning) {
			if len(line)+len(word) >= 100 {
				b.WriteString("\n" + line)
				line = "          "
			}
			line += " " + word
		}
		b.WriteString("\n" + line)
	}
	return b.String()
}

func (r *Report) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// warnLeftOut shows what a run measured and the check did not judge.
func (r *Report) warnLeftOut(which string, run *Run, cold bool) {
	if n := count(run.Cold); cold && n > 0 {
		r.warnf("%s: %s left out of the percentiles; the slowest took %s", which, text.Count(n, "cold start"), text.Duration(run.Cold.Max()))
	}
	if run.stuck() > 0 {
		r.warnf("%s: on average %s of the %s requests in flight were stuck until they timed out",
			which, text.Number(run.Stuck), text.Number(run.Concurrency))
	}
	if run.Canceled > 0 {
		r.warnf("%s: %s counted as neither ok nor failed", which, text.Count(run.Canceled, "canceled request"))
	}
	if run.DroppedReadings > 0 {
		r.warnf("%s: %s dropped, as not finite or of too many gauges", which, text.Count(run.DroppedReadings, "reading"))
	}
}

// conclude sets the verdict from the findings.
func (r *Report) conclude() *Report {
	r.Verdict = slo.NoData
	for _, v := range []slo.Verdict{slo.Met, slo.Inconclusive, slo.NoData, slo.Missed} {
		if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict == v }) {
			r.Verdict = v
		}
	}
	return r
}

func metIf(ok bool) slo.Verdict {
	if ok {
		return slo.Met
	}
	return slo.Missed
}

func percentileName(m measure, q float64) string { return m.name + " " + text.Quantile(q) }

func gaugeName(name string) string { return "gauge " + name }
