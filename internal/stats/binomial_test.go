package stats

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/exact"
)

func TestBinomialAtTheClopperPearsonBounds(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Bad, N   uint64
		TwoSided [2]float64 `json:"two_sided_95"`
		Lower    float64    `json:"one_sided_95_lower"`
		Upper    float64    `json:"one_sided_95_upper"`
		Verdict  string     `json:"p99_verdict"`
	}](t, "clopper_pearson") {
		if c.Bad > 0 {
			assert.InEpsilon(t, 0.05, BinomialTail(c.Bad, c.N, c.Lower), 1e-7, "%+v", c)
			assert.InEpsilon(t, 0.025, BinomialTail(c.Bad, c.N, c.TwoSided[0]), 1e-7, "%+v", c)
		}
		if c.Bad < c.N {
			assert.InEpsilon(t, 0.05, BinomialCDF(c.Bad, c.N, c.Upper), 1e-7, "%+v", c)
			assert.InEpsilon(t, 0.025, BinomialCDF(c.Bad, c.N, c.TwoSided[1]), 1e-7, "%+v", c)
		}
		assert.Equal(t, c.Verdict == "pass", BinomialCDF(c.Bad, c.N, 0.01) <= 0.05, "%+v", c)
		assert.Equal(t, c.Verdict == "fail", BinomialTail(c.Bad, c.N, 0.01) < 0.05, "%+v", c)
	}
}

func TestBinomialGivesTheSampleSizes(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Q          float64           `json:"q,string"`
		Confidence float64           `json:"confidence,string"`
		Least      map[uint64]uint64 `json:"min_n_by_violations"`
	}](t, "min_samples") {
		for bad, want := range c.Least {
			got := Search(1, 1<<40, func(n uint64) bool {
				return BinomialCDF(bad, n, exact.Complement(c.Q)) <= exact.Complement(c.Confidence)
			})
			assert.Equal(t, want, got, "%d bad, %+v", bad, c)
		}
	}
}

func TestBinomialGivesTheCoverageOfQuantileIntervals(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Q        float64 `json:"q,string"`
		N        uint64
		Lo       uint64 `json:"lo_rank"`
		Hi       uint64 `json:"hi_rank"`
		Coverage float64
	}](t, "quantile_ci") {
		coverage := 1.0
		if c.Lo > 0 {
			coverage -= BinomialCDF(c.Lo-1, c.N, c.Q)
		}
		if c.Hi > 0 {
			coverage -= BinomialTail(c.Hi, c.N, c.Q)
		}
		assert.InDelta(t, c.Coverage, coverage, 1e-8, "%+v", c)
	}
}

func TestBinomialEdges(t *testing.T) {
	for _, p := range []float64{0, 1e-9, 0.3, 1} {
		for k := range uint64(7) {
			assert.InDelta(t, 1, BinomialCDF(k, 5, p)+BinomialTail(k+1, 5, p), 1e-14, "k %d, p %v", k, p)
		}
		assert.Equal(t, 1.0, BinomialTail(0, 0, p))
	}
	assert.InEpsilon(t, math.Pow(1e-9, 5), BinomialTail(5, 5, 1e-9), 1e-12)
	assert.InDelta(t, 0.5, BinomialCDF(1e8, 1e10, 0.01), 1e-3)
}

func TestSearch(t *testing.T) {
	for _, first := range []uint64{0, 1, 12345, math.MaxUint64 - 1} {
		assert.Equal(t, first, Search(0, math.MaxUint64, func(x uint64) bool { return x >= first }))
	}
	assert.Equal(t, uint64(9), Search(3, 9, func(uint64) bool { return false }))
}

func BenchmarkBinomialTail(b *testing.B) {
	for b.Loop() {
		BinomialTail(10_100, 1_000_000, 0.01)
	}
}
