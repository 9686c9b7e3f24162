package bench

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

// BenchmarkBusySeries reports the heap that one series adds to a Recorder. Two goroutines give it
// 1,000 streamed requests a second, with five stages each, so every slot of its window is full.
func BenchmarkBusySeries(b *testing.B) {
	b.Run("inferlat", func(b *testing.B) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
		rec, end := newRecorder(b), time.Now().Add(-24*time.Hour)
		fill := func(model string, thousands int) {
			writers := [...]*traffic{newTraffic(rec, uint64(end.Unix()), model), newTraffic(rec, uint64(end.Unix())+1, model)}
			for range thousands {
				var wg sync.WaitGroup
				for _, w := range writers {
					wg.Go(func() {
						for i := range time.Duration(1000 / len(writers)) {
							at := end.Add(i * 2 * time.Millisecond)
							w.next(at).EndAt(at)
						}
					})
				}
				wg.Wait()
				end = end.Add(time.Second)
			}
		}
		fill("first", 400) // what a Recorder holds for all its series together
		before := liveHeap()
		fill("second", 1000)
		b.ReportMetric((liveHeap()-before)/1024, "KiB-at-1M")
		fill("second", 9000)
		b.ReportMetric((liveHeap()-before)/1024, "KiB-at-10M")
		b.ReportMetric(0, "ns/op")
		runtime.KeepAlive(rec)
	})
}
