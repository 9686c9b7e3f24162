package latency_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Time 100 requests as they happen. The figures depend on the machine.
func Example() {
	rec, err := latency.New(latency.Config{}) // the SLO is 200 ms + 15 ms per 1k input tokens
	if err != nil {
		log.Fatal(err)
	}
	for range 100 {
		ctx, req := rec.Start(context.Background(), "embed")
		req.SetInputTokens(2048)
		model := span.Time(ctx, span.Inference)
		time.Sleep(5 * time.Millisecond)
		model.End()
		req.End()
	}
	snap := rec.Snapshot()
	fmt.Println(snap.Select("embed", "").Total)
	fmt.Println(snap.Objectives[0])
}

// A long answer that is not streamed needs a budget for each output token.
func ExampleConfig() {
	summarize := slo.Objective{
		Name: "summarize", Op: "summarize", Measure: slo.Total, Target: 0.99,
		Budget: slo.Budget{Base: 200 * time.Millisecond, Per1kInput: 15 * time.Millisecond, PerOutputToken: 25 * time.Millisecond},
	}
	rec, err := latency.New(latency.Config{Objectives: []slo.Objective{summarize}})
	if err != nil {
		log.Fatal(err)
	}
	rec.Observe(&span.Record{Op: "summarize", Total: 9 * time.Second, InputTokens: 4000, OutputTokens: 400})
	fmt.Println(rec.Snapshot().Objectives[0])
	// Output: SLO "summarize" met end-to-end: 0 of 1 request over budget, 0 allowed
}

func ExampleRecorder_RegisterGauge() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	rec.RegisterGauge("kv_cache_hit_ratio", func() float64 { return 0.83 })
	fmt.Println(rec.Snapshot().Gauge("kv_cache_hit_ratio"))
	// Output: 0.83 true
}

// Three requests have been in the queue for 45 seconds, and none has ended.
func ExampleOverdue() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	start := time.Now().Add(-45 * time.Second)
	for range 3 {
		ctx, _ := rec.StartAt(context.Background(), "chat", start)
		span.StartAt(ctx, span.Queue, start)
	}

	snap := rec.RecentAt(start.Add(45 * time.Second))
	for _, group := range snap.Overdue {
		fmt.Println(group.Op+":", group)
	}
	fmt.Println(snap.Objectives[0].Verdict, snap.Met())
	// Output:
	// chat: 3 requests with no output for up to 45s, in stage "queue"
	// inconclusive false
}
