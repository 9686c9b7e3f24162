package quantile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/quantile"
)

const numValues = 1 << 14

func BenchmarkSketch(b *testing.B) {
	values := dataset.Latencies(1, numValues)
	full := sketchOf(values...)
	data := encoded(b, full)
	var s quantile.Sketch
	b.Run("Add", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			s.Add(values[i%numValues])
		}
	})
	b.Run("Quantile", func(b *testing.B) {
		for b.Loop() {
			_, _ = full.Quantile(0.99)
		}
	})
	b.Run("Merge", func(b *testing.B) {
		for b.Loop() {
			s.Merge(full)
		}
	})
	b.Run("Marshal", func(b *testing.B) {
		for b.Loop() {
			data, _ = full.AppendBinary(data[:0])
		}
	})
	b.Run("Unmarshal", func(b *testing.B) {
		for b.Loop() {
			_ = s.UnmarshalBinary(data)
		}
	})
}

func BenchmarkConcurrentAdd(b *testing.B) {
	values := dataset.Latencies(1, numValues)
	window, err := quantile.NewWindow(time.Minute)
	require.NoError(b, err)
	for name, add := range map[string]func(time.Duration){"Shared": new(quantile.Shared).Add, "Window": window.Add} {
		b.Run(name, func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					add(values[i%numValues])
				}
			})
		})
	}
}

func BenchmarkExact(b *testing.B) {
	values := dataset.Latencies(1, numValues)
	for b.Loop() {
		_, _ = quantile.Exact(values, 0.99)
	}
}
