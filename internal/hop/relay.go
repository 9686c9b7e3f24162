package hop

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A Relay times the waits between a served request's calls and its client. It is a context, so
// that the calls can find it: set Context, and start the request from the Relay. Any number of
// goroutines may use it.
type Relay struct {
	context.Context
	request span.Request // the one that was started from it

	waits atomic.Pointer[relayWaits] // nil until needed, which for most requests is never
}

type relayWaits struct {
	sync.Mutex
	heldSince time.Time // when the oldest chunk that has not been passed on was received
	hold      waitLog   // from receiving a chunk to passing it on
	client    waitLog   // in writes that the client kept waiting
}

type relayKey struct{}

// Value implements [context.Context].
func (r *Relay) Value(key any) any {
	if _, ok := key.(relayKey); ok {
		return r
	}
	return r.Context.Value(key)
}

// RoomForRequest lets a span.Tracer keep the request that it starts from r inside r, which saves an allocation.
func (r *Relay) RoomForRequest() *span.Request { return &r.request }

// String keeps fmt from reading fields that other goroutines may be changing.
func (r *Relay) String() string {
	if s, ok := r.Context.(fmt.Stringer); ok {
		return s.String()
	}
	return fmt.Sprintf("%T", r.Context)
}

// lock returns the waits locked, and makes them if need be.
func (r *Relay) lock() *relayWaits {
	if r.waits.Load() == nil {
		r.waits.CompareAndSwap(nil, new(relayWaits))
	}
	w := r.waits.Load()
	w.Lock()
	return w
}

// received notes a chunk from a call. The first of a call starts afresh: what an earlier call
// produced and the handler never passed on, such as a tool call, was not held back.
func (r *Relay) received(t time.Time, first bool) {
	if r == nil {
		return
	}
	w := r.lock()
	defer w.Unlock()
	if first || w.heldSince.IsZero() {
		w.heldSince = t
	}
}

// Waits reports whether a call has received a chunk or a write has blocked, so that there may be waits.
func (r *Relay) Waits() bool { return r.waits.Load() != nil }

// Released notes that chunks were handed to the client's connection at t.
func (r *Relay) Released(t time.Time) {
	if !r.Waits() {
		return
	}
	w := r.lock()
	defer w.Unlock()
	if !w.heldSince.IsZero() {
		w.hold.add(w.heldSince, t)
		w.heldSince = time.Time{}
	}
}

// Blocked notes a write to the client that lasted between two times.
func (r *Relay) Blocked(from, to time.Time) {
	if to.Sub(from) >= ShortestWait {
		w := r.lock()
		defer w.Unlock()
		w.client.add(from, to)
	}
}

// AddStages adds the waits to the request in ctx. Call it last: of two stages that start
// together the later added gets the time, and an engine's decoding starts with the first hold.
func (r *Relay) AddStages(ctx context.Context) {
	if !r.Waits() {
		return
	}
	w := r.lock()
	defer w.Unlock()
	w.hold.addStages(ctx, span.Hold)
	w.client.addStages(ctx, span.Client)
}

const (
	// ShortestWait is the shortest wait that is recorded. Less is the ordinary cost of passing a chunk on.
	ShortestWait = time.Millisecond

	// stagesPerDoubling is how many stages a waitLog makes before it doubles their least length.
	stagesPerDoubling = 12
)

// A waitLog keeps any number of waits as few stages, and loses none of their time. Waits are
// added up until they reach a length that doubles every 12 stages, so a day of waiting makes 280 stages.
type waitLog struct {
	stages []wait
	pooled wait // the sum of the waits that are in no stage yet, with the end of the last
}

type wait struct {
	end    time.Time
	length time.Duration
}

func (l *waitLog) add(from, to time.Time) {
	d := to.Sub(from)
	if d < ShortestWait {
		return
	}
	l.pooled = wait{end: to, length: l.pooled.length + d}
	if l.pooled.length>>(len(l.stages)/stagesPerDoubling) >= ShortestWait {
		l.stages = append(l.stages, l.pooled)
		l.pooled = wait{}
	}
}

func (l *waitLog) addStages(ctx context.Context, name string) {
	for _, w := range append(l.stages, l.pooled) {
		if w.length > 0 {
			span.Add(ctx, name, w.end.Add(-w.length), w.length)
		}
	}
}
