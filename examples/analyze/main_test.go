package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
)

const sample = "testdata/requests.csv"

func command(stdin string, args ...string) (status int, stdout, stderr string) {
	var out, diagnostics strings.Builder
	status = run(args, strings.NewReader(stdin), &out, &diagnostics)
	return status, out.String(), diagnostics.String()
}

func asText(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := command("", args...)
	require.Zero(t, status, stderr)
	return stdout
}

type jsonReport struct {
	results
	Comparison *struct {
		Before  struct{ Series []jsonSeries }
		Changes []struct{ Rule string }
		TooFew  bool `json:"too_few_requests"`
	} `json:"comparison"`
	Notes      []string
	Findings   []struct{ Rule string }
	Rates      *struct{ Ended int }
	Objectives []struct {
		Verdict       string
		EndToEnd      slo.Tally `json:"end_to_end"`
		QueueExcluded slo.Tally `json:"queue_excluded"`
	}
	Series []jsonSeries
}

type jsonSeries struct {
	Op               string
	Outcomes         map[string]int
	Measures, Stages map[string]map[string]float64
	TTFTShares       map[string]map[string]float64 `json:"shares_of_ttft"`
}

func asJSON(t *testing.T, args ...string) (r jsonReport) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(asText(t, append(args, "--report-format", "json")...)), &r))
	return r
}

func write(t *testing.T, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(contents)
}

func TestStandardInputIsLikeAFile(t *testing.T) {
	status, piped, stderr := command(read(t, sample))
	require.Zero(t, status, stderr)
	assert.Equal(t, asText(t, sample), strings.Replace(piped, "standard input", "requests.csv", 1))
	assert.Regexp(t, `chat.* 2 ok.* 1 timeout`, piped)
	assert.Regexp(t, `queue-excluded +3 of 4 good`, piped)
	assert.Regexp(t, `end-to-end +2 of 4 good`, piped)
}

func TestFlagsMayFollowFilesUntilTwoDashes(t *testing.T) {
	for args, want := range map[string][]string{
		"a -skip-bad b":        {"a", "b"},
		"-skip-bad a -":        {"a", "-"},
		"a -skip-bad -- -b -c": {"a", "-b", "-c"},
	} {
		cfg, err := parseFlags(strings.Fields(args), false, t.Output())
		require.NoError(t, err, args)
		assert.Equal(t, want, cfg.files, args)
		assert.True(t, cfg.read.SkipBad, args)
	}
}

func TestObjectivesFromAFile(t *testing.T) {
	objectives := write(t, `[{"name": "whole", "op": "chat", "measure": "total", "budget": "2s", "target": 0.3}]`)
	r := asJSON(t, "-objectives", objectives, sample)
	require.Len(t, r.Objectives, 1)
	assert.Equal(t, "met", r.Objectives[0].Verdict)
	assert.Equal(t, slo.Tally{Good: 1, Bad: 2}, r.Objectives[0].EndToEnd)
}

func TestSavedSnapshotsAddUp(t *testing.T) {
	lines := strings.SplitAfter(read(t, sample), "\n")
	logs := []string{write(t, strings.Join(lines[:3], "")), write(t, lines[0]+strings.Join(lines[3:], ""))}
	saved := []string{logs[0] + ".snapshot", logs[1] + ".snapshot"}
	asText(t, logs[0], "-save", saved[0])
	asText(t, logs[1], "-save", saved[1])

	whole := asJSON(t, sample)
	for _, files := range [][]string{logs, saved, {saved[1], logs[0]}} {
		sum := asJSON(t, files...)
		assert.Equal(t, whole.Series, sum.Series)
		assert.Equal(t, whole.Objectives, sum.Objectives)
		assert.Equal(t, 4, sum.Rates.Ended)
	}
	assert.NotEmpty(t, asJSON(t, saved[0], "-plan").Plan.Estimates)

	undated := write(t, "total_ms\n5")
	asText(t, undated, "-save", undated+".snapshot")
	for _, files := range [][]string{{saved[0], undated}, {logs[0], undated + ".snapshot"}, {saved[0], undated + ".snapshot"}} {
		assert.Nil(t, asJSON(t, files...).Rates, "rates of only some requests would mislead")
	}
}

func TestThePageAndFindings(t *testing.T) {
	log := write(t, "op,total_ms,queue_ms,inference_ms\n"+strings.Repeat("<b>chat</b>,1000,900,100\n", 50))
	page := filepath.Join(t.TempDir(), "page.html")
	assert.Contains(t, asText(t, "-html", page, log), "Finding 1.")
	assert.Equal(t, "queue_high", asJSON(t, log).Findings[0].Rule)
	assert.Contains(t, read(t, page), "&lt;b&gt;chat")
	assert.NotContains(t, read(t, page), "<b>chat")
	assert.Contains(t, asText(t, "-report-format", "prometheus", log), "# TYPE inferlat_")
}

func TestPlanFlags(t *testing.T) {
	// Four at once, of 1 s each by default.
	trace := write(t, "start_s,input_tokens,output_tokens\n"+strings.Repeat("0,5000,20\n", 4))
	assert.Equal(t, 4, asJSON(t, trace).Plan.Slots)
	assert.Equal(t, 2, asJSON(t, trace, "-max-wait", "1s").Plan.Slots)
	assert.Equal(t, 2, asJSON(t, trace, "-per-input-token", "0").Plan.Slots)
	assert.Equal(t, 1, asJSON(t, trace, "-per-input-token", "0", "-per-output-token", "1ms").Plan.Slots)
	assert.Equal(t, 11, asJSON(t, trace, "-growth", "2", "-instance-qps", "1").Plan.Instances)
	assert.Regexp(t, `75%.* mean 1\.5s.* p99 3s`, asText(t, trace, "-slots", "1"))

	measured := write(t, "start_s,total_s,queue_s\n0,1,0\n0,2,1\n0,3,2\n")
	assert.Equal(t, "2s", asJSON(t, measured, "-slots", "1").Replay.P99Wait.String())
}

func TestRefusals(t *testing.T) {
	trace := write(t, "start_s,input_tokens,output_tokens\n0,1,1\n")
	strict := write(t, `[{"name": "latency", "budget": "1ms", "target": 0.9}]`)
	usual, other := filepath.Join(t.TempDir(), "usual"), filepath.Join(t.TempDir(), "other")
	asText(t, sample, "-save", usual)
	asText(t, sample, "-save", other, "-objectives", strict)
	for _, c := range []struct {
		status int
		want   string // a pattern
		args   []string
	}{
		{1, "standard input: .*empty", nil},
		{1, "no-such-file", []string{"no-such-file"}},
		{1, `file: line 3: total_ms .*"x".*-skip-bad`, []string{write(t, "total_ms\n1\nx\n")}},
		{1, "-map total_UNIT=COLUMN", []string{write(t, "op,ttft_ms\na,1\n")}},
		{1, "-save .*-records", []string{write(t, asText(t, sample, "-report-format", "json"))}},
		{1, `objective "latency"`, []string{usual, other}},
		{1, "snapshot", []string{write(t, read(t, usual)[:40])}},
		{1, "arrival trace.* added", []string{trace, sample}},
		{1, "arrival trace.*-save", []string{trace, "-save", usual + ".trace"}},
		{1, "snapshot.*-objectives", []string{usual, "-objectives", strict}},
		{1, "snapshot.*-interpolated", []string{usual, "-interpolated"}},
		{1, "plan .*start time", []string{write(t, "total_ms\n1"), "-plan"}},
		{1, `unknown field "nme"`, []string{sample, "-objectives", write(t, `[{"nme": "x"}]`)}},
		{1, `"e2e_ms".*-map ignore=e2e_ms`, []string{write(t, "start_s,e2e_ms,input_tokens,output_tokens\n0,900,1,1\n")}},
		{1, "snapshot.*-since", []string{usual, "-since", "1s"}},
		{1, "snapshot.*-by", []string{usual, "-by", "op"}},
		{1, "no start time", []string{write(t, "total_ms\n1"), "-until", "1s"}},
		{1, "2026-03-14T12:00:02Z", []string{sample, "-since", "2027-01-01"}},
		{1, "on one side", []string{sample, "-split", "1h"}},
		{1, "names no runs", []string{sample, "-run", "1"}},
		{1, `"tenant"`, []string{sample, "-by", "tenant"}},
		{1, "arrival trace.* comparison", []string{"-compare", trace, sample}},
		{2, "two files", []string{"-compare", sample}},
		{2, "not both", []string{"-compare", "-split", "1s", sample, sample}},
		{2, "such as 90s", []string{"-since", "90", sample}},
		{2, "not a field", []string{"-map", "e2e=total_ms", sample}},
		{2, "an input", []string{trace, "-save", trace}},
		{2, "no folder", []string{sample, "-html", filepath.Join(usual, "x")}},
		{2, "-max-wait .*0s", []string{trace, "-max-wait", "0"}},
		{2, "text.* json.* prometheus", []string{"-report-format", "xml"}},
	} {
		status, stdout, stderr := command("", c.args...)
		assert.Equal(t, c.status, status, c.args)
		assert.Regexp(t, c.want, stderr)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
		assert.Empty(t, stdout)
	}
}
