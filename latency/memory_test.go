//go:build !race

// The race detector changes what is allocated, and makes pools drop things.

package latency_test

import (
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/latency"
)

func TestRequestAllocatesOnce(t *testing.T) {
	rec := recorder(t, latency.Config{})
	assert.LessOrEqual(t, testing.AllocsPerRun(200, func() { fiveStages(rec) }), 2.0, "while every request is still kept whole")
	assert.LessOrEqual(t, testing.AllocsPerRun(20_000, func() { fiveStages(rec) }), 1.0)
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func TestBusySeriesStaysUnder600KiB(t *testing.T) {
	rec := recorder(t, latency.Config{})
	fill := func(op int) {
		for slot := range time.Duration(12) {
			var wg sync.WaitGroup
			for writer := range uint64(2) {
				wg.Go(func() {
					busy(rec, 2*uint64(slot)+writer, strconv.Itoa(op), epoch.Add(slot*30*time.Second), 2999, 10*ms)
				})
			}
			wg.Wait()
		}
	}
	fill(0)
	before := liveHeap()
	fill(1)
	size := liveHeap() - before
	t.Logf("%.0f KiB", size/1024)
	assert.Less(t, size, 600*1024.0)
	assert.EqualValues(t, 12*2*2999, rec.Snapshot().Series[1].Outcomes.Total())
}
