// Package fleet_test runs the exporters against a real Prometheus, in versions 2 and 3, and a real
// OpenTelemetry Collector.
package fleet_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
)

// A release is one installation of Prometheus: the names of its two programs, and how to get them.
type release struct{ prometheus, promtool, install string }

// forEachRelease runs a test against Debian's Prometheus, which is version 2, and against version 3.
func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	for _, r := range []release{
		{"prometheus", "promtool", "apt-get install prometheus"},
		{"prometheus3", "promtool3", "internal/lab/prometheus3/build.sh"},
	} {
		t.Run(r.prometheus, func(t *testing.T) { test(t, r) })
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func rules(t *testing.T, objectives []slo.Objective, cfg latencyprom.RulesConfig) string {
	t.Helper()
	var b strings.Builder
	require.NoError(t, latencyprom.WriteRules(&b, objectives, cfg))
	return b.String()
}

// runPromtool returns promtool's output, and fails the test if promtool finds fault.
func (r release) runPromtool(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.Command(rig.Tool(t, r.promtool, r.install), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "promtool %s:\n%s", args[:2], out[:min(len(out), 6000)])
	return string(out)
}

func get(t require.TestingT, address string) []byte {
	resp, err := http.Get(address)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s: %s", address, body)
	return body
}

// ask sends a chat request and reads the whole answer, whatever it is.
func ask(t *testing.T, server string, req latencytest.Request, traceparent string) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server+latencytest.ChatPath, bytes.NewReader(req.Body("sim")))
	if !assert.NoError(t, err) {
		return
	}
	r.Header.Set("X-Tenant", [...]string{"acme", "globex"}[req.InputTokens%2])
	if traceparent != "" {
		r.Header.Set("Traceparent", traceparent)
	}
	if resp, err := http.DefaultClient.Do(r); assert.NoError(t, err) {
		_, err = io.Copy(io.Discard, resp.Body)
		assert.NoError(t, err)
		resp.Body.Close()
	}
}

// readLines decodes the whole lines of a file that a server is appending JSON to.
func readLines[T any](t require.TestingT, path string) (list []T) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var v T
		require.NoError(t, json.Unmarshal(line, &v))
		list = append(list, v)
	}
	return list
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 100*time.Millisecond)
}

// A server is a running Prometheus.
type server struct {
	url string
	at  string // the time that queries are about; "" is the present
}

// start runs a Prometheus that scrapes the targets twice a second as the job "chat", with the default rules.
// It takes native histograms, with the setting that docs/exporting.md gives, or else classic ones in a text format.
func (r release) start(t *testing.T, native bool, targets []string) server {
	t.Helper()
	path := rig.Tool(t, r.prometheus, r.install)
	version, err := exec.Command(path, "--version").CombinedOutput()
	require.NoError(t, err)
	t.Logf("%s", bytes.SplitN(version, []byte(" ("), 2)[0])

	features, options := "exemplar-storage", ""
	if native && bytes.Contains(version, []byte("prometheus, version 2.")) {
		features += ",native-histograms"
	} else if native {
		options = "scrape_native_histograms: true"
	}
	hurried := strings.ReplaceAll(rules(t, nil, latencyprom.RulesConfig{}), "interval: 2m", "interval: 1s")
	config := writeFile(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 500ms, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: chat
    static_configs: [{targets: ["%s"]}]
    %s
`, writeFile(t, "rules.yml", hurried), strings.Join(targets, `", "`), options))

	addr := rig.Addr(t)
	rig.Start(t, "http://"+addr+"/-/ready", path, "--config.file="+config, "--storage.tsdb.path="+t.TempDir(),
		"--web.listen-address="+addr, "--enable-feature="+features)
	return server{url: "http://" + addr}
}

func api[T any](t require.TestingT, s server, path string, args url.Values) T {
	var answer struct {
		Data     T
		Warnings []string
	}
	require.NoError(t, json.Unmarshal(get(t, s.url+"/api/v1/"+path+"?"+args.Encode()), &answer))
	require.Empty(t, answer.Warnings, args)
	return answer.Data
}

// query returns the values of an expression.
func (s server) query(t require.TestingT, expr string) (values []float64) {
	type vector struct {
		Result []struct{ Value [2]json.RawMessage }
	}
	for _, sample := range api[vector](t, s, "query", url.Values{"query": {expr}, "time": {s.at}}).Result {
		v, err := strconv.ParseFloat(strings.Trim(string(sample.Value[1]), `"`), 64)
		require.NoError(t, err, expr)
		values = append(values, v)
	}
	return values
}

func (s server) value(t require.TestingT, expr string) float64 {
	values := s.query(t, expr)
	require.Len(t, values, 1, expr)
	return values[0]
}

// settled returns s as of a moment at which each target's last scrape began after now, and succeeded.
// On a busy machine a scrape can time out, which hides its target until the next one.
func (s server) settled(t *testing.T, targets int) server {
	t.Helper()
	fresh := fmt.Sprintf("count(timestamp(inferlat_requests_started_total) * 1000 > %d)", time.Now().UnixMilli()+1)
	eventually(t, func(t *assert.CollectT) {
		s.at = time.Now().Add(-2 * time.Second).Format(time.RFC3339Nano) // later scrapes may be under way
		assert.EqualValues(t, targets, s.value(t, fresh))
	})
	return s
}
