package latencyui_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

func TestFormatsFollowTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		call{op: "old", prefill: 20 * ms}.run(rec, 5)
		time.Sleep(10 * time.Minute)
		call{op: "chat", queue: time.Second, prefill: 20 * ms}.run(rec, 30)
		h := latencyui.Handler(rec)

		for window, snap := range map[string]*latency.Snapshot{"": rec.Recent(), "recent": rec.Recent(), "all": rec.Snapshot()} {
			body := func(format, contentType string) string {
				w := get(h, "window="+window+"&format="+format)
				assert.Equal(t, contentType, w.Header().Get("Content-Type"))
				return w.Body.String()
			}
			report := diagnose.NewReport(snap)
			require.NotEmpty(t, report.Findings)
			assert.Equal(t, report.String(), body("text", "text/plain; charset=utf-8"))
			assert.Equal(t, snap.Folded(), body("folded", "text/plain; charset=utf-8"))
			want, err := json.Marshal(report)
			require.NoError(t, err)
			assert.JSONEq(t, string(want), body("json", "application/json"))

			var decoded latency.Snapshot
			require.NoError(t, decoded.UnmarshalBinary([]byte(body("binary", "application/octet-stream"))))
			assert.Equal(t, snap.String(), decoded.String())

			file := parse(t, body("html", "text/html; charset=utf-8"))
			assert.Len(t, file.all("#series tbody tr"), len(snap.Series))
			assert.Empty(t, file.all("nav"))
		}
		assert.Equal(t, `attachment; filename="latency-20000101T001003Z.html"`, get(h, "format=html").Header().Get("Content-Disposition"))
	})
}

func TestPolicyAllowsOnlyThePagesOwnStyleAndScript(t *testing.T) {
	h := latencyui.Handler(newRecorder(t, latency.Config{}))
	w := get(h, "")
	hash := func(tag string) string {
		found := regexp.MustCompile(`(?s)<`+tag+`>(.*?)</`+tag+`>`).FindAllStringSubmatch(w.Body.String(), -1)
		require.Len(t, found, 1)
		sum := sha256.Sum256([]byte(found[0][1]))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	want := "default-src 'none'; style-src " + hash("style") + "; script-src " + hash("script") +
		"; img-src data:; base-uri 'none'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
	assert.NotRegexp(t, `https?:|url\(|@import`, w.Body.String())
	for _, query := range []string{"", "format=text", "format=json", "format=nonsense"} {
		header := get(h, query).Header()
		assert.Equal(t, want, header.Get("Content-Security-Policy"))
		assert.Equal(t, "nosniff", header.Get("X-Content-Type-Options"))
		assert.Equal(t, "no-store", header.Get("Cache-Control"))
	}
	assert.Contains(t, get(h, "format=html").Body.String(), `<meta http-equiv="Content-Security-Policy" content="default-src &#39;none&#39;;`)
}

func TestBadRequests(t *testing.T) {
	h := latencyui.Handler(newRecorder(t, latency.Config{}))
	for query, want := range map[string]string{
		"format=xml":             `format.*"xml".*text, json, folded, binary, html`,
		"window=1h":              `window.*"1h".*recent, all`,
		"sort=%0A":               `sort.*"\\n"`,
		"kind=both":              "served, called",
		"refresh=5":              "on, off",
		"format=json&trace=abcd": `trace.*"abcd".*32`,
	} {
		w := get(h, query)
		assert.Equal(t, http.StatusBadRequest, w.Code, query)
		assert.Regexp(t, want, w.Body.String())
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	assert.Equal(t, http.StatusMethodNotAllowed, w.Code)
	assert.Equal(t, "GET, HEAD", w.Header().Get("Allow"))
	assert.Equal(t, http.StatusServiceUnavailable, get(latencyui.Handler(nil, nil), "").Code)
}

type brokenWriter struct{ err error }

func (w brokenWriter) Write([]byte) (int, error) { return 0, w.err }

func TestBadArguments(t *testing.T) {
	for _, qps := range []float64{-1, 1e-7, 2e9, math.NaN(), math.Inf(1)} {
		var b strings.Builder
		require.ErrorContains(t, latencyui.Write(&b, new(latency.Snapshot), latencyui.WithCapacity(qps)), "capacity")
		assert.Empty(t, b.String())
		page := view(t, latencyui.Handler(newRecorder(t, latency.Config{}), latencyui.WithCapacity(qps)), "")
		assert.Contains(t, page.text(".notice"), "capacity")
	}
	require.ErrorContains(t, latencyui.Write(io.Discard, nil), "nil")
	full := errors.New("disk full")
	assert.ErrorIs(t, latencyui.Write(brokenWriter{full}, new(latency.Snapshot)), full)
}

func TestFindByTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		call{op: "chat", queue: 780 * ms, prefill: 300 * ms, trace: 1}.run(rec, 1)
		time.Sleep(time.Hour) // it is found whatever the window
		ctx, req := rec.Start(traced(2), "embed")
		defer req.End()
		span.Time(ctx, span.Queue)
		time.Sleep(3 * time.Second)
		h, id := latencyui.Handler(rec), traceID(1).String()

		for _, typed := range []string{id, " " + strings.ToUpper(id) + "\n", "00-" + id + "-0102030405060708-01"} {
			page := view(t, h, "trace="+url.QueryEscape(typed))
			assert.Equal(t, "queue 780ms inference 400ms prefill 300ms decode 100ms stream, 11 chunks 100ms", page.text("#found .waterfall"))
			assert.Regexp(t, `budget latency\D*300ms\D*215ms`, page.text("#found .facts"))
		}
		assert.Regexp(t, `^chat\W*ok\D*1\.18s`, get(h, "format=text&trace="+id).Body.String())
		assert.Contains(t, get(h, "format=json&trace="+id).Body.String(), id)

		assert.Regexp(t, `flight\D*3s\D*queue`, view(t, h, "trace="+traceID(2).String()).text("#found .facts"))
		assert.Equal(t, http.StatusConflict, get(h, "format=json&trace="+traceID(2).String()).Code)
		assert.Contains(t, view(t, h, "trace="+traceID(3).String()).text(".notice"), "Nothing found")
		assert.Equal(t, http.StatusNotFound, get(h, "format=text&trace="+traceID(3).String()).Code)
		assert.Contains(t, view(t, h, "trace=zz").text(".notice"), `"zz"`)
	})
}

func TestLinksKeepTheRestOfTheQuery(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	call{op: "chat"}.record(rec, time.Now())
	links := view(t, latencyui.Handler(rec), "pod=7&sort=name").values("a", "href")
	assert.Subset(t, links, []string{"?pod=7&sort=name&window=all", "?kind=served&op=chat&pod=7&sort=name", "?format=json&pod=7&sort=name"})
}

func TestViewsWhileRecording(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	h := latencyui.Handler(rec)
	var wg sync.WaitGroup
	for _, query := range []string{"", "window=all", "format=binary", "trace=" + traceID(7).String()} {
		wg.Go(func() {
			for i := range 500 {
				call{op: "chat", prefill: ms, trace: i}.record(rec, time.Now())
				if i%100 == 0 {
					assert.Equal(t, http.StatusOK, get(h, query).Code)
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, "2,000", view(t, h, "window=all").texts("#series td")[0])
}

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"", "op=chat&kind=served", "op=%22%3E%3Cscript%3E", "trace=-%ff--&sort=ttft", "format=json&trace=" + traceID(0).String(), "%zz;&=&window=all", "label=tenant&value=other&model=x", "request=1&format=text&changes=on"} {
		f.Add(seed)
	}
	rec := newRecorder(f, latency.Config{GroupBy: []string{"tenant"}})
	call{op: "chat", prefill: ms}.record(rec, time.Now())
	h := latencyui.Handler(rec)
	f.Fuzz(func(t *testing.T, query string) {
		w := get(h, query)
		require.Less(t, w.Code, http.StatusInternalServerError)
		if strings.HasPrefix(w.Header().Get("Content-Type"), "text/html") {
			parse(t, w.Body.String())
		}
	})
}

func BenchmarkHandler(b *testing.B) {
	usual, crowded := newRecorder(b, latency.Config{}), newRecorder(b, latency.Config{})
	for i := range 3000 {
		call{op: "chat", model: "abc"[i%3:], queue: time.Duration(i%97) * ms, prefill: 20 * ms}.record(usual, time.Now().Add(time.Duration(i-3000)*50*ms))
	}
	crowd(crowded, time.Now())
	for _, c := range []struct {
		name string
		rec  *latency.Recorder
	}{{"3 series", usual}, {"128 series", crowded}} {
		b.Run(c.name, func(b *testing.B) {
			h, size := latencyui.Handler(c.rec), 0
			b.ReportAllocs()
			for b.Loop() {
				size = get(h, "").Body.Len()
			}
			b.ReportMetric(float64(size), "B/page")
		})
	}
}
