package queueing_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/queueing"
	"github.com/inferlat/inferlat/internal/stats"
)

func TestSlotsServeInOrder(t *testing.T) {
	slots := make(queueing.Slots, 2)
	waits := []float64{slots.Take(0, 10), slots.Take(1, 3), slots.Take(2, 4), slots.Take(3, 1), slots.Take(20, 1)}
	assert.Equal(t, []float64{0, 0, 2, 5, 0}, waits)
}

func TestSlowdownNeedsEvidence(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	found := func(n int, slope float64) (count int) {
		for range 200 {
			points := make([]stats.Point, n)
			for i := range points {
				load := 1 + rng.Float64()
				points[i] = stats.Point{X: load, Y: (1 + slope*load) * (1 + rng.Float64()) * 1e9}
			}
			if _, ok := queueing.Slowdown(points); ok {
				count++
			}
		}
		return count
	}
	assert.Equal(t, 200, found(300, 1))
	assert.LessOrEqual(t, found(300, 0), 1)
	assert.Zero(t, found(29, 1))
}

func BenchmarkTake(b *testing.B) {
	slots, rng, now := make(queueing.Slots, 64), rand.New(rand.NewPCG(1, 2)), 0.0
	for b.Loop() {
		now += rng.ExpFloat64()
		slots.Take(now, 50*rng.ExpFloat64())
	}
}
