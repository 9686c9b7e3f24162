package slo_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
)

const everyField = `[{
	"name": "chat", "op": "chat", "model": "llama", "class": "P1", "calls": true, "measure": "stage", "stage": "prefill",
	"budget": {"base": "200ms", "per_1k_input": "15 ms"}, "target": 0.99, "exclude_queue": true, "exclude_network": true,
	"exclude_cold_starts": true, "cut_off": "10s", "confidence": 0.95, "period": "7d"
}, {"name": "fixed", "measure": "TTFT", "budget": "0.5s", "target": 0.9}]`

func TestParseObjectives(t *testing.T) {
	want := []slo.Objective{{
		Name: "chat", Op: "chat", Model: "llama", Class: "P1", Calls: true, Measure: slo.StageTime, Stage: "prefill",
		Budget: slo.DefaultBudget(), Target: 0.99, ExcludeQueue: true, ExcludeNetwork: true,
		ExcludeColdStarts: true, CutOff: 10 * time.Second, Confidence: 0.95, Period: 7 * day,
	}, {Name: "fixed", Measure: slo.TTFT, Budget: slo.Budget{Base: 500 * ms}, Target: 0.9}}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(everyField, ""), "\x00") + "\x00"
	for _, text := range []string{everyField, "\ufeff" + strings.ReplaceAll(everyField, "\n", "\r\n"), utf16} {
		objectives, err := slo.ParseObjectives([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, objectives)
	}
	none, err := slo.ParseObjectives([]byte("[]"))
	require.NoError(t, err)
	assert.Equal(t, []slo.Objective{}, none, "not nil, which would mean the defaults")
}

func TestBadObjectivesAreNamed(t *testing.T) {
	one := func(fields string) string { return `[{"name": "a", ` + fields + `}]` }
	for text, want := range map[string]string{
		one(`"target": 0.9, "budgett": "1s"`):                                          `unknown field "budgett"`,
		one(`"target": 0.9, "budget": {"per1k": "1s"}`):                                `budget: unknown field "per1k"`,
		one(`"target": 0.9, "budget": 200`):                                            `budget: found 200`,
		one(`"target": 0.9, "budget": {"base": "soon"}`):                               `field "base" has "soon"`,
		one(`"target": 0.9, "budget": "-1s"`):                                          "budget is -1s",
		one(`"target": 0.9`):                                                           "budget is 0s",
		one(`"target": 99, "budget": "1s"`):                                            "target is 99",
		one(`"target": 1, "budget": "1s"`):                                             "target is 1",
		one(`"target": "99%", "budget": "1s"`):                                         `"target" has string`,
		one(`"target": 0.9, "Target": 0.5, "budget": "1s"`):                            `"Target" is given twice`,
		one(`"target": 0.9, "budget": "1s", "measure": "p99"`):                         `measure is "p99"`,
		one(`"target": 0.9, "budget": "1s", "measure": "stage"`):                       `stage is ""`,
		one(`"target": 0.9, "budget": "1s", "measure": "availability"`):                "no budget",
		one(`"target": 0.9, "budget": "1s", "cut_off": "1s"`):                          "cut-off is 1s",
		one(`"target": 0.9, "budget": "1s", "confidence": 95`):                         "confidence is 95",
		one(`"target": 0.9, "budget": "1s", "period": "1m"`):                           "period is 1m0s",
		one(`"target": 0.9, "budget": "1s", "period": 30`):                             `field "period" has 30`,
		one(`"target": 0.9, "budget": {"per_output_token": "1ms"}, "measure": "ttft"`): "1ms per output token",
		`[{"target": 0.9}]`:                                                            "name is empty",
		"[\n{\"name\": \"a\",}\n]":                                                     "line 2",
		`[] []`:                                                                        "line 1",
		`{"name": "a"}`:                                                                "want a list",
		`null`:                                                                         "want a list",
		" ":                                                                            "no JSON",
	} {
		_, err := slo.ParseObjectives([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestNewEvaluatorRefusesBadConfigs(t *testing.T) {
	o := slo.DefaultObjectives()[0]
	nan, long := o, o
	nan.Target, long.Op = math.NaN(), strings.Repeat("x", 129)
	for want, cfg := range map[string]slo.Config{
		`named "latency"`: {Objectives: []slo.Objective{o, o}},
		"target is NaN":   {Objectives: []slo.Objective{nan}},
		"op is not valid": {Objectives: []slo.Objective{long}},
		"window is 1.5s":  {Window: 1500 * ms},
	} {
		_, err := slo.NewEvaluator(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParseObjectives(f *testing.F) {
	f.Add([]byte(everyField))
	f.Add([]byte(`[{"name": "up", "measure": "availability", "target": 0.999}]`))
	f.Fuzz(func(t *testing.T, b []byte) {
		objectives, err := slo.ParseObjectives(b)
		if err != nil {
			return
		}
		evaluator(t, objectives...)
		written, err := json.Marshal(objectives)
		require.NoError(t, err)
		again, err := slo.ParseObjectives(written)
		require.NoError(t, err)
		require.Equal(t, objectives, again)
	})
}
