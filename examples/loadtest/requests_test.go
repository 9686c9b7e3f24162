package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo/check"
)

// sent is a request as the server got it.
type sent struct {
	*http.Request `json:"-"`

	Messages            []struct{ Role, Content string }
	Prompt              string
	Input               []string
	Stream              *bool
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
}

// capture runs the command with one worker and none of the flags that command adds, and returns what it sent.
func capture(t *testing.T, path string, args ...string) (requests []sent, out output) {
	t.Helper()
	var mu sync.Mutex
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := sent{Request: r}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&s))
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, s)
		if s.Input != nil {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"object":"list","data":[{"object":"embedding","index":0,"embedding":[0.5]}],"model":"e5","usage":{"prompt_tokens":7,"total_tokens":7}}`)
			return
		}
		w.Header().Set("Content-Type", events)
		fmt.Fprint(w, whole)
	}))
	out = commandIn(t.Context(), false, append(args, "-url", url+path, "-concurrency", "1", "-budget", "1m")...)
	require.Equal(t, passed, out.status, "%s%s", out.stdout, out.stderr)
	mu.Lock()
	defer mu.Unlock()
	return requests, out
}

// oneLine undoes the wrapping of a report.
func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

const (
	promptLines = `{"prompt": "one", "output_tokens": 11.0}
"two"

{"messages": [{"role": "system", "content": "be brief"}, {"role": "user", "content": "three"}], "max_tokens": 13}
{"custom_id": "a", "body": {"messages": [{"role": "user", "content": "four"}], "max_completion_tokens": 14}}
`
	shareGPT = `[
  {"id": "a", "conversations": [{"from": "gpt", "value": "cut off"}, {"from": "human", "value": "one"}, {"from": "gpt", "value": "twelve bytes"}]},
  {"id": "b", "conversations": []},
  {"id": "c", "conversations": [{"from": "system", "value": "be brief"}, {"from": "human", "value": "two"}]}
]`
)

func TestPromptsFromJSONLines(t *testing.T) {
	file := write(t, "\ufeff"+strings.ReplaceAll(promptLines, "\n", "\r\n"))
	requests, out := capture(t, "", "-prompts", file, "-requests", "5")
	var got []string
	for _, r := range requests {
		got = append(got, fmt.Sprint(r.Messages))
	}
	assert.Equal(t, []string{"[{user one}]", "[{user two}]", "[{system be brief} {user three}]", "[{user four}]", "[{user one}]"}, got)
	assert.Equal(t, []int{11, 13, 14}, []int{requests[0].MaxTokens, requests[2].MaxTokens, requests[3].MaxTokens})
	assert.Positive(t, requests[1].MaxTokens)
	assert.Regexp(t, `\b4 prompts[^.]* 5 `, oneLine(out.stdout))

	requests, out = capture(t, "/v1/completions", "-prompts", file, "-requests", "3", "-output-range", "2")
	assert.Equal(t, "be brief\nthree", requests[2].Prompt)
	assert.Equal(t, 2, requests[2].MaxTokens)
	assert.NotContains(t, out.stdout, "caches prompts")
}

func TestPromptsFromShareGPT(t *testing.T) {
	requests, out := capture(t, "", "-prompts", write(t, shareGPT), "-requests", "2")
	assert.Equal(t, "[{user one}] 3", fmt.Sprint(requests[0].Messages, requests[0].MaxTokens))
	assert.Equal(t, "[{system be brief} {user two}]", fmt.Sprint(requests[1].Messages))
	assert.Regexp(t, `-prompts[^.]* 1 [^.]*nothing`, oneLine(out.stdout))
}

func TestEachRunOfASweepGetsNewPrompts(t *testing.T) {
	requests, _ := capture(t, "/v1/completions", "-prompts", write(t, `"a" "b" "c" "d"`), "-rate", "100,200", "-requests", "2")
	assert.Equal(t, "abcd", requests[0].Prompt+requests[1].Prompt+requests[2].Prompt+requests[3].Prompt)
}

func TestBadPromptFiles(t *testing.T) {
	for contents, want := range map[string]string{
		"":                             "no prompts",
		"[]":                           "no prompts",
		"Tell me a story\n":            "entry 1: invalid character",
		`"a" {"question": "b"}`:        `entry 2: want an object with "prompt"`,
		`{"prompt": [1, 2]}`:           `entry 1: "prompt" cannot be a JSON array`,
		`{"prompt": "a"} {"prompt": "`: "entry 2: the file ends",
		`[{"prompt": "a"}`:             "entry 2: the file ends",
		`[{"prompt": "a"},`:            "entry 2: the file ends",
		`["a"] ["b"]`:                  "more after the first array",
		`{"messages": [null]}`:         `no "role"`,
		`7`:                            "want an object",

		`{"prompt": "a", "max_tokens": -1}`: "asks for -1 tokens",
	} {
		_, err := readPrompts(strings.NewReader(contents))
		assert.ErrorContains(t, err, want, contents)
	}
}

// endless returns a reader that repeats s.
func endless(s string) io.Reader { return &repeater{text: s} }

type repeater struct {
	text string
	at   int
}

func (r *repeater) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = r.text[r.at]
		r.at = (r.at + 1) % len(r.text)
	}
	return len(p), nil
}

func TestPromptFilesAreReadWithinLimits(t *testing.T) {
	_, err := readPrompts(io.MultiReader(strings.NewReader(`{"prompt": "`), endless("x")))
	assert.ErrorContains(t, err, "over 16 MiB")

	file, err := readPrompts(endless(`"a"`))
	require.NoError(t, err)
	assert.Len(t, file.prompts, maxPrompts)
	assert.True(t, file.cut)
}

func FuzzReadPrompts(f *testing.F) {
	f.Add(promptLines)
	f.Add(shareGPT)
	f.Add(`{"messages": [{"role": "system", "content": [{"type": "text", "text": "a"}, {"type": "image_url"}]}]}`)
	f.Fuzz(func(t *testing.T, contents string) {
		file, err := readPrompts(strings.NewReader(contents))
		if err != nil {
			return
		}
		require.NotEmpty(t, file.prompts)
		for _, kind := range []api{chatAPI, completionAPI, embeddingAPI} {
			c := &client{plan: &plan{api: kind}, prefix: "shared"}
			for _, p := range file.prompts {
				require.LessOrEqual(t, p.output, maxTokens)
				require.True(t, json.Valid(c.body([]prompt{p}, 1)))
			}
		}
	})
}

func TestASharedPrefix(t *testing.T) {
	requests, _ := capture(t, "", "-prefix-tokens", "50", "-token-range", "30", "-requests", "2")
	first, second := strings.Fields(requests[0].Messages[0].Content), strings.Fields(requests[1].Messages[0].Content)
	require.Len(t, first, 80)
	assert.Equal(t, first[:50], second[:50])
	assert.NotEqual(t, first[50:], second[50:])

	requests, _ = capture(t, "", "-prefix-tokens", "50", "-prompts", write(t, shareGPT), "-requests", "4")
	prefix := strings.Join(first[:50], " ")
	for i, r := range requests {
		require.Len(t, r.Messages, 2)
		assert.Equal(t, []string{prefix, prefix + " be brief"}[i%2], oneLine(r.Messages[0].Content))
	}
}

func TestExtraHeaders(t *testing.T) {
	requests, _ := capture(t, "", "-requests", "1", "-header", "x-tenant: acme", "-header", "X-Tenant:b", "-header", "Host: model.test",
		"-header", "Authorization: Basic dXNlcg==")
	r := requests[0]
	assert.Equal(t, []string{"acme", "b"}, r.Header["X-Tenant"])
	assert.Equal(t, "model.test", r.Host)
	assert.Equal(t, []string{"Basic dXNlcg=="}, r.Header["Authorization"])

	baseline := write(t, "")
	capture(t, "", "-requests", "1", "-header", "Api-Key: hunter2", "-extra", `{"key": "hunter2"}`, "-save-baseline", baseline)
	out := command("-url", answering(t, http.StatusBadRequest, "text/plain", "hunter2 has expired"), "-requests", "1", "-header", "Api-Key: hunter2")
	assert.Contains(t, oneLine(out.stdout), "[Api-Key] has expired")
	assert.NotContains(t, out.stdout+out.stderr+read(t, baseline), "hunter2")
}

func TestEmbeddings(t *testing.T) {
	requests, out := capture(t, "", "-embeddings", "-batch", "3", "-requests", "2")
	r := requests[0]
	assert.Equal(t, "/v1/embeddings", r.URL.Path)
	assert.Len(t, r.Input, 3)
	assert.NotEqual(t, r.Input[0], r.Input[1])
	assert.True(t, r.Stream == nil && r.MaxTokens == 0)
	assert.Contains(t, out.stdout, "embeddings, e5: 2 ok")
	assert.Contains(t, out.stdout, "14 input tokens")

	requests, _ = capture(t, "/v2/embeddings", "-prompts", write(t, `{"input": "a"} {"text": "b"}`), "-batch", "2", "-requests", "1")
	assert.Equal(t, []string{"a", "b"}, requests[0].Input)
}

func TestARefusalNamesTheFlagThatAvoidsIt(t *testing.T) {
	for message, flag := range map[string]string{
		"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.": "-max-completion-tokens",
		"This model's maximum context length is 4096 tokens. However, you requested 5210 tokens":                     "-token-range",
		"'max_tokens' or 'max_completion_tokens' is too large: 900. This model's maximum context length is 4096":     "-token-range",
		"request (5210 tokens) exceeds the available context size (4096 tokens), try increasing it":                  "-token-range",
		"Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096":                                 "-token-range",
		"Unrecognized request argument supplied: stream_options":                                                     "-extra",
	} {
		url := answering(t, http.StatusBadRequest, "application/json", fmt.Sprintf(`{"error": {"message": %q}}`, message))
		notes := asJSON(t, failed, "-url", url, "-requests", "1").Notes
		assert.Contains(t, notes[len(notes)-1], flag, message)
	}

	requests, _ := capture(t, "", "-max-completion-tokens", "-output-range", "9", "-requests", "1")
	assert.Equal(t, []int{0, 9}, []int{requests[0].MaxTokens, requests[0].MaxCompletionTokens})
}

func TestWhatAGateTurnsAwayIsRejected(t *testing.T) {
	gate, err := admit.New(admit.Config{Slots: 1, Queue: -1})
	require.NoError(t, err)
	defer gate.Enter(t.Context(), admit.P0).Release()
	r := asJSON(t, failed, "-url", serve(t, gate.Handler(http.NotFoundHandler())), "-requests", "3")
	assert.Equal(t, map[string]int{"rejected": 3}, r.Series[0].Outcomes)

	deferring := answering(t, http.StatusAccepted, "application/json", `{"status": "deferred"}`)
	r = asJSON(t, failed, "-url", deferring, "-requests", "3", "-stream=false")
	assert.Equal(t, map[string]int{"rejected": 3}, r.Series[0].Outcomes)

	degrading := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(admit.HeaderDegraded, "true")
		w.Header().Set("Content-Type", events)
		fmt.Fprint(w, whole)
	}))
	assert.Regexp(t, `fallback[^.]* 3 requests`, fmt.Sprint(asJSON(t, passed, "-url", degrading, "-requests", "3").Notes))
}

func TestStuckWorkersFailTheTest(t *testing.T) {
	t.Parallel()
	var seen atomic.Int64
	model := latencytest.Simulate(latencytest.Simulation{Preprocess: 10 * time.Millisecond})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1) > 14 {
			model.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	r := asJSON(t, failed, "-url", url, "-concurrency", "16", "-warmup", "500ms", "-duration", "1200ms", "-timeout", "2s")
	assert.Regexp(t, `\b14 requests[^;]* stuck`, strings.Join(r.Reasons, ";"))
}

func TestASweepSaysHowLongItWillRun(t *testing.T) {
	for args, want := range map[string][]string{
		"-rate 1,2,4":                            {"3 runs", "90s in all", "lengthened"},
		"-rate 1,2 -warmup 10s -duration 20s":    {"2 runs", "60s in all"},
		"-rate 1,2 -requests 10":                 {"2 runs", "15s in all"},
		"-sweep -concurrency 8 -duration 10s":    {"4 runs", "40s in all"},
		"-concurrency 1,2 -requests 10":          {"2 runs of 10 requests"},
		"-sweep -duration 5s":                    {"6 to 10 runs of 5s", "30s to 50s"},
		"-sweep -rate 2 -requests 20 -warmup 1s": {"the first sends for 11s"},
	} {
		p := mustPlan(t, append(strings.Fields(args), "-url", "http://127.0.0.1")...)
		for _, part := range want {
			assert.Contains(t, p.announcement(), part, args)
		}
		assert.Equal(t, args == "-rate 1,2,4", p.load.Settle, args)
	}
	assert.False(t, mustPlan(t, "-rate", "5").load.Settle)
}

func TestABaselineSaysWhatChanged(t *testing.T) {
	t.Parallel()
	// The server sleeps for long enough that a busy machine's delays are small beside it.
	server := func(gap time.Duration) string {
		return serve(t, latencytest.Simulate(latencytest.Simulation{Slots: 64, Gap: gap}))
	}
	baseline, args := write(t, ""), []string{"-concurrency", "32", "-requests", "64", "-output-range", "3-6"}
	asJSON(t, passed, append(args, "-url", server(20*time.Millisecond), "-save-baseline", baseline)...)
	out := command(append(args, "-url", server(200*time.Millisecond), "-baseline", baseline)...)
	assert.Equal(t, failed, out.status)
	assert.Regexp(t, `changed.* baseline.*\n.*decode`, out.stdout)

	assert.Contains(t, command("-requests", "4", "-baseline", baseline).stdout, "baseline: too few")
}

func TestABaselineWarnsOfOtherRequests(t *testing.T) {
	baseline := write(t, "")
	asJSON(t, passed, "-requests", "4", "-save-baseline", baseline)
	assert.NotContains(t, command("-requests", "8", "-baseline", baseline).stderr, "warning")

	out := command("-requests", "4", "-baseline", baseline, "-token-range", "64", "-model", "new")
	for _, text := range []string{out.stderr, oneLine(out.stdout)} {
		assert.Regexp(t, `-model .*not given.* new.*-token-range .*8-8.* 64-64`, text)
	}

	saved, err := check.ParseRun([]byte(read(t, baseline)))
	require.NoError(t, err)
	saved.Details = nil
	bare, err := saved.MarshalJSON()
	require.NoError(t, err)
	out = command("-requests", "4", "-baseline", write(t, string(bare)))
	assert.Regexp(t, `warning: .*baseline.* which requests`, out.stderr)
	assert.Contains(t, out.stdout, "regression check")
}
