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

// at returns the time that many milliseconds after the epoch.
func at(millis time.Duration) time.Time { return epoch.Add(millis * ms) }

func sleepUntil(millis time.Duration) { time.Sleep(time.Until(at(millis))) }

// A recordingTracer is a Tracer that keeps its Records. Requests must end on one goroutine at a time.
type recordingTracer struct {
	*span.Tracer
	records []*span.Record
}

func newRecordingTracer(cfg span.Config) *recordingTracer {
	tracer := new(recordingTracer)
	cfg.Sinks = append(cfg.Sinks, span.SinkFunc(func(r *span.Record) { tracer.records = append(tracer.records, r.Clone()) }))
	tracer.Tracer = span.NewTracer(cfg)
	return tracer
}

// live runs f as one request in fake time.
func live(t *testing.T, f func(context.Context, *span.Request)) *span.Record {
	t.Helper()
	var tracer *recordingTracer
	synctest.Test(t, func(t *testing.T) {
		tracer = newRecordingTracer(span.Config{})
		ctx, req := tracer.Start(t.Context(), "chat")
		defer req.End()
		f(ctx, req)
	})
	require.Len(t, tracer.records, 1)
	return tracer.records[0]
}

// replayed runs f as one request with explicit times, which ends that many milliseconds after the epoch.
func replayed(end time.Duration, f func(context.Context, *span.Request)) *span.Record {
	tracer := newRecordingTracer(span.Config{})
	ctx, req := tracer.StartAt(context.Background(), "chat", epoch)
	f(ctx, req)
	req.EndAt(at(end))
	return tracer.records[0]
}

// addStage adds a finished stage. from and to are milliseconds after the epoch.
func addStage(ctx context.Context, stage string, from, to time.Duration) context.Context {
	return span.Add(ctx, stage, at(from), (to-from)*ms)
}

// attributed returns the time attributed to each stage name, and to span.Other.
func attributed(r *span.Record) map[string]time.Duration {
	times := map[string]time.Duration{span.Other: r.Unattributed()}
	for _, s := range r.StageTotals() {
		times[s.Name] += s.Attributed
	}
	return times
}

func queueTime(r *span.Record) time.Duration { return r.Total - r.Excluding(span.QueueTime).Total() }

// orAbsent returns a measure, or -1 if it is absent.
func orAbsent(d time.Duration, ok bool) time.Duration {
	if !ok {
		return -1
	}
	return d
}
