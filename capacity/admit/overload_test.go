package admit_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const (
	overloadSlots  = 16
	overloadLength = 20 * time.Second
)

// chat runs the next request of a conversation workload. It is not streamed, which simulates faster.
func chat(server *latencytest.Model, traffic *latencytest.Workload) func(context.Context) error {
	req := traffic.Next()
	req.Stream = false
	return func(ctx context.Context) error { return server.Serve(ctx, req) }
}

// measureCapacity returns the QPS of the server when its slots are never idle.
func measureCapacity(t *testing.T) float64 {
	server, traffic := latencytest.Simulate(latencytest.Simulation{Slots: overloadSlots}), latencytest.Conversation(1)
	res, err := load.Run(t.Context(), load.Config{Concurrency: overloadSlots, Warmup: time.Second, Duration: overloadLength},
		func(ctx context.Context) error { return chat(server, traffic)(ctx) })
	require.NoError(t, err)
	return res.QPS
}

func TestAtTwiceTheCapacity(t *testing.T) {
	slow.Test(t)
	for _, tiers := range [][]string{{admit.P0}, {admit.P1}, {admit.P2}, {admit.P0, admit.P1, admit.P2}} {
		t.Run(fmt.Sprint(tiers), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				capacity := measureCapacity(t)
				server, traffic := latencytest.Simulate(latencytest.Simulation{Slots: overloadSlots}), latencytest.Conversation(1)
				gate := newGate(t, admit.Config{Slots: overloadSlots})
				rec, err := latency.New(latency.Config{})
				require.NoError(t, err)
				gate.RegisterGauges(rec.RegisterGauge)

				var served atomic.Int64 // by the server itself, while the load lasted
				end := time.Now().Add(overloadLength)
				cfg := load.Config{Schedule: load.Poisson(2*capacity, 1), Duration: overloadLength, Sinks: []span.Sink{rec}}
				res, err := load.Run(t.Context(), cfg, func(ctx context.Context) error {
					run := chat(server, traffic)
					return gate.Enter(ctx, tiers[load.Index(ctx)%len(tiers)]).Do(admit.Work{
						Run: func(ctx context.Context) error {
							err := run(ctx)
							if err == nil && time.Now().Before(end) {
								served.Add(1)
							}
							return err
						},
						Fallback: sleeps(20 * ms),
						Done:     func(error) {},
					})
				})
				require.NoError(t, err)
				require.NoError(t, gate.Shutdown(t.Context()))

				qps := float64(served.Load()) / overloadLength.Seconds()
				assert.Greater(t, qps, 0.9*capacity)
				assert.False(t, res.Overloaded)
				t.Logf("capacity %.1f QPS, offered %.1f, served %.1f (%.1f%%)", capacity, res.Offered, qps, 100*qps/capacity)

				// The queue time includes the server's own, so it would show any request let past the slots.
				snap, maxWait := rec.Snapshot(), map[string]time.Duration{admit.P0: 50 * ms, admit.P1: 200 * ms, admit.P2: 500 * ms}
				var shed uint64
				for _, class := range snap.Select("", "").Classes {
					assert.LessOrEqual(t, class.Queue.Max(), maxWait[class.Name[:2]], class.Name)
					assert.Contains(t, snap.String(), class.Name)
					shed += class.Outcomes[span.Rejected]
					t.Logf("%s: %d ok, %d rejected, longest wait %v", class.Name, class.Outcomes[span.OK], class.Outcomes[span.Rejected], class.Queue.Max())
				}
				assert.Equal(t, res.Outcomes[span.Rejected], shed)
				assert.Contains(t, snap.String(), fmt.Sprint(shed, " rejected"))
				availability, _ := snap.Status("availability")
				assert.Equal(t, slo.Missed, availability.Verdict)
				slots, _ := snap.Gauge("slots")
				assert.InDelta(t, overloadSlots, slots, 0)
			})
		})
	}
}
