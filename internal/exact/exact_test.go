package exact_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/exact"
)

func TestRankMatchesExactArithmetic(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Q       float64 `json:"q,string"`
		N, Rank uint64
	}](t, "nearest_rank") {
		assert.Equal(t, c.Rank, exact.Rank(c.Q, c.N), "%+v", c)
	}
}

func TestRankOfEveryPermille(t *testing.T) {
	for permille := uint64(1); permille <= 1000; permille++ {
		typed, computed := float64(permille)/1000, float64(permille)/10/100
		for _, n := range []uint64{1, 7, 100, 1000, 41000, 999_999, 1e9, 1e11 + 1} {
			want := (permille*n + 999) / 1000
			require.Equal(t, want, exact.Rank(typed, n), "q %v, n %d", typed, n)
			require.Equal(t, want, exact.Rank(computed, n), "q %v, n %d", computed, n)
		}
	}
}

func TestRankStaysInRange(t *testing.T) {
	assert.Equal(t, uint64(1), exact.Rank(0, 10))
	assert.Equal(t, uint64(math.MaxUint64), exact.Rank(1, math.MaxUint64))
}

func TestRoundingOfDecimalQuotients(t *testing.T) {
	for a := 1; a <= 200; a++ {
		for b := 1; b <= 50; b++ {
			for _, margin := range []int{100, 110, 115, 130} {
				x := float64(a) / 10 / (float64(b) / 10) * (float64(margin) / 100)
				num, den := a*margin, b*100
				if exact.Floor(x) != float64(num/den) || exact.Ceil(x) != float64((num+den-1)/den) {
					t.Fatalf("%d/%d, computed as %v, rounds to %v and %v", num, den, x, exact.Floor(x), exact.Ceil(x))
				}
			}
		}
	}
}

func TestRoundingKeepsRealFractions(t *testing.T) {
	assert.Equal(t, 8.0, exact.Ceil(7+1e-13))
	assert.Equal(t, 6.0, exact.Floor(7-1e-13))
	assert.Equal(t, 1.0, exact.Ceil(1e-300))
	assert.Equal(t, math.Inf(1), exact.Ceil(math.Inf(1)))
}

func TestComplement(t *testing.T) {
	for p, want := range map[float64]float64{0: 1, 1: 0, 0.9: 0.1, 0.999: 0.001, 0.9999: 0.0001, 0.999999999: 1e-9} {
		assert.Equal(t, want, exact.Complement(p))
	}
	assert.Equal(t, 1.0, exact.Floor(exact.Complement(0.9999)*10000))
}

func BenchmarkRank(b *testing.B) {
	for n := uint64(1); b.Loop(); n++ {
		exact.Rank(0.99, n)
	}
}
