package nanos

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRoundNeverWraps(t *testing.T) {
	const longest = time.Duration(math.MaxInt64)
	for ns, want := range map[float64]time.Duration{
		0: 0, 1.4: 1, 1.5: 2, -1.5: -2, 1 << 62: 1 << 62,
		1 << 63: longest, 1e300: longest, math.Inf(1): longest, -1 << 63: -longest, math.Inf(-1): -longest,
	} {
		assert.Equal(t, want, Round(ns), "%g", ns)
	}
	assert.Zero(t, Round(math.NaN()))
	assert.Equal(t, 290*time.Millisecond, FromSeconds(0.29))
}
