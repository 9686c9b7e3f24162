package span_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/span"
)

// callEverySetter calls each method that changes a request.
func callEverySetter(req *span.Request) {
	req.SetOp("op")
	req.SetModel("model")
	req.SetClass("class")
	req.SetInputTokens(1)
	req.SetOutputTokens(2)
	req.MarkColdStart()
	req.MarkStreamed()
	req.InferChunk(req.Now(), true)
	req.Chunk()
	req.ReasoningChunk()
	req.ChunkAt(req.Now())
	req.Infer(span.Inferred{Code: 200, RTT: ms, Retransmits: 1})
	req.Fail(io.EOF)
	req.SetOutcome(span.Rejected)
	req.Note("odd")
}

// An outcomeError is an error that names its own outcome.
type outcomeError span.Outcome

func (outcomeError) Error() string           { return "chosen" }
func (c outcomeError) Outcome() span.Outcome { return span.Outcome(c) }

func TestOutcomeOf(t *testing.T) {
	for _, c := range []struct {
		err  error
		want string
	}{
		{nil, "ok"},
		{io.EOF, "error"},
		{fmt.Errorf("dial: %w", context.Canceled), "canceled"},
		{fmt.Errorf("dial: %w", context.DeadlineExceeded), "timeout"},
		{&net.OpError{Err: os.ErrDeadlineExceeded}, "timeout"},
		{errors.Join(context.Canceled, outcomeError(span.Rejected)), "rejected"},
		{outcomeError(99), "error"},
		{(*net.OpError)(nil), "error"},
	} {
		assert.Equal(t, c.want, span.OutcomeOf(c.err).String())
		var parsed span.Outcome
		require.NoError(t, parsed.UnmarshalText([]byte(c.want)))
		assert.Equal(t, span.OutcomeOf(c.err), parsed)
	}
	assert.ErrorContains(t, new(span.Outcome).UnmarshalText([]byte("fine")), `"fine"`)
}

func TestFirstFailureStands(t *testing.T) {
	r := replayed(1, func(_ context.Context, req *span.Request) {
		req.Fail(nil)
		req.SetOutcome(span.OK)
		req.Fail(context.DeadlineExceeded)
		req.Fail(io.EOF)
		req.SetOutcome(span.OK)
	})
	assert.Equal(t, span.Timeout, r.Outcome)
	assert.Equal(t, context.DeadlineExceeded, r.Err)
}

func TestHandlerOverrulesMiddlewareInEitherOrder(t *testing.T) {
	handler := func(req *span.Request) {
		req.SetOp("mine")
		req.SetModel("mine")
		req.SetInputTokens(1)
		req.SetOutputTokens(2)
		req.ChunkAt(at(10))
		req.SetOutcome(span.OK)
	}
	middleware := func(req *span.Request) {
		req.InferChunk(at(20), true)
		req.InferChunk(at(30), true)
		req.Infer(span.Inferred{Op: "seen", Model: "seen", InputTokens: 8, OutputTokens: 9, HiddenTokens: 5, Outcome: span.Error, Err: io.EOF, Code: 500})
	}
	for _, order := range [][2]func(*span.Request){{handler, middleware}, {middleware, handler}} {
		r := replayed(50, func(_ context.Context, req *span.Request) { order[0](req); order[1](req) })
		assert.Equal(t, "mine mine 1 2 0 1 ok <nil> 500",
			fmt.Sprint(r.Op, " ", r.Model, " ", r.InputTokens, r.OutputTokens, r.HiddenTokens, r.Chunks, r.Outcome, r.Err, r.Code))
		assert.Equal(t, 10*ms, orAbsent(r.TTFT()))
		assert.Zero(t, gaps(r).Count())
	}
}

func TestUseDuringAndAfterEndGivesOneRecord(t *testing.T) {
	var records atomic.Int64
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		records.Add(1)
		var sum time.Duration
		for _, d := range attributed(r) {
			sum += d
		}
		assert.Equal(t, r.Total, sum)
	})}})
	const requests = 300
	var wg sync.WaitGroup
	for range requests {
		ctx, req := tracer.Start(t.Context(), "chat")
		for range 3 {
			wg.Go(func() {
				ctx, outer := span.Start(ctx, span.Inference)
				callEverySetter(req)
				tracer.InFlight(1)
				span.Time(ctx, span.Decode).End()
				req.End()
				outer.End()
				req.Chunk()
			})
		}
	}
	wg.Wait()
	assert.EqualValues(t, requests, records.Load())
	assert.GreaterOrEqual(t, tracer.Anomalies()[span.AfterEnd], uint64(3*requests))
	assert.Empty(t, tracer.InFlight(10))
}

func TestRecycledStateLeaksNothing(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	want := (&span.Record{Op: "clean", Start: epoch, Total: 5 * ms}).String()
	require.Regexp(t, `^clean\b.*\bok\b.*\b5ms$`, want)
	var old context.Context
	for range 20 {
		ctx, req := tracer.StartAt(t.Context(), "clean", epoch)
		span.Time(old, "from the last request").End()
		callEverySetter(span.FromContext(old))
		req.EndAt(at(5))
		assert.Equal(t, want, tracer.records[len(tracer.records)-1].String())

		ctx, req = tracer.Start(ctx, "dirty")
		span.Time(ctx, span.Queue)
		callEverySetter(req)
		req.End()
		old = ctx
	}
}

func TestEndedRequestKeepsNoContextAlive(t *testing.T) {
	type key struct{}
	tracer := newRecordingTracer(span.Config{})
	held := func() weak.Pointer[[1024]byte] {
		value := new([1024]byte)
		ctx, req := tracer.Start(context.WithValue(t.Context(), key{}, value), "chat")
		span.Start(ctx, span.Queue)
		req.End()
		return weak.Make(value)
	}()
	runtime.GC()
	assert.Nil(t, held.Value())
	assert.Len(t, tracer.records, 1)
}

func TestOddValuesAreClampedAndCounted(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	ctx, req := tracer.StartAt(t.Context(), strings.Repeat("o", 128), epoch)
	req.SetModel(strings.Repeat("é", 64) + "x")
	req.SetClass("a\xffb")
	req.SetInputTokens(-1)
	req.SetOutcome(200)
	span.Add(ctx, strings.Repeat("s", 129), at(5), -ms)
	req.EndAt(at(-10))

	r := tracer.records[0]
	assert.Equal(t, []string{strings.Repeat("o", 128), strings.Repeat("é", 64), "a\uFFFDb"}, []string{r.Op, r.Model, r.Class})
	assert.Len(t, r.Stages()[0].Name, 128)
	assert.Equal(t, "0 error 0s", fmt.Sprint(r.InputTokens, r.Outcome, r.Total))
	assert.Equal(t, map[span.Anomaly]uint64{span.BadName: 3, span.BadValue: 2, span.BadTime: 2}, tracer.Anomalies())
}

func TestObserveLeavesTheRecordAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracer := newRecordingTracer(span.Config{})
		given := span.Record{Op: "\xff", Total: time.Second}
		tracer.Observe(&given)
		tracer.Observe(nil)
		assert.Equal(t, span.Record{Op: "\xff", Total: time.Second}, given)
		require.Len(t, tracer.records, 1)
		assert.True(t, utf8.ValidString(tracer.records[0].Op))
		assert.True(t, tracer.records[0].EndTime().Equal(epoch))
	})
}

func TestAnomalyKindsAreBounded(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	_, req := tracer.Start(t.Context(), "chat")
	for i := range 100 {
		req.Note(span.Anomaly(fmt.Sprint(i)))
	}
	assert.Len(t, tracer.Anomalies(), 65)
	assert.EqualValues(t, 36, tracer.Anomalies()[span.Other])
}

func TestPanickingSinkStopsNothing(t *testing.T) {
	tracer := newRecordingTracer(span.Config{Sinks: []span.Sink{nil, span.SinkFunc(func(*span.Record) { panic("broken") })}})
	_, req := tracer.Start(t.Context(), "chat")
	req.End()
	assert.Len(t, tracer.records, 1)
	assert.Equal(t, map[span.Anomaly]uint64{span.SinkPanic: 1}, tracer.Anomalies())
}

// An eventLog is a LiveSink that lists the calls that it gets.
type eventLog []string

func (d *eventLog) Observe(r *span.Record) { *d = append(*d, "whole "+r.Op) }
func (d *eventLog) Started(r *span.Record) {
	*d = append(*d, fmt.Sprint("started ", r.Op, " ", r.Kind, r.Nested))
}
func (d *eventLog) Ended(r *span.Record) {
	*d = append(*d, fmt.Sprint("ended ", r.Op, " ", len(r.Stages())))
}

func TestRequestsInsideRequestsAreTheirOwn(t *testing.T) {
	var d eventLog
	tracer := newRecordingTracer(span.Config{Sinks: []span.Sink{&d}})
	ctx, outer := tracer.Start(t.Context(), "outer")
	callCtx, call := tracer.StartCall(ctx, "call")
	span.Time(callCtx, span.Network).End()
	call.End()
	tracer.Start(ctx, "inner")
	tracer.StartCall(t.Context(), "alone")
	outer.End()
	tracer.Observe(&span.Record{Op: "log"})
	assert.Equal(t, eventLog{
		"started outer served false", "started call called true", "ended call 1", "started inner served false",
		"started alone called false", "ended outer 0", "whole log",
	}, d)
}

func TestInFlightListsTheOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracer := newRecordingTracer(span.Config{})
		ctx, oldest := tracer.Start(t.Context(), "oldest")
		span.Time(ctx, span.Decode)
		sleepUntil(10)
		oldest.Chunk()
		for range 5000 {
			tracer.Start(t.Context(), "newer")
		}
		sleepUntil(50)

		list := tracer.InFlight(3)
		require.Len(t, list, 3)
		assert.Equal(t, []span.StageRun{{Name: span.Decode, Parent: -1, End: 50 * ms, Open: true, Attributed: 50 * ms, AttributedTTFT: 10 * ms}}, list[0].Stages())
		assert.Equal(t, 10*ms, orAbsent(list[0].LastChunk()))
		assert.Len(t, tracer.InFlight(6000), 5001)

		sleepUntil(70)
		oldest.End()
		assert.Equal(t, 70*ms, attributed(tracer.records[0])[span.Decode], "a look changes nothing")
		assert.Equal(t, "newer", tracer.InFlight(1)[0].Op)
	})
}

func TestDeferredEndSeesAPanicAndPassesItOn(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	assert.PanicsWithValue(t, "broken", func() {
		_, req := tracer.Start(t.Context(), "chat")
		defer req.End()
		panic("broken")
	})
	assert.Equal(t, span.Error, tracer.records[0].Outcome)
}

func TestObservedErrorGivesTheOutcome(t *testing.T) {
	tracer := newRecordingTracer(span.Config{})
	tracer.Observe(&span.Record{Err: context.DeadlineExceeded})
	assert.Equal(t, span.Timeout, tracer.records[0].Outcome)
}

func TestZeroTracerAndNilRecord(t *testing.T) {
	_, req := new(span.Tracer).Start(t.Context(), "chat")
	assert.Equal(t, "chat", req.Peek().Op)
	req.End()
	assert.Nil(t, req.Peek().Clone())
	assert.Equal(t, "no request", req.Peek().String())
	assert.Empty(t, req.Peek().LogValue().Group())
}
