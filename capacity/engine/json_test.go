package engine_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/slo"
)

func throughJSON[T any](t *testing.T, v *T) *T {
	t.Helper()
	encoded, err := json.Marshal(v)
	require.NoError(t, err)
	read := new(T)
	require.NoError(t, json.Unmarshal(encoded, read))
	return read
}

func golden(tb testing.TB) string {
	data, err := os.ReadFile("testdata/model-v1.json")
	require.NoError(tb, err)
	return string(data)
}

func TestASavedModelGivesTheSameAnswers(t *testing.T) {
	requests := served(t, gpu(), chat(1, 300, 4))
	model := fit(t, requests, engine.Limits{Sequences: 32})
	read := throughJSON(t, model)
	assert.Equal(t, model, read)

	q := engine.Question{Objectives: []slo.Objective{objective("ttft", slo.TTFT, time.Second)}, Growth: 2}
	want, err := model.Forecast(requests, q)
	require.NoError(t, err)
	got, err := read.Forecast(requests, q)
	require.NoError(t, err)
	assert.Equal(t, want, throughJSON(t, got))
}

func TestVersion1OpensWhole(t *testing.T) {
	var model engine.Model
	require.NoError(t, json.Unmarshal([]byte(golden(t)), &model))
	assert.Equal(t, engine.StepTime{Base: 10 * ms, Per1kTokens: 20 * ms, Per1kPrefill: 40 * ms, Per1kContext: 80 * time.Microsecond}, model.Step)
	assert.Equal(t, engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048}, model.Limits)
	assert.Equal(t, []string{"unknown_prefill"}, doubts(&model))

	written, err := json.Marshal(model)
	require.NoError(t, err)
	assert.JSONEq(t, golden(t), string(written))
}

func TestABadModelIsRefusedAndChangesNothing(t *testing.T) {
	for want, bad := range map[string]string{
		"version 2": strings.Replace(golden(t), `"version": 1`, `"version": 2`, 1),
		"version 0": `{"step": {"base_ns": 1000}}`,
		"Base":      strings.Replace(golden(t), `"base_ns": 10000000`, `"base_ns": 0`, 1),
		"Sequences": strings.Replace(golden(t), `"sequences": 128`, `"sequences": -1`, 1),
		"Window":    strings.Replace(golden(t), `"window": 25`, `"window": -25`, 1),
		"PeakWork":  strings.Replace(golden(t), `"peak_work": 0.3`, `"peak_work": 1e-300`, 1),
		"base_ns":   strings.Replace(golden(t), `"base_ns": 10000000`, `"base_ns": "10ms"`, 1),
		"end of":    golden(t)[:200],
		"array":     `[]`,
	} {
		model := gpu()
		assert.ErrorContains(t, json.Unmarshal([]byte(bad), model), want)
		assert.Equal(t, gpu(), model)
	}
}

func TestFieldsOfALaterReleaseAreSkipped(t *testing.T) {
	var model engine.Model
	require.NoError(t, json.Unmarshal([]byte(strings.Replace(golden(t), "{", `{"draft_tokens": 3,`, 1)), &model))
	assert.Equal(t, 10*ms, model.Step.Base)
}

func FuzzModelJSON(f *testing.F) {
	f.Add([]byte(golden(f)))
	f.Add([]byte(`{"version":1,"step":{"base_ns":1},"limits":{"step_tokens":1}}`))
	requests := chat(1, 30, 5)
	f.Fuzz(func(t *testing.T, data []byte) {
		model := new(engine.Model)
		if model.UnmarshalJSON(data) != nil {
			return
		}
		require.Equal(t, model, throughJSON(t, model))
		require.NotEmpty(t, model.String())
		replayed, _ := model.Replay(requests) // the prompts may not fit its KV cache
		for _, r := range replayed {
			require.True(t, r.Start <= r.FirstToken && r.FirstToken <= r.LastToken, "%+v", r)
		}
		forecast, err := model.Forecast(requests, engine.Question{})
		if err == nil {
			throughJSON(t, forecast) // which fails on a figure that is not finite
		}
	})
}
