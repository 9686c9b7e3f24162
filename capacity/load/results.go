package load

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// Results are the runs of a [Sweep] or a [Search], by rising load.
type Results []*Result

// sustained reports whether the server could keep this load up within its objectives.
func (r *Result) sustained() bool { return r.Met() && !r.Overloaded }

// verdictInDoubt reports whether a longer run might get another verdict. A server that has not filled is
// at its best, so one that misses its objectives even then would not meet them later.
func (r *Result) verdictInDoubt() bool { return r.TooShort && r.Met() }

// TooShort reports whether [Results.Best] may be wrong, because a run that met its objectives was
// [Result.TooShort].
func (rs Results) TooShort() bool { return slices.ContainsFunc(rs, (*Result).verdictInDoubt) }

func (r *Result) step() capacity.Step {
	return capacity.Step{Load: r.Load, QPS: r.QPS, Concurrency: r.Concurrency, Met: r.sustained()}
}

// Sweep hands the runs to package capacity, which finds where throughput stops growing and fits
// the Universal Scalability Law. An overloaded run counts as a miss. It fails if there are no runs.
func (rs Results) Sweep() (*capacity.Sweep, error) {
	steps := make([]capacity.Step, len(rs))
	for i, r := range rs {
		steps[i] = r.step()
	}
	return capacity.NewSweep(steps)
}

// Best returns the run at [capacity.Sweep.Limit]: the highest load that met the objectives and did
// not overload the server. It reports false if none did.
func (rs Results) Best() (*Result, bool) {
	sweep, err := rs.Sweep()
	if err != nil {
		return nil, false
	}
	limit, ok := sweep.Limit()
	if !ok {
		return nil, false
	}
	return rs[slices.IndexFunc(rs, func(r *Result) bool { return r.step() == limit })], true
}

// String gives a row to each run, then the limit, the knee and the fit. If the runs were too
// short, it says so in place of the last two.
func (rs Results) String() string {
	sweep, err := rs.Sweep()
	if err != nil {
		return err.Error()
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "load\tsent\tQPS\tin flight\tp50\tp99\tTTFT p99\tobjectives")
	for _, r := range rs {
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", strings.TrimSuffix(r.describeLoad(), " planned"), r.Sent,
			text.Number(r.QPS), text.Number(r.Concurrency), quantileCell(r.Total, 0.5), quantileCell(r.Total, 0.99), quantileCell(r.TTFT, 0.99), r.verdict())
	}
	w.Flush()
	if !rs.TooShort() {
		return b.String() + sweep.String()
	}
	var slowest *Result
	for _, r := range rs {
		if r.verdictInDoubt() && (slowest == nil || r.typicalTotal() > slowest.typicalTotal()) {
			slowest = r
		}
	}
	limit, _, _ := strings.Cut(sweep.String(), "\n")
	return fmt.Sprintf("%s%s\nthe runs were too short to trust that limit, or to show a knee:\n%s", &b, limit, slowest.advice())
}

// quantileCell returns a quantile for the table of runs, or "-" if there is none.
func quantileCell(s *quantile.Sketch, q float64) string {
	if s == nil || s.Count() == 0 {
		return "-"
	}
	d, _ := s.Quantile(q) // not empty, and q is in range
	return text.Duration(d)
}

// verdict returns the last cell of a run's row: whether it met its objectives, and any reason for doubt.
func (r *Result) verdict() string {
	verdict := "not met"
	if r.Met() {
		verdict = "met"
	}
	if n := r.Outcomes[span.Invalid]; n > 0 {
		verdict += fmt.Sprintf("; %d invalid", n)
	}
	if r.Stuck > 0 {
		verdict += fmt.Sprintf("; %d stuck", r.Stuck)
	}
	if r.Overloaded {
		verdict += "; overloaded"
	}
	if r.verdictInDoubt() {
		verdict += "; too short"
	}
	if r.FellBehind() {
		verdict += "; generator behind"
	}
	return verdict
}
