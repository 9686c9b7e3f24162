package check_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

func taking(d time.Duration, n int) *check.Run {
	return steady(n, 50, func(_ int, rec *span.Record) { rec.Total = d }).Run()
}

func compare(baseline, candidate *check.Run) *check.Report {
	return must(check.Compare(baseline, candidate, check.Config{}))
}

func TestCompareNeedsTheMinimumEffect(t *testing.T) {
	baseline := taking(500*ms, 2000)
	for d, want := range map[time.Duration]slo.Verdict{100 * ms: slo.Met, 500 * ms: slo.Met, 520 * ms: slo.Met, 530 * ms: slo.Missed} {
		assert.Equal(t, want, compare(baseline, taking(d, 2000)).Verdict, d)
		assert.Equal(t, want, compare(oneSketch(baseline), taking(d, 2000)).Verdict, d)
	}
	assert.Equal(t, slo.Missed, must(check.Compare(baseline, taking(520*ms, 2000), check.Config{MinEffect: 0.02})).Verdict)
}

func TestCompareSaysWhichMethodItUsed(t *testing.T) {
	baseline, candidate := taking(500*ms, 2000), taking(600*ms, 2000)
	f := finding(compare(baseline, candidate), "total p99")
	assert.Equal(t, check.Finding{Name: "total p99", Verdict: slo.Missed, Value: 0.6, Reference: 0.5, Detail: f.Detail}, f)
	assert.Regexp(t, `500ms.* 600ms.*\+20%.* Mann-Whitney p<0\.001\D+16\D+16 groups`, f.Detail)
	report := compare(oneSketch(baseline), oneSketch(candidate))
	assert.Regexp(t, "intervals.* apart", finding(report, "total p99").Detail)
	assertWarnings(t, report.Warnings, "independent")
}

func TestCompareFindsASlowerTail(t *testing.T) {
	candidate := steady(5000, 50, every(40, func(rec *span.Record) { rec.Total = 2 * time.Second })).Run()
	assert.Equal(t, map[string]slo.Verdict{"total p99": slo.Missed}, notMet(compare(taking(500*ms, 5000), candidate)))
}

func TestCompareDoesNotTakeOneStallForARegression(t *testing.T) {
	candidate := steady(5000, 50, func(i int, rec *span.Record) {
		if i >= 2000 && i < 2100 {
			rec.Total = 2 * time.Second
		}
	}).Run()
	report := compare(taking(500*ms, 5000), candidate)
	assert.NoError(t, report.Err())
	assert.Regexp(t, "warning: total p99.* sharply", report.String())
}

func TestCompareCountsFailingFastAsWorse(t *testing.T) {
	baseline := steady(2000, 50, every(500, ending(span.Error))).Run()
	assert.NoError(t, compare(baseline, steady(2000, 50, every(300, ending(span.Error))).Run()).Err())
	assert.Equal(t, map[string]slo.Verdict{"errors": slo.Missed}, notMet(compare(baseline, steady(2000, 50, every(50, ending(span.Error))).Run())))
	assert.Equal(t, map[string]slo.Verdict{"errors": slo.Missed, "total": slo.NoData},
		notMet(compare(baseline, steady(2000, 50, every(1, ending(span.Error))).Run())))
}

func TestCompareWithTooLittleData(t *testing.T) {
	full, short := taking(500*ms, 2000), taking(500*ms, 200)
	assert.Equal(t, slo.NoData, compare(new(check.Run), full).Verdict)
	assert.Equal(t, slo.NoData, compare(full, new(check.Run)).Verdict)
	assert.Equal(t, slo.Inconclusive, compare(full, taking(500*ms, 3)).Verdict)

	report := compare(short, short)
	assert.NoError(t, report.Err())
	assertWarnings(t, report.Warnings, `total p99.* not judged.* 500ms.* 500ms.*\+0%.* too few\D+200\D+200\b`)
	assert.Equal(t, slo.Inconclusive, must(check.Compare(short, short, check.Config{Quantiles: []float64{0.99}})).Verdict)
}

func TestCompareJudgesStreams(t *testing.T) {
	baseline := streams(200*ms, 20*ms).Run()
	assert.Equal(t, map[string]slo.Verdict{"TTFT p50": slo.Missed}, notMet(compare(baseline, streams(300*ms, 10*ms).Run())))
	assert.Equal(t, map[string]slo.Verdict{"TPOT p50": slo.Missed}, notMet(compare(baseline, streams(100*ms, 30*ms).Run())))
	assert.Equal(t, map[string]slo.Verdict{"TTFT": slo.NoData, "TPOT": slo.NoData}, notMet(compare(baseline, taking(400*ms, 200))))
	assert.Regexp(t, "TTFT.* not judged.* baseline", compare(taking(400*ms, 200), baseline).String())
}

func TestCompareWarnsOfAnotherLoad(t *testing.T) {
	assert.Contains(t, compare(taking(500*ms, 2000), steady(2000, 10, nil).Run()).String(), "the loads differ")
	assert.NotContains(t, compare(taking(500*ms, 2000), taking(time.Second, 2000)).String(), "the loads differ")
}

func drift(run *check.Run) *check.Report { return must(check.Drift(run, check.Config{})) }

func TestDriftOfLatency(t *testing.T) {
	moving := func(by time.Duration) *check.Report { // from 500 ms, over an hour
		return drift(steady(3600, 1, func(i int, rec *span.Record) { rec.Total += by * time.Duration(i) / 3600 }).Run())
	}
	f := finding(moving(100*ms), "total p50")
	assert.Equal(t, slo.Missed, f.Verdict)
	assert.InEpsilon(t, 0.5, f.Reference, 0.01)
	assert.InEpsilon(t, 0.6, f.Value, 0.01)
	for _, harmless := range []time.Duration{0, 15 * ms, -200 * ms} {
		assert.NoError(t, moving(harmless).Err())
	}
}

func TestDriftOfAGauge(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		value func(hours float64) float64
		want  slo.Verdict
	}{
		"leak":       {func(h float64) float64 { return 0.5 + 0.01*h + 0.05*rng.NormFloat64() }, slo.Missed},
		"decay":      {func(h float64) float64 { return 0.9 - 0.01*h }, slo.Missed},
		"from zero":  {func(h float64) float64 { return h }, slo.Missed},
		"constant":   {func(float64) float64 { return 0.1 }, slo.Met},
		"zero":       {func(float64) float64 { return 0 }, slo.Met},
		"noise":      {func(float64) float64 { return rng.Float64() }, slo.Met},
		"last spike": {func(h float64) float64 { return 1 + 100*max(0, h-23.5) }, slo.Met},
	} {
		var col check.Collector
		for minute := range time.Duration(24 * 60) {
			col.AddReadingAt("g", c.value((minute * time.Minute).Hours()), after(minute*time.Minute))
		}
		report := drift(col.Run())
		assert.Equal(t, c.want, report.Verdict, "%s: %v", name, report)
		if name == "decay" {
			assert.Contains(t, report.String(), "-0.01 an hour")
		}
	}
}

func TestDriftWithTooLittleData(t *testing.T) {
	assert.Equal(t, slo.NoData, drift(new(check.Run)).Verdict)
	assert.Equal(t, slo.NoData, drift(steady(100, 1, every(1, ending(span.Error))).Run()).Verdict)
	assert.Equal(t, slo.Inconclusive, drift(taking(ms, 20)).Verdict)
	assert.Equal(t, slo.Inconclusive, drift(oneSketch(taking(ms, 2000))).Verdict)
}

func BenchmarkChecks(b *testing.B) {
	baseline, candidate := queue{seed: 1, requests: 100_000}.run(), queue{seed: 2, requests: 100_000}.run()
	for name, run := range map[string]func(){
		"Accept":  func() { must(check.Accept(contract(), candidate)) },
		"Compare": func() { compare(baseline, candidate) },
		"Drift":   func() { drift(candidate) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
