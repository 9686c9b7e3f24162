package latency_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func TestAlertsWatchTheRecorder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, err := latency.New(latency.Config{})
		require.NoError(t, err)
		presets, err := rec.NewWatcher(alert.Config{})
		require.NoError(t, err)
		levels, err := rec.NewWatcher(alert.Config{Loads: alert.CapacityLevels(3), Percentiles: []alert.Percentile{}})
		require.NoError(t, err)
		go presets.Watch(t.Context(), nil)
		go levels.Watch(t.Context(), nil)

		for range 500 {
			_, req := rec.Start(context.Background(), "chat")
			time.Sleep(499 * time.Millisecond)
			req.End()
		}
		firing := func(w *alert.Watcher) (names []string) {
			for _, e := range w.Firing() {
				names = append(names, e.Name)
			}
			return names
		}
		assert.Equal(t, []string{"latency/fast_burn", "latency/medium_burn", "execution_p99", "latency/slow_burn"}, firing(presets))
		assert.Equal(t, []string{"latency/fast_burn", "latency/medium_burn", "latency/slow_burn", "capacity_60"}, firing(levels))

		for range 1000 {
			rec.Observe(&span.Record{})
		}
		time.Sleep(20 * time.Second)
		assert.Contains(t, firing(levels), "capacity_100", "whole Records count too")
	})
}

func TestAlertsRefusesBadInput(t *testing.T) {
	_, err := (*latency.Recorder)(nil).NewWatcher(alert.Config{})
	assert.ErrorContains(t, err, "nil Recorder")

	rec, err := latency.New(latency.Config{})
	require.NoError(t, err)
	_, err = rec.NewWatcher(alert.Config{Loads: alert.CapacityLevels(-1)})
	assert.ErrorContains(t, err, "QPS is -0.6")
}
