package page_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

func newRecorder(t *testing.T, cfg latency.Config) *latency.Recorder {
	rec, err := latency.New(cfg)
	require.NoError(t, err)
	return rec
}

func traced(ctx context.Context, id trace.TraceID) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID(id[8:])}))
}

// frozen returns a handler that always serves the page that h serves now, so that a page from fake time can be
// opened later.
func frozen(h http.Handler) http.Handler { return frozenAt(h, "") }

// frozenAt is frozen for the page of some query.
func frozenAt(h http.Handler, query string) http.Handler {
	page := httptest.NewRecorder()
	h.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), page.Header())
		_, _ = w.Write(page.Body.Bytes())
	})
}

// simulate runs two chat models and an embedding model for five minutes of fake time, and returns the
// page as it then stands. In the last minute the larger model's traffic is multiplied by surge.
func simulate(t *testing.T, surge float64) (page http.Handler) {
	synctest.Test(t, func(t *testing.T) {
		const capacity = 21
		time.Sleep(time.Until(time.Date(2026, 3, 9, 14, 5, 0, 0, time.UTC)))
		rec := newRecorder(t, latency.Config{})
		alerts, err := rec.NewWatcher(alert.Config{Loads: alert.CapacityLevels(capacity)[2:]})
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() { alerts.Watch(ctx, func(alert.Event) {}) })
		surgeAt := time.Now().Add(240 * time.Second)
		drive := func(op string, qps, surge float64, cfg latencytest.Simulation) {
			server, workload, rng := latencytest.Simulate(cfg), latencytest.Conversation(cfg.Seed), rand.New(rand.NewPCG(cfg.Seed, 2))
			for ctx.Err() == nil {
				rate := qps
				if time.Now().After(surgeAt) {
					rate *= surge
				}
				time.Sleep(nanos.FromSeconds(rng.ExpFloat64() / rate))
				request, id := workload.Next(), trace.TraceID{}
				for i := range id {
					id[i] = byte(rng.Uint32())
				}
				if op == "embed" {
					request = latencytest.Request{InputTokens: request.InputTokens, OutputTokens: 1}
				}
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(traced(ctx, id), 7*time.Second)
					defer cancel()
					ctx, req := rec.Start(ctx, op)
					defer req.End()
					req.Fail(server.Serve(ctx, request))
				})
			}
		}
		for i, load := range []struct {
			op         string
			qps, surge float64
			latencytest.Simulation
		}{
			{"chat", 6, surge, latencytest.Simulation{Name: "llama-70b", Gap: 5 * ms}},
			{"chat", 3, 1, latencytest.Simulation{Name: "llama-8b", Gap: 2 * ms}},
			{"embed", 2, 1, latencytest.Simulation{Name: "bge-m3"}},
		} {
			load.Prefill, load.Preprocess, load.Jitter, load.Seed = 14*time.Microsecond, 6*ms, 0.2, uint64(i+1)
			wg.Go(func() { drive(load.op, load.qps, load.surge, load.Simulation) })
		}
		time.Sleep(299 * time.Second)
		rec.RegisterGauge("kv_cache_hit_ratio", func() float64 { return 0.62 })
		page = frozen(latencyui.Handler(rec, latencyui.WithTitle("Simulated chat service"), latencyui.WithCapacity(capacity), latencyui.WithAlerts(alerts)))
		cancel()
		wg.Wait()
	})
	return page
}

// finish records a request that ends now, of which half was spent in the queue.
func finish(rec *latency.Recorder, op string, id byte, total time.Duration) {
	end := time.Now()
	ctx, req := rec.StartAt(traced(context.Background(), trace.TraceID{15: id}), op, end.Add(-total))
	span.Add(ctx, span.Queue, end.Add(-total), total/2)
	span.Add(ctx, span.Inference, end.Add(-total/2), total/2)
	req.EndAt(end)
}

// hostile would set window.pwned or fetch from the page's own server if any of it were taken for markup.
const hostile = `"'></text></svg></title><img src=/pwned onerror=pwned=1><script>pwned=1</script>` + "\u202e\x00"

// crowded returns a Recorder at its limits, with hostile and long names.
func crowded(t *testing.T) *latency.Recorder {
	long := strings.Repeat("W", 120)
	rec := newRecorder(t, latency.Config{Objectives: []slo.Objective{
		{Name: hostile, Target: 0.99, Budget: slo.Budget{Base: 50 * ms}}, {Name: long, Op: long, Measure: slo.Availability, Target: 0.9},
	}})
	rec.RegisterGauge(hostile, func() float64 { return 1e300 })
	rec.RegisterGauge(long, func() float64 { return 1 })
	for i := range 130 * 25 {
		series, total := i%130, time.Duration(1+i%300)*ms
		name := []string{hostile, long}[series%2]
		stages := 2
		if i%100 == 0 {
			stages, total = 1100, 20*time.Second
		}
		start := time.Now().Add(-total - time.Duration(3250-i)*50*ms)
		ctx, req := rec.StartAt(traced(t.Context(), trace.TraceID{14: byte(i >> 8), 15: byte(i)}), name, start)
		req.SetModel(fmt.Sprint(series, name))
		req.SetClass(name)
		for j := range stages {
			step := total / time.Duration(stages)
			at := start.Add(time.Duration(j) * step)
			switch i % 300 {
			case 0: // each inside the last
				ctx = span.Add(ctx, name, at, start.Add(total).Sub(at))
			case 100: // each with its own name
				span.Add(ctx, fmt.Sprint(j, name), at, step)
			default:
				span.Add(ctx, []string{name, span.Queue}[j%2], at, step)
			}
		}
		req.ChunkRange(start.Add(total/2), start.Add(total), 10)
		if i%7 == 0 {
			req.SetOutcome(span.Outcome(1 + i%6))
		}
		req.EndAt(start.Add(total))
	}
	ctx, req := rec.Start(t.Context(), hostile)
	span.Time(ctx, hostile)
	t.Cleanup(req.End)
	return rec
}
