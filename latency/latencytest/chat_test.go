package latencytest_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func TestChatBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := latencytest.Script{Prefill: 20 * time.Microsecond, Gap: 20 * time.Millisecond}
		srv := latencytest.NewServer(t, chatHandler(latencytest.NewModel(4, script)))

		var clients sync.WaitGroup
		for range 600 { // a minute at 10 QPS, in fake time
			clients.Go(func() { srv.Get("/chat?q=hello") })
			time.Sleep(100 * time.Millisecond)
		}
		clients.Wait()

		chat := slo.Objective{Name: "chat", Measure: slo.TTFT, Budget: slo.DefaultBudget(), Target: 0.99}
		latencytest.Meets(t, chat, srv.Records()...)
	})
}

func chatHandler(model *latencytest.Model) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := span.FromContext(r.Context())
		for token, err := range model.Stream(r.Context(), systemPrompt+r.FormValue("q")) {
			if err != nil {
				req.Fail(err)
				return
			}
			fmt.Fprint(w, token)
			http.NewResponseController(w).Flush()
			req.Chunk()
		}
	}
}

// With longPrompt set, the system prompt has grown until four slots no longer keep up.
const longPrompt = "LATENCYTEST_LONG_PROMPT"

var systemPrompt = func() string {
	if os.Getenv(longPrompt) != "" {
		return strings.Repeat("word", 5098)
	}
	return strings.Repeat("word", 2046)
}()

const chatFailure = `
    chat_test.go:35: SLO "chat" missed end-to-end: 248 of 600 requests over budget, 6 allowed
        TTFT p99 398ms, budget 200ms + 15ms per 1k input tokens
        the late requests spent 70% of that time in queue
        worst: 400ms against 277ms (5100 input tokens)
            queue     |==========              | 298ms
            prefill   |          ====          | 102ms
            decode    |              ==========| 300ms
            (stream)  |              ::::::::::| 16 chunks, longest gap 20ms
`

// TestChatBudgetFailure pins what go test prints for TestChatBudget, down to the line that it blames,
// since the README and docs/testing.md quote it.
func TestChatBudgetFailure(t *testing.T) {
	out, err := rerun(t, longPrompt, "-test.run=^TestChatBudget$")
	require.Error(t, err)
	assert.Contains(t, out, chatFailure)
}

// rerun runs some of this package's tests in a process of their own, with a variable set.
func rerun(t *testing.T, variable string, args ...string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, append(args, "-test.timeout=2m")...)
	cmd.Env = append(os.Environ(), variable+"=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	return string(out), err
}
