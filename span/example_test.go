package span_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A Tracer needs nothing but a Sink.
func Example() {
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		fmt.Println(r.Op, r.Model, r.Outcome, r.Chunks, "chunks")
		for _, stage := range r.StageTotals() {
			fmt.Println(stage.Name)
		}
	})}})

	ctx, req := tracer.Start(context.Background(), "chat")
	defer req.End()
	req.Fail(generate(ctx))
	// Output:
	// chat llama-8b ok 3 chunks
	// inference
	// prefill
	// decode
}

func generate(ctx context.Context) error {
	req := span.FromContext(ctx) // nil outside a request, and safe to use
	req.SetModel("llama-8b")
	req.SetInputTokens(2048)

	ctx, inference := span.Start(ctx, span.Inference)
	defer inference.End()

	prefill := span.Time(ctx, span.Prefill) // inside inference
	prefill.End()

	defer span.Time(ctx, span.Decode).End()
	for range 3 {
		req.Chunk() // a token is ready
	}
	return ctx.Err()
}

// fromLog turns a line of an engine's log into a request.
func fromLog(tracer *span.Tracer) {
	arrived := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	queue, prefill, decode := 780*time.Millisecond, 123*time.Millisecond, 490*time.Millisecond

	ctx, req := tracer.StartAt(context.Background(), "chat", arrived)
	first := arrived.Add(queue + prefill)
	span.Add(ctx, span.Queue, arrived, queue)
	span.Add(ctx, span.Prefill, arrived.Add(queue), prefill)
	span.Add(ctx, span.Decode, first, decode)
	req.ChunkRange(first, first.Add(decode), 50)
	req.EndAt(first.Add(decode))
}

func ExampleTracer_StartAt() {
	fromLog(span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		fmt.Println(r)
		ttft, _ := r.Excluding(span.QueueTime).TTFT()
		fmt.Println("TTFT without the queue:", ttft)
	})}}))
	// Output:
	// chat: ok in 1.39s, TTFT 903ms
	// queue     |=============           | 780ms
	// prefill   |             ===        | 123ms
	// decode    |                ========| 490ms
	// (stream)  |                ::::::::| 50 chunks
	// TTFT without the queue: 123ms
}

func ExampleRecord_LogValue() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	logSlow := span.SinkFunc(func(r *span.Record) {
		if r.Total > time.Second {
			logger.Warn("slow", "request", r)
		}
	})
	fromLog(span.NewTracer(span.Config{Sinks: []span.Sink{logSlow}}))
	// Output:
	// level=WARN msg=slow request.op=chat request.outcome=ok request.total=1.393s request.ttft=903ms request.tpot=10ms request.chunks=50 request.stages.queue=780ms request.stages.prefill=123ms request.stages.decode=490ms
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}
