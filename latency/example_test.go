package latency_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// replay gives rec 200 streamed requests, ten a second. Every 40th waits in the queue.
func replay(rec *latency.Recorder) {
	const ms = time.Millisecond
	for i := range time.Duration(200) {
		start := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(i * 100 * ms)
		queue, prefill, decode := 2*ms, 40*ms+i%10*5*ms, 490*ms
		if i%40 == 0 {
			queue = 780 * ms
		}
		ctx, req := rec.StartAt(context.Background(), "chat", start)
		req.SetModel("llama-8b")
		req.SetInputTokens(2048)
		req.SetOutputTokens(50)
		first := start.Add(queue + prefill)
		span.Add(ctx, span.Queue, start, queue)
		span.Add(ctx, span.Prefill, start.Add(queue), prefill)
		span.Add(ctx, span.Decode, first, decode)
		req.ChunkRange(first, first.Add(decode), 50)
		req.EndAt(first.Add(decode))
	}
}

func ExampleSnapshot_String() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	replay(rec)
	fmt.Print(rec.Snapshot())
	// Output:
	// 200 requests in 20.5s, 100% ok, 5.61 in flight on average
	// 9.77 QPS, goodput 9.77, offered 9.77 (TP99 10, peak 10)
	// Tokens per second: 20003 input, 488 output
	//
	// SLO "latency" met queue-excluded: 0 of 200 requests over budget, 2 allowed
	//   99% of requests: response time within 200ms + 15ms per 1k input tokens, queue excluded
	//   end-to-end      195 of 200 good (97.5%), missed
	//   queue-excluded  200 of 200 good (100%), met
	//
	// SLO "availability" met end-to-end: 0 of 200 requests failed, 0 allowed
	//   99.9% of requests succeed
	//   end-to-end      200 of 200 good (100%), met
	//   queue-excluded  200 of 200 good (100%), met
	//
	// chat, llama-8b: 200 ok
	//                                   count       p50       p90       p95       p99       max      mean
	//   total                             200   554.2ms   578.7ms   578.7ms    1.304s     1.31s     574ms
	//     queue-excluded                  200   548.2ms   572.5ms   572.5ms   572.5ms     575ms   552.5ms
	//   TTFT                              200   67.06ms   86.96ms   86.96ms   818.4ms     820ms   83.95ms
	//     queue-excluded                  200   60.17ms   79.75ms      85ms      85ms      85ms    62.5ms
	//   TPOT                              200      10ms      10ms      10ms      10ms      10ms      10ms
	//   stage queue                       200   2.007ms   2.007ms   2.007ms     780ms     780ms   21.45ms
	//   stage prefill                     200   60.17ms   79.75ms      85ms      85ms      85ms    62.5ms
	//   stage decode                      200     490ms     490ms     490ms     490ms     490ms     490ms
	//   share of total, all        decode 85%, prefill 11%, queue 3.7%
	//   share of total, from p99   queue 60%, decode 37%, prefill 3.1%
	//   share of TTFT, all         prefill 74%, queue 26%
	//   share of TTFT, from p99    queue 95.1%, prefill 4.9%
	//   409600 input tokens, 10000 output tokens
	//   TTFT by input tokens        requests       p50       p99  no queue    budget      good
	//     1025 to 2048                   200   66.68ms     820ms      85ms   230.7ms      100%
	//     "no queue" is the queue-excluded p99, the budget is that of "latency" at each range's mean
}

func ExampleSnapshot_Select() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	replay(rec)

	snap := rec.Snapshot()
	chat := snap.Select("chat", "") // all its models
	p99, err := chat.TTFT.Quantile(0.99)
	if err != nil {
		log.Fatal(err) // quantile.ErrEmpty: nothing has streamed
	}
	fmt.Println(p99.Round(time.Millisecond), chat.Stage(span.Queue).Max(), chat.Outcomes[span.OK], snap.Met())
	// Output: 818ms 780ms 200 true
}

// Where did the slowest 1% of the requests wait for their first token?
func ExampleSeries_TTFTShares() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	replay(rec)

	chat := rec.Snapshot().Select("chat", "")
	shares, err := chat.TTFTShares(0.99, 1)
	if err != nil {
		log.Fatal(err)
	}
	for _, share := range shares {
		fmt.Printf("%s %.0f%%\n", share.Stage, 100*share.Fraction)
	}
	// Output:
	// queue 95%
	// prefill 5%
}

func sumOf(encoded ...[]byte) (*latency.Snapshot, error) {
	var fleet latency.Snapshot
	for _, data := range encoded {
		var one latency.Snapshot
		if err := one.UnmarshalBinary(data); err != nil {
			return nil, err
		}
		if err := fleet.Merge(&one); err != nil {
			return nil, err
		}
	}
	return &fleet, nil
}

func ExampleSnapshot_Merge() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	replay(rec)
	data, err := rec.Snapshot().MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}

	fleet, err := sumOf(data, data, data) // as if from three instances
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fleet.Select("chat", "").TTFT)
	// Output: n=600 p50=67.1ms p90=87ms p99=818ms max=820ms
}
