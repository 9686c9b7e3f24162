package page_test

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// asFile saves a page, and returns its URL.
func asFile(t *testing.T, page string) string {
	path := filepath.Join(t.TempDir(), "page.html")
	require.NoError(t, os.WriteFile(path, []byte(page), 0o600))
	return "file://" + path
}

// openSaved runs a command with -html, opens its page, and checks that this has every line that it printed.
func (b *browser) openSaved(name, command string, args ...string) (exitCode int) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), name+".html")
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(b.t.Context(), command, append([]string{"-html", path}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // a failed verdict is an error too; the caller checks the exit code
	require.FileExists(b.t, path, stderr.String())

	b.open("file://"+path, 360, "dark")
	assert.Empty(b.t, eval[[]string](b, overflowing), name)
	b.open("file://"+path, 1280, "light")
	b.screenshot(name, chromedp.FullScreenshot(100))
	b.assertLoadedOnly("file://" + path)
	squeezed := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	shown := squeezed(eval[string](b, `$("main").textContent`))
	label := regexp.MustCompile(`^\s*(Note:|Remedy:|Finding \d+\.)`) // the page has its own ways to mark these
	require.Greater(b.t, strings.Count(stdout.String(), "\n"), 10)
	for line := range strings.Lines(stdout.String()) {
		assert.True(b.t, strings.Contains(shown, squeezed(label.ReplaceAllString(line, ""))), "%s lacks %q", name, line)
	}
	return cmd.ProcessState.ExitCode()
}

func TestALoadTestsPageHasItsVerdictAndAllThatItPrinted(t *testing.T) {
	var delay atomic.Int64
	model := latencytest.Simulate(latencytest.Simulation{Gap: time.Microsecond})
	server := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(delay.Load()))
		model.ServeHTTP(w, r)
	}))
	loadtest, baseline := rig.Example(t, "loadtest"), filepath.Join(t.TempDir(), "baseline.json")
	with := func(args ...string) []string {
		return append([]string{"-url", server, "-api-key-env", "", "-budget", "30s", "-token-range", "8-16", "-output-range", "2-3"}, args...)
	}
	b := newBrowser(t)

	require.Zero(t, b.openSaved("loadtest-passed", loadtest, with("-concurrency", "20", "-requests", "200", "-save-baseline", baseline)...))
	assert.Equal(t, "answer good", eval[string](b, `$(".answer").className`))

	delay.Store(int64(400 * ms))
	require.Equal(t, 1, b.openSaved("loadtest-baseline", loadtest, with("-concurrency", "20", "-requests", "200", "-baseline", baseline)...))
	assert.Equal(t, "answer bad", eval[string](b, `$(".answer").className`))
	assert.Regexp(t, `^FAILED`, eval[string](b, `$("#headline").textContent`))
	assert.Contains(t, eval[string](b, `$("#own").textContent`), "met", "it fails only against the baseline")

	delay.Store(int64(20 * ms))
	require.Zero(t, b.openSaved("loadtest-sweep", loadtest, with("-concurrency", "1,2,4", "-requests", "25")...))
	assert.Equal(t, 3, eval[int](b, `$$("#sweep-throughput circle").length`))
	assert.Equal(t, 9, eval[int](b, `$$("#sweep-latency circle").length`))
}

// driveAnEngine sends 2 QPS to a batching server for some minutes of fake time.
func driveAnEngine(rec *latency.Recorder, length time.Duration) {
	model := latencytest.Simulate(latencytest.Simulation{Name: "llama-70b", Slots: 64, Step: func(decoding, prefill, _ int) time.Duration {
		return 14*ms + time.Duration(decoding)*250*time.Microsecond + time.Duration(prefill)*50*time.Microsecond
	}})
	random := rand.New(rand.NewPCG(1, 2))
	var wg sync.WaitGroup
	for end := time.Now().Add(length); time.Now().Before(end); {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(500*ms)))
		request := latencytest.Request{InputTokens: 100 + random.IntN(3000), OutputTokens: 30 + random.IntN(200), Stream: true}
		wg.Go(func() {
			ctx, req := rec.Start(context.Background(), "chat")
			defer req.End()
			req.Fail(model.Serve(ctx, request))
		})
	}
	wg.Wait()
}

func TestAnalyzesPageHasItsPlan(t *testing.T) {
	var log bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		write := span.SinkFunc(func(rec *span.Record) {
			mu.Lock()
			defer mu.Unlock()
			assert.NoError(t, json.NewEncoder(&log).Encode(rec))
		})
		driveAnEngine(newRecorder(t, latency.Config{Sinks: []span.Sink{write}}), 3*time.Minute)
	})
	path := filepath.Join(t.TempDir(), "records.jsonl")
	require.NoError(t, os.WriteFile(path, log.Bytes(), 0o600))
	b := newBrowser(t)
	require.Zero(t, b.openSaved("analyze-plan", rig.Example(t, "analyze"), "-plan", path))
	assert.Contains(t, eval[string](b, `$("#results").textContent`), "slots")
	assert.Positive(t, eval[int](b, `$$("#headroom circle").length`))
}

func TestHeadroomIsPredictedOnlyWhenAskedFor(t *testing.T) {
	objectives := []slo.Objective{{Name: "first token", Measure: slo.TTFT, Target: 0.99, Budget: slo.Budget{Base: time.Second}}}
	var unasked, tooLittle, predicted http.Handler
	var want *engine.Headroom
	synctest.Test(t, func(t *testing.T) {
		sink := engine.NewSink(engine.SinkConfig{Limits: engine.Limits{Sequences: 64}})
		rec := newRecorder(t, latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
		page := latencyui.Handler(rec, latencyui.WithEngine(sink))
		driveAnEngine(rec, 2*time.Second)
		tooLittle = frozenAt(page, "headroom=on")
		driveAnEngine(rec, 16*time.Minute)
		unasked, predicted = frozen(page), frozenAt(page, "headroom=on")
		var err error
		want, err = sink.Headroom(engine.Question{Objectives: objectives})
		require.NoError(t, err)
	})
	b := newBrowser(t)
	b.open(serve(t, tooLittle), 1280, "light")
	assert.Contains(t, eval[string](b, `$("#unknown").textContent`), "needs")
	assert.Zero(t, eval[int](b, `$$("#headroom .lead, #headroom .chart").length`))

	b.open(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("headroom") == "on" {
			predicted.ServeHTTP(w, r)
		} else {
			unasked.ServeHTTP(w, r)
		}
	})), 1280, "light")
	assert.Zero(t, eval[int](b, `$$("#headroom .lead, #unknown").length`))
	b.click("#predict")
	b.until(`$("#headroom .lead")`)
	b.screenshot("headroom", chromedp.FullScreenshot(100))
	numbers := eval[[]float64](b, `$("#headroom .lead").textContent.match(/\d+(\.\d+)?/g).map(Number)`)
	require.Len(t, numbers, 7)
	assert.InEpsilonSlice(t, []float64{want.MaxQPS.Likely, want.MaxQPS.Low, want.MaxQPS.High, want.QPS}, append(numbers[:3:3], numbers[6]), 0.01)
	assert.Regexp(t, `(?s)Extrapolated.*Backtest`, eval[string](b, `$("#headroom .facts").textContent`))
	assert.Len(t, want.Doubts, eval[int](b, `$$("#headroom li").length`))

	// The curve is under the budget at the present load, and over it past the limit.
	at := eval[struct{ Budget, Now, Limit float64 }](b, `const [now, limit] = $$("#headroom .marker line").map(l => l.x1.baseVal.value);
		({Budget: $("#headroom .rule line").y1.baseVal.value, Now: now, Limit: limit})`)
	assert.InEpsilon(t, want.MaxQPS.Likely/want.QPS, at.Limit/at.Now, 0.01)
	dots := eval[[]struct{ X, Y float64 }](b, `$$("#headroom circle").map(c => ({X: c.cx.baseVal.value, Y: c.cy.baseVal.value}))`)
	require.Greater(t, len(dots), 5)
	for _, dot := range dots {
		assert.Equal(t, dot.X <= at.Limit+0.5, dot.Y >= at.Budget-0.5, "%+v against %+v", dot, at)
	}
	assert.Positive(t, eval[float64](b, `$("#headroom path.band").getBoundingClientRect().height`))
	b.open(serve(t, predicted), 320, "dark")
	b.screenshot("headroom-phone", chromedp.FullScreenshot(100))
	assert.Empty(t, eval[[]string](b, overflowing))
}
