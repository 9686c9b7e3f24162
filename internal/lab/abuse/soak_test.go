package abuse

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

// A writer makes requests of every outcome, and keeps its own count of them.
type writer struct {
	rng      *rand.Rand
	outcomes map[string]*latency.Outcomes // by model
	tokens   uint64
}

const chunksInARequest = 4

var models = []string{"small", "medium", "large", "huge"}

func (w *writer) request(rec *latency.Recorder) {
	ctx, req := rec.Start(context.Background(), "chat")
	model, outcome, tokens := models[w.rng.IntN(len(models))], span.OK, 1+w.rng.IntN(4000)
	if n := w.rng.IntN(1000); n <= int(span.Invalid) {
		outcome = span.Outcome(n)
	}
	w.outcomes[model][outcome]++
	w.tokens += uint64(tokens)
	req.SetModel(model)
	req.SetInputTokens(tokens)
	req.SetOutcome(outcome)

	// Made-up lengths spread the measures over five decades, and keep a request within a few ms.
	at := req.Now()
	for _, stage := range [...]string{span.Queue, span.Prefill, span.Decode} {
		d := time.Duration(math.Exp(w.rng.Float64() * 12))
		span.Add(ctx, stage, at, d)
		at = at.Add(d)
	}
	for range chunksInARequest {
		at = at.Add(time.Duration(math.Exp(w.rng.Float64() * 12)))
		req.ChunkAt(at)
	}
	req.EndAt(at)
}

func TestTenMillionRequestsAmidReaders(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes about a minute")
	}
	const million, millions, numWriters = 1_000_000, 10, 4
	rec := recorder(t, latency.Config{Window: time.Second}) // so that it is full within the first million
	scrape, page := metrics(rec), latencyui.Handler(rec)

	var seen uint64
	readers := []func(){
		func() {
			n := rec.Snapshot().Select("chat", "").Outcomes.Total()
			assert.GreaterOrEqual(t, n, seen, "a count went down")
			seen = n
		},
		func() { rec.Recent() },
		func() { get(t, scrape, "/metrics") },
		func() { get(t, page, "/") },
	}
	var writers [numWriters]writer
	for i := range writers {
		writers[i] = writer{rng: rand.New(rand.NewPCG(uint64(i), 1)), outcomes: map[string]*latency.Outcomes{}}
		for _, model := range models {
			writers[i].outcomes[model] = new(latency.Outcomes)
		}
	}

	var heaps []uint64
	for range millions {
		stopReading := keepReading(readers...)
		var writing sync.WaitGroup
		for i := range writers {
			writing.Go(func() {
				for range million / numWriters {
					writers[i].request(rec)
				}
			})
		}
		writing.Wait()
		stopReading()
		heaps = append(heaps, liveHeap()>>10)
	}
	t.Logf("KiB of heap after each million: %v", heaps)
	for _, heap := range heaps {
		assert.LessOrEqual(t, heap, heaps[0]+heaps[0]/4, "the heap may ripple as old slots merge, but must not grow")
	}

	snap, scraped := rec.Snapshot(), get(t, scrape, "/metrics")
	var want latency.Outcomes
	var tokens uint64
	for _, model := range models {
		var outcomes latency.Outcomes
		for i := range writers {
			for o, n := range writers[i].outcomes[model] {
				outcomes[o] += n
				want[o] += n
			}
		}
		assert.Equal(t, outcomes, snap.Select("chat", model).Outcomes)
		assert.Contains(t, scraped, fmt.Sprintf("inferlat_requests_total{kind=\"served\",model=%q,op=\"chat\",outcome=\"ok\"} %v\n", model, float64(outcomes[span.OK])))
	}
	for i := range writers {
		tokens += writers[i].tokens
	}

	const total = uint64(millions * million)
	all := snap.Select("chat", "")
	require.Equal(t, total, want.Total())
	assert.Equal(t, want[span.OK], all.Total.Count())
	assert.Equal(t, total-want[span.OK], all.Failed.Count())
	assert.Equal(t, total, all.TTFT.Count())
	assert.Equal(t, total*(chunksInARequest-1), all.ITL.Count())
	assert.Equal(t, total, all.Stage(span.Decode).Count())
	assert.Equal(t, tokens, all.InputTokens)
	assert.Equal(t, []uint64{total, total, want[span.OK], 0}, []uint64{snap.Rates.Arrivals, snap.Rates.Ended, snap.Rates.OK, snap.Rates.InFlight})
	for _, status := range snap.Objectives {
		assert.Equal(t, total, status.EndToEnd.Total()+status.LeftOut.Canceled+status.LeftOut.Invalid, status.Objective.Name)
	}
	var ended uint64
	for _, p := range snap.Timeline {
		ended += p.Ended
	}
	assert.Equal(t, total, ended)
	assert.Empty(t, snap.Anomalies)
}
