package admit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// postpone moves a ticket whose wait ran out to the deferred lane. Unless it returns a
// refusal, a new goroutine waits for a slot, calls run and then calls done.
func (t *Ticket) postpone(run func(context.Context) error, done func(error)) error {
	request := t.ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	if err := t.gate.addJob(ctx, t, cancel); err != nil {
		cancel()
		return err
	}
	t.classify(request, gatemark.DeferredSuffix)
	// The request ends now and counts as ok, so the job is recorded as a call inside it.
	ctx, call := span.StartCall(ctx, gatemark.DeferredOp)
	waiting := span.Time(ctx, span.Queue)
	start := func(ctx context.Context) error {
		waiting.End()
		return run(ctx)
	}
	finish := func(err error) {
		if err != nil && ctx.Err() != nil {
			call.Fail(errCutOff)
		}
		call.Fail(err)
		call.End()
		done(err)
	}
	go t.runJob(ctx, start, finish)
	return nil
}

// errCutOff is the recorded error of a job that was canceled. Only a shutdown cancels a job, so its
// outcome must be an error, and not "canceled", which says that the caller left.
var errCutOff = errors.New("admit: a shutdown cut deferred work off")

// runJob waits for a slot and runs deferred work. It calls done exactly once, however run ends.
func (t *Ticket) runJob(ctx context.Context, run func(context.Context) error, done func(error)) {
	defer t.gate.removeJob(t)
	err := errors.New("admit: deferred work exited its goroutine")
	defer func() {
		// The caller's own recovery, such as net/http's, does not reach this goroutine.
		if p := recover(); p != nil {
			err = fmt.Errorf("admit: deferred work panicked: %v", p)
		}
		t.gate.mu.Lock()
		t.gate.leave(t, context.Canceled)
		t.gate.mu.Unlock()
		done(err)
	}()
	refusal := t.wait()
	if refusal != nil {
		err = refusal
		return
	}
	err = run(ctx)
}

// addJob queues t in the deferred lane under the job's own context, or returns a refusal.
func (g *Gate) addJob(ctx context.Context, t *Ticket, cancel context.CancelFunc) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	switch {
	case g.closed:
		g.refuse(t, ErrClosed, now)
		return t.err
	case g.deferredLane.waiters.Len() >= g.maxDeferred:
		g.refuse(t, ErrFull, now)
		return t.err
	}
	t.ctx = ctx
	t.lane = g.deferredLane
	t.deferred = true
	g.jobs[t] = cancel
	g.enqueue(t, now)
	g.dispatch(now)
	return nil
}

func (g *Gate) removeJob(t *Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	cancel := g.jobs[t]
	cancel()
	delete(g.jobs, t)
	if g.closed && len(g.jobs) == 0 {
		close(g.noJobs)
	}
}

// Shutdown closes the gate to new requests and waits until all deferred work has called back.
// If ctx ends first, it cancels that work and returns ctx's error. Requests that are running or
// queued carry on, and are their callers' to wait for.
func (g *Gate) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	if !g.closed && len(g.jobs) == 0 {
		close(g.noJobs)
	}
	g.closed = true
	g.mu.Unlock()

	select {
	case <-g.noJobs:
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.jobs) == 0 {
		return nil
	}
	for _, cancel := range g.jobs {
		cancel()
	}
	return ctx.Err()
}
