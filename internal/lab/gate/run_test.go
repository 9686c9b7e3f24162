package gate_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A guard lets work through to the engine, or refuses it.
type guard func(ctx context.Context, work func(context.Context) error) error

// A policy makes a guard for a service, inside a synctest bubble.
type policy func(*testing.T, service) guard

// wait is how long the fixed gates and failsafe-go let a request wait. It is what the adaptive gate
// comes to by default: the lowest tier's 500 ms, or a quarter of a budget that is less.
func (s service) wait() time.Duration {
	wait := 500 * ms
	for _, o := range s.objectives {
		if o.Measure != slo.TPOT {
			wait = min(wait, o.Budget.For(1000, 100)/4)
		}
	}
	return wait
}

func gate(t *testing.T, cfg admit.Config) guard {
	g, err := admit.New(cfg)
	require.NoError(t, err)
	return func(ctx context.Context, work func(context.Context) error) error {
		return g.Enter(ctx, "").Do(admit.Work{Run: work})
	}
}

func adaptive(t *testing.T, s service) guard { return gate(t, admit.Config{Objectives: s.objectives}) }

func fixed(slots int) policy {
	return func(t *testing.T, s service) guard {
		return gate(t, admit.Config{Slots: slots, Tiers: []admit.Tier{{Name: "all", MaxWait: s.wait()}}})
	}
}

func ungated(*testing.T, service) guard {
	return func(ctx context.Context, work func(context.Context) error) error { return work(ctx) }
}

// failsafe is failsafe-go's adaptive limiter with its defaults, and with the queue that its docs suggest.
// It takes no latency target.
func failsafe(_ *testing.T, s service) guard {
	limiter := adaptivelimiter.NewBuilder[struct{}]().WithQueueing(2, 3).Build()
	return func(ctx context.Context, work func(context.Context) error) error {
		waiting := span.Time(ctx, span.Queue)
		permit, err := limiter.AcquirePermitWithMaxWait(ctx, s.wait())
		waiting.End()
		if err != nil {
			return &admit.RefusedError{Reason: err}
		}
		defer permit.Record()
		return work(ctx)
	}
}

// A trial is Poisson traffic for a time, in fake time.
type trial struct {
	qps    float64
	length time.Duration
	seed   uint64

	promptsDoubleAt time.Duration // 0 means never
}

// An outcome is what became of a trial's requests.
type outcome struct {
	sent, rejected int
	goodEnds       []time.Duration // of the ok requests that missed no objective
}

// goodput returns the good requests a second that ended in a period.
func (o *outcome) goodput(from, to time.Duration) float64 {
	good := 0
	for _, end := range o.goodEnds {
		if end >= from && end < to {
			good++
		}
	}
	return float64(good) / (to - from).Seconds()
}

func (s service) good(rec *span.Record) bool {
	for _, o := range s.objectives {
		if o.Judge(rec).Verdict == slo.Missed {
			return false
		}
	}
	return rec.Outcome == span.OK
}

func (s service) run(t *testing.T, p policy, tr trial) *outcome {
	result := new(outcome)
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		start := time.Now()
		tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(rec *span.Record) {
			mu.Lock()
			defer mu.Unlock()
			if rec.Outcome == span.Rejected {
				result.rejected++
			} else if s.good(rec) {
				result.goodEnds = append(result.goodEnds, rec.EndTime().Sub(start))
			}
		})}})
		server := s.server
		server.Seed = tr.seed
		model, guard := latencytest.Simulate(server), p(t, s)
		next, rng := s.traffic(tr.seed), rand.New(rand.NewPCG(tr.seed, 7))
		var wg sync.WaitGroup
		for time.Since(start) < tr.length {
			req := next()
			if tr.promptsDoubleAt > 0 && time.Since(start) >= tr.promptsDoubleAt {
				req.InputTokens *= 2
			}
			result.sent++
			wg.Go(func() {
				ctx, request := tracer.Start(t.Context(), "chat")
				defer request.End()
				request.Fail(guard(ctx, func(ctx context.Context) error { return model.Serve(ctx, req) }))
			})
			time.Sleep(nanos.FromSeconds(rng.ExpFloat64() / tr.qps))
		}
		wg.Wait()
	})
	return result
}
