package admit_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

func newGate(tb testing.TB, cfg admit.Config) *admit.Gate {
	tb.Helper()
	gate, err := admit.New(cfg)
	require.NoError(tb, err)
	return gate
}

// hold takes a free slot.
func hold(t *testing.T, gate *admit.Gate) *admit.Ticket {
	t.Helper()
	ticket := gate.Enter(t.Context(), admit.P0)
	require.NoError(t, ticket.Wait())
	return ticket
}

func gauges(gate *admit.Gate) map[string]int {
	values := map[string]int{}
	gate.RegisterGauges(func(name string, read func() float64) { values[name] = int(read()) })
	return values
}

func positions(tickets ...*admit.Ticket) (places []int) {
	for _, ticket := range tickets {
		place, _ := ticket.Position()
		places = append(places, place)
	}
	return places
}

// record runs f as one request. It passes over the call of a deferred job, which ends on another goroutine.
func record(ctx context.Context, f func(context.Context)) (rec *span.Record) {
	keep := span.SinkFunc(func(r *span.Record) {
		if !r.Nested {
			rec = r.Clone()
		}
	})
	ctx, req := span.NewTracer(span.Config{Sinks: []span.Sink{keep}}).Start(ctx, "chat")
	f(ctx)
	req.End()
	return rec
}

func queued(rec *span.Record) time.Duration {
	d, _ := rec.StageTime(span.Queue)
	return d
}

func nothing(context.Context) error { return nil }

func sleeps(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

func TestSlotsThenTwiceAsManyWaitThenRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 2})
		var tickets []*admit.Ticket
		for range 7 {
			tickets = append(tickets, gate.Enter(t.Context(), admit.P1))
		}
		assert.Equal(t, []int{0, 0, 1, 2, 3, 4, 0}, positions(tickets...))
		assert.Equal(t, map[string]int{"slots": 2, "slots_in_use": 2, "queue_depth": 4, "deferred_depth": 0}, gauges(gate))
		assert.ErrorIs(t, tickets[6].Do(admit.Work{Run: nothing, Fallback: nothing}), admit.ErrFull)

		tickets[0].Release()
		assert.NoError(t, tickets[2].Wait())
		assert.Equal(t, []int{1, 2, 3}, positions(tickets[3:6]...))
	})
}

func TestNoQueue(t *testing.T) {
	gate := newGate(t, admit.Config{Slots: 1, Queue: -1})
	hold(t, gate)
	assert.ErrorIs(t, gate.Enter(t.Context(), admit.P1).Do(admit.Work{Run: nothing, Fallback: nothing}), admit.ErrFull)
}

func TestAHolderThatPanicsOrReleasesTwiceLetsInExactlyOne(t *testing.T) {
	for name, finish := range map[string]func(*admit.Ticket){
		"panic": func(holder *admit.Ticket) {
			assert.PanicsWithValue(t, "boom", func() {
				_ = holder.Do(admit.Work{Run: func(context.Context) error { panic("boom") }})
			})
		},
		"twice": func(holder *admit.Ticket) {
			holder.Release()
			holder.Release()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := newGate(t, admit.Config{Slots: 1})
				holder, first, second := gate.Enter(t.Context(), ""), gate.Enter(t.Context(), ""), gate.Enter(t.Context(), "")
				finish(holder)
				assert.NoError(t, first.Wait())
				assert.ErrorIs(t, second.Wait(), admit.ErrExpired)
				assert.Equal(t, 1, gauges(gate)["slots_in_use"])
			})
		})
	}
}

func TestCancelAtTheHeadOfTheQueue(t *testing.T) {
	for _, order := range []string{"noticed first", "released first", "granted first"} {
		t.Run(order, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := newGate(t, admit.Config{Slots: 1})
				holder := hold(t, gate)
				ctx, cancel := context.WithCancel(t.Context())
				var next *admit.Ticket
				rec := record(ctx, func(ctx context.Context) {
					head := gate.Enter(ctx, admit.P1)
					next = gate.Enter(t.Context(), admit.P1)
					time.Sleep(30 * ms)
					if order == "granted first" {
						holder.Release()
					}
					cancel()
					if order == "released first" {
						holder.Release()
					}
					assert.ErrorIs(t, head.Wait(), context.Canceled)
					holder.Release()
				})
				assert.NoError(t, next.Wait())
				assert.Equal(t, 1, gauges(gate)["slots_in_use"])
				assert.Equal(t, span.Canceled, rec.Outcome)
				assert.Equal(t, 30*ms, queued(rec))
			})
		})
	}
}

func TestACanceledContextTakesNoSlot(t *testing.T) {
	gate := newGate(t, admit.Config{Slots: 1})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	ticket := gate.Enter(ctx, admit.P0)
	assert.Zero(t, gauges(gate)["slots_in_use"])
	assert.ErrorIs(t, ticket.Wait(), context.Canceled)
}

func TestHigherTiersGoFirstAndTakeTheLowestPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1, Queue: 3})
		holder := hold(t, gate)
		low, unknown, mid := gate.Enter(t.Context(), admit.P2), gate.Enter(t.Context(), "gold"), gate.Enter(t.Context(), admit.P1)
		assert.Equal(t, []int{1, 2, 3}, positions(mid, low, unknown))
		top := gate.Enter(t.Context(), admit.P0)
		assert.Equal(t, []int{1, 2, 3, 0}, positions(top, mid, low, unknown))
		assert.ErrorIs(t, unknown.Wait(), admit.ErrFull)
		for _, next := range []*admit.Ticket{top, mid, low} {
			holder.Release()
			require.NoError(t, next.Wait())
			holder = next
		}
	})
}

func TestTiers(t *testing.T) {
	all := admit.Work{Run: sleeps(10 * ms), Fallback: sleeps(3 * ms), Done: func(error) {}}
	bare := admit.Work{Run: all.Run}
	for _, tc := range []struct {
		tier         string
		work         admit.Work
		busy         time.Duration
		err          error
		class        string
		outcome      span.Outcome
		queue, total time.Duration
	}{
		{admit.P0, all, 49 * ms, nil, "P0", span.OK, 49 * ms, 59 * ms},
		{admit.P0, all, 51 * ms, admit.ErrExpired, "P0", span.Rejected, 50 * ms, 50 * ms},
		{admit.P1, all, 199 * ms, nil, "P1", span.OK, 199 * ms, 209 * ms},
		{admit.P1, all, 201 * ms, nil, "P1/degraded", span.OK, 200 * ms, 203 * ms},
		{admit.P1, bare, 201 * ms, admit.ErrExpired, "P1", span.Rejected, 200 * ms, 200 * ms},
		{admit.P2, all, 499 * ms, nil, "P2", span.OK, 499 * ms, 509 * ms},
		{admit.P2, all, 501 * ms, admit.ErrDeferred, "P2/deferred", span.OK, 500 * ms, 500 * ms},
		{admit.P2, bare, 501 * ms, admit.ErrExpired, "P2", span.Rejected, 500 * ms, 500 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := newGate(t, admit.Config{Slots: 1})
			time.AfterFunc(tc.busy, hold(t, gate).Release)
			rec := record(t.Context(), func(ctx context.Context) {
				err := gate.Enter(ctx, tc.tier).Do(tc.work)
				assert.ErrorIs(t, err, tc.err)
				span.FromContext(ctx).Fail(err)
			})
			assert.Equal(t, tc.class, rec.Class)
			assert.Equal(t, tc.outcome, rec.Outcome, tc.class)
			assert.Equal(t, []time.Duration{tc.queue, tc.total}, []time.Duration{queued(rec), rec.Total}, tc.class)
			time.Sleep(time.Second)
			assert.Zero(t, gauges(gate)["slots_in_use"])
		})
	}
}

// With two callers at the top the low request waits out its time; with more, they crowd it out.
func TestEndlessTopTrafficLeavesALowRequestItsFallback(t *testing.T) {
	for _, callers := range []int{2, 3, 10} {
		for _, arrives := range []time.Duration{0, 105 * ms} {
			synctest.Test(t, func(t *testing.T) {
				gate := newGate(t, admit.Config{Slots: 1})
				time.AfterFunc(5*ms, hold(t, gate).Release)
				ctx, stop := context.WithCancel(t.Context())
				var top sync.WaitGroup
				for range callers {
					top.Go(func() {
						for time.Sleep(ms); ctx.Err() == nil; time.Sleep(ms) {
							_ = gate.Enter(ctx, admit.P0).Do(admit.Work{Run: sleeps(10 * ms)})
						}
					})
				}
				time.Sleep(arrives)
				rec := record(ctx, func(ctx context.Context) {
					assert.NoError(t, gate.Enter(ctx, admit.P1).Do(admit.Work{Run: nothing, Fallback: nothing}))
				})
				assert.Equal(t, "P1/degraded", rec.Class)
				assert.LessOrEqual(t, rec.Total, 200*ms)
				stop()
				top.Wait()
			})
		}
	}
}

func TestEstimatedWaitComesTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 2, Tiers: []admit.Tier{{Name: "all", MaxWait: time.Minute}}})
		work := admit.Work{Run: sleeps(100 * ms)}
		require.NoError(t, gate.Enter(t.Context(), "").Do(work))
		var wg sync.WaitGroup
		for i, want := range []time.Duration{0, 0, 50 * ms, 100 * ms, 150 * ms, 200 * ms} {
			if i == 1 {
				time.Sleep(50 * ms) // so that a slot comes free every 50 ms
			}
			wg.Go(func() {
				rec := record(t.Context(), func(ctx context.Context) {
					ticket := gate.Enter(ctx, "")
					assert.Equal(t, want, ticket.EstimatedWait())
					assert.NoError(t, ticket.Do(work))
				})
				assert.Equal(t, want, queued(rec))
			})
			synctest.Wait()
		}
		var refusal *admit.RefusedError
		require.ErrorAs(t, gate.Enter(t.Context(), "").Wait(), &refusal)
		assert.Equal(t, 250*ms, refusal.EstimatedWait)
		assert.ErrorIs(t, refusal, admit.ErrFull)
		assert.ErrorContains(t, refusal, "250ms")
		wg.Wait()
	})
}

func TestEstimatedWaitGrowsDuringAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1})
		require.NoError(t, gate.Enter(t.Context(), "").Do(admit.Work{Run: sleeps(ms)}))
		hold(t, gate)
		time.Sleep(time.Minute)
		assert.Equal(t, time.Minute, gate.Enter(t.Context(), "").EstimatedWait())
	})
}

func TestClosedUntilWarmAndThenStaysOpen(t *testing.T) {
	hitRate := 0.5
	gate := newGate(t, admit.Config{Slots: 1, Ready: func() bool { return hitRate > 0.92 }})
	assert.False(t, gate.Ready())
	rec := record(t.Context(), func(ctx context.Context) { assert.ErrorIs(t, gate.Enter(ctx, admit.P0).Wait(), admit.ErrClosed) })
	assert.Equal(t, span.Rejected, rec.Outcome)

	hitRate = 0.93
	hold(t, gate).Release()
	hitRate = 0.5
	assert.True(t, gate.Ready())
}

func TestResize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, admit.Config{Slots: 1})
		first, second, third := hold(t, gate), gate.Enter(t.Context(), ""), gate.Enter(t.Context(), "")
		require.NoError(t, gate.Resize(2))
		assert.NoError(t, second.Wait())
		assert.Equal(t, []int{1, 2, 3}, positions(third, gate.Enter(t.Context(), ""), gate.Enter(t.Context(), "")), "the queue grows too")

		require.NoError(t, gate.Resize(1))
		first.Release()
		assert.Equal(t, []int{1}, positions(third), "one is still running")
		second.Release()
		assert.NoError(t, third.Wait())
		assert.Regexp(t, `\b0 slots.* 1 to 1000000`, gate.Resize(0))
	})
}

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]admit.Config{
		"0 slots":              {},
		"Deferred is -1":       {Slots: 1, Deferred: -1},
		"DeferredWait is -1ns": {Slots: 1, DeferredWait: -1},
		"Tiers[0]":             {Slots: 1, Tiers: []admit.Tier{{MaxWait: 1}}},
		`named "a"`:            {Slots: 1, Tiers: []admit.Tier{{Name: "a", MaxWait: 1}, {Name: "a", MaxWait: 1}}},
		`"a" has MaxWait 0s`:   {Slots: 1, Tiers: []admit.Tier{{Name: "a"}}},
		`"a" has action 3`:     {Slots: 1, Tiers: []admit.Tier{{Name: "a", MaxWait: 1, Then: 3}}},
	} {
		_, err := admit.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func BenchmarkGate(b *testing.B) {
	work := admit.Work{Run: nothing}
	b.Run("free slot", func(b *testing.B) {
		gate := newGate(b, admit.Config{Slots: 16})
		for b.Loop() {
			_ = gate.Enter(b.Context(), admit.P1).Do(work)
		}
	})
	b.Run("through a queue of 32", func(b *testing.B) {
		gate := newGate(b, admit.Config{Slots: 16})
		var tickets [48]*admit.Ticket
		for i := range tickets {
			tickets[i] = gate.Enter(b.Context(), admit.P2)
		}
		for i := 0; b.Loop(); i = (i + 1) % len(tickets) {
			_ = tickets[i].Do(work)
			tickets[i] = gate.Enter(b.Context(), admit.P2)
		}
	})
}

func TestWorkWithoutRunIsAnErrorAndHoldsNoSlot(t *testing.T) {
	gate, err := admit.New(admit.Config{Slots: 1})
	require.NoError(t, err)
	require.ErrorContains(t, gate.Enter(t.Context(), "").Do(admit.Work{}), "Run is nil")
	assert.NoError(t, gate.Enter(t.Context(), admit.P0).Wait())
}
