package quantile

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
)

// An Interval is a range that holds the true quantile with some confidence.
// With too few values it is open on one side or both: a 95% interval for a p99 has no upper
// end before there are 368.
type Interval struct {
	Lo, Hi       time.Duration
	HasLo, HasHi bool
}

// Interval returns an equal-tailed confidence interval for quantile q of the distribution that
// the values were drawn from, at a confidence such as 0.95. It assumes nothing about the shape,
// but does assume independent values; requests that queue behind each other are not, and their
// true interval is wider. The ends are rounded outward to bucket bounds.
func (s *Sketch) Interval(q, confidence float64) (Interval, error) {
	if !(confidence > 0 && confidence < 1) {
		return Interval{}, fmt.Errorf("quantile: confidence %v is outside (0, 1)", confidence)
	}
	n := s.Count()
	if err := check(q, n); err != nil {
		return Interval{}, err
	}
	var in Interval
	lo, hi := intervalRanks(n, q, confidence)
	in.HasLo = lo >= 1
	if in.HasLo {
		in.Lo, _ = s.rankBounds(lo)
	}
	in.HasHi = hi <= n
	if in.HasHi {
		_, in.Hi = s.rankBounds(hi)
	}
	return in, nil
}

// intervalRanks returns the ranks of the ends, with 0 and n+1 for open ones. The number of
// values below the true quantile is binomial, and each end cuts off one of its tails.
func intervalRanks(n uint64, q, confidence float64) (lo, hi uint64) {
	tail := (1 - confidence) / 2
	lo = stats.Search(0, n, func(k uint64) bool { return stats.BinomialCDF(k, n, q) > tail })
	hi = stats.Search(1, n+1, func(k uint64) bool { return stats.BinomialTail(k, n, q) <= tail })
	return lo, hi
}

// rankBounds returns the range in which the rank-th smallest value lies.
func (s *Sketch) rankBounds(rank uint64) (lo, hi time.Duration) {
	v := s.atRank(rank)
	if rank <= s.zeros+1 || rank == s.Count() {
		return v, v
	}
	lo, hi = bounds(s.bucket(v), s.Scale())
	return max(lo, s.low), min(hi, s.high)
}
