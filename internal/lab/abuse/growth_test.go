package abuse

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

// A job sets up some work on an input of size n, and returns the work.
type job struct {
	name  string
	usual int
	setUp func(tb testing.TB, n int) func()
}

func jobs() []job {
	return []job{
		{"stages-in-turn", 10, stages(func(i, _ int) (from, to int) { return i, i + 1 }, false)},
		{"stages-in-parallel", 10, stages(func(i, n int) (from, to int) { return i, n + i }, false)},
		{"stages-nested", 10, stages(func(i, n int) (from, to int) { return i, 2*n - i }, true)},
		{"events", 500, events},
		{"event-bytes", 100_000, func(tb testing.TB, n int) func() {
			rec := recorder(tb, latency.Config{})
			return func() { answer(rec, "text/event-stream", "data: "+completionHead, completionTail+"\n\n", n) }
		}},
		{"replayed-requests", 10_000, func(tb testing.TB, n int) func() { return func() { withSeries(tb, 1, n) } }},
		{"series-snapshot", 12, series(func(_ testing.TB, rec *latency.Recorder) { rec.Snapshot() })},
		{"series-report", 12, series(func(_ testing.TB, rec *latency.Recorder) { _ = rec.Snapshot().String() })},
		{"series-encoding", 12, series(func(tb testing.TB, rec *latency.Recorder) {
			_, err := rec.Snapshot().MarshalBinary()
			require.NoError(tb, err)
		})},
		{"series-scrape", 12, series(func(tb testing.TB, rec *latency.Recorder) { get(tb, metrics(rec), "/") })},
		{"series-page", 12, series(func(tb testing.TB, rec *latency.Recorder) {
			require.NoError(tb, latencyui.Write(io.Discard, rec.Snapshot()))
		})},
		{"tenants", 5000, func(tb testing.TB, n int) func() {
			return func() {
				rec := recorder(tb, latency.Config{GroupBy: []string{"tenant"}})
				for i := range n {
					askAs(rec, "chat", strconv.Itoa(i), i)
				}
			}
		}},
		{"groups-snapshot", 25, func(tb testing.TB, n int) func() {
			rec := recorder(tb, latency.Config{GroupBy: []string{"tenant"}})
			for i := range 100 * n {
				askAs(rec, "chat", strconv.Itoa(i%n), i/n)
			}
			return func() { rec.Snapshot().Select("", "") }
		}},
		{"merged-snapshots", 20, func(tb testing.TB, n int) func() {
			one := withSeries(tb, 4, 2000).Snapshot()
			return func() {
				var sum latency.Snapshot
				for range n {
					require.NoError(tb, sum.Merge(one))
				}
			}
		}},
	}
}

func stages(interval func(i, n int) (from, to int), nested bool) func(testing.TB, int) func() {
	return func(_ testing.TB, n int) func() {
		tracer, start := span.NewTracer(span.Config{}), time.Now()
		return func() {
			ctx, req := tracer.StartAt(context.Background(), "agent", start)
			for i := range n {
				from, to := interval(i, n)
				if inner := span.Add(ctx, "tool", start.Add(time.Duration(from)), time.Duration(to-from)); nested {
					ctx = inner
				}
			}
			req.EndAt(start.Add(time.Second))
		}
	}
}

func events(tb testing.TB, n int) func() {
	body := append(bytes.Repeat([]byte(`data: {"choices":[{"delta":{"content":"word"}}]}`+"\n\n"), n), "data: [DONE]\n\n"...)
	h := latencyhttp.Handler(recorder(tb, latency.Config{}), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = w.Write(body)
	}))
	r := httptest.NewRequest(http.MethodPost, "/", nil)
	return func() { h.ServeHTTP(&countingWriter{header: http.Header{}}, r) }
}

func withSeries(tb testing.TB, series, each int) *latency.Recorder {
	rec, rng, start := recorder(tb, latency.Config{}), rand.New(rand.NewPCG(1, 2)), time.Now().Add(-time.Hour)
	for i := range series * each {
		rec.Observe(&span.Record{
			Op: "chat", Model: strconv.Itoa(i % series),
			Start: start.Add(time.Duration(i/series) * 100 * time.Millisecond), Total: time.Duration(rng.ExpFloat64() * 1e8),
		})
	}
	return rec
}

func series(read func(testing.TB, *latency.Recorder)) func(testing.TB, int) func() {
	return func(tb testing.TB, n int) func() {
		rec := withSeries(tb, n, 1000)
		return func() { read(tb, rec) }
	}
}

func TestMemoryGrowsNoFasterThanTheInput(t *testing.T) {
	for _, j := range jobs() {
		cost := func(n int) uint64 {
			work := j.setUp(t, n)
			work() // fills the pools
			return min(allocated(work), allocated(work), allocated(work))
		}
		usual, tenfold := cost(j.usual), cost(10*j.usual)
		t.Logf("%s: %d bytes, and %d at ten times the input", j.name, usual, tenfold)
		assert.LessOrEqual(t, tenfold, 12*usual, j.name) // slices grow in steps
	}
}

// BenchmarkGrowth reports how many times longer each job takes on ten times its usual input.
func BenchmarkGrowth(b *testing.B) {
	for _, j := range jobs() {
		b.Run(j.name, func(b *testing.B) {
			works := []func(){j.setUp(b, j.usual), j.setUp(b, 10*j.usual)}
			var took [2]time.Duration
			for b.Loop() {
				for i, work := range works {
					start := time.Now()
					work()
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "times-longer")
		})
	}
}
