package load

import (
	"context"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/sleep"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// stageUnsent is the time from the planned send to the real one. It is not a queue stage, or an
// objective that leaves out queue time would forgive the stall that an open loop is there to show.
const stageUnsent = "unsent"

// A runner is one run in progress. Its offsets count from start, which is before the warm-up.
type runner struct {
	Config
	f                 func(context.Context) error
	start             time.Time
	evaluator         *slo.Evaluator
	tally             *tally
	warming, measured *span.Tracer

	mu             sync.Mutex
	sent, warmSent int // all requests so far, and those of the warm-up
}

func newRunner(cfg Config, f func(context.Context) error) (*runner, error) {
	evaluator, err := slo.NewEvaluator(slo.Config{Objectives: cfg.Objectives})
	if err != nil {
		return nil, err
	}
	r := &runner{Config: cfg, f: f, evaluator: evaluator, start: time.Now()}
	r.tally = newTally(cfg, r.start.Add(cfg.Warmup))
	r.warming = span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(r.tally.observeWarmup)}})
	r.measured = span.NewTracer(span.Config{Sinks: append([]span.Sink{r.tally, evaluator}, cfg.Sinks...)})
	return r, nil
}

// result sums up a run whose requests have all ended. Stuck requests of the warm-up join the
// measured ones first, so that no objective or sink takes the run for a healthy one.
func (r *runner) result() *Result {
	for _, rec := range r.tally.findStuck() {
		r.evaluator.Observe(rec)
		for _, sink := range r.Sinks {
			if sink != nil {
				sink.Observe(rec)
			}
		}
	}
	return r.tally.result(r.evaluator.Results())
}

// claim returns the index of a request to be sent at an offset, unless the run is over.
func (r *runner) claim(at time.Duration) (index int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case at < r.Warmup:
		r.warmSent++
	case r.Requests > 0 && r.sent-r.warmSent >= r.Requests, r.Duration > 0 && at-r.Warmup >= r.Duration:
		r.tally.stoppedAt(at - r.Warmup)
		return 0, false
	}
	r.sent++
	return r.sent - 1, true
}

func (r *runner) closedLoop(ctx context.Context) {
	var workers sync.WaitGroup
	for range r.Concurrency {
		workers.Go(func() {
			for ctx.Err() == nil {
				at := time.Since(r.start)
				index, ok := r.claim(at)
				if !ok {
					return
				}
				r.send(ctx, index, at, at)
			}
		})
	}
	workers.Wait()
}

func (r *runner) openLoop(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	inFlight := make(chan struct{}, r.Concurrency)
	var unblocked time.Duration // when a send last stopped waiting for room under Concurrency
	for planned := range r.sends() {
		index, ok := r.claim(planned)
		if !ok {
			return
		}
		if err := sleep.For(ctx, planned-time.Since(r.start)); err != nil {
			return
		}
		select {
		case inFlight <- struct{}{}:
		default:
			select {
			case inFlight <- struct{}{}:
				unblocked = time.Since(r.start)
			case <-ctx.Done():
				return
			}
		}
		possible := max(planned, unblocked)
		calls.Go(func() {
			defer func() { <-inFlight }()
			r.send(ctx, index, planned, possible)
		})
	}
}

// send makes one request. It was due at the offset planned, and Concurrency left room for it at possible.
func (r *runner) send(run context.Context, index int, planned, possible time.Duration) {
	now := time.Since(r.start)
	start := r.start.Add(planned)
	tracer := r.warming
	if planned >= r.Warmup {
		tracer = r.measured
		r.tally.sending(possible > planned, now-possible)
	}
	ctx, cancel := context.WithDeadline(context.WithValue(run, indexKey{}, index), start.Add(r.Timeout))
	defer cancel()
	ctx, req := tracer.StartAt(ctx, r.Op, start)
	defer req.End()
	if now-planned > time.Millisecond {
		span.Add(ctx, stageUnsent, start, now-planned)
	}
	err := ctx.Err()
	if err == nil {
		err = r.f(ctx)
	}
	if err != nil && run.Err() != nil {
		err = context.Canceled // the run's own deadline is no fault of the server
	}
	req.Fail(err)
}
