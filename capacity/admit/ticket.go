package admit

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// Ticket is one request's claim on a slot, from [Gate.Enter]. One goroutine calls Do or Wait;
// any may call Position, EstimatedWait and Release.
type Ticket struct {
	gate  *Gate
	tier  *Tier
	stage *span.Stage // the request's queue stage

	// Guarded by gate.mu.
	ctx         context.Context
	lane        *lane
	state       state
	err         error         // why it has no slot
	element     *list.Element // its place in lane.waiters, while it waits
	settled     chan struct{} // closed when the ticket leaves the queue
	deadline    time.Time
	granted     time.Time
	outranked   bool         // it was refused because higher tiers filled the queue
	deferred    bool         // a job owns the ticket
	class       string       // the tier's name, and whether it is a retry; it never changes once the ticket waits
	observation *observation // nil unless the gate is adaptive
}

// A state says where a Ticket is.
type state uint8

const (
	finished state = iota // refused, canceled or released
	waiting               // in a lane
	holding               // it has a slot
)

// Work is what a request does in each case. Only Run is required.
type Work struct {
	// Run does the work while it holds a slot.
	Run func(context.Context) error

	// Fallback takes the place of Run when the tier degrades. It holds no slot.
	Fallback func(context.Context) error

	// Done lets the tier defer. Run then runs on a new goroutine, with the values of the request's
	// context but not its deadline or cancellation. Done gets Run's error, its panic as an error,
	// or the reason why it never ran. It is called exactly when Do returns ErrDeferred.
	Done func(error)
}

// Do waits for a slot, runs the work and frees the slot, also on a panic. If the tier's wait
// runs out, it takes the tier's action. It returns the error of Run or Fallback,
// [ErrDeferred], a [*RefusedError] or the context's error. The last two become the request's
// outcome; the work's own error does only if the caller passes it to span.Request.Fail.
func (t *Ticket) Do(w Work) error {
	if w.Run == nil {
		t.Release()
		return errors.New("admit: Work.Run is nil")
	}
	ctx := t.ctx
	err := t.wait()
	switch {
	case err == nil:
		defer t.Release()
		return t.noteResult(w.Run(ctx))
	case t.callsFor(Degrade, err) && w.Fallback != nil:
		t.degrade(ctx, func() { err = w.Fallback(ctx) })
		return err
	case t.callsFor(Defer, err) && w.Done != nil:
		err = t.postpone(w.Run, w.Done)
		if err == nil {
			return ErrDeferred
		}
	}
	span.FromContext(ctx).Fail(err)
	return err
}

// Wait blocks until the request holds a slot, which the caller must [Ticket.Release]. Otherwise
// it returns a [*RefusedError] or the context's error. It never degrades or defers.
func (t *Ticket) Wait() error {
	err := t.wait()
	span.FromContext(t.ctx).Fail(err)
	return err
}

// Release gives up the slot or the place in the queue. It is safe to defer and to repeat,
// and leaves deferred work alone.
func (t *Ticket) Release() {
	t.gate.mu.Lock()
	if !t.deferred {
		t.gate.leave(t, context.Canceled)
	}
	t.gate.mu.Unlock()
	t.stage.End()
}

// Position returns the ticket's place in the queue, where 1 is next, and whether it is waiting.
// Arrivals of a higher tier move it back.
func (t *Ticket) Position() (int, bool) {
	position, _ := t.positionAndWait()
	return position, position > 0
}

// EstimatedWait returns how much longer the ticket can expect to wait, or 0 if it is not
// waiting: its position times the time that a slot has lately been held, over the slots.
func (t *Ticket) EstimatedWait() time.Duration {
	_, wait := t.positionAndWait()
	return wait
}

// positionAndWait returns Position and EstimatedWait as of one moment. Both are 0 unless t is waiting.
func (t *Ticket) positionAndWait() (position int, wait time.Duration) {
	g := t.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.state != waiting {
		return 0, 0
	}
	position = g.ahead(t.lane.rank + 1)
	for behind := t.element.Next(); behind != nil; behind = behind.Next() {
		position--
	}
	return position, g.estimateWait(position, time.Now())
}

// noteResult keeps the work's error, so that an adaptive gate does not take a quick failure for room.
func (t *Ticket) noteResult(err error) error {
	if err != nil && t.gate.adaptive != nil {
		t.gate.mu.Lock()
		t.observation.workErr = err
		t.gate.mu.Unlock()
	}
	return err
}

// wait is Wait without failing the request, which a fallback may yet save.
func (t *Ticket) wait() error {
	g := t.gate
	g.mu.Lock()
	queued := t.state == waiting
	settled, deadline, err := t.settled, t.deadline, t.err
	g.mu.Unlock()
	if settled == nil {
		return err // it never had to queue
	}
	defer t.stage.End()
	left := time.Until(deadline)
	if queued && left > 0 {
		timer := time.NewTimer(left)
		defer timer.Stop()
		select {
		case <-settled:
		case <-timer.C:
		case <-t.ctx.Done():
		}
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if err := t.ctx.Err(); err != nil {
		g.leave(t, err)
		return err
	}
	if t.state == waiting {
		g.refuse(t, ErrExpired, time.Now())
	}
	return t.err
}

// settle takes t out of the queue, if it is there, and wakes its waiter. It needs gate.mu.
func (t *Ticket) settle(s state, err error) {
	if t.state == waiting {
		t.lane.waiters.Remove(t.element)
		t.element = nil
		close(t.settled)
	}
	t.state, t.err = s, err
}

// callsFor reports whether a wait that ended with err calls for the action a.
func (t *Ticket) callsFor(a Action, err error) bool {
	return t.tier.Then == a && (errors.Is(err, ErrExpired) || errors.Is(err, ErrFull) && t.outranked)
}

// degrade runs a fallback and marks the request as degraded. It marks it both before and after, since
// the fallback may have a gate of its own, which sets the class too.
func (t *Ticket) degrade(ctx context.Context, fallback func()) {
	t.classify(ctx, gatemark.DegradedSuffix)
	defer t.classify(ctx, gatemark.DegradedSuffix)
	fallback()
}

// classify sets the class of the request in ctx to the ticket's, with a suffix.
func (t *Ticket) classify(ctx context.Context, suffix string) {
	span.FromContext(ctx).SetClass(t.class + suffix)
}
