package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/quantile"
)

// BenchmarkEndWhileScraped ends 10,000 requests a second in 128 busy series, with and without a
// gzipped scrape each second. An iteration is one second, so run it with -benchtime 30x, on at least
// two cores. It reports:
//
//	p50-ns, p99-ns, max-ns  the time in End
//	p99-scraping-ns         the same, of only the calls made during a scrape
//	p99-late-ns             from when a request was due until End returned, so a stall counts for all that it delays
//	scrape-ms               the mean time of a scrape
func BenchmarkEndWhileScraped(b *testing.B) {
	for _, format := range []struct{ name, accept string }{
		{"none", ""},
		{"protobuf", "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"},
		{"text", "text/plain"},
	} {
		b.Run("scrape="+format.name, func(b *testing.B) { endWhileScraped(b, format.accept) })
	}
}

func endWhileScraped(b *testing.B, accept string) {
	const perSecond = 10_000
	traffic := busySeries(b)
	registry := prometheus.NewRegistry()
	registry.MustRegister(latencyprom.NewCollector(traffic.rec, latencyprom.Config{}))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	var all, during, late, scrapes quantile.Sketch
	var scraping atomic.Bool
	scrape := func() {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
		r.Header.Set("Accept", accept)
		r.Header.Set("Accept-Encoding", "gzip")
		start := time.Now()
		scraping.Store(true)
		handler.ServeHTTP(w, r)
		scraping.Store(false)
		scrapes.Add(time.Since(start))
		assert.Equal(b, http.StatusOK, w.Code)
	}

	for b.Loop() {
		var wg sync.WaitGroup
		if accept != "" {
			wg.Go(scrape)
		}
		second := time.Now()
		for i := range time.Duration(perSecond) {
			due := second.Add((i + 1) * time.Second / perSecond)
			req := traffic.next(due)
			start := time.Now()
			for start.Before(due) { // a sleep is too coarse
				start = time.Now()
			}
			req.End()
			took := time.Since(start)
			all.Add(took)
			late.Add(start.Sub(due) + took)
			if scraping.Load() {
				during.Add(took)
			}
		}
		wg.Wait()
	}

	report := func(s *quantile.Sketch, q float64, unit string) {
		if d, err := s.Quantile(q); err == nil {
			b.ReportMetric(float64(d), unit)
		}
	}
	b.ReportMetric(0, "ns/op")
	report(&all, 0.5, "p50-ns")
	report(&all, 0.99, "p99-ns")
	report(&all, 1, "max-ns")
	report(&during, 0.99, "p99-scraping-ns")
	report(&late, 0.99, "p99-late-ns")
	if accept != "" {
		b.ReportMetric(1000*scrapes.Mean().Seconds(), "scrape-ms")
	}
}

// busySeries fills a Recorder's recent window with 2,000 requests for each of 128 models.
func busySeries(b *testing.B) *traffic {
	s := newTraffic(newRecorder(b), 1)
	for i := range 128 {
		s.models = append(s.models, fmt.Sprint("model-", i))
	}
	const n, window = 128 * 2000, 5 * time.Minute
	first := time.Now().Add(-window)
	for i := range time.Duration(n) {
		end := first.Add(i * (window / n))
		s.next(end).EndAt(end)
	}
	require.Len(b, s.rec.Snapshot().Series, len(s.models))
	return s
}
