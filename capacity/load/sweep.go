package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// Sweep does one [Run] at each load, in turn. A load is the QPS of cfg's Schedule if it has one,
// and otherwise a whole number of workers. If ctx ends first, Sweep returns the runs that were
// complete along with ctx's error.
func Sweep(ctx context.Context, cfg Config, loads []float64, f func(context.Context) error) (Results, error) {
	if len(loads) == 0 {
		return nil, errors.New("load: the sweep has no loads")
	}
	for _, load := range loads {
		if _, err := cfg.at(load); err != nil {
			return nil, err
		}
	}
	var results Results
	for _, load := range loads {
		if _, err := results.run(ctx, &cfg, load, f); err != nil {
			return results, err
		}
	}
	return results, nil
}

const (
	searchPrecision = 1.05
	maxDoublings    = 12
	maxHalvings     = 6
)

// Search finds the highest QPS at which the server meets the objectives and is not overloaded;
// [Results.Best] is that run. From the rate of cfg's Schedule, it doubles up to 12 times or halves
// up to 6 until it has a pass and a miss, then bisects until they are within 5% of each other.
// It treats ctx as [Sweep] does.
func Search(ctx context.Context, cfg Config, f func(context.Context) error) (Results, error) {
	if !cfg.open() {
		return nil, cmp.Or(cfg.Schedule.err, errors.New("load: Search needs a Schedule, whose rate it starts from"))
	}
	var results Results
	first := cfg.Schedule.qps
	lowest, highest := first/(1<<maxHalvings), min(first*(1<<maxDoublings), maxRate)
	passed, missed := 0.0, math.Inf(1)
	for qps := first; ; {
		res, err := results.run(ctx, &cfg, qps, f)
		if err != nil {
			return results, err
		}
		if res.sustained() {
			passed = qps
		} else {
			missed = qps
		}
		switch {
		case missed <= passed*searchPrecision || passed >= highest || missed <= lowest:
			return results, nil
		case passed == 0:
			qps /= 2
		case math.IsInf(missed, 1):
			qps = min(2*qps, highest)
		default:
			qps = math.Sqrt(passed * missed)
		}
	}
}

// at returns c set to a load.
func (c Config) at(load float64) (Config, error) {
	if c.open() || c.Schedule.err != nil {
		c.Schedule = c.Schedule.WithRate(load)
		return c, c.Schedule.err
	}
	if load < 1 || load > maxConcurrency || load != math.Trunc(load) {
		return c, fmt.Errorf("load: %v workers, want a whole number from 1 to %d", load, maxConcurrency)
	}
	c.Concurrency = int(load)
	return c, nil
}

func (r *Result) sustained() bool { return r.Met() && !r.Overloaded }

// Results are the runs of a [Sweep] or a [Search], by rising load.
type Results []*Result

// run adds a run at a load. With Settle, it lengthens cfg for this run and those that follow.
func (rs *Results) run(ctx context.Context, cfg *Config, load float64, f func(context.Context) error) (*Result, error) {
	for repeats := 0; ; repeats++ {
		atLoad, err := cfg.at(load)
		if err != nil {
			return nil, err
		}
		res, err := Run(ctx, atLoad, f)
		if err != nil {
			return nil, err
		}
		if cfg.Progress != nil {
			cfg.Progress(res)
		}
		if cfg.Settle && res.doubtful() && repeats < maxRepeats {
			*cfg = cfg.settledFor(res)
			continue
		}
		*rs = append(*rs, res)
		slices.SortStableFunc(*rs, func(a, b *Result) int { return cmp.Compare(a.Load, b.Load) })
		return res, nil
	}
}

// doubtful reports whether a longer run might get another verdict. A server that has not filled is
// at its best, so one that misses its objectives even then would not meet them later.
func (r *Result) doubtful() bool { return r.TooShort && r.Met() }

// TooShort reports whether the limit may be wrong because runs were [Result.TooShort].
func (rs Results) TooShort() bool { return slices.ContainsFunc(rs, (*Result).doubtful) }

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
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", strings.TrimSuffix(r.load(), " planned"), r.Sent,
			text.Number(r.QPS), text.Number(r.Concurrency), cell(r.Total, 0.5), cell(r.Total, 0.99), cell(r.TTFT, 0.99), r.verdict())
	}
	w.Flush()
	if !rs.TooShort() {
		return b.String() + sweep.String()
	}
	var slowest *Result
	for _, r := range rs {
		if r.doubtful() && (slowest == nil || r.usual() > slowest.usual()) {
			slowest = r
		}
	}
	limit, _, _ := strings.Cut(sweep.String(), "\n")
	return fmt.Sprintf("%s%s\nthe runs were too short to trust that limit, or to show a knee:\n%s", &b, limit, slowest.advice())
}

func cell(s *quantile.Sketch, q float64) string {
	if s == nil || s.Count() == 0 {
		return "-"
	}
	d, _ := s.Quantile(q) // not empty, and q is in range
	return text.Duration(d)
}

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
	if r.doubtful() {
		verdict += "; too short"
	}
	if r.FellBehind() {
		verdict += "; generator behind"
	}
	return verdict
}
