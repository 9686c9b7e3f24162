package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
)

// The shares of a required figure that are enough. A run's ends are ragged: 50 QPS sent for five
// minutes measures a little less, because the last answers come after that.
const (
	enoughRate        = 0.99
	enoughConcurrency = 0.9
)

// Accept judges runs, oldest first, against a requirement. The last [Requirement.Runs] of them
// must all pass; the report shows the latest of those that did not, or else the last. With too few
// runs the verdict is at best Inconclusive. Cold starts are judged apart, over all the runs.
//
// The error is for a requirement or a run that is not valid, never for a miss.
func Accept(req Requirement, runs ...*Run) (*Report, error) {
	if err := req.validate(); err != nil {
		return nil, err
	}
	var cold *quantile.Sketch
	for i, run := range runs {
		if err := run.validate(); err != nil {
			return nil, fmt.Errorf("%w (run %d)", err, i+1)
		}
		cold = merged(cold, run.Cold)
	}
	if len(runs) == 0 {
		return req.judge("run", new(Run)), nil
	}
	wanted, passed := cmp.Or(req.Runs, len(runs)), 0
	first := max(0, len(runs)-wanted)
	var report *Report
	for i, run := range slices.Backward(runs[first:]) {
		judged := req.judge(fmt.Sprint("run ", first+i+1), run)
		if judged.Verdict != slo.Met {
			report = judged
			break
		}
		report = cmp.Or(report, judged)
		passed++
	}
	if wanted > 1 {
		report.Findings = append(report.Findings, streak(report.Verdict, passed, wanted, len(runs)))
	}
	if req.ColdStart > 0 {
		report.Findings = append(report.Findings, percentileWithin("cold start", cold, 1, req.ColdStart))
	}
	return report.conclude(), nil
}

// streak judges the runs in a row, given the verdict of the run that the report shows.
func streak(shown slo.Verdict, passed, wanted, runs int) Finding {
	f := Finding{
		Name: "runs", Verdict: shown, Value: float64(passed), Reference: float64(wanted),
		Detail: fmt.Sprintf("%d passed in a row, want %d", passed, wanted),
	}
	switch {
	case shown != slo.Met:
		f.Detail += fmt.Sprintf("; the figures above are of run %d", runs-passed)
	case passed < wanted:
		f.Verdict = slo.Inconclusive
	}
	return f
}

// judge applies all of the requirement that concerns a single run.
func (r *Requirement) judge(which string, run *Run) *Report {
	report, whole := &Report{Check: "acceptance", Warnings: r.Warnings()}, run.whole()
	found := func(f Finding) { report.Findings = append(report.Findings, f) }
	for i, limits := range r.limits() {
		m := measures()[i]
		for _, q := range limits.quantiles() {
			found(percentileWithin(percentileName(m, q), m.of(whole), q, limits[q]))
			if n := count(m.of(whole)); n > 0 && q < 1 && exact.Rank(q, n) == n {
				report.warnf("the %s of %s is just the slowest", percentileName(m, q), text.Count(n, "request"))
			}
		}
	}
	if want := float64(r.Concurrency); want > 0 {
		found(run.reached("concurrency", max(0, run.Concurrency-run.stuck()), want, enoughConcurrency, text.Number))
	}
	if r.QPS > 0 {
		found(run.sustained(whole, r.QPS))
	}
	if r.For > 0 {
		found(run.reached("duration", run.Elapsed.Seconds(), r.For.Seconds(), enoughRate, formatSeconds))
	}
	found(errorsWithin(whole, r.MaxErrorRate))
	if n := whole.judged(); n > 0 && r.MaxErrorRate > 0 && exact.Floor(r.MaxErrorRate*n) == 0 {
		report.warnf("it takes %s requests to show an error rate within %s",
			text.Number(exact.Ceil(1/r.MaxErrorRate)), text.Target(r.MaxErrorRate))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Gauges)) {
		found(run.peakWithin(name, r.Gauges[name]))
	}
	report.warnLeftOut(which, run, r.ColdStart == 0)
	return report.conclude()
}

func percentileWithin(name string, s *quantile.Sketch, q float64, limit time.Duration) Finding {
	f := Finding{Name: name, Reference: limit.Seconds(), Detail: "none measured"}
	if count(s) > 0 {
		got := at(s, q)
		f.Verdict, f.Value = metIf(got <= limit), got.Seconds()
		f.Detail = text.Duration(got)
		if got > limit && f.Detail == text.Duration(limit) {
			f.Detail = got.String()
		}
	}
	f.Detail += ", limit " + text.Duration(limit)
	return f
}

// reached judges a figure that must be at least the share enough of what is wanted.
func (r *Run) reached(name string, got, want, enough float64, format func(float64) string) Finding {
	if r.Elapsed == 0 {
		return Finding{Name: name, Reference: want, Detail: "none measured, want " + format(want)}
	}
	return Finding{
		Name: name, Verdict: metIf(got >= enough*want), Value: got, Reference: want,
		Detail: format(got) + ", want " + format(want),
	}
}

// sustained judges the mean rate, and then that of the worst tenth of the run. That may fall short
// by 10%, and further by three standard deviations of Poisson arrivals or by one request a worker.
func (r *Run) sustained(whole *Block, want float64) Finding {
	f := r.reached("QPS", r.perSecond(float64(whole.OK)), want, enoughRate, text.Number)
	if f.Verdict != slo.Met || len(r.Blocks) < 3 {
		return f
	}
	full := r.Blocks[1 : len(r.Blocks)-1]
	size := (len(full) + 9) / 10
	var sum float64
	least := math.Inf(1)
	for i, b := range full {
		sum += float64(b.OK)
		if i+1 >= size {
			least = min(least, sum)
			sum -= float64(full[i+1-size].OK)
		}
	}
	length := float64(size) * r.BlockLength.Seconds()
	if due := want * length; least < 0.9*due-max(3*math.Sqrt(due), r.Concurrency) {
		f.Detail = fmt.Sprintf("%s on average but only %s for %s, want %s",
			text.Number(f.Value), text.Number(least/length), formatSeconds(length), text.Number(want))
		f.Verdict, f.Value = slo.Missed, least/length
	}
	return f
}

func errorsWithin(whole *Block, limit float64) Finding {
	f := Finding{Name: "errors", Value: whole.failureRate(), Reference: limit, Detail: "no requests"}
	if n := whole.judged(); n > 0 {
		f.Verdict = metIf(float64(whole.Failed) <= exact.Floor(limit*n))
		f.Detail = fmt.Sprintf("%s (%d of %.0f), limit %s", text.Percent(f.Value), whole.Failed, n, text.Target(limit))
	}
	return f
}

func (r *Run) peakWithin(name string, limit float64) Finding {
	f := Finding{Name: gaugeName(name), Reference: limit, Detail: "none measured"}
	if g, ok := r.Gauges[name]; ok {
		f.Value = g.Peak
		for _, reading := range g.History {
			f.Value = max(f.Value, reading.Value)
		}
		f.Verdict = metIf(f.Value <= limit)
		f.Detail = "peak " + text.Number(f.Value)
		if f.Value > limit && text.Number(f.Value) == text.Number(limit) {
			f.Detail = fmt.Sprint("peak ", f.Value)
		}
	}
	f.Detail += ", limit " + strconv.FormatFloat(limit, 'f', -1, 64)
	return f
}
