// Package operator uses the commands as someone would who writes no Go.
package operator

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
)

const root = "../../.."

// A terminal runs the shell blocks of docs/gateway.md in an empty folder.
type terminal struct {
	t      *testing.T
	dir    string
	blocks []string
}

// newTerminal reads the blocks, with each pair of replacements made in them.
func newTerminal(t *testing.T, replacements ...string) *terminal {
	page, err := os.ReadFile(filepath.Join(root, "docs/gateway.md"))
	require.NoError(t, err)
	term := &terminal{t: t, dir: t.TempDir()}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		unindented := regexp.MustCompile(`(?m)^   `).ReplaceAllString(block[1], "")
		term.blocks = append(term.blocks, strings.TrimSpace(strings.NewReplacer(replacements...).Replace(unindented)))
	}
	bin := t.TempDir()
	t.Setenv("GOBIN", bin)
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("OPENAI_API_KEY", "")
	return term
}

// step returns the block that starts with some words.
func (term *terminal) step(start string) string {
	for _, block := range term.blocks {
		if strings.HasPrefix(block, start) {
			return block
		}
	}
	require.FailNow(term.t, "no step starts with "+start)
	return ""
}

// run returns a command's output. A command may end with status 1, which is a verdict on the server.
func (term *terminal) run(command string) string {
	term.t.Helper()
	cmd := exec.CommandContext(term.t.Context(), "sh", "-ec", command)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = term.dir, &stderr
	out, _ := cmd.Output()
	require.True(term.t, cmd.ProcessState.Success() || cmd.ProcessState.ExitCode() == 1 && len(out) > 0, "%s\n%s%s", command, out, &stderr)
	return string(out)
}

func (term *terminal) start(command, readyURL string) *os.Process {
	return rig.Start(term.t, readyURL, "sh", "-c", `cd "$0" && exec `+command, term.dir)
}

func get(t require.TestingT, address string) (status int, body string) {
	resp, err := http.Get(address)
	require.NoError(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(data)
}

// query returns the one value that a PromQL expression has.
func query(t require.TestingT, prometheus, expr string) float64 {
	_, body := get(t, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(expr))
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(body), &answer), body)
	require.Len(t, answer.Data.Result, 1, "%s: %s", expr, body)
	value, err := answer.Data.Result[0].Value[1].Float64()
	require.NoError(t, err)
	return value
}

func number(t *testing.T, text, pattern string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(t, match, "no %s in:\n%s", pattern, text)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return value
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 100*time.Millisecond)
}

func TestFromInstallToAPlan(t *testing.T) {
	rig.Tool(t, "prometheus", "apt-get install prometheus")
	rig.Tool(t, "curl", "apt-get install curl")
	upstream, llama := rig.LlamaProcess(t, 4)
	front, debug, prometheus := rig.Addr(t), rig.Addr(t), rig.Addr(t)
	// The page's addresses become free ones, its version this checkout, and its intervals short.
	term := newTerminal(t, "http://127.0.0.1:8000", upstream+" -listen "+front+" -debug "+debug,
		"127.0.0.1:8080", front, "127.0.0.1:8081", debug, "127.0.0.1:9090", prometheus, "@latest", "", "interval: 15s", "interval: 2s")
	require.Len(t, term.blocks, 7, "each step is run below")

	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	term.run("cd '" + checkout + "' && " + term.step("go install"))
	ready := "http://" + front + "/readyz"
	gateway := term.start(term.step("gateway -upstream"), ready)
	term.run(term.step("gateway -budget"))
	term.start(term.step("prometheus"), "http://"+prometheus+"/-/ready")

	const sent = 60
	measured := term.run(term.step("loadtest") + " -timeout 8m") // a busy machine can make the model very slow
	require.Contains(t, measured, "tiny.gguf: 60 ok\n")
	inputTokens, outputTokens := number(t, measured, `(\d+) input tokens, `), number(t, measured, `, (\d+) output tokens`)
	eventually(t, func(t *assert.CollectT) {
		assert.InDelta(t, sent, query(t, prometheus, `sum(inferlat_requests_total{kind="served", outcome="ok"})`), 0)
		assert.InDelta(t, sent, query(t, prometheus, `sum(inferlat_time_to_first_token_seconds_count{kind="served"})`), 0)
		assert.Positive(t, query(t, prometheus, `inferlat:slo_requests:increase{objective="availability", window="5m"}`), "the rules run")
	})
	_, rules := get(t, "http://"+prometheus+"/api/v1/rules")
	assert.Contains(t, rules, `"type":"alerting"`)
	assert.NotContains(t, rules, `"health":"err"`)

	// On a machine that is busy with other work, the traffic may not fit a model, and the answer says so.
	headroom := term.run(term.step("curl"))
	t.Log(headroom)
	assert.Regexp(t, `(?s)highest rate.*backtest|too little to go on`, headroom)

	// The upstream dies, and a request that fails for it spends some of the error budget.
	require.NoError(t, llama.Kill())
	eventually(t, func(t *assert.CollectT) {
		status, _ := get(t, ready)
		assert.Equal(t, http.StatusServiceUnavailable, status)
	})
	assert.Contains(t, term.run("curl -s -d '{}' "+front+"/v1/chat/completions"), "did not answer")
	remaining := func() float64 {
		_, metrics := get(t, "http://"+debug+"/metrics")
		return number(t, metrics, `(?m)^inferlat_slo_error_budget_remaining\S*objective="availability"\S* (\S+)`)
	}
	const spent = 1 - 1/(0.001*(sent+1))
	require.InDelta(t, spent, remaining(), 1e-6)

	require.NoError(t, gateway.Signal(syscall.SIGTERM))
	eventually(t, func(t *assert.CollectT) { assert.Error(t, gateway.Signal(syscall.Signal(0)), "it has exited") })
	term.start(term.step("gateway -upstream"), "http://"+debug+"/metrics")
	assert.InDelta(t, spent, remaining(), 1e-6, "after the restart")

	analyzed := term.run(term.step("analyze"))
	t.Log(analyzed)
	_, served, found := strings.Cut(analyzed, "\nPOST /v1/chat/completions, tiny.gguf")
	require.True(t, found)
	assert.InDelta(t, sent, number(t, served, `: (\d+) ok`), 0)
	assert.InDelta(t, inputTokens, number(t, served, `(\d+) input tokens, `), 0)
	assert.InDelta(t, outputTokens, number(t, served, `, (\d+) output tokens`), 0)
	assert.Regexp(t, `\b1 of 61 .*failed`, analyzed)
	assert.Regexp(t, `Capacity plan for .*\n +\d+ slots? in all`, analyzed)
}
