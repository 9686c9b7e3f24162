package latencytest

import (
	"context"
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/batching"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/sleep"
	"github.com/inferlat/inferlat/span"
)

// An answer is the state of one request while a Model serves it.
type answer struct {
	Script
	model        *Model
	name, token  string
	simulated    bool
	cachedTokens int

	preprocess, postprocess time.Duration
	loadedAt                time.Time // when the model's cold start ends

	emit    func() bool // gets each token, and returns false to stop; nil if nobody sees them
	onToken func()      // instead of emit: the batcher calls it for each token

	member *member   // its place in the batch, if the model batches
	due    time.Time // when the latest token was due, if the model does not batch
	sent   int       // the tokens produced so far

	queuedAt, startedAt, firstAt, lastAt time.Time
}

// markChunksOn records each token as a chunk. Where it can, it leaves that to the batcher, which
// spares a switch of goroutines for every token and so makes long simulations several times faster.
func (a *answer) markChunksOn(request *span.Request) {
	if a.model.batcher != nil && a.Stall == 0 && a.Err == nil {
		a.onToken = request.Chunk
		return
	}
	a.emit = func() bool {
		request.Chunk()
		return true
	}
}

// run plays the answer, and records its stages and token counts on the request in ctx.
func (a *answer) run(ctx context.Context) error {
	request := span.FromContext(ctx)
	request.Infer(span.Inferred{InputTokens: a.InputTokens, CachedTokens: a.cachedTokens})
	if err := pause(ctx, span.Preprocess, a.preprocess); err != nil {
		return err
	}
	err := a.generate(ctx)
	if err == nil || a.emit != nil || a.onToken != nil {
		request.Infer(span.Inferred{OutputTokens: a.sent})
	}
	if err != nil {
		return err
	}
	return pause(ctx, span.Postprocess, a.postprocess)
}

// generate is the part of an answer that waits for a slot and holds it.
func (a *answer) generate(ctx context.Context) error {
	// A batching model admits no request until it has loaded. In any other, a request waits for that in its slot.
	if a.model.batcher != nil {
		if err := a.awaitLoad(ctx); err != nil {
			return err
		}
	}
	if err := a.queue(ctx); err != nil {
		return err
	}
	defer a.release()
	if err := a.awaitLoad(ctx); err != nil {
		return err
	}

	prefill := span.Time(ctx, span.Prefill)
	a.due = time.Now()
	err := a.awaitTokens(ctx, 1, scaled(a.Prefill, float64(a.InputTokens)))
	prefill.End()
	if err != nil {
		return err
	}
	a.firstAt = time.Now()
	return a.decode(ctx)
}

func (a *answer) decode(ctx context.Context) error {
	if a.emit != nil && !a.emit() {
		return nil
	}
	defer span.Time(ctx, span.Decode).End()
	for a.sent < a.OutputTokens {
		tokens := a.nextStop() - a.sent
		if err := a.awaitTokens(ctx, tokens, scaled(a.Gap, float64(tokens))); err != nil {
			return err
		}
		if a.emit != nil && !a.emit() {
			return nil
		}
	}
	err := a.playFaults(ctx)
	a.lastAt = time.Now()
	return err
}

// nextStop returns the count of tokens at which the answer next has something to do. If nobody sees
// the tokens, one sleep does for all of them up to a stall or an error.
func (a *answer) nextStop() int {
	if a.emit != nil || a.sent == a.StallAfter || a.sent == a.ErrAfter {
		return a.sent + 1
	}
	stop := a.OutputTokens
	for _, fault := range []int{a.StallAfter, a.ErrAfter} {
		if fault > a.sent {
			stop = min(stop, fault)
		}
	}
	return stop
}

// queue waits for a slot, and holds it unless it returns an error.
func (a *answer) queue(ctx context.Context) error {
	defer span.Time(ctx, span.Queue).End()
	a.queuedAt = time.Now()
	if err := sleep.For(ctx, a.Queue); err != nil {
		return err
	}
	switch m := a.model; {
	case m.batcher != nil:
		a.member = m.batcher.join(batching.Sequence{Input: a.InputTokens, Cached: a.cachedTokens, Output: a.OutputTokens}, a.onToken)
		if err := m.batcher.await(ctx, a.member, 0); err != nil {
			a.release()
			return err
		}
	case m.slots != nil:
		select {
		case m.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	a.startedAt = time.Now()
	return nil
}

func (a *answer) release() {
	switch m := a.model; {
	case m.batcher != nil:
		produced := m.batcher.leave(a.member)
		if a.onToken != nil {
			a.sent = produced
		}
	case m.slots != nil:
		<-m.slots
	}
}

// awaitLoad waits out the model's cold start, if that has not ended.
func (a *answer) awaitLoad(ctx context.Context) error {
	if !a.loadedAt.After(time.Now()) {
		return nil
	}
	span.FromContext(ctx).MarkColdStart()
	return pause(ctx, "load", time.Until(a.loadedAt))
}

// awaitTokens waits for so many more tokens, which take d unless the model batches.
func (a *answer) awaitTokens(ctx context.Context, tokens int, d time.Duration) error {
	var err error
	switch {
	case a.member != nil:
		err = a.model.batcher.await(ctx, a.member, a.sent+tokens)
	case a.simulated:
		// The answer keeps to a schedule, so that late timers do not add up over hundreds of tokens.
		a.due = a.due.Add(d)
		err = sleep.For(ctx, time.Until(a.due))
	default:
		err = sleep.For(ctx, d)
	}
	if err == nil {
		err = a.playFaults(ctx)
	}
	if err == nil {
		a.sent += tokens
	}
	return err
}

// playFaults plays a stall or an error that is due before the next token.
func (a *answer) playFaults(ctx context.Context) error {
	if a.sent == a.StallAfter {
		a.due = a.due.Add(a.Stall)
		if err := sleep.For(ctx, a.Stall); err != nil {
			return err
		}
	}
	if a.sent == a.ErrAfter && a.Err != nil {
		return a.Err
	}
	return ctx.Err()
}

// pause spends d in a stage. A stage of no length is left out.
func pause(ctx context.Context, stage string, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	defer span.Time(ctx, stage).End()
	return sleep.For(ctx, d)
}

// scaled returns d x factor in whole nanoseconds. It stops at 146 years, so that the result can still be
// added to a clock.
func scaled(d time.Duration, factor float64) time.Duration {
	return min(nanos.Round(math.Trunc(float64(d)*factor)), 1<<62)
}
