// Package logs checks the analyze command on files that real programs wrote: vegeta sends known
// requests through nginx, and the results of both must give the counts that were sent.
package logs

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/inferlat/inferlat/internal/lab/rig"
)

// startNginx starts nginx with the log format that the docs give.
func startNginx(t *testing.T, upstream string) (url, logFile string) {
	docs, err := os.ReadFile("../../../docs/analyze.md")
	require.NoError(t, err)
	format := regexp.MustCompile(`(?s)log_format timings .*?';`).Find(docs)
	require.NotNil(t, format)

	url, prefix := rig.Nginx(t, string(format), `
		location = /health { access_log off; return 200; }
		location / { access_log access.log timings; proxy_pass `+upstream+`; }`)
	return url, filepath.Join(prefix, "access.log")
}

// answer takes as long as the query says, and gives the status that it names.
func answer(w http.ResponseWriter, r *http.Request) {
	delay, _ := time.ParseDuration(r.FormValue("delay"))
	status, _ := strconv.Atoi(r.FormValue("status"))
	select {
	case <-time.After(delay):
		w.WriteHeader(status)
	case <-r.Context().Done():
	}
}

const (
	rounds        = 5
	clientTimeout = 3 * time.Second
)

// attack sends each query in turn, for some rounds.
func attack(url string, queries []string) (results []*vegeta.Result) {
	var targets []vegeta.Target
	for _, query := range queries {
		targets = append(targets, vegeta.Target{Method: http.MethodPost, URL: url + "/v1/chat/completions?" + query})
	}
	attacker := vegeta.NewAttacker(vegeta.Timeout(clientTimeout), vegeta.Proxy(nil))
	for result := range attacker.Attack(vegeta.NewStaticTargeter(targets...), fixedCount(rounds*len(queries)), time.Minute, "") {
		results = append(results, result)
	}
	return results
}

// fixedCount is a vegeta.Pacer that sends so many requests, 10 ms apart.
type fixedCount uint64

func (n fixedCount) Pace(_ time.Duration, sent uint64) (wait time.Duration, stop bool) {
	return 10 * time.Millisecond, sent >= uint64(n)
}

func (fixedCount) Rate(time.Duration) float64 { return 100 }

type report struct {
	Sources []struct{ Layout string }
	Rates   struct{ Start time.Time }
	Series  []struct {
		Op       string
		Outcomes map[string]int
		Measures map[string]map[string]float64
	}
}

func analyze(t *testing.T, command string, file []byte) (r report) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command, "-report-format", "json")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(file), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(out, &r))
	require.Len(t, r.Series, 1)
	assert.Equal(t, "POST /v1/chat/completions", r.Series[0].Op)
	return r
}

func TestVegetaAndNginxGiveTheCountsThatWereSent(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(answer))
	defer upstream.Close()
	url, logFile := startNginx(t, upstream.URL)
	command := rig.Example(t, "analyze")

	const fine = "status=200&delay=400ms"
	queries := []string{fine, "status=200&delay=1m", fine, fine, "status=503", "status=429", "status=429", "status=404"}
	results := attack(url, queries)
	sent := map[string]int{"ok": 3 * rounds, "timeout": rounds, "error": rounds, "rejected": 2 * rounds, "invalid": rounds}
	began, slowest := results[0].Timestamp, time.Duration(0)
	for _, result := range results {
		if result.Timestamp.Before(began) {
			began = result.Timestamp
		}
		if result.Code == http.StatusOK {
			slowest = max(slowest, result.Latency)
		}
	}

	for name, encoder := range map[string]func(io.Writer) vegeta.Encoder{
		"gob": vegeta.NewEncoder, "JSON": vegeta.NewJSONEncoder, "CSV": vegeta.NewCSVEncoder,
	} {
		var file bytes.Buffer
		encode := encoder(&file)
		for _, result := range results {
			require.NoError(t, encode(result))
		}
		r := analyze(t, command, file.Bytes())
		assert.Equal(t, sent, r.Series[0].Outcomes, name)
		assert.InEpsilon(t, slowest.Seconds()*1e3, r.Series[0].Measures["total"]["max_ms"], 0.001, name)
		assert.WithinDuration(t, began, r.Rates.Start, time.Millisecond, name)
	}

	var log []byte
	require.Eventually(t, func() bool {
		log, _ = os.ReadFile(logFile)
		return strings.Count(string(log), "\n") == len(results)
	}, 10*time.Second, 20*time.Millisecond)
	r := analyze(t, command, log)
	sent["canceled"] = sent["timeout"] // what was a timeout to vegeta is, to nginx, a client that left
	delete(sent, "timeout")
	assert.Equal(t, sent, r.Series[0].Outcomes)
	assert.InDelta(t, 400+clientTimeout.Seconds()*500, r.Series[0].Measures["total"]["max_ms"], clientTimeout.Seconds()*500+2, "the unit is seconds")
	assert.Equal(t, "nginx access log", r.Sources[0].Layout)

	// Of the requests that vegeta gave up on, only the start lies near the attack's.
	var left []byte
	for line := range bytes.Lines(log) {
		if bytes.Contains(line, []byte("delay=1m")) {
			left = append(left, line...)
		}
	}
	assert.WithinDuration(t, began, analyze(t, command, left).Rates.Start, clientTimeout/2)
}
