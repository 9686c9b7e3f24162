package check_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

const requirementFile = `{
  "total": {"p50": "600ms", "p99": "2s"}, "ttft": {"p99.9": "500ms"}, "tpot": {"p100": "50ms"},
  "concurrency": 100, "qps": 50, "for": "5m0s", "max_error_rate": 0.001,
  "gauges": {"gpu_memory": 0.85, "cpu": 0.8}, "cold_start": "30s", "runs": 3
}`

func TestRequirementJSON(t *testing.T) {
	want := contract()
	want.TTFT, want.TPOT = check.Limits{0.999: 500 * ms}, check.Limits{1: 50 * ms}
	want.Concurrency, want.ColdStart, want.Runs = 100, 30*time.Second, 3
	assert.Equal(t, want, must(check.ParseRequirement([]byte("\ufeff"+requirementFile))))
	assert.JSONEq(t, requirementFile, string(must(json.Marshal(want))))

	var got check.Requirement
	require.NoError(t, json.Unmarshal([]byte(requirementFile), &got))
	require.Error(t, json.Unmarshal([]byte(`{"qps": -1}`), &got))
	require.NoError(t, json.Unmarshal([]byte(`null`), &got))
	assert.Equal(t, want, got)
}

func TestRequirementJSONNamesTheMistake(t *testing.T) {
	for file, want := range map[string]string{
		``:                                       "no JSON",
		"{\n\"qps\": 5,\n}":                      "line 3",
		`{"qsp": 50}`:                            `unknown field "qsp"`,
		`{"qps": 5, "qps": 50}`:                  "twice",
		`{"for": 300}`:                           `"for"`,
		`{"for": "-5m"}`:                         `"for" is -5m0s`,
		`{"total": {"p99": 2000}}`:               "want a duration",
		`{"total": {"p99": null}}`:               `"p99" is null`,
		`{"qps": null}`:                          `"qps" is null`,
		`{"total": {"99": "2s"}}`:                `"99" is not a percentile`,
		`{"total": {"p999": "2s"}}`:              `"p999" is not a percentile`,
		`{"total": {"p0.99": "2s"}}`:             `"p0.99" is not a percentile`,
		`{"ttft": {"p99": "2s", "p99.0": "1s"}}`: "p99 has two limits",
		`{"max_error_rate": 1.5}`:                "want a fraction",
		`{"gauges": {"cpu": null}}`:              `"cpu" is null`,
		`{"gauges": {"cpu": "80%"}}`:             "want a number",
		`{"runs": -1}`:                           "runs is -1",
	} {
		assert.ErrorContains(t, failure(check.ParseRequirement([]byte(file))), want, file)
	}
}

func savedRun() *check.Run {
	c := streams(200*ms, 20*ms)
	c.Observe(&span.Record{Start: after(0), Total: time.Second, Cold: true})
	c.Observe(&span.Record{Start: after(0), Outcome: span.Canceled})
	c.Observe(&span.Record{Start: after(0), Outcome: span.Error})
	for i := range 20 {
		c.AddReadingAt("cpu", float64(i)/30, after(time.Duration(i)*time.Second))
		c.AddReadingAt("CPU", 1, after(time.Duration(i)*time.Second))
	}
	return c.Run()
}

func TestVersion1Opens(t *testing.T) {
	stored := must(check.ParseRun(must(os.ReadFile("testdata/run-v1.json"))))
	assert.JSONEq(t, string(must(json.Marshal(savedRun()))), string(must(json.Marshal(stored))))
}

func TestRunJSON(t *testing.T) {
	run := savedRun()
	saved := must(json.MarshalIndent(run, "", "  "))
	var loaded check.Run
	require.NoError(t, json.Unmarshal(saved, &loaded))
	assert.JSONEq(t, string(saved), string(must(json.Marshal(loaded))))
	assert.Equal(t, must(check.Accept(contract(), run)), must(check.Accept(contract(), &loaded)))
	assert.Equal(t, compare(run, run), compare(&loaded, run))
	assert.Equal(t, drift(run), drift(&loaded))

	for file, want := range map[string]string{
		`{}`:                                     "not a saved run",
		requirementFile:                          "unknown field",
		string(saved[:len(saved)/2]):             "line",
		`{"run_version": 2, "new": 1}`:           "version 2",
		`{"run_version": 1, "gauges": [{}, {}]}`: "twice",
		`{"run_version": 1, "concurrency": -1}`:  "concurrency is -1",
	} {
		assert.ErrorContains(t, failure(check.ParseRun([]byte(file))), want)
	}
}

func FuzzParseRequirement(f *testing.F) {
	f.Add([]byte(requirementFile))
	f.Add([]byte(`{"total": {"p1": "1ns", "p99.99999": "9999d"}, "qps": 1e308, "concurrency": 1}`))
	run := savedRun()
	f.Fuzz(func(t *testing.T, data []byte) {
		req, err := check.ParseRequirement(data)
		if err != nil {
			return
		}
		require.Equal(t, req, must(check.ParseRequirement(must(json.Marshal(req)))))
		_, err = json.Marshal(must(check.Accept(req, run)))
		require.NoError(t, err)
	})
}

func FuzzParseRun(f *testing.F) {
	f.Add(must(json.Marshal(oneSketch(taking(ms, 3)))))
	f.Add(must(json.Marshal(savedRun())))
	f.Add([]byte(`{"run_version": 1, "elapsed": "1ns", "blocks": [{"ok": 18446744073709551615, "failed": 9}]}`))
	other := savedRun()
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := check.ParseRun(data)
		if err != nil {
			return
		}
		for _, report := range []*check.Report{must(check.Accept(contract(), run)), compare(run, other), compare(other, run), drift(run)} {
			require.NotEmpty(t, report.String())
			_, err := json.Marshal(report)
			require.NoError(t, err)
		}
	})
}
