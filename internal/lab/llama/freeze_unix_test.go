//go:build unix

package llama_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
)

// A watchedGateway is the built gateway command, with what an operator can see of it.
type watchedGateway struct {
	t               *testing.T
	url, debug, log string
}

// startGateway gives first tokens a generous budget, so that a busy machine misses no objective.
func startGateway(t *testing.T, upstream string, flags ...string) watchedGateway {
	dir, listen, debug := t.TempDir(), rig.Addr(t), rig.Addr(t)
	g := watchedGateway{t, "http://" + listen, "http://" + debug, filepath.Join(dir, "log")}
	objectives := filepath.Join(dir, "objectives.json")
	require.NoError(t, os.WriteFile(objectives, []byte(`[{"name":"latency","budget":{"base":"10s"},"target":0.5}]`), 0o600))
	args := []string{
		"-c", `log=$1; shift; exec "$@" 2>"$log"`, "sh", g.log, rig.Example(t, "gateway"),
		"-upstream", upstream, "-listen", listen, "-debug", debug, "-slots", "0", "-objectives", objectives, "-alerts", "objectives",
	}
	rig.Start(t, g.debug+"/metrics", "sh", append(args, flags...)...)
	return g
}

func (g watchedGateway) get(path string) string {
	resp, err := http.Get(g.debug + path)
	require.NoError(g.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(g.t, err)
	return string(body)
}

func (g watchedGateway) awaitAlert(state string, patience time.Duration) {
	g.t.Helper()
	line := regexp.MustCompile(`alert.name=stuck_requests alert.severity=page alert.state=` + state + `.*`)
	require.Eventually(g.t, func() bool {
		logged, _ := os.ReadFile(g.log)
		return line.Match(logged)
	}, patience, 100*time.Millisecond, "the alert is never %s", state)
	logged, _ := os.ReadFile(g.log)
	g.t.Logf("%s", line.Find(logged))
}

// summary returns the words at the top of the live page.
func (g watchedGateway) summary() string {
	top := regexp.MustCompile(`(?s)<section[^>]*summary.*?</section>`).FindString(g.get("/"))
	require.NotEmpty(g.t, top)
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(top, " "))), " ")
}

type gatewayReport struct {
	Findings   []struct{ Rule, Stage, Evidence string }
	Overdue    []struct{ Requests int }
	Objectives []struct{ Verdict string }
	Rates      struct{ Arrivals, Ended, OK int }
}

func (g watchedGateway) report() (r gatewayReport) {
	require.NoError(g.t, json.Unmarshal([]byte(g.get("/?format=json")), &r))
	return r
}

// stream reads a long answer to its end, and calls begun once some text has come.
func (g watchedGateway) stream(begun func()) {
	defer begun()
	const request = `{"messages":[{"role":"user","content":"the"}],"max_tokens":200,"stream":true}`
	resp, err := http.Post(g.url+"/v1/chat/completions", "application/json", strings.NewReader(request))
	if !assert.NoError(g.t, err) {
		return
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for read := 0; lines.Scan(); read++ {
		if read == 10 {
			begun()
		}
	}
	assert.NoError(g.t, lines.Err())
}

// With INFERLAT_SLOW set, the gateway keeps its default limits and the test takes about three minutes.
func TestTheGatewayTellsOfAFrozenServerAndOfItsRecovery(t *testing.T) {
	const streams = 4
	flags, patience := []string{"-overdue", "2s"}, time.Minute
	if os.Getenv("INFERLAT_SLOW") != "" {
		flags, patience = nil, 5*time.Minute
	}
	upstream, server := rig.LlamaProcess(t, streams)
	t.Cleanup(func() { _ = server.Signal(syscall.SIGCONT) })
	g := startGateway(t, upstream, flags...)
	for range 5 {
		_, err := chat(g.url, 5, 5)
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return g.report().Rates.Ended == 5 }, patience, 50*time.Millisecond)
	require.Equal(t, "met", g.report().Objectives[0].Verdict)

	var begun, ended sync.WaitGroup
	begun.Add(streams)
	for range streams {
		ended.Go(func() { g.stream(sync.OnceFunc(begun.Done)) })
	}
	begun.Wait()
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	stopped := time.Now()

	g.awaitAlert("firing", patience)
	report, summary := g.report(), g.summary()
	t.Logf("%v after the stop: %s", time.Since(stopped).Round(time.Second), summary)
	require.NotEmpty(t, report.Findings)
	assert.Equal(t, "stuck_requests", report.Findings[0].Rule)
	t.Log(report.Findings[0].Evidence)
	require.Len(t, report.Overdue, 1)
	assert.Equal(t, streams, report.Overdue[0].Requests, "each once, although each has a call inside it")
	assert.Equal(t, "inconclusive", report.Objectives[0].Verdict)
	assert.Contains(t, summary, fmt.Sprint(streams, " streams stuck"))
	assert.Regexp(t, fmt.Sprintf(`inferlat_requests_overdue\{kind="served".*\} %d\n`, streams), g.get("/metrics"))

	require.NoError(t, server.Signal(syscall.SIGCONT))
	continued := time.Now()
	g.awaitAlert("resolved", patience)
	resolvedAfter := time.Since(continued).Round(time.Second)
	ended.Wait()
	require.Eventually(t, func() bool { return g.report().Rates.Ended == 5+streams }, patience, 50*time.Millisecond)
	report, summary = g.report(), g.summary()
	t.Logf("resolved %v after it went on: %s", resolvedAfter, summary)
	assert.Empty(t, report.Overdue)
	for _, f := range report.Findings {
		assert.NotEqual(t, "stuck_requests", f.Rule)
	}
	assert.Equal(t, [2]int{5 + streams, 5 + streams}, [2]int{report.Rates.Arrivals, report.Rates.OK})
	assert.Equal(t, "met", report.Objectives[0].Verdict)
	assert.NotContains(t, summary, "streams stuck")
	assert.Contains(t, summary, "Over since")
}
