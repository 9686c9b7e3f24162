package span_test

import (
	"io"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/span"
)

type traced struct {
	*sdk.TracerProvider
	*tracetest.SpanRecorder
}

func newTraced(sampler sdk.Sampler) traced {
	spans := tracetest.NewSpanRecorder()
	return traced{sdk.NewTracerProvider(sdk.WithSpanProcessor(spans), sdk.WithSampler(sampler)), spans}
}

// parents returns the name of each ended span's parent.
func (tr traced) parents() map[string]string {
	names, parents := map[trace.SpanID]string{}, map[string]string{}
	for _, s := range tr.Ended() {
		names[s.SpanContext().SpanID()] = s.Name()
	}
	for _, s := range tr.Ended() {
		parents[s.Name()] = names[s.Parent().SpanID()]
	}
	return parents
}

func TestRequestAndStagesAreSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraced(sdk.AlwaysSample())
		annotate := span.SinkFunc(func(r *span.Record) { r.Span().SetAttributes(attribute.Bool("seen", true)) })
		tracer := newRecordingTracer(span.Config{TracerProvider: tr.TracerProvider, Sinks: []span.Sink{annotate}})

		ctx, req := tracer.Start(t.Context(), "")
		ctx, q := span.Start(ctx, span.Queue)
		sleepUntil(10)
		q.End()
		ctx, _ = span.Start(ctx, span.Inference)
		ctx, library := tr.Tracer("db").Start(ctx, "library")
		span.Time(ctx, span.Decode).End()
		library.End()
		for range 500 {
			req.Chunk()
		}
		req.SetOp("chat")
		req.SetModel("llama")
		req.SetInputTokens(7)
		req.Fail(io.EOF)
		sleepUntil(30)
		req.End()

		assert.Equal(t, map[string]string{"chat": "", "queue": "chat", "inference": "chat", "library": "inference", "decode": "library"}, tr.parents())
		inference, root := tr.Ended()[3], tr.Ended()[4]
		assert.True(t, inference.StartTime().Equal(at(10)) && inference.EndTime().Equal(at(30)))
		assert.Equal(t, root.SpanContext().TraceID(), tracer.records[0].TraceID)
		assert.Equal(t, codes.Error, root.Status().Code)
		assert.Len(t, root.Events(), 1)
		assert.Subset(t, root.Attributes(), []attribute.KeyValue{
			attribute.Bool("seen", true), attribute.String("gen_ai.operation.name", "chat"), attribute.String("gen_ai.request.model", "llama"),
			attribute.Int("gen_ai.usage.input_tokens", 7), attribute.String("error.type", "error"), attribute.Float64("inferlat.ttft_seconds", 0.01),
		})
		assert.False(t, tracer.records[0].Span().SpanContext().IsValid(), "a copy does not keep the span")
	})
}

func TestServerSpanOfOtherMiddlewareIsKept(t *testing.T) {
	tr := newTraced(sdk.AlwaysSample())
	tracer := newRecordingTracer(span.Config{})
	ctx, server := tr.Tracer("http").Start(t.Context(), "POST /v1/chat", trace.WithSpanKind(trace.SpanKindServer))
	ctx, req := tracer.Start(ctx, "chat")
	span.Time(ctx, span.Queue).End()
	_, call := tracer.StartCall(ctx, "call")
	call.End()
	_, inner := tracer.Start(ctx, "inner")
	inner.End()
	req.End()
	require.True(t, server.IsRecording())
	server.End()
	assert.Equal(t, map[string]string{"POST /v1/chat": "", "queue": "POST /v1/chat", "call": "POST /v1/chat", "inner": "POST /v1/chat"}, tr.parents())
}

func TestRemoteParent(t *testing.T) {
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	tr := newTraced(sdk.ParentBased(sdk.NeverSample()))
	for _, cfg := range []span.Config{{}, {TracerProvider: tr.TracerProvider}} {
		tracer := newRecordingTracer(cfg)
		ctx, req := tracer.Start(trace.ContextWithRemoteSpanContext(t.Context(), parent), "chat")
		span.Time(ctx, span.Queue).End()
		req.End()
		assert.Equal(t, parent.TraceID(), tracer.records[0].TraceID)
	}
	require.Len(t, tr.Ended(), 2)
	assert.Equal(t, parent.SpanID(), tr.Ended()[1].Parent().SpanID())
}

func TestEverySpanEndsWhenStagesRaceWithEnd(t *testing.T) {
	tr := newTraced(sdk.AlwaysSample())
	tracer := span.NewTracer(span.Config{TracerProvider: tr.TracerProvider})
	var wg sync.WaitGroup
	for range 500 {
		ctx, req := tracer.Start(t.Context(), "chat")
		wg.Go(func() {
			ctx, _ := span.Start(ctx, span.Inference)
			span.Time(ctx, span.Decode).End()
		})
		wg.Go(req.End)
	}
	wg.Wait()
	assert.Len(t, tr.Ended(), len(tr.Started()))
}

// spanOf returns the span of a request that f describes.
func spanOf(t *testing.T, kind span.Kind, provider string, f func(*span.Request)) sdk.ReadOnlySpan {
	tr := newTraced(sdk.AlwaysSample())
	tracer := span.NewTracer(span.Config{TracerProvider: tr.TracerProvider, Provider: provider})
	start := tracer.StartAt
	if kind == span.Called {
		start = tracer.StartCallAt
	}
	_, req := start(t.Context(), "", epoch)
	f(req)
	req.EndAt(at(900))
	return tr.Ended()[0]
}

func TestAModelCallHasTheConventionsAttributes(t *testing.T) {
	stream := func(req *span.Request) {
		req.Infer(span.Inferred{Model: "llama", InputTokens: 100, CachedTokens: 60})
		req.ChunkAt(at(250))
		req.SetLabel("tenant", "acme")
	}
	assert.Subset(t, spanOf(t, span.Called, "openai", stream).Attributes(), []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", "_OTHER"), attribute.String("gen_ai.provider.name", "openai"),
		attribute.Bool("gen_ai.request.stream", true), attribute.Float64("gen_ai.response.time_to_first_chunk", 0.25),
		attribute.Int("gen_ai.usage.cache_read.input_tokens", 60), attribute.String("inferlat.label.tenant", "acme"),
	})
	assert.Contains(t, spanOf(t, span.Called, "", stream).Attributes(), attribute.String("gen_ai.provider.name", "_OTHER"))
	assert.Len(t, spanOf(t, span.Called, "openai", func(*span.Request) {}).Attributes(), 1, "a call to no model has only its outcome")

	estimated := spanOf(t, span.Called, "", func(req *span.Request) { req.Infer(span.Inferred{InputTokens: 7, InputEstimated: true}) })
	assert.NotContains(t, estimated.Attributes(), attribute.Int("gen_ai.usage.input_tokens", 7))
}

func TestA4xxIsAnErrorOnlyForTheCaller(t *testing.T) {
	for _, c := range []struct {
		outcome span.Outcome
		code    int
		served  codes.Code
	}{
		{span.Rejected, 429, codes.Unset}, {span.Rejected, 0, codes.Unset}, {span.Invalid, 400, codes.Unset}, {span.Timeout, 408, codes.Unset},
		{span.Rejected, 503, codes.Error}, {span.Timeout, 504, codes.Error}, {span.Truncated, 200, codes.Error},
	} {
		answer := func(req *span.Request) { req.Infer(span.Inferred{Outcome: c.outcome, Code: c.code}) }
		assert.Equal(t, c.served, spanOf(t, span.Served, "", answer).Status().Code, c)
		assert.Equal(t, codes.Error, spanOf(t, span.Called, "", answer).Status().Code, c)
	}
}
