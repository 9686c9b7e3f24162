package slo_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func forLabels(labels map[string]string) slo.Objective {
	return slo.Objective{Name: "picked", Labels: slo.Labeled(labels), Budget: slo.Budget{Base: 100 * ms}, Target: 0.99}
}

func labeledRequest(tenant, region string, outcome span.Outcome, total time.Duration) *span.Record {
	rec := &span.Record{Start: epoch, Outcome: outcome, Total: total}
	for key, value := range map[string]string{"tenant": tenant, "region": region} {
		if value != "" {
			rec.Labels = append(rec.Labels, span.Label{Key: key, Value: value})
		}
	}
	return rec
}

func TestAnObjectivePicksByAllItsLabels(t *testing.T) {
	o := forLabels(map[string]string{"tenant": "acme", "region": "eu"})
	for _, c := range []struct {
		tenant, region string
		outcome        span.Outcome
		total          time.Duration
		want           slo.Verdict
	}{
		{"acme", "eu", span.OK, ms, slo.Met},
		{"acme", "eu", span.OK, time.Second, slo.Missed},
		{"acme", "us", span.OK, ms, slo.NoData},
		{"acme", "", span.OK, time.Second, slo.NoData},
		{"acme", "", span.Error, ms, slo.Missed}, // it failed before it had a region
		{"", "", span.Error, ms, slo.Missed},
		{"", "us", span.Error, ms, slo.NoData},
	} {
		assert.Equal(t, c.want, o.Judge(labeledRequest(c.tenant, c.region, c.outcome, c.total)).Verdict, c)
	}
}

// The Evaluator has shortcuts that Judge does not take.
func TestTheEvaluatorsVerdictsAreThoseOfJudge(t *testing.T) {
	r, values := rand.New(rand.NewPCG(1, 2)), []string{"", "acme", "globex"}
	for _, objectives := range [][]slo.Objective{
		slo.DefaultObjectives(), append(slo.DefaultObjectives(), forLabels(map[string]string{"tenant": "acme"})),
	} {
		e, err := slo.NewEvaluator(slo.Config{Objectives: objectives})
		require.NoError(t, err)
		good := make([]uint64, len(objectives))
		for range 1000 {
			rec := labeledRequest(values[r.IntN(3)], "", span.Outcome(max(r.IntN(14)-7, 0)), time.Duration(r.IntN(300))*ms)
			verdicts := e.ObserveVerdicts(rec, nil)
			if verdicts == nil {
				verdicts = slices.Repeat([]slo.Verdict{slo.Met}, len(objectives))
			}
			for i, o := range objectives {
				require.Equal(t, o.Judge(rec).Verdict, verdicts[i])
				if verdicts[i] == slo.Met {
					good[i]++
				}
			}
		}
		for i, status := range e.Results().Objectives {
			assert.Equal(t, good[i], status.Binding().Good)
		}
	}
}

func TestObjectivesWithLabelsStayComparableThroughJSON(t *testing.T) {
	o := forLabels(map[string]string{"tenant": "a,b=c\n", "region": "eu"})
	b, err := json.Marshal([]slo.Objective{o})
	require.NoError(t, err)
	parsed, err := slo.ParseObjectives(b)
	require.NoError(t, err)
	assert.True(t, parsed[0] == o)
	assert.False(t, forLabels(map[string]string{"a": "bc"}) == forLabels(map[string]string{"ab": "c"}))
	assert.Contains(t, o.String(), `region=eu tenant=a,b=c\n`)

	b, err = json.Marshal(forLabels(map[string]string{}))
	require.NoError(t, err)
	assert.NotContains(t, string(b), "labels", "so that earlier releases read it")
}

func TestLabelsThatNoRequestCanHaveAreRefused(t *testing.T) {
	nine := map[string]string{}
	for _, key := range "abcdefghi" {
		nine[string(key)] = "x"
	}
	for _, labels := range []map[string]string{{"": "x"}, {"x": ""}, {"x": "\xff"}, {"x": strings.Repeat("y", 129)}, nine} {
		assert.ErrorContains(t, forLabels(labels).Validate(), "label")
	}
	_, err := slo.ParseObjectives([]byte(`[{"name": "a", "measure": "availability", "target": 0.9, "labels": {"batch": 8}}]`))
	assert.ErrorContains(t, err, "labels")
}
