package bench

import (
	"sync"
	"testing"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"
	hdr "github.com/HdrHistogram/hdrhistogram-go"
	vm "github.com/VictoriaMetrics/metrics"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/quantile"
)

const (
	accuracy  = 0.0055
	numValues = 1 << 14
)

func defaultDDSketch(tb testing.TB) *ddsketch.DDSketch {
	s, err := ddsketch.NewDefaultDDSketch(accuracy)
	require.NoError(tb, err)
	return s
}

// fastDDSketch has the mapping that needs no logarithm, and the dense store.
func fastDDSketch(tb testing.TB) *ddsketch.DDSketch {
	m, err := mapping.NewLinearlyInterpolatedMapping(accuracy)
	require.NoError(tb, err)
	return ddsketch.NewDDSketchFromStoreProvider(m, store.DenseStoreConstructor)
}

// newHDR holds a nanosecond to an hour with two digits, which is within 0.8%.
func newHDR() *hdr.Histogram { return hdr.New(1, int64(time.Hour), 2) }

// native gives a Prometheus native histogram of schema 6, which has a Sketch's buckets.
func native() prometheus.HistogramOpts {
	return prometheus.HistogramOpts{Name: "seconds", NativeHistogramBucketFactor: 1.011}
}

// workload returns the same latencies in both units, so that no peer pays for a conversion.
func workload() (durations *[numValues]time.Duration, seconds *[numValues]float64) {
	durations, seconds = (*[numValues]time.Duration)(dataset.Latencies(1, numValues)), new([numValues]float64)
	for i, d := range durations {
		seconds[i] = d.Seconds()
	}
	return durations, seconds
}

// BenchmarkSketchAdd counts to b.N, since b.Loop itself would be a fifth of the fastest.
func BenchmarkSketchAdd(b *testing.B) {
	durations, seconds := workload()
	b.Run("inferlat", func(b *testing.B) {
		var s quantile.Sketch
		for i := range uint(b.N) {
			s.Add(durations[i%numValues])
		}
	})
	for name, s := range map[string]*ddsketch.DDSketch{"sketches-go": defaultDDSketch(b), "sketches-go-fastest": fastDDSketch(b)} {
		b.Run(name, func(b *testing.B) {
			for i := range uint(b.N) {
				_ = s.Add(seconds[i%numValues])
			}
		})
	}
	b.Run("hdr", func(b *testing.B) {
		h := newHDR()
		for i := range uint(b.N) {
			_ = h.RecordValue(int64(durations[i%numValues]))
		}
	})
}

func BenchmarkSharedAdd(b *testing.B) {
	durations, seconds := workload()
	run := func(name string, add func(i uint)) {
		b.Run(name, func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for i := uint(0); pb.Next(); i++ {
					add(i % numValues)
				}
			})
		})
	}
	var shared quantile.Shared
	run("inferlat", func(i uint) { shared.Add(durations[i]) })

	var mu sync.Mutex
	h := newHDR()
	run("hdr-mutex", func(i uint) {
		mu.Lock()
		_ = h.RecordValue(int64(durations[i]))
		mu.Unlock()
	})

	var victoria vm.Histogram // its buckets are 14% wide, with no choice
	run("victoriametrics", func(i uint) { victoria.Update(seconds[i]) })

	prom := prometheus.NewHistogram(native())
	run("prometheus-native", func(i uint) { prom.Observe(seconds[i]) })
}

// filled returns each mergeable summary with the workload in it.
func filled(tb testing.TB) (s *quantile.Sketch, dd, fast *ddsketch.DDSketch, h *hdr.Histogram) {
	s, dd, fast, h = new(quantile.Sketch), defaultDDSketch(tb), fastDDSketch(tb), newHDR()
	for _, d := range dataset.Latencies(1, numValues) {
		s.Add(d)
		require.NoError(tb, dd.Add(d.Seconds()))
		require.NoError(tb, fast.Add(d.Seconds()))
		require.NoError(tb, h.RecordValue(int64(d)))
	}
	return s, dd, fast, h
}

func each(b *testing.B, contenders map[string]func()) {
	for name, f := range contenders {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f()
			}
		})
	}
}

func BenchmarkSketchMerge(b *testing.B) {
	s, dd, fast, h := filled(b)
	toS, toDD, toFast, toH := filled(b)
	each(b, map[string]func(){
		"inferlat":            func() { toS.Merge(s) },
		"sketches-go":         func() { _ = toDD.MergeWith(dd) },
		"sketches-go-fastest": func() { _ = toFast.MergeWith(fast) },
		"hdr":                 func() { toH.Merge(h) },
	})
}

func BenchmarkSketchQuery(b *testing.B) {
	s, dd, fast, h := filled(b)
	each(b, map[string]func(){
		"inferlat":            func() { _, _ = s.Quantile(0.99) },
		"sketches-go":         func() { _, _ = dd.GetValueAtQuantile(0.99) },
		"sketches-go-fastest": func() { _, _ = fast.GetValueAtQuantile(0.99) },
		"hdr":                 func() { h.ValueAtQuantile(99) },
	})
}
