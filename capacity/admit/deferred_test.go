package admit_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
)

// postpone defers work at a busy gate, as a caller would that then goes away.
func postpone(t *testing.T, gate *admit.Gate, run func(context.Context) error) (*admit.Ticket, <-chan error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	ticket := gate.Enter(ctx, admit.P2)
	defer ticket.Release()
	require.ErrorIs(t, ticket.Do(admit.Work{Run: run, Done: func(err error) { done <- err }}), admit.ErrDeferred)
	return ticket, done
}

func TestDeferredWorkOutlivesItsCallerAndYieldsToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1})
		holder := hold(t, gate)
		job, done := postpone(t, gate, func(ctx context.Context) error {
			assert.Equal(t, 1, gauges(gate)["slots_in_use"])
			return ctx.Err()
		})
		later := gate.Enter(t.Context(), admit.P2)
		assert.Equal(t, []int{1, 2}, positions(later, job))
		assert.Equal(t, map[string]int{"slots": 1, "slots_in_use": 1, "queue_depth": 1, "deferred_depth": 1}, gauges(gate))

		holder.Release()
		synctest.Wait()
		assert.Empty(t, done)
		later.Release()
		assert.NoError(t, <-done)
		assert.Zero(t, gauges(gate)["slots_in_use"])
	})
}

func TestDeferredWorkAlwaysCallsBack(t *testing.T) {
	for want, run := range map[string]func(context.Context) error{
		"broken":         func(context.Context) error { return errors.New("broken") },
		"panicked: boom": func(context.Context) error { panic("boom") },
		"exited":         func(context.Context) error { runtime.Goexit(); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := newGate(t, admit.Config{Slots: 1})
			holder := hold(t, gate)
			_, done := postpone(t, gate, run)
			holder.Release()
			assert.ErrorContains(t, <-done, want)
			assert.Zero(t, gauges(gate)["slots_in_use"])
		})
	}
}

func TestDeferredWorkIsBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1, Deferred: 1})
		hold(t, gate)
		_, done := postpone(t, gate, nothing)
		start := time.Now()
		err := gate.Enter(t.Context(), admit.P2).Do(admit.Work{Run: nothing, Done: func(error) { t.Error("called back") }})
		assert.ErrorIs(t, err, admit.ErrFull)
		assert.ErrorIs(t, <-done, admit.ErrExpired)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestShutdownWaitsForDeferredWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1})
		holder := hold(t, gate)
		_, done := postpone(t, gate, sleeps(time.Second))
		holder.Release()
		require.NoError(t, gate.Shutdown(t.Context()))
		assert.Len(t, done, 1)
		assert.False(t, gate.Ready())
		assert.ErrorIs(t, gate.Enter(t.Context(), admit.P0).Wait(), admit.ErrClosed)
		assert.NoError(t, gate.Shutdown(t.Context()))
	})
}

func TestShutdownCancelsDeferredWorkAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1})
		holder := hold(t, gate)
		_, running := postpone(t, gate, func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		_, waiting := postpone(t, gate, nothing)
		holder.Release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, gate.Shutdown(ctx), context.DeadlineExceeded)
		assert.ErrorIs(t, <-running, context.Canceled)
		assert.ErrorIs(t, <-waiting, context.Canceled)
	})
}
