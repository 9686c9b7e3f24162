package engine_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// gpu returns an engine like an 8B model on one large GPU.
func gpu() *engine.Model {
	return &engine.Model{
		Step:     engine.StepTime{Base: 10 * ms, Per1kTokens: 20 * ms, Per1kPrefill: 40 * ms, Per1kContext: 80 * time.Microsecond},
		Limits:   engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048},
		Overhead: 8 * ms,
	}
}

// chat returns n Poisson arrivals with prompts of about 1,000 tokens and answers of about 200.
func chat(seed uint64, n int, qps float64) []engine.Request {
	random := rand.New(rand.NewPCG(seed, 0))
	requests := make([]engine.Request, n)
	var at time.Duration
	for i := range requests {
		at += nanos.FromSeconds(random.ExpFloat64() / qps)
		requests[i] = engine.Request{
			Start:        at,
			InputTokens:  1 + int(800*math.Exp(0.7*random.NormFloat64())),
			OutputTokens: 1 + int(170*math.Exp(0.6*random.NormFloat64())),
		}
	}
	return requests
}

// served returns the requests with the times that an engine gives them.
func served(tb testing.TB, truth *engine.Model, requests []engine.Request) []engine.Request {
	tb.Helper()
	requests, err := truth.Replay(requests)
	require.NoError(tb, err)
	return requests
}

func fit(tb testing.TB, requests []engine.Request, limits engine.Limits) *engine.Model {
	tb.Helper()
	model, err := engine.Fit(requests, limits)
	require.NoError(tb, err)
	return model
}

func doubts(m *engine.Model) []string {
	var kinds []string
	for _, d := range m.Doubts {
		kinds = append(kinds, d.Kind)
	}
	return slices.Compact(kinds)
}

func objective(name string, measure slo.Measure, budget time.Duration) slo.Objective {
	return slo.Objective{Name: name, Measure: measure, Budget: slo.Budget{Base: budget}, Target: 0.99}
}

func ask(objectives ...slo.Objective) engine.Question { return engine.Question{Objectives: objectives} }

// record hands requests to a sink as Records, in the order of their ends.
func record(sink span.Sink, origin time.Time, requests []engine.Request) {
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{sink}})
	byEnd := slices.SortedStableFunc(slices.Values(requests), func(a, b engine.Request) int { return cmp.Compare(a.LastToken, b.LastToken) })
	for _, r := range byEnd {
		ctx, req := tracer.StartAt(context.Background(), "chat", origin.Add(r.Start))
		if r.Held > 0 {
			span.Add(ctx, span.Queue, origin.Add(r.Start), r.Held)
		}
		if r.Shed {
			req.SetOutcome(span.Rejected)
			req.EndAt(origin.Add(r.Start))
			continue
		}
		req.SetInputTokens(r.InputTokens)
		req.SetOutputTokens(r.OutputTokens)
		req.SetCachedTokens(r.CachedTokens)
		if !r.Unstreamed {
			req.ChunkRange(origin.Add(r.FirstToken), origin.Add(r.LastToken), r.OutputTokens)
		}
		req.EndAt(origin.Add(r.LastToken))
	}
}
