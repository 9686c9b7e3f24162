package latency_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

func fiveStages(rec *latency.Recorder) {
	ctx, req := rec.Start(context.Background(), "chat")
	req.SetModel("llama")
	req.SetInputTokens(1020)
	for _, stage := range [...]string{span.Preprocess, span.Queue, span.Prefill, span.Decode, span.Postprocess} {
		span.Time(ctx, stage).End()
	}
	req.End()
}

func BenchmarkRequest(b *testing.B) {
	rec := recorder(b, latency.Config{})
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			fiveStages(rec)
		}
	})
}

// BenchmarkReplay records streamed requests from a log, in order and shuffled over an hour.
func BenchmarkReplay(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	for name, offset := range map[string]func(i int) int{"sorted": func(i int) int { return i }, "shuffled": func(int) int { return r.IntN(360_000) }} {
		b.Run(name, func(b *testing.B) {
			rec := recorder(b, latency.Config{})
			for i := 0; b.Loop(); i++ {
				chat(rec, r, "chat", epoch.Add(time.Duration(offset(i))*10*ms))
			}
		})
	}
}

func BenchmarkSnapshot(b *testing.B) {
	rec := recorder(b, latency.Config{})
	var end time.Time
	for op := range 4 {
		end = busy(rec, uint64(op), strconv.Itoa(op), epoch, 40_000, 10*ms)
	}
	snap := rec.Snapshot()
	data := encoded(b, snap)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"Take", func() { rec.Snapshot() }},
		{"Recent", func() { rec.RecentAt(end) }},
		{"Text", func() { _ = snap.String() }},
		{"Marshal", func() { _, _ = snap.MarshalBinary() }},
		{"Unmarshal", func() { _ = new(latency.Snapshot).UnmarshalBinary(data) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.run()
			}
			b.ReportMetric(float64(len(data)), "encoded-bytes")
		})
	}
}

// BenchmarkMergeAThousand adds up 1,000 snapshots of four series with 2,000 requests each.
func BenchmarkMergeAThousand(b *testing.B) {
	snaps := fleet(b, 1000, 2000)
	for b.Loop() {
		sum(b, snaps)
	}
}
