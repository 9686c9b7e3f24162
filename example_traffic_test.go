package inferlat_test

import (
	"cmp"
	"context"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
)

// serveTraffic stands in for a service. It records 1,000 chat requests, about three a second, with the
// times that a simulated engine gives them. The script .ci/first-hour runs the README's code with this file.
func serveTraffic(rec *latency.Recorder) {
	const ms = time.Millisecond
	gpu := engine.Model{
		Step:     engine.StepTime{Base: 10 * ms, Per1kTokens: 20 * ms, Per1kPrefill: 40 * ms, Per1kContext: 80 * time.Microsecond},
		Limits:   engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048},
		Overhead: 8 * ms,
	}
	random := rand.New(rand.NewPCG(1, 0))
	requests := make([]engine.Request, 1000)
	for i := range requests {
		requests[i] = engine.Request{
			Start:        time.Duration(random.IntN(330_000)) * ms,
			InputTokens:  100 + random.IntN(1800),
			OutputTokens: 20 + random.IntN(360),
		}
	}
	requests, err := gpu.Replay(requests)
	if err != nil {
		log.Fatal(err)
	}

	slices.SortStableFunc(requests, func(a, b engine.Request) int { return cmp.Compare(a.LastToken, b.LastToken) })
	origin := time.Now().Add(-6 * time.Minute)
	for _, r := range requests {
		_, req := rec.StartAt(context.Background(), "chat", origin.Add(r.Start))
		req.SetInputTokens(r.InputTokens)
		req.SetOutputTokens(r.OutputTokens)
		req.ChunkRange(origin.Add(r.FirstToken), origin.Add(r.LastToken), r.OutputTokens)
		req.EndAt(origin.Add(r.LastToken))
	}
}
