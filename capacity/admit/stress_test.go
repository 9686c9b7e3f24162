package admit_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
)

// slotWatch checks each start of work against the slots, without asking the gate.
type slotWatch struct {
	mu      sync.Mutex
	running int
	slots   int
	allowed int // the most slots that there have been in this instant
	over    int
	full    int
}

func (w *slotWatch) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running++
	if w.running > w.allowed {
		w.over++
	} else if w.running == w.slots {
		w.full++
	}
}

func (w *slotWatch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running--
}

// resize races with the requests of the same instant, which may see either size. Fake time moves
// on only when all that were granted a slot have begun, and from then on the new size binds.
func (w *slotWatch) resize(gate *admit.Gate, slots int) error {
	w.mu.Lock()
	w.slots, w.allowed = slots, max(w.slots, slots)
	w.mu.Unlock()
	err := gate.Resize(slots)
	time.Sleep(ms / 2)
	w.mu.Lock()
	w.allowed = slots
	w.mu.Unlock()
	time.Sleep(ms / 2)
	return err
}

// Every time is a whole millisecond, so that grants, cancels, expiries and resizes keep colliding.
func TestRandomCancelsPanicsAndResizesNeverExceedOrLeakASlot(t *testing.T) {
	const callers, each = 40, 2500
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 8, Deferred: 8, DeferredWait: 10 * ms, Tiers: []admit.Tier{
			{Name: admit.P0, MaxWait: ms}, {Name: admit.P1, MaxWait: 2 * ms, Then: admit.Degrade}, {Name: admit.P2, MaxWait: 3 * ms, Then: admit.Defer},
		}})
		watch := &slotWatch{slots: 8, allowed: 8}
		var ran, panicked, degraded, deferred, calledBack, refused, canceled atomic.Int64

		request := func(rng *rand.Rand) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if rng.IntN(4) == 0 {
				go func(after time.Duration) {
					time.Sleep(after)
					cancel()
				}(time.Duration(rng.IntN(3)) * ms)
			}
			takes, panics := time.Duration(rng.IntN(4))*ms, rng.IntN(10) == 0
			ticket := gate.Enter(ctx, admit.DefaultTiers()[rng.IntN(3)].Name)
			if rng.IntN(2) == 0 {
				defer ticket.Release()
			}
			defer func() {
				if recover() != nil {
					panicked.Add(1)
				}
			}()
			ticket.Position()
			errDegraded := errors.New("degraded")
			err := ticket.Do(admit.Work{
				Run: func(context.Context) error {
					watch.begin()
					defer watch.end()
					time.Sleep(takes)
					if panics {
						panic("boom")
					}
					return nil
				},
				Fallback: func(context.Context) error { return errDegraded },
				Done:     func(error) { calledBack.Add(1) },
			})
			for kind, count := range map[error]*atomic.Int64{
				nil: &ran, errDegraded: &degraded, admit.ErrDeferred: &deferred, context.Canceled: &canceled,
				admit.ErrFull: &refused, admit.ErrExpired: &refused,
			} {
				if errors.Is(err, kind) {
					count.Add(1)
				}
			}
		}

		var requests, resizer sync.WaitGroup
		var finished atomic.Bool
		resizer.Go(func() {
			for rng := rand.New(rand.NewPCG(1, 0)); !finished.Load(); time.Sleep(time.Duration(rng.IntN(10)) * ms) {
				assert.NoError(t, watch.resize(gate, 1+rng.IntN(16)))
			}
		})
		for i := range callers {
			requests.Go(func() {
				rng := rand.New(rand.NewPCG(2, uint64(i)))
				for range each {
					request(rng)
					time.Sleep(time.Duration(rng.IntN(4)) * ms)
				}
			})
		}
		requests.Wait()
		finished.Store(true)
		resizer.Wait()
		time.Sleep(time.Second)

		var total int64
		for name, count := range map[string]*atomic.Int64{
			"ran": &ran, "panicked": &panicked, "degraded": &degraded, "deferred": &deferred, "refused": &refused, "canceled": &canceled,
		} {
			assert.Greater(t, count.Load(), int64(1000), name)
			total += count.Load()
		}
		assert.Equal(t, int64(callers*each), total)
		assert.Equal(t, deferred.Load(), calledBack.Load())
		assert.Zero(t, watch.over)
		assert.Greater(t, watch.full, 1000, "the limit must be reached for the test to mean anything")

		require.NoError(t, gate.Resize(3))
		assert.Equal(t, map[string]int{"slots": 3, "slots_in_use": 0, "queue_depth": 0, "deferred_depth": 0}, gauges(gate))
		assert.Equal(t, []int{0, 0, 0, 1}, positions(hold(t, gate), hold(t, gate), hold(t, gate), gate.Enter(t.Context(), "")))
		assert.NoError(t, gate.Shutdown(t.Context()))
	})
}
