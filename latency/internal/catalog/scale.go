package catalog

import (
	"math"

	"github.com/inferlat/inferlat/quantile"
)

// Coarsen returns by how many steps the scale of s must drop for its positive values to span at most
// limit buckets, and the first and the last index at that scale. A limit of 0 means none, and any
// other is at least 2. A sketch's range only grows, so the scale never rises between collections.
// If s has no positive value, last is less than first.
func Coarsen(s *quantile.Sketch, limit int) (steps, first, last int) {
	first, last = math.MaxInt, math.MinInt
	for b := range s.Buckets() {
		first, last = min(first, b.Index), b.Index
	}
	if first > last {
		return 0, 0, -1
	}
	for limit > 0 && last>>steps-first>>steps >= limit {
		steps++
	}
	return steps, first >> steps, last >> steps
}
