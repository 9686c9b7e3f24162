package page_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

// A call is a streamed request that has just ended.
type call struct {
	op, model, tenant string
	ttft              time.Duration
	outcome           span.Outcome
	trace             trace.TraceID
	ago               time.Duration // since it ended
}

func (c call) record(rec *latency.Recorder, times int) {
	for range times {
		end := time.Now().Add(-c.ago)
		start := end.Add(-c.ttft - 100*ms)
		ctx, req := rec.StartAt(traced(context.Background(), c.trace), c.op, start)
		req.SetModel(c.model)
		if c.tenant != "" {
			req.SetLabel("tenant", c.tenant)
		}
		span.Add(ctx, span.Inference, start, end.Sub(start))
		req.ChunkRange(start.Add(c.ttft), end, 11)
		req.SetOutcome(c.outcome)
		req.EndAt(end)
	}
}

// tiles returns the large numbers by their names, which include any tag.
func (b *browser) tiles() map[string]string {
	return eval[map[string]string](b, `Object.fromEntries($$(".figures > div").map(d => [d.children[0].textContent.trim(), d.children[1].textContent]))`)
}

// follow returns what the footer's link with some text leads to.
func (b *browser) follow(text string) string {
	b.t.Helper()
	resp, err := http.Get(eval[string](b, fmt.Sprintf(`$$("footer a").find(a => a.textContent === %q).href`, text)))
	require.NoError(b.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(b.t, err)
	return string(body)
}

// untagged is JavaScript that lists the sections with no "whole process" or "all groups" tag.
const untagged = `$$("main section[id]").filter(s => !s.querySelector(".unpicked") && !s.parentElement.closest("section")).map(s => s.id)`

const listedNames = `[...new Set($$("#requests .name").map(n => n.textContent))].sort()`

func TestAPickedSeriesDrivesEveryFigureOrSaysThatItDoesNot(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	call{op: "chat", model: "alpha", ttft: 900 * ms}.record(rec, 90)
	call{op: "chat", model: "alpha", ttft: 900 * ms, outcome: span.Error}.record(rec, 10)
	call{op: "chat", model: "beta", ttft: 50 * ms}.record(rec, 30)
	call{op: "embed", model: "beta", ttft: 70 * ms}.record(rec, 20)
	for _, model := range []string{"alpha", "beta"} {
		_, req := rec.Start(t.Context(), "chat")
		req.SetModel(model)
		t.Cleanup(req.End)
	}
	rec.RegisterGauge("queue_depth", func() float64 { return 3 })
	page := serve(t, latencyui.Handler(rec, latencyui.WithCapacity(100)))
	b := newBrowser(t)
	b.open(page, 1280, "light")
	assert.Equal(t, "900ms", b.tiles()["TTFT p99"])
	assert.Zero(t, eval[int](b, `$$(".unpicked").length`))

	b.click(`#series a[href*="model=beta&op=chat"]`)
	b.until(`$("#scope b").textContent === "chat · beta"`)
	b.screenshot("picked", chromedp.FullScreenshot(100))
	tiles := b.tiles()
	assert.Equal(t, []string{"50ms", "150ms", "100%"}, []string{tiles["TTFT p99"], tiles["Total p99"], tiles["Success"]})
	assert.Contains(t, tiles, "In flight whole process")
	assert.Contains(t, tiles, "Mean load whole process")
	assert.Equal(t, 3, eval[int](b, `$$(".answer .unpicked, .objective .unpicked").length`))
	assert.Equal(t, strings.Fields(`series distribution-TTFT distribution-Total stages-TTFT stages-Total flame
		slowest-ttft slowest failures in-flight measures`), eval[[]string](b, untagged), "each of these is checked below")
	assert.Equal(t, []string{"30 requests", "30 requests"}, eval[[]string](b, `$$("#distributions .note").map(n => n.textContent)`))
	assert.Contains(t, eval[string](b, `$("#flame .block").dataset.tip`), "150ms per sampled request")
	assert.Equal(t, []string{"50ms", "50ms", "150ms", "150ms"}, eval[[]string](b, `$$(".stack b").map(n => n.textContent)`))
	assert.Equal(t, []string{"chat · beta"}, eval[[]string](b, listedNames))
	assert.Equal(t, "30", eval[string](b, `$("#measure-ttft td").textContent`))

	var report struct{ Series []struct{ Op, Model string } }
	require.NoError(t, json.Unmarshal([]byte(b.follow("JSON")), &report))
	assert.Equal(t, []struct{ Op, Model string }{{"chat", "beta"}}, report.Series)
	assert.NotContains(t, b.follow("Text"), "alpha")
	assert.Equal(t, []string{"Folded stacks", "Binary snapshot"}, eval[[]string](b, `$$("footer .unpicked").map(n => n.previousElementSibling.textContent)`))
	saved := b.follow("Save this page")
	b.assertLoadedOnly(page)
	b.open(asFile(t, saved), 1280, "light")
	assert.Equal(t, "chat · beta", eval[string](b, `$("#scope b").textContent`))
	assert.Equal(t, "50ms", b.tiles()["TTFT p99"])

	b.open(page+"?model=beta", 1280, "light")
	assert.Equal(t, "70ms", b.tiles()["TTFT p99"])
	assert.Equal(t, "50", eval[string](b, `$("#measure-ttft td").textContent`))
	assert.Equal(t, []string{"chat · beta", "embed · beta"}, eval[[]string](b, listedNames))
	b.click("#scope a")
	b.until(`!$(".unpicked")`)
}

func TestPickingOtherShowsTheRequestsThatWereFoldedIntoIt(t *testing.T) {
	rec := newRecorder(t, latency.Config{MaxSeries: 2})
	call{op: "chat", model: "alpha", ttft: 900 * ms}.record(rec, 20)
	call{op: "embed", model: "beta", ttft: 800 * ms}.record(rec, 20)
	call{op: "chat", model: "rare", ttft: 50 * ms}.record(rec, 1)
	call{op: "rerank", model: "rarer", ttft: 60 * ms, outcome: span.Error}.record(rec, 1)
	b := newBrowser(t)
	page := serve(t, latencyui.Handler(rec))
	b.open(page, 1280, "light")
	var listed []string
	for _, link := range eval[[]string](b, `$$('#series tbody a[href*="model=other"]').map(a => a.href)`) {
		b.open(link, 1280, "light")
		assert.Zero(t, eval[int](b, `$$(".notice").length`))
		assert.Positive(t, eval[int](b, `$$("#flame .block").length`))
		listed = append(listed, eval[[]string](b, listedNames)...)
	}
	assert.ElementsMatch(t, []string{"chat · rare", "rerank · rarer"}, listed)
}

func TestPickingAGroup(t *testing.T) {
	rec := newRecorder(t, latency.Config{GroupBy: []string{"tenant"}})
	const markup = `<img src=/pwned onerror=pwned=1>&label=x#"`
	call{op: "chat", tenant: "acme", ttft: 50 * ms}.record(rec, 60)
	call{op: "chat", tenant: markup, ttft: 1700 * ms}.record(rec, 20)
	call{op: "embed", ttft: 200 * ms}.record(rec, 10)
	page := serve(t, latencyui.Handler(rec))
	b := newBrowser(t)
	b.open(page, 1280, "light")
	const rows = `$$('[id^="groups-"] tbody tr')`
	assert.Equal(t, [][]string{{"acme", "60", "0%", "19%"}, {markup, "20", "0%", "75%"}, {"(no label)", "10", "0%", "6%"}},
		eval[[][]string](b, rows+`.map(r => [...r.children].slice(0, 4).map(c => c.textContent.trim()))`))

	b.click(`[id^="groups-"] tbody tr:nth-child(2) a`)
	b.until(`$("#scope a")`)
	b.screenshot("group", chromedp.FullScreenshot(100))
	assert.Equal(t, "tenant = "+markup, eval[string](b, `$("#scope b").textContent`))
	assert.Equal(t, "1.7s", b.tiles()["TTFT p99"])
	assert.Equal(t, []string{"0%", "100%"}, eval[[]string](b, `$$(".in-group b").map(n => n.textContent)`), "latency and availability")
	assert.Equal(t, "20 requests", eval[string](b, `$("#distribution-TTFT .note").textContent`))
	assert.Equal(t, []string{"1.7s"}, eval[[]string](b, `[...new Set($$("#slowest-ttft summary b").map(n => n.textContent))]`))
	assert.Contains(t, eval[string](b, `$("#slowest .facts").textContent`), markup)
	assert.NotContains(t, eval[[]string](b, untagged), "stages-TTFT", "a group has no stages")

	b.click(`[id^="groups-"] tbody tr:nth-child(3) a`)
	b.until(`$("#scope b").textContent.includes("no label")`)
	assert.Equal(t, []string{"embed"}, eval[[]string](b, listedNames))
	assert.False(t, eval[bool](b, `"pwned" in window || $$("img").length > 0`))
	b.open(page, 320, "dark")
	assert.Empty(t, eval[[]string](b, overflowing))
	b.assertLoadedOnly(page)
}
