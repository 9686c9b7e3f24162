package latency_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// epoch is when a synctest bubble begins.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func recorder(tb testing.TB, cfg latency.Config) *latency.Recorder {
	rec, err := latency.New(cfg)
	require.NoError(tb, err)
	return rec
}

func quantileOf(tb testing.TB, s *quantile.Sketch, q float64) time.Duration {
	d, err := s.Quantile(q)
	require.NoError(tb, err)
	return d
}

func encoded(tb testing.TB, s *latency.Snapshot) []byte {
	b, err := s.MarshalBinary()
	require.NoError(tb, err)
	return b
}

// A stage is the name and the length of one stage of a request.
type stage struct {
	name string
	time time.Duration
}

// inTurn records a request whose stages follow each other. during, unless nil, can add to it.
func inTurn(rec *latency.Recorder, op string, start time.Time, during func(*span.Request), stages ...stage) {
	ctx, req := rec.StartAt(context.Background(), op, start)
	for _, s := range stages {
		span.Add(ctx, s.name, start, s.time)
		start = start.Add(s.time)
	}
	if during != nil {
		during(req)
	}
	req.EndAt(start)
}

// chat records a streamed request that ends at end, with every measure spread widely.
func chat(rec *latency.Recorder, r *rand.Rand, op string, end time.Time) {
	around := func(median time.Duration, sigma float64) time.Duration {
		return nanos.Round(float64(median) * math.Exp(sigma*min(r.NormFloat64(), 4)))
	}
	pre, queue, prefill, post := around(ms, 0.7), around(5*ms, 2), around(80*ms, 0.8), around(ms/4, 0.7)
	var gaps [12]time.Duration
	var decode time.Duration
	for i := range gaps {
		gaps[i] = around(30*ms, 1)
		decode += gaps[i]
	}
	start := end.Add(-pre - queue - prefill - decode - post)
	inTurn(rec, op, start, func(req *span.Request) {
		at := start.Add(pre + queue + prefill)
		req.ChunkAt(at)
		for _, gap := range gaps {
			at = at.Add(gap)
			req.ChunkAt(at)
		}
		req.SetModel("llama")
		req.SetClass("P1")
		req.SetInputTokens(1 + r.IntN(4000))
		switch n := r.IntN(200); {
		case n <= int(span.Invalid):
			req.SetOutcome(span.Outcome(n))
		case n == 199:
			req.MarkColdStart()
		}
	}, stage{span.Preprocess, pre}, stage{span.Queue, queue}, stage{span.Prefill, prefill}, stage{span.Decode, decode}, stage{span.Postprocess, post})
}

// busy records n chats, a step apart, and returns the time of the last.
func busy(rec *latency.Recorder, seed uint64, op string, from time.Time, n int, step time.Duration) time.Time {
	r := rand.New(rand.NewPCG(seed, 0))
	for range n {
		from = from.Add(step)
		chat(rec, r, op, from)
	}
	return from
}
