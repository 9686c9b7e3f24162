package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

func writeFile(t *testing.T, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func (p *process) logged() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// metric returns the value of the first sample whose name and labels match a pattern.
func metric(t *testing.T, page, pattern string) float64 {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + pattern + ` (\S+)`).FindStringSubmatch(page)
	require.NotNil(t, match, "no %s in:\n%s", pattern, page)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return value
}

func TestMeasuringOnlyRefusesAndHoldsNothing(t *testing.T) {
	t.Parallel()
	url, release := echo(t)
	p := start(t, "-upstream", url, "-slots", "0")
	const held = 100
	for range held {
		assert.Equal(t, http.StatusOK, send(t, http.MethodPost, p.url, "hold").StatusCode)
	}
	large := strings.Repeat("x", 9<<20)
	assert.True(t, fetch(t, http.MethodPost, p.url, large).body == large, "a large body is passed on")
	assert.Equal(t, "a", fetch(t, http.MethodPost, p.url+"//v1/completions", "a").body, "no redirect")
	assert.Equal(t, http.StatusOK, fetch(t, http.MethodGet, p.url+jobsPath+"7", "").StatusCode, "the upstream's own route")
	release()

	for _, r := range p.awaitRecords("served", held+2) {
		assert.Equal(t, "ok", r.Outcome)
		assert.Empty(t, r.Class)
	}
	assert.NotContains(t, p.logged(), "WARN")
	assert.Zero(t, flags(t, "-slots", "0").timeout, "the default timeout would be a limit")
	assert.Equal(t, time.Minute, flags(t, "-slots", "0", "-timeout", "1m").timeout)
}

func TestMeasuringOnlyPassesABodyOnAsItComes(t *testing.T) {
	t.Parallel()
	p := start(t, "-slots", "0", "-upstream", upstream(t, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		assert.NoError(t, controller.EnableFullDuplex())
		for b := make([]byte, 1); ; {
			if _, err := io.ReadFull(r.Body, b); err != nil {
				return
			}
			fmt.Fprintf(w, "%s", bytes.ToUpper(b))
			assert.NoError(t, controller.Flush())
		}
	}))
	body, upload := io.Pipe()
	go fmt.Fprint(upload, "a")
	resp, err := http.Post(p.url, "text/plain", body)
	require.NoError(t, err)
	defer resp.Body.Close()
	fmt.Fprint(upload, "b") // the answer has begun
	upload.Close()
	answer, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "AB", string(answer))
}

func TestAKeptConnectionOutlivesAnUpstreamThatIsDown(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(nil)
	down.Close()
	p := start(t, "-slots", "0", "-upstream", down.URL, "-pass", "/tokenize")
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	answers := bufio.NewReader(conn)
	for _, path := range []string{"/", "/tokenize", "/", "/"} {
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Length: 2\r\n\r\n{}", path)
		resp, err := http.ReadResponse(answers, nil)
		require.NoError(t, err)
		assert.Equal(t, http.StatusBadGateway, resp.StatusCode)
		require.NoError(t, resp.Body.Close())
	}
	assert.NotContains(t, p.logged(), "panic")
}

func TestWarningsNameTheFlagsThatStopTheShedding(t *testing.T) {
	t.Parallel()
	url, _ := echo(t)
	p := start(t, "-upstream", url, "-slots", "1")
	p.awaitLog(`level=WARN .* 1 .* 200ms.*-slots.*-wait.*-queue.*-slots auto.*-slots 0`)
	send(t, http.MethodPost, p.url, "hold")
	assert.NotContains(t, p.logged(), "has begun")
	for range 2 {
		assert.Equal(t, http.StatusServiceUnavailable, fetch(t, http.MethodPost, p.url, "a").StatusCode)
	}
	p.awaitRecords("served", 2)
	p.awaitLog(`level=WARN .*has begun.*-slots.*-wait.*-queue`)
	assert.Equal(t, 1, strings.Count(p.logged(), "has begun"))
}

func TestAnUpstreamsOwnRefusalIsNotBlamedOnTheGate(t *testing.T) {
	t.Parallel()
	busy := upstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })
	p := start(t, "-upstream", busy, "-slots", "1", "-wait", "1s")
	fetch(t, http.MethodPost, p.url, "a")
	assert.Equal(t, []string{"rejected"}, p.awaitOutcomes(1))
	assert.NotContains(t, p.logged(), "WARN")
}

func TestWaitAndQueue(t *testing.T) {
	for _, tc := range []struct {
		args []string
		want time.Duration
	}{
		{nil, 200 * time.Millisecond},
		{[]string{"-wait", "5s"}, 5 * time.Second},
		{[]string{"-wait", "P0=1s, P1=7s"}, 7 * time.Second},
		{[]string{"-wait", "P0=1s"}, 200 * time.Millisecond},
		{[]string{"-wait", "5s", "-queue", "0"}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate, err := newGate(flags(t, append(tc.args, "-slots", "1")...))
			require.NoError(t, err)
			defer gate.Enter(t.Context(), "P1").Release()
			start := time.Now()
			require.Error(t, gate.Enter(t.Context(), "P1").Wait())
			assert.Equal(t, tc.want, time.Since(start), tc.args)
		})
	}
}

func TestPassedPathsNeedNoSlot(t *testing.T) {
	t.Parallel()
	url, release := echo(t)
	p := start(t, "-upstream", url, "-slots", "1", "-pass", "/tokenize,/detokenize")
	send(t, http.MethodPost, p.url, "hold")
	assert.Equal(t, "a", fetch(t, http.MethodPost, p.url+"/tokenize", "a").body)
	assert.Equal(t, http.StatusServiceUnavailable, fetch(t, http.MethodPost, p.url+"/other", "a").StatusCode)
	release()
	assert.ElementsMatch(t, []string{"ok", "rejected"}, p.awaitOutcomes(2))
}

func TestReadinessFollowsTheUpstreamByFlag(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/base/health", r.URL.Path)
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	asking, plain := start(t, "-upstream", server.URL+"/base", "-ready-path", "/health"), start(t, "-upstream", server.URL)
	ready := func(p *process) int { return fetch(t, http.MethodGet, p.url+"/readyz", "").StatusCode }

	status.Store(http.StatusServiceUnavailable) // still loading its model
	assert.Equal(t, http.StatusServiceUnavailable, ready(asking))
	status.Store(http.StatusOK)
	assert.Equal(t, http.StatusOK, ready(asking))
	server.Close()
	assert.Equal(t, http.StatusServiceUnavailable, ready(asking))
	assert.Equal(t, http.StatusOK, ready(plain))
}

func TestTheUpstreamIsAskedOnlyForWhatCanBeRead(t *testing.T) {
	t.Parallel()
	for accepted, want := range map[string]string{
		"gzip, deflate, br, zstd": "gzip, deflate", "br": "identity", "*": "identity",
		"br;q=1.0,GZIP ;q=0.8, *;q=0.1": "GZIP ;q=0.8", "gzip;q=0": "gzip;q=0",
	} {
		assert.Equal(t, want, onlyReadable(accepted))
	}

	const stream = `data: {"object":"chat.completion.chunk","choices":[{"delta":{"content":"a"}}]}` + "\n\ndata: [DONE]\n\n"
	p := start(t, "-slots", "0", "-upstream", upstream(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "gzip", r.Header.Get("Accept-Encoding"))
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		fmt.Fprint(zipped, stream)
		zipped.Close()
	}))
	resp := fetch(t, http.MethodPost, p.url, "a", "Accept-Encoding", "br, gzip")
	assert.Equal(t, "gzip", resp.Header.Get("Content-Encoding"))
	assert.Equal(t, 1, p.awaitRecords("served", 1)[0].Chunks)
}

func TestAlertsCanFollowTheObjectivesAlone(t *testing.T) {
	objectives := writeFile(t, `[{"name": "chat", "budget": {"base": "1s"}, "target": 0.99}]`)
	alerts := func(t *testing.T, set string, total time.Duration) (log string) {
		synctest.Test(t, func(t *testing.T) {
			p := &process{t: t}
			g, err := newGateway(flags(t, "-objectives", objectives, "-alerts", set), slog.New(slog.NewTextHandler(p, nil)))
			require.NoError(t, err)
			go g.logAlerts(t.Context())
			for range 300 {
				_, request := g.rec.Start(t.Context(), "chat")
				time.Sleep(total)
				request.End()
			}
			log = p.logged()
		})
		return log
	}
	assert.Contains(t, alerts(t, "presets", 900*time.Millisecond), "execution_p99")
	assert.Empty(t, alerts(t, "objectives", 900*time.Millisecond))
	assert.Contains(t, alerts(t, "objectives", 2*time.Second), "chat/fast_burn")
	assert.Empty(t, alerts(t, "off", 2*time.Second))
}

func TestFinerBuckets(t *testing.T) {
	// bucketOf returns the bounds of the classic bucket in which a total of 21.3 s is counted.
	bucketOf := func(args ...string) (lower, upper float64) {
		g, err := newGateway(flags(t, append(args, "-upstream", "http://127.0.0.1:1")...), slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		g.rec.Observe(&span.Record{Op: "chat", Start: time.Now(), Total: 21300 * time.Millisecond})
		page := httptest.NewRecorder()
		g.debugHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		buckets := regexp.MustCompile(`(?m)^inferlat_request_duration_seconds_bucket\{.*le="(.*?)"\} (\d+)`)
		for _, match := range buckets.FindAllStringSubmatch(page.Body.String(), -1) {
			lower = upper
			upper, _ = strconv.ParseFloat(match[1], 64)
			if match[2] == "1" {
				break
			}
		}
		return lower, upper
	}
	for args, want := range map[string][]float64{"": {16, 32}, "-buckets 8": {20.749, 22.627}, "-buckets 10s,20s,25s": {20, 25}} {
		lower, upper := bucketOf(strings.Fields(args)...)
		assert.InDeltaSlice(t, want, []float64{lower, upper}, 0.001, args)
	}
}

func TestARestartKeepsTheErrorBudget(t *testing.T) {
	t.Parallel()
	url := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/fail" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	file := filepath.Join(t.TempDir(), "budgets")
	args := []string{"-upstream", url, "-slots", "0", "-error-budgets", file, "-objectives"}
	objectives := writeFile(t, `[{"name": "up", "measure": "availability", "target": 0.5}]`)
	remaining := func(p *process) float64 {
		return metric(t, fetch(t, http.MethodGet, p.debug+"/metrics", "").body, `inferlat_slo_error_budget_remaining\S*`)
	}

	first := start(t, append(args, objectives)...)
	for _, path := range []string{"/", "/", "/", "/fail"} {
		fetch(t, http.MethodPost, first.url+path, "")
	}
	first.awaitRecords("served", 4)
	require.InDelta(t, 0.5, remaining(first), 1e-9)
	first.interrupt()
	require.NoError(t, first.wait())

	second := start(t, append(args, objectives)...)
	assert.InDelta(t, 0.5, remaining(second), 1e-9)
	second.interrupt()
	require.NoError(t, second.wait())

	renamed := start(t, append(args, writeFile(t, `[{"name": "other", "measure": "availability", "target": 0.5}]`))...)
	renamed.awaitLog(`level=WARN .* objective=up`)
}

func TestADamagedBudgetFileIsLeftAlone(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "someone's notes")
	err := run(t.Context(), flags(t, "-error-budgets", file), slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, "-error-budgets "+file)
	kept, _ := os.ReadFile(file)
	assert.Equal(t, "someone's notes", string(kept))
}

func TestErrorBudgetsAreSavedWhileItRuns(t *testing.T) {
	file := filepath.Join(t.TempDir(), "budgets")
	synctest.Test(t, func(t *testing.T) {
		g, err := newGateway(flags(t, "-error-budgets", file), slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		go g.saveBudgetsPeriodically(t.Context())
		g.rec.Observe(&span.Record{Op: "chat", Start: time.Now(), Outcome: span.Error})
		time.Sleep(saveEvery + time.Second)

		afterCrash, err := newGateway(g.config, g.log)
		require.NoError(t, err)
		require.NoError(t, afterCrash.restoreBudgets())
		assert.Negative(t, afterCrash.rec.Snapshot().Objectives[1].ErrorBudget.Remaining())
	})
}

func TestRequestsThatOutlastTheGraceAreRecorded(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"-slots", "0"}, {"-slots", "20"}} {
		url, _ := echo(t)
		p := start(t, append(args, "-upstream", url, "-grace", "20ms")...)
		for range 20 {
			send(t, http.MethodPost, p.url, "hold")
		}
		p.interrupt()
		require.Error(t, p.wait())
		served := p.readRecords("served") // at once, as the process would now exit
		require.Len(t, served, 20)
		for _, r := range served {
			assert.Equal(t, "error", r.Outcome, "the clients did not leave")
		}
		assert.Len(t, p.readRecords("called"), 20)
	}
}

func TestDeferredWorkThatOutlastsTheGraceIsRecorded(t *testing.T) {
	t.Parallel()
	url, _ := echo(t)
	p := start(t, "-upstream", url, "-slots", "1", "-tier", "P2", "-wait", "1ms", "-grace", "20ms")
	send(t, http.MethodPost, p.url, "hold")
	require.Equal(t, http.StatusAccepted, fetch(t, http.MethodPost, p.url, "later").StatusCode)
	p.interrupt()
	require.Error(t, p.wait())
	assert.Contains(t, p.readRecords("called"), record{Op: "deferred", Kind: "called", Outcome: "error"})
}

func TestTheShippedRulesAreThoseOfTheDefaults(t *testing.T) {
	var printed strings.Builder
	require.NoError(t, writeRules(&printed, flags(t, "-print-rules")))
	shipped, err := os.ReadFile("../../docs/prometheus-rules.yml")
	require.NoError(t, err)
	assert.Equal(t, printed.String(), strings.ReplaceAll(string(shipped), "\r\n", "\n"),
		"run: go run ./examples/gateway -print-rules > docs/prometheus-rules.yml")

	printed.Reset()
	objectives := writeFile(t, `[{"name": "my_chat", "budget": {"base": "1s"}, "target": 0.99}]`)
	require.NoError(t, writeRules(&printed, flags(t, "-print-rules", "-objectives", objectives)))
	assert.Contains(t, printed.String(), "my_chat")
}

func TestMeasuringASimulatedServer(t *testing.T) {
	t.Parallel()
	p := start(t, "-slots", "0")
	fetch(t, http.MethodPost, p.url+latencytest.ChatPath, string(latencytest.Request{InputTokens: 10, OutputTokens: 5, Stream: true}.Body("")))
	assert.Equal(t, []record{{"POST " + latencytest.ChatPath, "sim", "", "served", "ok", 5}}, p.awaitRecords("served", 1))
}
