//go:build !race

// The race detector changes what is allocated.

package latencyui_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

// fillToTheLimits records five minutes, up to end, of 128 series with 32 stages each. The stages'
// times run from 100 ns to 10 s, which makes their sketches wide.
func fillToTheLimits(rec *latency.Recorder, end time.Time) {
	const series, stages, requestsInSeries = 128, 32, 100
	var names []string
	for i := range stages {
		names = append(names, fmt.Sprint("stage", i))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range series * requestsInSeries {
		at := end.Add(-5*time.Minute + time.Duration(i)*5*time.Minute/(series*requestsInSeries))
		lengths, total := make([]time.Duration, stages), time.Duration(0)
		for j := range lengths {
			lengths[j] = time.Duration(math.Pow(1e8, random.Float64()) * float64(100*time.Nanosecond))
			total += lengths[j]
		}
		next := at.Add(-total)
		ctx, req := rec.StartAt(context.Background(), fmt.Sprint("op", i%8), next)
		req.SetModel(fmt.Sprint("model", i%series))
		for j, length := range lengths {
			span.Add(ctx, names[j], next, length)
			next = next.Add(length)
		}
		req.ChunkRange(at.Add(-total/2), at, 20)
		req.EndAt(at)
	}
}

func TestAViewAtTheLimitsAllocatesLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		time.Sleep(5*time.Minute - time.Second)
		fillToTheLimits(rec, time.Now())
		h := latencyui.Handler(rec)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		get(h, "")
		runtime.ReadMemStats(&after)
		allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
		t.Log(allocated, "MiB")
		assert.Less(t, allocated, uint64(150))
	})
}

func BenchmarkHandlerAtTheLimits(b *testing.B) {
	rec := newRecorder(b, latency.Config{})
	fillToTheLimits(rec, time.Now())
	h := latencyui.Handler(rec)
	b.ReportAllocs()
	for b.Loop() {
		get(h, "")
	}
}
