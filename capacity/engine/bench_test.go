package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// bySize runs a benchmark on chat traffic of three sizes. Its ns/request stays level if its time is linear.
func bySize(b *testing.B, qps float64, run func(b *testing.B, requests []engine.Request)) {
	for _, n := range []int{2_000, 20_000, 200_000} {
		b.Run(fmt.Sprintf("requests=%d", n), func(b *testing.B) {
			requests := served(b, gpu(), chat(1, n, qps))
			b.ReportAllocs()
			for b.Loop() {
				run(b, requests)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/request")
		})
	}
}

func BenchmarkFit(b *testing.B) {
	bySize(b, 5, func(b *testing.B, requests []engine.Request) { fit(b, requests, gpu().Limits) })
}

func BenchmarkReplay(b *testing.B) {
	bySize(b, 10, func(b *testing.B, requests []engine.Request) { served(b, gpu(), requests) })
}

// With no limits, nearly every request of an overload is in the batch at once.
func BenchmarkReplayAnOverloadWithNoLimits(b *testing.B) {
	unlimited := gpu()
	unlimited.Limits = engine.Limits{}
	bySize(b, 1000, func(b *testing.B, requests []engine.Request) { served(b, unlimited, requests) })
}

func BenchmarkFitAndHeadroom(b *testing.B) {
	requests := served(b, gpu(), chat(1, 20_000, 5))
	question := ask(objective("ttft", slo.TTFT, time.Second), objective("tpot", slo.TPOT, 50*ms))
	for name, limits := range map[string]engine.Limits{"limits=given": gpu().Limits, "limits=unknown": {}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := fit(b, requests, limits).Headroom(requests, question)
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkSink(b *testing.B) {
	var records []*span.Record
	keep := span.SinkFunc(func(rec *span.Record) { records = append(records, rec.Clone()) })
	record(keep, time.Now(), served(b, gpu(), chat(1, 10_000, 5)))
	sink := engine.NewSink(engine.SinkConfig{})
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		sink.Started(records[i%len(records)])
		sink.Ended(records[i%len(records)])
	}
}
