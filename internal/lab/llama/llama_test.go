// Package llama_test checks the HTTP middleware against a real llama-server.
package llama_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

// gateway puts a measured proxy in front of upstream, and returns its URL and its served Records.
func gateway(t *testing.T, upstream string) (string, <-chan *span.Record) {
	served := make(chan *span.Record, 16)
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		if r.Kind == span.Served {
			served <- r.Clone()
		}
	})}})
	require.NoError(t, err)
	target, err := url.Parse(upstream)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = latencyhttp.Transport(rec, &http.Transport{DisableKeepAlives: true})
	server := httptest.NewServer(latencyhttp.Handler(rec, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or the first chunk may close the body under the proxy
		proxy.ServeHTTP(w, r)
	})))
	t.Cleanup(server.Close)
	return server.URL, served
}

// A reading is what a client that shares no code with the middleware saw.
type reading struct {
	ttft  time.Duration
	Usage struct {
		Input  int `json:"prompt_tokens"`
		Output int `json:"completion_tokens"`
	}
	Timings struct {
		PromptMS float64 `json:"prompt_ms"`
	}
	Choices []struct{ Delta struct{ Content string } }
}

func chat(base string, words, tokens int) (r reading, err error) {
	request := fmt.Sprintf(`{"messages":[{"role":"user","content":%q}],"max_tokens":%d,"cache_prompt":false,`+
		`"stream":true,"stream_options":{"include_usage":true}}`, strings.Repeat("the ", words), tokens)
	start := time.Now()
	resp, err := http.Post(base+"/v1/chat/completions", "application/json", strings.NewReader(request))
	if err != nil {
		return r, err
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok && data[0] == '{' {
			if err := json.Unmarshal(data, &r); err != nil {
				return r, err
			}
			if r.ttft == 0 && len(r.Choices) > 0 && r.Choices[0].Delta.Content != "" {
				r.ttft = time.Since(start)
			}
		}
	}
	return r, lines.Err()
}

func TestSixRequestsOnTwoSlots(t *testing.T) {
	base, served := gateway(t, rig.Llama(t, 2))
	const requests, shortest = 6, 40
	readings := make([]reading, requests)
	var wg sync.WaitGroup
	for i := range readings {
		wg.Go(func() {
			var err error
			readings[i], err = chat(base, 10+5*i, shortest+i) // its length tells each request's Record
			assert.NoError(t, err)
		})
	}
	wg.Wait()

	var gaps []time.Duration
	waited := 0
	for range requests {
		r := <-served
		require.Equal(t, span.OK, r.Outcome)
		seen := readings[r.OutputTokens-shortest]
		assert.Equal(t, []int{seen.Usage.Input, seen.Usage.Output}, []int{r.InputTokens, r.OutputTokens})
		assert.Equal(t, "tiny.gguf", r.Model)

		ttft, _ := r.TTFT()
		gaps = append(gaps, (seen.ttft - ttft).Abs())
		before := map[string]time.Duration{}
		for _, s := range r.StageTotals() {
			before[s.Name] = s.AttributedTTFT
		}
		assert.Positive(t, before[span.Prefill])
		assert.LessOrEqual(t, before[span.Prefill].Seconds()*1000, seen.Timings.PromptMS+0.001, "prefill is no more than the server's own")
		assert.Zero(t, before[span.Queue], "the server reports no queue, so none is invented")
		if before["upstream"] > ttft/2 {
			waited++
		}
		t.Logf("TTFT %v, the client's %v; prefill %v, unexplained %v", ttft, seen.ttft, before[span.Prefill], before["upstream"])
	}
	slices.Sort(gaps)
	t.Logf("median difference in TTFT: %v", gaps[requests/2])
	assert.Less(t, gaps[requests/2], 5*time.Millisecond)
	assert.GreaterOrEqual(t, waited, requests-2, "those that waited for a slot spent it in the upstream stage")
}

func TestEveryAPI(t *testing.T) {
	base, served := gateway(t, rig.Llama(t, 1))
	for path, fields := range map[string]string{
		"/v1/chat/completions": `"messages":[{"role":"user","content":"hello"}],"max_tokens":8`,
		"/v1/completions":      `"prompt":"hello","max_tokens":8`,
		"/v1/responses":        `"input":"hello","max_output_tokens":8`,
		"/v1/messages":         `"messages":[{"role":"user","content":"hello"}],"max_tokens":8`,
		"/completion":          `"prompt":"hello","n_predict":8`,
	} {
		var inputs []int
		for _, streamed := range []bool{true, false} {
			resp, err := http.Post(base+path, "application/json", strings.NewReader(fmt.Sprintf(`{%s,"stream":%t}`, fields, streamed)))
			require.NoError(t, err)
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
			r := <-served
			assert.Equal(t, []any{span.OK, "tiny.gguf", 8, streamed, streamed}, []any{r.Outcome, r.Model, r.OutputTokens, r.Streamed, r.Chunks > 0}, path)
			inputs = append(inputs, r.InputTokens)
		}
		assert.Positive(t, inputs[0], path)
		assert.Equal(t, inputs[0], inputs[1], "%s: a cached prompt still counts", path)
	}
}

func TestTheOfficialClientThroughTheGateway(t *testing.T) {
	addr, records := rig.Addr(t), filepath.Join(t.TempDir(), "records")
	rig.Start(t, "http://"+addr+"/readyz", rig.Example(t, "gateway"),
		"-upstream", rig.Llama(t, 2), "-listen", addr, "-debug", rig.Addr(t), "-records", records)
	client := openai.NewClient(option.WithBaseURL("http://"+addr+"/v1"), option.WithAPIKey("none"), option.WithMaxRetries(0))
	params := openai.ChatCompletionNewParams{Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hello")}, MaxTokens: openai.Int(12)}

	whole, err := client.Chat.Completions.New(t.Context(), params)
	require.NoError(t, err)

	params.MaxTokens, params.StreamOptions.IncludeUsage = openai.Int(20), openai.Bool(true)
	var streamed openai.ChatCompletionAccumulator
	stream := client.Chat.Completions.NewStreaming(t.Context(), params)
	for stream.Next() {
		streamed.AddChunk(stream.Current())
	}
	require.NoError(t, stream.Err())
	require.NoError(t, stream.Close())
	assert.NotEmpty(t, streamed.Choices[0].Message.Content)

	params.MaxTokens = openai.Int(2000)
	stream = client.Chat.Completions.NewStreaming(t.Context(), params)
	for range 2 {
		require.True(t, stream.Next())
	}
	require.NoError(t, stream.Close())

	want := []string{
		fmt.Sprint(span.OK, whole.Usage.PromptTokens, whole.Usage.CompletionTokens, false),
		fmt.Sprint(span.OK, streamed.Usage.PromptTokens, streamed.Usage.CompletionTokens, true),
		fmt.Sprint(span.Canceled, 0, 0, true),
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		data, err := os.ReadFile(records)
		require.NoError(t, err)
		var got []string
		for line := range bytes.Lines(data) {
			var r struct {
				Kind         string
				Outcome      span.Outcome
				Chunks       int
				InputTokens  int `json:"input_tokens"`
				OutputTokens int `json:"output_tokens"`
			}
			require.NoError(t, json.Unmarshal(line, &r))
			if r.Kind == "served" {
				got = append(got, fmt.Sprint(r.Outcome, r.InputTokens, r.OutputTokens, r.Chunks > 0))
			}
		}
		assert.ElementsMatch(t, want, got)
	}, 10*time.Second, 20*time.Millisecond)
}
