package span

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

const scopeName = "github.com/inferlat/inferlat"

// unknownName is the GenAI conventions' value for a name that is not known.
const unknownName = "_OTHER"

// tracing is the OpenTelemetry side of a request whose span is recording.
// Calls into OpenTelemetry can be slow, so none is made with the request's lock held.
type tracing struct {
	otel       trace.Tracer
	adopted    bool         // the span is other middleware's, which will end it
	stageSpans []trace.Span // by stage; nil while one is being started
}

// Span returns the request's OpenTelemetry span, for a [Sink] to annotate during its call.
// If the request is not sampled, or the Record is a copy, the span does nothing.
func (r *Record) Span() trace.Span {
	if r.span == nil {
		return trace.SpanFromContext(context.Background())
	}
	return r.span
}

// startSpan gives the request a span if it is traced, and returns the context to go on with.
func (t *Tracer) startSpan(ctx context.Context, st *state) context.Context {
	s := trace.SpanFromContext(ctx)
	if t.otel == nil && !s.SpanContext().HasTraceID() {
		return ctx
	}
	return t.joinTrace(ctx, s, st)
}

// joinTrace adopts s, the span in ctx, or starts one under it, and gives the request the trace's ids.
func (t *Tracer) joinTrace(ctx context.Context, s trace.Span, st *state) context.Context {
	otel, inRequest := t.otel, FromContext(ctx) != nil
	if s.IsRecording() {
		if otel == nil {
			otel = s.TracerProvider().Tracer(scopeName)
		}
		// Under otelhttp or otelgrpc the request already has its span. Only the SDK's spans tell their kind.
		kinded, ok := s.(interface{ SpanKind() trace.SpanKind })
		st.adopted = ok && kinded.SpanKind() == trace.SpanKindServer && st.Kind == Served && !inRequest
	}
	if otel != nil && !st.adopted {
		kind := trace.SpanKindServer
		if st.Kind == Called {
			kind = trace.SpanKindClient
		} else if inRequest {
			kind = trace.SpanKindInternal
		}
		ctx, s = otel.Start(ctx, spanName(st.Op), trace.WithSpanKind(kind), trace.WithTimestamp(st.Start))
	}
	if sc := s.SpanContext(); sc.HasTraceID() {
		st.TraceID, st.SpanID, st.Sampled = sc.TraceID(), sc.SpanID(), sc.IsSampled()
	}
	if otel != nil && s.IsRecording() {
		st.span, st.otel = s, otel
	}
	return ctx
}

func spanName(op string) string { return cmp.Or(op, "request") }

// startSpanAndUnlock starts the span of a stage that was begun from ctx, in stage outer.
func (s *Stage) startSpanAndUnlock(ctx context.Context, st *state, outer int) context.Context {
	r, run, otel := s.request, st.stages[s.index], st.otel
	parent := st.openAncestor(run.Parent, run.Start)
	stale, current := st.spanOf(outer), st.spanOf(parent)
	st.stageSpans = append(st.stageSpans, nil)
	r.mu.Unlock()

	// If the stage in ctx has ended, the new span goes under the stage that is still open around it.
	if parent != outer && trace.SpanContextFromContext(ctx).Equal(stale.SpanContext()) {
		ctx = trace.ContextWithSpan(ctx, current)
	}
	start := r.start.Add(max(run.Start, 0))
	ctx, stageSpan := otel.Start(ctx, run.Name, trace.WithTimestamp(start))

	r.mu.Lock()
	ended := r.state == nil
	if !ended {
		st.stageSpans[s.index] = stageSpan
	}
	r.mu.Unlock()
	if ended {
		stageSpan.End(trace.WithTimestamp(start))
	}
	return ctx
}

func (st *state) spanOf(stage int) trace.Span {
	if stage == noStage {
		return st.span
	}
	return st.stageSpans[stage]
}

// endSpanAndUnlock ends the span of a stage that has just ended.
func (s *Stage) endSpanAndUnlock(st *state) {
	stageSpan, end := st.stageSpans[s.index], max(st.stages[s.index].End, 0)
	s.request.mu.Unlock()
	stageSpan.End(trace.WithTimestamp(s.request.start.Add(end)))
}

// endSpans describes the finished request on its span, and ends the spans that are still open.
func (st *state) endSpans(provider string) {
	end := trace.WithTimestamp(st.EndTime())
	for i, stageSpan := range st.stageSpans {
		if stageSpan != nil && st.stages[i].Open {
			stageSpan.End(end)
		}
	}
	st.span.SetAttributes(st.attributes(provider)...)
	if ttft, ok := st.TTFT(); ok {
		st.span.AddEvent("first_chunk", trace.WithTimestamp(st.Start.Add(ttft)))
	}
	if st.isSpanError() {
		st.span.SetStatus(codes.Error, st.Outcome.String())
	}
	if !st.adopted {
		st.span.SetName(spanName(st.Op))
		st.span.End(end)
	}
}

// isSpanError follows OpenTelemetry's rule that a 4xx status, a 429 too, is an error only on the caller's span.
func (r *Record) isSpanError() bool {
	const grpcUnavailable = 14
	switch {
	case r.Outcome == OK || r.Outcome == Canceled:
		return false
	case r.Kind == Called:
		return true
	case r.Outcome == Rejected:
		return r.Code >= 500 || r.Code == grpcUnavailable
	}
	return r.Outcome != Invalid && r.Code/100 != 4
}

func (r *Record) attributes(provider string) []attribute.KeyValue {
	attrs := append(make([]attribute.KeyValue, 0, 16), attribute.String("inferlat.outcome", r.Outcome.String()))
	add := func(known bool, kv attribute.KeyValue) {
		if known {
			attrs = append(attrs, kv)
		}
	}
	seconds := func(key string, measure func() (time.Duration, bool)) {
		d, ok := measure()
		add(ok, attribute.Float64(key, d.Seconds()))
	}
	ofModel := r.Model != "" || r.InputTokens > 0 || r.OutputTokens > 0 || r.Streamed
	add(ofModel, attribute.String("gen_ai.operation.name", cmp.Or(r.Op, unknownName)))
	add(ofModel, attribute.String("gen_ai.provider.name", provider))
	add(r.Streamed, attribute.Bool("gen_ai.request.stream", true))
	seconds("gen_ai.response.time_to_first_chunk", r.TTFT)
	add(r.Model != "", attribute.String("gen_ai.request.model", r.Model))
	add(r.Model != "", attribute.String("gen_ai.response.model", r.Model))
	add(r.InputTokens > 0 && !r.InputEstimated, attribute.Int("gen_ai.usage.input_tokens", r.InputTokens))
	add(r.CachedTokens > 0, attribute.Int("gen_ai.usage.cache_read.input_tokens", r.CachedTokens))
	add(r.OutputTokens > 0, attribute.Int("gen_ai.usage.output_tokens", r.OutputTokens))
	add(r.isSpanError(), attribute.String("error.type", r.Outcome.String()))
	add(r.Class != "", attribute.String("inferlat.class", r.Class))
	for _, l := range r.Labels {
		attrs = append(attrs, attribute.String("inferlat.label."+l.Key, l.Value))
	}
	add(r.Cold, attribute.Bool("inferlat.cold_start", true))
	add(r.Chunks > 0, attribute.Int("inferlat.chunks", r.Chunks))
	seconds("inferlat.ttft_seconds", r.TTFT)
	seconds("inferlat.tpot_seconds", r.TPOT)
	return attrs
}
