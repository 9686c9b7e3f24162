package check_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

func contract() check.Requirement {
	return check.Requirement{
		Total: check.Limits{0.5: 600 * ms, 0.99: 2 * time.Second}, Concurrency: 25, QPS: 50, For: 5 * time.Minute,
		MaxErrorRate: 0.001, Gauges: map[string]float64{"gpu_memory": 0.85, "cpu": 0.8},
	}
}

// trial is a run that meets the contract with nothing to spare in rate, length or GPU memory.
func trial(edit func(int, *span.Record)) *check.Run {
	c := steady(15_000, 50, edit)
	c.AddReading("gpu_memory", 0.85)
	c.AddReading("cpu", 0.4)
	return c.Run()
}

func every(n int, edit func(*span.Record)) func(int, *span.Record) {
	return func(i int, rec *span.Record) {
		if i%n == 0 {
			edit(rec)
		}
	}
}

func ending(o span.Outcome) func(*span.Record) { return func(rec *span.Record) { rec.Outcome = o } }

func notMet(r *check.Report) map[string]slo.Verdict {
	verdicts := map[string]slo.Verdict{}
	for _, f := range r.Findings {
		if f.Verdict != slo.Met {
			verdicts[f.Name] = f.Verdict
		}
	}
	return verdicts
}

// assertWarnings checks that there is one warning for each pattern, in that order.
func assertWarnings(t *testing.T, warnings []string, patterns ...string) {
	t.Helper()
	require.Len(t, warnings, len(patterns))
	for i, pattern := range patterns {
		assert.Regexp(t, pattern, warnings[i])
	}
}

func TestAcceptAtTheLimits(t *testing.T) {
	report := must(check.Accept(contract(), trial(every(1000, ending(span.Error)))))
	assert.NoError(t, report.Err())
	assert.Len(t, report.Findings, 8)
	assert.Empty(t, report.Warnings)
}

func TestAcceptJudgesEachDimension(t *testing.T) {
	with := func(edit func(*check.Requirement)) check.Requirement {
		req := contract()
		edit(&req)
		return req
	}
	good := trial(nil)
	for _, c := range []struct {
		name    string
		verdict slo.Verdict
		req     check.Requirement
		run     *check.Run
		says    string
	}{
		{"total p99", slo.Missed, contract(), trial(every(90, func(rec *span.Record) { rec.Total = 2001 * ms })), "2.001s, limit 2s"},
		{"TTFT p99", slo.NoData, with(func(r *check.Requirement) { r.TTFT = check.Limits{0.99: ms} }), good, "none measured"},
		{"concurrency", slo.Missed, with(func(r *check.Requirement) { r.Concurrency = 30 }), good, "25, want 30"},
		{"QPS", slo.Missed, with(func(r *check.Requirement) { r.QPS = 51 }), good, "49.9, want 51"},
		{"duration", slo.Missed, with(func(r *check.Requirement) { r.For = 6 * time.Minute }), good, "5m, want 6m"},
		{"errors", slo.Missed, contract(), trial(every(999, ending(span.Rejected))), "(16 of 15000), limit 0.1%"},
		{"errors", slo.Missed, with(func(r *check.Requirement) { r.MaxErrorRate = 0 }), trial(every(15_000, ending(span.Invalid))), "(1 of 15000)"},
		{"gauge cpu", slo.Missed, with(func(r *check.Requirement) { r.Gauges["cpu"] = 0.3999 }), good, "peak 0.4, limit 0.3999"},
		{"gauge di\nsk", slo.NoData, with(func(r *check.Requirement) { r.Gauges["di\nsk"] = 1 }), good, `gauge di\nsk`},
		{"cold start", slo.NoData, with(func(r *check.Requirement) { r.ColdStart = time.Minute }), good, "none measured"},
	} {
		report := must(check.Accept(c.req, c.run))
		assert.Equal(t, map[string]slo.Verdict{c.name: c.verdict}, notMet(report))
		assert.Equal(t, c.verdict, report.Verdict)
		assert.ErrorContains(t, report.Err(), c.says)
	}
}

func TestAcceptWantsTheRateThroughout(t *testing.T) {
	sagging := steady(30_000, 100, func(i int, rec *span.Record) {
		if i >= 20_000 && i < 25_000 && i%10 != 0 {
			rec.Start = rec.Start.Add(-100 * time.Second)
		}
	})
	f := finding(must(check.Accept(check.Requirement{QPS: 50}, sagging.Run())), "QPS")
	assert.Equal(t, slo.Missed, f.Verdict)
	assert.Regexp(t, `^99\.8 .* 10 `, f.Detail)

	for seed := range uint64(100) { // the ups and downs of Poisson arrivals are no sag
		run := queue{seed: seed, requests: 200 + 30*int(seed)}.run()
		qps := float64(200+30*seed) / run.Elapsed.Seconds()
		require.NoError(t, must(check.Accept(check.Requirement{QPS: qps}, run)).Err())
	}
}

func TestAcceptCountsRunsInARow(t *testing.T) {
	good, bad := steady(100, 10, nil).Run(), steady(100, 10, every(50, ending(span.Timeout))).Run()
	for _, c := range []struct {
		wanted  int
		runs    []*check.Run
		verdict slo.Verdict
		says    string
	}{
		{3, []*check.Run{bad, good, good, good}, slo.Met, `3 passed\D+3`},
		{3, []*check.Run{good, good, bad, good}, slo.Missed, `1 passed\D+3\D+run 3`},
		{3, []*check.Run{good, good}, slo.Inconclusive, "2 passed"},
		{2, []*check.Run{{}, good}, slo.NoData, `passed.* run 1`},
		{0, []*check.Run{bad, good}, slo.Missed, ` 2%\D+2\D+100\b`},
		{1, []*check.Run{bad, good}, slo.Met, ` 0%\D+0\D+100\b`},
		{0, nil, slo.NoData, "no requests"},
	} {
		report := must(check.Accept(check.Requirement{Runs: c.wanted}, c.runs...))
		assert.Equal(t, c.verdict, report.Verdict, "%v", report)
		assert.Regexp(t, c.says, report.String())
	}
}

func TestAcceptJudgesColdStartsApart(t *testing.T) {
	first := steady(20, 1, every(20, func(rec *span.Record) { rec.Cold, rec.Total = true, 8*time.Second })).Run()
	req := check.Requirement{Total: check.Limits{1: time.Second}}
	report := must(check.Accept(req, first))
	assert.NoError(t, report.Err())
	assertWarnings(t, report.Warnings, `\b1 cold start.* 8s`)

	req.Runs, req.ColdStart = 1, 5*time.Second
	report = must(check.Accept(req, first, steady(20, 1, nil).Run()))
	assert.Equal(t, map[string]slo.Verdict{"cold start": slo.Missed}, notMet(report))
	req.ColdStart = 8 * time.Second
	assert.NoError(t, must(check.Accept(req, first)).Err())
}

func TestAcceptWarnsOfThinEvidence(t *testing.T) {
	req := check.Requirement{Total: check.Limits{0.99: time.Second}, MaxErrorRate: 0.001}
	assertWarnings(t, must(check.Accept(req, steady(30, 1, every(10, ending(span.Canceled))).Run())).Warnings,
		`total p99.* 27 .*slowest`, `\b1000 .*error rate.* 0\.1%`, `run 1\b.* 3 canceled`)
}

func TestRequirementsThatContradictThemselves(t *testing.T) {
	req := contract()
	req.Concurrency = 100
	for qps, want := range map[float64]string{50: "76.9 QPS or more", 77: "", 318: "", 500: "at most 318 QPS"} {
		req.QPS = qps
		if want == "" {
			assert.Empty(t, req.Warnings())
			continue
		}
		require.Len(t, req.Warnings(), 1)
		assert.Contains(t, req.Warnings()[0], want)
		assert.Equal(t, req.Warnings(), must(check.Accept(req)).Warnings)
	}
	swapped := check.Requirement{TTFT: check.Limits{0.5: time.Second, 0.99: ms}}
	assertWarnings(t, swapped.Warnings(), "TTFT p50.* above.* p99")
}

func TestBadInputIsNamed(t *testing.T) {
	nan, run := math.NaN(), new(check.Run)
	accept := func(req check.Requirement) error { return failure(check.Accept(req, run)) }
	drift := func(run check.Run) error { return failure(check.Drift(&run, check.Config{})) }
	for want, err := range map[string]error{
		"a quantile of total is 99":  accept(check.Requirement{Total: check.Limits{99: ms}}),
		"a quantile of TPOT is NaN":  accept(check.Requirement{TPOT: check.Limits{nan: ms}}),
		"limit of TTFT p50 is 0s":    accept(check.Requirement{TTFT: check.Limits{0.5: 0}}),
		"max error rate is 5":        accept(check.Requirement{MaxErrorRate: 5}),
		"QPS is NaN":                 accept(check.Requirement{QPS: nan}),
		`gauge "cpu" is NaN`:         accept(check.Requirement{Gauges: map[string]float64{"cpu": nan}}),
		"the run is nil (run 2)":     failure(check.Accept(check.Requirement{}, run, nil)),
		"the run is nil":             failure(check.Compare(run, nil, check.Config{})),
		"a quantile is 1":            failure(check.Compare(run, run, check.Config{Quantiles: []float64{1}})),
		"Confidence is 95":           failure(check.Drift(run, check.Config{Confidence: 95})),
		"MinEffect is -1":            failure(check.Drift(run, check.Config{MinEffect: -1})),
		"elapsed time is -1ns":       drift(check.Run{Elapsed: -1}),
		"2 blocks and no block":      drift(check.Run{Blocks: make([]check.Block, 2)}),
		`"cpu" has a value that is`:  drift(check.Run{Gauges: map[string]check.Gauge{"cpu": {Peak: nan}}}),
		`"cpu" is not in order of t`: drift(check.Run{Gauges: map[string]check.Gauge{"cpu": {History: []check.Reading{{At: 1}, {}}}}}),
	} {
		require.ErrorContains(t, err, want)
		assert.Regexp(t, "^check: ", err.Error())
	}
}
