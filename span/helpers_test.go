package span_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// epoch is when a synctest bubble begins, and so when the requests of these tests do.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func at(millis time.Duration) time.Time { return epoch.Add(millis * ms) }

func until(millis time.Duration) { time.Sleep(time.Until(at(millis))) }

// A kept is a Tracer that keeps its Records. Requests must end on one goroutine at a time.
type kept struct {
	*span.Tracer
	records []*span.Record
}

func keep(cfg span.Config) *kept {
	k := new(kept)
	cfg.Sinks = append(cfg.Sinks, span.SinkFunc(func(r *span.Record) { k.records = append(k.records, r.Clone()) }))
	k.Tracer = span.NewTracer(cfg)
	return k
}

// live runs f as one request in fake time.
func live(t *testing.T, f func(context.Context, *span.Request)) *span.Record {
	t.Helper()
	var k *kept
	synctest.Test(t, func(t *testing.T) {
		k = keep(span.Config{})
		ctx, req := k.Start(t.Context(), "chat")
		defer req.End()
		f(ctx, req)
	})
	require.Len(t, k.records, 1)
	return k.records[0]
}

// replayed runs f as one request with explicit times.
func replayed(end time.Duration, f func(context.Context, *span.Request)) *span.Record {
	k := keep(span.Config{})
	ctx, req := k.StartAt(context.Background(), "chat", epoch)
	f(ctx, req)
	req.EndAt(at(end))
	return k.records[0]
}

func add(ctx context.Context, stage string, from, to time.Duration) context.Context {
	return span.Add(ctx, stage, at(from), (to-from)*ms)
}

func attributed(r *span.Record) map[string]time.Duration {
	times := map[string]time.Duration{span.Other: r.Unattributed()}
	for _, s := range r.StageTotals() {
		times[s.Name] += s.Attributed
	}
	return times
}

func queueTime(r *span.Record) time.Duration { return r.Total - r.Excluding(span.QueueTime).Total() }

// got returns a measure, or -1 if it is absent.
func got(d time.Duration, ok bool) time.Duration {
	if !ok {
		return -1
	}
	return d
}
