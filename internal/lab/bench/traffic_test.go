package bench

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

func newRecorder(tb testing.TB) *latency.Recorder {
	rec, err := latency.New(latency.Config{})
	require.NoError(tb, err)
	return rec
}

// traffic makes streamed requests with five stages, for each of its models in turn.
type traffic struct {
	rec    *latency.Recorder
	rng    *rand.Rand
	models []string
	made   int
}

func newTraffic(rec *latency.Recorder, seed uint64, models ...string) *traffic {
	return &traffic{rec: rec, rng: rand.New(rand.NewPCG(seed, 2)), models: models}
}

// next returns a request that has done all but end.
func (s *traffic) next(end time.Time) *span.Request {
	const chunks = 20
	around := func(median time.Duration) time.Duration {
		return time.Duration(float64(median) * math.Exp(0.8*s.rng.NormFloat64()))
	}
	lengths := [...]time.Duration{around(time.Millisecond), around(10 * time.Millisecond), around(50 * time.Millisecond), 0, around(time.Millisecond)}
	const decode = 3
	var gaps [chunks - 1]time.Duration
	for i := range gaps {
		gaps[i] = around(20 * time.Millisecond)
		lengths[decode] += gaps[i]
	}
	at := end
	for _, d := range lengths {
		at = at.Add(-d)
	}

	ctx, req := s.rec.StartAt(context.Background(), "chat", at)
	req.SetModel(s.models[s.made%len(s.models)])
	s.made++
	req.SetInputTokens(1000)
	req.SetOutputTokens(chunks)
	for i, name := range fiveStages {
		span.Add(ctx, name, at, lengths[i])
		if chunk := at; i == decode {
			req.ChunkAt(chunk)
			for _, gap := range gaps {
				chunk = chunk.Add(gap)
				req.ChunkAt(chunk)
			}
		}
		at = at.Add(lengths[i])
	}
	return req
}
