package slo_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func decimal(t *testing.T, s string) float64 {
	v, err := strconv.ParseFloat(s, 64)
	require.NoError(t, err)
	return v
}

func TestVerdictCountsExactly(t *testing.T) {
	o := slo.Objective{Target: 0.9999}
	assert.Equal(t, slo.Met, o.Verdict(slo.Tally{Good: 9999, Bad: 1}))
	assert.Equal(t, slo.Missed, o.Verdict(slo.Tally{Good: 9998, Bad: 1}))
	assert.Equal(t, slo.NoData, o.Verdict(slo.Tally{}))

	var v slo.Verdict
	require.NoError(t, json.Unmarshal([]byte(`"inconclusive"`), &v))
	assert.Equal(t, slo.Inconclusive, v)
	assert.Error(t, json.Unmarshal([]byte(`"fine"`), &v))
}

func TestVerdictWithConfidence(t *testing.T) {
	o := slo.Objective{Target: 0.99, Confidence: 0.95}
	for _, c := range dataset.Math[struct {
		Bad, N  uint64
		Verdict string `json:"p99_verdict"`
	}](t, "clopper_pearson") {
		want := map[string]slo.Verdict{"pass": slo.Met, "fail": slo.Missed, "inconclusive": slo.Inconclusive}[c.Verdict]
		assert.Equal(t, want, o.Verdict(slo.Tally{Good: c.N - c.Bad, Bad: c.Bad}), "%+v", c)
	}
}

func TestRequestsStillNeeded(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Q, Confidence string
		Least         map[uint64]uint64 `json:"min_n_by_violations"`
	}](t, "min_samples") {
		for bad, n := range c.Least {
			s := slo.Status{Objective: slo.Objective{Target: decimal(t, c.Q), Confidence: decimal(t, c.Confidence)}, EndToEnd: slo.Tally{Bad: bad}}
			assert.Equal(t, n-bad, s.Needed(), "%+v", s.Objective)
		}
	}
	o := within200(slo.Total)
	o.Confidence = 0.95
	assert.Regexp(t, `"test".*inconclusive.*end-to-end\D*0 of 1\D+0 allowed\D+95%\D+298\b`, statusOf(t, o, &span.Record{}).String())
}

func TestBurnRates(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Objective  string
		Bad, Total uint64
		Burn       *float64
		Remaining  float64  `json:"budget_remaining"`
		Allowed    uint64   `json:"allowed_bad"`
		Hours      *float64 `json:"hours_to_exhaust_30d"`
	}](t, "burn_rate") {
		target, tally := decimal(t, c.Objective), slo.Tally{Good: c.Total - c.Bad, Bad: c.Bad}
		burn, ok := tally.BurnRate(target)
		require.Equal(t, c.Burn != nil, ok)
		if !ok {
			continue
		}
		assert.InDelta(t, *c.Burn, burn, 0, "%+v", c)
		assert.Equal(t, c.Allowed, slo.Objective{Target: target}.Allowed(c.Total))
		assert.InDelta(t, c.Remaining, slo.ErrorBudget{Target: target, InPeriod: tally}.Remaining(), 1e-12)
		until, ok := slo.ErrorBudget{Target: target, Period: 720 * time.Hour, LastHour: tally}.Exhaustion()
		if assert.Equal(t, c.Hours != nil, ok) && ok {
			assert.InEpsilon(t, *c.Hours, until.Hours(), 1e-9)
		}
	}
}

func TestMergeSumsCountsRatherThanRatios(t *testing.T) {
	o := slo.DefaultObjectives()[1]
	s := statusOf(t, o, &span.Record{Outcome: span.Error})
	o.Period = 30 * 24 * time.Hour // the default, spelled out
	require.NoError(t, s.Merge(slo.Status{Objective: o, EndToEnd: slo.Tally{Good: 999}}))
	assert.Equal(t, slo.Tally{Good: 999, Bad: 1}, s.EndToEnd)
	assert.Equal(t, slo.Met, s.Verdict)

	before := s
	o.Target = 0.99
	require.ErrorContains(t, s.Merge(slo.Status{Objective: o, EndToEnd: slo.Tally{Good: 1}}), `"target":0.99,`)
	assert.Equal(t, before, s)
}
