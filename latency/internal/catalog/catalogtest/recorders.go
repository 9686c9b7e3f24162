// Package catalogtest has what the tests of the exporters share.
package catalogtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// Noon is when the replayed requests start.
func Noon() time.Time { return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC) }

// New returns an empty Recorder that groups by tenant, with the default objectives if none are given.
func New(tb testing.TB, objectives ...slo.Objective) *latency.Recorder {
	tb.Helper()
	rec, err := latency.New(latency.Config{Objectives: objectives, GroupBy: []string{"tenant"}})
	require.NoError(tb, err)
	return rec
}

// chat replays a request that queues, prefills for 50 ms, and streams three tokens 10 and 30 ms apart.
func chat(ctx context.Context, rec *latency.Recorder, model string, queue time.Duration, err error) {
	ctx, req := rec.StartAt(ctx, "chat", Noon())
	req.SetModel(model)
	req.SetClass("P1")
	req.SetLabel("tenant", "acme")
	req.SetInputTokens(1000)
	req.SetCachedTokens(600)
	req.SetOutputTokens(3)
	req.Infer(span.Inferred{RTT: ms})
	span.Add(ctx, span.Queue, Noon(), queue)
	span.Add(ctx, span.Prefill, Noon().Add(queue), 50*ms)
	for _, at := range []time.Duration{50 * ms, 60 * ms, 90 * ms} {
		req.ChunkAt(Noon().Add(queue + at))
	}
	req.Fail(err)
	req.EndAt(Noon().Add(queue + 100*ms))
}

// Everything returns a Recorder that has something to show in every metric.
func Everything(tb testing.TB) *latency.Recorder {
	tb.Helper()
	rec := New(tb, append(slo.DefaultObjectives(),
		slo.Objective{Name: "lenient", Measure: slo.Total, Budget: slo.Budget{Base: 200 * ms}, CutOff: 500 * ms, Target: 0.5})...)
	ctx := context.Background()
	chat(ctx, rec, "m", 0, nil)
	chat(ctx, rec, "m", 900*ms, nil)
	chat(ctx, rec, "m", 0, context.DeadlineExceeded)
	rec.Observe(&span.Record{Op: "chat", Model: "m", Start: Noon(), Outcome: span.Rejected})
	rec.Observe(&span.Record{Op: "embed", Kind: span.Called, Start: Noon(), Total: -1})
	_, open := rec.Start(ctx, "chat")
	tb.Cleanup(open.End)
	rec.RegisterGauge("queue_depth", func() float64 { return 7 })
	return rec
}

// Traced returns a Recorder with four requests, whose trace and span IDs begin with 1 to 4. They take
// 0.1 s, 3600.1 s, 1.1 s and 4.1 s. The third fails, and the fourth is not sampled.
func Traced(tb testing.TB) *latency.Recorder {
	tb.Helper()
	within := func(id byte, flags trace.TraceFlags) context.Context {
		return trace.ContextWithSpanContext(context.Background(),
			trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{id}, SpanID: trace.SpanID{id}, TraceFlags: flags}))
	}
	rec := New(tb)
	chat(within(1, trace.FlagsSampled), rec, "m", 0, nil)
	chat(within(2, trace.FlagsSampled), rec, "m", time.Hour, nil)
	chat(within(3, trace.FlagsSampled), rec, "m", time.Second, errors.New("boom"))
	chat(within(4, 0), rec, "m", 4*time.Second, nil)
	return rec
}

// Busy returns a Recorder with 500 requests in each of 128 series.
func Busy(tb testing.TB) *latency.Recorder {
	tb.Helper()
	rec, rng := New(tb), rand.New(rand.NewPCG(1, 2))
	for i := range 128 * 500 {
		chat(context.Background(), rec, fmt.Sprint("model-", i%128), time.Duration(math.Exp(17+rng.NormFloat64())), nil)
	}
	return rec
}
