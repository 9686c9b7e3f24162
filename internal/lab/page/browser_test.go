// Package page_test drives the live page in Chromium.
package page_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
)

var screenshots = flag.String("screenshots", "", "write screenshots into this `directory`")

// A browser is one Chromium tab. It logs the URLs that the tab requests and the errors on its console.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu           sync.Mutex
	requests     []string
	errorsLogged []string
}

func newBrowser(t *testing.T) *browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(rig.Tool(t, "chromium", "apt-get install chromium")), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(2*time.Minute), // a first start on a busy machine is slow
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("font-render-hinting", "none"), chromedp.Flag("disable-lcd-text", true))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b := &browser{t: t}
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(b.onEvent))
	t.Cleanup(cancel)
	b.do(chromedp.Navigate("about:blank"))
	return b
}

func (b *browser) onEvent(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *log.EventEntryAdded: // such as a breach of the content security policy
		if e.Entry.Level == "error" {
			b.errorsLogged = append(b.errorsLogged, e.Entry.Text)
		}
	case *runtime.EventExceptionThrown:
		b.errorsLogged = append(b.errorsLogged, fmt.Sprint(e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	}
}

// takeLog returns the requests and the errors so far, and clears them.
func (b *browser) takeLog() (requests, errorsLogged []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests, errorsLogged, b.requests, b.errorsLogged = b.requests, b.errorsLogged, nil, nil
	return slices.DeleteFunc(requests, func(url string) bool { return url == "data:," || url == "about:blank" }), errorsLogged
}

// assertLoadedOnly checks that the tab has logged no error, and has requested nothing but the page.
func (b *browser) assertLoadedOnly(page string) {
	b.t.Helper()
	requests, errorsLogged := b.takeLog()
	assert.Empty(b.t, errorsLogged)
	assert.NotEmpty(b.t, requests)
	for _, url := range requests {
		withoutQuery, _, _ := strings.Cut(url, "?")
		assert.Equal(b.t, page, withoutQuery)
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) open(url string, width int64, scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
	b.do(chromedp.Navigate("about:blank")) // or a refresh of the last page could count against this one
	b.mu.Lock()
	b.requests = nil
	b.mu.Unlock()
	b.do(chromedp.EmulateViewport(width, 800), chromedp.Navigate(url))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// eval runs JavaScript, in which $ is querySelector and $$ gives an array of all matches.
func eval[T any](b *browser, expression string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](
		"{ const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)]; "+expression+" }"))
	require.NoError(b.t, err, expression)
	return v
}

// until waits for a JavaScript condition to hold.
func (b *browser) until(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !eval[bool](b, "Boolean("+condition+")"); time.Sleep(50 * time.Millisecond) {
		require.True(b.t, time.Now().Before(deadline), "never true: %s", condition)
	}
}

// refresh does at once what the page would do within 5 seconds.
func (b *browser) refresh() {
	eval[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
}

func (b *browser) screenshot(name string, take chromedp.Action[[]byte]) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	shot, err := chromedp.Run(b.ctx, take)
	require.NoError(b.t, err)
	if name == "live-page" {
		shot = paletted(b.t, shot)
	}
	require.NoError(b.t, os.MkdirAll(*screenshots, 0o755))
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), shot, 0o644))
}

// paletted makes a PNG small enough for the README, by keeping its 256 most common colors.
func paletted(t *testing.T, data []byte) []byte {
	full, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	bounds, counts := full.Bounds(), map[color.Color]int{}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			counts[full.At(x, y)]++
		}
	}
	colors := slices.SortedFunc(maps.Keys(counts), func(a, b color.Color) int { return counts[b] - counts[a] })
	small := image.NewPaletted(bounds, colors[:min(len(colors), 256)])
	draw.Draw(small, bounds, full, image.Point{}, draw.Src)
	var out bytes.Buffer
	require.NoError(t, (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&out, small))
	return out.Bytes()
}
