package main

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
)

const key = "sk-not-a-real-key"

type output struct {
	status         int
	stdout, stderr string
}

func commandIn(ctx context.Context, terminal bool, args ...string) output {
	var stdout, stderr strings.Builder
	getenv := func(name string) string { return map[string]string{"OPENAI_API_KEY": key}[name] }
	status := run(ctx, process{args, getenv, &stdout, &stderr, terminal})
	return output{status, stdout.String(), stderr.String()}
}

// command sends small requests, with a budget that a busy machine cannot miss. Later flags overrule those.
func command(args ...string) output {
	return commandIn(context.Background(), false, append([]string{"-token-range", "8", "-output-range", "4", "-budget", "1m"}, args...)...)
}

type jsonReport struct {
	verdict
	Notes      []string
	Rates      struct{ Arrivals, Ended int }
	Objectives []struct {
		Verdict       slo.Verdict
		EndToEnd      slo.Tally `json:"end_to_end"`
		QueueExcluded slo.Tally `json:"queue_excluded"`
	}
	Series []struct {
		Model            string
		Outcomes         map[string]int
		Chunks           int
		InputTokens      int `json:"input_tokens"`
		Measures, Stages map[string]map[string]float64
	}
}

func asJSON(t *testing.T, status int, args ...string) (r jsonReport) {
	t.Helper()
	out := command(append(args, "--report-format", "json")...)
	require.Equal(t, status, out.status, "%s%s", out.stdout, out.stderr)
	require.NoError(t, json.Unmarshal([]byte(out.stdout), &r))
	return r
}

// assertOnly asserts that there is exactly one sentence, and that it matches a pattern.
func assertOnly(t *testing.T, pattern string, sentences []string) {
	t.Helper()
	require.Len(t, sentences, 1)
	assert.Regexp(t, pattern, sentences[0])
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// answering serves the same response to every request.
func answering(t *testing.T, status int, contentType, body string) string {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
}

const (
	events = "text/event-stream"
	token  = `data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"a"}}]}` + "\n\n"
	whole  = token + token + "data: [DONE]\n\n"
)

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

func TestEachRequestIsCountedOnce(t *testing.T) {
	var seen atomic.Int64
	model := latencytest.Simulate(latencytest.Simulation{})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { seen.Add(1); model.ServeHTTP(w, r) }))
	log := write(t, "")
	// Ten of these are the warm-up.
	r := asJSON(t, passed, "-url", url, "-trace", write(t, trace(40, 10*time.Millisecond)), "-warmup", "95ms", "-records", log)

	assert.EqualValues(t, 40, seen.Load())
	require.Len(t, r.Series, 1)
	s := r.Series[0]
	assert.Equal(t, map[string]int{"ok": 30}, s.Outcomes)
	assert.Equal(t, []int{30, 30, 30, 30 * 4, 30 * 8}, []int{r.Rates.Arrivals, r.Rates.Ended, strings.Count(read(t, log), "\n"), s.Chunks, s.InputTokens})
	assert.Equal(t, []float64{30, 30 * 3, 30}, []float64{s.Measures["ttft"]["count"], s.Measures["itl"]["count"], s.Stages["upstream"]["count"]})
	assert.Equal(t, slo.Tally{Good: 30}, r.Objectives[0].EndToEnd)
	assert.EqualValues(t, 30, r.Runs[0].Sent)
	assert.Equal(t, "sim", s.Model)
}

func trace(n int, gap time.Duration) string {
	file := []byte("start_ms,input_tokens,output_tokens\n")
	for i := range n {
		file = fmt.Appendf(file, "%d,%d,2\n", int64(i)*gap.Milliseconds(), i+1)
	}
	return string(file)
}

func TestTheSimulatedServerAndEachFormOfReport(t *testing.T) {
	page, snapshot := write(t, ""), write(t, "")
	out := command("-requests", "20", "-html", page, "-save", snapshot)
	assert.Equal(t, passed, out.status)
	assert.Regexp(t, `(?s)^Load test of a simulated server.*chat, sim: 20 ok.*\nPASSED\n$`, out.stdout)
	assert.Empty(t, out.stderr)
	assert.Regexp(t, `(?s)Load test of a simulated server.*PASSED`, read(t, page))
	assert.NotEmpty(t, read(t, snapshot))

	out = command("-requests", "20", "--report-format", "prometheus")
	assert.Regexp(t, `(?m)^inferlat_request_duration_seconds_count\{.*\} 20$`, out.stdout)
	assert.NotContains(t, out.stdout, "PASSED")
	assert.Contains(t, out.stderr, "PASSED")

	s := asJSON(t, passed, "-requests", "3", "-stream=false").Series[0]
	assert.Equal(t, map[string]int{"ok": 3}, s.Outcomes)
	assert.NotContains(t, s.Measures, "ttft")
}

func TestSLOTypeChoosesTheBindingView(t *testing.T) {
	// Queue time that the server says is all of the wait for its first token.
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", events)
		w.Header().Set("Server-Timing", "queue;dur=60000")
		time.Sleep(600 * time.Millisecond)
		fmt.Fprint(w, whole)
	}))
	args := []string{"-url", url, "-requests", "1", "-budget", "500ms", "--slo-type"}
	r := asJSON(t, passed, append(args, "execution_only")...)
	assert.Equal(t, []slo.Tally{{Bad: 1}, {Good: 1}}, []slo.Tally{r.Objectives[0].EndToEnd, r.Objectives[0].QueueExcluded})
	assert.NotContains(t, fmt.Sprint(r.Notes), "could exclude none")
	assertOnly(t, `"latency".* missed`, asJSON(t, failed, append(args, "end_to_end")...).Reasons)

	silent := answering(t, http.StatusOK, events, whole)
	assert.Contains(t, command("-url", silent, "-requests", "1").stdout, "execution_only could exclude none")
	assert.NotContains(t, command("-url", silent, "-requests", "1", "-slo-type", "end_to_end").stdout, "could exclude none")
}

func TestWhatIsSent(t *testing.T) {
	var mu sync.Mutex
	var bodies []map[string]any
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/v1/completions", r.URL.Path)
		assert.Equal(t, "Bearer "+key, r.Header.Get("Authorization"))
		var body map[string]any
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		mu.Lock()
		defer mu.Unlock()
		bodies = append(bodies, body)
		w.Header().Set("Content-Type", events)
		fmt.Fprint(w, whole)
	}))
	asJSON(t, passed, "-url", url+"/v1/completions", "-model", "m", "-requests", "60", "--token-range", "30-32",
		"-extra", `{"ignore_eos": true, "stream_options": null}`)

	sizes, beginnings := map[int]bool{}, map[string]bool{}
	for _, body := range bodies {
		prompt := body["prompt"].(string)
		sizes[len(strings.Fields(prompt))], beginnings[prompt[:80]] = true, true
		delete(body, "prompt")
		assert.Equal(t, map[string]any{"model": "m", "stream": true, "max_tokens": 4.0, "ignore_eos": true}, body)
	}
	assert.Equal(t, map[int]bool{30: true, 31: true, 32: true}, sizes)
	assert.Len(t, beginnings, 60, "a shared prefix would be served from a cache")
}

func TestEndpoints(t *testing.T) {
	for base, want := range map[string]string{
		"": "/v1/chat/completions", "/v1/": "/v1/chat/completions", "/openai/v1?v=2": "/openai/v1/chat/completions?v=2",
		"/v1/chat/completions": "/v1/chat/completions", "/v1/completions": "/v1/completions",
	} {
		u, err := endpointOf("http://127.0.0.1"+base, false)
		require.NoError(t, err)
		assert.Equal(t, want, u.RequestURI())
	}
}

func TestFailuresGetTheirOutcomeAndNeverShowTheKey(t *testing.T) {
	for _, c := range []struct {
		status                           int
		contentType, body, outcome, says string
	}{
		{401, "application/json", `{"error": {"message": "wrong key sk-not-***"}}`, "invalid", "$OPENAI_API_KEY"},
		{400, "application/json", `{"error": {"message": "no model for ` + key + `"}}`, "invalid", "no model for [API key]"},
		{429, "text/plain", strings.Repeat("x", 210) + key, "rejected", "429 Too Many Requests"},
		{503, "text/plain", "\x1b[2J", "error", `\x1b[2J`},
		{307, "text/plain", "", "invalid", "redirects"},
		{200, "text/html", "<p>", "invalid", "not a model's"},
		{200, "application/json", `{}`, "invalid", "-stream=false"},
		{200, events, token, "truncated", "ended early"},
		{200, events, token + `data: {"error": {"type": "overloaded"}}` + "\n\n", "error", "overloaded"},
	} {
		page := write(t, "")
		out := command("-url", answering(t, c.status, c.contentType, c.body)+"?key="+key, "-requests", "3", "-html", page)
		assert.Equal(t, failed, out.status, c)
		assert.Contains(t, out.stdout, "chat: 3 "+c.outcome+"\n")
		assert.Contains(t, strings.Join(strings.Fields(out.stdout), " "), c.says)
		assert.NotContains(t, out.stdout+out.stderr+read(t, page), key[:6])
	}
}

func TestAKeptConnectionThatClosesIsNoFailure(t *testing.T) {
	var seen atomic.Int64
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NotContains(t, r.Header, "Idempotency-Key")
		if seen.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", events)
		fmt.Fprint(w, whole)
	}))
	r := asJSON(t, passed, "-url", url, "-requests", "3", "-concurrency", "1")
	assert.Equal(t, map[string]int{"ok": 3}, r.Series[0].Outcomes)
	assert.Regexp(t, `connection.* 1 request\b`, fmt.Sprint(r.Notes))
}

func TestATimeout(t *testing.T) {
	url := serve(t, latencytest.Simulate(latencytest.Simulation{Prefill: time.Minute}))
	assert.Equal(t, map[string]int{"timeout": 2}, asJSON(t, failed, "-url", url, "-requests", "2", "-timeout", "30ms").Series[0].Outcomes)
}

func TestAMisconfiguredTestStopsEarly(t *testing.T) {
	url := answering(t, http.StatusNotFound, "text/plain", "no such route")
	for _, args := range [][]string{{"-duration", "20s"}, {"-sweep", "-requests", "1"}} {
		r := asJSON(t, failed, append(args, "-url", url)...)
		assertOnly(t, "stopped early", r.Reasons)
		assert.Len(t, r.Runs, 1)
	}
}

func TestAnInterruptReportsWhatThereIs(t *testing.T) {
	baseline := write(t, "kept")
	for _, args := range [][]string{{"-concurrency", "1", "-save-baseline", baseline}, {"-concurrency", "1,2"}} {
		ctx, interrupt := context.WithCancel(t.Context())
		var seen atomic.Int64
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if seen.Add(1) > 5 {
				time.Sleep(600 * time.Millisecond) // long enough for the progress line
				interrupt()
				<-r.Context().Done()
				return
			}
			w.Header().Set("Content-Type", events)
			fmt.Fprint(w, whole)
		}))
		out := commandIn(ctx, true, append(args, "-url", url)...)
		interrupt()
		assert.Equal(t, interrupted, out.status)
		assert.Regexp(t, `(?s)chat: 5 ok, 1 canceled.*\nINTERRUPTED`, out.stdout)
		assert.Regexp(t, `5 ok, 0 not ok, 1 in flight.*\r +\r$`, out.stderr)
	}
	assert.Equal(t, "kept", read(t, baseline))
}

func TestASweepShowsItsHighestPassingRun(t *testing.T) {
	var seen atomic.Int64
	model := latencytest.Simulate(latencytest.Simulation{})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1) > 30 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		model.ServeHTTP(w, r)
	}))
	r := asJSON(t, passed, "-url", url, "-sweep", "-concurrency", "6", "-requests", "10")
	require.Len(t, r.Runs, 4)
	assert.Equal(t, []float64{1, 2, 4, 6}, []float64{r.Runs[0].Load, r.Runs[1].Load, r.Runs[2].Load, r.Runs[3].Load})
	assert.EqualValues(t, 4, r.Limit.Load)
	assert.Equal(t, map[string]int{"ok": 10}, r.Series[0].Outcomes)
	assertOnly(t, "no load", asJSON(t, failed, "-url", url, "-rate", "500,1000", "-requests", "2").Reasons)
}

func TestASweepSaysWhenNothingFailed(t *testing.T) {
	out := command("-concurrency", "1,2", "-requests", "2")
	assert.Regexp(t, `2 runs.* 2 requests`, out.stderr)
	assert.Regexp(t, `(?s)No load failed.*\nPASSED[^\n]* 2 workers[^\n]*too short[^\n]*\n$`, out.stdout)
}

func TestThePageHoldsWhatWasPrinted(t *testing.T) {
	page, baseline := write(t, ""), write(t, "")
	asJSON(t, passed, "-requests", "4", "-save-baseline", baseline)
	for _, args := range [][]string{{"-concurrency", "1,2,4"}, {"-baseline", baseline, "-seed", "2"}} {
		out := command(append(args, "-requests", "4", "-html", page)...)
		shown := oneLine(html.UnescapeString(read(t, page)))
		paragraphs := strings.Split(out.stdout, "\n\n")
		ownLines := strings.Split(paragraphs[0], "\nNote: ")
		ownLines = append(ownLines, strings.Split(strings.Join(paragraphs[len(paragraphs)-2:], "\n"), "\n")...)
		for _, line := range ownLines {
			assert.True(t, strings.Contains(shown, oneLine(line)), "the page lacks %q", line)
		}
		assert.NotContains(t, shown, "All objectives met", "neither run can be trusted to have passed")
	}
}

func TestAPartOfATraceHasItsOwnRate(t *testing.T) {
	// Three requests in the first 200 ms, of four in an hour.
	file := write(t, "start_s;input_tokens;output_tokens\n0;1;1\n0,01;1;1\n0,02;1;1\n3.600;1;1\n")
	out := strings.Join(strings.Fields(command("-trace", file, "-duration", "200ms").stdout), " ")
	assert.Regexp(t, `mean of 0\.00\d+ .* 200ms Note: [^.]*trace[^.]* 15 `, out)

	file = write(t, "start_s;input_tokens;output_tokens\n1.000;1;1\n2.000;1;1\n")
	assert.Contains(t, command("-trace", file).stderr, "-decimal")
	assert.InEpsilon(t, 1000, mustPlan(t, "-trace", file, "-decimal", ".").load.Schedule.Rate()/
		mustPlan(t, "-trace", file, "-decimal", ",").load.Schedule.Rate(), 1e-9)
}

func TestAcceptanceExplainsARateLostToTheLastAnswers(t *testing.T) {
	// Five requests in 50 ms are the 100 a second that it asks for, but their answers take 300 ms.
	url := serve(t, latencytest.Simulate(latencytest.Simulation{Preprocess: 300 * time.Millisecond}))
	args := []string{"-url", url, "-trace", write(t, trace(20, 10*time.Millisecond)), "-duration", "50ms", "-acceptance"}
	assert.Contains(t, fmt.Sprint(asJSON(t, failed, append(args, write(t, `{"qps": 100}`))...).Notes), "kept up")
	assert.NotContains(t, fmt.Sprint(asJSON(t, failed, append(args, write(t, `{"qps": 200}`))...).Notes), "kept up")
}

func TestAKeyInTheClearGetsAWarning(t *testing.T) {
	warnings := func(args ...string) []string { // it makes the client, and sends nothing
		c, err := newClient(mustPlan(t, args...), func(string) string { return key })
		require.NoError(t, err)
		return c.keyWarnings()
	}
	assertOnly(t, `OPENAI_API_KEY.* gpu\.invalid .*unencrypted.*-api-key-env=`, warnings("-url", "http://gpu.invalid"))
	assert.Empty(t, warnings("-url", "http://gpu.invalid", "-api-key-env", "MY_KEY"))
	for _, url := range []string{"https://gpu.invalid", "http://localhost:1", "http://[::1]:1"} {
		assert.Empty(t, warnings("-url", url), url)
	}
}

func TestAcceptance(t *testing.T) {
	args := []string{"-token-range", "8", "-output-range", "4", "-requests", "20", "-acceptance"}
	out := commandIn(t.Context(), false, append(args, write(t, `{"total": {"p50": "1m"}, "runs": 2}`))...)
	assert.Equal(t, passed, out.status, out.stdout)
	assert.Contains(t, out.stderr, "run 2, 8 workers")
	assert.NotContains(t, out.stdout, "SLO")

	out = commandIn(t.Context(), false, append(args, write(t, `{"total": {"p50": "1us"}}`))...)
	assert.Equal(t, failed, out.status)
	assert.Regexp(t, "FAILED.* acceptance.* missed", out.stdout)
}

func TestABaselineCatchesARegression(t *testing.T) {
	baseline := write(t, "")
	slow := serve(t, latencytest.Simulate(latencytest.Simulation{Slots: 64, Preprocess: 300 * time.Millisecond}))
	asJSON(t, passed, "-requests", "64", "-concurrency", "1", "-save-baseline", baseline)
	r := asJSON(t, failed, "-url", slow, "-requests", "64", "-concurrency", "64", "-baseline", baseline)
	assertOnly(t, "regression.* missed", r.Reasons)
}

func mustPlan(t *testing.T, args ...string) *plan {
	t.Helper()
	cfg, err := parseFlags(args, io.Discard)
	require.NoError(t, err)
	p, err := newPlan(cfg)
	require.NoError(t, err)
	return p
}

func TestTheLoadThatFlagsAndFilesAskFor(t *testing.T) {
	describe := func(args ...string) string {
		p := mustPlan(t, args...)
		return fmt.Sprint(p.load.Concurrency, p.load.Schedule.Rate(), p.load.Duration, p.steps, p.load.Burst.Start)
	}
	file := write(t, trace(11, 100*time.Millisecond))
	assert.Equal(t, "8 0 3s [] 1.5s", describe())
	assert.Equal(t, "0 1 30s [] 15s", describe("-url", "http://127.0.0.1", "--sweep"))
	assert.Equal(t, "9 5 10s [5 7] 4s", describe("-rate", "5,7", "-concurrency", "9", "-duration", "10s", "-burst", "2s"))
	assert.Equal(t, "0 10 0s [] 0s", describe("-trace", file))
	assert.Equal(t, "0 30 0s [] 0s", describe("-trace", file, "-rate", "30"))
	assert.Equal(t, "100 0 5m0s [] 2m30s", describe("-acceptance", write(t, `{"concurrency": 100, "qps": 50, "for": "5m"}`)))
	assert.Equal(t, "0 21 3s [] 1.5s", describe("-acceptance", write(t, `{"qps": 20}`)))

	assert.Equal(t, "7 2", fmt.Sprint(mustPlan(t, "-trace", file).size(6)))
	assert.Equal(t, "7 9", fmt.Sprint(mustPlan(t, "-trace", file, "-output-range", "9").size(6)))
	assert.False(t, mustPlan(t, "-sweep").load.Objectives[0].ExcludeQueue)
	assert.True(t, mustPlan(t, "-sweep", "-slo-type", "execution_only").load.Objectives[0].ExcludeQueue)
}

func TestRefusals(t *testing.T) {
	file := write(t, "total_ms\n1\n2\n")
	server := answering(t, http.StatusOK, events, whole) // A mistake that got through would go here.
	address := strings.TrimPrefix(server, "http://")
	for pattern, args := range map[string][]string{
		"rising range":                          {"-token-range", "8192-512"},
		"execution_only.* end_to_end":           {"-slo-type", "fast"},
		"-rate.* above 0":                       {"-rate", "NaN"},
		`-concurrency .*1\.5`:                   {"-concurrency", "1.5"},
		"-duration .*0s":                        {"-duration", "0"},
		"not a flag":                            {"-sweep", key},
		"-url .*https":                          {"-url", address + "?" + key},
		"-url .*user name":                      {"-url", "http://me:" + key + "@" + address},
		"-api-key-env .*not set":                {"-url", server, "-api-key-env", key},
		"-burst .*-rate":                        {"-burst", "1s"},
		"-drift .*sweep":                        {"-sweep", "-drift"},
		"request 1 .*start time":                {"-trace", file},
		"-baseline " + regexp.QuoteMeta(file):   {"-baseline", file},
		"snapshot.*-save-baseline":              {"-baseline", write(t, "ILsn\x01")},
		`-api-key\b.*-h\b`:                      {"-api-key=" + key},
		"an input":                              {"-baseline", file, "-save-baseline", file},
		"-acceptance " + regexp.QuoteMeta(file): {"-acceptance", file},
		"-header number 1":                      {"-header", "Bearer " + key},
		"-batch .*-embeddings":                  {"-batch", "2"},
		"-embeddings .*-url":                    {"-embeddings"},
		"embeddings .*-output-range":            {"-url", server + "/v1/embeddings"},
		"-prompts .*-token-range":               {"-prompts", file},
		"-prefix-tokens .*-1":                   {"-prefix-tokens", "-1"},
		"-budget .*-objectives":                 {"-objectives", file},
	} {
		out := command(args...)
		assert.Equal(t, couldNotRun, out.status, args)
		assert.Regexp(t, pattern, out.stderr)
		assert.Equal(t, 1, strings.Count(out.stderr, "\n"), out.stderr)
		assert.NotContains(t, out.stderr, key)
		assert.Empty(t, out.stdout)
	}
}
