package diagnose_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

// busyServer returns a Recorder that has seen 400 requests on one slot. They come every 300 ms,
// and one in 40 has a long answer that the next few must wait for.
func busyServer() *latency.Recorder {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	const ms = time.Millisecond
	free := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for i, start := 0, free; i < 400; i, start = i+1, start.Add(300*ms) {
		queue, prefill, decode := max(free.Sub(start), 0), 60*ms, 140*ms
		if i%40 == 0 {
			decode = 1040 * ms
		}
		first := start.Add(queue + prefill)
		free = first.Add(decode)

		ctx, req := rec.StartAt(context.Background(), "chat", start)
		span.Add(ctx, span.Queue, start, queue)
		span.Add(ctx, span.Prefill, start.Add(queue), prefill)
		span.Add(ctx, span.Decode, first, decode)
		req.ChunkRange(first, free, 20)
		req.EndAt(free)
	}
	return rec
}

func ExampleFindings() {
	rec := busyServer()
	for _, f := range diagnose.Findings(rec.Snapshot()) {
		fmt.Println(f)
	}
	// Output:
	// chat: requests lose much of their time in the queue.
	//   The queue is 92.5% of the TTFT from the p95 on, 743ms on average, and 60% over all 400 requests.
	//   The p99 TTFT is 860ms, and 60ms without it.
	//   Remedy: Add slots or instances, or limit the load that is let in.
	// SLO "latency" is met only because queue time is excluded.
	//   With their wait, 70 more of 400 requests are over budget. End to end, 82% are good, against a
	//   target of 99%.
	//   Remedy: Callers feel the wait: add capacity or limit load, and alert on an end-to-end objective as
	//   well.
}

func ExampleNewReport() {
	rec := busyServer()
	fmt.Print(diagnose.NewReport(rec.Snapshot()))
}

// A running service looks at its recent window from time to time.
func Example_runningService() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	// Serve requests with rec here.
	for range time.Tick(time.Minute) {
		for _, f := range diagnose.Findings(rec.Recent()) {
			fmt.Println(f)
		}
	}
}

func ExampleWhatIf() {
	rec := busyServer()
	predictions, err := diagnose.WhatIf(rec.Snapshot(), diagnose.Config{Slots: 1},
		diagnose.Change{Name: "faster GPU", Stages: []string{span.Prefill, span.Decode}, Speedup: 2, Cost: 10},
		diagnose.Change{Name: "prefix cache", Stages: []string{span.Prefill}, Speedup: 3, Cost: 2},
	)
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range predictions {
		fmt.Println(p)
	}
	// Output:
	// prefix cache: saves 68.5ms a request, 34.3ms per unit of cost
	//   total p50 200ms -> 160ms, p99 1.1s -> 1.06s
	//   TTFT p50 60.2ms -> 20ms, p99 860ms -> 780ms
	//   SLO "latency" end-to-end 82% -> 88%, queue-excluded 100% -> 100%
	//   SLO "availability" end-to-end 100% -> 100%, queue-excluded 100% -> 100%
	// faster GPU: saves 194ms a request, 19.4ms per unit of cost
	//   total p50 200ms -> 100ms, p99 1.1s -> 548ms
	//   TTFT p50 60.2ms -> 30.1ms, p99 860ms -> 280ms
	//   SLO "latency" end-to-end 82% -> 97.5%, queue-excluded 100% -> 100%
	//   SLO "availability" end-to-end 100% -> 100%, queue-excluded 100% -> 100%
}

// A finding says which stage to look at. The Snapshot has the rest.
func Example_attribution() {
	snap := busyServer().Snapshot()
	tail, err := snap.Select("chat", "").TTFTShares(0.99, 1)
	if err != nil {
		log.Fatal(err)
	}
	for _, share := range tail {
		fmt.Printf("%s %.0f%%, %v\n", share.Stage, 100*share.Fraction, share.Mean)
	}
	// Output:
	// queue 93%, 800ms
	// prefill 7%, 60ms
}

func Example_foldedStacks() {
	snap := busyServer().Snapshot()
	fmt.Print(snap.Folded())
	// Output:
	// chat;decode 65000000
	// chat;prefill 24000000
	// chat;queue 36000000
}

func Example_wholeRequests() {
	snap := busyServer().Snapshot()
	fmt.Println(snap.SlowestTTFT()[0])
	// Output:
	// chat: ok in 1s, TTFT 860ms
	// queue     |===================     | 800ms
	// prefill   |                   ==   | 60ms
	// decode    |                     ===| 140ms
	// (stream)  |                     :::| 20 chunks
}

func Example_inFlight() {
	rec := busyServer()
	ctx, req := rec.StartAt(context.Background(), "chat", time.Now().Add(-time.Minute))
	defer req.End()
	req.ChunkAt(time.Now().Add(-time.Minute / 2))
	defer span.Time(ctx, span.Decode).End()

	for _, r := range rec.InFlight(10) {
		for _, stage := range r.Stages() {
			if stage.Open {
				fmt.Println(r.Op, "is in", stage.Name)
			}
		}
		if last, ok := r.LastChunk(); ok && r.Total-last > 5*time.Second {
			fmt.Println(r.Op, "has stalled")
		}
	}
	// Output:
	// chat is in decode
	// chat has stalled
}
