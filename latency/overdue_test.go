package latency_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// hangIn starts n requests that stay in a stage, after a chunk if they stream.
func hangIn(rec *latency.Recorder, n int, op, stage string, stream bool) (hung []*span.Request) {
	for range n {
		ctx, req := rec.Start(context.Background(), op)
		span.Time(ctx, stage)
		if stream {
			req.Chunk()
		}
		hung = append(hung, req)
	}
	return hung
}

// stuckService has 100 good requests, 3 that have queued for 2 minutes and 2 streams silent for 1.
func stuckService(t *testing.T) (*latency.Recorder, []*span.Request) {
	t.Helper()
	rec := recorder(t, latency.Config{})
	for range 100 {
		rec.Observe(&span.Record{Op: "chat", Total: time.Millisecond})
	}
	queued, silent := hangIn(rec, 3, "chat", span.Queue, false), hangIn(rec, 2, "chat", span.Decode, true)
	time.Sleep(time.Minute)
	for _, req := range silent {
		for range 100 {
			req.Chunk()
		}
	}
	time.Sleep(time.Minute)
	hangIn(rec, 7, "chat", span.Queue, false) // these have only just begun
	return rec, append(queued, silent...)
}

func TestASnapshotSaysWhichRequestsAreOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, hung := stuckService(t)
		for _, snap := range []*latency.Snapshot{rec.Snapshot(), rec.Recent(), rec.Recent().Clone()} {
			assert.Equal(t, []latency.Overdue{
				{Op: "chat", Stage: span.Queue, Requests: 3, Oldest: 2 * time.Minute, LongestWait: 2 * time.Minute},
				{Op: "chat", Stage: span.Decode, MidStream: true, Requests: 2, Oldest: 2 * time.Minute, LongestWait: time.Minute},
			}, snap.Overdue)
			assert.False(t, snap.Met())
			for _, status := range snap.Objectives {
				assert.Equal(t, slo.Inconclusive, status.Verdict)
				assert.Equal(t, uint64(5), status.Overdue)
				assert.Equal(t, slo.Tally{Good: 100}, status.Binding())
			}
			assert.Regexp(t, `OVERDUE\D*5\b`, snap.String())
			assert.NotRegexp(t, `\bmet\b`, snap.String())
			encoded, err := json.Marshal(snap)
			require.NoError(t, err)
			assert.NotContains(t, string(encoded), `"met"`)
			assert.Contains(t, string(encoded), `"stage":"queue","mid_stream":false,"requests":3,"oldest_ms":120000`)
		}

		for _, req := range hung {
			req.Fail(context.DeadlineExceeded)
			req.End()
		}
		snap := rec.Snapshot()
		assert.Empty(t, snap.Overdue)
		assert.Equal(t, slo.Tally{Good: 100, Bad: 5}, snap.Objectives[0].Binding(), "each counts once, when it ends")
	})
}

func TestOverdueRequestsMergeAndAreStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, _ := stuckService(t)
		healthy, other := recorder(t, latency.Config{}), recorder(t, latency.Config{})
		healthy.Observe(&span.Record{Op: "chat"})
		hangIn(other, 4, "chat", span.Decode, true)
		time.Sleep(time.Minute)

		var forward, backward latency.Snapshot
		parts := []*latency.Snapshot{healthy.Snapshot(), stuck.Snapshot(), other.Snapshot()}
		for i := range parts {
			encoded, err := parts[i].MarshalBinary()
			require.NoError(t, err)
			var decoded latency.Snapshot
			require.NoError(t, decoded.UnmarshalBinary(encoded))
			assert.Equal(t, parts[i].Objectives, decoded.Objectives)
			require.NoError(t, forward.Merge(&decoded))
			require.NoError(t, backward.Merge(parts[len(parts)-1-i]))
		}
		assert.Equal(t, []latency.Overdue{
			{Op: "chat", Stage: span.Queue, Requests: 10, Oldest: 3 * time.Minute, LongestWait: 3 * time.Minute},
			{Op: "chat", Stage: span.Decode, MidStream: true, Requests: 6, Oldest: 3 * time.Minute, LongestWait: 2 * time.Minute},
		}, forward.Overdue)
		assert.Equal(t, forward.Overdue, backward.Overdue)
		assert.Equal(t, slo.Inconclusive, forward.Objectives[0].Verdict)
		assert.Equal(t, uint64(16), forward.Objectives[0].Overdue)
	})
}

func TestStoredOverdueRequestsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, _ := stuckService(t)
		want := rec.Snapshot()
		var got latency.Snapshot
		require.NoError(t, got.UnmarshalBinary(encoded(t, want)))
		assert.Equal(t, want.Overdue, got.Overdue)
		assert.Equal(t, want.Objectives, got.Objectives)
	})
}

func TestOverdueAmongManyInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{})
		hangIn(rec, 15_000, "chat", span.Queue, false)
		time.Sleep(time.Minute)
		all, _ := rec.Recent().Stuck()
		assert.Equal(t, uint64(15_000), all.Requests)
		assert.False(t, all.Estimated)

		// Later trouble is still seen once there are more than can be listed.
		hangIn(rec, 45_000, "chat", span.Queue, false)
		hangIn(rec, 20_000, "chat", span.Decode, true)
		time.Sleep(time.Minute)
		overdue := rec.Recent().Overdue
		require.Len(t, overdue, 2)
		assert.InEpsilon(t, 60_000, overdue[0].Requests, 0.1)
		assert.InEpsilon(t, 20_000, overdue[1].Requests, 0.15)
		assert.True(t, overdue[1].Estimated)
		assert.Less(t, len(rec.InFlight(80_000)), 18_500, "memory is bounded")
	})
}

func TestAFloodOfNamesAmongOverdueRequestsIsFolded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{})
		for i := range 1000 {
			hangIn(rec, 1, fmt.Sprint("op", i), span.Queue, false)
		}
		hangIn(rec, 50, "chat", span.Prefill, false)
		time.Sleep(time.Minute)
		snap := rec.Recent()
		all, _ := snap.Stuck()
		assert.Equal(t, uint64(1050), all.Requests)
		assert.Len(t, snap.Overdue, 65)
		assert.Equal(t, "chat", snap.Overdue[1].Op)
	})
}

func TestOverdueHoldsBackOnlyTheObjectivesThatPickIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := func(name, op string, calls bool) slo.Objective {
			return slo.Objective{Name: name, Op: op, Calls: calls, Measure: slo.Availability, Target: 0.99}
		}
		rec := recorder(t, latency.Config{
			Objectives:   []slo.Objective{up("chat", "chat", false), up("embed", "embed", false), up("calls", "", true)},
			OverdueAfter: time.Second,
		})
		rec.Observe(&span.Record{Op: "embed"})
		ctx, _ := rec.Start(t.Context(), "chat")
		span.StartCall(ctx, "upstream")
		time.Sleep(2 * time.Second)
		snap := rec.Recent()
		require.Len(t, snap.Overdue, 1, "the call is not listed beside its request")
		assert.Equal(t, uint64(1), snap.Overdue[0].Requests)
		for i, want := range []slo.Verdict{slo.Inconclusive, slo.Met, slo.Inconclusive} {
			assert.Equal(t, want, snap.Objectives[i].Verdict, snap.Objectives[i].Objective.Name)
		}
	})
}

func TestTheReportShowsFallbacksAndFailedDeferredWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := recorder(t, latency.Config{})
		gate, err := admit.New(admit.Config{Slots: 1})
		require.NoError(t, err)
		holder := gate.Enter(t.Context(), admit.P0)
		for i := range 20 {
			ctx, req := rec.Start(t.Context(), "chat")
			req.Fail(gate.Enter(ctx, []string{admit.P1, admit.P2}[i%2]).Do(admit.Work{
				Run:      func(context.Context) error { return assert.AnError },
				Fallback: func(context.Context) error { return nil },
				Done:     func(error) {},
			}))
			req.End()
		}
		holder.Release()
		require.NoError(t, gate.Shutdown(t.Context()))

		snap := rec.Snapshot()
		assert.Equal(t, [2]uint64{20, 20}, [2]uint64{snap.Rates.Arrivals, snap.Rates.OK})
		assert.Equal(t, slo.Tally{Good: 10, Bad: 10}, snap.Symptom(slo.Fallback))
		assert.Equal(t, slo.Tally{Bad: 10}, snap.Symptom(slo.DeferredFailed))
		assert.Regexp(t, `50%.*fallback.*100% of 10 deferred`, snap.String())
	})
}

func BenchmarkRecentWithTenThousandInFlight(b *testing.B) {
	rec := recorder(b, latency.Config{OverdueAfter: time.Nanosecond})
	hangIn(rec, 10_000, "chat", span.Decode, true)
	b.ReportAllocs()
	for b.Loop() {
		rec.Recent()
	}
}
