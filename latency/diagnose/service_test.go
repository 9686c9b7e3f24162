package diagnose_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// A service is the simulated model server under Poisson load, in fake time.
type service struct {
	latencytest.Simulation
	objectives []slo.Objective // nil for the defaults
	requests   int
	qps        float64
	seed       uint64

	rate  func(i int) float64                                                            // multiplies qps; may be nil
	even  bool                                                                           // arrivals are evenly spaced
	shape func(i int, req *latencytest.Request)                                          // edits a request; may be nil
	serve func(ctx context.Context, s *latencytest.Model, req latencytest.Request) error // wraps the server; may be nil
}

// records runs the service and returns every request.
func (s service) records(t *testing.T) (all []*span.Record) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
			mu.Lock()
			defer mu.Unlock()
			all = append(all, r.Clone())
		})}})
		server, workload, rng := latencytest.Simulate(s.Simulation), latencytest.Conversation(s.seed), rand.New(rand.NewPCG(s.seed, 3))
		serve := s.serve
		if serve == nil {
			serve = func(ctx context.Context, s *latencytest.Model, req latencytest.Request) error {
				return s.Serve(ctx, req)
			}
		}
		var wg sync.WaitGroup
		for i := range s.requests {
			req, gap := workload.Next(), rng.ExpFloat64()
			if s.even {
				gap = 1
			}
			if s.rate != nil {
				gap /= s.rate(i)
			}
			if s.shape != nil {
				s.shape(i, &req)
			}
			time.Sleep(nanos.FromSeconds(gap / s.qps))
			wg.Go(func() {
				ctx, r := tracer.Start(t.Context(), "chat")
				defer r.End()
				r.Fail(serve(ctx, server, req))
			})
		}
		wg.Wait()
	})
	return all
}

func (s service) run(t *testing.T) *latency.Snapshot {
	t.Helper()
	return snapshotOf(t, s.objectives, s.records(t))
}

func newRecorder(tb testing.TB, objectives []slo.Objective) *latency.Recorder {
	tb.Helper()
	rec, err := latency.New(latency.Config{Objectives: objectives})
	require.NoError(tb, err)
	return rec
}

// snapshotOf draws a new sample each time.
func snapshotOf(tb testing.TB, objectives []slo.Objective, records []*span.Record) *latency.Snapshot {
	tb.Helper()
	rec := newRecorder(tb, objectives)
	for _, r := range records {
		rec.Observe(r)
	}
	return rec.Snapshot()
}

// unstreamed and brief keep a run cheap: each streamed token is a timer.
func unstreamed(_ int, req *latencytest.Request) { req.Stream = false }
func brief(_ int, req *latencytest.Request)      { req.OutputTokens = 1 + req.OutputTokens/10 }

func rules(findings []diagnose.Finding) (list []diagnose.Rule) {
	for _, f := range findings {
		list = append(list, f.Rule)
	}
	return list
}
