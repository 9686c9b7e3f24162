package latency

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Share is one stage's part of the time of some requests.
type Share struct {
	Stage    string        // "other" is the time in no stage
	Fraction float64       // those of a set of Shares add up to 1
	Mean     time.Duration // attributed time per request
}

// TotalShares says where the requests between two quantiles of the total spent their time, largest
// share first: (0, 1) is all of them, (0.25, 0.75) the typical ones and (0.99, 1) the tail, from the
// p99 on. Rejected and invalid requests are left out. The error is quantile.ErrEmpty if none remain.
//
// Time is kept by bands of the total that are up to 12.5% wide. A band that a quantile cuts
// through is counted pro rata.
func (s *Series) TotalShares(from, to float64) ([]Share, error) {
	return s.shares(from, to, func(b *bands) *column { return &b.byTotal })
}

// TTFTShares is [Series.TotalShares] for the time to the first chunk, by quantiles of that.
func (s *Series) TTFTShares(from, to float64) ([]Share, error) {
	return s.shares(from, to, func(b *bands) *column { return &b.byTTFT })
}

func (s *Series) shares(from, to float64, pick func(*bands) *column) ([]Share, error) {
	if !(0 <= from && from <= to && to <= 1) {
		return nil, fmt.Errorf("latency: quantiles %v to %v are not a range within [0, 1]", from, to)
	}
	weights, requests := ranksBetween(pick(&s.requests), from, to)
	if requests == 0 {
		return nil, quantile.ErrEmpty
	}
	times := map[string]float64{span.Other: pick(&s.unattributed).dot(weights)}
	total := times[span.Other]
	for i := range s.Stages {
		t := pick(&s.Stages[i].attributed).dot(weights)
		times[s.Stages[i].Name] += t
		total += t
	}
	var shares []Share
	for stage, t := range times {
		if t > 0 {
			shares = append(shares, Share{stage, t / total, nanos.Round(t / requests)})
		}
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Fraction, a.Fraction), compareStages(a.Stage, b.Stage))
	})
	return shares, nil
}

// ranksBetween returns the part of each band's requests that lies between two quantiles, both
// included, and how many requests that is.
func ranksBetween(counts *column, from, to float64) (weights *column, requests float64) {
	weights = &column{counts.first, make([]float64, len(counts.sums))}
	n := uint64(counts.total())
	if n == 0 {
		return weights, 0
	}
	lo, hi := float64(exact.Rank(from, n)-1), float64(exact.Rank(to, n))
	below := 0.0
	for i, count := range counts.sums {
		if inside := min(hi, below+count) - max(lo, below); inside > 0 {
			weights.sums[i] = inside / count
		}
		below += count
	}
	return weights, hi - lo
}
