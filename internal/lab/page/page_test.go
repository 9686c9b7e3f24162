package page_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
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

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

// overflowing lists what sticks out of the window or is cut off by its card. Regions that scroll may
// hold what is wider than they are.
const overflowing = `const width = document.documentElement.clientWidth;
	$$("html, main, .card").filter(n => n.scrollWidth > n.clientWidth + 1 || n.getBoundingClientRect().right > width).map(n => n.id || n.tagName)`

func TestLayout(t *testing.T) {
	b := newBrowser(t)
	for _, c := range []struct {
		name     string
		page     http.Handler
		headline string
	}{
		{"empty", latencyui.Handler(newRecorder(t, latency.Config{})), "No requests"},
		{"healthy", simulate(t, 1), " met"},
		{"incident", simulate(t, 3.2), "Objective"},
		{"crowded", frozen(latencyui.Handler(crowded(t), latencyui.WithTitle(hostile))), "Objectives “\"'></text></svg>"},
	} {
		page := serve(t, c.page)
		backgrounds := map[string]bool{}
		for _, v := range []struct {
			width  int64
			scheme string
		}{{1280, "light"}, {1280, "dark"}, {768, "light"}, {390, "light"}, {320, "dark"}} {
			name := fmt.Sprint(c.name, "-", v.scheme, "-", v.width)
			b.open(page, v.width, v.scheme)
			assert.Contains(t, eval[string](b, `$("#headline").textContent`), c.headline, name)
			assert.Less(t, eval[float64](b, `$("#headline").getBoundingClientRect().top`), 300.0, name)
			backgrounds[eval[string](b, `getComputedStyle(document.body).backgroundColor`)] = true
			eval[int](b, `$$(".request:first-of-type").map(d => d.open = true).length`)
			b.screenshot(name, chromedp.FullScreenshot(100))
			eval[int](b, `$$("details").map(d => d.open = true).length`)
			assert.Empty(t, eval[[]string](b, overflowing), name)
			assert.True(t, eval[bool](b, `const s = $("#series .scroll"); !s || s.scrollWidth <= s.clientWidth`), "%s: the table scrolls sideways", name)
			assert.Zero(t, eval[int](b, `$$(".request .name").filter(n => n.clientWidth < 60).length`), "%s: names are squeezed out", name)
			assert.False(t, eval[bool](b, `"pwned" in window || $$("img, main script").length > 0`), name)
			b.assertLoadedOnly(page)
		}
		assert.Len(t, backgrounds, 2, "one for light and one for dark")
		if c.name == "incident" {
			b.open(page, 1280, "light")
			b.do(chromedp.EmulateViewport(1280, eval[int64](b, `Math.ceil($("#stages").getBoundingClientRect().bottom) + 9`)))
			b.screenshot("live-page", chromedp.CaptureScreenshot())
			b.assertLoadedOnly(page)
		}
	}
}

func TestPolicyStopsWhatThePageDidNotBring(t *testing.T) {
	b := newBrowser(t)
	b.open(serve(t, latencyui.Handler(newRecorder(t, latency.Config{}))), 1280, "light")
	var reached atomic.Bool
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	eval[int](b, `window.stopped = new Set();
		addEventListener("securitypolicyviolation", e => stopped.add(e.effectiveDirective));
		document.body.append(Object.assign(document.createElement("script"), {textContent: "pwned = 1"}));
		new Image().src = "`+other+`"; fetch("`+other+`").catch(() => {}); 0`)
	b.until(`stopped.size === 3`)
	assert.False(t, eval[bool](b, `"pwned" in window`))
	assert.False(t, reached.Load())
	_, errorsLogged := b.takeLog()
	assert.NotEmpty(t, errorsLogged, "the other tests count on hearing of this")
}

func TestRefreshKeepsTheReadersPlace(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	for i := range 10 {
		finish(rec, "chat", 0, time.Duration(10+i)*ms)
	}
	ctx, running := rec.Start(t.Context(), "chat")
	span.Time(ctx, span.Queue)
	var changing sync.Mutex // keeps a refresh from showing half of the change
	live := latencyui.Handler(rec)
	page := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		changing.Lock()
		defer changing.Unlock()
		live.ServeHTTP(w, r)
	}))
	b := newBrowser(t)
	b.open(page, 1280, "light")
	b.click("#report summary")
	b.click("#slowest .request summary")
	b.click("#in-flight .request summary")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "half typed"))
	const place = `$("#slowest .request[open]").getBoundingClientRect().top`
	before := eval[float64](b, `$("#slowest").scrollIntoView({block: "center"}); `+place)
	scrolled := eval[float64](b, "scrollY")
	require.Positive(t, scrolled)

	// New series and findings push everything down, and the open requests leave their lists.
	changing.Lock()
	running.End()
	for i := range 200 {
		finish(rec, fmt.Sprint("op", i%5), 0, time.Minute)
	}
	changing.Unlock()
	b.until(`$$("#series tbody tr").length === 6`) // by the page's own timer
	assert.Greater(t, eval[float64](b, "scrollY"), scrolled+100)
	assert.InDelta(t, before, eval[float64](b, place), 1)
	assert.Equal(t, []string{"slowest", "in-flight", "page"}, eval[[]string](b, `$$("details[open]").map(d => d.parentElement.id)`))
	assert.Equal(t, 2, eval[int](b, `$$(".request.gone").length`))
	assert.Equal(t, "half typed", eval[string](b, "document.activeElement.value"))

	// Once they are closed, the page is just what a new visitor gets.
	eval[int](b, `$$("details").map(d => d.open = false).length`)
	b.refresh()
	b.until(`!$(".gone")`)
	const outline = `$$("main [id]").map(n => n.id)`
	patched := eval[[]string](b, outline)
	b.do(chromedp.Reload())
	assert.Equal(t, eval[[]string](b, outline), patched)
	b.assertLoadedOnly(page)
}

func TestViewIsInTheURLBehindAProxyThatStripsThePath(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	finish(rec, "chat", 1, 20*ms)
	finish(rec, "chat", 2, 30*ms)
	finish(rec, "embed & <more>", 3, 90*ms)
	mux := http.NewServeMux()
	mux.Handle("GET /debug/latency", latencyui.Handler(rec))
	backend, err := url.Parse(serve(t, mux))
	require.NoError(t, err)
	page := serve(t, http.StripPrefix("/pods/7", httputil.NewSingleHostReverseProxy(backend))) + "pods/7/debug/latency"

	b := newBrowser(t)
	b.open(page, 1280, "light")
	b.click("#all")
	b.until(`$("#all[aria-current]")`)
	b.click(`#series thead a[href*="sort=total"]`)
	b.until(`$("#series tbody a").textContent.includes("embed")`)
	b.click("#series tbody a")
	b.until(`$("#scope b").textContent === "embed & <more>"`)
	for _, id := range []trace.TraceID{{15: 1}, {15: 2}} {
		eval[string](b, `$("input").value = ""`)
		b.do(chromedp.SendKeys(chromedp.CSS("input"), id.String()+"\r"))
		b.until(`$("#found")?.textContent.includes("` + id.String() + `")`)
		assert.Equal(t, 1, eval[int](b, `$$("#found .request[open]").length`))
	}
	b.click("#pause")
	b.until(`$("#page").dataset.refresh === "off"`)

	b.do(chromedp.Reload())
	assert.Equal(t, []string{"Since start", "Resume", "embed & <more>", "30ms"},
		eval[[]string](b, `["nav [aria-current]", "#pause", "#scope b", "#found summary b"].map(s => $(s).textContent)`))
	assert.Equal(t, []string{"queue", "inference"}, eval[[]string](b, `$$("#found .waterfall bdi").map(n => n.textContent)`))
	b.assertLoadedOnly(page)
	b.refresh()
	time.Sleep(300 * ms)
	requests, _ := b.takeLog()
	assert.Empty(t, requests, "paused")

	eval[int](b, "history.back(); 0")
	b.until(`$("#page").dataset.refresh === "on"`)
	b.click("#found .head a")
	b.until(`!$("#found")`)
	b.assertLoadedOnly(page)
}

func TestSelectedTextAndAFoundRequestStay(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	ctx, req := rec.Start(traced(t.Context(), trace.TraceID{15: 1}), "chat")
	span.Time(ctx, span.Queue)
	t.Cleanup(req.End)
	var current atomic.Pointer[latency.Recorder]
	current.Store(rec)
	b := newBrowser(t)
	b.open(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		latencyui.Handler(current.Load()).ServeHTTP(w, r)
	}))+"?trace="+trace.TraceID{15: 1}.String(), 1280, "light")

	eval[int](b, `getSelection().selectAllChildren($("#found .facts")); 0`)
	b.until(`$("body.held")`)
	b.takeLog()
	b.refresh()
	time.Sleep(300 * ms)
	requests, _ := b.takeLog()
	assert.Empty(t, requests)

	current.Store(newRecorder(t, latency.Config{})) // as after a restart
	eval[int](b, `getSelection().empty(); 0`)
	b.refresh()
	b.until(`$(".notice") && $("#found .gone[open]") && !$("body.held")`)
	b.click("#found .head a")
	b.until(`!$("#found") && !$(".notice")`)
}

func TestSaysWhenItIsStale(t *testing.T) {
	var down atomic.Bool
	live := latencyui.Handler(newRecorder(t, latency.Config{}))
	b := newBrowser(t)
	b.open(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "no backend", http.StatusBadGateway)
			return
		}
		live.ServeHTTP(w, r)
	})), 1280, "light")
	down.Store(true)
	b.refresh()
	b.until(`!$("#stale").hidden`)
	assert.Contains(t, eval[string](b, `$("#stale").textContent`), "502")
	b.screenshot("stale", chromedp.CaptureScreenshot())
	down.Store(false)
	b.refresh()
	b.until(`$("#stale").hidden`)
}

func TestSavedPageStandsAlone(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "page.html"))
	require.NoError(t, err)
	require.NoError(t, latencyui.Write(file, crowded(t).Snapshot()))
	require.NoError(t, file.Close())

	b := newBrowser(t)
	b.open("file://"+file.Name(), 1280, "light")
	assert.Zero(t, eval[int](b, `$$("a[href], form").length`))
	b.click("#slowest .request summary")
	assert.Positive(t, eval[float64](b, `$("#slowest .request[open] .waterfall path").getBoundingClientRect().width`))
	b.click("#flame .block")
	assert.Contains(t, eval[string](b, `$("#tip:not([hidden])").textContent`), "<img src=/pwned")
	assert.False(t, eval[bool](b, `"pwned" in window`))
	b.screenshot("saved", chromedp.CaptureScreenshot())
	b.assertLoadedOnly("file://" + file.Name())
}
