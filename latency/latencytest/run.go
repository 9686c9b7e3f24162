package latencytest

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// Run calls f as one request, on this goroutine, and returns its Record. f times stages and reports
// chunks and failures through its context, as a handler would.
//
// The request ends when f returns, along with any stage still open, and then its context is canceled.
// Goroutines that f started are not waited for. A panic passes through.
func Run(f func(ctx context.Context)) *span.Record {
	var rec *span.Record
	runner(func(r *span.Record) { rec = r.Clone() })(f)
	return rec
}

// runner returns a function that calls f as one request, and returns when the sink has seen it.
func runner(sink span.SinkFunc) func(f func(context.Context)) {
	seen := make(chan struct{}, 1)
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{sink, span.SinkFunc(func(*span.Record) { seen <- struct{}{} })}})
	return func(f func(context.Context)) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		ctx, req := tracer.Start(ctx, "test")
		f(ctx)
		req.End()
		<-seen // one of f's goroutines may have been the one to end it
	}
}

// Repeat is the real-time mode, for CPU work; call it outside testing/synctest. It runs f warmup
// times, collects the garbage, and returns the Records of runs more calls, one after another.
// A busy machine makes them slower, so assert a median, with room to spare.
func Repeat(warmup, runs int, f func(ctx context.Context)) []*span.Record {
	discard := runner(func(*span.Record) {})
	for range warmup {
		discard(f)
	}
	runtime.GC()
	var log Log
	keep := runner(log.Observe)
	for range runs {
		keep(f)
	}
	return log.Records()
}

// Benchmark is the loop of a benchmark. After one run to warm up, it calls f as one request per
// iteration, and reports the metrics p50-ns and p99-ns, and for streams ttft-p50-ns and ttft-p99-ns,
// which benchstat compares. A request that does not end ok fails the benchmark.
//
// The percentiles are of f alone, within 0.55%. ns/op and allocations include the timing around it.
func Benchmark(b *testing.B, f func(ctx context.Context)) {
	b.Helper()
	var total, ttft quantile.Sketch
	var failed *span.Record
	run := runner(func(rec *span.Record) {
		if rec.Outcome != span.OK {
			failed = rec.Clone()
		}
		total.Add(rec.Total)
		if d, ok := rec.TTFT(); ok {
			ttft.Add(d)
		}
	})
	run(f)
	total.Reset()
	ttft.Reset()
	for b.Loop() {
		run(f)
		if failed != nil {
			b.Fatalf("latencytest: a request failed: %v\n%v", failed.Err, failed)
		}
	}
	for prefix, sketch := range map[string]*quantile.Sketch{"": &total, "ttft-": &ttft} {
		for _, q := range []float64{0.5, 0.99} {
			if d, err := sketch.Quantile(q); err == nil {
				b.ReportMetric(float64(d), prefix+text.Quantile(q)+"-ns")
			}
		}
	}
}

// A Log is a span.Sink that keeps every request, for a test to put in the Sinks of its own Recorder
// or load run. The zero value is ready, and must not be copied after use. Any number of goroutines
// may use it.
type Log struct {
	mu      sync.Mutex
	records []*span.Record
}

// Observe keeps a copy of rec.
func (l *Log) Observe(rec *span.Record) {
	if rec == nil {
		return
	}
	rec = rec.Clone()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, rec)
}

// Records returns the requests that have ended, in the order of their starts.
func (l *Log) Records() []*span.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	slices.SortStableFunc(l.records, func(a, b *span.Record) int { return a.Start.Compare(b.Start) })
	return slices.Clone(l.records)
}
