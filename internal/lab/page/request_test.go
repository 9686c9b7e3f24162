package page_test

import (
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

func TestFindingARequestAgain(t *testing.T) {
	id := trace.TraceID{0: 0xab, 15: 7}
	rec := newRecorder(t, latency.Config{})
	call{op: "chat", ttft: 10 * ms, outcome: span.Error, trace: id, ago: 2 * time.Second}.record(rec, 1)
	call{op: "chat", ttft: 20 * ms, outcome: span.Rejected, trace: id, ago: time.Second}.record(rec, 1)
	call{op: "chat", ttft: 900 * ms, trace: id}.record(rec, 1)
	call{op: "untraced", ttft: 500 * ms}.record(rec, 1)
	page := serve(t, latencyui.Handler(rec))
	b := newBrowser(t)
	b.open(page, 1280, "light")

	b.click("#slowest .request summary")
	b.do(chromedp.DoubleClick(chromedp.CSS("#slowest .request[open] .facts div:nth-last-child(2) dd")))
	copied := eval[string](b, `getSelection().toString()`)
	require.Equal(t, id.String(), copied)
	b.do(chromedp.SendKeys(chromedp.CSS("input"), copied+"\r"))
	b.until(`$("#found")`)
	assert.Equal(t, []string{"error", "rejected", "ok"}, eval[[]string](b, `$$("#found .facts").map(f => f.querySelector("dd").textContent)`), "every try")
	b.click("#found .head a")
	b.until(`!$("#found")`)

	b.click("#slowest .request:nth-of-type(2) summary")
	assert.Contains(t, eval[string](b, `$("#slowest .request:nth-of-type(2) .link").innerText`), "expires")
	b.click("#slowest .request:nth-of-type(2) .link a")
	b.until(`$("#found")?.getBoundingClientRect().top > 0`)
	b.do(chromedp.Reload())
	assert.Equal(t, []string{"untraced"}, eval[[]string](b, `$$("#found .name").map(n => n.textContent)`))
	b.assertLoadedOnly(page)
}

// lastLetterShows lists, for each match of a selector, whether its last letter is drawn inside it.
const lastLetterShows = `selector => $$(selector).map(box => {
	const walker = document.createTreeWalker(box, NodeFilter.SHOW_TEXT), range = new Range();
	for (let n; (n = walker.nextNode()); ) {
		const length = n.data.trimEnd().length;
		if (length) range.setStart(n, length - 1), range.setEnd(n, length);
	}
	const letter = range.getBoundingClientRect(), room = box.getBoundingClientRect();
	return letter.width > 0 && letter.right <= room.right + 1 && letter.bottom <= room.bottom + 1;
})`

func TestLongNamesAreToldApartAndALongReportHasDates(t *testing.T) {
	const model, day = "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8-dynamic-customer-support-2026-", 24 * time.Hour
	rec := newRecorder(t, latency.Config{})
	for i := range 46 {
		call{op: "chat", model: model + []string{"01", "02"}[i%2], ttft: time.Duration(50+i) * ms, ago: time.Duration(45-i) * day}.record(rec, 1)
	}
	var saved strings.Builder
	require.NoError(t, latencyui.Write(&saved, rec.Snapshot()))
	file := asFile(t, saved.String())
	b := newBrowser(t)
	for _, width := range []int64{1280, 360} {
		b.open(file, width, "light")
		shown := eval[[]bool](b, `(`+lastLetterShows+`)("#series tbody th, #requests .name")`)
		assert.Len(t, shown, 2+16)
		assert.NotContains(t, shown, false, width)
		assert.Empty(t, eval[[]string](b, overflowing), width)
	}
	b.screenshot("long-names-phone", chromedp.FullScreenshot(100))
	times := eval[[]string](b, `$$("#requests time, #timeline text.x").map(n => n.textContent)`)
	require.Greater(t, len(times), 16)
	for _, label := range times {
		assert.Regexp(t, `^[A-Z][a-z]{2} \d`, label)
	}
}
