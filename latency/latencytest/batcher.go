package latencytest

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/batching"
)

// A batcher runs a scheduler's steps against the clock. Each step sets a timer for its end, so an
// idle batcher has no goroutine and needs no closing.
type batcher struct {
	stepTime  func(batching.Step) time.Duration
	lookahead bool // each step is planned while the one before it runs, so an arrival misses one more

	mu        sync.Mutex
	scheduler batching.Scheduler
	members   map[int]*member // by the sequence's ID
	arrived   []*member       // those that the scheduler has not been told of, oldest first
	lastID    int
	timer     *time.Timer // nil while the engine is idle
	stepEnd   time.Time
}

// A member is one answer's sequence in the batch.
type member struct {
	batching.Sequence
	onToken func()        // called by the batcher for each token; may be nil
	awaited int           // the count of tokens that the answer is waiting for
	wake    chan struct{} // gets a value once that count is reached
}

// notWaiting is the value of member.awaited that no sequence reaches.
const notWaiting = math.MaxInt

func newBatcher(limits batching.Limits, stepTime func(batching.Step) time.Duration) *batcher {
	return &batcher{stepTime: stepTime, scheduler: batching.Scheduler{Limits: limits}, members: map[int]*member{}}
}

// join adds a sequence. An idle engine starts on it at once, and a busy one no sooner than its next step.
func (b *batcher) join(seq batching.Sequence, onToken func()) *member {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastID++
	seq.ID = b.lastID
	m := &member{Sequence: seq, onToken: onToken, awaited: notWaiting, wake: make(chan struct{}, 1)}
	b.members[m.ID] = m
	b.arrived = append(b.arrived, m)
	if b.timer == nil {
		b.stepEnd = time.Now()
		b.startStep()
	}
	return m
}

// leave takes a sequence out, finished or not, and returns the tokens that it produced.
func (b *batcher) leave(m *member) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.scheduler.Remove(&m.Sequence)
	delete(b.members, m.ID)
	b.arrived = slices.DeleteFunc(b.arrived, func(other *member) bool { return other == m })
	if len(b.members) == 0 && b.timer != nil && b.timer.Stop() {
		b.timer = nil
	}
	return m.Produced
}

// await waits until a sequence has produced so many tokens, or for 0 until a step has begun on it.
func (b *batcher) await(ctx context.Context, m *member, tokens int) error {
	b.mu.Lock()
	m.awaited = tokens
	m.wakeIfDue()
	b.mu.Unlock()
	select {
	case <-m.wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (m *member) wakeIfDue() {
	if m.Started && m.Produced >= m.awaited {
		m.awaited = notWaiting
		m.wake <- struct{}{}
	}
}

// startStep plans the next step, if there is work. Steps keep to a schedule, so that late timers do
// not add up over hundreds of tokens. The caller holds b.mu.
func (b *batcher) startStep() {
	if !b.lookahead || b.scheduler.Idle() {
		b.scheduleArrivals()
	}
	if b.scheduler.Idle() {
		b.timer = nil
		return
	}
	b.stepEnd = b.stepEnd.Add(b.stepTime(b.scheduler.Plan()))
	b.scheduleArrivals()
	for _, seq := range b.scheduler.Prefilling() {
		if seq.Produced == 0 {
			b.members[seq.ID].wakeIfDue()
		}
	}
	b.timer = time.AfterFunc(time.Until(b.stepEnd), b.endStep)
}

func (b *batcher) scheduleArrivals() {
	for _, m := range b.arrived {
		b.scheduler.Add(&m.Sequence)
	}
	b.arrived = nil
}

func (b *batcher) endStep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.scheduler.Finish(func(seq *batching.Sequence) {
		m := b.members[seq.ID]
		if m.onToken != nil {
			m.onToken()
		}
		m.wakeIfDue()
	})
	b.startStep()
}
