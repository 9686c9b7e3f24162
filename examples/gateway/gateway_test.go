package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency/latencytest"
)

const (
	waitLimit = 30 * time.Second
	tick      = 5 * time.Millisecond
)

func flags(t *testing.T, args ...string) config {
	t.Helper()
	cfg, err := parseFlags(append([]string{"-listen", "127.0.0.1:0", "-debug", "127.0.0.1:0"}, args...), t.Output())
	require.NoError(t, err)
	return cfg
}

func gauge(g *gateway, name string) (value int) {
	g.gate.RegisterGauges(func(n string, read func() float64) {
		if n == name {
			value = int(read())
		}
	})
	return value
}

// process is the command, running.
type process struct {
	t                   *testing.T
	url, debug, records string
	interrupt           func()
	wait                func() error

	mu  sync.Mutex
	log bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(b)
}

// awaitLog returns the submatches of the first match in the log.
func (p *process) awaitLog(pattern string) (match []string) {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.log.String())
		return match != nil
	}, waitLimit, tick, pattern)
	return match
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	p := &process{t: t, records: filepath.Join(t.TempDir(), "records.jsonl"), interrupt: cancel}
	cfg, exited := flags(t, append(args, "-records", p.records)...), make(chan error, 1)
	go func() { exited <- run(ctx, cfg, slog.New(slog.NewTextHandler(p, nil))) }()
	p.wait = sync.OnceValue(func() error { return <-exited })
	t.Cleanup(func() { _ = p.wait() })
	match := p.awaitLog(`msg=serving url=(\S+) debug=(\S+)`)
	p.url, p.debug = match[1], match[2]
	return p
}

type record struct {
	Op, Model, Class, Kind, Outcome string
	Chunks                          int
}

// readRecords returns those of a kind that have been written.
func (p *process) readRecords(kind string) (records []record) {
	data, _ := os.ReadFile(p.records)
	for line := range bytes.Lines(data) {
		var r record
		if json.Unmarshal(line, &r) == nil && r.Kind == kind {
			records = append(records, r)
		}
	}
	return records
}

// awaitRecords returns those of a kind, once there are n.
func (p *process) awaitRecords(kind string, n int) []record {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return len(p.readRecords(kind)) >= n }, waitLimit, tick)
	return p.readRecords(kind)
}

type response struct {
	*http.Response
	body string
}

// send takes headers as a name, then a value. It leaves the body unread.
func send(t *testing.T, method, url, body string, headers ...string) *http.Response {
	t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(req)
	require.NoError(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func fetch(t *testing.T, method, url, body string, headers ...string) response {
	t.Helper()
	resp := send(t, method, url, body, headers...)
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return response{resp, string(data)}
}

func upstream(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// echo answers with the request's body. To "hold" it sends headers, and the rest only after release.
func echo(t *testing.T) (url string, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	context.AfterFunc(t.Context(), release)
	return upstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/x-echo")
		switch string(body) {
		case "hold":
			w.(http.Flusher).Flush()
			select {
			case <-released:
			case <-r.Context().Done():
			}
		case "crash":
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		case "bad":
			w.WriteHeader(http.StatusBadRequest)
		case "too long":
			body = make([]byte, maxBody+1)
		}
		fmt.Fprintf(w, "%s", body)
	}), release
}

func TestSimulatedByDefault(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.awaitLog("simulated")
	resp := fetch(t, http.MethodPost, p.url+latencytest.ChatPath, string(latencytest.Request{InputTokens: 10, OutputTokens: 5, Stream: true}.Body("")))
	assert.True(t, strings.HasSuffix(resp.body, "data: [DONE]\n\n"), resp.body)
	assert.Equal(t, []record{{"POST " + latencytest.ChatPath, "sim", "P1", "served", "ok", 5}}, p.awaitRecords("served", 1))
	assert.Equal(t, http.StatusOK, fetch(t, http.MethodGet, p.url+"/readyz", "").StatusCode)

	metrics := fetch(t, http.MethodGet, p.debug+"/metrics", "").body
	assert.Contains(t, metrics, "\ninferlat_slots 16\n")
	assert.Contains(t, metrics, `op="POST `+latencytest.ChatPath)
	page := fetch(t, http.MethodGet, p.debug, "").body
	assert.Contains(t, page, "Gateway to a simulated server")
	assert.Contains(t, page, "POST "+latencytest.ChatPath)
	assert.Equal(t, http.StatusNotFound, fetch(t, http.MethodGet, p.url+"/metrics", "").StatusCode, "clients do not get ours")
	p.interrupt()
	assert.NoError(t, p.wait())
}

func TestWhatReachesTheUpstream(t *testing.T) {
	t.Parallel()
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	p := start(t, "-upstream", upstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Method, r.URL, string(body), r.Header["Traceparent"], r.Header["Tracestate"], r.Header["Authorization"])
	})+"/base")
	headers := []string{"Traceparent", parent, "Tracestate", "a=b", "Authorization", "Bearer k"}
	assert.Equal(t, "GET /base/v1/models  ["+parent+"] [a=b] [Bearer k]\n", fetch(t, http.MethodGet, p.url+"/v1/models", "", headers...).body)
	assert.Equal(t, "POST /base/any/7?x=1 hi ["+parent+"] [a=b] [Bearer k]\n", fetch(t, http.MethodPost, p.url+"/any/7?x=1", "hi", headers...).body)
	assert.Equal(t, []record{{Op: "POST /", Class: "P1", Kind: "served", Outcome: "ok"}}, p.awaitRecords("served", 1))
}

func TestTiersAtABusyUpstream(t *testing.T) {
	t.Parallel()
	url, _ := echo(t)
	lighter := upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "lighter") })
	p := start(t, "-upstream", url, "-fallback", lighter, "-slots", "1", "-tier-header", "X-Tier")
	send(t, http.MethodPost, p.url, "hold")

	resp := fetch(t, http.MethodPost, p.url, "a", "X-Tier", admit.P0)
	assert.Equal(t, http.StatusServiceUnavailable, resp.StatusCode)
	assert.NotEmpty(t, resp.Header.Get("Retry-After"))
	assert.Equal(t, "lighter", fetch(t, http.MethodPost, p.url, "b", "X-Tier", "no such tier").body)
	assert.Equal(t, http.StatusOK, fetch(t, http.MethodGet, p.url+"/v1/models", "").StatusCode, "only a POST needs a slot")
	assert.ElementsMatch(t, []record{
		{Op: "POST /", Class: "P0", Kind: "served", Outcome: "rejected"},
		{Op: "POST /", Class: "P1/degraded", Kind: "served", Outcome: "ok"},
	}, p.awaitRecords("served", 2))
}

func TestAClientCannotChooseItsTierByDefault(t *testing.T) {
	t.Parallel()
	url, _ := echo(t)
	p := start(t, "-upstream", url, "-tier", admit.P2)
	fetch(t, http.MethodPost, p.url, "a", "X-Tier", admit.P0)
	assert.Equal(t, admit.P2, p.awaitRecords("served", 1)[0].Class)
}

func TestDeferredWork(t *testing.T) {
	t.Parallel()
	url, release := echo(t)
	p := start(t, "-upstream", url, "-slots", "1", "-tier", admit.P2)
	send(t, http.MethodPost, p.url, "hold")

	jobs := map[string]string{}
	for i, body := range []string{"later", "crash", "too long", "bad"} {
		resp := fetch(t, http.MethodPost, p.url, body)
		require.Equal(t, http.StatusAccepted, resp.StatusCode)
		jobs[body] = p.url + resp.Header.Get("Location")
		assert.Regexp(t, fmt.Sprintf(`^{"status":"queued","position":%d,"estimated_wait_ms":\d+}`, i+1), fetch(t, http.MethodGet, jobs[body], "").body)
	}
	release()
	result := func(body string) (resp response) {
		require.Eventually(t, func() bool {
			resp = fetch(t, http.MethodGet, jobs[body], "")
			return resp.StatusCode != http.StatusAccepted
		}, waitLimit, tick)
		return resp
	}
	assert.Equal(t, "later", result("later").body)
	assert.Equal(t, "text/x-echo", result("later").Header.Get("Content-Type"))
	assert.Equal(t, http.StatusBadGateway, result("crash").StatusCode)
	assert.Equal(t, http.StatusBadGateway, result("too long").StatusCode)
	assert.Equal(t, http.StatusBadRequest, result("bad").StatusCode)
	assert.Equal(t, http.StatusNotFound, fetch(t, http.MethodGet, p.url+jobsPath+"unknown", "").StatusCode)

	served := p.awaitRecords("served", 5)
	assert.Len(t, served, 5, "a deferred request arrives once")
	assert.Equal(t, "P2/deferred", served[0].Class)
	var outcomes []string
	for _, r := range p.awaitRecords("called", 9) {
		if r.Op == "deferred" {
			outcomes = append(outcomes, r.Outcome)
		}
	}
	assert.ElementsMatch(t, []string{"ok", "error", "error", "invalid"}, outcomes)
}

func TestKeptAnswersAreBounded(t *testing.T) {
	t.Parallel()
	j := newJobs(nil)
	for i := range maxAnswers + 1 {
		j.finish(fmt.Sprint(i), newAnswer(), false)
	}
	assert.Len(t, j.answers, maxAnswers)
	assert.Nil(t, j.answers["0"])

	large := newAnswer()
	large.body.Write(make([]byte, maxBody))
	for i := range 20 {
		j.finish(fmt.Sprint("large", i), large, false)
	}
	assert.Len(t, j.answers, maxAnswerBytes/maxBody)
}

func (p *process) awaitOutcomes(n int) (outcomes []string) {
	for _, r := range p.awaitRecords("served", n) {
		outcomes = append(outcomes, r.Outcome)
	}
	return outcomes
}

func TestFailures(t *testing.T) {
	t.Parallel()
	p := start(t, "-upstream", upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); n != maxBody {
			panic(http.ErrAbortHandler)
		}
	}))
	assert.Equal(t, http.StatusOK, fetch(t, http.MethodPost, p.url, strings.Repeat("x", maxBody)).StatusCode)
	assert.Equal(t, http.StatusRequestEntityTooLarge, fetch(t, http.MethodPost, p.url, strings.Repeat("x", maxBody+1)).StatusCode)
	assert.Equal(t, http.StatusBadGateway, fetch(t, http.MethodPost, p.url, "crash").StatusCode)
	assert.ElementsMatch(t, []string{"ok", "invalid", "error"}, p.awaitOutcomes(3))
}

func TestTimeoutEndsAHungUpstreamAndAClientThatNeverReads(t *testing.T) {
	t.Parallel()
	p := start(t, "-timeout", "300ms", "-upstream", upstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		for err == nil && string(body) == "endless" {
			_, err = w.Write(make([]byte, 1<<20))
		}
		<-r.Context().Done()
	}))
	send(t, http.MethodPost, p.url, "endless")
	assert.Equal(t, http.StatusGatewayTimeout, fetch(t, http.MethodPost, p.url, "hang").StatusCode)
	assert.Equal(t, []string{"timeout", "timeout"}, p.awaitOutcomes(2))
}

func TestAlertsReachTheLogAndThePage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &process{t: t}
		g, err := newGateway(flags(t, "-upstream", "http://127.0.0.1:1", "-capacity", "1"), slog.New(slog.NewTextHandler(p, nil)))
		require.NoError(t, err)
		g.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("down") }
		go g.logAlerts(t.Context())
		front := g.handler()
		for range 600 {
			front.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, latencytest.ChatPath, nil))
			time.Sleep(500 * time.Millisecond)
		}
		p.awaitLog(`level=WARN msg=alert alert.name=availability/fast_burn alert.severity=page alert.state=firing`)
		p.awaitLog(`alert.name=capacity_100 alert.severity=page alert.state=firing`)
		page := httptest.NewRecorder()
		g.debugHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Contains(t, page.Body.String(), "fast_burn")

		time.Sleep(2 * time.Hour)
		p.awaitLog(`level=INFO msg=alert alert.name=availability/fast_burn alert.severity=page alert.state=resolved`)
	})
}

func TestShutdownFinishesWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	url, release := echo(t)
	p := start(t, "-upstream", url, "-slots", "1", "-tier", admit.P2)
	held := send(t, http.MethodPost, p.url, "hold")
	job := p.url + fetch(t, http.MethodPost, p.url, "later").Header.Get("Location")

	p.interrupt()
	require.Eventually(t, func() bool { return fetch(t, http.MethodGet, p.url+"/readyz", "").StatusCode != http.StatusOK }, waitLimit, tick)
	assert.Equal(t, http.StatusServiceUnavailable, fetch(t, http.MethodPost, p.url, "new").StatusCode)
	assert.Equal(t, http.StatusAccepted, fetch(t, http.MethodGet, job, "").StatusCode)

	release()
	body, err := io.ReadAll(held.Body)
	require.NoError(t, err)
	assert.Equal(t, "hold", string(body))
	require.NoError(t, p.wait())
	assert.Contains(t, p.awaitRecords("called", 3), record{Op: "deferred", Kind: "called", Outcome: "ok"})
}

func TestShutdownCutsOffAfterTheGrace(t *testing.T) {
	t.Parallel()
	url, _ := echo(t)
	p := start(t, "-upstream", url, "-grace", "50ms")
	held := send(t, http.MethodPost, p.url, "hold")
	p.interrupt()
	assert.ErrorContains(t, p.wait(), "after 50ms")
	_, err := io.ReadAll(held.Body)
	assert.Error(t, err)
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	for pattern, args := range map[string][]string{
		"-upstream.* URL":           {"-upstream", "127.0.0.1:8000"},
		"-fallback.* user name":     {"-fallback", "http://user@127.0.0.1"},
		"-capacity .*NaN":           {"-capacity", "NaN"},
		"-slots.* number":           {"-slots", "-1"},
		"-wait .*-slots 0":          {"-slots", "0", "-wait", "1s"},
		`"P3".* P0`:                 {"-wait", "P3=1s"},
		"-wait.* time":              {"-wait", "5"},
		"-label.* secret":           {"-label", "tenant=Authorization"},
		"-label.* tenant=X":         {"-label", "tenant"},
		"-label.* already":          {"-label", "a=X-A", "-label", "a=X-B"},
		"-budget .*0s":              {"-budget", "0"},
		"-overdue .*1ms":            {"-overdue", "1ms"},
		"-kv-tokens .*negative":     {"-kv-tokens", "-1"},
		"-max-slots .*-slots auto":  {"-max-slots", "8"},
		"-export-groups .*-label":   {"-export-groups", "8"},
		"-slots auto .*-objectives": {"-slots", "auto", "-objectives", writeFile(t, `[{"name": "up", "measure": "availability", "target": 0.9}]`)},
		"-queue .*-1":               {"-queue", "-1"},
		"-buckets.* rising":         {"-buckets", "1s,500ms"},
		"-alerts.* presets":         {"-alerts", "all"},
		"-pass.* paths":             {"-pass", "tokenize"},
		"-ready-path .*path":        {"-ready-path", "http://127.0.0.1/health"},
		"another output":            {"-records", "state", "-error-budgets", "state"},
		`-tier .*"gold"`:            {"-tier", "gold"},
		"-timeout .*0s":             {"-timeout", "0"},
		"-grace .*-1s":              {"-grace", "-1s"},
		"-debug .*address":          {"-debug", ""},
		"argument.*-upstream":       {"http://127.0.0.1:8000"},
		"missing.json":              {"-objectives", filepath.Join(t.TempDir(), "missing.json")},
	} {
		var stderr strings.Builder
		_, err := parseFlags(args, &stderr)
		require.Error(t, err)
		assert.Regexp(t, pattern, stderr.String())
	}
}

func TestCannotStart(t *testing.T) {
	t.Parallel()
	taken := strings.TrimPrefix(upstream(t, http.NotFound), "http://")
	for flag, value := range map[string]string{"-listen": taken, "-debug": taken, "-records": t.TempDir()} {
		assert.ErrorContains(t, run(t.Context(), flags(t, flag, value), slog.New(slog.DiscardHandler)), flag+": ")
	}
}

func TestSecretsAreNoLabels(t *testing.T) {
	for _, header := range []string{"X-Auth-Token", "Ocp-Apim-Subscription-Key", "X-Amz-Security-Token", "Cf-Access-Jwt-Assertion", "x-api-key", "X-Auth"} {
		assert.ErrorContains(t, new(labels).Set("tenant="+header), "secret", header)
	}
	for _, header := range []string{"X-Tenant", "X-Auth-Request-User", "X-Api-Key-Id"} {
		assert.NoError(t, new(labels).Set("tenant="+header), header)
	}
}
